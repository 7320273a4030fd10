"""Find sources and receivers in the mesh, and refuse those outside it."""

from collections.abc import Callable, Sequence

import numpy as np

from sem.arrays import Array
from sem.errors import InputError
from sem.mesh.mesh import Mesh, format_position
from sem.mesh.topology import Topology
from sem.space.location import Location, locate, nearest_on_boundary


def place(mesh: Mesh, topology: Topology, positions: Array, complain: Callable[[int, str], InputError]) -> Location:
    """`complain` makes the error for one position, from its index and the cause."""
    location = locate(mesh, positions)
    if len(location.outside):
        index = int(location.outside[0])
        nearest = nearest_on_boundary(mesh, topology, positions[index])
        others = f"; {len(location.outside) - 1:,} more lie outside" if len(location.outside) > 1 else ""
        raise complain(
            index,
            f"at {format_position(positions[index])} lies {np.linalg.norm(nearest - positions[index]):.4g} m outside "
            f"{mesh.name}, whose nearest point is {format_position(nearest)}{others}",
        )
    return location


def choose_media(
    location: Location, fluid_cells: Array, sides: Sequence[str | None], complain: Callable[[int, str], InputError]
) -> Array:
    """Whether each position is in the fluid. On an interface it takes its side, or else the solid."""
    wet, asked = fluid_cells[location.cell], np.array([side or "" for side in sides], str)
    in_fluid, in_solid = (np.bincount(location.point[hits], minlength=len(sides)) > 0 for hits in (wet, ~wet))
    for index in np.flatnonzero(((asked == "fluid") & ~in_fluid) | ((asked == "solid") & ~in_solid))[:1]:
        found = "fluid" if in_fluid[index] else "solid"
        raise complain(int(index), f"has the side {asked[index]}, but lies in a {found} and not on an interface")
    return in_fluid & ((asked == "fluid") | ~in_solid)
