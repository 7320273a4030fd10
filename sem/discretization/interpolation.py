"""Points in the mesh, and the weights that read a field at them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from sem.arrays import Array, in_pieces, offsets
from sem.discretization.field import Field
from sem.discretization.problem import Problem
from sem.mesh.basis import derivative_matrix, tensor_basis
from sem.physics.tensors import cofactors, dot
from sem.space import geometry
from sem.space.location import Location

HITS_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class Sites:
    """Those points of a set that lie in one field, with the matrices [site, node] that interpolate there.

    A *site* is one such point, and a *hit* is a site together with a cell that holds it. A site with several hits takes
    their mean. A `direction` asks for the derivative along that axis, per metre. The matrices use only this rank's
    nodes, so the ranks' results add up.
    """

    field: Field
    points: Array
    """The index of each site in the whole set of points."""
    site: Array
    """The site of each hit, in ascending order."""
    cell: Array
    """The cell of each hit."""
    reference: Array
    """The reference coordinates [hit, axis] within that cell."""
    fractions: Array
    """Each hit's weight in the mean of its site."""
    nodes: Array | None = None
    """The node at each site, if all sites are GLL points. It is -1 at one that hangs."""

    def values(self, direction: int | None = None, factors: Array | None = None) -> csr_array:
        """Return the matrix that interpolates the field, with each hit scaled by its entry of `factors` if given."""
        if self.nodes is not None and direction is None and factors is None:
            matrix = self.field.selection(self.nodes)
            if not (hangs := self.nodes < 0).any():
                return matrix
            hits = (values[hangs] for values in (self.site, self.cell, self.reference, self.fractions))
            return matrix + Sites(self.field, self.points, *hits).values()
        scale = np.ones(len(self.cell)) if factors is None else factors
        return self._assemble(lambda hits: (self.weights(hits, direction) * scale[hits, None])[None])[0]

    def fluid_motion(self, direction: int | None = None) -> list[csr_array]:
        """Return, for each axis, the matrix that gives the displacement ∇χ/ρ from the potential χ."""
        mesh, degree = self.field.mesh, self.field.degree

        def weights(hits: slice) -> Array:
            tangents = geometry.tangents(mesh, self.cell[hits], degree)
            density = self.field.physics.model.sample(self.cell[hits])[2]
            cofactor_rows = np.array(cofactors(tangents))
            cofactor_rows *= self.weights(hits, direction) / (density * dot(tangents[0], cofactor_rows[0]))
            parts = [
                _along(row, derivative_matrix(degree), axis, mesh.dimension) for axis, row in enumerate(cofactor_rows)
            ]
            return np.sum(parts, axis=0)

        return self._assemble(weights, mesh.dimension)

    def reference_derivatives(self, values: Array) -> list[Array]:
        """Return the derivatives of `values` [hit, GLL point] along each reference axis."""
        dimension = self.field.mesh.dimension
        matrix = derivative_matrix(self.field.degree).T
        return [_along(values, matrix, axis, dimension) for axis in range(dimension)]

    def speeds(self) -> Array:
        """Return vp and vs in m/s and the density in kg/m³, as [quantity, hit]."""
        return self.at_hits(lambda cells: np.array(np.broadcast_arrays(*self.field.physics.model.sample(cells))))

    def at_hits(self, values: Callable[[Array], Array]) -> Array:
        """Interpolate a quantity to the hits, as [..., hit].

        `values` takes cells and gives [..., cell, GLL point]. The last axis has length 1 if the quantity is uniform.
        """

        def interpolate(hits: slice) -> Array:
            in_cells = values(self.cell[hits])
            return in_cells[..., 0] if in_cells.shape[-1] == 1 else (in_cells * self.weights(hits, None)).sum(axis=-1)

        return np.concatenate(in_pieces(interpolate, len(self.cell), HITS_AT_ONCE), axis=-1)

    def weights(self, hits: slice | Array, direction: int | None) -> Array:
        """Return the basis functions [hit, GLL point] at some hits, or their derivatives along `direction`."""
        mesh = self.field.mesh
        degree = self.field.degree
        reference = self.reference[hits]
        if direction is None:
            return tensor_basis(degree, reference)
        inverse = np.linalg.inv(geometry.tangents_at(mesh, self.cell[hits], reference))[:, direction]
        return np.sum([inverse[:, [axis]] * tensor_basis(degree, reference, axis) for axis in range(mesh.dimension)], 0)

    def node_gradients(self, hits: Array) -> Array:
        """Return the weights [direction, hit, node of its cell] that give the field's gradient at some hits."""
        gradients = np.array([self.weights(hits, direction) for direction in range(self.field.mesh.dimension)])
        return self.field.to_nodes(self.cell[hits], gradients)

    def _assemble(self, weights: Callable[[slice], Array], count: int = 1) -> list[csr_array]:
        """Assemble `count` matrices [site, node]. `weights` takes hits and gives [matrix, hit, GLL point]."""

        def rows(hits: slice) -> list[csr_array]:
            nodes = self.field.nodes(self.cell[hits])
            matrices = []
            for values in self.field.to_nodes(self.cell[hits], weights(hits) * self.fractions[hits, None]):
                used = (values != 0) & self.field.owned[nodes]
                entries = values[used], nodes[used], offsets(used.sum(axis=1))
                matrices.append(csr_array(entries, shape=(len(nodes), self.field.node_count)))
            return matrices

        if not len(self.cell):
            return [csr_array((0, self.field.node_count))] * count
        starts = offsets(np.bincount(self.site, minlength=len(self.points)))
        matrices = []
        for parts in zip(*in_pieces(rows, len(self.cell), HITS_AT_ONCE), strict=True):
            hits = sparse.vstack(parts, format="csr")
            matrices.append(
                csr_array((hits.data, hits.indices, hits.indptr[starts]), (len(self.points), hits.shape[1]))
            )
            matrices[-1].sum_duplicates()
        return matrices


def _along(values: Array, matrix: Array, axis: int, dimension: int) -> Array:
    """Multiply each line of `values` [..., GLL point] along a reference axis by `matrix`, from the right."""
    lattice = values.reshape(-1, *[len(matrix)] * dimension)
    return np.moveaxis(np.tensordot(lattice, matrix, (-1 - axis, 0)), -1, -1 - axis).reshape(values.shape)


def split_by_medium(problem: Problem, location: Location, in_fluid: Array) -> list[Sites]:
    """Return the sites of each field. `in_fluid` says for each point whether it is read in the fluid."""
    sites = []
    for field in problem.fields:
        hits = field.physics.cells[location.cell] & (in_fluid[location.point] == field.physics.is_potential)
        counts = np.bincount(location.point[hits])
        hits &= field.has_cell[location.cell]
        points, site = np.unique(location.point[hits], return_inverse=True)
        fractions = 1 / counts[location.point[hits]]
        sites.append(Sites(field, points, site, location.cell[hits], location.reference[hits], fractions))
    return sites


def sites_in(problem: Problem, name: str, location: Location, in_fluid: Array) -> Sites:
    """Return the entry of `split_by_medium` for the field with this name."""
    return split_by_medium(problem, location, in_fluid)[problem.index(name)]
