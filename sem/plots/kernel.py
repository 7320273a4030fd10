"""Plot a gradient's sensitivity kernel, with the sources and receivers."""

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import distance_transform_edt
from scipy.spatial import KDTree

from sem.arrays import Array
from sem.mesh.basis import tensor_basis
from sem.output.gradient import Gradient
from sem.plots import maps, style
from sem.plots.panels import Panel, Sampler, check_cut, draw_panels, section_panel
from sem.space.geometry import grid_points
from sem.text import counted

NEAR_MARKERS, NEAR_EDGE = 1.5, 0.5
"""Values within these distances of a source or receiver, and of the edge, do not count for the colour scale.

The unit is the mean width of an element plus the smoothing length.
"""
MIN_COUNTED = 0.1
"""More than this fraction of the picture must be left to set the scale, or else all of it counts."""


def kernel(
    gradient: Gradient, *, quantity: str | None = None, cut: str | None = None, limit: float | None = None
) -> Figure:
    """Plot the kernel of vp, vs or density. The default is vs, or vp if the kernel of vs is zero."""
    first = next((key for key in ("vs", "vp") if gradient.mesh[key].any()), None)
    key = style.choose("quantity", quantity, gradient.mesh, "a gradient", first)
    check_cut(cut, gradient.dimension, "gradient")
    sources, receivers = gradient.source_positions, gradient.receiver_positions

    def values(cells: Array, degree: int) -> Array:
        return gradient.kernel_in(key, cells) @ tensor_basis(gradient.degree, grid_points(gradient.dimension, degree)).T

    panel = section_panel(Sampler(gradient.elements, gradient.degree, values, outlined=False), cut, sources[0])
    peak = style.largest(panel.values)
    clear = _clear_of_spikes(panel, np.vstack([sources, receivers]), max(gradient.smoothing or [0.0]))
    limit = limit or style.robust_limit(clear) or peak or 1.0
    figure, image = draw_panels([panel], -limit, limit, style.SIGNED_COLOURS, sources, receivers)
    name = f"∂misfit/∂{key} per {'m³' if gradient.dimension == 3 else 'm²'}"
    maps.add_colour_bar(figure, image, figure.axes, name, "1", peak)
    text = f"{key} kernel of {counted(len(gradient.misfits), 'shot')}, misfit {gradient.misfit:.4g}"
    if gradient.smoothing:
        text += ", smoothed over " + " by ".join(style.written(length, "m") for length in gradient.smoothing)
    if not peak:
        text += ", zero here"
    style.set_title(figure, None, f"{gradient.path.name}: {text}" if gradient.path else text)
    return figure


def _clear_of_spikes(panel: Panel, markers: Array, smoothing: float) -> Array:
    """Return the panel's values away from `markers` and from the edge, which collects an absorbing layer's part."""
    left, _, bottom, _ = panel.raster.extent
    covered = panel.raster.covered
    plane = panel.plane
    pitch = np.flip(panel.raster.size) / covered.shape
    width = np.sqrt(covered.sum() * pitch.prod() / panel.cell_count) + smoothing
    rows, columns = np.nonzero(distance_transform_edt(np.pad(covered, 1), pitch)[1:-1, 1:-1] > NEAR_EDGE * width)
    pixels = np.full((len(rows), plane.dimension), plane.level or 0.0)
    pixels[:, plane.axes] = np.column_stack([left + (columns + 0.5) * pitch[1], bottom + (rows + 0.5) * pitch[0]])
    clear = np.isinf(KDTree(markers).query(pixels, distance_upper_bound=NEAR_MARKERS * width)[0])
    return panel.values[rows[clear], columns[clear]] if clear.sum() > MIN_COUNTED * covered.sum() else panel.values
