"""The checked mesh, with its materials and boundaries."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sem.absorbing.extended_mesh import ExtendedMesh, bare_body
from sem.acquisition.listing import Listing, list_shots
from sem.arrays import Array
from sem.config.meshing import USUAL_DEGREE
from sem.config.schema import Config
from sem.geography import Geography, check_distortion, find_geography
from sem.mesh.mesh import Mesh
from sem.mesh.surface import connected_parts
from sem.mesh.topology import Topology, build_topology
from sem.meshing.making import described_mesh
from sem.model.assignment import build_model
from sem.model.boundaries import Boundaries, assign_boundaries
from sem.model.material_field import Earth
from sem.model.materials import Model
from sem.space import geometry
from sem.space.alignment import align
from sem.space.conformity import check_conforming, check_hanging_media


@dataclass(frozen=True, eq=False)
class Domain:
    """The mesh with its topology, model and boundary conditions. Nothing here depends on the device."""

    mesh: Mesh
    degree: int
    topology: Topology
    coordinates: Array
    """The lattice coordinates of the cells; see `sem.space.alignment`."""
    mirrored: int
    """The number of cells that were stored in mirrored order and had to be flipped."""
    model: Model
    boundaries: Boundaries
    geography: Geography | None

    @property
    def body(self) -> ExtendedMesh:
        """Return the mesh as an `ExtendedMesh` that has no absorbing layer yet."""
        return bare_body(self.mesh, self.topology, self.coordinates, self.boundaries)

    def ground(self) -> tuple[Array, Array]:
        """Return the cells and faces of the solid's top, including the floor of open water.

        A model without a solid gives the top of the fluid.
        """
        top = self.boundaries.groups["top"]
        fluid = self.model.fluid
        cells, faces = self.boundaries.cells[top], self.boundaries.faces[top]
        if fluid.all() or not (wet := fluid[cells]).any():
            return cells, faces
        bodies = self.fluid_bodies()
        open_water = np.append(np.isin(bodies, bodies[cells[wet]]), False)
        floor = np.nonzero(~fluid[:, None] & open_water[self.topology.neighbours])
        return np.concatenate([cells[~wet], floor[0]]), np.concatenate([faces[~wet], floor[1]])

    def fluid_bodies(self) -> Array:
        """Return a label for each cell. Fluid cells that are connected through shared nodes have the same label."""
        cells = np.flatnonzero(self.model.fluid)
        count = len(self.mesh.cells)
        corners = self.mesh.corners[cells]
        return connected_parts(
            count + len(self.mesh.points), np.repeat(cells, corners.shape[1]), count + corners.ravel()
        )[:count]


def build_domain(config: Config, mesh: Mesh | None = None, listings: Sequence[Listing] = ()) -> Domain:
    """Build or load the mesh, check and align it, and assign its boundary conditions and materials.

    `listings` are the shots that the mesh is for. By default they are read from the configuration, if need be.
    """
    earth = Earth(config.all_shots(), find_geography(config))
    mesh = described_mesh(earth, lambda: listings or list_shots(config), mesh)
    return domain_of(earth, mesh)


def domain_of(earth: Earth, mesh: Mesh) -> Domain:
    """Check and align a mesh, and assign its boundary conditions and materials."""
    config = earth.config
    if earth.geography:
        check_distortion(config, earth.geography, mesh.points)
    degree = config.mesh.degree or mesh.degree or USUAL_DEGREE
    mesh, mirrored = geometry.unmirror(mesh, degree)
    topology = build_topology(mesh)
    check_conforming(mesh, topology)
    mesh, topology, coordinates = align(mesh, topology)
    boundaries = assign_boundaries(config, mesh, topology)
    model = _model_on(earth, mesh, topology, degree, boundaries)
    return Domain(mesh, degree, topology, coordinates, mirrored, model, boundaries, earth.geography)


def with_model(domain: Domain, config: Config, degree: int | None = None) -> Domain:
    """Return the same elements with the boundary conditions and materials of `config`, and at another `degree`."""
    earth = Earth(config, find_geography(config))
    degree = degree or domain.degree
    boundaries = assign_boundaries(config, domain.mesh, domain.topology)
    model = _model_on(earth, domain.mesh, domain.topology, degree, boundaries)
    return replace(domain, degree=degree, model=model, boundaries=boundaries, geography=earth.geography)


def change_domain(
    domain: Domain, config: Config, mesh: Mesh | None, sections: Collection[str], listings: Sequence[Listing]
) -> Domain:
    """Return what `build_domain` would for a `config` that differs from the domain's in these `sections` only."""
    new_model = any(name in sections for name in ("boundaries", "polarization", "materials", "attenuation"))
    to_tolerance = config.mesh.tolerance or (config.mesh.extent and not config.mesh.points_per_wavelength)
    if "geography" in sections or "mesh" in sections or (new_model and (config.mesh.extent or to_tolerance)):
        return build_domain(config, mesh, listings)
    if to_tolerance:
        earth = Earth(config, domain.geography)
        new = described_mesh(earth, lambda: listings, mesh)
        if new.degree != domain.mesh.degree or not np.array_equal(new.points, domain.mesh.points):
            return domain_of(earth, new)
    return with_model(domain, config) if new_model else replace(domain, model=replace(domain.model, config=config))


def _model_on(earth: Earth, mesh: Mesh, topology: Topology, degree: int, boundaries: Boundaries) -> Model:
    top = boundaries.groups["top"]
    model = build_model(earth, mesh, degree, (boundaries.cells[top], boundaries.faces[top]))
    check_hanging_media(mesh, topology, model.fluid)
    return model
