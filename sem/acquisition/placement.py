"""Find sources and receivers in the mesh, and refuse those outside it."""

from collections.abc import Callable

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
