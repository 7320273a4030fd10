"""Read a configuration, and let a GPU wake while the solver is imported."""

from pathlib import Path

from sem.config.loading import load_config
from sem.config.schema import Config
from sem.driver import wake_gpu
from sem.parallel.launching import launched_size


def load_and_wake(path: Path, overrides: list[str] | None) -> Config:
    config = load_config(path, overrides or ())
    if config.solver.device != "cpu" and launched_size() == 1:
        wake_gpu()
    return config
