"""Seeded combinations of features. As a script, it runs one on the ranks that it is started on."""

import json
import sys

import mesh_shapes as shapes
import numpy as np
import pytest
from earth_models import SEDIMENT, SHALE, WATER, point
from full_runs import stop_at
from small_runs import ROCK, config

import sem
from sem.runtime.time_loop import ChunkSizes

CHOICES = {
    "dimension": [2, 2, 3],
    "degree": [2, 3, 4, 5, 6, 7, 8],
    "precision": ["float32", "float64"],
    "medium": ["rock", "layers", "shale", "water", "sea", "antiplane"],
    "attenuation": [False, True],
    "boundary": ["free", "rigid", "stacey", "absorbing", "absorbing"],
    "mesh": ["box", "shuffled", "curved", "unstructured"],
    "levels": [False, True],
    "ranks": [1, 1, 2, 3],
    "resume": [False, True],
    "refined": [False, True],
}


def draws(count, seed):
    """Each choice is dealt from its own shuffled pack, so that a few draws hold every value."""
    random = np.random.default_rng(seed)
    packs = {name: random.permutation(count) % len(values) for name, values in CHOICES.items()}
    drawn = [{name: CHOICES[name][pack[n]] for name, pack in packs.items()} for n in range(count)]
    return [draw | {"dimension": 2} if draw["medium"] == "antiplane" else draw for draw in drawn]


def build_mesh(draw):
    """The unit cube's middle plane stays flat, for a sea floor."""
    dimension, random = draw["dimension"], np.random.default_rng(0)
    across = 2 if draw["mesh"] == "unstructured" else 3 if dimension == 3 else 5
    counts = (1 if draw["mesh"] == "unstructured" and dimension == 3 else across,) * (dimension - 1)
    mesh = shapes.unit_box(dimension, (*counts, 2 if draw["mesh"] == "unstructured" or dimension == 3 else 4))
    if draw["mesh"] == "unstructured":
        mesh = shapes.through_simplices(mesh)
    elif draw["levels"]:
        mesh.points[:, 0] = np.interp(mesh.points[:, 0], [0, 1 / across, 1], [0, 0.25 / across, 1])
    if draw["mesh"] == "curved":
        mesh = shapes.raised(mesh, 2)
        mesh.points[:, :1] += 0.03 * np.prod(np.sin(np.pi * mesh.points), axis=1, keepdims=True).round(12)
    mesh = shapes.moved(mesh, lambda points: 1000 * points)
    return mesh if draw["mesh"] == "box" else shapes.shuffled(mesh, random)


def build(draw, solver):
    """Settings and a mesh. The time levels come with a coarse `step` in the draw."""
    dimension, medium = draw["dimension"], draw["medium"]
    lower, upper = {"z": [0, 500]}, {"z": [500, 1000]}
    graded = ROCK | {"vs": {"value": 1700, "gradient": point(dimension, 0.1, 0.05, -0.2)}}
    materials = {
        "rock": [ROCK],
        "layers": [graded | lower, SEDIMENT | upper],
        "shale": [SHALE | lower, ROCK | upper],
        "water": [WATER],
        "sea": [graded | lower, WATER | upper],
        "antiplane": [graded | lower, SEDIMENT | upper],
    }[medium]
    if draw["attenuation"]:
        materials = [own | {"qmu" if own["vs"] else "qkappa": 20 + 50 * n} for n, own in enumerate(materials)]
    ricker = {"type": "ricker", "frequency": 0.8 * draw["degree"]}
    source = {"position": point(dimension, 130, 520, 410), "time_function": ricker}
    source |= {"pressure": 1e6} if medium == "water" else {"force": point(dimension, 1e9, 2e9, -1e9)}
    settings = config(
        dimension,
        solver | {"precision": draw["precision"], "allow_unresolved": True},
        mesh={"degree": draw["degree"]},
        materials=materials,
        attenuation={"reference_frequency": 2, "tolerance": 0.05},
        boundaries={"sides": draw["boundary"], "bottom": draw["boundary"]},
        sources=[source | {"force": 1e9} if medium == "antiplane" else source],
        receivers=[
            {"name": "low", "position": point(dimension, 30, 450, 240)},
            {"name": "high", "position": point(dimension, 250, 640, 610)},
        ],
        time={"end": 1.2 / draw["degree"], "local_stepping": "step" in draw, "step": draw.get("step", "auto")},
        output={"quantities": ["displacement", "velocity", "rotation" if medium == "antiplane" else "pressure"]},
        polarization="sh" if medium == "antiplane" else "p-sv",
    )
    if draw["refined"]:  # through the sea floor, and out to the side and its layer
        zone = {"x": [900, 1000], "z": [400, 520], "size": 90 if dimension == 2 else 300}
        settings["mesh"]["refine"] = [zone | ({"y": [0, 100]} if dimension == 3 else {})]
    if draw["boundary"] == "absorbing":
        matched = medium == "rock" and draw["degree"] < 6
        settings["absorbing_layer"] = {"elements": 2, "type": "pml" if matched else "auto"}
    return settings, build_mesh(draw)


def run(draw, solver, path, resume=False):
    """One that is to be resumed stops halfway."""
    settings, mesh = build(draw, solver)
    simulation = sem.prepare(settings, mesh=mesh, output=path, resume=resume)
    if resume or not draw["resume"]:
        return simulation.run()
    simulation.chunk_sizes = ChunkSizes(chunk=16, ahead=0)
    with pytest.raises(KeyboardInterrupt):
        simulation.run(progress=stop_at(simulation.time_axis.steps // 2))


if __name__ == "__main__":
    run(*json.loads(sys.argv[1]))
