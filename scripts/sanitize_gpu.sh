#!/usr/bin/env bash
# Runs the kernels of a step, under each strategy, and of a gradient, through compute-sanitizer's memcheck and racecheck.
# Usage: sanitize_gpu.sh [TOOL [STRATEGY]]. By default all of both.
set -euo pipefail
cd "$(dirname "$0")/.."

for tool in ${1:-memcheck racecheck}; do
  PYTHONPATH=".:tests:${PYTHONPATH:-}" compute-sanitizer --tool "$tool" --error-exitcode 1 python3 - ${2:-} <<'PYTHON'
import sys

import cupy
from earth_models import scenario
from gradient_cases import case
from small_runs import awkward, config, star

import sem
from sem.backends.cuda.source import STRATEGIES
from sem.timestepping import cfl_limit

# One allocation per array, so that no access past its end lands in a neighbour.
cupy.cuda.MemoryPool = type("Unpooled", (), {"malloc": staticmethod(cupy.cuda.memory._malloc)})
cfl_limit.ROUNDS = (2,)  # racecheck is slow, and the step is given
for assembly in sys.argv[1:] or STRATEGIES:
    runs = [(config(mesh.dimension, {}), mesh) for mesh in (awkward(2, (19, 13)), awkward(3, (5, 4, 3)), star(3))]
    for name, dimension in ("sea", 3), ("lossy rock", 3), ("lossy water", 2):
        settings, mesh = scenario(name, dimension, {})
        runs.append((settings | {"absorbing_layer": settings.get("absorbing_layer", {}) | {"elements": 2}}, mesh))
    for settings, mesh in runs:
        settings["solver"] = {"device": "cuda", "assembly": assembly, "allow_unresolved": True}
        for source in settings["sources"]:
            source["time_function"] = {"type": "ricker", "frequency": 390}
        settings["receivers"] = settings["receivers"][:1]
        settings["time"] = {"end": 0.001, "step": 0.0002, "dispersion_correction": False}
        settings["output"] = {"quantities": ["velocity", "pressure"], "energy_interval": 0.002}
        settings["output"]["peak_motion"] = any(material.get("vs") for material in settings["materials"])
        print(assembly, len(mesh.cells), "elements,", sem.run(settings, mesh=mesh).attributes["steps"], "steps")
for medium, boundary, choices in ("lossy sea", "graded", {"levels": True}), ("uniform lossy", "pml", {"dimension": 3}):
    settings, mesh = case(medium, boundary, {"device": "cuda"}, **choices)
    for source in settings["sources"]:
        source["time_function"] = {"type": "ricker", "frequency": 100}
    settings["time"] |= {"start": "auto", "end": 0.005, "dispersion_correction": False}
    settings["output"] = {}
    settings["time"].setdefault("step", 0.002)
    print("gradient of", medium, sem.gradient(settings, mesh=mesh).attributes["steps"], "steps")
PYTHON
done
