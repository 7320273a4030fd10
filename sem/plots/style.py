"""Provide the titles, units and colour limits of all pictures. Figures hold SI values; only tick labels are scaled."""

import math
import textwrap
from collections.abc import Collection

import numpy as np
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from sem.arrays import Array
from sem.errors import InputError
from sem.output.layout import is_scalar
from sem.output.result import Result
from sem.text import counted

WIDTH = 10.0
DOTS_PER_INCH = 130
SIGNED_COLOURS, SIZE_COLOURS = "RdBu_r", "magma"
LINE_COLOUR = "#1f3b63"
PREFIXES = dict(zip(range(-24, 25, 3), [*"yzafpnµm", "", *"kMGTPEZY"], strict=True))
# Nobody reads megametres or kiloseconds.
LARGEST_POWER = {"m": 3, "s": 0, "m/s": 0, "m/s^2": 0, "kg/m^3": 0}
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def new_figure(height: float, width: float = WIDTH) -> Figure:
    figure = Figure(figsize=(width, height), dpi=DOTS_PER_INCH, layout="compressed")
    FigureCanvasAgg(figure)
    return figure


def set_title(figure: Figure, result: Result | None, text: str) -> None:
    if result is not None and result.path:
        text = f"{result.path.name}: {text}"
    lines = textwrap.wrap(text, int(10.5 * figure.get_figwidth()))
    if result is not None and result.unfinished:
        lines.append(f"Unfinished ({result.status}): {len(result.time):,} of {result.planned_samples:,} samples")
    figure.suptitle("\n".join(lines), parse_math=False, fontsize=12)


def prefixed(units: str, size: float) -> tuple[float, str]:
    """Return the factor and the name of the multiple of `units` in which `size` reads between 1 and 1000.

    `LARGEST_POWER` limits the prefix of some units. A time reads between 0.1 and 100 instead.
    """
    if units == "s":
        size *= 10  # 0.5 s reads better than 500 ms
    power = 3 * math.floor(math.log10(size) / 3) if 0 < size < math.inf else 0
    power = min(power, LARGEST_POWER.get(units, power))
    name = units.replace("^2", "²").replace("^3", "³")
    if units.startswith("1") or power not in PREFIXES:
        name = name.replace("1/s", "s⁻¹").removeprefix("1")
        return 10.0**power, f"10{str(power).translate(SUPERSCRIPTS)} {name}".strip()
    return 10.0**power, PREFIXES[power] + name


def spoken(quantity: str) -> str:
    """Return a quantity's name with spaces in place of underscores."""
    return quantity.replace("_", " ")


def field_name(quantity: str, component: str) -> str:
    """Return the name of a quantity with its component. A scalar's one component is left out."""
    return spoken(quantity) if is_scalar(quantity) else f"{quantity} {component}"


def label_axis(axis: Axis, name: str, units: str, size: float) -> None:
    """Label an axis, and show its ticks in the multiple of `units` that suits values of about `size`."""
    factor, unit = prefixed(units, size)
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{round(value / factor, 9) + 0:.10g}".replace("-", "−")))
    axis.set_label_text(f"{name} ({unit})".strip(" "), parse_math=False)


def label_time(axis: Axis, times: Array) -> None:
    label_axis(axis, "Time", "s", largest(times))


def written(value: float, units: str) -> str:
    """Return a value in SI units as text with a suitable prefix, such as "3 km"."""
    factor, unit = prefixed(units, abs(value))
    return f"{value / factor:.{4 if units == 's' else 7}g} {unit}".replace("-", "−")


def largest(values: Array) -> float:
    """Return the largest finite absolute value. A run that blew up leaves values that are not finite."""
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def robust_limit(values: Array) -> float:
    """Return an absolute value that only the few points around a source exceed.

    It is the 99.5th percentile over the points that the waves have reached.
    """
    sizes = np.abs(values[np.isfinite(values)])
    moving = sizes[sizes > 1e-4 * sizes.max(initial=0)]
    return float(np.percentile(moving, 99.5)) if len(moving) else 0.0


def choose(what: str, asked: str | None, known: Collection[str], holder: str, default: str | None = None) -> str:
    """Return `asked`, and refuse it if it is not `known`. If nothing is asked, return `default` or else the first."""
    if asked is None:
        return default if default and default in known else next(iter(known))
    if asked not in known:
        raise InputError(f"{holder} has no {what} {asked!r}; it has: {', '.join(known)}")
    return asked


def spread(count: int, max_count: int) -> Array:
    """Return at most `max_count` indices below `count`, spread evenly from the first to the last."""
    return np.linspace(0, count - 1, min(count, max_count)).round().astype(int)


def count_shown(shown: int, count: int, noun: str) -> str:
    """Return a count as text, such as "8 of 20 receivers", or "20 receivers" if all are shown."""
    total = counted(count, noun)
    return f"{shown:,} of {total}" if shown < count else total
