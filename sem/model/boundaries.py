"""The boundary condition on each outer face of the mesh."""

from dataclasses import dataclass

import numpy as np

from sem.arrays import Array
from sem.config.schema import Config
from sem.mesh.mesh import Mesh
from sem.mesh.outline import boundary_groups, own_groups
from sem.mesh.topology import Topology
from sem.model.materials import unknown_name

ASKED = ("free", "rigid", "stacey", "absorbing")
CONDITIONS = (*ASKED, "held")
"""The user cannot ask for `held`. It ends a PML, and keeps a solid's displacement or a fluid's potential at zero."""
PARTS = ("top", "sides", "bottom", "cavities")
DEFAULTS = {"all": "free", "sides": "absorbing", "bottom": "absorbing"}
BREADTH = {"all": 3, "top": 2, "sides": 2, "bottom": 2, "cavities": 2}  # a narrower name overrides a broader one


@dataclass(frozen=True, eq=False)
class Boundaries:
    """The outer faces of a mesh, each as a cell and a face of that cell, with their conditions."""

    cells: Array
    faces: Array
    conditions: Array
    """This is each outer face's index into `CONDITIONS`."""
    parts: Array
    """This is each outer face's index into `PARTS`, which follows from its position."""
    groups: dict[str, Array]
    """These are the indices of the outer faces for every name that a configuration can use."""

    def under(self, *conditions: str) -> tuple[Array, Array]:
        """Return the cells and the faces that have any of these conditions."""
        chosen = np.isin(self.conditions, [CONDITIONS.index(condition) for condition in conditions])
        return self.cells[chosen], self.faces[chosen]


def assign_boundaries(config: Config, mesh: Mesh, topology: Topology) -> Boundaries:
    """Give each outer face its default condition, and then apply the configured ones from broad names to narrow.

    Two equally broad names that give one face different conditions are refused.
    """
    cells, faces = topology.boundary
    automatic, mesh_groups = boundary_groups(mesh, topology), own_groups(mesh, topology)
    groups = automatic | {name: members for name, (members, _) in mesh_groups.items()}
    for name in config.boundaries:
        if name not in groups:
            raise config.error(("boundaries", name), unknown_name("face group", name, list(groups), mesh))
        if name in mesh_groups and mesh_groups[name][1]:
            cause = f"{mesh_groups[name][1]} of its faces lie inside {mesh.name}, where no boundary condition can hold"
            raise config.error(("boundaries", name), cause)
        if not len(groups[name]):
            raise config.error(("boundaries", name), f"{mesh.name} has no such faces")

    def breadth(name: str) -> int:
        return BREADTH.get(name, int(name not in mesh_groups))

    conditions = np.zeros(len(cells), np.int8)
    for name, condition in DEFAULTS.items():
        conditions[automatic[name]] = CONDITIONS.index(condition)  # by position, whatever the file calls its faces
    names = sorted(config.boundaries, key=breadth, reverse=True)
    for place, name in enumerate(names):
        for other in names[:place]:
            differs = breadth(other) == breadth(name) and config.boundaries[other] != config.boundaries[name]
            if differs and len(shared := np.intersect1d(groups[name], groups[other])):
                cause = f"{len(shared)} of its faces are also in {other!r}, which is {config.boundaries[other]}"
                raise config.error(("boundaries", name), cause)
        conditions[groups[name]] = CONDITIONS.index(config.boundaries[name])
    parts = np.zeros(len(cells), np.int8)
    for index, name in enumerate(PARTS):
        parts[automatic.get(name, [])] = index
    return Boundaries(cells, faces, conditions, parts, groups)
