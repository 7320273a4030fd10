"""Observations that are ObsPy traces: which receiver each belongs to, and how they make up its components."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from sem.arrays import Array
from sem.inversion.observed_checks import check_positions, note_extras, refuse_missing
from sem.inversion.observed_directions import Channels, Sensors, duplicate_channels, refuse_oriented_gauges
from sem.inversion.observed_files import Entry, Seismograms
from sem.inversion.observed_samples import Samples
from sem.inversion.observed_times import sample_interval, start_time
from sem.inversion.observed_units import check_polarity, other_quantity, scale_of
from sem.inversion.selection import TraceSelection
from sem.output.layout import is_scalar
from sem.output.orientation import AS_RECORDED
from sem.output.seed import ORIENTATIONS, SeedCodes, split_name
from sem.text import listed

_SEAM = 0.01  # of a sample


class _Piece(NamedTuple):
    """An unbroken run of samples, from the time `start` and every `interval` s."""

    start: float
    interval: float
    values: Array

    @property
    def end(self) -> float:
        return self.start + self.interval * (len(self.values) - 1)


def from_seismograms(data: Seismograms, selection: TraceSelection) -> Samples:
    """Match ObsPy traces to the receivers, and bring them to the synthetic record's components, units and times."""
    for sentence in data.notes:
        selection.note(sentence)
    stations = _by_receiver(data, selection)
    samples = Samples(selection, data.label)
    is_vector = set(selection.recorded) <= set(AS_RECORDED)
    sensors = None if is_scalar(selection.quantity) else Sensors(selection, data.epochs)
    reoriented = []
    # Traces on the same times are resampled together.
    groups: dict[tuple[float, float, int], list[tuple[int, int, Array]]] = defaultdict(list)
    for row, name in enumerate(selection.names):
        needed = {
            column: component for column, component in enumerate(selection.components) if selection.needed[row, column]
        }
        if sensors and is_vector:
            channels = Channels(stations[name], row, selection, sensors)
            pieces = _vector_pieces(channels, needed, row, selection, data)
            if channels.is_reoriented:
                reoriented.append(name)
        else:
            pieces = {
                column: _joined(_named_channel(stations[name], component, name, sensors), row, selection, data)
                for column, component in needed.items()
            }
        for column, piece in pieces.items():
            groups[piece.start, piece.interval, len(piece.values)].append((row, column, piece.values))
    if reoriented:
        selection.note(
            f"{data.label} was rotated from the sensors' orientations to east, north and up at {listed(reoriented)}."
        )
    for (start, interval, _), members in groups.items():
        rows, columns, traces = map(np.array, zip(*members, strict=True))
        samples.add(rows, columns, traces, start, interval)
    _check_places(stations, selection, data.label)
    return samples.finish()


def _by_receiver(data: Seismograms, selection: TraceSelection) -> dict[str, list[Entry]]:
    """Return the traces of the misfit's quantity by receiver name, and refuse if a receiver in use has none."""
    by_codes = {split_name(name): name for name in selection.all_names}
    stations: dict[str, list[Entry]] = defaultdict(list)
    others: dict[str, tuple[Entry, str]] = {}
    for entry in map(Entry, data.traces, data.files):
        stats = entry.trace.stats
        full = SeedCodes(stats.network, stats.station, stats.location)
        matches = (by_codes.get(codes) for codes in (full, SeedCodes(*full[:2]), SeedCodes("", full.station)))
        spelt = ".".join(filter(None, full))
        name = data.names.get(spelt) or next(filter(None, matches), spelt)
        if other := other_quantity(stats, selection.quantity):
            others[name] = entry, other
        else:
            stations[name].append(entry)
    missing = [name for name in selection.names if name not in stations]
    for entry, other in (others[name] for name in missing if name in others):
        raise entry.error(f"{entry.trace.id} holds {other}, but the misfit's quantity is {selection.quantity}")
    refuse_missing(selection, data.label, missing, list(stations))
    note_extras(selection, data.label, stations)
    return stations


def _named_channel(entries: list[Entry], component: str, name: str, sensors: Sensors | None) -> list[Entry]:
    """Return the traces of a component of strain, or of a scalar, which has no `sensors` and may have any code."""
    ending = ORIENTATIONS[component] if sensors else ""
    matching = [entry for entry in entries if entry.trace.stats.channel.endswith(ending)]
    if not matching:
        present = listed(sorted({entry.trace.stats.channel for entry in entries}))
        raise entries[0].error(
            f"{name} has no component {component}, whose channel ends in {ending}; it has {present}. "
            "Choose the misfit's `components`."
        )
    if len(codes := {entry.trace.id for entry in matching}) > 1:
        raise duplicate_channels(matching[0], codes, name)
    if sensors:
        refuse_oriented_gauges(matching[0], sensors)
    return matching


def _vector_pieces(
    channels: Channels, needed: dict[int, str], row: int, selection: TraceSelection, data: Seismograms
) -> dict[int, _Piece]:
    """Return the `needed` components by their columns, each as a weighted sum of channels."""
    weights = {column: channels.weights(component) for column, component in needed.items()}
    codes = dict.fromkeys(code for factors in weights.values() for code in factors)
    recorded = {code: _joined(channels.entries[code], row, selection, data) for code in codes}
    pieces = {}
    for column, factors in weights.items():
        if (total := _weighted_sum([recorded[code] for code in factors], list(factors.values()))) is None:
            raise channels.entries[next(iter(factors))][0].error(
                f"{' and '.join(factors)} are not sampled at the same times, so they cannot be rotated; "
                "interpolate them to common times first"
            )
        pieces[column] = total
    return pieces


def _weighted_sum(pieces: list[_Piece], factors: list[float]) -> _Piece | None:
    """Sum the pieces over the samples that they all share. Return None if they share fewer than two."""
    if factors == [1]:
        return pieces[0]
    start = max(piece.start for piece in pieces)
    interval = pieces[0].interval
    tails = []
    for piece in pieces:
        skipped = (start - piece.start) / interval
        if piece.interval != interval or abs(skipped - round(skipped)) > _SEAM:
            return None
        tails.append(piece.values[round(skipped) :])
    if (count := min(map(len, tails))) < 2:
        return None
    return _Piece(start, interval, np.dot(factors, [tail[:count] for tail in tails]))


def _joined(entries: list[Entry], row: int, selection: TraceSelection, data: Seismograms) -> _Piece:
    """Return one channel's unbroken run of samples around the receiver's windows. Breaks outside them do no harm."""
    entry = entries[0]
    name = entry.trace.id
    if data.is_polarity_reversed:
        check_polarity(entry, selection)
    low, high = selection.earliest[row], selection.latest[row]
    pieces = sorted((_piece(segment, selection, data.label) for segment in entries), key=lambda piece: piece.start)
    runs = pieces[:1]
    for piece in pieces[1:]:
        last = runs[-1]
        if piece.interval == last.interval and abs((piece.start - last.end) / last.interval - 1) <= _SEAM:
            runs[-1] = last._replace(values=np.concatenate([last.values, piece.values]))
        else:
            runs.append(piece)
    piece, *later = [run for run in runs if run.end >= low and run.start <= high] or runs[:1]
    for other in later:
        if other.start <= piece.end:
            until = min(piece.end, other.end)
            raise entry.error(f"{name} has a duplicate or an overlap, from {other.start:.6g} to {until:.6g} s")
        if other.interval != piece.interval:
            raise entry.error(f"{name} changes its sample interval at {other.start:.6g} s")
        raise entry.error(f"{name} has a gap from {piece.end:.6g} to {other.start:.6g} s")

    bad = np.flatnonzero(~np.isfinite(piece.values))
    times = piece.start + piece.interval * bad
    if len(inside := times[(times >= low) & (times <= high)]):
        raise entry.error(
            f"{name} has a gap: samples from {inside[0]:.6g} to {inside[-1]:.6g} s are masked or not finite numbers"
        )
    first = bad[times < low].max(initial=-1) + 1
    stop = bad[times > high].min(initial=len(piece.values))
    if stop - first < 2:
        raise entry.error(f"{name} has fewer than two samples")
    return _Piece(piece.start + first * piece.interval, piece.interval, piece.values[first:stop])


def _piece(entry: Entry, selection: TraceSelection, label: str) -> _Piece:
    interval = sample_interval(entry)
    values = scale_of(entry, selection) * np.ma.filled(entry.trace.data, np.nan).astype(np.float64)
    return _Piece(start_time(entry, selection, label), interval, values)


def _check_places(stations: dict[str, list[Entry]], selection: TraceSelection, label: str) -> None:
    """Check the stations' positions where the headers give them in the mesh's coordinates, as only our exports do."""
    dimension = selection.layout.config.dimension
    stated: list[tuple[Any, ...]] = []
    for row, name in enumerate(selection.names):
        entry = stations[name][0]
        ours, sac = entry.trace.stats.get("sem", {}), entry.trace.stats.get("sac", {})
        if "position" in ours:
            if len(ours["position"]) != dimension:
                raise entry.error(f"{name} is of a {len(ours['position'])}-D run, and this one is {dimension}-D")
            stated.append((row, ours["position"], ours["source_positions"][0]))
        elif sac.get("kuser0", "").strip() == selection.units and all(f"user{at}" in sac for at in range(6)):
            points = np.array([sac[f"user{at}"] for at in range(6)], np.float64).reshape(2, 3)
            stated.append((row, *points[:, :: 1 if dimension == 3 else 2]))
    if stated:
        check_positions(selection, label, *map(np.array, zip(*stated, strict=True)))
