"""Hold a misfit and its derivatives, whether they were just computed or read from a file."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from sem.arrays import Array, in_pieces
from sem.errors import InputError
from sem.mesh.basis import tensor_weights
from sem.mesh.mesh import Mesh
from sem.output.gradient_data import GradientData
from sem.output.grid_gradient import GridGradient
from sem.space import geometry
from sem.text import counted


@dataclass(frozen=True, eq=False, repr=False)
class Gradient(GradientData):
    """The misfit of one or more shots, and its derivatives with respect to the model and the sources."""

    @property
    def dimension(self) -> int:
        return self.elements.dimension

    @cached_property
    def kernel(self) -> dict[str, Array]:
        """Return the sensitivity kernels, which are the derivatives in `mesh` divided by `volumes`."""
        return {key: values / self.volumes for key, values in self.mesh.items()}

    @cached_property
    def positions(self) -> Array:
        """Return the positions of the GLL points as [cell, GLL point, axis], in m."""
        return np.moveaxis(geometry.positions(self.elements, slice(None), self.degree), 0, -1)

    @cached_property
    def volumes(self) -> Array:
        """Return the volume that each GLL point stands for, as [cell, GLL point], in m³ (m² in 2-D)."""

        def work(piece: slice) -> None:
            volumes[piece] = point_volumes(self.elements, piece, self.degree)

        volumes = np.empty((len(self.elements.cells), (self.degree + 1) ** self.dimension))
        in_pieces(work, len(volumes), geometry.POINTS_PER_PIECE // volumes.shape[1])
        return volumes

    def kernel_in(self, key: str, cells: Array) -> Array:
        """Return the rows of `kernel[key]` for some cells, without the memory that all rows would take."""
        return self.mesh[key][cells] / point_volumes(self.elements, cells, self.degree)

    @property
    def grid(self) -> GridGradient:
        """Return the only gradient in `grids`, or raise an `InputError` if there is not exactly one."""
        grids = self.distinct_grids
        if not grids:
            raise InputError("no material takes vp, vs or density from a file or arrays; use `mesh` or `materials`")
        if len(grids) > 1:
            choices = " or ".join(f"grids[{grid.materials[0]}]" for grid in grids)
            raise InputError(f"the materials take their values from {len(grids)} grids; choose {choices}")
        return grids[0]

    def save(self, path: str | Path, overwrite: bool = False) -> Path:
        """Write an HDF5 file that `sem.load` reads. If that fails, an earlier file stays as it was."""
        from sem.output.gradient_file import write_gradient  # slow to import, and a result does not need it

        return write_gradient(self, path, overwrite)

    def __repr__(self) -> str:
        smoothed = ", smoothed over {:g} m by {:g} m".format(*self.smoothing) if self.smoothing else ""
        return (
            f"<Gradient {self.path or 'in memory'}: misfit {self.misfit:.6g} of {counted(len(self.misfits), 'shot')}, "
            f"on {counted(len(self.elements.cells), 'element')} in {self.dimension}-D{smoothed}; "
            "see .grid, .mesh, .kernel, .materials and .sources>"
        )


def point_volumes(mesh: Mesh, cells: geometry.Cells, degree: int) -> Array:
    """Return the GLL quadrature weights times the Jacobian, as [cell, GLL point], in m³ (m² in 2-D)."""
    return geometry.jacobians(mesh, cells, degree) * tensor_weights(degree, mesh.dimension)
