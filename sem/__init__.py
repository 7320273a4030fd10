"""Spectral-element seismic waves on GPUs and CPUs."""

from importlib import import_module
from typing import Any

from sem.errors import InputError, RunError, SemError
from sem.version import __version__

# Imported on first use, so that the command line starts at once.
_HOMES = {
    "run": "sem.api",
    "run_shots": "sem.api",
    "prepare": "sem.api",
    "check": "sem.api",
    "gradient": "sem.api",
    "prepare_inversion": "sem.api",
    "Gradient": "sem.output.gradient",
    "estimate_error": "sem.api",
    "compare": "sem.output.comparison",
    "inspect": "sem.output.summary",
    "devices": "sem.backends.inventory",
    "plot": "sem.plots.kinds",
    "validate": "sem.validation.runner",
    "bench": "sem.benchmark.timing",
    "Simulation": "sem.runtime.simulation",
    "load": "sem.output.loading",
    "Result": "sem.output.result",
    "export": "sem.exports",
    "import_specfem": "sem.specfem",
    "export_model": "sem.exports.model",
    "Config": "sem.config.schema",
    "load_config": "sem.config.loading",
    "Mesh": "sem.mesh.mesh",
    "box_mesh": "sem.mesh.box",
    "forecast": "sem.api",
    "make_mesh": "sem.meshing.making",
    "read_mesh": "sem.io.meshes",
    "write_mesh": "sem.io.meshes",
    "mesh_from_ibool": "sem.io.meshes",
}
__all__ = ["InputError", "RunError", "SemError", "__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sem' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
