"""The mesh that a configuration describes, of whichever kind."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sem.accuracy.wavelength import points_per_wavelength
from sem.acquisition.listing import Listing, list_shots
from sem.config.loading import load_config, with_values
from sem.config.meshing import USUAL_DEGREE
from sem.config.schema import Config
from sem.geography import find_geography
from sem.io.meshes import read_mesh
from sem.mesh.box import box_mesh
from sem.mesh.mesh import Mesh
from sem.meshing.given_mesh import CellSizes
from sem.meshing.limits import refuse_beyond_memory, refuse_too_many
from sem.meshing.refinement import Wanted, refine
from sem.meshing.rows.mesher import mesh_in_rows
from sem.meshing.to_tolerance import mesh_to_tolerance
from sem.meshing.zones import Zones
from sem.model.material_field import Earth

SURVEYS = 3
"""Each refinement of a given mesh shows more of the model, so the sizes are found again, up to this many times."""


def make_mesh(config: str | Path | Mapping[str, Any] | Config, *, overrides: Sequence[str] = ()) -> Mesh:
    """Read or build the mesh of a YAML file, a mapping or a `Config`. Sources and receivers may lie outside it."""
    checked = load_config(config, overrides)
    return described_mesh(Earth(checked.all_shots(), find_geography(checked)), partial(list_shots, checked))


def described_mesh(earth: Earth, listings: Callable[[], Sequence[Listing]], given: Mesh | None = None) -> Mesh:
    """Return the mesh of the configuration, or else the `given` one, refined where the configuration asks.

    `listings` gives the shots. It is called only for a mesh that is made to a tolerance.
    """
    config = earth.config
    asked = config.mesh
    if given is not None and asked.given:
        raise config.error(("mesh",), "a Mesh was passed as well; leave out the file, box or extent, or the Mesh")
    if asked.extent and not asked.points_per_wavelength:
        return mesh_to_tolerance(earth, listings())
    mesh = given or _first_mesh(config, earth)
    if mesh.dimension != config.dimension:
        cause = f"{mesh.name} is {mesh.dimension}-D, but the sources' positions have {config.dimension} entries"
        raise config.error(("mesh",), cause)
    rules: list[Wanted] = [Zones(config, mesh).too_long] if asked.refine else []
    if not asked.tolerance:
        return _refined(config, mesh, rules) if rules else mesh
    refined = mesh = replace(mesh, tolerance=asked.tolerance)
    shots = listings()
    for _ in range(SURVEYS):
        sizes = CellSizes(earth, shots, refined, refined is mesh)
        refuse_too_many(config, ("mesh", "tolerance"), sizes.least_count)
        rules.append(sizes.too_long)
        count = len(refined.cells)
        refined = _refined(config, mesh, rules)
        if len(refined.cells) == count:
            break
    return refined


def _refined(config: Config, mesh: Mesh, rules: list[Wanted]) -> Mesh:
    check_count = partial(refuse_too_many, config, ("mesh", "refine" if config.mesh.refine else "tolerance"))
    return refine(mesh, lambda cells, roots: np.any([rule(cells, roots) for rule in rules], axis=0), check_count)


def as_first_made(config: Config) -> Config:
    """Return the configuration that gives the mesh of a stored run from before there were tolerances."""
    asked = config.mesh
    if not asked.extent or asked.points_per_wavelength:
        return config
    return with_values(config, "mesh", points_per_wavelength=points_per_wavelength(asked.degree or USUAL_DEGREE))


def _first_mesh(config: Config, earth: Earth) -> Mesh:
    """Read the mesh from its file, lay it in rows over an extent, or build it as a box."""
    asked = config.mesh
    if asked.file:
        mesh = read_mesh(asked.file)
        refuse_beyond_memory(config, len(mesh.cells))
        return mesh
    if asked.extent:
        return mesh_in_rows(config, earth)
    if not (asked.box and asked.elements):
        raise config.error(("mesh",), "give a file, or a box and its elements, or an extent")
    refuse_too_many(config, ("mesh", "elements"), math.prod(asked.elements))
    return box_mesh([extent for extent in (asked.box.x, asked.box.y, asked.box.z) if extent], asked.elements)
