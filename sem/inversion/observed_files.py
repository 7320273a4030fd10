"""ObsPy traces as observations: those of a Stream, and those read from files of miniSEED and SAC."""

import glob
import io
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, NamedTuple

from sem.errors import InputError
from sem.exports.exporting import KEY
from sem.input_files import naming, reading
from sem.io.acquisition.export_keys import read_export_key
from sem.io.acquisition.orientations import ChannelEpoch, inventory_epochs
from sem.output.seed import require_obspy

# ObsPy's own detection would also try to unpickle a file.
_FORMATS: dict[str, dict[str, Any]] = {"SAC": {"round_sampling_interval": False}, "MSEED": {}}


class Seismograms(NamedTuple):
    """The ObsPy traces of one shot, with what their files or their stream say about them."""

    label: str
    traces: list[Any]
    files: list[str]
    """The name, for messages, of the file or stream that each trace came from."""
    names: dict[str, str]
    """The receiver's name for each station that an export has numbered."""
    notes: list[str]
    epochs: Sequence[ChannelEpoch] = ()
    """The channels of an inventory that is attached to the stream."""
    is_polarity_reversed: bool = False
    """Whether SEG-Y's binary header says that upward motion and compression are negative numbers."""


class Entry(NamedTuple):
    """One ObsPy trace, with the name that messages use for its file or stream."""

    trace: Any
    file: str

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.file}: {cause}")


def trace_header(stats: Any) -> Any:
    """Return the header of a trace from SEG-Y or Seismic Unix, or else None."""
    return (stats.get("segy") or stats.get("su") or {}).get("trace_header")


def processing_steps(stats: Any, *methods: str) -> list[str]:
    """Return ObsPy's records of calls to these methods of a trace, in order and with their arguments."""
    return [step for step in stats.get("processing", ()) if any(f" {method}(" in step for method in methods)]


def from_stream(stream: Any, label: str) -> Seismograms:
    inventory = getattr(stream, "inventory", None) or []
    if not isinstance(getattr(inventory, "networks", inventory), list):
        raise InputError(f"{label}: its `inventory` must be an ObsPy Inventory, as obspy.read_inventory gives")
    file_header = getattr(stream, "stats", {}).get("binary_file_header", {})
    is_reversed = file_header.get("impulse_signal_polarity") == 1
    traces = stream.traces
    return Seismograms(label, traces, [label] * len(traces), {}, [], inventory_epochs(inventory), is_reversed)


def find_files(path: Path) -> list[Path]:
    """Return the file at `path`, the files in that folder, or those that match it as a pattern."""
    if path.is_file():
        return [path]
    pattern = str(Path(glob.escape(str(path)), "*") if path.is_dir() else path)
    matches = map(Path, sorted(glob.glob(pattern)))  # noqa: PTH207 (Path.glob takes no absolute pattern)
    return [file for file in matches if file.is_file() and not file.name.endswith(KEY)]


def read_seismograms(path: Path) -> Seismograms:
    require_obspy(f"{path} is not HDF5, and reading it as miniSEED or SAC", "A result of sem needs none.")
    read = Seismograms(str(path), [], [], {}, [])
    files = find_files(path)
    for file in files:
        traces = _read(file, read.notes)
        read.traces.extend(traces)
        read.files.extend([str(file)] * len(traces))
    for key in {key_file for file in files for key_file in (file.with_name(KEY), file.with_name(f"{file.name}.{KEY}"))}:
        if key.is_file():
            read.names.update(read_export_key(key))
    return read


@cache
def _reader(name: str) -> Callable[..., Any]:
    """Return the reader that `obspy.read` would call. That looks it up each time, which is slower than a SAC file."""
    return entry_points(group=f"obspy.plugin.waveform.{name}")["readFormat"].load()


def _read(file: Path, notes: list[str]) -> list[Any]:
    with naming(file), reading():
        content = file.read_bytes()  # given a name, ObsPy might take it for a URL or a pattern
    for name, options in _FORMATS.items():
        # ObsPy's readers fail with errors of every kind.
        with suppress(Exception), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            traces = list(_reader(name)(io.BytesIO(content), **options))
            if not traces:
                continue
            complaints = (str(warning.message) for warning in caught if issubclass(warning.category, UserWarning))
            notes += [f"ObsPy says of {file}: {' '.join(text.split())}" for text in complaints][:1]
            return traces
    raise InputError(
        f"{file}: this is no result of sem, miniSEED or SAC, or it is damaged. "
        "In Python, read other formats with ObsPy and give the Stream."
    )
