"""Provide `sem.plot`, which draws the chosen kind of picture of a result, a gradient or a configuration."""

import inspect
import math
from collections.abc import Callable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from sem.config.loading import is_config_file, load_config
from sem.config.schema import Config
from sem.errors import InputError
from sem.output.gradient import Gradient
from sem.output.loading import load
from sem.output.opening import expanded, is_gradient
from sem.output.result import Result
from sem.plots import curves, fields, kernel, model, saving, section
from sem.plots.fields import Film
from sem.plots.style import choose

Source = Result | Gradient | Config | Mapping[str, Any] | str | Path

KINDS: dict[str, Callable[..., Figure | Film]] = {
    "seismograms": curves.seismograms,
    "section": section.section,
    "spectra": curves.spectra,
    "snapshot": fields.snapshot,
    "animation": fields.animation,
    "peak": fields.peak,
    "energy": curves.energy,
    "model": model.model,
    "kernel": kernel.kernel,
}
RANGES = {"dpi": (20, 1200), "limit": (0, math.inf), "time": (-math.inf, math.inf)}


def plot(
    source: Source,
    kind: str | None = None,
    *,
    output: str | Path | None = None,
    dpi: float | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Figure:
    """Draw a result, a gradient or the model of a configuration, and save it if `output` is given.

    The kinds are seismograms, section, spectra, snapshot, animation, peak, energy, model and kernel. The options are
    those of `sem plot`. The figure's data are in SI units, whatever prefix its labels show.
    A picture that sem did not draw is replaced only with `overwrite`.
    """
    kind = choose_kind(source, kind)
    options = {name: value for name, value in options.items() if value is not None}
    if isinstance(source, str | Path) and not _is_config(source):
        source = load(source)  # first, since the options of a file that is missing would only mislead
    _check_options(kind, options, dpi)
    path = None if output is None else Path(expanded(output))
    if path:
        saving.check_target(path, kind == "animation", overwrite)
    elif kind == "animation":
        raise InputError("an animation is written to a file, so give output a name that ends in .gif")
    picture = KINDS[kind](_open(source, kind), **options)
    if path:
        saving.save(picture, path, dpi)
    return picture.figure if isinstance(picture, Film) else picture


def choose_kind(source: Source, kind: str | None) -> str:
    """Return the kind of plot that was asked for, once checked, or else the default for this source."""
    gradient = is_gradient(source) if isinstance(source, str | Path) else isinstance(source, Gradient)
    default = "kernel" if gradient else "model" if _is_config(source) else "seismograms"
    kind = choose("kind", kind, KINDS, "sem plot", default)
    if gradient and kind != "kernel":
        raise InputError(f"a gradient can be plotted only as kernel; for {kind}, give the result of a run")
    return kind


def default_output(source: Path, kind: str) -> Path:
    return source.parent / f"{source.stem}.{kind}.{'gif' if kind == 'animation' else 'png'}"


def _is_config(source: Source) -> bool:
    if isinstance(source, str | Path):
        return is_config_file(source)
    return not isinstance(source, Result | Gradient)


def _open(source: Source, kind: str) -> Result | Gradient | Config:
    if kind == "kernel" and not isinstance(source, Gradient):
        raise InputError("only a gradient has a kernel; give the file that `sem gradient` wrote")
    if isinstance(source, Result | Gradient):
        return source
    if kind != "model":
        raise InputError(f"a configuration can be plotted only as model; for {kind}, run it and give the result")
    return load_config(source)


def _check_options(kind: str, options: dict[str, Any], dpi: float | None) -> None:
    known = list(inspect.signature(KINDS[kind]).parameters)[1:]
    for name in options:
        if name not in known:
            raise InputError(
                f"{kind} takes no option {name!r}; it takes: {', '.join([*known, 'output', 'dpi', 'overwrite'])}"
            )
    for name, (low, high) in RANGES.items():
        value = (options | {"dpi": dpi}).get(name)
        if value is not None and not (isinstance(value, Real) and low < float(value) < high):
            bounds = f" above {low}" if math.isfinite(low) else ""
            if math.isfinite(high):
                bounds += f" and below {high}"
            raise InputError(f"{name} must be a finite number{bounds}; found {value!r}")
