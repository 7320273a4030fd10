"""Read a result, finished or not."""

import io
from pathlib import Path
from typing import Any

import h5py

from sem.arrays import Array


class Result:
    """A run's HDF5 file. It is opened only while something is read."""

    def __init__(self, source: Path | io.BytesIO) -> None:
        self._source = source
        with self._open() as file:
            self.attributes: dict[str, Any] = dict(file.attrs)
            self.names: list[str] = list(file["receivers/name"].asstr())
            self.positions: Array = file["receivers/position"][()]
            self.time: Array = file["receivers/time"][: file["receivers/samples_written"][()]]

    def traces(self, quantity: str = "displacement") -> Array:
        """[receiver, component, sample]."""
        with self._open() as file:
            return file["receivers"][quantity][..., : len(self.time)]

    def _open(self) -> h5py.File:
        return h5py.File(self._source, locking=False)
