"""Write traces as CSV or as SPECFEM's text files, with enough digits to give every sample back exactly."""

import csv
from pathlib import Path

import numpy as np

from sem.arrays import Array
from sem.exports.naming import check_file_names, spreadsheet_text
from sem.exports.record import Record
from sem.output.dates import date_text
from sem.output.layout import MEASURE_UNITS, axis_names
from sem.output.seed import band_code, channel_codes

_SPECFEM_SUFFIXES = {"displacement": "semd", "velocity": "semv", "acceleration": "sema", "pressure": "semp"}
_SPECFEM_SUFFIXES |= {"axial_strain": "sems", "axial_strain_rate": "semr"}  # these two are our own


def write_csv(record: Record, path: Path) -> None:
    """Write one table, with a column of times and a column for each component of each receiver."""
    # A heading starts with the component, so no name can make a formula of it.
    components, units = record.components, record.units
    headings = [f"{component} at {name} ({units})" for name in record.names for component in components]
    since = f" since {date_text(record.known_origin)}" if record.known_origin else ""
    columns = np.concatenate(list(record.receivers()))
    row = "%r" + f",{_number_format(columns)}" * len(columns) + "\n"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow([f"time (s{since})", *headings])
        for time, values in zip(record.times.tolist(), columns.T, strict=True):
            file.write(row % (time, *values.tolist()))


def write_specfem(record: Record, folder: Path) -> None:
    """Write a file of two columns, time and value, for each component of each receiver."""
    if record.quantity not in _SPECFEM_SUFFIXES:
        available = ", ".join(_SPECFEM_SUFFIXES)
        raise record.error(f"SPECFEM's traces hold {available}, not {record.quantity}; export it to CSV")
    check_file_names(record)
    suffixes = [f"{channel}.{_SPECFEM_SUFFIXES[record.quantity]}" for channel in _specfem_channels(record)]
    lines = ""
    for name, traces in zip(record.names, record.receivers(), strict=True):
        # All files have the same times, so those become text only once.
        lines = lines or "".join(f"{time!r} {_number_format(traces)}\n" for time in record.times.tolist())
        for suffix, samples in zip(suffixes, traces, strict=True):
            (folder / f"{name}.{suffix}").write_text(lines % tuple(samples.tolist()), encoding="ascii")


def write_key(record: Record, path: Path) -> None:
    """Write a CSV table that says which receiver each number stands for, and where that receiver is."""
    result = record.result
    axes = [f"{axis} (m)" for axis in axis_names(result.dimension)]
    measures = result.measures
    axes += [f"{name} ({MEASURE_UNITS[name]})" for name in measures]
    numbers = np.column_stack([result.positions, *measures.values()])
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        table.writerow(["number", "exported as", "name", *axes])
        for index, names in enumerate(zip(record.names, result.names, strict=True)):
            table.writerow([index + 1, *map(spreadsheet_text, names), *numbers[index].tolist()])


def _specfem_channels(record: Record) -> list[str]:
    result = record.result
    step = result.attributes["time_step"]
    if result.noun == "channel" or (result.crs and record.quantity != "pressure"):
        return channel_codes(record.quantity, record.components, step)
    if result.dimension == 3:
        return [f"{band_code(step)}X{component.upper()}" for component in record.components]
    return ["PRE" if component == "p" else f"BX{component.upper()}" for component in record.components]


def _number_format(values: Array) -> str:
    return "%.9g" if values.dtype == np.float32 else "%.17g"
