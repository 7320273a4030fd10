"""Refuse a force that would push the mesh away through its Stacey faces.

Those faces are dashpots: they resist motion, but hold nothing in place. Under a force that stays on, the whole mesh
moves off at a steady speed, where the Earth around it would have held it.
"""

import math

import numpy as np

from sem.acquisition.signals import Signal
from sem.arrays import Array
from sem.errors import InputError
from sem.layer.design import Layer
from sem.layer.graded import Graded
from sem.mesh.lattice import face_points
from sem.solver.domain import Domain
from sem.solver.forcing import Forcing
from sem.solver.shot import Shot

BALANCED = 1e-6
"""Forces cancel if their sum and their torque are below this share of their sizes."""
LONGEST_PUSH = 0.5
"""A force that ends may push one way for this share of the time that the slowest wave takes to cross the mesh."""


def unbalanced_forces(forcing: Forcing, domain: Domain) -> dict[Signal, Array]:
    """The signals whose forces would move or turn a free body, and the positions of those forces."""
    points, found = forcing.sources.points, {}
    pushing = np.array([index for index, point in enumerate(points) if point.force], int)
    if len(domain.boundaries.under("rigid")[0]):
        return {}
    for column in np.unique(forcing.columns[pushing]):
        members = pushing[forcing.columns[pushing] == column]
        forces, positions = np.array([points[index].force for index in members]), forcing.positions[members]
        arms = positions - positions.mean(axis=0)
        moments = arms.T @ forces if forces.shape == arms.shape else np.zeros((1, 1))  # SH waves turn nothing
        size, span = np.abs(forces).sum(), np.abs(arms).max()
        if (
            np.abs(forces.sum(axis=0)).max() > BALANCED * size
            or np.abs(moments - moments.T).max() > BALANCED * size * span
        ):
            found[forcing.signals[column]] = positions
    return found


def find_drift(shot: Shot, domain: Domain, layer: Layer) -> InputError | None:
    config, mesh = shot.config, domain.mesh
    cells, faces = domain.boundaries.under("stacey")
    detour = 0.0
    # A graded layer ends in Stacey faces too. Left to itself, it is so thick that no wave returns from them.
    if config.absorbing_layer.elements and not len(cells) and isinstance(layer.design, Graded):
        cells, faces = domain.boundaries.under("absorbing")
        detour = 2 * min(sizes.sum() for sizes in layer.design.sizes)
    if config.solver.allow_drift or not len(cells) or not (forces := unbalanced_forces(shot.forcing, domain)):
        return None
    corners = mesh.points[np.unique(mesh.corners[cells[:, None], face_points(mesh.dimension, 2)[faces]])]
    slowest, fastest = domain.model.speed_limits(cells)
    crossing = (float(np.linalg.norm(np.ptp(mesh.points, axis=0))) + detour) / slowest.min()
    for signal, positions in forces.items():
        low, high = positions.min(axis=0), positions.max(axis=0)
        distance = np.linalg.norm(corners - corners.clip(low, high), axis=1).min() + detour
        if _pushes_on(signal, config.time.end - distance / fastest.max(), crossing):
            holding = "a layer so thin" if detour else "stacey faces"
            remedy = "Leave out absorbing_layer.elements" if detour else "Make those faces absorbing, the default"
            cause = (
                f"this force keeps pushing one way, and {holding} cannot hold the mesh in place, so all of it would "
                f"drift. {remedy}. If the drift does not matter, as in accelerations, set solver.allow_drift: true"
            )
            return config.error(signal.place(config), cause)
    return None


def _pushes_on(signal: Signal, until: float, crossing: float) -> bool:
    """Whether what it does before `until` lasts, or goes on for long beside the `crossing` time."""
    start, step, samples = signal.whole()
    felt = samples[: max(0, math.floor((until - start) / step))] / np.abs(samples).max()
    if not len(felt) or np.abs(felt).max() < 0.01:
        return False
    return signal.ends_on_offset() or bool(np.abs(np.cumsum(felt)).max() * step > LONGEST_PUSH * crossing)
