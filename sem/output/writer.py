"""The HDF5 result, filled while the run goes on.

All space is laid out before the first step. After that only values change, so a reader never meets a half-made
structure, and a killed run leaves a file that opens.
"""

import io
import math
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import h5py
import numpy as np

from sem.arrays import Array
from sem.config.schema import Config
from sem.output import files
from sem.output.layout import FORMAT_VERSION, MOTIONS, PEAK_MEASURES, PROGRAM, QUANTITIES, component_names
from sem.version import __version__

SECONDS_BETWEEN_WRITES = 2.0
SAMPLES_PER_CHUNK = 128
MOST_WAITING_VALUES = 2**21


class ResultWriter:
    def __init__(self, config: Config) -> None:
        self._config, self._precision = config, config.solver.precision
        self.target = config.output.file or io.BytesIO()
        self._file = files.create(config.output.file) if config.output.file else h5py.File(self.target, "w")
        self._received = self._written = self._samples = 0
        self._traces: dict[str, h5py.Dataset] = {}
        self._scribe = ThreadPoolExecutor(1)  # so that filtering the next samples overlaps with writing these
        self._storing: Future[None] = self._scribe.submit(lambda: None)

    def lay_out(
        self,
        facts: dict[str, Any],
        names: list[str],
        positions: Array,
        times: Array,
        corrected: bool,
        receiver_media: Sequence[str],
        source_media: Sequence[str],
    ) -> None:
        config, file, self._samples = self._config, self._file, len(times)
        file.attrs.update(program=PROGRAM, format_version=FORMAT_VERSION, version=__version__, **facts)
        file.attrs.update(status="failed", loop_seconds=0.0)  # until all the space is laid out
        file["sources/position"] = np.array([source.position for source in config.sources])
        file["sources/medium"] = np.array(source_media, h5py.string_dtype())
        self._receivers = group = file.create_group("receivers")
        group.attrs.update(dispersion_corrected=corrected)
        group["name"] = np.array(names, h5py.string_dtype())
        group["medium"] = np.array(receiver_media, h5py.string_dtype())
        group["position"], group["time"], group["samples_written"] = positions, times, 0
        for dataset, units in (group["position"], "m"), (group["time"], "s"), (file["sources/position"], "m"):
            dataset.attrs["units"] = units
        for name in config.output.quantities:
            components = component_names(name, config.motion_axes)
            middle = () if name == "pressure" else (len(components),)  # a scalar is stored without a component axis
            shape = len(names), *middle, len(times)
            chunks = (min(len(names), 128), *middle, min(len(times), SAMPLES_PER_CHUNK)) if names else None
            self._traces[name] = self._reserve(f"receivers/{name}", shape, QUANTITIES[name].units, chunks=chunks)
            self._traces[name].attrs["components"] = components
        self._waiting: dict[str, list[Array]] = {name: [] for name in self._traces}
        self._last_write = time.monotonic()

    def reserve_energy(self, times: Array, units: str) -> None:
        self._file["energy/time"] = times
        self._file["energy/time"].attrs["units"] = "s"
        for name in "kinetic", "potential":
            self._reserve(f"energy/{name}", times.shape, units, "float64")

    def reserve_peaks(self, positions: Array, cells: Array) -> None:
        self._file["peak_motion/position"], self._file["peak_motion/cells"] = positions, cells
        self._file["peak_motion/position"].attrs["units"] = "m"
        for name in MOTIONS:
            dataset = self._reserve(f"peak_motion/{name}", (len(PEAK_MEASURES), len(positions)), QUANTITIES[name].units)
            dataset.attrs["components"] = list(PEAK_MEASURES)

    def put(self, dataset: str, values: Any, at: Any = ...) -> None:
        self._file[dataset][at] = values

    def begin(self) -> None:
        self._file.attrs["status"] = "running"
        self.flush()

    def flush(self) -> None:
        self._file.flush()

    def append(self, traces: dict[str, Array]) -> None:
        """The next samples of each quantity, [receiver, component, sample]. Any past the record's end are dropped."""
        for name, block in traces.items():
            if block.shape[-1]:
                self._waiting[name].append(block)
        self._received += block.shape[-1]
        due = time.monotonic() - self._last_write > SECONDS_BETWEEN_WRITES
        if due or (self._received - self._written) * math.prod(block.shape[:2]) > MOST_WAITING_VALUES:
            self._write()

    def close(self, status: str, **facts: Any) -> None:
        with self._file, self._scribe:
            self._write()
            self._storing.result()
            self._file.attrs.update(facts)
            self._file.attrs["status"] = status
            self._blank_traces()

    def _write(self) -> None:
        self._storing.result()
        until = min(self._received, self._samples)
        if until > self._written:
            self._storing = self._scribe.submit(self._store, self._waiting, self._written, until)
            self._waiting, self._written = {name: [] for name in self._waiting}, until
        else:
            self.flush()
        self._last_write = time.monotonic()

    def _blank_traces(self) -> None:
        """NaN for the samples that an unfinished run will never write."""
        for dataset in self._traces.values():
            blank = np.full((*dataset.shape[:-1], SAMPLES_PER_CHUNK), np.nan, dataset.dtype)
            for start in range(self._written, self._samples, SAMPLES_PER_CHUNK):
                dataset[..., start : start + SAMPLES_PER_CHUNK] = blank[..., : self._samples - start]

    def _store(self, waiting: dict[str, list[Array]], start: int, stop: int) -> None:
        for name, blocks in waiting.items():
            samples = blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=-1)
            dataset = self._traces[name]
            dataset[..., start:stop] = (samples if dataset.ndim == 3 else samples[:, 0])[..., : stop - start]
        self.flush()  # the samples are on disk before the count says so
        self._receivers["samples_written"][()] = stop
        self.flush()

    def _reserve(self, name: str, shape: tuple, units: str, precision: str = "", chunks: Any = None) -> h5py.Dataset:
        """Values that are never written read as NaN. Not so traces, which have chunks: it would double their cost."""
        filling = {"fill_time": "never"} if chunks else {"fillvalue": np.nan}
        early = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        dataset = self._file.create_dataset(
            name, shape, precision or self._precision, chunks=chunks, dcpl=early, **filling
        )
        dataset.attrs["units"] = units
        return dataset
