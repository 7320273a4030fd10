"""Write a series of snapshots as one VTKHDF file, which ParaView opens directly."""

from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np

from sem.arrays import Array
from sem.output import files
from sem.output.checkpoint import mark
from sem.output.layout import QUANTITIES, axis_names

# Each number of corners has VTK's cell type, and the corners' lattice indices in VTK's order.
VTK_CELLS = {2: (3, [0, 1]), 4: (9, [0, 1, 3, 2]), 8: (12, [0, 1, 3, 2, 4, 5, 7, 6])}


def columns(axes: str) -> list[int]:
    """Return the columns of the named axes in VTK's vectors, which always have three components."""
    return ["xyz".index(axis) for axis in axes]


def in_space(vectors: Array, axes: str) -> Array:
    """Return `vectors`, whose columns lie along `axes`, as [point, (x, y, z)] with zeros along the other axes."""
    if axes == "xyz":
        return vectors
    whole = np.zeros((len(vectors), 3), vectors.dtype)
    whole[:, columns(axes)] = vectors
    return whole


def begin_grid(file: h5py.File, points: int, cells: int, corners: int) -> h5py.Group:
    """Create and return the root of a VTKHDF grid with this many `points` and `cells`, and `corners` in each cell."""
    root = file.create_group("VTKHDF")
    root.attrs.update(Version=[2, 0], Type=np.bytes_("UnstructuredGrid"))
    root.update(NumberOfPoints=[points], NumberOfCells=[cells], NumberOfConnectivityIds=[cells * corners])
    return root


class SnapshotWriter:
    def __init__(self, path: Path, axes: str, written: int) -> None:
        """Open a file that `lay_out` made, to continue after `written` snapshots. `axes` are those of the motion."""
        self.file = files.reopen(path)
        self._axes = axes
        self._written = written
        root = self.file["VTKHDF"]
        self._steps = root["Steps"]
        self._fields = dict(root["PointData"])
        self._count = len(root["Points"])
        self._steps.attrs.modify("NSteps", written)

    @staticmethod
    def lay_out(
        path: Path, points: Array, cells: Array, times: Array, quantities: Sequence[str], precision: str, run: str = ""
    ) -> None:
        """Create a series' file, with its mesh and space for every snapshot. A 2-D model lies in the plane y = 0."""
        file = files.create(path)
        mark(file, run)
        root = begin_grid(file, len(points), *cells.shape)
        cell_type, order = VTK_CELLS[cells.shape[1]]
        root["Points"] = in_space(points, axis_names(points.shape[1]))
        root["Types"] = np.full(len(cells), cell_type, np.uint8)
        root["Connectivity"] = cells[:, order].ravel().astype(np.int64)
        root["Offsets"] = np.arange(len(cells) + 1) * cells.shape[1]

        # Every step points at the one mesh.
        steps = root.create_group("Steps")
        steps.attrs["NSteps"] = 0
        steps["Values"] = times
        steps["NumberOfParts"] = np.ones(len(times), np.int64)
        for name in "PartOffsets", "PointOffsets", "CellOffsets", "ConnectivityIdOffsets":
            steps[name] = np.zeros(len(times), np.int64)
        for name in quantities:
            steps[f"PointDataOffsets/{name}"] = np.arange(len(times)) * len(points)
            shape = (len(times) * len(points), *(() if name == "pressure" else (3,)))
            dataset = root.create_dataset(f"PointData/{name}", shape, precision, dcpl=files.laid_out_early())
            dataset.attrs["units"] = QUANTITIES[name].units
        file.close()

    def append(self, fields: dict[str, Array]) -> None:
        """Write the next snapshot. `fields` holds each quantity as [point, component]."""
        for name, values in fields.items():
            stored = values[:, 0] if name == "pressure" else in_space(values, self._axes)
            self._fields[name][self._written * self._count : (self._written + 1) * self._count] = stored
        self._written += 1
        self._steps.attrs.modify("NSteps", self._written)
        self.file.flush()

    def close(self) -> None:
        files.finish(self.file)
