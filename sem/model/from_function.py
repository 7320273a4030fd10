"""A velocity model that is given as a Python function."""

from collections.abc import Mapping

import numpy as np

from sem.arrays import Array
from sem.config.models import Arrays
from sem.config.values import shown
from sem.io.models import units
from sem.model.phases import REACH_ACROSS_INTERFACE
from sem.model.providers import READ_LOCK, ModelProvider, position

PULL = 2e-5
"""Points are moved this fraction of the way to their element's middle, so that a jump on a face stays sharp."""


class FunctionSource(ModelProvider):
    """Takes a material's values from the user's function of the coordinates."""

    def sample(self, places: Array, middles: Array) -> dict[str, Array]:
        properties, shear = self._call(places + PULL * (middles - places))
        if shear is not None:
            self._keep_to_one_phase(properties, shear, places, middles)
        for key, values in properties.items():
            if not (finite := np.isfinite(values)).all():
                at = int(finite.argmin())
                raise self.error(f"it gives {key} {values.flat[at]} at {position(places, at)}; return a finite number")
        self.refuse_rock_as_water(properties, places)
        return properties

    def probe(self, places: Array, top: Array) -> dict[str, Array]:
        return self._call(places.copy())[0]

    def _keep_to_one_phase(self, found: dict[str, Array], shear: Array, places: Array, middles: Array) -> None:
        """Give points just across the function's sea floor the values from further inside their element, in place."""
        if "vs" in self.keys:
            wrong = shear == 0
        elif self.material.fluid and self.meets_other_phase:
            # Elements with no water at all are rock that is taken as a fluid on purpose.
            wrong = (shear > 0) & (shear == 0).any(axis=1, keepdims=True)
        else:
            return
        for fraction in REACH_ACROSS_INTERFACE / np.array([64, 16, 4, 1]) if self.meets_other_phase else ():
            if not wrong.any():
                return
            drawn = (places + fraction * (middles - places))[:, wrong]
            values, shear_there = self._call(drawn)
            for key, property_values in found.items():
                property_values[wrong] = values[key]
            wrong[wrong] = (shear_there == 0) != self.material.fluid
        if wrong.any():
            raise self.wrong_phase(position(places, int(wrong.argmax())))

    def _call(self, places: Array) -> tuple[dict[str, Array], Array | None]:
        """Call the function. Return the values that the material takes, in SI units, and the function's own vs.

        That vs tells a fluid from a solid. It is None if the function gives none.
        """
        arguments = "x, z" if len(places) == 2 else "x, y, z"
        try:
            with READ_LOCK:
                returned = self.settings.function.value(*places.reshape(len(places), -1))  # type: ignore[union-attr]
        except Exception as error:
            raise self.error(f"called with arrays of {arguments}, it raised {type(error).__name__}: {error}") from error
        if not isinstance(returned, Mapping):
            raise self.error(f"it must return a mapping such as {{'vp': ..., 'vs': ...}}, but gave {shown(returned)}")
        for key in returned:
            if key not in Arrays.model_fields:
                raise self.error(f"it returns {shown(key)}, which is none of {', '.join(Arrays.model_fields)}")
        properties = {}
        keys = self.choose(returned)
        with READ_LOCK:
            self.keys = self.keys or keys
        if keys != self.keys:
            raise self.error(f"it gives {', '.join(self.keys)} in one call and {', '.join(keys)} in another")
        for key in dict.fromkeys([*keys, *returned.keys() & {"vs"}]):
            factor = units.factor(key, None, self.settings.units)
            try:
                values = np.broadcast_to(np.asarray(returned[key], float), places[0].size)
            except (TypeError, ValueError):
                raise self.error(f"its {key} must be one number, or an array with the shape of x") from None
            properties[key] = values.reshape(places.shape[1:]) * (factor or 1.0)
            if key in keys:
                self.check(key, properties[key], places, factor is not None)
        return {key: properties[key] for key in keys}, properties.get("vs")
