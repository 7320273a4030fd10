"""The Python calls behind the commands."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sem.config.loading import load_config
from sem.config.schema import Config
from sem.mesh.mesh import Mesh
from sem.output.files import check_free
from sem.output.result import Result
from sem.solver.simulation import Simulation

ConfigLike = str | Path | Mapping[str, Any] | Config


def configure(config: ConfigLike, overrides: Sequence[str] = (), output: str | Path | None = None) -> Config:
    loaded = load_config(config, overrides)
    if output is None:
        return loaded
    return loaded.model_copy(update={"output": loaded.output.model_copy(update={"file": Path(output).absolute()})})


def run(
    config: ConfigLike,
    *,
    mesh: Mesh | None = None,
    output: str | Path | None = None,
    overrides: Sequence[str] = (),
    overwrite: bool = False,
    progress: Callable[[int], None] = lambda steps: None,
) -> Result:
    """Run a YAML file, a mapping of the same shape, or a `Config`.

    `mesh` stands in for the configuration's file or box, `output` for its `output.file`, and `overrides` are changes
    such as "solver.device=cpu". An existing result is replaced only with `overwrite`.
    """
    checked = configure(config, overrides, output)
    check_free(checked, overwrite)
    return Simulation(checked, mesh).run(overwrite=overwrite, progress=progress)
