"""Small meshes and configurations for the tests of the solver."""

import mesh_shapes as shapes
import numpy as np
from scipy.spatial import ConvexHull

import sem
from sem.backends.interface import Probe
from sem.mesh.simplices import split_simplices
from sem.runtime.design import Job, place

ROCK = {"vp": 3000.0, "vs": 1700.0, "density": 2200.0}


def config(dimension, solver, **changes):
    """A run in a cube from 0 to 1000 m, whose mesh is passed apart."""
    vector = (lambda *values: list(values)) if dimension == 3 else (lambda x, y, z: [x, z])
    tensor = {"xx": 1e12, "zz": -3e11, "xz": 5e11} | ({"yy": 2e11, "xy": -4e11, "yz": 7e11} if dimension == 3 else {})
    ricker = {"type": "ricker", "frequency": 1.5}
    return {
        "materials": [ROCK],
        "sources": [{"position": vector(430, 520, 610), "moment_tensor": tensor, "time_function": ricker}],
        "receivers": [
            {"name": "deep", "position": vector(700, 310, 240)},
            {"name": "top", "position": vector(250, 640, 1000), "allow_afloat": True},
        ],
        "boundaries": {"sides": "stacey", "bottom": "stacey"},
        "time": {"end": 1.0},
        "solver": solver,
    } | changes


def cube(dimension, count):
    return shapes.moved(shapes.unit_box(dimension, count), lambda points: 1000 * points)


def awkward(dimension, count, seed=0):
    """Shuffled cells, all skewed, and curved in one corner of the cube only."""
    random = np.random.default_rng(seed)

    def inside(points):
        return np.prod(np.sin(np.pi * points), axis=1, keepdims=True).round(12)

    mesh = shapes.unit_box(dimension, count)
    mesh = shapes.moved(mesh, lambda p: p + (inside(p) > 0) * random.uniform(-0.15, 0.15, p.shape) / np.max(count))
    mesh = shapes.raised(mesh, 2)
    mesh.points[:] += 0.1 / np.max(count) * inside(mesh.points) * (mesh.points < 0.3).all(axis=1, keepdims=True)
    return shapes.shuffled(shapes.moved(mesh, lambda points: 1000 * points), random)


def star(dimension):
    """A ball of simplices that all meet at its centre: 64 cells share that node in 2-D, and 108 in 3-D."""
    outside = shapes.unit_box(dimension, 16 if dimension == 2 else 3).points
    outside = outside[((outside == 0) | (outside == 1)).any(axis=1)]
    sphere = (outside - 0.5) / np.linalg.norm(outside - 0.5, axis=1, keepdims=True)
    simplices = np.insert(ConvexHull(sphere).simplices + 1, 0, 0, axis=1)
    return split_simplices(500 + 500 * np.vstack([np.zeros(dimension), sphere]), simplices)


def loaded(settings, mesh):
    """The problem and its back end, at rest."""
    prepared = sem.Simulation(sem.load_config(settings | {"receivers": []}), mesh, strict=False)
    prepared.backend.zero()
    return prepared.problem, prepared.backend


def state(problem, backend, index=0):
    """u and q of one field, each [node, component]."""
    field, held = problem.fields[index], backend.fields[index]
    every = field.selection(np.arange(field.node_count))
    return [
        held.observe(held.upload_probe(Probe(every, np.full(field.node_count, slot))))().astype(float)
        for slot in (0, -1)
    ]


def placed_shot(checked, mesh=None):
    """The sources and receivers of a configuration in its mesh, with no operator built."""
    job = Job(checked, mesh, strict=False)
    return place(job, job.build_domain).shots[0]
