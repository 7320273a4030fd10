"""Decide which material applies where in the mesh, and refuse gaps and overlaps."""

from functools import partial

import numpy as np

from sem.arrays import Array, in_pieces
from sem.config.schema import Config, LinearProfile, Material
from sem.mesh.mesh import Mesh
from sem.mesh.outline import boundary_groups
from sem.mesh.topology import build_topology
from sem.model.maps import ground_raster
from sem.model.material_field import Earth
from sem.model.materials import FACE_TOLERANCE, Model, among, unknown_name
from sem.model.roughness import average_rough_cells
from sem.model.stiffness import check_anisotropy
from sem.model.systems import require_one_system
from sem.space import geometry


def build_model(earth: Earth, mesh: Mesh, degree: int, top_faces: tuple[Array, Array] | None = None) -> Model:
    """Give every element its material. A place with no material, or with two, is refused.

    `top_faces` holds the cells at the top of the mesh and a face of each. A caller who has them saves the search.
    """
    config = earth.config
    count = len(mesh.cells)
    low, high = _height_ranges(mesh, degree) if any(m.z for m in config.materials) else (np.zeros(count),) * 2
    owners = np.full(count, -1, np.int32)
    touched = np.zeros(count, bool)
    members = {}
    layers = layers_in_cells(mesh)
    layered = np.zeros(count, bool) if layers is None else layers[0] < layers[1]
    # Lists of cells and not masks, or a material for every few cells would cost the square of their number.
    claims = list[Array]()
    all_cells = np.arange(count, dtype=np.int32)
    for index, material in enumerate(config.materials):
        if material.region is not None and material.region not in members:
            members[material.region] = np.sort(all_cells[_region_cells(config, mesh, index, layers)])
        bottom, top = material.z or (-np.inf, np.inf)
        candidates = all_cells if material.region is None else members[material.region]
        if not len(claim := candidates[(low[candidates] < top) & (high[candidates] > bottom)]):
            raise config.error(("materials", index), f"it applies to no element of {mesh.name}")
        for other, earlier in enumerate(claims if touched[claim].any() else []):
            regions = {material.region, config.materials[other].region}
            rivals = claim if None in regions or len(regions) == 1 else claim[~layered[claim]]
            if _heights_overlap(material, config.materials[other]) and len(both := rivals[among(rivals, earlier)]):
                cause = f"{mesh.describe_cell(int(both[0]))} has two materials: this one and materials[{other}]"
                raise config.error(("materials", index), cause)
        owners[claim[(low[claim] >= bottom) & (high[claim] <= top) & ~layered[claim]]] = index
        touched[claim] = True
        claims.append(claim)
    if not touched.all():
        cell = int(touched.argmin())
        names = [name for name, cells in mesh.regions.items() if cell in cells]
        where = f" (region {', '.join(names)})" if names else ""
        cause = f"{mesh.describe_cell(cell)}{where} has no material; {count - touched.sum():,} in all have none"
        raise config.error(("materials",), cause)
    _check_heights(config, mesh, claims, np.flatnonzero((owners < 0) & ~layered), low, high)
    material_varies = [
        bool(m.model) or any(isinstance(value, LinearProfile) for _, value in m) for m in config.materials
    ]
    fluid, anisotropic = np.zeros((2, count), bool)
    for index, (material, claim) in enumerate(zip(config.materials, claims, strict=True)):
        check_anisotropy(config, index)
        if material.fluid or material.anisotropic:
            (fluid if material.fluid else anisotropic)[claim] = True
    for index, (material, claim) in enumerate(zip(config.materials, claims, strict=True) if fluid.any() else ()):
        if not material.fluid and len(both := claim[fluid[claim]]):
            cause = (
                f"it shares {mesh.describe_cell(int(both[0]))} with a fluid. A fluid must end on element faces: "
                "mesh the interface, and name the regions or give its exact height"
            )
            raise config.error(("materials", index), cause)
    varying = np.array([*material_varies, True])[owners]
    model = Model(config, mesh, degree, owners, varying, members, fluid, anisotropic, earth.sources, layers=layers)
    averages = bool(mesh.tolerance) if config.mesh.effective_medium is None else config.mesh.effective_medium
    if not averages:
        _refuse_unseen(model)
    _prepare_sources(earth, mesh, degree, claims, top_faces)
    if earth.sources or (averages and owners.min() < 0):
        model = model.surveyed()
    for source in earth.sources.values():
        source.require_used()
    return average_rough_cells(model) if averages and model.survey is not None else model


def _refuse_unseen(model: Model) -> None:
    """Refuse a material that holds at no GLL point."""
    unseen = set(range(len(model.config.materials))) - set(np.unique(model.owners).tolist())
    for cells in model.batches(np.flatnonzero(model.owners < 0)) if unseen else ():
        unseen -= set(
            np.unique(model.point_owners(cells, geometry.positions(model.mesh, cells, model.degree))).tolist()
        )
    if unseen:
        cause = f"it holds at no GLL point of {model.mesh.name}: the layer is too thin for the mesh"
        raise model.config.error(("materials", min(unseen)), f"{cause}. Refine it, or set mesh.effective_medium: true")


def _prepare_sources(
    earth: Earth, mesh: Mesh, degree: int, claims: list[Array], top_faces: tuple[Array, Array] | None
) -> None:
    """Prepare each velocity model for sampling. `claims` holds the cells of each material."""
    if earth.geography is None and len(systems := earth.systems()) > 1:
        require_one_system(earth.config, systems, mesh.points[:, :-1].mean(axis=0))
    ground = None
    for index, source in earth.sources.items():
        if ground is None and source.needs_ground:
            top_faces = top_faces or _find_top(mesh)
            if not len(top_faces[0]):
                raise source.error(f"its depths count from the surface, but {mesh.name} has no top faces")
            ground = ground_raster(mesh, degree, *top_faces)
        source.prepare(*_box(mesh, claims[index]), ground, partial(_inner_points, mesh, claims[index]))


def _inner_points(mesh: Mesh, cells: Array, fraction: float) -> Array:
    """Return [axis, cell, point]: each cell's middle, and its corners moved that `fraction` of the way to it."""
    corners = mesh.points.T[:, mesh.corners[cells]]
    middles = corners.mean(axis=2, keepdims=True)
    return np.concatenate([middles, corners + fraction * (middles - corners)], axis=2)


def _find_top(mesh: Mesh) -> tuple[Array, Array]:
    topology = build_topology(mesh)
    cells, faces = topology.boundary
    top = boundary_groups(mesh, topology)["top"]
    return cells[top], faces[top]


def _box(mesh: Mesh, cells: Array) -> tuple[Array, Array]:
    """Return the lowest and the highest coordinates that these cells can reach, allowing for curved faces."""
    used = np.zeros(len(mesh.points), bool)
    used[mesh.cells[cells]] = True
    points = mesh.points[used]
    bulge = 0.0
    if mesh.order > 1:
        bulge = max(in_pieces(lambda piece: geometry.bulges(mesh, cells[piece]).max(), len(cells), 4096))
    return points.min(axis=0) - bulge, points.max(axis=0) + bulge


def _check_heights(config: Config, mesh: Mesh, claims: list[Array], cut: Array, low: Array, high: Array) -> None:
    """Refuse a gap between layers inside one of the `cut` cells, even where no GLL point falls in it."""
    covered = low[cut]
    above = np.full(len(cut), np.inf)
    for (bottom, top), index in sorted((m.z, n) for n, m in enumerate(config.materials) if m.z):
        claimed = among(cut, claims[index])
        above = np.where(claimed & (bottom > covered), np.minimum(above, bottom), above)
        covered = np.where(claimed & (bottom <= covered), top, covered)
    if len(gaps := np.flatnonzero(covered < high[cut])):
        cell, start = cut[gaps[0]], covered[gaps[0]]
        span = f"from z = {start:.6g} to {min(above[gaps[0]], high[cell]):.6g}"
        raise config.error(("materials",), f"{mesh.describe_cell(cell)} has no material {span}")


def _region_cells(config: Config, mesh: Mesh, index: int, layers: Array | None) -> Array:
    region = str(config.materials[index].region)
    if region not in mesh.regions:
        raise config.error(("materials", index, "region"), unknown_name("region", region, list(mesh.regions), mesh))
    if layers is None or mesh.layering is None or region not in mesh.layering.names:
        return mesh.regions[region]
    layer = mesh.layering.names.index(region)
    return np.flatnonzero((layers[0] <= layer) & (layer <= layers[1]))


def layers_in_cells(mesh: Mesh) -> Array | None:
    """Return `Model.layers`, or None if the cells follow all layers."""
    if not (layering := mesh.layering):
        return None
    layers = np.zeros((2, len(mesh.cells)), np.int16)
    for layer, name in enumerate(layering.names):
        layers[:, mesh.regions[name]] = layer
    cells = np.flatnonzero(layers[0] < len(layering.names) - 1)

    def look(piece: slice) -> None:
        found = layering.layers_at(geometry.positions(mesh, cells[piece], 2), layers[0, cells[piece], None])
        layers[:, cells[piece]] = found.min(axis=1), found.max(axis=1)

    in_pieces(look, len(cells), 4096)
    return layers


def _height_ranges(mesh: Mesh, degree: int) -> tuple[Array, Array]:
    """Return each cell's lowest and highest z, moved inwards by `FACE_TOLERANCE`."""

    def extremes(piece: slice) -> Array:
        heights = geometry.positions(mesh, piece, 1 if mesh.order == 1 else degree)[-1]
        return np.stack([heights.min(axis=1), heights.max(axis=1)])

    low, high = np.concatenate(in_pieces(extremes, len(mesh.cells), 4096), axis=1)
    margin = FACE_TOLERANCE * (high - low)
    return low + margin, high - margin


def _heights_overlap(first: Material, second: Material) -> bool:
    return first.z is None or second.z is None or max(first.z[0], second.z[0]) < min(first.z[1], second.z[1])
