"""The layer's profile at the grid points, in the layout that the kernels read."""

import numpy as np

from sem.arrays import Array, aligned_zeros, in_pieces, offsets
from sem.backends.interface import LayerBlocks
from sem.layer.design import Layer
from sem.layer.profiles import Graded, Matched
from sem.mesh.lattice import lattice
from sem.model.medium import Medium
from sem.physics.tensors import cofactors, dot
from sem.space import geometry
from sem.space.basis import gll_points, tensor_weights
from sem.space.integrand import Integrand
from sem.space.patches import Patches


def layer_blocks(layer: Layer, medium: Medium, patches: Patches, integrand: Integrand, length: float) -> LayerBlocks:
    members, profile = patches.members, layer.profile
    outward = (layer.body.sides[members] >= 0).any(axis=1)
    starts, (owners, axes) = offsets(outward.sum(axis=1)), np.nonzero(outward)
    shape = len(owners), integrand.layer_rows[0], integrand.points, members.shape[1]
    profiles = aligned_zeros(shape, integrand.precision)

    def fill(piece: slice) -> None:
        cells, along = members[owners[piece]].ravel(), np.repeat(axes[piece], shape[3])
        if isinstance(profile, Matched):
            values = (matched_damping(layer, cells, along) * length)[None]
        else:
            assert profile
            values = _viscosity(layer, profile, medium, cells, along) / length ** (integrand.dimension - 1)
        values = values * ~patches.padding[owners[piece]].reshape(-1, 1)
        profiles[piece] = values.reshape(shape[1], -1, shape[3], shape[2]).transpose(1, 0, 3, 2)

    in_pieces(fill, len(owners), max(1, geometry.POINTS_PER_PIECE // (shape[2] * shape[3])))
    return LayerBlocks((8 * starts[:-1] + outward @ 2 ** np.arange(outward.shape[1])).astype(np.uint32), profiles)


def matched_damping(layer: Layer, cells: Array, axes: Array) -> Array:
    """[cell, grid point], per second, along one axis of each cell."""
    assert isinstance(layer.profile, Matched)
    degree = layer.profile.degree
    rates = layer.profile.damping(layer.body.sides[cells, axes, None], _depths(layer, cells, axes, degree))
    return _spread(rates, axes, layer.body.mesh.dimension)


def _depths(layer: Layer, cells: Array, axes: Array, degree: int) -> Array:
    """[cell, point along the axis]."""
    shares = (1 + gll_points(degree)) / 2
    return layer.body.depths[cells, axes] @ np.array([1 - shares, shares])


def _spread(values: Array, axes: Array, dimension: int) -> Array:
    return np.take_along_axis(values, lattice(dimension, values.shape[1]).T[axes], 1)


def _viscosity(layer: Layer, profile: Graded, medium: Medium, cells: Array, axes: Array) -> Array:
    """[component, cell, grid point]: force per rate of the slope in reference coordinates, in SI units."""
    body, degree = layer.body, medium.model.degree
    dimension, origins = body.mesh.dimension, body.origins[cells]
    tangents = geometry.tangents(body.mesh, cells, degree)
    areas = np.array(cofactors(tangents))
    scale = tensor_weights(degree, dimension) / dot(tangents[0], areas[0])
    normal = areas[axes, :, np.arange(len(cells))].swapaxes(0, 1)
    squares = (normal**2).sum(axis=0)

    general = bool(medium.model.anisotropic[origins].any())
    inertia, _, moduli = medium.sample(origins, general, body.picks(cells, degree), nominal=True)
    normal, stress = normal / np.sqrt(squares), medium.law(general).stress
    depths, values = _spread(_depths(layer, cells, axes, degree), axes, dimension), []
    for moving in range(medium.components):
        gradient = [[direction * (row == moving) for direction in normal] for row in range(medium.components)]
        speeds = np.sqrt(dot(stress(gradient, moduli)[moving], normal) / inertia)
        values.append(inertia * speeds * profile.length(body.sides[cells, axes, None], depths, speeds))
    return np.array(values) * (squares * scale)
