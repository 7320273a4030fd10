"""Stiffness coefficients and mass, in the layout that the kernels read.

Lengths are in units of `length` metres and times in units of `length` seconds, so speeds and moduli keep their values
while float32 sees elements of size near one.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sem.absorbing.design import Layer
from sem.absorbing.extended_mesh import ExtendedMesh
from sem.arrays import Array, in_pieces, offsets
from sem.compiling import compiled
from sem.equations.physics import Physics
from sem.errors import InputError
from sem.mesh.basis import tensor_weights
from sem.mesh.mesh import Mesh
from sem.physics.step_coefficients import StepCoefficients
from sem.space import geometry
from sem.space.hanging_nodes import interpolate
from sem.space.integrand import CoefficientLayout, Integrand
from sem.space.numbering import Numbering
from sem.space.patches import Patches

Shapes = tuple[Array, tuple[tuple[int, int], ...]]
"""A mask of the curved cells, and the (direction, monomial) terms of the trilinear map that the mesh needs."""


@dataclass(frozen=True, eq=False)
class PatchLayouts:
    """What each patch stores, and where."""

    integrand: Integrand
    layouts: Array
    """Each patch's index into `integrand.layouts`."""
    first_rows: Array
    """The row of the coefficients at which each patch starts, followed by their number."""


def lay_out_patches(layer: Layer, physics: Physics, patches: Patches, shapes: Shapes, precision: str) -> PatchLayouts:
    """Give each patch the cheapest layout that serves all of its elements."""
    body = layer.body
    model = physics.model
    members = patches.members
    curved, terms = shapes
    origins = body.origins[members]
    nonlinear = physics.nonlinear_cells[origins] & ~body.in_layer[members]
    flags = np.any([nonlinear, curved[members], model.varying[origins], model.anisotropic[origins]], axis=2)
    codes, indices = np.unique([8, 4, 2, 1] @ flags, return_inverse=True)
    layouts = tuple(
        CoefficientLayout(bool(code & 4), bool(code & 2), physics.law(bool(code & 1)), bool(code & 8)) for code in codes
    )
    integrand = Integrand(
        *(body.mesh.dimension, model.degree, precision, physics.components, terms, layouts, physics.memory),
        pml=bool(layer.pml and body.in_layer[members].any()),
        nonlinear_law=physics.nonlinear_law if nonlinear.any() else None,
        hanging=not body.topology.conforming and bool(body.topology.halves[members].any()),
    )
    return PatchLayouts(integrand, indices, offsets(np.array(list(map(integrand.rows, layouts)))[indices]))


def fill_coefficients(
    body: ExtendedMesh, physics: Physics, patches: Patches, laid_out: PatchLayouts, length: float, coefficients: Array
) -> Array:
    """Write the patches' geometry and moduli into `coefficients` [row, lane], and return the elements' masses.

    Those are [row, patch, lane, node of the element]: the mass, and in a fluid its part for each standard linear solid.
    """
    model = physics.model
    members = patches.members
    mesh, degree = body.mesh, model.degree
    integrand, first_rows = laid_out.integrand, laid_out.first_rows
    masses = np.empty((1 + integrand.memory.weights, *members.shape, integrand.points), integrand.precision)
    weights = tensor_weights(degree, mesh.dimension) / length**mesh.dimension

    def fill(piece: slice) -> None:
        for index in np.unique(laid_out.layouts[piece]):
            layout = integrand.layouts[index]
            chosen = piece.start + np.flatnonzero(laid_out.layouts[piece] == index)
            cells = members[chosen].ravel()
            origins, picks = body.origins[cells], body.picks(cells, degree)
            padding = patches.padding[chosen].reshape(-1, 1)
            density, relaxing_masses, material = physics.sample(origins, bool(model.anisotropic[origins].any()), picks)
            if len(material) != integrand.moduli(layout):
                raise InputError(
                    f"{type(physics).__name__}.rule gives {len(material)} moduli, and its law needs "
                    f"{layout.law.moduli} for u and for each of {integrand.memory.rank} memory fields of attenuation"
                )
            if layout.nonlinear:
                acts, *parameters = model.gather(origins, physics.nonlinear_rule, picks=picks)
                material = [*material, length * acts * ~body.in_layer[cells, None], *parameters]
            volumes = geometry.jacobians(mesh, cells, degree)
            if volumes.min() <= 0:
                raise _tangled(model.mesh, body, cells[volumes.min(axis=1) <= 0].min())
            volumes *= weights
            if padding.any():  # A cell that only fills up a patch has neither mass nor stiffness.
                volumes = volumes * ~padding
                material = [values * ~padding for values in material]
            for row, values in zip(masses, (density, *relaxing_masses), strict=True):
                at_nodes = interpolate(volumes * values, body.topology.halves[cells], transposed=True)
                row[chosen] = at_nodes.reshape(len(chosen), *row.shape[1:])
            block = _pack(integrand, layout, mesh, cells, material, length, len(chosen))
            rows = first_rows[chosen[0]], first_rows[chosen[-1] + 1]
            if rows[1] - rows[0] == len(chosen) * block.shape[1]:
                coefficients[slice(*rows)] = block.reshape(-1, block.shape[2])
            else:
                coefficients[first_rows[chosen, None] + np.arange(block.shape[1])] = block

    in_pieces(fill, len(members), max(1, geometry.POINTS_PER_PIECE // masses[0, 0].size))
    return masses


def assemble_masses(masses: Array, numbering: Numbering) -> Array:
    """Sum the elements' masses at the nodes, and return `Operator.nodal`."""
    nodal = np.zeros((len(masses), numbering.node_count), masses.dtype)
    for parts, totals in zip(masses, nodal, strict=True):
        _assemble(numbering.ibool.reshape(-1), parts.reshape(-1), totals)
    np.divide(1, nodal[0], out=nodal[0], where=nodal[0] > 0)
    nodal[1:] *= nodal[0]
    return nodal


def field_constants(layer: Layer, physics: Physics, length: float) -> Callable[[StepCoefficients], Array]:
    """Return the function that gives a field's constants, in the order that `Integrand` reads them."""
    losses = None if physics.unrelaxed else physics.losses
    memory = physics.memory
    poles = np.array([layer.pml.shift, layer.pml.stabiliser_pole] if layer.pml else [0, 0]) * length

    def constants(step: StepCoefficients) -> Array:
        of_memory = memory.constants(losses.mechanisms.times / length, losses.basis, step) if losses else []
        return np.array([*step, *poles, *of_memory])

    return constants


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
    material: list[Array],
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
    (pointwise if layout.varying else uniform).extend(material)
    block = np.empty((patches, integrand.rows(layout), len(cells) // patches), integrand.precision)
    row = 0
    for values, rows in [(v, 1) for v in uniform] + [(v, integrand.points) for v in pointwise]:
        block[:, row : row + rows] = values.reshape(patches, block.shape[2], -1).swapaxes(1, 2)
        row += rows
    return block
