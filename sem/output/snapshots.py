"""A series of snapshots as one VTKHDF file, which ParaView opens directly."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sem.arrays import Array
from sem.output import files
from sem.output.layout import QUANTITIES

# By the number of corners: VTK's cell type, and its order of the corners of a lattice.
VTK_CELLS = {2: (3, [0, 1]), 4: (9, [0, 1, 3, 2]), 8: (12, [0, 1, 3, 2, 4, 5, 7, 6])}


def in_space(vectors: Array) -> Array:
    """[point, (x, y, z)]. A 2-D model lies in the plane y = 0."""
    return vectors if vectors.shape[1] == 3 else np.insert(vectors, 1, 0, axis=1)


class SnapshotWriter:
    def __init__(
        self, path: Path, points: Array, cells: Array, times: Array, quantities: Sequence[str], precision: str
    ) -> None:
        self._file, self._count, self._written = files.create(path), len(points), 0
        root = self._file.create_group("VTKHDF")
        root.attrs.update(Version=[2, 0], Type=np.bytes_("UnstructuredGrid"))
        cell_type, order = VTK_CELLS[cells.shape[1]]
        root["NumberOfPoints"], root["NumberOfCells"] = [len(points)], [len(cells)]
        root["Points"], root["Types"] = in_space(points), np.full(len(cells), cell_type, np.uint8)
        root["NumberOfConnectivityIds"], root["Connectivity"] = [cells.size], cells[:, order].ravel().astype(np.int64)
        root["Offsets"] = np.arange(len(cells) + 1) * cells.shape[1]

        # Every step points at the one mesh.
        self._steps = steps = root.create_group("Steps")
        steps.attrs["NSteps"], steps["Values"], steps["NumberOfParts"] = 0, times, np.ones(len(times), np.int64)
        for name in "PartOffsets", "PointOffsets", "CellOffsets", "ConnectivityIdOffsets":
            steps[name] = np.zeros(len(times), np.int64)
        self._fields = {}
        for name in quantities:
            steps[f"PointDataOffsets/{name}"] = np.arange(len(times)) * len(points)
            self._fields[name] = root.create_dataset(f"PointData/{name}", (len(times) * len(points), 3), precision)
            self._fields[name].attrs["units"] = QUANTITIES[name].units
        self._file.flush()

    def append(self, fields: dict[str, Array]) -> None:
        """[point, component] of each quantity, at the next time."""
        for name, values in fields.items():
            self._fields[name][self._written * self._count : (self._written + 1) * self._count] = in_space(values)
        self._written += 1
        self._steps.attrs.modify("NSteps", self._written)
        self._file.flush()

    def close(self) -> None:
        self._file.close()
