"""Measure the sponge layer's spurious reflections and work, for a range of values of each of its constants.

One constant is varied at a time, in 2-D models at degree 4. Each is compared with one too large to reflect.
"""

from functools import partial

from fitting import FORCE, PRESSURE, ROCK, TENSOR, WATER, ReflectionCase, Settings, fit_reflection, main, ricker

from sem.absorbing import sponge

LAYERS: list[Settings] = [
    {"vp": 1800, "vs": 800, "density": 2000, "z": [-300, 0]},
    {"vp": 4500, "vs": 2600, "density": 2600, "z": [-1e6, -300]},
]
OCEAN: list[Settings] = [WATER | {"z": [-400, 0]}, ROCK | {"z": [-1e6, -400]}]
SHALE = ROCK | {"thomsen": {"epsilon": 0.25, "delta": -0.05, "gamma": 0, "tilt": 30}}
# Zinc's P and S waves are strongly anisotropic, and some run backwards.
ZINC = {"vp": 2960, "vs": 2360, "density": 7100, "thomsen": {"epsilon": 0.83, "delta": 2.7, "gamma": 0}}

ISOTROPIC = [
    ReflectionCase((30, 15), [ROCK], FORCE | ricker(4) | {"position": [1530, -40]}, 3, 3000),  # surface waves
    ReflectionCase((60, 12), [ROCK], TENSOR | ricker(4) | {"position": [330, -970]}, 4.5, 3000),  # grazing waves
    ReflectionCase((30, 15), LAYERS, TENSOR | ricker(2) | {"position": [1030, -940]}, 4, 4500),  # guided waves
    ReflectionCase((30, 15), OCEAN, PRESSURE | ricker(3.5) | {"position": [1030, -140]}, 3, 3000),
]
ANISOTROPIC = [
    ReflectionCase((30, 20), [SHALE], FORCE | ricker(4) | {"position": [1030, -240]}, 3, 3700),
    ReflectionCase((30, 20), [ZINC], FORCE | ricker(4) | {"position": [1030, -240]}, 2, 5000),
]
VALUES: dict[str, tuple[list[float], list[ReflectionCase]]] = {
    "GROWTH": ([0.4, 0.5, 0.7, 0.8], ISOTROPIC),
    "ONSET": ([4, 4.6, 5.8, 6.5], ISOTROPIC),
    "HEAD_START": ([0.4, 0.6, 1, 1.3], ISOTROPIC),
    "FASTEST_RATE": ([2, 3, 6, 8], ISOTROPIC),
    "FIRST_CELL": ([0.7, 0.8, 1, 1.15], ISOTROPIC),
    "REACH": ([0.5, 1, 1.5, 4], ISOTROPIC),
    "GENTLENESS": ([0, 0.5, 1.5, 2], ANISOTROPIC),
}

if __name__ == "__main__":
    fits = {
        name: partial(fit_reflection, sponge, values=values, cases=cases) for name, (values, cases) in VALUES.items()
    }
    main(__doc__, fits)
