"""The surfaces that the configuration gives, and what becomes of them where a layer is thin or absent."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from sem.arrays import Array
from sem.config.mesher import Surface
from sem.config.places import Place
from sem.config.schema import Config
from sem.errors import InputError
from sem.io.terrain import DEPTH_KEYS, Position, Terrain
from sem.io.terrain.area import Area
from sem.mesh.mesh import Layering
from sem.model.systems import Stated

TOUCHING = 1e-7
"""Surfaces touch if they are closer than this fraction of the mesh's length."""
PROBES = {2: 4096, 3: 256}
"""The number of cells along each axis of the lattice on which a whole layer is checked, by dimension."""
NO_LAND = (
    "Land may lie only beside a sea that is the first layer, and has no least_thickness, which would flood the land. "
    "It also needs a mesh without points_per_wavelength"
)


class _Level(NamedTuple):
    region: str | None
    """The name of the layer above this surface."""
    label: str
    place: Place
    surface: Surface
    least_thickness: float | None = None


class Levels:
    """The mesh's top and the bottom of each layer. Surfaces may cross only where a layer can end."""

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
        self.is_flat = not self._terrains
        self._may_end = list(map(self._can_end, range(len(self._levels))))
        self._is_sea = self._may_end[1] and self._has_fluid(1)
        self.row_thicknesses: dict[int, float] = {}
        """The least thickness in m of the elements of some layers, by index. They reach below the layer's bottom."""
        if any(self._may_end) or any(level.least_thickness for level in self._levels):
            self._check_whole_layers()

    @cached_property
    def probed(self) -> Array:
        """The true heights [surface, point] of the surfaces, on a lattice that is fine enough to judge whole layers."""
        return np.array(self._trace(self._probes.reshape(len(self._probes), -1))[1])

    @property
    def has_shore(self) -> bool:
        """Whether the first layer is a sea that does not cover the whole mesh."""
        return self._is_sea and bool((self.probed[0] - self.probed[1]).min() <= self._tolerance)

    def may_pinch_out(self, layer: int) -> bool:
        """Return whether this layer is a solid that may end, and whose elements may reach into the next."""
        return self._may_end[layer + 1] and not self._has_fluid(layer + 1)

    def pinches_out(self, layer: int) -> bool:
        return bool((self.probed[layer] - self.probed[layer + 1]).min() <= self._tolerance)

    def layering(self) -> Layering | None:
        """Return the true layers, or None if the elements follow them everywhere."""
        return Layering(list(map(str, self.regions)), self._unfollowed_bottoms) if self.row_thicknesses else None

    def systems(self) -> list[Stated]:
        """Return the coordinate systems that the surfaces' files state."""
        return [
            Stated(self._levels[index].place, str(self._levels[index].surface.file), terrain.system)
            for index, terrain in self._terrains.items()
        ]

    def heights(self, places: Array) -> list[Array]:
        """Return the height in m of each surface as the mesh follows it, at `places` [horizontal axis, ...]."""
        followed = self._followed(self._trace(places.reshape(len(places), -1))[1])
        return [heights.reshape(places.shape[1:]) for heights in followed]

    def given_heights(self, places: Array) -> Array:
        """Return the heights [surface, point] at `places` [horizontal axis, point], before `least_thickness` acts."""
        return np.array(self._trace(places, checked=False)[0])

    def _followed(self, true: list[Array]) -> list[Array]:
        followed = true[:1]
        for layer, heights in enumerate(true[1:]):
            least = self.row_thicknesses.get(layer)
            followed.append(heights if least is None else np.minimum(heights, followed[-1] - least))
        return followed

    def _unfollowed_bottoms(self, places: Array) -> Array:
        """Return `Layering.bottoms`."""
        surfaces = self._trace(places.reshape(len(places), -1), checked=False)[1]
        true = np.array(surfaces)
        bottoms = np.where(true[:-1] - true[1:] <= self._tolerance, np.inf, true[1:])
        bottoms[true[1:] == self._followed(surfaces)[1:]] = -np.inf
        if self._is_sea:
            bottoms[0] = -np.inf
        return bottoms.reshape(-1, *places.shape[1:])

    @cached_property
    def _probes(self) -> Array:
        return self._area.nodes((1 if self.is_flat else PROBES[self._config.dimension],) * self._area.dimension)

    def _has_fluid(self, index: int) -> bool:
        """Return whether any fluid may lie in the layer above the surface `index`."""
        region = self._levels[index].region
        return any(material.fluid and material.region in (None, region) for material in self._config.materials)

    def _can_end(self, index: int) -> bool:
        """Return whether the surface `index` may rise to the one above: under a sea, or between two solid layers."""
        if not 0 < index < len(self._levels) - 1 or self._levels[index].least_thickness:
            return False
        if self._config.mesh.points_per_wavelength or self._has_fluid(index + 1):
            return False
        own = [material for material in self._config.materials if material.region in (None, self._levels[index].region)]
        return not self._has_fluid(index) or (index == 1 and all(material.fluid for material in own))

    def _position(self, index: int) -> Position:
        above = [None, *self.regions[: max(index - 1, 0)]] if index > 1 else []
        under_water = any(material.fluid and material.region in above for material in self._config.materials)
        return Position(index, self._levels[0].surface.height == 0 and not under_water)

    def _trace(self, places: Array, checked: bool = True) -> tuple[list[Array], list[Array]]:
        """Return the heights of the surfaces as they are given, and as they truly lie: in order, and under any land."""
        given: list[Array] = []
        true: list[Array] = []
        for index, level in enumerate(self._levels):
            heights = self._given(index, places, true)
            given.append(heights)
            if index == 1 and self._is_sea:
                true[0] = np.maximum(true[0], heights)
            elif index and checked:
                self._check_order(index, places, true, heights)
            if level.least_thickness or self._may_end[index]:
                heights = np.minimum(heights, true[-1] - (level.least_thickness or 0))
            true.append(heights)
        return given, true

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
        """Refuse a surface whose `heights` reach the surface above, unless the layer may end or be thickened."""
        level = self._levels[index]
        gaps = above[-1] - heights
        if gaps.min() > self._tolerance:
            return
        land = (gaps < -self._tolerance) & self._is_fluid(index, above[-1])
        # A buried surface that rises out of the sea is land too.
        emerged = (heights > above[0] + self._tolerance) & self._is_fluid(1, above[0])
        if self._is_sea:
            emerged &= above[1] < above[0]
        if (level.least_thickness or self._may_end[index]) and not (land.any() or emerged.any()):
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
        """Refuse a crossing that would hide a wrong surface, and a `least_thickness` that would flood flat land."""
        nodes = self._probes
        places = nodes.reshape(len(nodes), -1)
        given, true = self._trace(places)
        for index, level in enumerate(self._levels):
            least = level.least_thickness or 0
            top = given[0] if index == 1 else true[index - 1]
            if not (least or (self._may_end[index] and (top - given[index]).min() <= self._tolerance)):
                continue
            bottom = given[index]
            gaps = top - bottom
            if gaps.max() <= self._tolerance:
                remedy = f"It is nowhere lower, and z counts upwards{self._if_not_heights(index)}"
                raise self._crossing(index, places, top, bottom, int(gaps.argmin()), remedy)
            if gaps.max() < least - self._tolerance:
                raise self._config.error(
                    (*level.place[:-1], "least_thickness"),
                    f"the layer is at most {gaps.max():.6g} m thick, so {least:g} m would replace its "
                    "bottom everywhere. Give less, or check the unit of the bottom",
                )
            if index == 1 and self._is_sea:
                continue
            dry = _inner((gaps <= self._tolerance).reshape(nodes.shape[1:])).ravel() & self._is_fluid(index, top)
            if dry.any():
                raise self._crossing(index, places, top, bottom, int(dry.argmax()), NO_LAND)
            # Independently made grids cross a little where a layer ends. Land, or a thickness map, crosses more.
            allowed = max(least, np.ptp(bottom) / 4)
            if bottom.min() >= 0 and -gaps.min() > allowed and self._assumed(index):
                remedy = f"If the layer is absent there, confirm that with depths: false{self._if_not_heights(index)}"
                raise self._crossing(index, places, top, bottom, int(gaps.argmin()), remedy)
            if self._config.mesh.top is None and bottom.max() > allowed and not self.has_shore:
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
