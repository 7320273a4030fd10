"""Physics that the package does not have, added as a user would. As a script, it runs one job on its ranks."""

import json
import sys

import numpy as np
from earth_models import point
from full_runs import everything, stop_at

import sem
from sem.equations.elastic import Elastic
from sem.mesh.basis import gll_weights, tensor_weights
from sem.physics.functions import maximum, minimum, sqrt, where
from sem.physics.law import NonlinearLaw
from sem.physics.node_operation import NodeOperation, Nodes, Stage
from sem.physics.tensors import dot
from sem.runtime.time_loop import ChunkSizes
from sem.space import geometry


def return_to_yield_surface(at):
    """Von Mises plasticity with kinematic hardening. The state `relief` is the stress that yielding has taken away."""
    trial = [[s - r for s, r in zip(*rows, strict=True)] for rows in zip(at.stress, at.relief, strict=True)]
    square = len(trial) == len(trial[0])
    mean = sum(row[n] for n, row in enumerate(trial)) / len(trial) if square else 0.0
    excess = [
        [stress - at.hardening * relief - (mean if i == j else 0.0) for j, (stress, relief) in enumerate(zip(*rows))]  # noqa: B905
        for i, rows in enumerate(zip(trial, at.relief, strict=True))
    ]
    size = sqrt(sum(dot(row, row) for row in excess) / (2 if square else 1))
    flow = where(size > at.strength, (1 - at.strength / size) / (1 + at.hardening), 0.0)
    at.relief = [[r + flow * e for r, e in zip(*rows, strict=True)] for rows in zip(at.relief, excess, strict=True)]
    at.stress = [[s - flow * e for s, e in zip(*rows, strict=True)] for rows in zip(trial, excess, strict=True)]


def plastic(shape, strength, hardening):
    """A solid that yields wherever its vs is below 2,000 m/s. `shape` is that of its stress."""

    class Plastic(Elastic):
        nonlinear_law = NonlinearLaw(return_to_yield_surface, ("strength", "hardening"), {"relief": shape})

        def is_nonlinear(self, material):
            return material.vs < 2000

        def nonlinear_parameters(self, local):
            return {"strength": strength, "hardening": hardening}

    return Plastic


def slip_weakening(at):
    """Friction against a fixed plane. A node sticks until the sum of all forces on it passes its strength."""
    node = at.node
    strength = maximum(at.static - at.weakening * at.slip, at.dynamic)
    size = sqrt(dot(node.q, node.q))
    kept = where(size > strength, 1 - strength / size, 0.0)
    node.q = [kept * q for q in node.q]
    at.slip = at.slip + at.step.factor * node.inverse_mass * (size - minimum(size, strength))


def with_friction(parent, x, static, dynamic, distance):
    """The solid `parent`, with friction on the plane at `x`. The strengths are in Pa, and `distance` in metres."""

    class Rubbing(parent):
        def node_operations(self, length):
            mesh, degree = self.model.mesh, self.model.degree
            positions = geometry.positions(mesh, np.arange(len(mesh.cells)), degree)
            on_left = (positions[0].mean(axis=1) < x) & self.cells
            cells, points = np.nonzero((abs(positions[0] - x) < 1e-6) & on_left[:, None])
            weights = tensor_weights(degree, mesh.dimension)[points] / gll_weights(degree)[0]
            half_sides = np.ptp(positions[1:, cells], axis=2) / 2
            areas = weights * np.prod(half_sides / length, axis=0)
            parameters = {"static": static, "dynamic": dynamic, "weakening": (static - dynamic) * length / distance}
            nodes = {"node": Nodes(self.name, cells * positions.shape[2] + points)}
            given = {name: value * areas for name, value in parameters.items()}
            return [NodeOperation(slip_weakening, Stage.AFTER_ASSEMBLY, nodes, given, {"slip": ()})]

    return Rubbing


def with_everything(dimension, solver, friction):
    """Water over lossy, yielding sediment and anisotropic rock, in a layer, with time levels or with friction."""
    settings, mesh = everything("sea", dimension, solver)
    settings["output"] = {"quantities": ["displacement", "velocity"], "interval": 0.01, "peak_motion": True}
    settings["receivers"] += [{"name": "R", "position": point(dimension, 600, 500, 700)}]
    settings["time"] = {"end": 0.8} if friction else settings["time"] | {"dispersion_correction": "auto"}
    solid = plastic((dimension, dimension), 300.0 if dimension == 3 else 1e5, 0.3)
    if friction:
        strength = 300.0 if dimension == 3 else 1e5
        solid = with_friction(solid, np.unique(mesh.points[:, 0])[4], strength, strength / 2, strength * 1e-7)
    return settings, mesh, [solid]


def run(dimension, solver, friction, path, stop=None, resume=False):
    settings, mesh, physics = with_everything(dimension, solver, friction)
    simulation = sem.prepare(settings, mesh=mesh, output=path, physics=physics, resume=resume)
    simulation.chunk_sizes = ChunkSizes(chunk=16, ahead=0)
    try:
        return simulation.run(progress=stop_at(simulation.time_axis.steps * stop if stop else np.inf))
    except KeyboardInterrupt:
        return None


if __name__ == "__main__":
    run(**json.loads(sys.argv[1]))
