"""Write the HDF5 result while the run goes on.

All space is laid out before the first step. After that only values change, so a reader never meets a half-made
structure, and a killed run leaves a file that opens.
"""

import io
import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np

from sem.arrays import Array
from sem.config.schema import Config
from sem.output import files, replacing
from sem.output.layout import (
    FIBRE_QUANTITIES,
    FORMAT_VERSION,
    MOTIONS,
    PEAK_MEASURES,
    PROGRAM,
    QUANTITIES,
    component_names,
    is_scalar,
)
from sem.version import __version__

SECONDS_BETWEEN_WRITES = 2.0
SAMPLES_PER_CHUNK = 128
MAX_WAITING_VALUES = 2**21
ENERGIES = "kinetic", "potential"


class ResultWriter:
    """The writer of one result, which buffers the traces and stores them on a background thread.

    A new run calls `create`, lays out its datasets and calls `begin`. Then it appends samples until `close`.
    """

    def __init__(self, config: Config, target: Path | io.BytesIO, file: h5py.File) -> None:
        self._config = config
        self._precision = config.solver.precision
        self.target = target
        self.file = file
        self.received = self._written = self._samples = 0
        self._is_draft = False
        self._traces: dict[str, h5py.Dataset] = {}
        self._waiting: dict[str, list[Array]] = {}
        self._energies: dict[int, Array] = {}
        self._io_thread = ThreadPoolExecutor(1)  # so that filtering the next samples overlaps with writing these
        self._storing: Future[None] = self._io_thread.submit(lambda: None)

    @classmethod
    def create(cls, config: Config) -> Self:
        """Start a new result. Its file has a draft's name until `begin`, so that it is never seen half laid out."""
        if path := config.output.file:
            writer = cls(config, path, files.create(files.draft_of(path)))
            writer._is_draft = True
            return writer
        return cls(config, target := io.BytesIO(), h5py.File(target, "w"))

    @classmethod
    def reopen(cls, config: Config, received: int, facts: dict[str, Any]) -> Self:
        """Open the result of a resumed run, to continue after `received` samples."""
        assert config.output.file
        writer = cls(config, config.output.file, file := files.reopen(config.output.file))
        writer._adopt(file)
        writer.received, writer._written = received, min(received, writer._samples)
        writer._receivers["samples_written"][()] = writer._written
        file.attrs.pop("error", None)
        file.attrs.update(facts, loop_seconds=0.0)
        return writer

    def lay_out(
        self,
        facts: dict[str, Any],
        names: list[str],
        positions: Array,
        times: Array,
        corrected: bool,
        receiver_media: Sequence[str],
        source_media: Sequence[str],
        *,
        source_positions: Array,
    ) -> None:
        """Write the run's attributes and the positions of sources and receivers, and allocate the traces."""
        config = self._config
        file = self.file
        self._samples = len(times)
        facts = dict(facts)
        dropped = list(facts.pop("dropped_receivers", ()))  # too many, perhaps, for an attribute's 64 kB
        file.attrs.update(program=PROGRAM, format_version=FORMAT_VERSION, version=__version__, **facts)
        file.attrs.update(loop_seconds=0.0)
        self._store_measure("sources/position", source_positions, "m")
        file["sources/medium"] = files.strings(source_media)
        self._receivers = group = self._lay_out_traces("receivers", names, positions, config.output.quantities)
        group.attrs.update(dispersion_corrected=corrected)
        group["medium"] = files.strings(receiver_media)
        group["samples_written"] = 0
        self._store_measure("receivers/time", times, "s")
        if dropped:
            group["dropped"] = files.strings(dropped)

    def lay_out_fibre(
        self, names: Sequence[str], positions: Array, distances: Array, gauge_lengths: Array, media: Sequence[str]
    ) -> None:
        """Allocate the traces of all DAS channels, one fibre after the other. Call `lay_out` first."""
        group = self._lay_out_traces("fibre", names, positions, FIBRE_QUANTITIES)
        group.attrs.update(self._receivers.attrs)
        for name in "time", "samples_written":
            group[name] = self._receivers[name]  # a link, so that the two cannot disagree
        group["medium"] = files.strings(media)
        self._store_measure("fibre/distance", distances, "m")
        self._store_measure("fibre/gauge_length", gauge_lengths, "m")

    def put_time_levels(self, levels: Array) -> None:
        self.file["time_levels"] = levels

    def put_errors(self, errors: Array) -> None:
        """Store the estimated errors of the receivers and then of the DAS channels, and the largest of all."""
        self.file.attrs["estimated_error"] = float(errors.max())
        for group, rows in self._groups_of(np.arange(len(errors))):
            group.require_dataset("estimated_error", (len(group["name"]),), float)[...] = errors[rows]

    def traces_at(self, points: Array) -> Iterator[Array]:
        """Yield each quantity's traces [point, component, sample] at these rising indices into the errors.

        They are zero at a point that does not record that quantity.
        """
        self.write_all()
        for group, chosen in self._groups_of(points):
            first = 0 if group == self._receivers else len(self._receivers["name"])
            for dataset in (group[name] for name in self._traces if name in group and len(chosen)):
                values = dataset[points[chosen] - first] if len(chosen) < len(dataset) else dataset[()]
                traces = np.zeros((len(points), math.prod(values.shape[1:-1]), self._samples), values.dtype)
                traces[chosen] = values.reshape(len(chosen), -1, self._samples)
                yield traces

    def _groups_of(self, points: Array) -> Iterator[tuple[h5py.Group, Array]]:
        """Yield the groups of traces, each with the places in `points` of its own."""
        first = 0
        for group in (self.file[name] for name in ("receivers", "fibre") if name in self.file):
            yield group, np.flatnonzero((first <= points) & (points < first + len(group["name"])))
            first += len(group["name"])

    def put_geography(self, group: str, longitude: Array, latitude: Array) -> None:
        """Store the longitudes and latitudes, in degrees, of the `group` "receivers", "sources" or "fibre"."""
        self._store_measure(f"{group}/longitude", longitude, "degrees")
        self._store_measure(f"{group}/latitude", latitude, "degrees")

    def put_bearings(self, back_azimuth: Array, centre: Array | None = None) -> None:
        """Store the receivers' back azimuths, in degrees clockwise from the traces' y axis.

        They point towards `centre`, which is by default the first source, and are NaN directly above or below it.
        """
        if centre is not None:
            self._store_measure("sources/centre", centre, "m")
        self._store_measure("receivers/back_azimuth", back_azimuth, "degrees")

    def reserve_energy(self, times: Array, units: str) -> None:
        self._store_measure("energy/time", times, "s")
        for name in ENERGIES:
            self._reserve(f"energy/{name}", times.shape, units, "float64")

    def reserve_peaks(self, positions: Array, cells: Array) -> None:
        """Store the surface's points and cells, and allocate the datasets of PGD, PGV and PGA."""
        self._store_measure("peak_motion/position", positions, "m")
        self.file["peak_motion/cells"] = cells
        for name in MOTIONS:
            dataset = self._reserve(f"peak_motion/{name}", (len(PEAK_MEASURES), len(positions)), QUANTITIES[name].units)
            dataset.attrs["components"] = list(PEAK_MEASURES)

    def put(self, dataset: str, values: Any, at: Any = ...) -> None:
        self.file[dataset][at] = values

    def append_energy(self, index: int, energies: Array) -> None:
        """Buffer one sample of `ENERGIES`. It is written with the traces, as a write takes longer than a small step."""
        self._energies[index] = energies

    def begin(self) -> None:
        """Mark the result as running, and put the run's drafts in the place of any older run's files."""
        self.file.attrs["status"] = "running"
        self.flush()
        files.reserve(self.file)
        self._last_write = time.monotonic()
        if isinstance(self.target, Path) and self._is_draft:
            self.file.close()  # Windows renames no open file
            replacing.put_in_place(self._config)
            self._adopt(files.reopen(self.target))
            self._is_draft = False

    def _adopt(self, file: h5py.File) -> None:
        self.file = file
        self._receivers = file["receivers"]
        self._samples = len(file["receivers/time"])
        groups = [file[name] for name in ("receivers", "fibre") if name in file]
        self._traces = {name: group[name] for group in groups for name in QUANTITIES if name in group}
        self._waiting = {name: [] for name in self._traces}

    def flush(self) -> None:
        self.file.flush()

    def append(self, traces: dict[str, Array]) -> None:
        """Buffer each quantity's next samples, [receiver, component, sample]. Any past the record's end are dropped."""
        for name, block in traces.items():
            if block.size:
                self._waiting[name].append(block)
        self.received += block.shape[-1]
        due = time.monotonic() - self._last_write > SECONDS_BETWEEN_WRITES
        rows = max(block.shape[0] * block.shape[1] for block in traces.values())
        if due or (self.received - self._written) * rows > MAX_WAITING_VALUES:
            self._write()

    def write_all(self) -> None:
        """Write everything that is buffered, and wait until that is done."""
        self._write()
        self._storing.result()

    def close(self, status: str, **facts: Any) -> None:
        """Write what is buffered, store the final `status` and `facts`, and close the file. A draft is discarded."""
        if self._is_draft:  # it never began
            with self.file:
                replacing.discard_drafts(self._config)
            return
        with self.file, self._io_thread:
            self.write_all()
            files.reserve(self.file)
            self.file.attrs.update(facts)
            self.file.attrs["status"] = status
            self._blank_traces()
            files.finish(self.file)

    def _write(self) -> None:
        self._storing.result()
        if waiting := self._energies:
            self._energies = {}
            indices = sorted(waiting)
            for name, values in zip(ENERGIES, np.transpose([waiting[index] for index in indices]), strict=True):
                self.put(f"energy/{name}", values, indices)
        until = min(self.received, self._samples)
        if until > self._written:
            self._storing = self._io_thread.submit(self._store, self._waiting, self._written, until)
            self._waiting = {name: [] for name in self._waiting}
            self._written = until
        else:
            self.flush()
        self._last_write = time.monotonic()

    def _blank_traces(self) -> None:
        """Fill with NaN the samples that an unfinished run will never write."""
        for dataset in self._traces.values():
            blank = np.full((*dataset.shape[:-1], SAMPLES_PER_CHUNK), np.nan, dataset.dtype)
            for start in range(self._written, self._samples, SAMPLES_PER_CHUNK):
                dataset[..., start : start + SAMPLES_PER_CHUNK] = blank[..., : self._samples - start]

    def _store(self, waiting: dict[str, list[Array]], start: int, stop: int) -> None:
        for name, blocks in waiting.items():
            if not blocks:  # a run with only fibres has no receivers
                continue
            samples = blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=-1)
            dataset = self._traces[name]
            dataset[..., start:stop] = (samples if dataset.ndim == 3 else samples[:, 0])[..., : stop - start]
        self.flush()  # the samples are on disk before the count says so
        self._receivers["samples_written"][()] = stop
        self.flush()

    def _store_measure(self, name: str, values: Array, units: str) -> None:
        self.file[name] = values
        self.file[name].attrs["units"] = units

    def _lay_out_traces(
        self, group_name: str, names: Sequence[str], positions: Array, quantities: Sequence[str]
    ) -> h5py.Group:
        group = self.file.require_group(group_name)
        count = len(names)
        group["name"] = files.strings(names)
        self._store_measure(f"{group_name}/position", positions, "m")
        for name in quantities:
            components = component_names(name, self._config.motion_axes)
            middle = () if is_scalar(name) else (len(components),)
            shape = count, *middle, self._samples
            chunks = (min(count, 128), *middle, min(self._samples, SAMPLES_PER_CHUNK)) if count else None
            self._traces[name] = self._reserve(f"{group_name}/{name}", shape, QUANTITIES[name].units, chunks=chunks)
            self._traces[name].attrs["components"] = components
            self._waiting[name] = []
        return group

    def _reserve(self, name: str, shape: tuple, units: str, precision: str = "", chunks: Any = None) -> h5py.Dataset:
        """Allocate a dataset whose unwritten values read as NaN.

        Traces, which have `chunks`, are not filled, since that would double the cost of writing them.
        """
        filling = {"fill_time": "never"} if chunks else {"fillvalue": np.nan}
        dataset = self.file.create_dataset(
            name, shape, precision or self._precision, chunks=chunks, dcpl=files.laid_out_early(), **filling
        )
        dataset.attrs["units"] = units
        return dataset
