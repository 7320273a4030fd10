"""Read a series of snapshots from its VTKHDF file."""

from collections.abc import Iterator
from contextlib import contextmanager

import h5py
import numpy as np

from sem.arrays import Array
from sem.errors import InputError
from sem.output.layout import axis_names, component_names
from sem.output.result import Result
from sem.output.snapshots import VTK_CELLS, columns
from sem.plots.style import choose


class SnapshotSeries:
    def __init__(self, result: Result, name: str | None) -> None:
        if not result.snapshots:
            raise InputError(f"{result.label} has no snapshots; output.snapshots records them")
        self.name = choose("series of snapshots", name, result.snapshots, result.label)
        self.label = f"the series {self.name!r} of {result.label}"
        self.settings = next(series for series in result.config.output.snapshots if series.name == self.name)
        self._path = result.snapshots[self.name]
        self._axes = result.config.motion_axes
        with self._open() as root:
            self.times: Array = root["Steps/Values"][: root["Steps"].attrs["NSteps"]]
            self.points: Array = root["Points"][()][:, columns(axis_names(result.dimension))]
            corners = int(root["Offsets"][1])
            self.cells: Array = root["Connectivity"][()].reshape(-1, corners)[:, np.argsort(VTK_CELLS[corners][1])]
        if not len(self.times):
            raise InputError(f"{self.label} holds no snapshot yet")

    def nearest(self, time: float | None) -> int:
        """Return the index of the snapshot closest to `time` in s, or of the middle one if no time is given."""
        if time is None:
            return len(self.times) // 2
        slack = max(self.settings.interval, np.diff(self.times).max(initial=0))
        if not self.times[0] - slack <= time <= self.times[-1] + slack:
            raise InputError(
                f"{self.label} has no snapshot near {time:g} s; "
                f"it holds {len(self.times):,} from {self.times[0]:.6g} to {self.times[-1]:.6g} s"
            )
        return int(np.abs(self.times - time).argmin())

    def components(self, quantity: str) -> list[str]:
        return component_names(quantity, self._axes)

    def read(self, quantity: str, index: int) -> Array:
        """Return one snapshot of a quantity as [point, component]."""
        count = len(self.points)
        with self._open() as root:
            values = root["PointData"][quantity][index * count : (index + 1) * count]
        return values[:, None] if values.ndim == 1 else values[:, columns(self._axes)]

    @contextmanager
    def _open(self) -> Iterator[h5py.Group]:
        try:
            with h5py.File(self._path, locking=False) as file:
                yield file["VTKHDF"]
        except (OSError, KeyError, RuntimeError):
            cause = "is damaged or truncated" if self._path.exists() else "is missing; keep it beside the result"
            raise InputError(f"{self._path}, which holds {self.label}, {cause}") from None
