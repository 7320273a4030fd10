"""Summarise what a result holds."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sem.errors import InputError
from sem.output.dates import date_text
from sem.output.gradient import Gradient
from sem.output.gradient_summary import GradientSummary, summarise_gradient
from sem.output.layout import FIBRE_QUANTITIES, PEAK_MEASURES, QUANTITIES
from sem.output.loading import load
from sem.output.opening import peek
from sem.output.projection import projection_name
from sem.output.result import Result
from sem.output.summary_text import file_text, filled_rows, mesh_text
from sem.text import counted, duration, listed, rough_percent, span

VALUES_PER_BLOCK = 2**24


@dataclass(frozen=True)
class Peak:
    """The largest absolute value in any component of a quantity's traces, with its receiver and its time in s."""

    value: float
    units: str
    receiver: str
    component: str
    time: float


@dataclass(frozen=True)
class SeriesSummary:
    path: str
    snapshots: int | None
    """This many snapshots are written. It is None if the file is missing or cannot be read."""


@dataclass(frozen=True)
class FibreSummary:
    channels: int
    distances: list[float]
    """These are the distances of the first and the last DAS channel along the fibre, in m."""
    gauge_length: float

    def __str__(self) -> str:
        along = span(*self.distances, digits=6)
        return (
            f"{counted(self.channels, 'channel')} at {along} m along it, with a gauge length of {self.gauge_length:g} m"
        )


@dataclass(frozen=True)
class Summary:
    path: str | None
    bytes: int | None
    status: str
    unfinished: str | None
    attributes: dict[str, Any]
    levels: int
    origin_time: str | None
    projection: str | None
    sources: list[list[float]]
    receivers: dict[str, list[float]]
    dropped_receivers: list[str]
    fibres: dict[str, FibreSummary]
    media: dict[str, list[str]] | None
    """The keys "sources" and "receivers" list the medium of each point. It is None for a model without a fluid."""
    samples: int
    planned_samples: int
    interval: float
    span: list[float] | None
    dispersion_corrected: bool
    quantities: dict[str, Peak | None]
    energy: dict[str, float] | None
    """This holds the number of samples, and the largest and the last total energy in J (J/m in 2-D)."""
    peak_motion: dict[str, float] | None
    """This holds the largest PGD, PGV and PGA of the whole vector anywhere on the surface, in SI units."""
    snapshots: dict[str, SeriesSummary]

    def __str__(self) -> str:
        facts = self.attributes
        dropped = self.dropped_receivers
        times = f", from {self.span[0]:.6g} to {self.span[1]:.6g} s" if self.span else ""
        spent = f"{duration(facts['setup_seconds'])} of set-up"
        if self.status == "complete":
            spent += f", {duration(facts['loop_seconds'])} of steps"
        ranks = facts.get("ranks", 1)
        on_ranks = f", {ranks} ranks" if ranks > 1 else ""
        levels = f" on {self.levels} levels" if self.levels > 1 else ""
        waves = " for SH waves" if facts.get("polarization") == "sh" else ""
        layer_elements = facts.get("layer_elements")
        layer = f"\n{counted(layer_elements, 'element')} in the absorbing layer" if layer_elements else ""
        sources = f"{len(self.sources):,}"
        receivers = f"{len(self.receivers):,}: {listed(list(self.receivers))}" if self.receivers else "none"
        if self.media:
            sources += _by_medium([f"sources[{index}]" for index in range(len(self.sources))], self.media["sources"])
            receivers += _by_medium(list(self.receivers), self.media["receivers"])
        rows = [
            ("file", file_text(self.path, self.bytes)),
            ("status", self.status + (f"\n{self.unfinished}" if self.unfinished else "")),
            ("mesh", f"{mesh_text(facts)}{waves}, resolving {facts['resolved_frequency']:.3g} Hz{layer}"),
            ("error", _error_text(facts)),
            ("device", f"{facts['device']} ({facts['device_name']}){on_ranks}"),
            ("solver", f"sem {facts['version']}, {facts['precision']}, {facts['assembly']} assembly"),
            ("time", f"{counted(facts['steps'], 'step')} of {facts['time_step']:g} s{levels}; {spent}"),
            ("origin time", self.origin_time or ""),
            ("projection", self.projection or ""),
            ("sources", sources),
            ("receivers", receivers),
            ("dropped", f"{len(dropped):,} outside the mesh: {listed(dropped)}" if dropped else ""),
            *(("fibre", f"{name}, {fibre}") for name, fibre in self.fibres.items()),
        ]
        if self.receivers or self.fibres:
            corrected = "corrected" if self.dispersion_corrected else "not corrected"
            lines = [f"{counted(self.samples, 'sample')} every {self.interval:g} s{times}, {corrected} for dispersion"]
            rows.append(("traces", "\n".join([*lines, *(_peak_text(*entry) for entry in self.quantities.items())])))
        if self.energy:
            units = "J" if facts["dimension"] == 3 else "J/m"
            totals = f"at most {self.energy['largest']:.4g} {units}, last {self.energy['last']:.4g} {units}"
            rows.append(("energy", f"{counted(int(self.energy['samples']), 'sample')}; {totals}"))
        if self.peak_motion:
            peaks = (f"{name} {value:.4g} {QUANTITIES[name].units}" for name, value in self.peak_motion.items())
            rows.append(("peak motion", ", ".join(peaks)))
        for name, series in self.snapshots.items():
            contents = "missing or unreadable:" if series.snapshots is None else f"{series.snapshots:,} in"
            rows.append(("snapshots", f"{name}, {contents} {series.path}"))
        return filled_rows(rows)


def inspect(result: str | Path | Result | Gradient) -> Summary | GradientSummary:
    """Summarise a result, finished or not, or a gradient."""
    result = load(result) if isinstance(result, str | Path) else result
    if isinstance(result, Gradient):
        return summarise_gradient(result)
    quantities = result.all_quantities if result.names else result.view().quantities
    energy, peaks = None, None
    if (series := result.energy) and len(series.time):
        total = series.kinetic + series.potential
        energy = {"samples": len(total), "largest": float(total.max()), "last": float(total[-1])}
    if motion := result.peak_motion:
        peaks = {name: float(values[PEAK_MEASURES.index("whole")].max()) for name, values in motion.values.items()}
    return Summary(
        path=str(result.path) if result.path else None,
        bytes=result.path.stat().st_size if result.path else None,
        status=result.status,
        unfinished=result.unfinished,
        attributes=result.attributes,
        levels=int(result.time_levels.max()) + 1,
        origin_time=date_text(result.origin_time) if result.origin_time else None,
        projection=projection_name(result.crs) if result.crs else None,
        sources=result.source_positions.tolist(),
        receivers=dict(zip(result.names, result.positions.tolist(), strict=True)),
        dropped_receivers=result.dropped_receivers,
        fibres=_fibres(result.view(FIBRE_QUANTITIES[0])),
        media={"sources": result.source_media, "receivers": result.media} if _has_fluid(result) else None,
        samples=len(result.time),
        planned_samples=result.planned_samples,
        interval=result.interval,
        span=result.time[[0, -1]].tolist() if len(result.time) else None,
        dispersion_corrected=result.dispersion_corrected,
        quantities={name: _peak(result.view(name), name) for name in quantities},
        energy=energy,
        peak_motion=peaks,
        snapshots={name: SeriesSummary(str(path), _snapshot_count(path)) for name, path in result.snapshots.items()},
    )


def _error_text(facts: dict[str, Any]) -> str:
    return f"estimated at {rough_percent(facts['estimated_error'])} at worst" if "estimated_error" in facts else ""


def closing_line(result: Result) -> str:
    """Return the line that reports a finished run's files and how long it took."""
    facts = result.attributes
    nanoseconds = 1e9 * facts["loop_seconds"] / (facts["elements"] * facts["steps"])
    files = ", ".join([str(result.path), *(path.name for path in result.snapshots.values())])
    return (
        f"Wrote {files} after {duration(facts['setup_seconds'])} of set-up and {duration(facts['loop_seconds'])} "
        f"of steps ({nanoseconds:,.{2 if nanoseconds < 100 else 0}f} ns per element and step)."
        + (f" The error is {error}." if (error := _error_text(facts)) else "")
    )


def _fibres(channels: Result) -> dict[str, FibreSummary]:
    if channels.distance is None or channels.gauge_length is None:
        return {}
    return {
        name: FibreSummary(
            rows.stop - rows.start, channels.distance[rows][[0, -1]].tolist(), float(channels.gauge_length[rows.start])
        )
        for name, rows in channels.fibres.items()
    }


def _has_fluid(result: Result) -> bool:
    if "fluid" in result.media or "fluid" in result.source_media:
        return True
    with suppress(InputError):  # a result is summarised even if this version refuses its configuration
        return any(material.fluid for material in result.config.materials)
    return False


def _by_medium(names: list[str], media: list[str]) -> str:
    """Return the further lines of text that say which of the named points lie in each medium."""
    groups: dict[str, list[str]] = {}
    for name, medium in zip(names, media, strict=True):
        groups.setdefault(medium, []).append(name)
    if len(groups) == 1:
        return f"\nall in the {media[0]}" if len(names) > 1 else f"\nin the {media[0]}"
    return "".join(f"\n{len(group):,} in the {medium}: {listed(group)}" for medium, group in sorted(groups.items()))


def _peak(result: Result, quantity: str) -> Peak | None:
    if not len(result.time):
        return None
    peaks = []
    components = result.components(quantity)
    block_size = max(1, VALUES_PER_BLOCK // (len(components) * len(result.time)))
    for start in range(0, len(result.names), block_size):
        amplitudes = np.abs(result.traces(quantity, slice(start, start + block_size)))
        receiver, component, sample = at = np.unravel_index(amplitudes.argmax(), amplitudes.shape)
        name = result.names[start + receiver]
        time = float(result.time[sample])
        peaks.append(Peak(float(amplitudes[at]), result.units(quantity), name, components[component], time))
    return max(peaks, key=lambda peak: peak.value, default=None)


def _peak_text(quantity: str, peak: Peak | None) -> str:
    if peak is None:
        return quantity
    units = "" if peak.units == "1" else f" {peak.units}"
    return f"{quantity} peaks at {peak.value:.4g}{units} ({peak.receiver}, {peak.component}, {peak.time:.6g} s)"


def _snapshot_count(path: Path) -> int | None:
    return peek(path, "NSteps", group="VTKHDF/Steps")[0]
