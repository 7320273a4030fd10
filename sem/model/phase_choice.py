"""Keep a material to those samples of a grid that have its own phase, so that water is never blended with rock."""

from collections.abc import Callable
from functools import cache

import numpy as np

from sem.arrays import Array
from sem.input_files import FileError
from sem.model import coverage
from sem.model.part import ModelSelection, Part
from sem.model.phases import REACH_ACROSS_INTERFACE, REACH_UNDER_SURFACE, Phase, find_phases
from sem.model.providers import ModelProvider, position
from sem.model.volume import Volume
from sem.raster import SLIGHT, Raster


class PhaseChoice:
    """Chooses the samples of a grid, among rock, water and air, that one material may take."""

    def __init__(self, source: ModelProvider, volume: Volume) -> None:
        self._source, self._volume = source, volume

    def read_phases(self, raster: Raster, cuts: list[slice]) -> Array | None:
        """Return the `Phase` of each sample [z, y, x] of a part, or None if all count as rock.

        Samples whose vp and vs are both zero, as above the ground, become holes of `raster`.
        """

        @cache
        def read(key: str) -> Array | None:
            if key in self._source.keys:
                return np.asarray(raster.values[self._source.keys.index(key)])
            try:
                return self._volume.part([key], cuts).values[0] if key in self._volume.contents.properties else None
            except FileError:  # the material replaces this property, perhaps because it is unreadable
                return None

        has_sea = self._source.meets_other_phase
        phases = find_phases(read, has_sea) if has_sea or "vs" in self._volume.contents.properties else None
        if phases is not None and (vs := read("vs")) is not None and (vp := read("vp")) is not None:
            raster.values[:, (vs == 0) & (vp == 0)] = np.nan
        return phases

    def select(self, part: Part, inner_points: Callable[[], list[Array]]) -> ModelSelection:
        """Select the samples of the material's own phase. `inner_points` gives points well inside the material."""
        if part.phases is None:
            return ModelSelection(part)
        if "vs" in self._source.keys:
            allowed = {Phase.ROCK}
        else:
            # A `vs` beside the model may turn one phase into another on purpose, as in an acoustic run through rock.
            points = inner_points()
            counts = part.count_phases(points)
            allowed = {phase for phase, count in counts.items() if count}
            if not self._source.material.fluid:
                allowed.add(Phase.ROCK)
            elif self._must_agree and (counts.keys() != {Phase.ROCK} or 2 * counts[Phase.ROCK] < points[0].size):
                allowed.discard(Phase.ROCK)
            if self._source.material.fluid and Phase.AIR not in allowed:
                allowed.add(Phase.WATER)
        excluded = ~np.isin(part.phases, [Phase.UNKNOWN, *allowed])
        if excluded.all() and not self._must_agree:
            return ModelSelection(part)
        return ModelSelection(part, excluded if excluded.any() else None)

    @property
    def _must_agree(self) -> bool:
        """Whether the model's own vs says where the material's phase ends, so that the mesh can contradict it."""
        if self._source.material.fluid:
            return self._source.meets_other_phase and "vs" in self._volume.contents.properties
        return "vs" in self._source.keys

    @property
    def reach(self) -> float:
        """The fraction of the way to its element's middle within which a point must find its own phase."""
        return REACH_ACROSS_INTERFACE if self._source.meets_other_phase else REACH_UNDER_SURFACE

    def stranded(
        self,
        selection: ModelSelection,
        found: Array,
        places: Array,
        points: list[Array],
        centres: list[Array],
        jump_reach: float,
    ) -> Array | bool:
        """Mark the points [row, column] that have no value because their samples are of another phase.

        They are to take the nearest sample of their own phase. If they lie so far from it that the mesh contradicts the
        model, they are refused. `found` is what `Raster.sample` gave at the `points` along the axes, with `jump_reach`
        as its reach.
        """
        if selection.excluded is None or not (gaps := np.isnan(found).any(axis=0)).any():
            return False
        at = [coordinate[gaps][:, None] for coordinate in points]
        middles = [np.broadcast_to(coordinate, gaps.shape)[gaps][:, None] for coordinate in centres]

        def phase_weight(fraction: float, nearest: bool = False) -> Array:
            """Return the weight of the material's own phase, at this `fraction` of the way to the middle."""
            drawn = [point + fraction * (middle - point) for point, middle in zip(at, middles, strict=True)]
            return selection.included.sample(drawn, middles, nearest=nearest, reach=jump_reach)[0].ravel()

        stranded = np.zeros(gaps.shape, bool)
        stranded[gaps] = phase_weight(0, self._source.settings.interpolation == "nearest") <= 8 * SLIGHT
        if not self._must_agree or (self._source.meets_other_phase and self._source.settings.fill):
            return stranded
        in_other_phase = phase_weight(0) <= SLIGHT
        far = phase_weight(self.reach) <= SLIGHT
        if not self._source.meets_other_phase:
            # At sea level or the model's top, even a single sample of water is a sea that the mesh lacks.
            heights = at[2].ravel()
            vertical = self._volume.lines[2]
            assert vertical
            far |= (np.abs(heights) < 1e-6) | (heights > vertical.positions[-1] - 1e-6)
        for wrong in np.flatnonzero(gaps)[in_other_phase & far][:1]:
            raise self._source.wrong_phase(
                position(places, wrong), f", {coverage.FILL}" if self._source.meets_other_phase else ""
            )
        return stranded
