"""Sources in a half-space, recorded on its free surface: the problems of Lamb and Garvin.

The method is that of Cagniard and de Hoop. With the Laplace variable s, the motion is a sum of plane P and
S waves exp(−s τ). Each has the slowness p towards the receiver, i·q across and η upwards, and so the delay
τ = p·distance + η·depth. A line source has only q = 0, and a point source is an integral over real q.

The integral over p is taken along a path of delays. The classical path is the real axis, on which lie the
wave fronts, the head wave and, for a source at the surface, the Rayleigh pole. The path used here leaves
the axis before the first arrival and runs above it, where the integrand is smooth. One Gauss rule then
serves every depth and Poisson ratio.

In 3-D the cost grows with up to the cube of the number of periods in the record, so keep records short.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from sem.arrays import Array
from sem.validation.analytic.inputs import axes_along, source_and_offset
from sem.validation.analytic.medium import UniformMedium, Viscoelastic
from sem.validation.analytic.plane_waves import PlaneWaves
from sem.validation.analytic.spectrum import Spectrum, TimeFunction

GAUSS_POINTS = 16
# The path's height times the highest angular frequency. A higher path needs fewer points, but magnifies
# errors at that frequency by exp(HEIGHT).
HEIGHT = 6
# P and S waves grow with time while their sum does not. This many S travel times use up the spare digits.
LONGEST_RECORD = 300


def half_space_force(
    medium: UniformMedium, force: ArrayLike, offset: ArrayLike, time_function: TimeFunction, times: ArrayLike
) -> Array:
    """Solve Lamb's problem: return the surface displacement [component, sample] from a force, in 2-D or 3-D.

    The receiver is on the surface, so the last component of `offset` is the source's depth. It may be zero.
    """
    force, offset = source_and_offset(force, offset, rank=1)
    return _seismogram(medium, force, offset, Spectrum(time_function, times))


def half_space_moment_tensor(
    medium: UniformMedium, moment_tensor: ArrayLike, offset: ArrayLike, time_function: TimeFunction, times: ArrayLike
) -> Array:
    """Return the surface displacement [component, sample] from a moment tensor, in 2-D or 3-D.

    `offset` is as in `half_space_force`. Garvin's problem is a multiple of the 2 × 2 identity.
    """
    moment, offset = source_and_offset(moment_tensor, offset, rank=2)
    return _seismogram(medium, moment, offset, Spectrum(time_function, times))


def _seismogram(medium: UniformMedium, source: Array, offset: Array, spectrum: Spectrum) -> Array:
    distance = float(np.linalg.norm(offset[:-1]))
    depth = float(offset[-1])
    if isinstance(medium, Viscoelastic):
        raise ValueError("this method needs an elastic medium; the layered solutions take one with loss")
    if depth < 0:
        raise ValueError(f"the source is {-depth:g} m above the surface")
    if spectrum.horizon * medium.vs > LONGEST_RECORD * np.linalg.norm(offset):
        raise ValueError("the receiver is too close to the source for so long a record")

    azimuth = np.arctan2(offset[1] if len(offset) == 3 else 0, offset[0])
    rotation = axes_along(azimuth, len(offset))
    source = rotation @ source if source.ndim == 1 else rotation @ source @ rotation.T

    transfer = _transfer(medium, source, distance, depth, len(offset), spectrum)
    return spectrum.seismogram(rotation.T @ transfer)


def _transfer(
    medium: UniformMedium, source: Array, distance: float, depth: float, dimension: int, spectrum: Spectrum
) -> Array:
    """Return the transfer function [component, frequency] of the radial, transverse and vertical displacement.

    The `source` is given in those same axes.
    """
    laplace = spectrum.laplace
    ray = np.hypot(distance, depth)
    height = HEIGHT / np.abs(laplace[-1])
    clearance = 0.03 * ray * medium.vs / medium.vp**2  # the least time from the path's start to a wave front
    rise = 1j * _doubling_edges(clearance, height, height)
    run = np.arange(2 * height, spectrum.horizon + 2 * height, 2 * height)
    edges = np.concatenate([rise, rise[-1] + run])
    path, path_weights = gauss_rule(edges)
    above = np.exp(-np.outer(path, laplace))
    below = np.exp(-np.outer(path.conj(), laplace))

    total = np.zeros((3, len(laplace)), complex)
    for across, weights in _transverse_rules(medium, ray, height, dimension, spectrum.horizon):
        # Nothing is added along real p short of both the P wave's saddle point and its branch point.
        first_radial = (distance / ray - 0.25) * np.hypot(1 / medium.vp, across)
        for speed, amplitude in ((medium.vp, PlaneWaves.from_p), (medium.vs, PlaneWaves.from_s)):
            slowness = np.hypot(1 / speed, across)
            start = first_radial * distance + np.sqrt(slowness**2 - first_radial**2) * depth
            used = GAUSS_POINTS * np.count_nonzero(edges[:-1].real <= max(spectrum.horizon - start.min(), 0))
            delay = start + path[:used]
            root = np.sqrt(delay**2 - (ray * slowness) ** 2)
            radial = (delay * distance + 1j * depth * root) / ray**2
            waves = PlaneWaves(medium, radial, across)
            # dp / i = η dτ / root
            terms = amplitude(waves, source) * (waves.upward[speed] / root * weights * path_weights[:used])
            # The lower half of the path is the mirror image of the upper.
            terms = terms.reshape(-1, used)
            sums = terms @ above[:used] + terms.conj() @ below[:used]
            total += (sums.reshape(3, len(across), -1) * np.exp(-start * laplace)).sum(axis=1)

    # A moment tensor takes one derivative, and every wavenumber is s times a slowness.
    power = source.ndim - 1 + dimension - 2
    return total * laplace**power / ((2 * np.pi) ** (dimension - 1) * medium.shear_modulus)


def _transverse_rules(
    medium: UniformMedium, ray: float, height: float, dimension: int, horizon: float
) -> Iterator[tuple[Array, Array]]:
    """Yield columns of values of q ≥ 0 with their quadrature weights, a few at a time to stay in cache."""
    if dimension == 2:
        yield np.zeros((1, 1)), np.ones((1, 1))
        return
    # A wave arrives no earlier than q·ray, which bounds q.
    points, weights = gauss_rule(_doubling_edges(1 / medium.vp, 2 * height / ray, horizon / ray))
    yield from zip(points.reshape(-1, GAUSS_POINTS, 1), 2 * weights.reshape(-1, GAUSS_POINTS, 1), strict=True)


def _doubling_edges(first: float, widest: float, end: float) -> Array:
    """Return the edges of panels from 0 to `end`, which double in width from `first` to `widest`."""
    edges = [0.0]
    width = first
    while edges[-1] < end:
        edges.append(min(edges[-1] + min(width, widest), end))
        width *= 2
    return np.array(edges)


def gauss_rule(edges: Array) -> tuple[Array, Array]:
    """Return the points and weights of a Gauss-Legendre rule on each of the panels between `edges`."""
    points, weights = np.polynomial.legendre.leggauss(GAUSS_POINTS)
    half_widths = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half_widths * (1 + points)).ravel(), (half_widths * weights).ravel()
