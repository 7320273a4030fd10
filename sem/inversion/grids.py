"""Carries the derivatives at the mesh's GLL points back to the user's model grids and materials."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sem.arrays import Array, in_pieces
from sem.config.models import InMemory
from sem.inversion.smoothing import smooth_on_grid
from sem.inversion.sums import sum_in_pieces
from sem.model.from_grid import GridSource
from sem.model.material_point import PROPERTIES
from sem.model.materials import Model
from sem.model.volume import in_file_order
from sem.output.gradient import point_volumes
from sem.output.grid_gradient import GridGradient
from sem.space import geometry

Loads = Callable[[list[str], Array], Array]
"""A function from the names of some properties and some cells to values, [property, cell, GLL point]."""


def material_sums(model: Model, values: Array) -> list[dict[str, float]]:
    """Sum `values`, [property, cell, GLL point], over each material: the derivatives for a uniform change of it."""
    count = len(model.config.materials)

    def work(piece: slice) -> Array:
        cells = np.arange(piece.start, piece.stop)
        derivatives = values[:, piece]
        if model.owners[piece].min() < 0:
            owners = model.point_owners(cells, geometry.positions(model.mesh, cells, model.degree))
        else:
            owners = model.owners[piece]
            derivatives = derivatives.sum(axis=2, dtype=float)
        return np.array([np.bincount(owners.ravel(), row.ravel(), count) for row in derivatives])

    sums = np.sum(in_pieces(work, values.shape[1], geometry.POINTS_PER_PIECE // values.shape[2]), axis=0)
    return [dict(zip(PROPERTIES, row, strict=True)) for row in sums.T.tolist()]


@dataclass(frozen=True, eq=False)
class SharedGrid:
    """A model grid, with the materials that take their values from its one file or one set of arrays.

    Its own arrays are [z, y, x] on ascending axes, over the box that holds the parts that those materials use.
    """

    model: Model
    sources: list[GridSource]
    values: Array
    """The derivatives on the mesh, [property, cell, GLL point]."""

    def gradient(self) -> GridGradient:
        return self._in_layout(self._derivatives)

    def smoothed(self, deviations: tuple[float, float]) -> GridGradient:
        """Return the gradient smoothed by a Gaussian with these horizontal and vertical standard deviations, in m.

        Where the grid tells water from rock, each is smoothed by itself.
        """
        groups = [self.sources]
        if any(source.selection.excluded is not None for source in self.sources):
            groups = [[source for source in self.sources if source.material.fluid == fluid] for fluid in (True, False)]
        total: dict[str, Array] = {}
        for sources in filter(None, groups):
            for key, values in self._smooth(sources, deviations).items():
                total[key] = total.get(key, 0) + values
        return self._in_layout({key: total[key] for key in PROPERTIES if key in total})

    def _smooth(self, sources: list[GridSource], deviations: tuple[float, float]) -> dict[str, Array]:
        mesh = self.model.mesh
        degree = self.model.degree
        first = self.sources[0]

        def volumes(keys: list[str], cells: Array) -> Array:
            return np.stack([point_volumes(mesh, cells, degree)] * len(keys))

        weights = self._join(lambda source: self._spread(source, volumes), sources)
        holes = self._join(lambda source: source.selection.unusable(len(_keys(source))), sources)
        axes = [
            scale * line.positions[cut][: len(indices)] if line else np.zeros(1)
            for line, cut, indices, scale in zip(
                first.volume.lines, self._cuts, self._indices, first.part.scales, strict=True
            )
        ]
        derivatives = self._derivatives if sources == self.sources else self._derivatives_of(sources)
        return smooth_on_grid(derivatives, weights, holes, axes, deviations)

    @cached_property
    def _derivatives(self) -> dict[str, Array]:
        return self._derivatives_of(self.sources)

    def _derivatives_of(self, sources: list[GridSource]) -> dict[str, Array]:
        def loads(keys: list[str], cells: Array) -> Array:
            return self.values[np.array([PROPERTIES.index(key) for key in keys])[:, None], cells]

        def in_own_units(source: GridSource) -> list[Array]:
            sums = zip(_keys(source), self._spread(source, loads), strict=True)
            return [values * (source.volume.factor(key) or 1.0) for key, values in sums]

        return self._join(in_own_units, sources)

    @cached_property
    def _cuts(self) -> list[slice]:
        along = zip(*(source.part.cuts for source in self.sources), strict=True)
        return [slice(min(cut.start for cut in cuts), max(cut.stop for cut in cuts)) for cuts in along]

    @cached_property
    def _indices(self) -> list[Array]:
        """The box's indices into each of the file's axes. Each comes once, even if longitudes wrap round the globe."""
        lines = zip(self.sources[0].volume.lines, self._cuts, strict=True)
        met = [line.indices[cut] if line else np.zeros(1, int) for line, cut in lines]
        return [indices[: len(np.unique(indices))] for indices in met]

    def _spread(self, source: GridSource, loads: Loads) -> Array:
        """Apply the transpose of one material's interpolation from the grid. The result is its [property, z, y, x]."""
        model = self.model
        keys = _keys(source)
        material_cells = np.flatnonzero((model.owners == source.index) | (model.owners < 0))

        def add(cells: Array, sums: Array) -> None:
            places = geometry.positions(model.mesh, cells, model.degree)
            taken = loads(keys, cells)
            if model.owners[cells].min() < 0:
                taken = np.where(model.point_owners(cells, places) == source.index, taken, 0)
            source.spread(places, places.mean(axis=2, keepdims=True), taken, sums)

        return sum_in_pieces(
            add, material_cells, self.values.shape[2], (len(keys), *source.part.raster.values.shape[1:])
        )

    def _join(
        self, compute: Callable[[GridSource], Array | Sequence[Array]], sources: list[GridSource]
    ) -> dict[str, Array]:
        """Return, for each property, the sum over the whole box of what `compute` gives on each material's part."""
        shape = [cut.stop - cut.start for cut in self._cuts][::-1]
        joined: dict[str, Array] = {}
        for source in sources:
            pairs = zip(source.part.cuts, self._cuts, strict=True)
            place = tuple(slice(cut.start - box.start, cut.stop - box.start) for cut, box in pairs)[::-1]
            for key, values in zip(_keys(source), compute(source), strict=True):
                joined.setdefault(key, np.zeros(shape))[place] += values
        period = len(self._indices[0])
        for values in joined.values():
            for column in range(period, shape[2]):
                values[..., column % period] += values[..., column]
        return {key: joined[key][..., :period] for key in PROPERTIES if key in joined}

    def _in_layout(self, boxes: dict[str, Array]) -> GridGradient:
        """Return arrays over the box as a gradient on the axes of the user's file or arrays, in their order."""
        first = self.sources[0]
        volumes = {key: source.volume for source in self.sources for key in _keys(source)}
        dimensions = {key: volumes[key].contents.properties[key].axes for key in boxes}
        indices = {line.name: along for line, along in zip(first.volume.lines, self._indices, strict=True) if line}
        return GridGradient(
            label=first.settings.label,
            materials=[source.index for source in self.sources],
            axes={name: first.volume.contents.axes[name].values for name in next(iter(dimensions.values()))},
            dimensions=dimensions,
            shapes={key: volumes[key].shape(key) for key in boxes},
            indices=indices,
            parts={key: in_file_order(box, dimensions[key]) for key, box in boxes.items()},
        )


def shared_grids(model: Model, values: Array) -> list[SharedGrid]:
    """Group the gridded materials by the grid that they read. `values` is [property, cell, GLL point]."""
    grids: list[SharedGrid] = []
    for source in model.sources.values():
        if not isinstance(source, GridSource) or not _keys(source):
            continue
        for number, grid in enumerate(grids):
            verdicts = {verdict for other in grid.sources for verdict in _same_values(source, other)}
            if verdicts == {True}:
                grids[number] = replace(grid, sources=[*grid.sources, source])
                break
        else:
            grids.append(SharedGrid(model, [source], values))
    return grids


def _same_values(first: GridSource, second: GridSource) -> list[bool]:
    """Return whether two materials read the same grid: once for files, or for each property that both read as arrays.

    The list is empty if that cannot be told.
    """
    one, other = first.settings, second.settings
    if not (one.arrays and other.arrays):
        return [first.volume.contents is second.volume.contents]

    def identity(given: object) -> object:
        return id(given.value) if isinstance(given, InMemory) else given

    common = set(_keys(first)) & set(_keys(second))
    alike = (one.axes, one.extent) == (other.axes, other.extent)
    return [alike and identity(getattr(one.arrays, key)) == identity(getattr(other.arrays, key)) for key in common]


def _keys(source: GridSource) -> list[str]:
    """Return which of vp, vs and density the material reads from its grid. They precede any Q among its keys."""
    return [key for key in source.keys if key in PROPERTIES]
