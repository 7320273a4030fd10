"""The model that a run used or would use, for pictures and exports."""

import numpy as np

from sem.arrays import Array
from sem.config.medium import QUALITIES
from sem.config.schema import Config, Strengths
from sem.discretization.domain import Domain, build_domain
from sem.errors import InputError
from sem.mesh.lattice import flatten, lattice
from sem.mesh.mesh import Mesh
from sem.meshing.making import as_first_made
from sem.model.material_point import PROPERTIES, MaterialPoints
from sem.model.materials import Model
from sem.output.result import Result

UNITS = {"vp": "m/s", "vs": "m/s", "density": "kg/m^3"} | dict.fromkeys(QUALITIES, "")


def rebuild_domain(source: Result | Config, mesh: Mesh | None) -> Domain:
    """Build the domain of a configuration or a result.

    A result holds only its configuration, so the files that it names are read again.
    """
    if isinstance(source, Config):
        return build_domain(source, mesh)
    if mesh is None and not source.config.mesh.given:
        raise InputError(f"{source.label} was run on a Mesh made in Python; pass it to this call as mesh")
    domain = build_domain(as_first_made(source.config) if source.estimated_error is None else source.config, mesh)
    # A result keeps only its own shot, and a mesh that is made to a tolerance depends on the others too.
    if (count := len(domain.mesh.cells)) != source.attributes["elements"] and not domain.mesh.tolerance:
        raise InputError(
            f"{domain.mesh.name} has {count:,} elements, but {source.label} was run on "
            f"{source.attributes['elements']:,}, so this is not its mesh"
        )
    return domain


def quantities(model: Model) -> list[str]:
    """Return the names of the model's quantities: vp, vs, density, and each Q that some material has."""
    keys = {key for source in model.sources.values() for key in source.keys}
    keys |= {key for m in model.config.materials for key, q in m.qualities.items() if not isinstance(q, Strengths)}
    return [*PROPERTIES, *(key for key in QUALITIES if key in keys)]


def values_of(model: Model, names: list[str], cells: Array, degree: int) -> list[Array]:
    """Return each named quantity as [cell, GLL point]. A Q is NaN in a material without it."""

    def value(local: MaterialPoints, name: str) -> Array:
        if name in PROPERTIES:
            return local.speeds[PROPERTIES.index(name)]
        loss = local.loss(name)
        return 1 / loss if local.has(name) and not isinstance(loss, Strengths) else np.full((1, 1), np.nan)

    gathered = model.gather(cells, lambda local: [value(local, name) for name in names], degree)
    return [np.broadcast_to(values, (len(cells), (degree + 1) ** model.mesh.dimension)) for values in gathered]


def small_cells(count: int, rank: int, degree: int) -> Array:
    """Return the corners [small cell, corner] of the cells between neighbouring GLL points.

    There are `count` elements or faces of `rank` dimensions, whose points are numbered one after the other.
    """
    corners = flatten(lattice(rank, degree)[:, None] + lattice(rank, 2), degree + 1)
    return (corners + (degree + 1) ** rank * np.arange(count)[:, None, None]).reshape(-1, 2**rank)
