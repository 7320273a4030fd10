"""The integral over horizontal wavenumbers that turns plane waves into the field of a point or line source.

The path is the real axis, from which the damping of the Laplace variable keeps every pole and branch point.
Even steps along it amount to repeating the source, so far away that no copy is felt within the record.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import erfc, expit, jv

from sem.arrays import Array
from sem.validation.analytic.inputs import axes_along

SPACING = 2  # the spacing of the source's copies, in distances that the fastest wave covers before the horizon
BEND = 2  # the number of steps over which the spacing changes from geometric to even
GEOMETRIC_STEPS = 40
TAPER_WIDTH = 8  # the width of the taper that ends the integral, in units of 1 / ray
TAPER_REACH = 4  # how far the taper extends to either side of its middle, in widths
HIGHEST_ORDER = 3  # the highest order in azimuth: two from a moment tensor and one from the receiver's component
MAX_WAVENUMBERS = 100_000


class Wavenumbers:
    """A rule for ∫ f(k) exp(i k·x) dk / (2π)ⁿ over the n = 1 or 2 axes of the `horizontal` offset x.

    `ray` is the length of the shortest path that the waves take, and `reach` the distance that the fastest covers
    before the horizon. `limits` [frequency] are wavenumbers beyond every pole and branch point.

    `axes` [direction, axis, component] holds, for each sampled direction of k, unit vectors along it, across it
    and up. They have the components (x, z) or (x, y, z).
    """

    def __init__(self, horizontal: Array, ray: float, reach: float, limits: Array) -> None:
        distance = np.linalg.norm(horizontal)
        step = 2 * np.pi / (distance + SPACING * reach)
        self._width = TAPER_WIDTH / ray
        self._middles = limits + TAPER_REACH * self._width
        count = (self._middles.max() + TAPER_REACH * self._width) / step
        if not count < MAX_WAVENUMBERS:
            raise ValueError("the receiver is too close to the source, or the waves too short, for so long a record")

        # Crowding the points towards k = 0 removes the error that the trapezoidal rule makes at an end.
        index = np.arange(-GEOMETRIC_STEPS, count) / BEND
        self._points = step * BEND * np.logaddexp(0, index)
        weights = step * expit(index) / (2 * np.pi)
        if len(horizontal) == 1:
            angles = np.array([0, np.pi])
            self._weights = weights * np.exp(1j * np.outer([1, -1], self._points * horizontal))
        else:
            # The samples fix f's Fourier series in azimuth, whose terms integrate to Bessel functions.
            orders = np.arange(-HIGHEST_ORDER, HIGHEST_ORDER + 1)
            angles = 2 * np.pi * orders / len(orders)
            phases = np.exp(1j * np.outer(angles - np.arctan2(horizontal[1], horizontal[0]) + np.pi / 2, orders))
            self._weights = phases @ jv(orders[:, None], self._points * distance) * self._points * weights / len(orders)
        self.axes: Array = np.array([axes_along(angle, len(horizontal) + 1) for angle in angles])

    def integrate(self, plane_waves: Callable[[int, Array], Array]) -> Array:
        """Integrate `plane_waves(frequency, |k|)` [..., wavenumber] along each direction of k.

        The result [frequency, ..., direction] holds each direction's contribution to the whole integral.
        """
        integrals = []
        for frequency, middle in enumerate(self._middles):
            points = self._points[self._points < middle + TAPER_REACH * self._width]
            # A smooth end makes the integral converge even if source and receiver are at the same height.
            taper = erfc((points - middle) / self._width) / 2
            integrals.append(plane_waves(frequency, points) @ (self._weights[:, : len(points)] * taper).T)
        return np.array(integrals)
