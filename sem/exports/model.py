"""Export the model at the GLL points for ParaView."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sem.config.loading import is_config_file, load_config
from sem.config.schema import Config
from sem.discretization.model_values import UNITS, quantities, rebuild_domain, values_of
from sem.errors import InputError
from sem.exports.elements import PointData, paraview_target, write_elements
from sem.mesh.mesh import Mesh
from sem.output.files import keep_inputs
from sem.output.gradient import Gradient
from sem.output.loading import load
from sem.output.result import Result
from sem.output.staging import check_replaceable, staged


def export_model(
    source: Result | Gradient | Config | Mapping[str, Any] | str | Path,
    output: str | Path,
    *,
    mesh: Mesh | None = None,
    overwrite: bool = False,
) -> Path:
    """Write vp, vs, density and any Q of a configuration or a result to a `.vtkhdf` file, and return its path.

    No element shares its points, so interfaces stay sharp. `mesh` stands in for the configuration's own.
    """
    target = paraview_target(output, "model")
    if isinstance(source, str | Path) and not is_config_file(source):
        source = load(source)
    if isinstance(source, Gradient):
        raise InputError("a gradient holds no model; leave out --model for its kernels, or give its configuration")
    opened = source if isinstance(source, Result) else load_config(source).all_shots()
    result = opened.path if isinstance(opened, Result) else None
    if isinstance(opened, Config):
        keep_inputs(target, opened.input_files())
    check_replaceable([target], result, overwrite)
    with staged(target.parent, [], result, overwrite) as stage:
        model = rebuild_domain(opened, mesh).model
        units = {name: UNITS[name] for name in quantities(model)}
        data = PointData("model", units, np.float32, lambda cells: values_of(model, list(units), cells, model.degree))
        write_elements(stage, target, model.mesh, model.degree, data)
    return target
