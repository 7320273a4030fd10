"""Which material applies where in the mesh, and its values at the GLL points."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial

import numpy as np

from sem.arrays import Array, in_pieces
from sem.config.schema import Config, LinearProfile, Material
from sem.mesh.mesh import Mesh
from sem.mesh.outline import boundary_groups
from sem.mesh.topology import build_topology
from sem.model.maps import ground_raster
from sem.model.material_field import Earth
from sem.model.material_point import MaterialPoints
from sem.model.providers import ModelProvider
from sem.model.stiffness import check_anisotropy
from sem.model.systems import require_one_system
from sem.space import geometry
from sem.text import listed

# A height counts as on an element's face within this fraction of the element's own height.
FACE_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class Model:
    """The materials on a mesh. All values are in SI units."""

    config: Config
    mesh: Mesh
    degree: int
    owners: Array
    """This is the index of each cell's material, or -1 where a boundary between height ranges cuts through the cell."""
    varying: Array
    """Whether values change inside each cell."""
    members: dict[str, Array]
    """For each region that a material names, these are its cells in rising order."""
    fluid: Array
    """Whether each cell is a fluid."""
    anisotropic: Array
    """Whether each cell holds an anisotropic material."""
    sources: dict[int, ModelProvider]
    """This is the provider of each material that has a velocity model, by the material's index."""
    survey: Array | None = None
    """These are the extreme values in each cell, which are kept because velocity models are slow to sample.

    The axes are [(vp, vs, density, any wave's speed, 1/Q), (lowest, highest), cell].
    """

    def batches(self, cells: Array) -> list[Array]:
        """Divide the cells into batches of about a million GLL points."""
        size = 2**20 // (self.degree + 1) ** self.mesh.dimension
        return [cells[start : start + size] for start in range(0, len(cells), size)]

    def gather(
        self,
        cells: Array,
        compute: Callable[[MaterialPoints], list[Array]],
        degree: int | None = None,
        picks: Array | None = None,
    ) -> list[Array]:
        """Evaluate `compute` on the materials of these cells.

        Each result is [cell, GLL point], or may be [cell, 1] if it is constant within every cell. With `picks`
        [cell, GLL point], each point takes the values of the picked point of its cell.
        """
        owners = self.owners[cells, None]
        places = None
        middles = None
        if self.varying[cells].any():
            places = geometry.positions(self.mesh, cells, degree or self.degree)
            middles = places.mean(axis=2, keepdims=True) if self.sources else None
            if owners.min() < 0:
                owners = np.where(owners < 0, self.point_owners(cells, places[-1]), owners)
                owners = owners if picks is None else np.take_along_axis(owners, picks, 1)
            places = places if picks is None else np.take_along_axis(places, picks[None], 2)
        present = np.flatnonzero(np.bincount(owners.ravel())).tolist()
        if len(present) == 1:
            values = compute(self._local(present[0], places, middles))
            return [np.broadcast_to(value, (len(cells), value.shape[1])) for value in values]
        results: list[Array] = []
        rows = None if places is None else places.reshape(len(places), owners.size, -1)
        if middles is not None:
            middles = middles.repeat(owners.shape[1], axis=1)
        for index in present:
            selected = np.flatnonzero(owners.ravel() == index)
            values = compute(
                self._local(index, *(None if array is None else array[:, selected] for array in (rows, middles)))
            )
            results = results or [np.empty((owners.size, 1 if rows is None else rows.shape[2])) for _ in values]
            for result, value in zip(results, values, strict=True):
                result[selected] = value
        return [result.reshape(len(cells), -1) for result in results]

    def _local(self, index: int, places: Array | None, middles: Array | None) -> MaterialPoints:
        if index not in self.sources:
            return MaterialPoints(self.config, index, places, {})
        assert places is not None and middles is not None
        return MaterialPoints(self.config, index, places, self.sources[index].sample(places, middles))

    def sample(self, cells: Array, degree: int | None = None) -> list[Array]:
        """Return vp, vs and density, each shaped as in `gather`."""
        return self.gather(cells, lambda local: local.speeds, degree)

    def sampling_degree(self, cells: Array) -> int:
        """Return a degree whose GLL points hold these cells' extremes. A linear profile has them at the corners."""
        linear = self.mesh.order == 1 and not np.isin(self.owners[cells], [-1, *self.sources]).any()
        return 1 if linear else self.degree

    def ranges(self, cells: Array) -> Array:
        """Return the extreme values in each cell, as [(vp, vs, density), (lowest, highest), cell]."""
        if self.survey is not None:
            return self.survey[:3, :, cells]
        return np.array([(v.min(axis=1), v.max(axis=1)) for v in self.sample(cells, self.sampling_degree(cells))])

    def extreme_speeds(self, cells: Array) -> Array:
        """Return the extreme speeds of any wave in any direction, as [(slowest, fastest), cell]."""
        return self._bounds(cells, MaterialPoints.extreme_speeds) if self.survey is None else self.survey[3][:, cells]

    def extreme_losses(self, cells: Array) -> Array:
        """Return the extremes of 1/Q, as [(lowest, highest), cell]. They are infinite where there is no Q."""
        return self._bounds(cells, MaterialPoints.extreme_losses) if self.survey is None else self.survey[4][:, cells]

    def _bounds(self, cells: Array, compute: Callable[[MaterialPoints], list[Array]]) -> Array:
        """Return [result, cell]: the minimum of the first result of `compute`, the maximum of the second, and so on."""
        results = self.gather(cells, compute, self.sampling_degree(cells))
        return np.array([(np.max if n % 2 else np.min)(values, axis=1) for n, values in enumerate(results)])

    def surveyed(self) -> "Model":
        """Return the model with its `survey`. This samples every GLL point once, and so refuses any invalid value."""

        def pairs(local: MaterialPoints) -> list[Array]:
            twice = [values for values in local.speeds for _ in range(2)]
            return [*twice, *local.extreme_speeds(), *local.extreme_losses()]

        def work(piece: slice) -> None:
            survey[:, piece] = self._bounds(np.arange(piece.start, piece.stop), pairs)

        survey = np.empty((10, len(self.owners)))
        in_pieces(work, len(self.owners), geometry.POINTS_PER_PIECE // (self.degree + 1) ** self.mesh.dimension)
        return replace(self, survey=survey.reshape(5, 2, -1))

    def speed_limits(self, cells: Array) -> Array:
        """Return `extreme_speeds`, computed in pieces so that any number of cells fits in memory."""
        return np.concatenate(in_pieces(lambda piece: self.extreme_speeds(cells[piece]), len(cells), 4096), axis=1)

    def point_owners(self, cells: Array, heights: Array) -> Array:
        """Return the index of the material at each of the `heights` [cell, point], or -1 where there is none."""
        # Drawn towards the middle, a point on a face takes its own element's side.
        low, high = heights.min(axis=1, keepdims=True), heights.max(axis=1, keepdims=True)
        margin = 2 * FACE_TOLERANCE * (high - low)
        heights = np.clip(heights, low + margin, high - margin)
        owners = np.full(heights.shape, -1)
        for index, material in enumerate(self.config.materials):
            bottom, top = material.z or (-np.inf, np.inf)
            # A point on a boundary inside its element takes the upper side, however its height was rounded.
            holds = (bottom - margin / 4 <= heights) & (heights < top - margin / 4)
            if material.region is not None:
                holds &= _among(cells, self.members[material.region])[:, None]
            owners[holds] = index
        return owners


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
    # Lists of cells and not masks, or a material for every few cells would cost the square of their number.
    claims = list[Array]()
    all_cells = np.arange(count, dtype=np.int32)
    for index, material in enumerate(config.materials):
        if material.region is not None and material.region not in members:
            members[material.region] = np.sort(all_cells[_region_cells(config, mesh, index)])
        bottom, top = material.z or (-np.inf, np.inf)
        candidates = all_cells if material.region is None else members[material.region]
        if not len(claim := candidates[(low[candidates] < top) & (high[candidates] > bottom)]):
            raise config.error(("materials", index), f"it applies to no element of {mesh.name}")
        for other, earlier in enumerate(claims if touched[claim].any() else []):
            if _heights_overlap(material, config.materials[other]) and len(both := claim[_among(claim, earlier)]):
                cause = f"{mesh.describe_cell(int(both[0]))} has two materials: this one and materials[{other}]"
                raise config.error(("materials", index), cause)
        owners[claim[(low[claim] >= bottom) & (high[claim] <= top)]] = index
        touched[claim] = True
        claims.append(claim)
    if not touched.all():
        cell = int(touched.argmin())
        regions = [name for name, cells in mesh.regions.items() if cell in cells]
        where = f" (region {', '.join(regions)})" if regions else ""
        cause = f"{mesh.describe_cell(cell)}{where} has no material; {count - touched.sum():,} in all have none"
        raise config.error(("materials",), cause)
    _check_heights(config, mesh, claims, owners, low, high)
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
    model = Model(config, mesh, degree, owners, varying, members, fluid, anisotropic, earth.sources)
    unseen = set(range(len(claims))) - set(np.unique(owners).tolist())
    cut = np.flatnonzero(owners < 0)
    for start in range(0, len(cut) if unseen else 0, 1024):
        cells = cut[start : start + 1024]
        unseen -= set(np.unique(model.point_owners(cells, geometry.positions(mesh, cells, degree)[-1])).tolist())
    if unseen:
        cause = f"it holds at no GLL point of {mesh.name}: the layer is too thin for the mesh"
        raise config.error(("materials", min(unseen)), cause)
    _prepare_sources(earth, mesh, degree, claims, top_faces)
    if earth.sources:
        model = model.surveyed()
    for source in earth.sources.values():
        source.require_used()
    return model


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


def _check_heights(config: Config, mesh: Mesh, claims: list[Array], owners: Array, low: Array, high: Array) -> None:
    """Refuse a gap between layers inside an element, even where no GLL point falls in it."""
    cut = np.flatnonzero(owners < 0)
    covered = low[cut]
    above = np.full(len(cut), np.inf)
    for (bottom, top), index in sorted((m.z, n) for n, m in enumerate(config.materials) if m.z):
        claimed = _among(cut, claims[index])
        above = np.where(claimed & (bottom > covered), np.minimum(above, bottom), above)
        covered = np.where(claimed & (bottom <= covered), top, covered)
    if len(gaps := np.flatnonzero(covered < high[cut])):
        cell, start = cut[gaps[0]], covered[gaps[0]]
        span = f"from z = {start:.6g} to {min(above[gaps[0]], high[cell]):.6g}"
        raise config.error(("materials",), f"{mesh.describe_cell(cell)} has no material {span}")


def unknown_name(kind: str, name: str, known: list[str], mesh: Mesh) -> str:
    """Return the message for a region or a face group that the mesh lacks, with the names that it has."""
    hint = "".join(f" Did you mean {match!r}?" for match in get_close_matches(name, known, 1))
    return f"{mesh.name} has no {kind} {name!r}.{hint} It has: {listed(known, 30) or 'none'}"


def _region_cells(config: Config, mesh: Mesh, index: int) -> Array:
    region = str(config.materials[index].region)
    if region not in mesh.regions:
        raise config.error(("materials", index, "region"), unknown_name("region", region, list(mesh.regions), mesh))
    return mesh.regions[region]


def _among(cells: Array, rising: Array) -> Array:
    """Return `np.isin(cells, rising)`, at a cost that follows `cells` alone. `rising` is sorted and not empty."""
    return rising.take(np.searchsorted(rising, cells.astype(rising.dtype)), mode="clip") == cells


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
