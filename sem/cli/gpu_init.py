"""Read a configuration, and initialise the GPU in the background while the solver is imported."""

from pathlib import Path

from sem.config.loading import load_config
from sem.config.schema import Config
from sem.driver import wake_gpu
from sem.parallel.launching import launched_size


def load_and_wake(path: Path, overrides: list[str] | None) -> Config:
    """Load a configuration. If a single process may run it on a GPU, start that GPU's context too."""
    config = load_config(path, overrides or ())
    if config.solver.device != "cpu" and launched_size() == 1:
        wake_gpu()
    return config
