"""Meshes of a cube from 0 to 1000 m whose elements need steps of very different lengths."""

import numpy as np
from small_runs import cube


def spaced(dimension, sizes):
    """`sizes` are the relative widths of the cells along each axis."""
    mesh = cube(dimension, tuple(map(len, sizes)))
    for axis, widths in enumerate(sizes):
        edges = 1000 * np.append(0, np.cumsum(widths)) / np.sum(widths)
        mesh.points[:, axis] = np.interp(mesh.points[:, axis], np.linspace(0, 1000, len(edges)), edges)
    return mesh


def random_graded(dimension, count, seed):
    """Widths that wander over a factor of ten, and inner points moved off the lattice."""
    random = np.random.default_rng(seed)
    powers = np.abs(np.cumsum(random.normal(0, 1, (dimension, count)), axis=1)).clip(max=3.3)
    powers[np.arange(dimension), random.integers(count, size=dimension)] = 3.3
    mesh = spaced(dimension, 2**-powers)
    inside = ((mesh.points > 1e-6) & (mesh.points < 1000 - 1e-6)).all(axis=1, keepdims=True)
    thinnest = 1000 * 2**-3.3 / (2**-powers).sum(axis=1)
    mesh.points[:] += inside * thinnest * random.uniform(-0.2, 0.2, mesh.points.shape)
    return mesh


def pinched(dimension, count, share=0.06, radius=150):
    """Drawn together in the middle, where elements keep only a `share` of their size."""
    mesh = cube(dimension, count)
    offsets = mesh.points - 500
    nearness = np.maximum(0, 1 - (offsets**2).sum(axis=1, keepdims=True) / radius**2)
    mesh.points[:] -= (1 - share) * nearness**2 * offsets
    return mesh


def crossed(dimension, count):
    """Thin sheets along the sea floor, across it, and on faces, so that finer levels meet all that acts on faces."""
    widths = np.ones(count)
    widths[[0, 3 * count // 4 - 1]] = 0.3, 0.15
    mesh = spaced(dimension, [widths] * dimension)
    heights = np.arange(len(mesh.cells)) // count ** (dimension - 1)
    bands = {"rock": heights < count // 2, "water": heights >= 3 * count // 4}
    bands["sediment"] = ~bands["rock"] & ~bands["water"]
    mesh.regions.update({name: np.flatnonzero(cells) for name, cells in bands.items()})
    return mesh
