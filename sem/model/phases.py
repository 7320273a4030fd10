"""Tell which of a model's samples are rock, water or air, so that a material takes only those of its own phase."""

from collections.abc import Callable
from enum import IntEnum

import numpy as np

from sem.arrays import Array

WATER_SPEEDS = (1400.0, 1560.0)
WATER_DENSITIES = (950.0, 1100.0)
FASTEST_WATER = 2000.0
"""No water, brine or mud is faster, in m/s."""
WATER_NAMES = frozenset(["water", "seawater", "sea", "ocean", "lake"])
AIR_SPEEDS = (250.0, 400.0)
DENSEST_GAS = 100.0
TOKEN_SHEAR_SPEED = 1.0
"""Models for programs that have no fluids give water a vs up to this, in m/s."""

REACH_ACROSS_INTERFACE = 0.5
"""A point may lie in the wrong phase, if this fraction of the way to its element's middle leads out of it.

A mesh follows a sea floor only at its nodes, and this is about the spacing of the GLL points.
"""
REACH_UNDER_SURFACE = 0.1
"""This is the same fraction for a face that follows the top of the mesh, or a discontinuity parallel to it."""


class Phase(IntEnum):
    UNKNOWN = 0
    ROCK = 1
    WATER = 2
    AIR = 3


def find_phases(read: Callable[[str], Array | None], has_sea: bool) -> Array | None:
    """Return the `Phase` of each sample [z, y, x], or None if all are rock.

    `read` gives a property's samples in SI units, or None if the model lacks it. A fluid has vs = 0. Where vs is
    missing, water is known by its vp and its density. If the run `has_sea`, those two together mark water whatever vs
    is.
    """
    vs = read("vs")
    if vs is not None and vs.min() > TOKEN_SHEAR_SPEED:
        density = read("density") if has_sea else None
        if density is None or density.min() > WATER_DENSITIES[1]:
            return None
    vp, density = read("vp"), read("density")
    evidence = [(vp, WATER_SPEEDS), (density, WATER_DENSITIES)]
    likeness = [(low <= values) & (values <= high) for values, (low, high) in evidence if values is not None]
    like_water = np.asarray(np.logical_and.reduce(likeness) if likeness else False)
    if vs is None:
        known = vp if vp is not None else density
        if known is None:
            return None
        if density is None:
            # Sediment can have the speed of water too, so only the top of each column counts.
            like_water &= np.logical_and.accumulate((like_water | ~(known > 0))[::-1])[::-1]
        fluid = like_water
        solid = known > 0
    else:
        like_fluid = like_water
        if vp is not None and density is not None:
            like_fluid = like_water | ((AIR_SPEEDS[0] < vp) & (vp < AIR_SPEEDS[1]) & (density < DENSEST_GAS))
        fluid = (vs == 0) | (like_fluid & ~(vs > TOKEN_SHEAR_SPEED))
        solid = vs > 0
        if has_sea and len(likeness) == 2:
            fluid |= like_water
    phases = solid.astype(np.uint8)
    phases[fluid] = Phase.WATER
    if density is not None:
        phases[fluid & (density < DENSEST_GAS)] = Phase.AIR
    elif vp is not None:
        phases[fluid & (AIR_SPEEDS[0] < vp) & (vp < AIR_SPEEDS[1])] = Phase.AIR
    if vp is not None:
        phases[fluid & (np.isnan(vp) | (vp == 0))] = Phase.UNKNOWN
    return phases
