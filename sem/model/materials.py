"""Which material holds where, and its values at the grid points."""

from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np

from sem.arrays import Array, in_pieces
from sem.config.schema import Config, Gradient, Material
from sem.mesh.mesh import Mesh
from sem.model.local import Local
from sem.model.stiffness import check_anisotropy
from sem.space import geometry

PROPERTIES = ("vp", "vs", "density")
# A height counts as on an element's face within this share of the element's own height.
FACE_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class Model:
    config: Config
    mesh: Mesh
    degree: int
    owners: Array
    """Each cell's material, or -1 where a boundary between heights cuts through it."""
    varying: Array
    """Whether values change inside each cell."""
    members: dict[str, Array]
    """For each region that a material names, whether each cell is in it."""
    fluid: Array
    anisotropic: Array

    def gather(
        self,
        cells: Array,
        compute: Callable[[Local], list[Array]],
        degree: int | None = None,
        picks: Array | None = None,
    ) -> list[Array]:
        """What `compute` gives for each material, as [cell, grid point], or [cell, 1] where it is constant in all.

        With `picks` [cell, grid point], each point takes the values of that one.
        """
        owners, places = self.owners[cells, None], None
        if self.varying[cells].any():
            places = geometry.positions(self.mesh, cells, degree or self.degree)
            if owners.min() < 0:
                owners = np.where(owners < 0, self.point_owners(cells, places[-1]), owners)
                owners = owners if picks is None else np.take_along_axis(owners, picks, 1)
            places = places if picks is None else np.take_along_axis(places, picks[None], 2)
        present = np.flatnonzero(np.bincount(owners.ravel())).tolist()
        if len(present) == 1:
            values = compute(Local(self.config, present[0], places))
            return [np.broadcast_to(value, (len(cells), value.shape[1])) for value in values]
        results: list[Array] = []
        rows = None if places is None else places.reshape(len(places), owners.size, -1)
        for index in present:
            own = np.flatnonzero(owners.ravel() == index)
            values = compute(Local(self.config, index, None if rows is None else rows[:, own]))
            results = results or [np.empty((owners.size, 1 if rows is None else rows.shape[2])) for _ in values]
            for result, value in zip(results, values, strict=True):
                result[own] = value
        return [result.reshape(len(cells), -1) for result in results]

    def sample(self, cells: Array, degree: int | None = None) -> list[Array]:
        """vp, vs and density."""
        return self.gather(cells, lambda local: local.speeds, degree)

    def telling_degree(self, cells: Array) -> int:
        """A degree whose grid holds these cells' extreme values. A gradient has them at the corners."""
        return 1 if self.mesh.order == 1 and self.owners[cells].min() >= 0 else self.degree

    def ranges(self, cells: Array) -> Array:
        """[(vp, vs, density), (lowest, highest), cell]."""
        return np.array([(v.min(axis=1), v.max(axis=1)) for v in self.sample(cells, self.telling_degree(cells))])

    def extreme_speeds(self, cells: Array) -> Array:
        """[(slowest, fastest), cell], of any wave in any direction."""
        slowest, fastest = self.gather(cells, Local.extreme_speeds, self.telling_degree(cells))
        return np.array([slowest.min(axis=1), fastest.max(axis=1)])

    def point_owners(self, cells: Array, heights: Array) -> Array:
        """The material at each of `heights` [cell, point]."""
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
                holds &= self.members[material.region][cells, None]
            owners[holds] = index
        return owners


def build_model(config: Config, mesh: Mesh, degree: int) -> Model:
    """Give every element its material. None and two are both refused."""
    count = len(mesh.cells)
    low, high = _height_ranges(mesh, degree) if any(m.z for m in config.materials) else (np.zeros(count),) * 2
    owners, touched, members = np.full(count, -1, np.int32), np.zeros(count, bool), {}
    claims: list[Array] = []
    for index, material in enumerate(config.materials):
        if material.region is not None and material.region not in members:
            members[material.region] = _region_members(config, mesh, index)
        bottom, top = material.z or (-np.inf, np.inf)
        claim = members.get(material.region, True) & (low < top) & (high > bottom)  # type: ignore[arg-type]
        if not claim.any():
            raise config.error(("materials", index), f"it applies to no element of {mesh.name}")
        for other, earlier in enumerate(claims if (claim & touched).any() else []):
            if _heights_overlap(material, config.materials[other]) and (both := claim & earlier).any():
                cause = f"{mesh.describe_cell(int(both.argmax()))} has two materials: this one and materials[{other}]"
                raise config.error(("materials", index), cause)
        owners[claim & (low >= bottom) & (high <= top)] = index
        touched |= claim
        claims.append(claim)
    if not touched.all():
        cell = int(touched.argmin())
        regions = [name for name, cells in mesh.regions.items() if cell in cells]
        where = f" (region {', '.join(regions)})" if regions else ""
        cause = f"{mesh.describe_cell(cell)}{where} has no material; {count - touched.sum():,} in all have none"
        raise config.error(("materials",), cause)
    _check_heights(config, mesh, claims, owners, low, high)
    graded = [any(isinstance(value, Gradient) for _, value in material) for material in config.materials]
    fluid, anisotropic = np.zeros((2, count), bool)
    for index, (material, claim) in enumerate(zip(config.materials, claims, strict=True)):
        check_anisotropy(config, index)
        if material.fluid or material.anisotropic:
            (fluid if material.fluid else anisotropic)[claim] = True
    for index, (material, claim) in enumerate(zip(config.materials, claims, strict=True) if fluid.any() else ()):
        if not material.fluid and (both := claim & fluid).any():
            cause = (
                f"it shares {mesh.describe_cell(int(both.argmax()))} with a fluid. A fluid must end on element faces: "
                "mesh the interface, and name the regions or give its exact height"
            )
            raise config.error(("materials", index), cause)
    model = Model(config, mesh, degree, owners, np.array([*graded, True])[owners], members, fluid, anisotropic)
    unseen, cut = set(range(len(claims))) - set(np.unique(owners).tolist()), np.flatnonzero(owners < 0)
    for start in range(0, len(cut) if unseen else 0, 1024):
        cells = cut[start : start + 1024]
        unseen -= set(np.unique(model.point_owners(cells, geometry.positions(mesh, cells, degree)[-1])).tolist())
    if unseen:
        cause = f"it holds at no grid point of {mesh.name}: the layer is too thin for the mesh"
        raise config.error(("materials", min(unseen)), cause)
    return model


def _check_heights(config: Config, mesh: Mesh, claims: list[Array], owners: Array, low: Array, high: Array) -> None:
    """Refuse a gap between layers inside an element, even where no grid point falls in it."""
    cut = np.flatnonzero(owners < 0)
    covered, above = low[cut], np.full(len(cut), np.inf)
    for (bottom, top), index in sorted((m.z, n) for n, m in enumerate(config.materials) if m.z):
        claimed = claims[index][cut]
        above = np.where(claimed & (bottom > covered), np.minimum(above, bottom), above)
        covered = np.where(claimed & (bottom <= covered), top, covered)
    if len(gaps := np.flatnonzero(covered < high[cut])):
        cell, start = cut[gaps[0]], covered[gaps[0]]
        span = f"from z = {start:.6g} to {min(above[gaps[0]], high[cell]):.6g}"
        raise config.error(("materials",), f"{mesh.describe_cell(cell)} has no material {span}")


def unknown_name(kind: str, name: str, known: list[str], mesh: Mesh) -> str:
    hint = "".join(f" Did you mean {match!r}?" for match in get_close_matches(name, known, 1))
    listed = ", ".join(known[:30]) + (", …" if len(known) > 30 else "")
    return f"{mesh.name} has no {kind} {name!r}.{hint} It has: {listed or 'none'}"


def _region_members(config: Config, mesh: Mesh, index: int) -> Array:
    region = str(config.materials[index].region)
    if region not in mesh.regions:
        raise config.error(("materials", index, "region"), unknown_name("region", region, list(mesh.regions), mesh))
    members = np.zeros(len(mesh.cells), bool)
    members[mesh.regions[region]] = True
    return members


def _height_ranges(mesh: Mesh, degree: int) -> tuple[Array, Array]:
    def extremes(piece: slice) -> Array:
        heights = geometry.positions(mesh, piece, 1 if mesh.order == 1 else degree)[-1]
        return np.stack([heights.min(axis=1), heights.max(axis=1)])

    low, high = np.concatenate(in_pieces(extremes, len(mesh.cells), 4096), axis=1)
    margin = FACE_TOLERANCE * (high - low)
    return low + margin, high - margin


def _heights_overlap(first: Material, second: Material) -> bool:
    return first.z is None or second.z is None or max(first.z[0], second.z[0]) < min(first.z[1], second.z[1])
