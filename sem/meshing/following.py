"""Decide which surfaces the elements follow, and which thin layers they average over."""

import numpy as np

from sem.accuracy.spectrum import records_gradients
from sem.accuracy.target import Target
from sem.arrays import Array
from sem.meshing.boxes import BoxRules
from sem.meshing.stack import Stack
from sem.meshing.surveying import first_survey
from sem.model.thin_layers import THIN_SHARES, prominences

THIN = 1 / 8
"""A layer is thin if a wave crosses it in less than this fraction of the time that it takes along an element."""
OF_OWN_SIZE, OF_SIZE_BELOW = 0.5, 0.2
"""Its elements are then at least these fractions as tall as its own waves and the next layer's allow."""


def choose_surfaces(stack: Stack, target: Target, degree: int) -> None:
    """Set the stack's cuts, and the least thickness of rows in thin layers."""
    heights, depths = stack.earth.discontinuities()
    if not (heights or depths or len(stack.layers) > 1):
        return
    field = first_survey(stack, target, degree)
    _thicken_rows(BoxRules(stack, target, degree, field))
    if heights or depths:
        counts = field.counts if stack.levels.is_flat else 8 * field.counts
        stack.cut(stack.area.nodes(tuple(counts.tolist())), heights, depths, float(field.smooth.min()))
    if stack.cuts and stack.config.mesh.effective_medium is not False:
        _drop_thin_cuts(BoxRules(stack, target, degree, first_survey(stack, target, degree)))


def _strained_distances(rules: BoxRules) -> Array:
    """Return the distance in m from each surface to the nearest moment tensor or receiver of strain.

    Those act on the strain of their own layer, which an effective medium does not have.
    """
    target = rules.target
    given = [shot.sources.given_positions for shot in target.listings if max(shot.derivatives) > 0]
    if records_gradients(target.config, np.array(False)):
        given += [shot.stations.given_positions for shot in target.listings]
    if not len(points := rules.positions(given)):
        return np.full(len(rules.stack.layers) + 1, np.inf)
    area = rules.stack.area
    surfaces = rules.stack.heights(area.at(area.fractions(points[:, :-1].T).clip(0, 1)))
    return np.asarray(abs(surfaces - points[:, -1]).min(axis=1))


def _thicken_rows(rules: BoxRules) -> None:
    """Let the elements of a layer that is thin or ends reach into the next, which must then make room too."""
    field, levels = rules.field, rules.stack.levels
    averages = rules.stack.config.mesh.effective_medium is not False
    layers = range(len(levels.regions))
    sizes, properties = [], []
    for layer in layers:
        own = np.broadcast_to(field.bands == layer, field.slowest.shape)
        present = own & (field.thickness > 0)
        own = present if present.any() else own
        sizes.append(field.edge_time * np.median(field.slowest[own]))
        properties.append(np.median(field.properties(own), axis=0))
    distances = _strained_distances(rules)
    for layer in filter(levels.may_pinch_out, layers):
        thickness = levels.probed[layer] - levels.probed[layer + 1]
        wanted = max(OF_OWN_SIZE * sizes[layer], OF_SIZE_BELOW * sizes[layer + 1])
        is_thin = averages and thickness.min() < THIN * sizes[layer] and distances[layer + 1] > wanted
        if is_thin or levels.pinches_out(layer) or layer - 1 in levels.row_thicknesses:
            first = next(above for above in range(layer, -1, -1) if above - 1 not in levels.row_thicknesses)
            last = next(below for below in layers[layer:] if not levels.may_pinch_out(below))
            room = (levels.probed[first] - levels.probed[last + 1]).min() / (last - first + 1)
            usual = np.median(thickness[thickness > 0]) if thickness.max() > 0 else 0.0
            prominence = usual * prominences(properties[layer], properties[layer + 1]).max()
            allowed = rules.target.around_thin_layer(rules.degree, prominence, np.mean(thickness > 0))
            if levels.pinches_out(layer):
                allowed = np.maximum(allowed, usual / THIN_SHARES[0])
            levels.row_thicknesses[layer] = float(min(wanted, allowed, room))


def _drop_thin_cuts(rules: BoxRules) -> None:
    """Drop the cuts that would leave thin bands, unless they part a fluid from a solid.

    If those bands stand out too much to be averaged over a whole element, the cut only moves away from them.
    """
    stack, field = rules.stack, rules.field
    starts = np.searchsorted(field.bands, np.arange(len(stack.layers)))

    def by_band(values: Array) -> Array:
        return np.asarray(np.add.reduceat(values, starts, axis=-1).reshape(-1, len(starts)))

    times: Array = np.median(by_band(field.thickness / field.slowest), axis=0) / field.edge_time
    thickness, p_times = by_band(field.thickness), by_band(field.thickness / field.fastest)
    fluid = by_band(field.fluid).max(axis=0)
    distances = _strained_distances(rules)
    layers = np.array(stack.layers)
    kept = []
    first = 0
    for index, cut in enumerate(stack.cuts):
        band = index + cut.layer  # the one above the cut
        bands = np.flatnonzero(layers == cut.layer)
        above, below = bands[(first <= bands) & (bands <= band)], bands[bands > band]
        upwards = times[above].sum() >= THIN
        thin, host = (below, band) if upwards else (above, band + 1)
        beside = np.s_[..., [starts[band + 1] - upwards]]  # the host's interval at the cut
        size = field.smooth[beside].max()
        shift = 0.0
        if times[thin].sum() < THIN and not fluid[band : band + 2].any() and distances[band + 1] > size:
            inside = np.s_[..., np.isin(field.bands, thin)]
            of_intervals = field.thickness[inside][..., None] * prominences(*map(field.properties, (inside, beside)))
            prominence = np.quantile(of_intervals.sum(axis=-2).max(axis=-1), 0.9)
            height = rules.target.around_thin_layer(rules.degree, prominence)
            if height >= min(size, thickness[:, [*thin, host]].sum(axis=1).max()):
                continue
            # So low a row of the host rock may shorten the step more than the thin bands do.
            if height / field.fastest[beside].max() > p_times[:, thin].min():
                if times[host] < THIN:
                    continue
                shift = float(np.clip(height - thickness[:, thin].sum(axis=1).max(), 0, thickness[:, host].min() / 3))
        kept.append(cut._replace(offset=cut.offset + (shift if upwards else -shift)))
        first = band + 1
    stack.cuts = kept
