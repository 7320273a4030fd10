"""The mesh that a configuration describes, of whichever kind."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from sem.config.loading import load_config
from sem.config.schema import Config
from sem.geography import find_geography
from sem.io.meshes import read_mesh
from sem.mesh.box import box_mesh
from sem.mesh.mesh import Mesh
from sem.meshing.limits import refuse_beyond_memory, refuse_too_many
from sem.meshing.mesher import generate_mesh
from sem.meshing.refinement import refine
from sem.meshing.zones import Zones
from sem.model.material_field import Earth


def make_mesh(config: str | Path | Mapping[str, Any] | Config, *, overrides: Sequence[str] = ()) -> Mesh:
    """Read or build the mesh of a YAML file, a mapping or a `Config`. Sources and receivers are not placed."""
    checked = load_config(config, overrides)
    return described_mesh(checked, Earth(checked, find_geography(checked)))


def described_mesh(config: Config, earth: Earth, given: Mesh | None = None) -> Mesh:
    """Return the mesh of the configuration, or else the `given` one, refined where the configuration asks."""
    if given is not None and config.mesh.given:
        raise config.error(("mesh",), "a Mesh was passed as well; leave out the file, box or extent, or the Mesh")
    mesh = given or _first_mesh(config, earth)
    if not config.mesh.refine:
        return mesh
    return refine(mesh, Zones(config, mesh).too_long, partial(refuse_too_many, config, ("mesh", "refine")))


def _first_mesh(config: Config, earth: Earth) -> Mesh:
    """Read the mesh from its file, generate it from an extent, or build it as a box."""
    asked = config.mesh
    if asked.file:
        mesh = read_mesh(asked.file)
        refuse_beyond_memory(config, len(mesh.cells))
        return mesh
    if asked.extent:
        return generate_mesh(config, earth)
    if not (asked.box and asked.elements):
        raise config.error(("mesh",), "give a file, or a box and its elements, or an extent and a frequency")
    refuse_too_many(config, ("mesh", "elements"), math.prod(asked.elements))
    return box_mesh([extent for extent in (asked.box.x, asked.box.y, asked.box.z) if extent], asked.elements)
