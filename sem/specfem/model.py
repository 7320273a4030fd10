"""The mesh and the materials of a case, in the same form for both programs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from sem.arrays import Array
from sem.mesh.mesh import Mesh
from sem.mesh.topology import Topology, build_topology
from sem.space import geometry
from sem.specfem.case import DEGREE
from sem.specfem.text import InputLine

PML = "pml"
LOSSLESS = 9999
"""The Q by which SPECFEM means no loss."""


def qualities(given: Iterable[float]) -> list[float]:
    """Return the Qs of a material's row, in which one that is not above zero means no loss."""
    return [value if value > 0 else LOSSLESS for value in given]


@dataclass(frozen=True)
class SpecfemMaterial:
    """A row of SPECFEM's table. With `stiffness` or `tomography`, `vp` and `vs` only bound the speeds."""

    line: InputLine
    density: float
    vp: float
    vs: float
    qkappa: float = LOSSLESS
    qmu: float = LOSSLESS
    stiffness: dict[str, float] = field(default_factory=dict)
    tomography: Path | None = None

    @property
    def fluid(self) -> bool:
        return self.vs == 0

    @property
    def rigidity(self) -> float:
        """The shear modulus μ, in Pa."""
        return self.density * self.vs**2

    @property
    def p_modulus(self) -> float:
        """The modulus λ + 2μ of P waves, in Pa."""
        return self.density * self.vp**2


class SpecfemModel:
    def __init__(
        self,
        mesh: Mesh,
        materials: dict[str, SpecfemMaterial],
        *,
        folder: Path | None = None,
        top: Callable[[Array], Array] | None = None,
    ) -> None:
        """Hold a mesh and those materials that it uses.

        `folder` contains the mesh, if we can read it as it is. `top` is the last interface of SPECFEM2D's mesher.
        """
        self.mesh = geometry.unmirror(mesh, DEGREE)[0]
        self.folder = folder
        self.top = top
        for name in mesh.regions.keys() - materials.keys() - {PML}:
            raise list(materials.values())[-1].line.error(f"the mesh uses material {name}, which is not listed")
        self.materials = {name: material for name, material in materials.items() if name in mesh.regions}

    @cached_property
    def topology(self) -> Topology:
        return build_topology(self.mesh)

    @cached_property
    def edges(self) -> Array:
        """The lengths of the edges in m, as [cell, edge]."""
        return geometry.edge_lengths(self.mesh, slice(None))

    @cached_property
    def fluid(self) -> Array:
        return self.by_cell(lambda material: material.fluid) > 0

    def by_cell(self, value: Callable[[SpecfemMaterial], float]) -> Array:
        """Return, for each cell, the `value` of its material."""
        values = np.empty(len(self.mesh.cells))
        for name, material in self.materials.items():
            values[self.mesh.regions[name]] = value(material)
        return values

    def material_of(self, cell: int) -> SpecfemMaterial:
        return next(material for name, material in self.materials.items() if cell in self.mesh.regions[name])

    def top_at(self, x: Array, asking: InputLine) -> Array:
        """Return the heights of the top interface at `x`. If there is none, the error names the line `asking`."""
        if self.top is None:
            raise asking.error("only the built-in mesher can put a point on the surface; switch this off and give z")
        return self.top(x)
