"""A model that is a Python function."""

from collections.abc import Mapping

import numpy as np

from sem.arrays import Array
from sem.config.models import Arrays
from sem.config.values import shown
from sem.model.files import units
from sem.model.sources import TURN, Source, position

PULL = 2e-5
"""Points are drawn this share of the way towards their element's middle, so that a jump on a face stays sharp."""


class FunctionSource(Source):
    def sample(self, places: Array, middles: Array) -> dict[str, Array]:
        found = self._call(places + PULL * (middles - places))
        for key, values in found.items():
            if not (finite := np.isfinite(values)).all():
                at = int(finite.argmin())
                raise self.error(f"it gives {key} {values.flat[at]} at {position(places, at)}; return a finite number")
        return found

    def probe(self, places: Array, top: Array) -> dict[str, Array]:
        return self._call(places.copy())

    def _call(self, places: Array) -> dict[str, Array]:
        arguments = "x, z" if len(places) == 2 else "x, y, z"
        try:
            with TURN:
                returned = self.settings.function.value(*places.reshape(len(places), -1))  # type: ignore[union-attr]
        except Exception as error:
            raise self.error(f"called with arrays of {arguments}, it raised {type(error).__name__}: {error}") from error
        if not isinstance(returned, Mapping):
            raise self.error(f"it must return a mapping such as {{'vp': ..., 'vs': ...}}, but gave {shown(returned)}")
        for key in returned:
            if key not in Arrays.model_fields:
                raise self.error(f"it returns {shown(key)}, which is none of {', '.join(Arrays.model_fields)}")
        found, keys = {}, self.choose(returned)
        with TURN:
            self.keys = self.keys or keys
        if keys != self.keys:
            raise self.error(f"it gives {', '.join(self.keys)} in one call and {', '.join(keys)} in another")
        for key in keys:
            factor = units.factor(key, None, self.settings.units)
            try:
                values = np.broadcast_to(np.asarray(returned[key], float), places[0].size)
            except (TypeError, ValueError):
                raise self.error(f"its {key} must be one number, or an array with the shape of x") from None
            found[key] = values.reshape(places.shape[1:]) * (factor or 1.0)
            self.check(key, found[key], places, factor is not None)
        return found
