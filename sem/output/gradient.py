"""Hold a misfit and its derivatives, whether they were just computed or read from a file."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sem.arrays import Array, in_pieces
from sem.errors import InputError
from sem.mesh.basis import tensor_weights
from sem.mesh.mesh import Mesh
from sem.output.grid_gradient import GridGradient
from sem.space import geometry
from sem.text import counted


class Fields(NamedTuple):
    """The parts of a gradient that smoothing changes. Each is computed on first use, as an optimiser needs only one."""

    mesh: Callable[[], dict[str, Array]]
    grids: Callable[[], dict[int, GridGradient]]


@dataclass(frozen=True, eq=False, repr=False)
class Gradient:
    """The misfit of one or more shots, and its derivatives with respect to the model and the sources."""

    misfits: dict[str, float]
    """Each shot's misfit is listed by the shot's name, which is "" in a configuration without shots."""
    sources: dict[str, dict[str, Array]]
    """Each shot has named arrays for its sources, with one row for each point source."""
    notes: list[str]
    attributes: dict[str, Any]
    smoothing: tuple[float, float] | None
    """These are the horizontal and vertical standard deviations of the smoothing Gaussian, in m."""
    elements: Mesh
    """This mesh has its cells in the order of the arrays in `mesh`, and with the same orientation of their axes."""
    degree: int
    inputs: frozenset[Path]
    """The gradient was computed from these files, which saving it never replaces."""
    _fields: Fields
    _unsmoothed: Fields
    _materials: Callable[[], list[dict[str, float]]]
    _markers: Callable[[], tuple[Array, Array]]
    path: Path | None = None
    """This is the file that the gradient was read from, if any."""

    @property
    def misfit(self) -> float:
        """Return the sum of the shots' misfits."""
        return float(sum(self.misfits.values()))

    @property
    def dimension(self) -> int:
        return self.elements.dimension

    @property
    def mesh(self) -> dict[str, Array]:
        """Return the misfit's derivatives with respect to vp, vs and density, each as [cell, GLL point]."""
        return dict(self._fields.mesh())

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
    def grids(self) -> dict[int, GridGradient]:
        """Return the gradient on the model's own grid, by the index of each material that has a file or arrays.

        Materials that use the same file or arrays share one gradient, which is the sum over all of them.
        """
        return dict(self._fields.grids())

    @property
    def distinct_grids(self) -> list[GridGradient]:
        """Return the gradients in `grids`, with each shared one listed once."""
        return list(dict.fromkeys(self.grids.values()))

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

    @property
    def materials(self) -> list[dict[str, float]]:
        """Return each material's derivatives for a uniform change of its vp, vs or density. They are never smoothed."""
        return self._materials()

    @property
    def source_positions(self) -> Array:
        """Return the distinct positions of all shots' sources as [point, axis], in m."""
        return self._markers()[0]

    @property
    def receiver_positions(self) -> Array:
        return self._markers()[1]

    @cached_property
    def unsmoothed(self) -> "Gradient":
        """Return this gradient with the exact derivatives in `mesh`, `kernel` and `grids`."""
        return replace(self, smoothing=None, _fields=self._unsmoothed)

    def save(self, path: str | Path, overwrite: bool = False) -> Path:
        """Write an HDF5 file that `sem.load` reads. If that fails, an earlier file stays as it was."""
        from sem.output.gradient_file import write_gradient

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
