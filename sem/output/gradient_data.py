"""The values that make up a gradient, which are those that its file stores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from sem.arrays import Array
from sem.mesh.mesh import Mesh
from sem.output.grid_gradient import GridGradient


class Fields(NamedTuple):
    """The parts of a gradient that smoothing changes. Each is computed on first use, as an optimiser needs only one."""

    mesh: Callable[[], dict[str, Array]]
    grids: Callable[[], dict[int, GridGradient]]


@dataclass(frozen=True, eq=False, repr=False)
class GradientData:
    """The stored part of a `Gradient`."""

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
    def mesh(self) -> dict[str, Array]:
        """Return the misfit's derivatives with respect to vp, vs and density, each as [cell, GLL point]."""
        return dict(self._fields.mesh())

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
    def unsmoothed(self) -> Self:
        """Return this gradient with the exact derivatives in `mesh`, `kernel` and `grids`."""
        return replace(self, smoothing=None, _fields=self._unsmoothed)
