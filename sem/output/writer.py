"""The HDF5 result, filled while the run goes on.

All space is laid out before the first step. After that only values change, so a reader never meets a half-made
structure, and a killed run leaves a file that opens.
"""

import io
import time
from typing import Any

import h5py
import numpy as np

from sem.arrays import Array
from sem.config.schema import Config
from sem.output import files
from sem.output.layout import FORMAT_VERSION, MOTIONS, PEAK_MEASURES, PROGRAM, QUANTITIES, component_names
from sem.signal.dispersion import TraceCorrection
from sem.version import __version__

SECONDS_BETWEEN_WRITES = 2.0
SAMPLES_PER_CHUNK = 256
VALUES_PER_BLOCK = 2**24


class ResultWriter:
    def __init__(self, config: Config, facts: dict[str, Any], names: list[str], positions: Array, times: Array) -> None:
        self.target = config.output.file or io.BytesIO()
        self._file = file = files.create(self.target) if config.output.file else h5py.File(self.target, "w")  # type: ignore[arg-type]
        self._precision, self._samples = config.solver.precision, len(times)
        file.attrs.update(program=PROGRAM, format_version=FORMAT_VERSION, version=__version__, **facts)
        file.attrs.update(status="failed", loop_seconds=0.0)  # until all the space is laid out
        file["sources/position"] = np.array([source.position for source in config.sources])
        self._receivers = group = file.create_group("receivers")
        group.attrs.update(dispersion_corrected=False)
        group["name"] = np.array(names, h5py.string_dtype())
        group["position"], group["time"], group["samples_written"] = positions, times, 0
        for dataset, units in (group["position"], "m"), (group["time"], "s"), (file["sources/position"], "m"):
            dataset.attrs["units"] = units
        self._traces = {}
        for name in config.output.quantities:
            components = component_names(name, config.dimension)
            shape = len(names), len(components), len(times)
            chunks = (min(len(names), 128), len(components), min(len(times), SAMPLES_PER_CHUNK)) if names else None
            self._traces[name] = self._reserve(f"receivers/{name}", shape, QUANTITIES[name].units, chunks=chunks)
            self._traces[name].attrs.update(components=components, corrected_receivers=0)
        self._waiting: dict[str, list[Array]] = {name: [] for name in self._traces}
        self._received = self._written = 0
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
        """The next samples of each quantity, [receiver, component, sample]. Those past the record's end are kept."""
        for name, block in traces.items():
            self._waiting[name].append(block)
        self._received += block.shape[-1]
        whole_chunks = self._received // SAMPLES_PER_CHUNK * SAMPLES_PER_CHUNK
        if time.monotonic() - self._last_write > SECONDS_BETWEEN_WRITES:
            self._write(self._received)
        elif (whole_chunks - self._written) * block[..., :1].size * 8 > VALUES_PER_BLOCK:
            self._write(whole_chunks)

    def correct(self, correction: TraceCorrection) -> None:
        self._write(self._received)
        for name, dataset in self._traces.items():
            beyond = np.concatenate(self._waiting[name], axis=-1)[..., : correction.padded - self._samples]
            size = 128 * max(1, VALUES_PER_BLOCK // (128 * dataset.shape[1] * correction.padded))
            for start in range(0, len(dataset), size):
                at = slice(start, start + size)
                dataset[at] = correction.apply(
                    np.concatenate([dataset[at], beyond[at]], -1), QUANTITIES[name].derivative
                )
                dataset.attrs.modify("corrected_receivers", min(start + size, len(dataset)))
                self.flush()
        self._receivers.attrs["dispersion_corrected"] = True

    def close(self, status: str, **facts: Any) -> None:
        with self._file:
            self._write(self._received)
            self._file.attrs.update(facts)
            self._file.attrs["status"] = status

    def _write(self, until: int) -> None:
        until = min(until, self._samples)
        if until > self._written:
            for name, dataset in self._traces.items():
                waiting = np.concatenate(self._waiting[name], axis=-1)
                dataset[..., self._written : until] = waiting[..., : until - self._written]
                self._waiting[name] = [waiting[..., until - self._written :]]
            self.flush()  # the samples are on disk before the count says so
            self._receivers["samples_written"][()] = self._written = until
        self.flush()
        self._last_write = time.monotonic()

    def _reserve(self, name: str, shape: tuple, units: str, precision: str = "", chunks: Any = None) -> h5py.Dataset:
        """Values that are never written read as NaN."""
        early = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        dataset = self._file.create_dataset(
            name, shape, precision or self._precision, chunks=chunks, fillvalue=np.nan, dcpl=early
        )
        dataset.attrs["units"] = units
        return dataset
