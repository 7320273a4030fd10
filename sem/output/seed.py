"""Give traces their SEED codes, and convert them to ObsPy's objects."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from sem.arrays import Array
from sem.errors import InputError
from sem.output.layout import FIBRE_QUANTITIES

ORIENTATIONS = {"x": "E", "y": "N", "z": "Z", "xx": "1", "yy": "2", "zz": "3", "yz": "4", "xz": "5", "xy": "6"}
ORIENTATIONS |= {"r": "R", "t": "T", "p": "H", "axial": "F"}  # H for a hydrophone, F for a fibre
INSTRUMENTS = {"pressure": "D", "rotation": "J", "strain": "S", **dict.fromkeys(FIBRE_QUANTITIES, "S")}


class SeedCodes(NamedTuple):
    network: str
    station: str
    location: str = ""


def split_name(name: str) -> SeedCodes:
    """Split a name of the form NET.STA or NET.STA.LOC into its codes. Any other name is a bare station code."""
    parts = name.split(".")
    return SeedCodes(*parts) if len(parts) in (2, 3) and parts[1] else SeedCodes("", name)


def band_code(interval: float) -> str:
    """Return the first letter of a channel code for a sample interval in s, as SPECFEM3D chooses it."""
    bands = {"M": 0.1, "B": 0.0125, "H": 0.004, "C": 0.001, "F": 0}
    return "L" if interval >= 1 else next(code for code, shortest in bands.items() if interval > shortest)


def channel_codes(quantity: str, components: list[str], interval: float) -> list[str]:
    """Return each component's channel code, for a sample interval in s."""
    prefix = band_code(interval) + INSTRUMENTS.get(quantity, "X")
    return [prefix + ORIENTATIONS[component] for component in components]


def require_obspy(purpose: str, instead: str = "The csv and specfem formats work without it.") -> Any:
    """Return the ObsPy module, or raise an `InputError` that says how to install it."""
    try:
        import obspy
    except ImportError as error:
        cause = f'{purpose} needs ObsPy ({error}). Install it, as with the extra "[obspy]" or pip install obspy.'
        raise InputError(f"{cause} {instead}") from None
    return obspy


def obspy_traces(
    names: list[str], channels: list[str], samples: Iterable[Array], start: Any, interval: float
) -> Iterator[list[Any]]:
    """Yield a list of ObsPy traces for each receiver's `samples` [component, sample]. `start` is a `UTCDateTime`."""
    from obspy import Trace

    for name, traces in zip(names, samples, strict=True):
        header = {**split_name(name)._asdict(), "delta": interval, "starttime": start}
        yield [Trace(trace, {**header, "channel": code}) for code, trace in zip(channels, traces, strict=True)]
