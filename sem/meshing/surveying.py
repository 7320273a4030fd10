"""Survey the materials: decide which surfaces the elements follow, and sample the sizes finely enough."""

import math

import numpy as np

from sem.accuracy.target import Target
from sem.arrays import Array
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
THIN = 1 / 8
"""A layer is not followed where a wave crosses it in less than this fraction of the time along an element's edge."""
OF_OWN_SIZE, OF_SIZE_BELOW = 0.5, 0.2
"""Its elements are then at least these fractions as tall as its own waves and the next layer's allow."""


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


def choose_surfaces(stack: Stack, target: Target, degree: int) -> None:
    """Set the stack's cuts, and the least thickness of rows in thin layers."""
    heights, depths = stack.earth.discontinuities()
    if not (heights or depths or len(stack.layers) > 1):
        return
    field = first_survey(stack, target, degree)
    _thicken_rows(stack, target, degree, field)
    if heights or depths:
        counts = field.counts if stack.levels.is_flat else 8 * field.counts
        stack.cut(stack.area.nodes(tuple(counts.tolist())), heights, depths, float(field.smooth.min()))
    if stack.cuts and stack.config.mesh.effective_medium is not False:
        _drop_thin_cuts(stack, target, degree, first_survey(stack, target, degree))


def _varies_sideways(stack: Stack) -> bool:
    profiles = (
        value for material in stack.config.materials for _, value in material if isinstance(value, LinearProfile)
    )
    return not stack.levels.is_flat or bool(stack.earth.sources) or any(any(p.gradient[:-1]) for p in profiles)


def _thicken_rows(stack: Stack, target: Target, degree: int, field: SizeField) -> None:
    """Let the elements of a layer that is thin or ends reach into the next, which must then make room too."""
    averages = stack.config.mesh.effective_medium is not False
    levels = stack.levels
    thickness = field.thickness
    layers = range(len(levels.regions))
    own_sizes = [
        field.edge_time * np.median(speeds if len(speeds) else field.slowest[..., field.bands == layer])
        for layer in layers
        for speeds in [field.slowest[(field.bands == layer) & (thickness > 0)]]
    ]
    for layer in filter(levels.may_pinch_out, layers):
        thinnest = (levels.probed[layer] - levels.probed[layer + 1]).min()
        is_thin = levels.pinches_out(layer) or (averages and thinnest < THIN * own_sizes[layer])
        if is_thin or layer - 1 in levels.row_thicknesses:
            first = next(above for above in range(layer, -1, -1) if above - 1 not in levels.row_thicknesses)
            last = next(below for below in layers[layer:] if not levels.may_pinch_out(below))
            room = (levels.probed[first] - levels.probed[last + 1]).min() / (last - first + 1)
            wanted = max(OF_OWN_SIZE * own_sizes[layer], OF_SIZE_BELOW * own_sizes[layer + 1])
            own = levels.probed[layer] - levels.probed[layer + 1]
            if own.max() > 0 and (usual := np.median(own[own > 0])) < wanted:
                compliances = (field.edge_time / np.array(own_sizes[layer : layer + 2])) ** 2
                wanted = min(wanted, target.around_soft_layer(degree, usual * (compliances[0] - compliances[1])))
            levels.row_thicknesses[layer] = float(min(wanted, room))


def _drop_thin_cuts(stack: Stack, target: Target, degree: int, field: SizeField) -> None:
    """Drop the cuts that would leave thin bands, unless they part a fluid from a solid.

    If those bands are too soft to be averaged over a whole element, the cut only moves away from them.
    """
    starts = np.searchsorted(field.bands, np.arange(len(stack.layers)))

    def by_band(values: Array) -> Array:
        return np.asarray(np.add.reduceat(values, starts, axis=-1).reshape(-1, len(starts)))

    times: Array = np.median(by_band(field.thickness / field.slowest), axis=0) / field.edge_time
    thickness, compliance = by_band(field.thickness), by_band(field.thickness / field.slowest**2)
    p_times = by_band(field.thickness / field.fastest)
    fluid = by_band(field.fluid).max(axis=0)
    layers = np.array(stack.layers)
    kept = []
    first = 0
    for index, cut in enumerate(stack.cuts):
        band = index + cut.layer  # the one above the cut
        bands = np.flatnonzero(layers == cut.layer)
        above, below = bands[(first <= bands) & (bands <= band)], bands[bands > band]
        if fluid[band : band + 2].any() or min(times[above].sum(), times[below].sum()) >= THIN:
            kept.append(cut)
            first = band + 1
            continue
        upwards = times[above].sum() >= THIN
        thin, host = (below, band) if upwards else (above, band + 1)
        if times[host] < THIN:
            continue
        beside = starts[band + 1] - upwards  # the host's interval at the cut
        excess = compliance[:, thin] - thickness[:, thin] / field.slowest[..., beside].reshape(-1, 1) ** 2
        height = target.around_soft_layer(degree, np.quantile(excess.clip(0).sum(axis=1), 0.9))
        if height < field.smooth[..., beside].max():
            shift = float(np.clip(height - thickness[:, thin].sum(axis=1).max(), 0, thickness[:, host].min() / 3))
            if height / field.fastest[..., beside].max() < p_times[:, thin].min():
                shift = 0.0  # so low a row of the faster rock would shorten the step more than the thin bands do
            kept.append(cut._replace(offset=cut.offset + (shift if upwards else -shift)))
            first = band + 1
    stack.cuts = kept
