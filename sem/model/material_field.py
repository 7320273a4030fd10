"""The materials before there is a mesh."""

from functools import cached_property

import numpy as np

from sem.arrays import Array
from sem.config.medium import MIN_IN_SI, LinearProfile
from sem.config.schema import Config
from sem.geography import Geography
from sem.model.files.contents import ModelContents
from sem.model.from_function import FunctionSource
from sem.model.from_grid import GridSource
from sem.model.material_point import Local
from sem.model.providers import ModelProvider
from sem.model.systems import Stated


def _check_units(config: Config) -> None:
    """Of the values beside a model, or in place of one."""
    speed, density = "m/s, not km/s", "kg/m³, not g/cm³"
    for index, material in enumerate(config.materials):
        for key, unit in ("vp", speed), ("vs", speed), ("density", density):
            given = getattr(material, key)
            value = given.value if isinstance(given, LinearProfile) else given or 0
            if 0 < value < MIN_IN_SI and not material.units:
                cause = f"it is {value:g}, but must be in {unit}. If it really is so low, add units: si beside it"
                raise config.error(("materials", index, key), cause)


class Earth:
    def __init__(self, config: Config, geography: Geography | None) -> None:
        _check_units(config)
        self.config, self.geography = config, geography

    @cached_property
    def sources(self) -> dict[int, ModelProvider]:
        """By the index of each material that has a model."""
        opened: dict[str, ModelContents] = {}
        return {
            index: FunctionSource(self.config, index)
            if material.model.function
            else GridSource(self.config, index, self.geography, opened)
            for index, material in enumerate(self.config.materials)
            if material.model
        }

    def systems(self) -> list[Stated]:
        """The coordinate systems that the models state."""
        return [
            Stated(("materials", index, "model"), source.settings.label, source.volume.contents.projection.crs)
            for index, source in self.sources.items()
            if isinstance(source, GridSource) and source.volume.contents.projection
        ]

    def slowest(self, region: str | None, places: Array, top: Array) -> Array:
        """The slowest wave speed at `places` [axis, point] in a region, under a surface at the heights `top` [point].

        It is infinite where no material holds. A model's gaps are left for the sampling of the mesh to refuse.
        """
        speeds = np.full(places.shape[1], np.inf)
        for index, material in enumerate(self.config.materials):
            low, high = material.z or (-np.inf, np.inf)
            own = np.flatnonzero((low <= places[-1]) & (places[-1] <= high) & (material.region in (None, region)))
            if len(own):
                speeds[own] = np.minimum(speeds[own], self._slowest(index, places[:, own, None], top[own, None]))
        return speeds

    def _slowest(self, index: int, places: Array, top: Array) -> Array:
        found = self.sources[index].probe(places, top) if index in self.sources else {}
        # The mesh may never reach a function's gaps or the water above a solid, so they get a speed that asks nothing.
        sound = np.ones(len(top), bool)
        for key in found.keys() & {"vp", "vs", "density"}:
            sound &= np.isfinite(found[key][:, 0]) & (found[key][:, 0] > 0)
        sound |= not sound.any()
        local = Local(self.config, index, places[:, sound], {key: values[sound] for key, values in found.items()})
        slowest = local.extreme_speeds()[0][:, 0]
        speeds = np.full(len(top), slowest.max())
        speeds[sound] = slowest
        return speeds

    def discontinuities(self) -> tuple[list[float], list[float]]:
        """Where values jump: at these heights, and at these depths below the surface."""
        heights = {height for material in self.config.materials for height in material.z or ()}
        depths = set()
        for source in self.sources.values():
            low, high = source.material.z or (-np.inf, np.inf)
            if source.settings.depth_from == "surface":
                depths |= {-height for height in source.jumps() if height < 0}
            else:
                heights |= {height for height in source.jumps() if low < height < high}
        return sorted(heights), sorted(depths)
