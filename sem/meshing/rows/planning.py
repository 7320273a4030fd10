"""Choose the lattice at the top and the rows that coarsen it, for the least work: elements over the time step."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sem.arrays import Array
from sem.meshing.row_heights import row_levels
from sem.meshing.rows.sizing import SizeProfile
from sem.meshing.rows.templates import LOWNESS, TEMPLATES, Template, inner_share

Counts = tuple[int, ...]
FACTORS = (1, 2, 3, 4, 6, 8, 9, 12, 16, 18, 24, 27, 32, 36, 48, 64)
ODD_COST = 1.02
"""The cost factor of an odd number of cells along an axis, since a GPU takes cells in blocks of two."""
TRANSITION_COST = 1.2
"""The cost factor of a transition, whose elements have a general shape and make ragged patches."""
MAX_EXCESS = 1.35
"""No lattice is tried that is finer than necessary by more than this factor."""


class Row(NamedTuple):
    band: int
    start: float
    end: float
    """The levels of the row's top and bottom, as fractions of the band's thickness."""


class Slab(NamedTuple):
    """A row of elements, with the number of cells along each horizontal axis at its top.

    With a `template`, it is a transition that coarsens the lattice along `axis`.
    """

    row: Row
    counts: Counts
    template: Template | None = None
    axis: int = 0
    inner_share: float = 0.0

    @property
    def counts_below(self) -> Counts:
        if self.template is None:
            return self.counts
        return (
            *self.counts[: self.axis],
            self.counts[self.axis] // self.template.factor,
            *self.counts[self.axis + 1 :],
        )

    @property
    def elements(self) -> int:
        return math.prod(self.counts_below) * (len(self.template.quadrilaterals) if self.template else 1)

    @property
    def coarse_levels(self) -> tuple[float, float]:
        """The levels between which the row has its widest elements."""
        _, start, end = self.row
        return end - self.inner_share * (end - start) if self.template else start, end


class _Path(NamedTuple):
    """A choice of slabs from the top down to one row, as a linked list with its total work for each step."""

    work: float
    pace: float
    """A rate that is proportional to the number of time steps that the CFL limit requires."""
    slab: Slab | None = None
    before: "_Path | None" = None


def plan(profiles: list[SizeProfile], lengths: Array) -> list[Slab]:
    """Return the slabs, from the top down, for which the work per step times the number of steps is least."""
    rows = [
        Row(band, *ends)
        for band, profile in enumerate(profiles)
        for ends in pairwise(row_levels(profile.levels, profile.rates).tolist())
    ]
    planner = _Planner(profiles, rows, lengths)
    path: _Path | None = min(map(planner.best_path, planner.lattices()), key=lambda path: path.work * path.pace)
    slabs = []
    while path and path.slab:
        slabs.append(path.slab)
        path = path.before
    return slabs[::-1]


class _Planner:
    def __init__(self, profiles: list[SizeProfile], rows: list[Row], lengths: Array) -> None:
        self.profiles = profiles
        self.rows = rows
        self.lengths = lengths.tolist()
        parts = [(profiles[band], profiles[band].between(start, end)) for band, start, end in rows]
        widths = np.array([profile.widths[:, part].min(axis=1) for profile, part in parts] + [lengths])
        # The mesh never refines downwards, so a slow zone sets the width of everything above it.
        self.needs = np.ceil(lengths / np.minimum.accumulate(widths[::-1])[::-1]).astype(int).tolist()
        self.largest = [float(profile.largest[part].max()) for profile, part in parts]
        self.vertical_paces = [
            1 / float(profile.least_rates[part].min() * (row.end - row.start))
            for row, (profile, part) in zip(rows, parts, strict=True)
        ]
        self.rough = [bool(profile.rough[part].any()) for profile, part in parts]
        self._known_moves: dict[tuple[int, Counts], list[tuple[Slab, Counts, float, float]]] = {}

    def lattices(self) -> list[Counts]:
        """Return the cell counts to try at the top: those that divide well, or into just what a deeper band needs."""
        least = self.needs[0]
        tops = [index for index, row in enumerate(self.rows) if row.start == 0]
        deeper = [self.needs[index] for index in (*tops, len(self.rows) - 1)]
        candidates = {tuple(least)}
        for factor in FACTORS:
            if factor > 2 * max(high / low for high, low in zip(least, deeper[-1], strict=True)):
                break
            rounded = tuple(-(-count // factor) * factor for count in least)
            candidates |= {rounded, (*least[:1], *rounded[1:]), (*rounded[:1], *least[1:])}
            candidates |= {tuple(map(max, rounded, (count * factor for count in need))) for need in deeper}
        return sorted(
            counts
            for counts in candidates
            if all(count <= MAX_EXCESS * need for count, need in zip(counts, least, strict=True))
        )

    def best_path(self, top: Counts) -> _Path:
        """Return the cheapest path from the lattice `top` to the bottom.

        Row by row, it keeps for each lattice the paths that no other beats in both work and pace.
        """
        paths = {top: [_Path(0.0, 0.0)]}
        for index in range(len(self.rows)):
            reached: dict[Counts, list[_Path]] = {}
            for counts, before in paths.items():
                if (index, counts) not in self._known_moves:
                    self._known_moves[index, counts] = [
                        (slab, slab.counts_below, _work(slab), self._pace(index, slab))
                        for slab in self._slabs(index, counts)
                    ]
                for slab, below, work, pace in self._known_moves[index, counts]:
                    reached.setdefault(below, []).extend(
                        _Path(path.work + work, max(path.pace, pace), slab, path) for path in before
                    )
            paths = {counts: _unbeaten(candidates) for counts, candidates in reached.items()}
        return min(
            (path for candidates in paths.values() for path in candidates), key=lambda path: path.work * path.pace
        )

    def _slabs(self, index: int, counts: Counts) -> Iterator[Slab]:
        """Yield the slabs that could fill a row: the regular one, and each transition that still resolves the waves."""
        row = self.rows[index]
        yield Slab(row, counts)
        profile = self.profiles[row.band]
        for axis, (count, length) in enumerate(zip(counts, self.lengths, strict=True)):
            for template in () if self.rough[index] else TEMPLATES:
                coarse, rest = divmod(count, template.factor)
                if rest or coarse < self.needs[index + 1][axis]:
                    continue
                fraction = inner_share(length / count, profile.thinnest * (row.end - row.start))
                slab = Slab(row, counts, template, axis, fraction)
                if length / coarse <= profile.widths[axis, profile.between(*slab.coarse_levels)].min():
                    yield slab

    def _pace(self, index: int, slab: Slab) -> float:
        """Estimate how fast waves cross a slab's elements. The shortest crossing counts most, but not alone."""
        paces = [self.largest[index] * count / length for count, length in zip(slab.counts, self.lengths, strict=True)]
        vertical = self.vertical_paces[index] * (LOWNESS if slab.template else 1)
        return float(sum(pace**4 for pace in (*paces, vertical)) ** 0.25)


def _work(slab: Slab) -> float:
    return slab.elements * (TRANSITION_COST if slab.template else ODD_COST ** sum(count % 2 for count in slab.counts))


def _unbeaten(paths: list[_Path]) -> list[_Path]:
    """Return the Pareto front of the paths in work and pace. Paces within 1% count as equal."""
    kept: list[_Path] = []
    for path in sorted(paths, key=lambda path: path[:2]):
        if not kept or path.pace < 0.99 * kept[-1].pace:
            kept.append(path)
    return kept
