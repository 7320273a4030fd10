"""Choose the lattice of elements that refinement starts from, for the least work."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sem.arrays import Array
from sem.mesh.basis import line_eigenvalue
from sem.mesh.lattice import lattice
from sem.meshing.boxes import BoxRules
from sem.meshing.row_heights import row_levels

WIDTHS = 8
"""The number of widths that are tried, within a factor of two."""
ROWS = (0.5, 1.0), (1.0, 1.0), (0.85, 1.0), (0.5, 0.85), (0.5, 0.72), (0.1, 1.0)
"""The rows that are tried. They suit this quantile of the columns, and are then lower by this factor."""
LAYER_POINTS = 56
"""About how many GLL points thick the absorbing layer is."""
LEVEL_COST = 2.5
"""Local time stepping costs about this many times its count of element updates."""
BALANCE = 1.15
"""Refinement makes about this many times the elements that are wanted, to keep neighbours within one halving."""
MAX_ROWS = 256
"""A lattice has about this many rows at most. Refinement halves them if more are needed."""
BOXES = 3000


@dataclass(frozen=True, eq=False)
class RootLattice:
    counts: Array
    """The number of cells along each horizontal axis."""
    levels: Array
    """The levels of the stack between which the rows lie."""

    @property
    def shape(self) -> Array:
        return np.append(self.counts, len(self.levels) - 1)

    def in_stack(self, coordinates: Array) -> Array:
        """Return the fractions and the level at `coordinates` [..., axis], which count cells and rows from the top."""
        levels = np.interp(coordinates[..., -1:], np.arange(len(self.levels)), self.levels)
        return np.concatenate([coordinates[..., :-1] / self.counts, levels], axis=-1)


@dataclass(frozen=True, eq=False)
class Forecast:
    """A sample of the elements that refinement would make of a lattice. Each stands for `weights` elements."""

    root: RootLattice
    degree: int
    weights: Array
    low: Array
    high: Array
    edges: Array
    """The horizontal edges and the shortest vertical one [element, axis], in m."""
    fastest: Array

    @property
    def elements(self) -> int:
        return round(self.weights.sum())

    @cached_property
    def on_sides(self) -> Array:
        """The number of faces along each [element, axis] that lie on the sides or the bottom."""
        low_side = self.low < 1e-9
        low_side[:, -1] = False
        return np.asarray(low_side * 1 + (self.high > self.root.in_stack(self.root.shape) - 1e-9))

    @cached_property
    def paces(self) -> Array:
        """The inverse of each element's CFL limit, in 1/s."""
        return np.asarray(self.fastest * np.sqrt(line_eigenvalue(self.degree) * (self.edges**-2.0).sum(axis=1)))

    @cached_property
    def work(self) -> float:
        """The updates of GLL points in each simulated second. Local time stepping can save only a part of them."""
        weights = self.weights * (1 + LAYER_POINTS / self.degree * self.on_sides).prod(axis=1)
        plain = weights.sum() * self.paces.max()
        points = (self.degree + 1) ** self.edges.shape[1]
        return float(points * math.sqrt(plain * min(plain, LEVEL_COST * weights @ self.paces)))


def forecast(rules: BoxRules, root: RootLattice, boxes: int = BOXES) -> Forecast:
    """Follow the refinement of a lattice in a sample of about that many `boxes` from each generation."""
    random = np.random.default_rng(0)
    shape = root.shape
    if (total := shape.prod(dtype=float)) <= boxes:
        starts = np.indices(shape.tolist()).reshape(len(shape), -1).T.astype(float)
    else:  # a Kronecker sequence spreads far more evenly than random points
        starts = np.floor(
            np.outer(np.arange(boxes) + 0.5, [0.7548776662, 0.5698402910, 1 / boxes][-len(shape) :]) % 1 * shape
        )
    weights = np.full(len(starts), total / len(starts))
    if near := rules.near_sources.positions:  # their few small elements may set the time step
        columns = np.minimum(
            rules.stack.area.fractions(np.array(near).T[:-1]).T.clip(0) * shape[:-1] // 1, shape[:-1] - 1
        )
        rows = np.arange(min(shape[-1], 64))
        starts = np.vstack([starts, np.column_stack([columns.repeat(len(rows), axis=0), np.tile(rows, len(near))])])
        weights = np.pad(weights, (0, len(starts) - len(weights)))
    spans = np.ones(starts.shape)
    leaves = []
    sides = lattice(len(shape), 2)
    while len(starts):
        low, high = root.in_stack(starts), root.in_stack(starts + spans)
        measures = rules.measure(low, high)
        halved = measures.halve.max(axis=1)
        edges = np.column_stack([measures.edges[:, :-1], measures.thinnest])
        leaves.append([values[~halved & ~measures.dry] for values in (weights, low, high, edges, measures.fastest)])
        parents, children = np.nonzero(halved[:, None] & (sides <= measures.halve[:, None]).all(axis=2))
        kept = np.sort(random.permutation(len(parents))[:boxes])
        weights = weights[parents[kept]] * len(parents) / max(len(kept), 1)
        weights *= BALANCE if len(leaves) == 1 else 1
        spans = (spans / (1 + measures.halve))[parents[kept]]
        starts = starts[parents[kept]] + spans * sides[children[kept]]
    return Forecast(root, rules.degree, *map(np.concatenate, zip(*leaves, strict=True)))


def best_lattice(rules: BoxRules, widths: int = WIDTHS) -> Forecast:
    """Try some widths and then some rows, and return the forecast for the lattice with the least work."""
    field = rules.field
    lengths = rules.stack.area.lengths
    sizes = field.widths[field.thickness > 0].astype(float)
    largest = min(float(np.quantile(sizes, 0.98)), lengths.max())
    # Beside an even spread, one width halves to exactly the smallest size.
    exact = sizes.min() * 2 ** np.floor(np.log2(largest / sizes.min()))
    trials = np.append(largest / 2 ** (np.arange(widths) / widths), exact)
    counts = np.unique(np.ceil(lengths / trials[:, None] - 1e-6).clip(1, 1e9).astype(int), axis=0)
    rows = list({levels.tobytes(): levels for levels in (_rows(rules, *choice) for choice in ROWS)}.values())
    best = min((forecast(rules, RootLattice(count, rows[0])) for count in counts), key=lambda found: found.work)
    others = (forecast(rules, RootLattice(best.root.counts, levels)) for levels in rows[1:])
    return min([best, *others], key=lambda found: found.work)


def _rows(rules: BoxRules, quantile: float, scale: float) -> Array:
    """Return the levels of rows that suit this `quantile` of the columns. Refinement halves them in the others."""
    field = rules.field
    rates = (field.thickness / field.heights).reshape(-1, len(field.bands)) / np.diff(field.levels)
    rates = np.quantile(rates[:: len(rates) // 2000 + 1], quantile, axis=0).clip(1e-9) / scale
    rates /= 2 ** max(0, math.ceil(math.log2(rates @ np.diff(field.levels) / MAX_ROWS)))
    levels = [np.zeros(1)]
    for band in range(len(rules.stack.layers)):
        own = np.flatnonzero(field.bands == band)
        within = row_levels(field.levels[own[0] : own[-1] + 2] - band, rates[own], keep_tall=True)
        # Rows in the sea would be slivers at its shore.
        levels.append(band + (within[-1:] if rules.shallows and not band else within[1:]))
    return np.concatenate(levels)
