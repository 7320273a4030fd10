"""Refuse a force that would push the mesh away through its Stacey faces.

Those faces are dashpots: they resist motion, but hold nothing in place. Under a force that stays on, the whole mesh
moves off at a steady speed, where the Earth around it would have held it.
"""

import numpy as np

from sem.absorbing.design import Layer
from sem.absorbing.sponge import SpongeLayer
from sem.acquisition.signals import Signal
from sem.arrays import Array
from sem.discretization.domain import Domain
from sem.errors import InputError
from sem.mesh.lattice import face_points
from sem.placement.forcing import Forcing
from sem.placement.shot import PlacedShot

BALANCED = 1e-3
"""Forces cancel if their sum and their torque are below this fraction of the largest force."""
LONGEST_PUSH = 0.5
"""A force that ends may push one way for this fraction of the time that the slowest wave takes to cross the mesh."""
TIMES = 1000


class NetForce:
    """The sum of all point forces and of their torques, which would move or rotate a body that nothing holds."""

    def __init__(self, forcing: Forcing, domain: Domain) -> None:
        points = forcing.sources.points
        pushing = np.array([index for index, point in enumerate(points) if point.force], int)
        # A rigid face holds a solid, but water slides along it.
        if not domain.model.fluid[domain.boundaries.under("rigid")[0]].all():
            pushing = pushing[:0]
        self.positions = forcing.positions[pushing]
        self._terms: list[tuple[Signal, Array]] = []
        """Each signal, with the net force and torque that it multiplies. The torque is divided by the mesh's size."""
        for column in np.unique(forcing.columns[pushing]):
            members = pushing[forcing.columns[pushing] == column]
            forces = np.array([points[index].force for index in members])
            arms = (forcing.positions[members] - self.positions.mean(axis=0)) / np.ptp(domain.mesh.points, axis=0).max()
            # The forces of SH waves point out of the plane, and exert no torque within it.
            moments = arms.T @ forces if forces.shape == arms.shape else np.zeros((1, 1))
            self._terms.append((forcing.signals[column], np.append(forces.sum(axis=0), moments - moments.T)))
        self._largest = np.abs(np.array([points[index].force for index in pushing])).max(initial=0)

    def lasting(self) -> Signal | None:
        """Return one of the signals that stay on, or None if there are none or their forces cancel."""
        terms = [(signal, resultant) for signal, resultant in self._terms if signal.ends_on_offset()]
        finals = np.array([resultant * signal.whole()[2][-1] for signal, resultant in terms])
        if terms and np.abs(finals.sum(axis=0)).max() > BALANCED * np.abs(finals).max() > 0:
            strongest = max(np.abs(resultant).max() for _, resultant in terms)
            return terms[0][0] if strongest > 1e-9 * self._largest else None
        return None

    def longest_push(self, until: float) -> tuple[float, Signal | None]:
        """Return the largest impulse up to the time `until` over the largest force, in s, and that force's signal."""
        if not self._terms:
            return 0.0, None
        times = np.linspace(min(until, *(signal.start for signal, _ in self._terms)), until, TIMES)
        impulse = 0.0
        peaks = []
        for signal, resultant in self._terms:
            start, step, samples = signal.whole()
            at = start + step * np.arange(len(samples))
            integral = np.interp(times, at, np.cumsum(samples) * step) + samples[-1] * np.maximum(times - at[-1], 0)
            impulse = impulse + np.outer(integral, resultant)
            peaks.append(np.abs(samples).max() * max(np.abs(resultant).max(), BALANCED * self._largest))
        return float(np.abs(impulse).max() / max(peaks)), self._terms[int(np.argmax(peaks))][0]


def find_drift(shot: PlacedShot, domain: Domain, layer: Layer) -> InputError | None:
    """Return the error to raise if the shot's forces would make the mesh drift, or else None."""
    config, mesh = shot.config, domain.mesh
    cells, faces = domain.boundaries.under("stacey")
    detour = 0.0
    # A sponge layer ends in Stacey faces too. By default it is so thick that no wave returns from them.
    if config.absorbing_layer.elements and not len(cells) and isinstance(layer.design, SpongeLayer):
        cells, faces = domain.boundaries.under("absorbing")
        detour = 2 * min(sizes.sum() for sizes in layer.design.sizes)
    if config.solver.allow_drift or not len(cells) or not len((force := NetForce(shot.forcing, domain)).positions):
        return None
    corners = mesh.points[np.unique(mesh.corners[cells[:, None], face_points(mesh.dimension, 2)[faces]])]
    slowest, fastest = domain.model.speed_limits(cells)
    crossing = (float(np.linalg.norm(np.ptp(mesh.points, axis=0))) + detour) / slowest.min()
    nearest = corners.clip(force.positions.min(axis=0), force.positions.max(axis=0))
    distance = np.linalg.norm(corners - nearest, axis=1).min() + detour
    # Only what has reached the faces by the end can matter.
    seconds, strongest = force.longest_push(config.time.end - distance / fastest.max())
    lasting = force.lasting() if seconds > BALANCED * crossing else None
    if not (signal := lasting or (strongest if seconds > LONGEST_PUSH * crossing else None)):
        return None
    holding = "a layer so thin" if detour else "stacey faces"
    remedy = "Leave out absorbing_layer.elements" if detour else "Make those faces absorbing, the default"
    cause = (
        f"this force keeps pushing one way, and {holding} cannot hold the mesh in place, so all of it would drift. "
        f"{remedy}. If the drift does not matter, as in accelerations, set solver.allow_drift: true"
    )
    return config.error(signal.place(config), cause)
