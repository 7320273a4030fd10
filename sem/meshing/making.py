"""The mesh that a configuration describes, of whichever kind."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sem.config.loading import load_config
from sem.config.schema import Config
from sem.geography import find_geography
from sem.io.meshes import read_mesh
from sem.mesh.box import box_mesh
from sem.mesh.mesh import Mesh
from sem.meshing.limits import MAX_ELEMENTS, refuse_beyond_memory
from sem.meshing.mesher import generate_mesh
from sem.model.material_field import Earth


def make_mesh(config: str | Path | Mapping[str, Any] | Config, *, overrides: Sequence[str] = ()) -> Mesh:
    """Read or build the mesh of a YAML file, a mapping or a `Config`. Sources and receivers are not placed."""
    checked = load_config(config, overrides)
    return described_mesh(checked, Earth(checked, find_geography(checked)))


def described_mesh(config: Config, earth: Earth) -> Mesh:
    """Read the mesh from its file, generate it from an extent, or build it as a box, as the configuration asks."""
    asked = config.mesh
    if asked.file:
        mesh = read_mesh(asked.file)
        refuse_beyond_memory(config, len(mesh.cells))
        return mesh
    if asked.extent:
        return generate_mesh(config, earth)
    if not (asked.box and asked.elements):
        raise config.error(("mesh",), "give a file, or a box and its elements, or an extent and a frequency")
    if math.prod(asked.elements) > MAX_ELEMENTS:
        cause = f"that makes {math.prod(asked.elements):,} elements; the limit is {MAX_ELEMENTS:,}"
        raise config.error(("mesh", "elements"), cause)
    refuse_beyond_memory(config, math.prod(asked.elements))
    return box_mesh([extent for extent in (asked.box.x, asked.box.y, asked.box.z) if extent], asked.elements)
