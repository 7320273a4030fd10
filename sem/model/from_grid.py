"""A velocity model on a grid, from a file or from arrays."""

from collections.abc import Callable

import numpy as np

from sem.arrays import Array
from sem.config.anisotropy import Thomsen
from sem.config.medium import MIN_IN_SI, QUALITIES
from sem.config.models import Unstated
from sem.config.schema import Config
from sem.geography import Geography
from sem.io.conventions import plain_name
from sem.io.datum import Level
from sem.io.models.contents import MAX_VARIABLES, ModelContents
from sem.io.models.extras import names_a_quality_factor
from sem.io.models.formats import read_contents
from sem.model import coverage
from sem.model.maps import degrees_raster, projected_raster
from sem.model.part import ModelSelection, Part
from sem.model.phase_choice import PhaseChoice
from sem.model.phases import REACH_UNDER_SURFACE
from sem.model.providers import MAX_IN_SI, READ_LOCK, ModelProvider, position
from sem.model.volume import Volume
from sem.raster import PULL, Raster, three
from sem.text import listed

LEVEL_GROUND = 0.01
"""A top of the mesh that is nowhere further than this from z = 0, in metres, counts as lying at z = 0."""


class GridSource(ModelProvider):
    """Takes a material's values from a grid, of which it reads only the part that the mesh needs."""

    def __init__(
        self, config: Config, index: int, geography: Geography | None, opened: dict[str, ModelContents]
    ) -> None:
        """Materials that name the same file share it through `opened`."""
        super().__init__(config, index)
        settings = self.settings
        self._geography = geography
        layout = settings.format, settings.variables, settings.axes, settings.extent, settings.ignore, settings.crs
        name = repr([settings.file or index, *layout])
        with self.naming():
            if name not in opened:
                opened[name] = read_contents(settings, geography is not None)
            contents = opened[name]
            self.volume = Volume(contents, settings.units, config.dimension)
            hint = f", or name it with variables: {{KEY: ...}} (it has {listed(contents.names, MAX_VARIABLES)})"
            self.keys = self.choose(contents.properties, hint if contents.names and settings.file else "")
            self._stated = [self.volume.factor(key) is not None for key in self.keys]
        self._refuse_unused(contents)
        if geography is None and self.volume.in_degrees:
            raise self.error("it is in degrees, so the mesh needs a place on Earth; add the `geography` section")
        self._phase_choice = PhaseChoice(self, self.volume)
        self._under_surface = settings.depth_from == "surface"
        self._ground: Raster | None = None
        self._part: Part | None = None
        self._selection: ModelSelection | None = None
        self._impossible: dict[int, tuple[Raster, float]] = {}
        """For each quantity that has values which no medium can have, this marks those samples and gives one value."""
        self._uncovered: set[str] = set()
        """These are the keys for which every GLL point so far lay outside the grid or in a hole."""

    def _refuse_unused(self, contents: ModelContents) -> None:
        """Refuse a file with further variables that may describe the medium, unless the user has ignored them."""
        thomsen = self.material.thomsen or Thomsen()
        default = Thomsen()
        replaced = {key for key, value in thomsen if value != getattr(default, key)}
        unused = [
            name
            for name in contents.unused
            if plain_name(name) not in replaced and not (self.settings.ignore_q and names_a_quality_factor(name))
        ]
        if unused:
            ignored = ", ".join([*(self.settings.ignore or ()), *unused])
            naming = " If one is a property under another name, say so with `variables`." if contents.names else ""
            raise self.error(
                f"it also holds {', '.join(unused)}, which would not be used: a model gives only vp, vs, density and "
                f"Q, and anisotropy is given beside it, by `thomsen` or `stiffness`.{naming} To run without, add "
                f"model: {{..., ignore: [{ignored}]}}"
            )

    @property
    def needs_ground(self) -> bool:
        return self._under_surface or self._datum_in_doubt

    @property
    def _level(self) -> Level | None:
        """The datum that the file says its depths count from, if any."""
        vertical = self.volume.lines[2]
        assert vertical
        # An axis that reaches above its zero counts from sea level, whatever it is called.
        return self.volume.contents.axes[vertical.name].level if vertical.positions[-1] <= 0 else None

    @property
    def _datum_in_doubt(self) -> bool:
        """Whether the file counts depths from the ground or the sea floor, and `depth_from` is not stated.

        Many published models have "depth below earth surface" from a template, and count from sea level.
        """
        return isinstance(self.settings.depth_from, Unstated) and self._level in ("ground", "sea floor")

    def _require_datum(self, ground: Raster | None) -> None:
        """Refuse a datum that is not supported, or one that is in doubt where the choice matters."""
        overruled = self.settings.depth_from == "zero" and not self._datum_in_doubt
        if self._level == "sea floor" and self.meets_other_phase and not overruled:
            raise self.error(
                "its depths count from the sea floor, but a model's can count only from z = 0 or from the top of the "
                "water. Convert them to depths below sea level"
            )
        if self._datum_in_doubt and ground and np.abs(ground.values).max() > LEVEL_GROUND:
            raise self.error(
                f"it says that its depths count from the {self._level}, and the mesh's top is not at z = 0. If they "
                "do, add model: {..., depth_from: surface}. If they count from sea level, add depth_from: zero"
            )

    def jumps(self) -> list[float]:
        return list(self.volume.jumps().tolist())

    def datum(self, places: Array) -> Array | float:
        return 0.0 if self._ground is None else self._ground.sample(three(places))[0][0]

    def prepare(self, low: Array, high: Array, ground: Raster | None, inner: Callable[[float], Array]) -> None:
        self._require_datum(ground)
        low, high = np.array(three(low)), np.array(three(high))
        if self._under_surface and ground:
            self._ground = ground
            low[2], high[2] = low[2] - ground.values.max(), min(high[2] - ground.values.min(), 0)
        with self.naming():
            _, start, end = self._box_on_axes(low, high)
        if doubt := coverage.doubt_about_unit(self.volume, start, end, bool(self.settings.fill)):
            raise self.error(doubt)
        if missed := coverage.missed_axis(self.volume.lines, start, end):
            raise self.error(f"it covers none of {self._territory}: {missed}")
        part = self._cover(low, high)
        self._selection = self._phase_choice.select(part, lambda: self._in_grid(inner(self._phase_choice.reach)))
        self._impossible = self._find_impossible(self._selection)
        self._uncovered = set(self.keys)

    def require_used(self) -> None:
        if self._uncovered:
            raise self.error(
                f"it covers none of {self._territory}: every GLL point lies outside it, or in a hole of its "
                f"{', '.join(sorted(self._uncovered))}. Check the mesh's place, or give this material other values"
            )

    @property
    def _territory(self) -> str:
        """The part of the mesh that this material fills, in words for a message."""
        if self.material.region:
            return f"region {self.material.region!r}"
        return "the mesh between this material's heights" if self.material.z else "the mesh"

    @property
    def part(self) -> Part:
        """The part of the grid that has been read."""
        assert self._part
        return self._part

    @property
    def selection(self) -> ModelSelection:
        """The samples of that part which the material may take."""
        assert self._selection
        return self._selection

    def sample(self, places: Array, middles: Array) -> dict[str, Array]:
        selection = self.selection
        points = self._in_grid(places)
        centres = self._in_grid(middles)
        interpolated, outside = self._interpolate(selection, points, centres)
        if outside >= 0 and not self.settings.fill:
            point = [coordinate.flat[outside] for coordinate in points]
            raise self.error(coverage.describe_gap(self.volume.lines, position(places, outside), point))
        if self._uncovered:
            self._note_coverage(interpolated, points, centres, outside < 0)
        stranded = self._phase_choice.stranded(selection, interpolated, places, points, centres, self._reach)
        values = self._filled(selection, interpolated, places, points, True if self.settings.fill else stranded)
        self._refuse_impossible(places, points, centres)
        self.refuse_rock_as_water(values, places)
        return values

    def spread(self, places: Array, middles: Array, loads: Array, sums: Array) -> None:
        """Apply the transpose of `sample` for the first few keys, as a gradient needs it.

        The `loads` [key, row, column] are added to `sums` [key, z, y, x].
        """
        points = self._in_grid(places)
        interpolated, _ = self._interpolate(self.selection, points, self._in_grid(middles), loads, sums)
        for quantity, values in enumerate(interpolated):
            if np.isnan(values.max()) and (holes := np.isnan(values) & (loads[quantity] != 0)).any():
                rim = self.selection.rim(quantity)
                rim.spread([coordinate[holes] for coordinate in points], loads[quantity][holes], sums[quantity])

    def probe(self, places: Array, top: Array) -> dict[str, Array]:
        x, y, z = three(places)
        points = [x, y, np.minimum(z - top, 0) if self._under_surface else z]
        part = self._cover(
            np.array([coordinate.min() for coordinate in points]), np.array([coordinate.max() for coordinate in points])
        )
        points = part.on_axes(points)
        selection = self._phase_choice.select(part, lambda: points)
        return self._filled(selection, self._interpolate(selection, points, points)[0], places, points, True)

    def _in_grid(self, places: Array) -> list[Array]:
        """Convert places in the mesh to coordinates along the model's three axes."""
        return self.part.on_axes(self._lowered(three(places)))

    def _lowered(self, points: list[Array]) -> list[Array]:
        """Count the points' heights from the top of the mesh, if the model's depths do."""
        if self._ground is None:
            return points
        heights = self._ground.sample(points)[0][0]
        return [*points[:2], np.minimum(np.subtract(points[2], heights, out=heights), 0, out=heights)]

    def _box_on_axes(self, low: Array, high: Array) -> tuple[Raster | None, Array, Array]:
        """Return the `Part.plan` for a box in the mesh, and the ends of that box along the model's axes."""
        geography = self._geography
        projection = self.volume.contents.projection
        east = self.volume.lines[0]
        if self.volume.in_degrees:
            assert geography and east
            plan = degrees_raster(geography, low, high, east.positions[[0, -1]].mean(), projection or np.asarray)
        elif geography and projection and geography.crs != projection.crs:
            plan = projected_raster(geography, low, high, projection)
        else:
            return None, low, high
        start, end = plan.values.min(axis=(1, 2, 3)), plan.values.max(axis=(1, 2, 3))
        return plan, np.append(start, low[2]), np.append(end, high[2])

    def _cover(self, low: Array, high: Array) -> Part:
        """Return a part of the grid that covers the box from `low` to `high`, and read a larger one if need be."""
        with READ_LOCK, self.naming():
            if part := self._part:
                read = np.array([line is not None for line in self.volume.lines])
                below = read & (low < part.low)
                above = read & (high > part.high)
                if not (below | above).any():
                    return part
                # With room to spare, or a caller that moves step by step would have it read at every step.
                spare = (np.maximum(high, part.high) - np.minimum(low, part.low)) / 4
                low = np.where(below, low - spare, part.low)
                high = np.where(above, high + spare, part.high)
            self._part = self._selection = part = None
            plan, start, end = self._box_on_axes(low, high)
            cuts = self.volume.cuts(start, end)
            raster = self.volume.part(self.keys, cuts)
            self._part = Part(
                low, high, plan, self.volume.in_degrees, cuts, raster, self._phase_choice.read_phases(raster, cuts)
            )
            return self._part

    def _interpolate(
        self,
        selection: ModelSelection,
        points: list[Array],
        centres: list[Array],
        loads: Array | None = None,
        sums: Array | None = None,
    ) -> tuple[Array, int]:
        nearest = self.settings.interpolation == "nearest"
        excluded = selection.excluded
        return selection.part.raster.sample(
            points, centres, nearest=nearest, reach=self._reach, excluded=excluded, loads=loads, sums=sums
        )

    @property
    def _reach(self) -> float:
        """The fraction of the way to its element's middle at which a point chooses its side of a discontinuity."""
        return REACH_UNDER_SURFACE if self._ground else PULL

    def _note_coverage(self, found: Array, points: list[Array], centres: list[Array], all_inside: bool) -> None:
        """Remove from `_uncovered` each key that has a value at one of these points inside the grid."""
        inside = np.ones(found.shape[1:], bool)
        for axis, along, centre in zip(self.part.raster.axes, points, centres, strict=True):
            if not all_inside and axis is not None and axis[0] < axis[-1]:
                drawn = along + PULL * (centre - along)
                inside &= (axis[0] <= drawn) & (drawn <= axis[-1])
        covered = [key for key, values in zip(self.keys, found, strict=True) if (inside & ~np.isnan(values)).any()]
        with READ_LOCK:
            self._uncovered.difference_update(covered)

    def _filled(
        self, selection: ModelSelection, found: Array, places: Array, points: list[Array], may_fill: Array | bool
    ) -> dict[str, Array]:
        """Fill holes with the nearest value where `may_fill` allows, refuse all others, and check the units."""
        for quantity, (key, values) in enumerate(zip(self.keys, found, strict=True)):
            if np.isnan(values.max()):
                holes = np.isnan(values)
                for hole in np.flatnonzero(holes & np.logical_not(may_fill))[:1]:
                    where = f"{key} has a hole (NaN or a fill value) at {position(places, hole)}"
                    raise self.error(f"{where}. Fill it in the model, {coverage.FILL}")
                values[holes] = selection.rim(quantity).nearest([coordinate[holes] for coordinate in points])
                if np.isnan(values.max()):
                    where = position(places, int(holes.argmax()))
                    if selection.excluded is not None:
                        raise self.wrong_phase(where)
                    raise self.error(
                        f"{key} has a hole (NaN or a fill value) at {where}, and no value anywhere near the mesh to "
                        "fill it with"
                    )
            # A file's label is not believed if all its values are a thousand times too small, unless it may be air.
            believed = self._stated[quantity] and (
                self.unit_given(key)
                or selection.part.highest[quantity] >= MIN_IN_SI
                or (key == "density" and self.material.fluid)
            )
            self.check(key, values, places, believed)
        return dict(zip(self.keys, found, strict=True))

    def _find_impossible(self, selection: ModelSelection) -> dict[int, tuple[Raster, float]]:
        """Find the samples that no medium can have. Most are undeclared marks for missing values, such as -999."""
        by_quantity = {}
        for quantity, (key, values) in enumerate(zip(self.keys, selection.part.raster.values, strict=True)):
            limit = np.inf if key in QUALITIES else MAX_IN_SI
            if values.min() > 0 and not selection.part.highest[quantity] > limit:
                continue
            impossible = (values <= 0) | (values > limit)
            if selection.excluded is not None:
                impossible &= ~selection.excluded
            if impossible.any():
                by_quantity[quantity] = selection.part.indicator(impossible), float(values[impossible][0])
        return by_quantity

    def _refuse_impossible(self, places: Array, points: list[Array], centres: list[Array]) -> None:
        """Refuse a point that an impossible sample contributes to, since the blend could look plausible."""
        nearest = self.settings.interpolation == "nearest"
        for quantity, (indicator, example) in self._impossible.items():
            weights = indicator.sample(points, centres, nearest=nearest, reach=self._reach)[0]
            if weights.max() > 1e-9:
                raise self.error(
                    f"{self.keys[quantity]} at {position(places, int(weights.argmax()))} would be taken from samples "
                    f"that no medium can have, such as {example:.6g}. Correct them, or mark them as missing"
                )
