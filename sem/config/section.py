"""What all groups of keys in a configuration share."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from sem.config.values import NUMBER, InvalidValueError, nearest, shown

# What other programs call a key, where spelling alone would suggest the wrong one.
SYNONYMS = {
    "rho": "density",
    "dt": "step",
    "duration": "end",
    "f0": "frequency",
    "t0": "delay",
    "order": "degree",
    "stations": "receivers",
    "stf": "time_function",
    "pml": "absorbing_layer",
    "polarisation": "polarization",
}


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        if isinstance(given, cls):
            return given
        fields = cls.model_fields
        if not isinstance(given, Mapping):
            raise InvalidValueError(f"expected keys with values ({', '.join(fields)}), found {shown(given)}")
        for key in given:
            if key not in fields:
                raise InvalidValueError(cls._unknown(str(key)), str(key))
        # A heading whose entries are all commented out counts as left out.
        return {
            key: value
            for key, value in given.items()
            if value is not None or not isinstance(fields[key].default, tuple | dict | Section)
        }

    @classmethod
    def _unknown(cls, key: str) -> str:
        """Return the message for an unknown key, with the valid key that was probably meant."""
        if NUMBER.fullmatch(key):
            return "unknown key; a comma starts a new key, so write numbers with a decimal point and no commas"
        synonym = SYNONYMS.get(key.lower())
        best = synonym if synonym in cls.model_fields else nearest(key.partition(":")[0], cls.model_fields)
        hint = "; put a space after the colon" if ":" in key else ""
        return f"unknown key; the nearest valid key is '{best}' (valid here: {', '.join(cls.model_fields)}){hint}"

    def _forbid(self, keys: Iterable[str], cause: str) -> None:
        """Refuse the first of `keys` that has another value than its default."""
        for key in keys:
            if getattr(self, key) != type(self).model_fields[key].default:
                raise InvalidValueError(cause, key)

    def _require_one(self, *keys: str) -> None:
        """Refuse this section unless exactly one of `keys` is given."""
        given = [key for key in keys if getattr(self, key) is not None]
        if len(given) != 1:
            given_text = " and ".join(given) or "none"
            raise InvalidValueError(f"needs exactly one of {', '.join(keys)}; found {given_text}", *given[1:2])
