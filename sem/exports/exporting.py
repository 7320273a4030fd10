"""Export a result: choose the format and the time axis, and put the files in place."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from sem.errors import InputError
from sem.exports import miniseed, sac, segy, text
from sem.exports.naming import numbered_names
from sem.exports.record import Record, Tell, read_record, resampled_axis
from sem.output.dates import OriginTime
from sem.output.gradient import Gradient
from sem.output.loading import load
from sem.output.opening import expanded
from sem.output.result import Result, warn
from sem.output.staging import check_replaceable, staged
from sem.signal.resampling import highest_kept

KEY = "receivers.csv"


@dataclass(frozen=True)
class Format:
    """A trace format's writer, its file suffixes and what it can hold."""

    write: Callable[[Record, Path], None]
    suffixes: tuple[str, ...]
    is_folder: bool = False
    has_dates: bool = True
    has_names: bool = True
    earlier_start: Callable[[float], float] = lambda start: start
    """This function returns the latest start time, in s, that the format can hold and that is not after the given one.
    """


FORMATS = {
    "mseed": Format(miniseed.write, (".mseed", ".miniseed", ".ms")),
    "sac": Format(sac.write, (".sac",), is_folder=True),
    "segy": Format(segy.write, (".segy", ".sgy"), has_names=False, earlier_start=segy.earlier_start),
    "csv": Format(text.write_csv, (".csv",)),
    "specfem": Format(text.write_specfem, (".specfem",), is_folder=True, has_dates=False),
}


def export(
    result: Result | Gradient | str | Path,
    target: str | Path,
    *,
    format: str | None = None,
    quantity: str | None = None,
    components: str | None = None,
    interval: float | None = None,
    origin_time: OriginTime = None,
    number_stations: bool = False,
    overwrite: bool = False,
    tell: Tell = warn,
) -> list[Path]:
    """Write a result's traces as mseed, sac, segy, csv or specfem, and return the files.

    `target` is a folder for sac and specfem, and its suffix gives the format by default. `interval` resamples, in s.
    `components` "rtz" rotates to radial and transverse. `origin_time` replaces the result's date of time zero.
    `number_stations` replaces the names with numbers and writes a key.
    `tell` is given each thing that the user should know about the files; by default those are warnings.
    Of a gradient, it writes the kernels to a `.vtkhdf` file for ParaView.
    """
    target = Path(expanded(target))
    result = load(result) if isinstance(result, str | Path) else result
    if isinstance(result, Gradient):
        from sem.exports.kernels import export_kernels  # it needs the solver's modules, which traces do not

        if number_stations or any(
            option is not None for option in (format, quantity, components, interval, origin_time)
        ):
            raise InputError("a gradient holds no traces, so it takes only --output, a .vtkhdf file, and --overwrite")
        return [export_kernels(result, target, overwrite)]
    chosen = _choose_format(format, target)
    if origin_time is not None and not chosen.has_dates:
        raise InputError(f"{target}: this format holds seconds from time zero and no dates; leave out --origin-time")
    notes: list[str] = []  # they describe the files, so they are held back until the export has succeeded
    record = read_record(result, quantity, components, origin_time, notes.append)
    if interval is not None:
        record = _resampled(record, float(interval), chosen)
    if number_stations:
        record = replace(record, names=numbered_names(len(record.names)))

    folder, name, key = (target, "", KEY) if chosen.is_folder else (target.parent, target.name, f"{target.name}.{KEY}")
    if not chosen.is_folder:
        if not os.path.lexists(folder):
            raise InputError(f"{target}: the folder {folder} does not exist")
        check_replaceable([target], record.result.path, overwrite)  # before the work, not only after it
    written: list[Path] = []
    with staged(folder, written, record.result.path, overwrite) as stage:
        chosen.write(record, stage / name)
        if number_stations or not chosen.has_names:
            text.write_key(record, stage / key)
            notes.append(f"The receivers are numbered; {folder / key} gives their names and positions.")
    for note in notes:
        tell(note)
    return written


def _choose_format(name: str | None, target: Path) -> Format:
    choices = ", ".join(FORMATS)
    if name is None:
        for candidate in FORMATS.values():
            if target.suffix.lower() in candidate.suffixes:
                return candidate
        raise InputError(f"{target}: its suffix names no format; give --format, one of {choices}")
    if name.lower() not in FORMATS:
        raise InputError(f"there is no format {name!r}; --format takes one of {choices}")
    return FORMATS[name.lower()]


def _resampled(record: Record, interval: float, chosen: Format) -> Record:
    axis = resampled_axis(record, interval, chosen.earlier_start)
    if axis != record.axis:
        record.tell(
            f"Resampled from {record.axis.interval:g} s to {interval:g} s, starting at {axis.start:.12g} s. "
            f"Frequencies up to {highest_kept(interval, record.axis.interval):.4g} Hz are kept."
        )
    return replace(record, axis=axis)
