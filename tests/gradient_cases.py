"""Small inversions that combine the physics, and derivatives of their misfits by finite differences."""

import json
import sys

import numpy as np
from earth_models import RICKER, SEDIMENT, SHALE, WATER, ZINC, point, sea, sea_materials
from graded_meshes import crossed, spaced
from small_runs import ROCK, awkward, config, cube

import sem

PROPERTIES = ("vp", "vs", "density")
MEDIA = {
    "rock": [ROCK],
    "lossy": [ROCK | {"qp": 45, "qs": 25, "z": [0, 600]}, SEDIMENT | {"qkappa": 90, "qmu": 12, "z": [600, 1000]}],
    "uniform lossy": [ROCK | {"qkappa": 60, "qmu": 20}],
    "shale": [SHALE | {"qmu": 40}],
    "water": [WATER],
    "lossy water": [WATER | {"qkappa": {"value": 15.0, "gradient": [0.01, 0.02]}}],
    "sea": sea_materials(),
    "lossy sea": sea_materials({"qkappa": 40}, {"qp": 50, "qs": 30}, {"qmu": 80}),
    "antiplane": [{"vs": 1700.0, "density": 2200.0, "qs": 25}],
    "zinc": [ZINC],
}
WEIGHTS = {"displacement": 1, "velocity": 0.1, "acceleration": 0.01, "pressure": 1e-7, "strain": 200, "rotation": 200}
"""With these, each quantity counts about as much."""
EVERY = tuple(WEIGHTS)


def random_misfit(traces):
    """Linear in the traces, with smooth weights that differ for each. So its gradient is the transpose's."""
    random = np.random.default_rng(len(traces.quantity))
    phases, rates = random.uniform(0, 9, (2, *traces.synthetic.shape[:2], 1))
    weights = np.cos(phases + (3 + rates) * traces.time) * traces.interval
    return (weights * traces.synthetic).sum(), weights


def case(
    medium,
    boundary,
    solver,
    *,
    dimension=2,
    levels=False,
    quantities=("displacement",),
    degree=3,
    count=4,
    refined=False,
):
    """Settings and a mesh. `boundary` may also be a type of layer."""
    wet, antiplane = "water" in medium or "sea" in medium, medium == "antiplane"
    mesh = crossed(dimension, 8) if levels else sea(dimension, count) if "sea" in medium else awkward(dimension, count)
    condition = "absorbing" if boundary in ("pml", "graded") else boundary
    settings = config(
        dimension,
        {"precision": "float64", "allow_unresolved": True} | solver,
        mesh={"degree": degree},
        materials=MEDIA[medium],
        attenuation={"reference_frequency": 2},
        boundaries={"sides": condition, "bottom": condition},
        time={"start": -1.1, "end": 0.7, "local_stepping": levels},
        output={"quantities": list(quantities), "interval": 0.01},
        gradient={
            "misfits": [{"function": random_misfit, "quantity": name, "weight": WEIGHTS[name]} for name in quantities]
        },
    )
    if levels:
        widths = [1, 1, 1, 0.1, 1, 0.04, 1, 0.3]
        mesh.points[:] = spaced(dimension, [widths[::-1], *[widths] * (dimension - 1)]).points
        settings["time"]["step"] = 0.005 if "water" in medium else 0.0025
    elif boundary == "pml":
        mesh = cube(dimension, count)
    if refined:  # through the sources' elements and the sea floor, and out to the side
        settings["mesh"]["refine"] = [{"x": [0, 440], "z": [590, 890], "size": 0.7 * 1000 / count}]
        settings["mesh"]["refine"][0] |= {"y": [440, 460]} if dimension == 3 else {}
    if condition == "absorbing":
        settings["absorbing_layer"] = {"type": boundary, "elements": 2}
    settings["receivers"][1]["position"] = point(dimension, 20, 640, 910)
    shot = {"position": point(dimension, 31, 450, 880), "pressure": 3e8, "time_function": RICKER}
    blast = dict.fromkeys(["xx", "zz", "yy"][:dimension], 1e12)
    if wet:
        burst = {"position": point(dimension, 530, 350, 800), "moment_tensor": blast, "time_function": RICKER}
        settings["sources"] = [shot, burst, *settings["sources"][: "sea" in medium]]
    elif antiplane:
        tensor = {"xy": 1e11, "yz": -2e11}
        settings["polarization"] = "sh"
        settings["sources"] = [
            {"position": [430, 610], "force": 1e9, "time_function": RICKER},
            {"position": [730, 310], "moment_tensor": tensor, "time_function": RICKER},
        ]
    else:
        push = {"position": point(dimension, 820, 350, 300), "force": point(dimension, 2e9, 1e9, -3e9)}
        settings["sources"].append(push | {"time_function": RICKER | {"delay": 0.1}})
    if dimension == 3 and medium == "lossy water":
        settings["materials"] = [WATER | {"qkappa": 15}]
    return settings, mesh


def wiggled(materials, key, size):
    """With one property changed by up to this share, differently in each material and at each point."""

    def change(index, material):
        if not material.get(key):
            return material

        def model(*places):
            phase = sum(place / length for place, length in zip(places, (130, -170, 210), strict=False))
            return {key: material[key] * (1 + size * (0.3 + 0.7 * np.cos(phase + 2 * index)))}

        return {name: value for name, value in material.items() if name != key} | {"model": model}

    return [change(*pair) for pair in enumerate(materials)]


def taylor(inversion, gradient, materials, key, sizes):
    """For each size, the misfit's change and the one that the gradient foretells."""

    def evaluate(size):
        misfit, model = (
            inversion.misfit(materials=wiggled(materials, key, size)),
            inversion.setup.placement.domain.model,
        )
        assert not any("recomputed" in note for note in inversion.notes)
        return misfit, model.sample(np.arange(len(model.owners)))[PROPERTIES.index(key)]

    start = evaluate(0.0)[1]
    found = [evaluate(size) for size in sizes]
    return np.array([(misfit - gradient.misfit, (gradient.mesh[key] * (now - start)).sum()) for misfit, now in found]).T


def prepared(settings, mesh):
    inversion = sem.prepare_inversion(settings, mesh=mesh)
    return inversion, inversion.gradient()


def gaps(ours, theirs):
    """The largest difference of two gradients, over the largest value of its kind."""
    pairs = [(ours.mesh[key], theirs.mesh[key]) for key in PROPERTIES] + [(ours.misfit, theirs.misfit)]
    pairs += [(own[key], theirs.sources[shot][key]) for shot, own in ours.sources.items() for key in own]
    return max(np.abs(np.nan_to_num(a - b)).max() / (np.abs(np.nan_to_num(b)).max() or 1) for a, b in pairs)


def with_shots(settings):
    """Each source as a shot of its own."""
    return settings | {"sources": [], "shots": [{"sources": [source]} for source in settings["sources"]]}


def shared_case(shots, medium, boundary, solver, choices):
    settings, mesh = case(medium, boundary, solver, **choices)
    if solver["device"] == "cuda":  # ranks that share a card take milliseconds for each exchange
        settings["time"] |= {"start": -1.0, "end": -0.75}
    else:
        settings["gradient"]["memory"] = 0.004 if choices.get("dimension", 2) == 2 else 0.1
    return with_shots(settings) if shots else settings, mesh


if __name__ == "__main__":
    for path, arguments in json.loads(sys.argv[1]).items():
        settings, mesh = shared_case(*arguments)
        sem.gradient(settings, mesh=mesh, output=path)
