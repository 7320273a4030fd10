"""Stiffness coefficients and mass, in the layout that the kernels read.

Lengths are in units of `length` metres and times in units of `length` seconds, so speeds and moduli keep their values
while float32 sees elements of size near one.
"""

from concurrent.futures import Future

import numpy as np

from sem.absorbing.design import Layer
from sem.absorbing.extended_mesh import ExtendedMesh
from sem.absorbing.pml import layer_blocks
from sem.arrays import Array, aligned_zeros, in_pieces, offsets
from sem.backends.interface import Operator
from sem.compiling import compiled
from sem.errors import InputError
from sem.mesh.basis import tensor_weights
from sem.mesh.mesh import Mesh
from sem.model.medium import Medium
from sem.physics.step_coefficients import StepCoefficients
from sem.space import geometry
from sem.space.integrand import CoefficientLayout, Integrand
from sem.space.numbering import Numbering
from sem.space.patches import Patches

Shapes = tuple[Array, tuple[tuple[int, int], ...]]
"""A mask of the curved cells, and the (direction, monomial) terms of the trilinear map that the mesh needs."""


def build_operator(
    layer: Layer,
    medium: Medium,
    patches: Patches,
    teams: Array,
    numbered: Future[Numbering],
    shapes: Shapes,
    length: float,
    precision: str,
) -> Operator:
    """Compute the stiffness coefficients and the diagonal mass matrix of one medium's patches.

    Only the assembly of the mass waits for `numbered`, so another thread can number the nodes meanwhile.
    """
    body = layer.body
    model = medium.model
    members = patches.members
    memory = medium.memory
    mesh, degree = body.mesh, model.degree
    curved, terms = shapes
    origins = body.origins[members]
    flags = curved[members], model.varying[origins], model.anisotropic[origins]
    # Each patch gets a code of three bits: 4 if any of its cells is curved, 2 if varying and 1 if anisotropic.
    codes, layouts = np.unique([4, 2, 1] @ np.any(flags, axis=2), return_inverse=True)
    layouts = tuple(CoefficientLayout(bool(code & 4), bool(code & 2), medium.law(bool(code & 1))) for code in codes)
    pml = layer.pml if body.in_layer[members].any() else None
    integrand = Integrand(mesh.dimension, degree, precision, medium.components, terms, layouts, memory, bool(pml))
    first_rows = offsets(np.array([integrand.rows(layout) for layout in layouts])[layouts])
    coefficients = aligned_zeros((first_rows[-1], members.shape[1]), precision)
    masses = np.empty((1 + memory.weights, *members.shape, integrand.points), precision)
    weights = tensor_weights(degree, mesh.dimension) / length**mesh.dimension

    def fill(piece: slice) -> None:
        for index in np.unique(layouts[piece]):
            chosen = piece.start + np.flatnonzero(layouts[piece] == index)
            cells = members[chosen].ravel()
            padding = patches.padding[chosen].reshape(-1, 1)
            inertia, relaxing_masses, moduli = medium.sample(
                body.origins[cells], bool(codes[index] & 1), body.picks(cells, degree)
            )
            volumes = geometry.jacobians(mesh, cells, degree)
            if volumes.min() <= 0:
                raise _tangled(model.mesh, body, cells[volumes.min(axis=1) <= 0].min())
            volumes *= weights
            if padding.any():  # A cell that only fills up a patch has neither mass nor stiffness.
                volumes = volumes * ~padding
                moduli = [modulus * ~padding for modulus in moduli]
            for row, density in zip(masses, (inertia, *relaxing_masses), strict=True):
                row[chosen] = (volumes * density).reshape(len(chosen), *row.shape[1:])
            block = _pack(integrand, layouts[index], mesh, cells, moduli, length, len(chosen))
            rows = first_rows[chosen[0]], first_rows[chosen[-1] + 1]
            if rows[1] - rows[0] == len(chosen) * block.shape[1]:
                coefficients[slice(*rows)] = block.reshape(-1, block.shape[2])
            else:
                coefficients[first_rows[chosen, None] + np.arange(block.shape[1])] = block

    in_pieces(fill, len(members), max(1, geometry.POINTS_PER_PIECE // masses[0, 0].size))
    blocks = layer_blocks(body, pml, patches, length, precision)
    numbering = numbered.result()
    nodal = np.zeros((len(masses), numbering.node_count), precision)
    for parts, totals in zip(masses, nodal, strict=True):
        _assemble(numbering.ibool.reshape(-1), parts.reshape(-1), totals)
    np.divide(1, nodal[0], out=nodal[0], where=nodal[0] > 0)
    nodal[1:] *= nodal[0]

    def constants(step_coefficients: StepCoefficients) -> Array:
        losses = None if medium.instant else medium.losses
        poles = np.array([pml.shift, pml.guard_pole] if pml else [0, 0]) * length
        memory_constants = (
            memory.constants(losses.mechanisms.times / length, losses.basis, step_coefficients) if losses else []
        )
        return np.array([*step_coefficients, *poles, *memory_constants])

    stiffness = integrand, layouts, first_rows, coefficients
    return Operator(medium.fluid, patches, teams, numbering, *stiffness, nodal, blocks, constants)


def _tangled(mesh: Mesh, body: ExtendedMesh, cell: int) -> InputError:
    """Return the error for a cell of the mesh or of its absorbing layer whose Jacobian is not positive."""
    if cell < len(mesh.cells):
        return geometry.tangled(mesh, np.array([cell]))
    where = mesh.describe_cell(body.origins[cell])
    return InputError(f"{mesh.name}: no absorbing layer can be extruded behind {where}; make the faces there stacey")


@compiled
def _assemble(nodes: Array, parts: Array, totals: Array) -> None:
    for n in range(len(nodes)):
        totals[np.uint32(nodes[n])] += parts[n]


def survey_shapes(mesh: Mesh, precision: str) -> Shapes:
    """Find the curved cells and the terms of the trilinear map that are needed, ignoring what is only rounding."""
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
    integrand: Integrand,
    layout: CoefficientLayout,
    mesh: Mesh,
    cells: Array,
    moduli: list[Array],
    length: float,
    patches: int,
) -> Array:
    """Return the coefficients [patch, row, lane] of patches that have the same layout. A lane holds one element."""
    uniform: list[Array] = []
    pointwise: list[Array] = []
    if layout.curved:
        pointwise += [part / length for tangent in geometry.tangents(mesh, cells, integrand.degree) for part in tangent]
    else:
        shape = geometry.monomials(mesh, cells) / length
        uniform += [shape[direction, :, term, None] for direction, term in integrand.terms]
    (pointwise if layout.varying else uniform).extend(moduli)
    block = np.empty((patches, integrand.rows(layout), len(cells) // patches), integrand.precision)
    row = 0
    for values, rows in [(v, 1) for v in uniform] + [(v, integrand.points) for v in pointwise]:
        block[:, row : row + rows] = values.reshape(patches, block.shape[2], -1).swapaxes(1, 2)
        row += rows
    return block
