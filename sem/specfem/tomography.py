"""A material that a tomography file fills."""

import gzip
import zlib
from pathlib import Path

import numpy as np
from scipy.ndimage import map_coordinates

from sem.arrays import Array
from sem.errors import InputError
from sem.io.files import is_packed, naming
from sem.io.models.tomography import read_tomography
from sem.mesh.mesh import format_position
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
    ranges = _ranges(path)
    lowest_vs, highest_vs = ranges.reals(2, 4)
    case.translated("A tomography file is a model with fill: nearest, as SPECFEM takes edge values outside the grid.")
    case.trap(f"SPECFEM clips {path.name} to the ranges in its header. Here a value outside them is refused.")
    if fluid and lowest_vs:
        case.trap(f"{path.name} has a nonzero vs, so its acoustic material is a solid.")
    if not fluid and not highest_vs:
        raise line.error(f"this material is a solid, but vs is 0 throughout {path.name}; make it acoustic")
    vs = 0.0 if fluid and not lowest_vs else highest_vs
    return SpecfemMaterial(line, ranges.real(5), ranges.positive(1), vs, tomography=path)


def check_fluids(model: SpecfemModel) -> None:
    """Refuse a fluid whose elements lie where its tomography file, which may hold rock too, has a nonzero vs."""
    for name, material in model.materials.items():
        if material.tomography and material.fluid and _ranges(material.tomography).real(3):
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
        contents = read_tomography(path)
    stored = contents.properties["vs"]
    vs = stored.read((slice(None),) * len(stored.axes))
    if vs.ndim != model.mesh.dimension:
        raise InputError(f"{path}: this is a {vs.ndim}-D model, but the mesh is {model.mesh.dimension}-D")
    threshold = _NO_SHEAR * vs.max()
    axes = [contents.axes[name].values for name in stored.axes]
    for first in range(0, len(cells), _CELLS_PER_PIECE):
        places = geometry.positions(model.mesh, cells[first : first + _CELLS_PER_PIECE], DEGREE).reshape(vs.ndim, -1)
        indices = [
            (along - axis[0]) / (axis[1] - axis[0]) if len(axis) > 1 else np.zeros(len(along))
            for along, axis in zip(places[::-1], axes, strict=True)
        ]
        if (is_solid := map_coordinates(vs, indices, order=1, mode="nearest") > threshold).any():
            return places[:, is_solid.argmax()]
    return None


def _ranges(path: Path) -> InputLine:
    """Return the header's fourth line, with the properties' ranges. The rest, which may be huge, is left unread."""
    count = 0
    try:
        with (gzip.open if is_packed(path) else open)(path, "rt", encoding="utf-8-sig", errors="replace") as stream:
            for number, text in enumerate(stream, 1):
                line = InputLine(path, number, text.strip())
                if "coordinate format" in text and "lon / lat / depth" in text:
                    raise line.error("a tomography file in longitude, latitude and depth cannot be imported")
                count += bool(line.numbers)
                if count == 4:
                    return line
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot be read: {error}") from None
    raise InputError(f"{path}: the file ends before its four header lines")
