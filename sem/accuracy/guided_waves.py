"""The lowest speed at which any wave can travel along the layers, at each depth of some vertical columns.

It is lower than the material's own where a surface or a plate guides waves, or where such waves reach in from a slower
layer. It is higher inside a layer that is too thin to guide any.
"""

from dataclasses import dataclass

import numpy as np

from sem.arrays import Array
from sem.config.schema import Config

WINDOW = 1 / 3
"""A guided wave feels the layers over this many periods of vertical travel time."""
RAYLEIGH, SCHOLTE = 0.9, 0.8
"""The speeds of the surface waves on dry ground and under water, relative to that of S waves."""
FLEXURAL = 0.7
"""A thin plate locks, so its elements must be sized for this fraction of the flexural wave's speed."""
INTO_FLUID, INTO_SOLID = 1.1, 1.6
"""Where a slow wave reaches into a faster medium, it has so little energy that elements may be this much larger."""
DECAY = 1.4
"""Further on they may grow by this over the degree, for each radian of the wave's decay."""


@dataclass(frozen=True, eq=False)
class Columns:
    """The materials in the intervals of vertical columns, each as [column, interval] from the top down."""

    thickness: Array
    slowest: Array
    fastest: Array
    """The speeds of the slowest and the fastest body wave, in m/s."""
    loss: Array
    """1/Q of the slowest wave."""
    fluid: Array

    @property
    def ratio(self) -> Array:
        return np.asarray(self.fastest / self.slowest)


def guided_speeds(config: Config, columns: Columns, angular: float, degree: int) -> Array:
    """Return the speed [column, interval] that sets the size of elements, for waves of this `angular` frequency."""
    period = 2 * np.pi / angular
    times = accumulated(columns.thickness / columns.slowest)
    depths = accumulated(columns.thickness)
    first, last = _runs(columns.fluid)
    entering, leaving = np.take_along_axis(times, first, 1), np.take_along_axis(times, last, 1)
    middles = (times[:, 1:] + times[:, :-1]) / 2

    # The window stays inside one body of fluid or solid.
    start = np.maximum(np.minimum(middles - WINDOW * period / 2, leaving - WINDOW * period), entering)
    end = np.minimum(start + WINDOW * period, leaving)
    shifts = 2 * times[:, -1].max() * np.arange(len(times))[:, None]
    reached = [np.interp(time + shifts, (times + shifts).ravel(), depths.ravel()) for time in (start, end)]
    brief = end - start < 1e-9 * times[:, -1].max()
    speeds = np.where(brief, columns.slowest, (reached[1] - reached[0]) / np.where(brief, 1, end - start))

    if config.polarization != "sh":
        solid = ~columns.fluid
        speeds *= np.where(solid & (times[:, :-1] - entering < period), np.where(first > 0, SCHOLTE, RAYLEIGH), 1)
        afloat = last < columns.fluid.shape[1]
        plates = solid & (afloat | (config.boundaries.get("bottom", config.boundaries.get("all")) == "free"))
        if plates.any():
            thickness = np.take_along_axis(depths, last, 1) - np.take_along_axis(depths, first, 1)
            flexural = _flexural(angular, thickness[plates], speeds[plates], columns.ratio[plates], afloat[plates])
            speeds[plates] = np.minimum(speeds[plates], flexural)

    # A cone rises from each interval, with its tip at that interval's speed.
    rise = DECAY * angular / degree * depths
    from_above = np.minimum.accumulate(speeds - rise[:, 1:], axis=1) + rise[:, 1:]
    from_below = np.minimum.accumulate((speeds + rise[:, :-1])[:, ::-1], axis=1)[:, ::-1] - rise[:, :-1]
    reaching = np.full(speeds.shape, np.inf)
    reaching[:, 1:] = from_above[:, :-1]
    reaching[:, :-1] = np.minimum(reaching[:, :-1], from_below[:, 1:])
    return np.asarray(np.minimum(speeds, reaching * np.where(columns.fluid, INTO_FLUID, INTO_SOLID)))


def accumulated(values: Array) -> Array:
    """Return the sums [column, edge] of `values` [column, interval] above each edge."""
    return np.pad(np.cumsum(values, axis=1), ((0, 0), (1, 0)))


def _runs(fluid: Array) -> tuple[Array, Array]:
    """Return the edges at which the body of fluid or solid around each interval begins and ends."""
    count = fluid.shape[1]
    changes = np.pad(fluid[:, 1:] != fluid[:, :-1], ((0, 0), (1, 1)), constant_values=True)
    edges = np.arange(count + 1)
    first = np.maximum.accumulate(np.where(changes, edges, 0), axis=1)[:, :-1]
    last = np.minimum.accumulate(np.where(changes, edges, count)[:, ::-1], axis=1)[:, ::-1][:, 1:]
    return first, last


def _flexural(angular: float, thickness: Array, vs: Array, ratio: Array, afloat: Array) -> Array:
    """Return the speed for which a plate's elements are sized.

    A thin plate's wavenumber solves k⁴ c² h² / 12 = ω² (1 + 1/(k h)), where c is the speed of its longitudinal waves.
    The last term is the mass of any fluid under it, which is taken to be as dense as the plate. Shear adds to k².
    """
    thickness = np.maximum(thickness, 1e-9 * vs / angular)
    stiffness = (vs * thickness) ** 2 * (1 - ratio**-2).clip(0.25) / 3
    wavenumber = (angular**2 / stiffness) ** 0.25
    for _ in range(4):
        wavenumber = (angular**2 * (1 + afloat / (wavenumber * thickness)) / stiffness) ** 0.25
    return np.asarray(angular / np.sqrt((wavenumber / FLEXURAL) ** 2 + (angular / vs) ** 2 / 2))
