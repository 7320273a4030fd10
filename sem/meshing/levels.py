"""The surfaces that the configuration gives, and how far `least_thickness` may move them."""

from typing import NamedTuple

import numpy as np

from sem.arrays import Array
from sem.config.mesher import Surface
from sem.config.places import Place
from sem.config.schema import Config
from sem.errors import InputError
from sem.io.terrain import DEPTH_KEYS, Position, Terrain
from sem.io.terrain.area import Area
from sem.model.systems import Stated

TOUCHING = 1e-7
"""Surfaces touch if they are closer than this fraction of the mesh's length."""
PROBES = {2: 4096, 3: 256}
"""The number of cells along each axis of the lattice on which a whole layer is checked, by dimension."""
NO_LAND = (
    "Water must cover the whole mesh, and least_thickness cannot make it do so: that would flatten the land and "
    "flood it. Shrink the extent to the water, or leave the water out and give this surface as the top"
)


class _Level(NamedTuple):
    region: str | None
    """The name of the layer above this surface."""
    label: str
    place: Place
    surface: Surface
    least_thickness: float | None = None


class Levels:
    """The mesh's top and the bottom of each layer. Surfaces that are out of order are refused."""

    def __init__(self, config: Config, area: Area) -> None:
        self._config = config
        self._area = area
        asked = config.mesh
        self._tolerance = TOUCHING * area.lengths.max()
        self._levels = [_Level(None, "the top", ("mesh", "top"), asked.top or Surface.model_validate({"height": 0}))]
        if asked.bottom:
            self._levels.append(_Level(None, "the bottom", ("mesh", "bottom"), asked.bottom))
        for index, layer in enumerate(asked.layers or ()):
            label = f"the bottom of {layer.name!r}"
            place = ("mesh", "layers", index, "bottom")
            self._levels.append(_Level(layer.name, label, place, layer.bottom, layer.least_thickness))
        self.regions = [level.region for level in self._levels[1:]]
        """The name of each layer, from the top down."""
        self._terrains = {
            index: Terrain(config, level.place, level.surface, area, self._position(index))
            for index, level in enumerate(self._levels)
            if level.surface.file
        }
        if any(level.least_thickness for level in self._levels):
            self._check_whole_layers()

    def systems(self) -> list[Stated]:
        """Return the coordinate systems that the surfaces' files state."""
        return [
            Stated(self._levels[index].place, str(self._levels[index].surface.file), terrain.system)
            for index, terrain in self._terrains.items()
        ]

    def heights(self, places: Array) -> list[Array]:
        """Return the height in m of each surface as the mesh follows it, at `places` [horizontal axis, ...]."""
        return [heights.reshape(places.shape[1:]) for heights in self._trace(places.reshape(len(places), -1))[1]]

    def given_heights(self, places: Array) -> Array:
        """Return the heights [surface, point] at `places` [horizontal axis, point], before `least_thickness` acts."""
        return np.array(self._trace(places, checked=False)[0])

    def _position(self, index: int) -> Position:
        above = [None, *self.regions[: max(index - 1, 0)]] if index > 1 else []
        under_water = any(material.fluid and material.region in above for material in self._config.materials)
        return Position(index, self._levels[0].surface.height == 0 and not under_water)

    def _trace(self, places: Array, checked: bool = True) -> tuple[list[Array], list[Array]]:
        """Return the heights of the surfaces as they are given, and as the mesh follows them."""
        given: list[Array] = []
        followed: list[Array] = []
        for index, level in enumerate(self._levels):
            heights = self._given(index, places, followed)
            given.append(heights)
            if index and checked:
                self._check_order(index, places, followed, heights)
            followed.append(
                np.minimum(heights, followed[-1] - level.least_thickness) if level.least_thickness else heights
            )
        return given, followed

    def _given(self, index: int, places: Array, above: list[Array]) -> Array:
        """Return the given heights of one surface, which may be measured from the surfaces `above` it."""
        surface = self._levels[index].surface
        if surface.thickness:
            return above[-1] - surface.thickness
        if (terrain := self._terrains.get(index)) is None:
            return np.full(places.shape[1], surface.height)
        if terrain.vertical.datum == "zero":
            return terrain.heights(places)
        return terrain.heights(places) + above[0 if terrain.vertical.datum == "surface" else -1]

    def _is_fluid(self, index: int, top: Array) -> Array:
        """Return where the layer above the surface `index` is a fluid just below its `top`."""
        fluid = np.zeros(top.shape, bool)
        for material in self._config.materials:
            if material.fluid and material.region in (None, self._levels[index].region):
                low, high = material.z or (-np.inf, np.inf)
                fluid |= (low < top - self._tolerance) & (top - self._tolerance <= high)
        return fluid

    def _check_order(self, index: int, places: Array, above: list[Array], heights: Array) -> None:
        """Refuse a surface whose `heights` reach the surface above, unless `least_thickness` may lower it."""
        level = self._levels[index]
        gaps = above[-1] - heights
        if gaps.min() > self._tolerance:
            return
        land = (gaps < -self._tolerance) & self._is_fluid(index, above[-1])
        # A buried surface that rises out of the sea is land too.
        emerged = (heights > above[0] + self._tolerance) & self._is_fluid(1, above[0])
        if level.least_thickness and not (land.any() or emerged.any()):
            return
        if gaps.max() <= self._tolerance:
            remedy = f"It is nowhere lower, and z counts upwards{self._if_not_heights(index)}"
        elif land.any() or emerged.any():
            gaps = np.where(land | emerged, gaps, np.inf)
            remedy = NO_LAND
        else:
            remedy = "If the layer pinches out there, give it a least_thickness"
            remedy += "" if level.region else ", under layers"
            remedy += self._if_not_heights(index) if heights.min() >= 0 else ""
        raise self._crossing(index, places, above[-1], heights, int(gaps.argmin()), remedy)

    def _check_whole_layers(self) -> None:
        """Refuse a `least_thickness` that would hide a wrong surface, or flood land at the height of the water."""
        nodes = self._area.nodes((PROBES[self._config.dimension],) * len(self._area.lengths))
        places = nodes.reshape(len(nodes), -1)
        given, followed = self._trace(places)
        for index, level in enumerate(self._levels):
            if not level.least_thickness:
                continue
            top = followed[index - 1]
            bottom = given[index]
            gaps = top - bottom
            if gaps.max() <= self._tolerance:
                remedy = f"It is nowhere lower, and z counts upwards{self._if_not_heights(index)}"
                raise self._crossing(index, places, top, bottom, int(gaps.argmin()), remedy)
            if gaps.max() < level.least_thickness - self._tolerance:
                raise self._config.error(
                    (*level.place[:-1], "least_thickness"),
                    f"the layer is at most {gaps.max():.6g} m thick, so {level.least_thickness:g} m would replace its "
                    "bottom everywhere. Give less, or check the unit of the bottom",
                )
            dry = _inner((gaps <= self._tolerance).reshape(nodes.shape[1:])).ravel() & self._is_fluid(index, top)
            if dry.any():
                raise self._crossing(index, places, top, bottom, int(dry.argmax()), NO_LAND)
            # Independently made grids cross a little where a layer ends. Land, or a thickness map, crosses more.
            allowed = max(level.least_thickness, np.ptp(bottom) / 4)
            if bottom.min() >= 0 and -gaps.min() > allowed and self._assumed(index):
                remedy = f"If the layer is absent there, confirm that with depths: false{self._if_not_heights(index)}"
                raise self._crossing(index, places, top, bottom, int(gaps.argmin()), remedy)
            if self._config.mesh.top is None and bottom.max() > allowed:
                remedy = "No top is given, so all above z = 0 would be cut off. Give the terrain as top, or else top: 0"
                raise self._crossing(index, places, top, bottom, int(bottom.argmax()), remedy)

    def _assumed(self, index: int) -> bool:
        """Return whether a surface's file is only assumed to hold heights."""
        return index in self._terrains and self._terrains[index].vertical.assumed

    def _if_not_heights(self, index: int) -> str:
        return f". If the file does not hold heights, give {DEPTH_KEYS}" if self._assumed(index) else ""

    def _crossing(self, index: int, places: Array, above: Array, below: Array, at: int, remedy: str) -> InputError:
        """Return the error for a surface that touches or crosses the one above it, at the point `at`."""
        upper = self._levels[index - 1]
        lower = self._levels[index]
        relation = "touches" if below[at] - above[at] <= self._tolerance else "lies above"
        return self._config.error(
            lower.place,
            f"{lower.label} (z = {below[at]:.6g}) {relation} {upper.label} (z = {above[at]:.6g}) at "
            f"{self._area.describe(places[:, at])}. {remedy}",
        )


def _inner(marked: Array) -> Array:
    """Return the marked nodes of a lattice whose neighbours are all marked too, so that a mere line leaves none."""
    from scipy.ndimage import binary_erosion

    return np.asarray(binary_erosion(marked, border_value=1))
