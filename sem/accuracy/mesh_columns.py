"""Any mesh and its model, sampled down a lattice of vertical columns. Paths of waves are then quick to follow."""

import math
from functools import cached_property

import numpy as np

from sem.accuracy.guided_waves import Columns, guided_speeds
from sem.arrays import Array, in_pieces, ranges
from sem.mesh.lattice import lattice
from sem.model.material_point import MaterialPoints
from sem.model.materials import Model
from sem.model.roughness import SAMPLES, Lines, jump_equivalent, may_be_rough
from sem.model.thin_layers import additive_properties, find_thin_layers
from sem.space import geometry

MAX_COLUMNS = {2: 512, 3: 48**2}
PARTS = 4
"""The number of intervals into which a column divides each cell."""


class MeshColumns:
    """The arrays are [column, interval], from the top down. Intervals without thickness fill up the shorter columns."""

    def __init__(self, model: Model) -> None:
        self.model = model
        mesh = model.mesh
        low, high = geometry.bounding_boxes(mesh)
        self._origin = low[:, :-1].min(axis=0)
        lengths = high[:, :-1].max(axis=0) - self._origin
        wanted = 2 * lengths / np.quantile((high - low)[:, :-1], 0.1, axis=0)
        excess = max(1, wanted.prod() / MAX_COLUMNS[mesh.dimension]) ** (1 / len(lengths))
        self._counts = np.ceil(wanted / excess).astype(int)
        self._spacing = lengths / self._counts
        stacks, self._nearest_filled = self._stack_cells(low, high)

        cells, places = np.unique(stacks, return_inverse=True)
        places = places.reshape(stacks.shape)
        tops, bottoms = self._heights(cells, places, stacks)
        self.cells = stacks.repeat(PARTS, axis=1)
        thickness = ((tops - bottoms) / PARTS).repeat(PARTS, axis=1)
        self.bottoms = tops[:, :1] - np.cumsum(thickness, axis=1)
        sampled = np.concatenate(in_pieces(lambda piece: _sample(model, cells[piece]), len(cells), 4096), axis=1)
        slowest, fastest, loss, contrast, error, thin, misplaced = sampled[:, places].reshape(7, len(stacks), -1)
        self.materials = Columns(thickness, slowest, fastest, loss, model.fluid[self.cells])
        self.contrast = contrast
        """The logarithm of the jump in speed inside a cell that holds an effective medium, and zero in any other."""
        self.sampling_error = error
        """The relative error of the vertical travel time, in a cell whose GLL points miss some of its structure."""
        self.prominence = thin * PARTS * thickness
        """That of the thin layers in a cell that holds an effective medium, as `sem.model.thin_layers` defines it."""
        self.misplaced_time = misplaced * thickness / slowest
        """The vertical travel time in s that GLL points misplace, weighted by how strongly the structure reflects."""
        self._guided: dict[float, Array] = {}

    def guided_speeds(self, angular: float) -> Array:
        """Return `guided_speeds` for these columns. The shots of a survey mostly ask for the same."""
        if (speeds := self._guided.get(angular)) is None:
            speeds = guided_speeds(self.model.config, self.materials, angular, self.model.degree)
            self._guided = dict([*self._guided.items(), (angular, speeds)][-4:])
        return speeds

    @cached_property
    def ground(self) -> Array:
        """The first solid interval of each column, or the first of all in a column of fluid."""
        return np.asarray(self.materials.fluid.argmin(axis=1))

    def heights(self, horizontal: Array) -> tuple[Array, Array]:
        """Return the heights of the mesh's top and of the ground, at about these positions [point, horizontal axis]."""
        columns = self.column_at(np.pad(horizontal, ((0, 0), (0, 1))))
        tops = self.bottoms[columns] + self.materials.thickness[columns]
        return tops[:, 0], tops[np.arange(len(columns)), self.ground[columns]]

    def spread_over_ground(self, count: int) -> Array:
        """Return about `count` positions [point, axis] that are spread evenly over the ground."""
        side = round(count ** (1 / len(self._counts)))
        horizontal = self._origin + (lattice(len(self._counts), side) + 0.5) / side * self._counts * self._spacing
        return np.column_stack([horizontal, self.heights(horizontal)[1]])

    def index_at(self, positions: Array) -> tuple[Array, Array]:
        """Return the column and the interval nearest to each of `positions` [..., axis]."""
        columns = self.column_at(positions)
        return columns, self.interval_at(columns, positions[..., -1])

    def column_at(self, positions: Array) -> Array:
        """Return the column nearest to each of `positions` [..., axis]."""
        indices = ((positions[..., :-1] - self._origin) // self._spacing).astype(int).clip(0, self._counts - 1)
        return np.asarray(self._nearest_filled[np.ravel_multi_index(tuple(np.moveaxis(indices, -1, 0)), self._counts)])

    def interval_at(self, columns: Array, heights: Array) -> Array:
        """Return the interval that holds each height in its column, or else the nearest."""
        span = 2 * np.ptp(self.bottoms) + 1
        keys = span * np.arange(len(self.bottoms))[:, None] - self.bottoms
        within = heights.clip(self.bottoms[columns, -1], self.bottoms[columns, 0])
        found = np.searchsorted(keys.ravel(), span * columns - within) - columns * keys.shape[1]
        return np.asarray(found.clip(0, keys.shape[1] - 1))

    def _stack_cells(self, low: Array, high: Array) -> tuple[Array, Array]:
        """Return the cells [column, place] of the columns that have any, and the nearest of those for every column."""
        first, end = (
            np.ceil((ends[:, :-1] - self._origin) / self._spacing - 0.499).astype(int) for ends in (low, high)
        )
        spans = end.clip(max=self._counts) - first
        cells = np.repeat(np.arange(len(low)), spans.prod(axis=1))
        within = ranges(np.zeros(len(low), int), spans.prod(axis=1))
        columns = np.zeros(len(cells), int)
        for axis, count in enumerate(self._counts):
            within, step = np.divmod(within, spans[cells, axis])
            columns = columns * count + first[cells, axis] + step
        order = np.lexsort((-(low + high)[cells, -1], columns))
        filled, starts, counts = np.unique(columns[order], return_index=True, return_counts=True)
        stacks = cells[order][starts[:, None] + np.minimum(np.arange(counts.max()), counts[:, None] - 1)]
        return stacks, np.searchsorted(filled, np.arange(math.prod(self._counts))).clip(max=len(filled) - 1)

    def _heights(self, cells: Array, places: Array, stacks: Array) -> tuple[Array, Array]:
        """Return the heights [column, place] of the cells' tops and bottoms. Cells that overlap share the room."""
        mesh = self.model.mesh
        middles = mesh.points[mesh.corners[cells], -1].mean(axis=1)[places]
        halves = abs(geometry.edge_vectors(mesh, cells)[..., -1]).max(axis=1)[places] / 2
        repeated = np.pad(stacks[:, 1:] == stacks[:, :-1], ((0, 0), (1, 0)))
        thickness = np.where(repeated, 0, 2 * halves)
        top = (middles + halves)[:, :1]
        thickness *= (top - (middles - halves)[:, -1:]) / thickness.sum(axis=1, keepdims=True)
        bottoms = top - np.cumsum(thickness, axis=1)
        return bottoms + thickness, bottoms


def _sample(model: Model, cells: Array) -> Array:
    """Return [7, cell, part] from the top down: `MaterialPoints.waves`, and four measures of a cell's structure."""
    mesh = model.mesh
    values = np.zeros((7, len(cells), PARTS))
    axes = geometry.upright_axes(mesh, cells)
    centre = np.zeros((1, mesh.dimension - 1))
    places = geometry.on_lines(mesh, cells, axes, centre, np.linspace(-1, 1, 2 * PARTS + 1)[1::2])[:, :, 0]
    rough = np.flatnonzero(may_be_rough(model, cells) & (model.averaged | ~model.anisotropic)[cells])
    values[:3] = model.at(cells, places, MaterialPoints.waves)
    if len(rough):
        lines = Lines(model, cells[rough], axes[rough], centre)
        averaged = model.averaged[cells[rough], None]
        values[0, rough] = 1 / lines.means(1 / lines.vs, PARTS)[:, 0]
        values[1, rough] = np.maximum(values[1, rough], values[0, rough])
        values[3, rough] = averaged * jump_equivalent(model.degree, lines.means(1 / lines.vs, SAMPLES))
        values[4, rough] = ~averaged * lines.travel_time_error()
        properties = np.moveaxis(additive_properties(lines.vp, lines.vs, lines.density), -1, 0)
        means = np.stack([lines.means(values, SAMPLES)[:, 0] for values in properties], axis=-1)
        values[5, rough] = averaged * find_thin_layers(model.degree, means)[:, None]
        values[6, rough] = ~averaged * lines.misplaced_time() * (lines.vs.max(axis=2) / lines.vs.min(axis=2)) ** 0.5
    return np.where((places[-1, :, -1] > places[-1, :, 0])[:, None], values[..., ::-1], values)
