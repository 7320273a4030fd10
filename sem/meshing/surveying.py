"""Survey the materials, on a lattice that is fine enough for the elements that they need."""

import math

import numpy as np

from sem.accuracy.target import Target
from sem.config.schema import LinearProfile
from sem.meshing.size_field import SizeField, sample_sizes
from sem.meshing.stack import Stack

FIRST_COUNTS = {2: 128, 3: 24}
"""The number of cells along each horizontal axis of the first, coarse lattice, by dimension."""
COLUMNS_PER_ELEMENT, INTERVALS_PER_ELEMENT = 1.5, 5
"""How finely the smallest elements are sampled, as far as the number of samples allows.

Samples to spare go to more columns through a velocity model, until they are as dense as the GLL points.
"""
MAX_INTERVALS = 4096


def first_survey(stack: Stack, target: Target, degree: int) -> SizeField:
    """Return the sizes on a coarse lattice."""
    bands = len(stack.layers)
    # The levels crowd towards the top, where a thin slow cover is likeliest.
    within = np.linspace(0, 1, int(np.clip(128 // bands, 3, 32)) + 1)[:-1] ** 2
    levels = np.append(np.add.outer(np.arange(bands), within), bands)
    count = FIRST_COUNTS[stack.config.dimension] if _varies_sideways(stack) else 1
    return sample_sizes(stack, target, degree, (count,) * stack.area.dimension, levels)


def finer_survey(stack: Stack, target: Target, degree: int, coarse: SizeField, samples: float) -> SizeField:
    """Return the sizes on a lattice that suits the elements which `coarse` asks for, with about that many `samples`."""
    columns = tuple(range(coarse.smooth.ndim - 1))
    needed = INTERVALS_PER_ELEMENT * (coarse.thickness / coarse.smooth).max(axis=columns)
    needed *= min(1, MAX_INTERVALS / needed.sum())
    counts = np.ones(stack.area.dimension)
    if _varies_sideways(stack):
        counts = np.maximum(
            COLUMNS_PER_ELEMENT * stack.area.lengths / coarse.smooth.min(), FIRST_COUNTS[coarse.smooth.ndim]
        )
        spare = (samples / (counts.prod() * needed.sum())) ** (1 / len(counts))
        counts *= np.clip(spare, 1, degree / COLUMNS_PER_ELEMENT) if stack.earth.sources else 1
    excess = max(1, (counts + 1).prod() * needed.sum() / samples) ** (1 / (1 + np.count_nonzero(counts > 1)))
    parts = []
    for band in range(len(stack.layers)):
        own = np.flatnonzero(coarse.bands == band)
        rising = np.append(0, np.cumsum(needed[own] / excess + 1e-9))
        steps = np.linspace(0, 1, max(4, math.ceil(rising[-1])) + 1)
        steps = np.concatenate([[0], steps[1] / [64, 32, 16, 8, 4, 2], steps[1:-1]])
        parts.append(np.interp(steps * rising[-1], rising, coarse.levels[own[0] : own[-1] + 2]))
    levels = np.append(np.concatenate(parts), len(parts))
    return sample_sizes(stack, target, degree, tuple(np.ceil(counts / excess).astype(int).tolist()), levels)


def _varies_sideways(stack: Stack) -> bool:
    profiles = (
        value for material in stack.config.materials for _, value in material if isinstance(value, LinearProfile)
    )
    return not stack.levels.is_flat or bool(stack.earth.sources) or any(any(p.gradient[:-1]) for p in profiles)
