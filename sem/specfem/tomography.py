"""A material that a tomography file fills."""

from pathlib import Path

import numpy as np

from sem.arrays import Array
from sem.input_files import FileError, naming
from sem.io.models.tomography import read_ranges, read_tomography
from sem.mesh.mesh import format_position
from sem.model.volume import Volume
from sem.raster import three
from sem.space import geometry
from sem.specfem.case import DEGREE, SpecfemCase
from sem.specfem.model import SpecfemMaterial, SpecfemModel
from sem.specfem.text import InputLine

_NO_SHEAR = 1e-6  # of the file's highest vs
_CELLS_PER_PIECE = 4096


def tomography_material(case: SpecfemCase, line: InputLine, path: Path, fluid: bool) -> SpecfemMaterial:
    """Return the material that a tomography file fills.

    `fluid` is what the material's row says. SPECFEM goes by the file's vs where the two differ.
    """
    with naming(path):
        (_, vp), (lowest_vs, highest_vs), (_, density) = read_ranges(path).tolist()
        if vp <= 0:
            raise FileError(f"the highest vp in its header must be above zero, but is {vp:g}")
    case.translated("A tomography file is a model with fill: nearest, as SPECFEM takes edge values outside the grid.")
    case.trap(f"SPECFEM clips {path.name} to the ranges in its header. Here a value outside them is refused.")
    if fluid and lowest_vs:
        case.trap(f"{path.name} has a nonzero vs, so its acoustic material is a solid.")
    if not fluid and not highest_vs:
        raise line.error(f"this material is a solid, but vs is 0 throughout {path.name}; make it acoustic")
    vs = 0.0 if fluid and not lowest_vs else highest_vs
    return SpecfemMaterial(line, density, vp, vs, tomography=path)


def check_fluids(model: SpecfemModel) -> None:
    """Refuse a fluid whose elements lie where its tomography file, which may hold rock too, has a nonzero vs."""
    for name, material in model.materials.items():
        if material.tomography and material.fluid and read_ranges(material.tomography)[1, 1]:
            place = _find_shear(model, model.mesh.regions[name], material.tomography)
            if place is not None:
                raise material.line.error(
                    f"material {name} is a fluid, but {material.tomography.name} has a nonzero vs in it at "
                    f"{format_position(place)}, which SPECFEM cannot keep as a fluid; give it a file of its own with "
                    "vs = 0, or make it elastic"
                )


def _find_shear(model: SpecfemModel, cells: Array, path: Path) -> Array | None:
    """Return a GLL point of these cells at which the file's vs is not zero, or None if there is none."""
    with naming(path):
        vs = Volume(read_tomography(path), None, model.mesh.dimension).part(["vs"], [slice(None)] * 3)
    threshold = _NO_SHEAR * vs.values.max()
    for first in range(0, len(cells), _CELLS_PER_PIECE):
        places = geometry.positions(model.mesh, cells[first : first + _CELLS_PER_PIECE], DEGREE)
        for cell, point in np.argwhere(vs.sample(three(places))[0][0] > threshold)[:1]:
            return places[:, cell, point]
    return None
