"""The checked mesh, with its materials and boundaries."""

from dataclasses import dataclass, replace

import numpy as np

from sem.absorbing.extended_mesh import ExtendedMesh, bare_body
from sem.arrays import Array
from sem.config.schema import Config
from sem.geography import Geography, check_distortion, find_geography
from sem.mesh.mesh import Mesh
from sem.mesh.surface import connected_parts
from sem.mesh.topology import Topology, build_topology
from sem.meshing.making import described_mesh
from sem.model.boundaries import Boundaries, assign_boundaries
from sem.model.material_field import Earth
from sem.model.materials import Model, build_model
from sem.space import geometry
from sem.space.alignment import align
from sem.space.conformity import check_conforming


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


def build_domain(config: Config, mesh: Mesh | None = None, like: Domain | None = None, hold: bool = False) -> Domain:
    """Build or load the mesh, and assign its boundary conditions and materials.

    Whatever is unchanged is reused from `like`, a domain that was built from the same `mesh` argument. The built-in
    mesher makes a new mesh for a new model, unless `upload_probe` is set.
    """

    def same(*sections: str) -> bool:
        # Arrays, functions and files may have changed unseen, so a section that is given again counts as new.
        return like is not None and all(getattr(config, name) is getattr(like.model.config, name) for name in sections)

    if like and same("geography", "mesh", "boundaries", "polarization", "materials", "attenuation"):
        return replace(like, model=replace(like.model, config=config))
    earth = Earth(config, find_geography(config))
    if like and same("geography", "mesh") and (hold or not config.mesh.extent):
        mesh = like.mesh
        degree = like.degree
        topology = like.topology
        coordinates = like.coordinates
        mirrored = like.mirrored
    else:
        mesh, degree, topology, coordinates, mirrored = _build_mesh(config, earth, mesh)
    boundaries = assign_boundaries(config, mesh, topology)
    model = _model_on(earth, mesh, degree, boundaries)
    return Domain(mesh, degree, topology, coordinates, mirrored, model, boundaries, earth.geography)


def at_degree(domain: Domain, config: Config, degree: int) -> Domain:
    """Return the same elements with the model sampled for another degree, without letting the mesher resize them."""
    model = _model_on(Earth(config, domain.geography), domain.mesh, degree, domain.boundaries)
    return replace(domain, degree=degree, model=model)


def _model_on(earth: Earth, mesh: Mesh, degree: int, boundaries: Boundaries) -> Model:
    top = boundaries.groups["top"]
    return build_model(earth, mesh, degree, (boundaries.cells[top], boundaries.faces[top]))


def _build_mesh(config: Config, earth: Earth, mesh: Mesh | None) -> tuple[Mesh, int, Topology, Array, int]:
    """Return the checked and aligned mesh, and the `degree`, `topology`, `coordinates` and `mirrored` of `Domain`."""
    mesh = _load_mesh(config, earth, mesh)
    if earth.geography:
        check_distortion(config, earth.geography, mesh.points)
    degree = config.mesh.degree or mesh.degree or 4
    mesh, mirrored = geometry.unmirror(mesh, degree)
    topology = build_topology(mesh)
    check_conforming(mesh, topology)
    mesh, topology, coordinates = align(mesh, topology)
    return mesh, degree, topology, coordinates, mirrored


def _load_mesh(config: Config, earth: Earth, mesh: Mesh | None) -> Mesh:
    if mesh is not None and config.mesh.given:
        raise config.error(("mesh",), "a Mesh was passed as well; leave out the file, box or extent, or the Mesh")
    mesh = mesh or described_mesh(config, earth)
    if mesh.dimension != config.dimension:
        cause = f"{mesh.name} is {mesh.dimension}-D, but the sources' positions have {config.dimension} entries"
        raise config.error(("mesh",), cause)
    return mesh
