"""Stiffness coefficients and mass, in the layout that the kernels read.

Lengths are in units of `length` metres and times in units of `length` seconds, so speeds and moduli keep their values
while float32 sees elements of size near one.
"""

from concurrent.futures import Future

import numpy as np

from sem.arrays import Array, aligned_zeros, in_pieces, offsets
from sem.backends.interface import Operator
from sem.compiling import compiled
from sem.mesh.mesh import Mesh
from sem.model.materials import Model
from sem.physics import elastic
from sem.space import geometry
from sem.space.basis import tensor_weights
from sem.space.integrand import Integrand, Kind
from sem.space.numbering import Numbering
from sem.space.patches import Patches


def build_operator(
    model: Model, patches: Patches, teams: Array, numbered: Future[Numbering], length: float, precision: str
) -> Operator:
    """The numbering is awaited only for the mass, so it can be worked out meanwhile."""
    mesh, members = model.mesh, patches.members
    curved, terms = _survey_geometry(mesh, precision)
    codes, kinds = np.unique(2 * curved[members].any(axis=1) + model.varying[members].any(axis=1), return_inverse=True)
    present = tuple(Kind(bool(code & 2), bool(code & 1)) for code in codes)
    integrand = Integrand(mesh.dimension, model.degree, precision, mesh.dimension, elastic.stress, 2, terms, present)
    first_rows = offsets(np.array([integrand.rows(kind) for kind in present])[kinds])
    coefficients = aligned_zeros((first_rows[-1], members.shape[1]), precision)
    masses = np.empty((*members.shape, integrand.points), precision)
    weights = tensor_weights(model.degree, mesh.dimension) / length**mesh.dimension

    def fill(piece: slice) -> None:
        for index in np.unique(kinds[piece]):
            chosen = piece.start + np.flatnonzero(kinds[piece] == index)
            cells, padding = members[chosen].ravel(), patches.padding[chosen].reshape(-1, 1)
            vp, vs, density = model.sample(cells)
            if padding.any():
                density = density * ~padding  # so it has neither mass nor stiffness
            mass = geometry.jacobians(mesh, cells, model.degree)
            if mass.min() <= 0:
                raise geometry.tangled(mesh, cells[mass.min(axis=1) <= 0][:1])
            mass *= density
            mass *= weights
            masses[chosen] = mass.reshape(len(chosen), *masses.shape[1:])
            moduli = list(elastic.moduli(vp, vs, density))
            block = _pack(integrand, present[index], mesh, cells, moduli, length, len(chosen))
            rows = first_rows[chosen[0]], first_rows[chosen[-1] + 1]
            if rows[1] - rows[0] == len(chosen) * block.shape[1]:
                coefficients[slice(*rows)] = block.reshape(-1, block.shape[2])
            else:
                coefficients[first_rows[chosen, None] + np.arange(block.shape[1])] = block

    size = max(1, geometry.POINTS_PER_PIECE // masses[0].size)
    in_pieces(fill, len(members), size)
    numbering = numbered.result()
    mass = np.zeros(numbering.node_count, precision)
    _assemble(numbering.ibool.reshape(-1), masses.reshape(-1), mass)
    np.divide(1, mass, out=mass, where=mass > 0)
    return Operator(patches, teams, numbering, integrand, kinds, first_rows, coefficients, mass)


@compiled
def _assemble(nodes: Array, parts: Array, totals: Array) -> None:
    for n in range(len(nodes)):
        totals[np.uint32(nodes[n])] += parts[n]


def _survey_geometry(mesh: Mesh, precision: str) -> tuple[Array, tuple[tuple[int, int], ...]]:
    """Which cells are curved, and which monomials the mesh needs. What only rounding made is left out."""
    rounding = 4 * np.finfo(float).eps * np.abs(mesh.points).max()

    def survey(piece: slice) -> tuple[Array, Array]:
        sizes = np.abs(geometry.monomials(mesh, piece))
        thinnest = sizes[..., 2 ** np.arange(mesh.dimension)].max(axis=0).min(axis=1)
        tolerance = rounding + np.finfo(precision).eps * thinnest
        curved = geometry.bulges(mesh, piece) > tolerance if mesh.order > 1 else np.zeros(len(tolerance), bool)
        return curved, (sizes > tolerance[:, None]).any(axis=1)

    curved, needed = zip(*in_pieces(survey, len(mesh.cells), 4096), strict=True)
    terms = tuple((int(direction), int(term)) for direction, term in np.argwhere(np.any(needed, axis=0)) if term)
    return np.concatenate(curved), terms


def _pack(
    integrand: Integrand, kind: Kind, mesh: Mesh, cells: Array, moduli: list[Array], length: float, patches: int
) -> Array:
    """[patch, row, lane] for patches of one kind."""
    uniform: list[Array] = []
    pointwise: list[Array] = []
    if kind.curved:
        pointwise += [part / length for tangent in geometry.tangents(mesh, cells, integrand.degree) for part in tangent]
    else:
        shape = geometry.monomials(mesh, cells) / length
        uniform += [shape[direction, :, term, None] for direction, term in integrand.terms]
    (pointwise if kind.varying else uniform).extend(moduli)
    block = np.empty((patches, integrand.rows(kind), len(cells) // patches), integrand.precision)
    row = 0
    for values, rows in [(v, 1) for v in uniform] + [(v, integrand.points) for v in pointwise]:
        block[:, row : row + rows] = values.reshape(patches, block.shape[2], -1).swapaxes(1, 2)
        row += rows
    return block
