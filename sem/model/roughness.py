"""Structure inside an element that its GLL points do not represent, such as an interface or thin layers."""

from functools import cache

import numpy as np
from numpy.polynomial import Polynomial
from numpy.polynomial.legendre import legvander

from sem.arrays import Array, in_pieces
from sem.config.meshing import DEFAULT_TOLERANCE
from sem.mesh.basis import gll_points, gll_weights, tensor_basis, tensor_weights
from sem.mesh.lattice import lattice
from sem.model.effective_medium import backus_average, stiffening
from sem.model.materials import Model
from sem.space import geometry

SAMPLES = 24
"""A line across an element is divided into this many equal intervals, and again near its ends and at known jumps."""
MIN_CONTRAST = 1.03
"""A cell whose speeds and density differ by less than this factor counts as smooth."""
MIN_WIGGLE = 0.004
"""So does one in which the highest Legendre coefficient of the logarithm of the speed is below this."""
WORTH_AVERAGING = 0.05
"""A cell gets an effective medium if its GLL points miss its travel time by this fraction of the tolerance."""


def jump_equivalent(degree: int, slownesses: Array) -> Array:
    """Return the logarithm of the jump in speed that a polynomial would miss by as much as it misses each line.

    `slownesses` [..., sample] are the means over equal intervals.
    """
    return np.asarray(3 * abs(np.log(slownesses) @ _residuals(degree, slownesses.shape[-1])).max(axis=-1))


@cache
def _residuals(degree: int, count: int) -> Array:
    """Return the matrix that takes evenly spread samples to their residuals from the best polynomial."""
    basis = legvander(np.linspace(-1, 1, 2 * count + 1)[1::2], degree)
    return np.asarray(np.eye(count) - basis @ np.linalg.pinv(basis))


class Lines:
    """The true model along the lines of GLL points that follow one reference axis of each cell.

    Arrays are [cell, line, ...]. `across` [line, other axis] picks other lines by their reference coordinates.
    """

    def __init__(self, model: Model, cells: Array, axes: Array, across: Array | None = None) -> None:
        self._model = model
        self._cells = cells
        self._axes = axes
        self._across = geometry.grid_points(model.mesh.dimension - 1, model.degree) if across is None else across
        near_ends = 1 - 2 / SAMPLES / np.array([2, 4, 8, 16])  # for a thin cover
        fixed = np.concatenate([np.linspace(-1, 1, SAMPLES + 1), near_ends, -near_ends])
        fixed = np.broadcast_to(fixed, (len(cells), len(self._across), len(fixed)))
        self.edges = np.sort(np.concatenate([fixed, self._jumps()], axis=2))
        """The reference coordinates between the intervals."""
        self.vp, self.vs, self.density = self._values((self.edges[..., 1:] + self.edges[..., :-1]) / 2)

    def travel_time_error(self) -> Array:
        """Return the relative error that the GLL points make in the travel time of a long wave along each line."""
        degree = self._model.degree
        weights = gll_weights(degree) / 2
        _, vs, density = self._values(gll_points(degree))
        compliance = 1 / (density * vs**2)
        yielding = compliance @ weights - stiffening(degree, compliance)
        lengths = np.diff(self.edges) / 2
        exact = (lengths / (self.density * self.vs**2)).sum(axis=2) * (lengths * self.density).sum(axis=2)
        return np.asarray(np.sqrt(yielding * (density @ weights) / exact) - 1)

    def misplaced_time(self) -> Array:
        """Return about how much of the travel time along each line the GLL points misplace, as a fraction.

        Under an even stress, their errors may cancel. So stresses that vary along the line are tried too.
        """
        degree = self._model.degree
        points, weights = gll_points(degree), gll_weights(degree) / 2
        vp, vs, density = self._values(points)
        sampled, true = 1 / (density * np.array([vp, vs]) ** 2), 1 / (self.density * np.array([self.vp, self.vs]) ** 2)
        errors = []
        for stress in map(Polynomial, ([1], [1, 1], [1, -1], [0, 1])):
            yielding = sampled @ (weights * stress(points) ** 2) - stiffening(degree, sampled, stress(points))
            errors.append(np.log(2 * yielding / (np.diff((stress**2).integ()(self.edges)) * true).sum(axis=-1)) / 2)
        return np.asarray(np.abs(errors).max(axis=(0, 1)))

    def means(self, values: Array, count: int) -> Array:
        """Return the mean of `values` [cell, line, interval] in `count` equal parts, where `count` divides SAMPLES."""
        parts = ((self.edges[..., 1:] + self.edges[..., :-1] + 2) / 4 * count).astype(int).clip(max=count - 1)
        parts += count * np.arange(parts[..., 0].size).reshape(*parts.shape[:2], 1)
        sums = np.bincount(parts.ravel(), (np.diff(self.edges) * values).ravel())
        return sums.reshape(*parts.shape[:2], count) * count / 2

    def _places(self, along: Array) -> Array:
        inside = 1 - 1e-4  # a point on a face could take the neighbour's side of a jump
        return geometry.on_lines(self._model.mesh, self._cells, self._axes, inside * self._across, inside * along)

    def _values(self, along: Array) -> Array:
        """Return vp, vs and density. Where a fluid has no vs or SH waves have no vp, the other speed stands in."""
        values = self._model.at(self._cells, self._places(along), lambda local: local.speeds)
        values[1] = np.where(values[1] > 0, values[1], values[0])
        values[0] = np.where(values[0] > 0, values[0], 2 * values[1])
        return values

    def _jumps(self) -> Array:
        """Return the reference coordinates [cell, line, jump] of known jumps. Lines with fewer repeat their end."""
        low, middle, high = np.moveaxis(self._places(np.array([-1.0, 0.0, 1.0])), -1, 0)
        heights = _jump_heights(self._model, middle, np.minimum(low[-1], high[-1]), np.maximum(low[-1], high[-1]))
        rise = (high[-1] - low[-1]) / 2
        references = np.moveaxis((heights - middle[-1]) / np.where(rise == 0, 1e-300, rise), 0, -1)
        references = np.sort(np.where(abs(references) < 0.999, references, 1))
        return references[..., : (references < 1).sum(axis=2).max(initial=0)]


def _jump_heights(model: Model, places: Array, low: Array, high: Array) -> Array:
    """Return the heights [jump, ...] of the known jumps above and below `places` [axis, ...].

    Those that lie between no pair of `low` and `high` [...] may be left out.
    """
    known: list[tuple[Array | float, list[float]]] = [(0.0, [z for m in model.config.materials for z in m.z or ()])]
    known += [(source.datum(places), jumps) for source in model.sources.values() if (jumps := source.jumps())]
    heights = [
        np.broadcast_to(datum + jump, low.shape)
        for datum, jumps in known
        for jump in set(jumps)
        if (low - datum).min() < jump < (high - datum).max()
    ]
    if layering := model.mesh.layering:
        heights += list(layering.bottoms(places[:-1]).clip(low.min() - 1, high.max() + 1))
    return np.array(heights).reshape(-1, *low.shape)


def may_be_rough(model: Model, cells: Array) -> Array:
    """Return whether each cell's values differ much, or a known jump cuts through it."""
    ranges = model.ranges(cells)
    rough = (ranges[:, 1] > MIN_CONTRAST * ranges[:, 0]).any(axis=0) | (model.owners[cells] < 0)
    if any(source.jumps() for source in model.sources.values()):
        corners = geometry.positions(model.mesh, cells, 1)
        above = _jump_heights(model, corners, corners[-1].min() + 0 * corners[-1], corners[-1].max() + 0 * corners[-1])
        above = above - corners[-1]
        margin = 1e-3 * np.ptp(corners[-1], axis=1)
        rough |= ((above.min(axis=2) < -margin) & (above.max(axis=2) > margin)).any(axis=0)
    return np.asarray(rough & model.varying[cells])


def average_rough_cells(model: Model) -> Model:
    """Return the model with an effective medium in each isotropic solid cell whose GLL points would miss too much."""
    limit = WORTH_AVERAGING * (model.mesh.tolerance or DEFAULT_TOLERANCE)
    dimension = model.mesh.dimension
    probes = np.vstack([np.zeros(dimension - 1), 0.7 * (2 * lattice(dimension - 1, 2) - 1)])
    candidates = np.flatnonzero(model.varying & ~model.fluid & ~model.anisotropic)

    def average(piece: slice) -> tuple[Array, Array]:
        cells = candidates[piece][may_be_rough(model, candidates[piece])]
        nothing = cells[:0], np.zeros((9, 0, (model.degree + 1) ** dimension))
        if not len(cells):
            return nothing
        vp, vs, density = model.sample(cells)
        moduli = density * vs * np.maximum(vp, vs)  # this changes wherever any of the three does
        logarithms = np.log(np.broadcast_to(moduli, (len(cells), nothing[1].shape[2]))) / 2
        has_jumps = any(source.jumps() for source in model.sources.values())
        kept = (_wiggles(model.degree, dimension, logarithms) > MIN_WIGGLE) | (model.owners[cells] < 0) | has_jumps
        if not len(cells := cells[kept]):
            return nothing
        axes, normals = _across_layers(model, cells, logarithms[kept])
        probed = Lines(model, cells, axes, probes)
        kept = np.maximum(abs(probed.travel_time_error()), probed.misplaced_time() / 8).max(axis=1) > limit
        if not len(cells := cells[kept]):
            return nothing
        lines = Lines(model, cells, axes[kept])
        constants = _in_lattice_order(
            backus_average(model.degree, lines.edges, lines.vp, lines.vs, lines.density), axes[kept]
        )
        return cells, np.concatenate([constants, np.broadcast_to(normals[:, kept, None], constants[:3].shape)])

    parts = in_pieces(average, len(candidates), geometry.POINTS_PER_PIECE // (model.degree + 1) ** dimension)
    if not any(len(cells) for cells, _ in parts):
        return model
    cells, values = zip(*parts, strict=True)
    return model.with_effective_medium(np.concatenate(cells), np.concatenate(values, axis=1))


def _wiggles(degree: int, dimension: int, values: Array) -> Array:
    """Return the largest highest Legendre coefficient of `values` [cell, GLL point] along any line of each cell."""
    highest = legvander(gll_points(degree), degree)[:, -1]
    projection = gll_weights(degree) * highest / (gll_weights(degree) @ highest**2)
    blocks = values.reshape(-1, *[degree + 1] * dimension)
    along_axes = (np.tensordot(blocks, projection, (1 + axis, 0)) for axis in range(dimension))
    return np.asarray(np.max([abs(terms).reshape(len(values), -1).max(axis=1) for terms in along_axes], axis=0))


def _across_layers(model: Model, cells: Array, logarithms: Array) -> tuple[Array, Array]:
    """Return the reference axis along which the speeds' `logarithms` change most, and the layers' normal [3, cell].

    Where the GLL points show no change, the layers are taken to lie flat in the cell.
    """
    mesh = model.mesh
    references = geometry.grid_points(mesh.dimension, model.degree)
    slopes = np.array([logarithms @ tensor_basis(model.degree, references, axis).T for axis in range(mesh.dimension)])
    structure = np.einsum("acp,bcp,p->cab", slopes, slopes, tensor_weights(model.degree, mesh.dimension))
    upright = geometry.upright_axes(mesh, cells)
    structure[np.arange(len(cells)), upright, upright] += 1e-3
    steepest = np.linalg.eigh(structure)[1][..., -1]
    normals = np.linalg.solve(geometry.edge_vectors(mesh, cells), steepest[..., None])[..., 0].T
    normals = np.insert(normals, 1, 0, axis=0) if mesh.dimension == 2 else normals
    return abs(steepest).argmax(axis=1), normals / np.linalg.norm(normals, axis=0)


def _in_lattice_order(values: Array, axes: Array) -> Array:
    """Take `values` [..., cell, line, point on the line] to [..., cell, GLL point]."""
    size = values.shape[-1]
    dimension = 2 if values.shape[-2] == size else 3
    points = lattice(dimension, size)
    powers = size ** np.arange(1, dimension)
    orders = np.array([points[:, axis] + np.delete(points, axis, axis=1) @ powers for axis in range(dimension)])
    return np.take_along_axis(values.reshape(*values.shape[:-2], -1), orders[axes][None], axis=-1)
