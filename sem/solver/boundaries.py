"""Which condition holds on each outer face, and the damping of the absorbing ones."""

from dataclasses import dataclass

import numpy as np

from sem.arrays import Array, in_pieces
from sem.config.schema import Config
from sem.mesh.lattice import face_points
from sem.mesh.mesh import Mesh
from sem.mesh.outline import boundary_groups, own_groups
from sem.mesh.topology import Topology
from sem.model.materials import Model, unknown_name
from sem.physics import elastic
from sem.physics.tensors import cofactors, determinant
from sem.space import geometry
from sem.space.basis import tensor_weights

CONDITIONS = ("free", "rigid", "stacey")
DEFAULTS = {"all": "free", "sides": "absorbing", "bottom": "absorbing"}
BREADTH = {"all": 3, "top": 2, "sides": 2, "bottom": 2, "cavities": 2}  # a narrower name overrides a broader one


@dataclass(frozen=True, eq=False)
class Boundaries:
    cells: Array
    faces: Array
    conditions: Array
    """Each outer face's index into `CONDITIONS`."""
    groups: dict[str, Array]
    """The outer faces of every name that a configuration can use."""

    def under(self, condition: str) -> tuple[Array, Array]:
        chosen = self.conditions == CONDITIONS.index(condition)
        return self.cells[chosen], self.faces[chosen]


def assign_boundaries(config: Config, mesh: Mesh, topology: Topology) -> Boundaries:
    cells, faces = topology.boundary
    automatic, own = boundary_groups(mesh, topology), own_groups(mesh, topology)
    groups = automatic | {name: members for name, (members, _) in own.items()}
    for name in config.boundaries:
        if name not in groups:
            raise config.error(("boundaries", name), unknown_name("face group", name, list(groups), mesh))
        if name in own and own[name][1]:
            cause = f"{own[name][1]} of its faces lie inside {mesh.name}, where no boundary condition can hold"
            raise config.error(("boundaries", name), cause)
        if not len(groups[name]):
            raise config.error(("boundaries", name), f"{mesh.name} has no such faces")

    def code(condition: str) -> int:
        return CONDITIONS.index("stacey" if condition == "absorbing" else condition)

    def breadth(name: str) -> int:
        return BREADTH.get(name, int(name not in own))

    conditions = np.zeros(len(cells), np.int8)
    for name, condition in DEFAULTS.items():
        conditions[automatic[name]] = code(condition)  # by position, whatever the file calls its faces
    names = sorted(config.boundaries, key=breadth, reverse=True)
    for place, name in enumerate(names):
        for other in names[:place]:
            differs = breadth(other) == breadth(name) and code(config.boundaries[other]) != code(
                config.boundaries[name]
            )
            if differs and len(shared := np.intersect1d(groups[name], groups[other])):
                cause = f"{len(shared)} of its faces are also in {other!r}, which is {config.boundaries[other]}"
                raise config.error(("boundaries", name), cause)
        conditions[groups[name]] = code(config.boundaries[name])
    return Boundaries(cells, faces, conditions, groups)


def face_damping(model: Model, cells: Array, faces: Array) -> Array:
    """[row, column, face, point on it]: force per velocity under the Stacey condition, in SI units."""
    dimension, degree = model.mesh.dimension, model.degree
    points, weights = face_points(dimension, degree + 1), tensor_weights(degree, dimension - 1)

    def damping(piece: slice) -> Array:
        rows = np.arange(len(cells[piece]))[:, None]
        at = (rows, points[faces[piece]])
        tangents = [tangent[:, *at] for tangent in geometry.tangents(model.mesh, cells[piece], degree)]
        normal: Array = np.array(cofactors(tangents))[faces[piece] // 2, :, rows[:, 0]].swapaxes(0, 1)
        area = np.sqrt((normal**2).sum(axis=0))
        vp, vs, density = (values if values.shape[1] == 1 else values[at] for values in model.sample(cells[piece]))
        return np.array(elastic.impedance(vp, vs, density, list(normal / area))) * (area * weights)

    none = np.zeros((dimension, dimension, 0, len(weights)))
    size = geometry.POINTS_PER_PIECE // (degree + 1) ** dimension
    return np.concatenate([none, *in_pieces(damping, len(cells), size)], axis=2)


def implicit_damping(rates: Array, step: float) -> Array:
    """(I + step/2 · rates)⁻¹ at each node, for symmetric `rates` [row, column, node] of damping over mass.

    Centred in time, the damping only ever removes energy and leaves the stable step as it was.
    """
    matrix = list(np.eye(len(rates))[..., None] + step / 2 * rates)
    return np.array(cofactors(matrix)) / determinant(matrix)
