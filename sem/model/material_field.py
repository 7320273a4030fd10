"""The materials as functions of position, before there is a mesh."""

from functools import cached_property

import numpy as np

from sem.arrays import Array
from sem.config.medium import MIN_IN_SI, LinearProfile
from sem.config.schema import Config
from sem.geography import Geography
from sem.io.models.contents import ModelContents
from sem.model.from_function import FunctionSource
from sem.model.from_grid import GridSource
from sem.model.material_point import MaterialPoints
from sem.model.providers import ModelProvider
from sem.model.systems import Stated


def _check_units(config: Config) -> None:
    """Refuse speeds and densities in the configuration itself that are too small to be in SI units."""
    speed, density = "m/s, not km/s", "kg/m³, not g/cm³"
    for index, material in enumerate(config.materials):
        for key, unit in ("vp", speed), ("vs", speed), ("density", density):
            given = getattr(material, key)
            value = given.value if isinstance(given, LinearProfile) else given or 0
            if 0 < value < MIN_IN_SI and not material.units:
                cause = f"it is {value:g}, but must be in {unit}. If it really is so low, add units: si beside it"
                raise config.error(("materials", index, key), cause)


class Earth:
    """All the materials of a configuration, with their velocity models."""

    def __init__(self, config: Config, geography: Geography | None) -> None:
        _check_units(config)
        self.config, self.geography = config, geography

    @cached_property
    def sources(self) -> dict[int, ModelProvider]:
        """The provider of each material that has a velocity model, by the material's index."""
        opened: dict[str, ModelContents] = {}
        return {
            index: FunctionSource(self.config, index)
            if material.model.function
            else GridSource(self.config, index, self.geography, opened)
            for index, material in enumerate(self.config.materials)
            if material.model
        }

    def systems(self) -> list[Stated]:
        """Return the coordinate systems that the models state."""
        return [
            Stated(("materials", index, "model"), source.settings.label, source.volume.contents.projection.crs)
            for index, source in self.sources.items()
            if isinstance(source, GridSource) and source.volume.contents.projection
        ]

    def probe(self, region: str | None, places: Array, top: Array) -> Array:
        """Return [5, point] at `places` [axis, point] in a region: `MaterialPoints.waves`, density, and 1 in a fluid.

        `top` [point] is the height of the surface above each place. The slowest speed is infinite where no material
        applies. A model's gaps are not refused here, but when the mesh is sampled.
        """
        values = np.full((5, places.shape[1]), np.inf)
        for index, material in enumerate(self.config.materials):
            if material.region not in (None, region):
                continue
            low, high = material.z or (-np.inf, np.inf)
            inside = (low <= places[-1]) & (places[-1] <= high)
            if inside.any():
                chosen = slice(None) if inside.all() else np.flatnonzero(inside)
                found = self._probe(index, places[:, chosen, None], top[chosen, None])
                values[:, chosen] = np.where(found[0] < values[0, chosen], found, values[:, chosen])
        return values

    def _probe(self, index: int, places: Array, top: Array) -> Array:
        probed = self.sources[index].probe(places, top) if index in self.sources else {}
        # The mesh may never reach a function's gaps or the water above a solid, so they get the values of the fastest
        # of the other points, which refines nothing.
        valid = np.ones(len(top), bool)
        for key in probed.keys() & {"vp", "vs", "density"}:
            valid &= np.isfinite(probed[key][:, 0]) & (probed[key][:, 0] > 0)
        gaps = valid.any() and not valid.all()
        if gaps:
            places = places[:, valid]
            probed = {key: values[valid] for key, values in probed.items()}
        local = MaterialPoints(self.config, index, places, probed)
        waves = [*local.waves(), local.speeds[2], np.array(local.material.fluid)]
        found = np.array([np.broadcast_to(values, places.shape[1:])[:, 0] for values in waves])
        return np.asarray(found[:, np.where(valid, np.cumsum(valid) - 1, found[0].argmax())]) if gaps else found

    def discontinuities(self) -> tuple[list[float], list[float]]:
        """Return the heights, and the depths below the surface, at which the values jump, in metres."""
        heights = {height for material in self.config.materials for height in material.z or ()}
        depths = set()
        for source in self.sources.values():
            low, high = source.material.z or (-np.inf, np.inf)
            if source.settings.depth_from == "surface":
                depths |= {-height for height in source.jumps() if height < 0}
            else:
                heights |= {height for height in source.jumps() if low < height < high}
        return sorted(heights), sorted(depths)
