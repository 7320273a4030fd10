"""Export a gradient's sensitivity kernels for ParaView."""

from pathlib import Path

import numpy as np

from sem.arrays import Array
from sem.discretization.model_values import UNITS
from sem.exports.elements import PointData, paraview_target, write_elements
from sem.output.files import keep_inputs
from sem.output.gradient import Gradient
from sem.output.staging import check_replaceable, staged


def export_kernels(gradient: Gradient, output: Path, overwrite: bool) -> Path:
    target = paraview_target(output, "gradient")
    keep_inputs(target, gradient.inputs)
    check_replaceable([target], gradient.path, overwrite)
    versions = {"": gradient} | ({"_unsmoothed": gradient.unsmoothed} if gradient.smoothing else {})
    units = {
        f"{key}_kernel{suffix}": f"misfit/({UNITS[key]})/m^{gradient.dimension}"
        for suffix in versions
        for key in gradient.mesh
    }

    def values(cells: Array) -> list[Array]:
        return [version.kernel_in(key, cells) for version in versions.values() for key in gradient.mesh]

    with staged(target.parent, [], gradient.path, overwrite) as stage:
        # A misfit of displacements, per cubic metre, can lie below float32's range.
        data = PointData("gradient", units, np.float64, values)
        write_elements(stage, target, gradient.elements, gradient.degree, data)
    return target
