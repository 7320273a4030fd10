"""Small models that combine the physics, in a cube from 0 to 1000 m."""

import mesh_shapes as shapes
import numpy as np
from small_runs import ROCK, config, cube

WATER = {"vp": 1500.0, "vs": 0, "density": 1000.0}
SEDIMENT = {"vp": 2000.0, "vs": 900.0, "density": 1900.0}
ZINC = {"density": 7100, "stiffness": {"c11": 165e9, "c13": 50e9, "c33": 62e9, "c55": 39.6e9}}
ZINC_3D = {
    "density": 7100,
    "stiffness": ZINC["stiffness"] | {"c22": 165e9, "c23": 50e9, "c44": 39.6e9, "c12": 31e9, "c66": 67e9},
}
SHALE = ROCK | {"thomsen": {"epsilon": 0.25, "delta": -0.05, "gamma": 0.2, "tilt": 35}}
RICKER = {"type": "ricker", "frequency": 1.5}


def point(dimension, x, y, z):
    return [x, y, z] if dimension == 3 else [x, z]


def sea(dimension, count, seed=1):
    """Water over sediment over rock, a quarter, a quarter and a half of the height, with a curved sea floor."""
    mesh = shapes.raised(cube(dimension, count), 2)
    mesh = shapes.shuffled(mesh, np.random.default_rng(seed))
    heights = mesh.points[mesh.cells].mean(axis=1)[:, -1]
    bands = {"rock": heights < 500, "sediment": (heights > 500) & (heights < 750), "water": heights > 750}
    hills = np.prod(np.cos(mesh.points[:, :-1] / 170 - 1), axis=1)
    mesh.points[:, -1] += 60 * hills * np.interp(mesh.points[:, -1], [0, 750, 1000], [0, 1, 0])
    mesh.regions.update({name: np.flatnonzero(cells) for name, cells in bands.items()})
    return mesh


def sea_materials(water=(), sediment=(), rock=()):
    return [
        WATER | dict(water, region="water"),
        SEDIMENT | dict(sediment, region="sediment"),
        ROCK | dict(rock, region="rock"),
    ]


def scenario(name, dimension, solver, count=4):
    """Settings and a mesh."""
    rising = {"value": 20.0, "gradient": point(dimension, 0.01, 0.02, 0.3)}
    shot = {"position": point(dimension, 310, 450, 880), "pressure": 3e7, "time_function": RICKER}
    settings = config(dimension, solver, boundaries={}, attenuation={"reference_frequency": 2})
    settings["receivers"][1]["position"][-1] = 910
    settings["output"] = {"quantities": ["displacement", "velocity", "pressure", "strain"], "energy_interval": 0.4}
    mesh = cube(dimension, count)
    if name == "sea":
        mesh = sea(dimension, count)
        settings["materials"] = sea_materials({"qkappa": 40}, {"qp": 50, "qs": 30}, SHALE | {"qmu": 80})
        settings["sources"].append(shot)
    elif name == "lossy rock":
        settings["materials"] = [ROCK | {"qkappa": 200, "qmu": rising}]
        settings["absorbing_layer"] = {"type": "pml"}
    elif name == "lossy water":
        settings |= {"materials": [WATER | {"qkappa": rising}], "sources": [shot]}
    elif name == "antiplane":
        source = {"position": [430, 610], "force": 1e9, "time_function": RICKER}
        materials = [SHALE | {"qs": 25, "z": [0, 400]}, SEDIMENT | {"z": [400, 1000]}]
        settings |= {"polarization": "sh", "materials": materials, "sources": [source]}
        settings["output"]["quantities"] = ["displacement", "acceleration", "rotation"]
    return settings, mesh


SCENARIOS = [(name, dimension) for dimension in (2, 3) for name in ("sea", "lossy rock", "lossy water")]
SCENARIOS.append(("antiplane", 2))
