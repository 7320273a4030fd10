"""Choose the kind of absorbing layer and its thickness, and build it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from sem.absorbing.extended_mesh import ExtendedMesh
from sem.absorbing.extrusion import extrude
from sem.absorbing.marked import adopt
from sem.absorbing.plan import Needs, glancing_paths
from sem.absorbing.pml import Pml
from sem.absorbing.sides import FLAT, Side, find_sides
from sem.absorbing.sponge import SpongeLayer
from sem.accuracy.mesh_columns import MeshColumns
from sem.acquisition.band import Band
from sem.arrays import Array
from sem.config.outputs import Output
from sem.mesh.lattice import lattice
from sem.mesh.surface import build_surface
from sem.model.boundaries import CONDITIONS, Boundaries
from sem.model.material_point import MaterialPoints
from sem.model.materials import Model, unknown_name
from sem.space import geometry

MARKED = "pml"
"""A region of this name, in any letter case, is tried as a ready-made PML."""
MAX_CONTRAST, MAX_SPEED_RATIO, MAX_DEGREE = 1.01, 2.2, 5
"""Within these limits, the PML with its stabilising filter was stable in every random solid that was tried.

scripts/fit_pml.py lifts each in turn, and looks for growth in long 2-D runs.
"""


@dataclass(frozen=True, eq=False)
class Layer:
    """The absorbing layer of a run, and the mesh that includes it."""

    body: ExtendedMesh
    design: Pml | SpongeLayer | None
    """It is None if there is no layer."""
    marked: bool = False
    """Whether the layer is a region of the user's mesh, and not added to it."""
    reason: str = ""
    """It tells the user why the layer is not a PML."""
    needs: Sequence[Needs] = ()
    """These are the speeds and paths that each side was designed for."""
    recorded_needs: Sequence[Needs] = ()
    """These are a PML's `needs` for the paths to the recorded points alone."""

    @property
    def is_grazed(self) -> bool:
        """Whether waves graze a PML on their way to a recorded point."""
        return bool(self.pml and replace(self.pml, needs=list(self.recorded_needs)).glancing)

    @property
    def unreached(self) -> int:
        """The number of absorbing faces that have no layer behind them."""
        return len(self.body.boundaries.under("absorbing")[0])

    @property
    def pml(self) -> Pml | None:
        return self.design if isinstance(self.design, Pml) else None

    def resembles(self, other: "Layer", tolerance: float) -> bool:
        """Whether both layers are of one kind, and their speeds and paths agree within the fraction `tolerance`."""
        if type(self.design) is not type(other.design) or self.marked != other.marked:
            return False
        ours, theirs = (
            [(side.slowest, side.fastest, side.size + side.along.max()) for side in layer.needs]
            for layer in (self, other)
        )
        return np.allclose(ours, theirs, tolerance, 0)


def add_layer(
    body: ExtendedMesh, columns: MeshColumns, band: Band, points: tuple[Array, Array], everywhere: bool = True
) -> Layer:
    """Design the absorbing layer and add it to the mesh. Absorbing faces that it cannot cover are refused.

    `points` holds the positions [point, axis] of the sources and of the receivers, in metres.

    The layer is designed for waves to any point of the mesh, so that no output depends on what else is recorded.
    Checkpoints of format 1 hold a layer that was designed for the recorded points alone; `everywhere=False` gives that.
    """
    layer = _choose_layer(body, columns, band, points, everywhere)
    if layer.unreached:
        cells = layer.body.origins[layer.body.boundaries.under("absorbing")[0]]
        cause = (
            f"no absorbing layer can be extruded behind {body.mesh.describe_cell(int(cells.min()))}, "
            "as in a cavity or a concave corner. Mesh a convex outline, or make the faces there stacey, "
            "which reflects by several percent"
        )
        raise columns.model.config.error(("boundaries",), cause)
    return layer


def _choose_layer(
    body: ExtendedMesh, columns: MeshColumns, band: Band, points: tuple[Array, Array], everywhere: bool
) -> Layer:
    """Build a PML where it is stable and is either asked for or the better choice, and a sponge layer otherwise."""
    sources, receivers = points
    model = columns.model
    config = model.config
    mesh = body.mesh
    boundaries = body.boundaries
    asked = config.absorbing_layer
    absorbing = int((boundaries.conditions == CONDITIONS.index("absorbing")).sum())
    if asked.region and asked.region not in mesh.regions:
        raise config.error(
            ("absorbing_layer", "region"), unknown_name("region", asked.region, list(mesh.regions), mesh)
        )
    if asked.region and asked.elements:
        raise config.error(("absorbing_layer", "elements"), "a marked layer has its own thickness")
    if not absorbing:
        if asked.model_dump(exclude_defaults=True):
            raise config.error(("absorbing_layer",), "no boundary is absorbing, so there is no layer")
        return Layer(body, None)
    sides = find_sides(build_surface(mesh, body.topology), boundaries)
    unreached = absorbing - sum(len(side.faces) for side in sides)
    if not sides:
        return Layer(body, None)

    cells = [boundaries.cells[side.faces] for side in sides]
    name = asked.region or next((name for name in mesh.regions if name.lower() == MARKED and not asked.elements), None)
    adopted = adopt(body, sides, mesh.regions[name]) if name else None
    if asked.region and not adopted:
        cause = "its cells must be two or more layers of uniform thickness, behind all absorbing faces and nowhere else"
        raise config.error(("absorbing_layer", "region"), cause)
    touched = np.flatnonzero(adopted.in_layer) if adopted else np.unique(np.concatenate(cells))
    reason = "as asked" if asked.type == "graded" else _reason_against_pml(body, model, sides, touched, unreached)
    if reason and asked.type == "pml":
        raise config.error(("absorbing_layer", "type"), f"a PML could be unstable here, {reason}; leave the type out")

    needs = []
    recorded_needs = []
    box = _box_corners(mesh.points)
    recorded = np.concatenate([receivers, _mapped_corners(model.config.output, box)])
    for side, side_cells in zip(sides, cells, strict=True):
        speeds = model.speed_limits(side_cells)
        sizes = geometry.thicknesses(mesh, side_cells, boundaries.faces[side.faces])
        corners = mesh.points[mesh.corners[side_cells]]
        skew = 0
        if model.anisotropic[side_cells].any():
            skew = model.gather(side_cells, MaterialPoints.skew, model.sampling_degree(side_cells))[0].max()
        slowest, finest = speeds[0].min(), np.inf
        if mesh.tolerance:  # its cells are just small enough for the slowest wave, which may be a guided one
            guided = columns.guided_speeds(np.pi * band.high)[columns.index_at(corners.mean(axis=1))]
            slowest, finest = guided.min(), float(np.median(sizes[guided < 1.1 * guided.min()]))
        properties = slowest, speeds[1].max(), skew, float(np.median(sizes))
        targets = np.concatenate([box, corners.reshape(-1, mesh.dimension)]) if everywhere else recorded
        needs.append(Needs(*properties, *glancing_paths(side, corners, sources, targets), finest))
        recorded_needs.append(Needs(*properties, *glancing_paths(side, corners, sources, recorded), finest))
    if adopted and not reason:
        thicknesses = [np.diff(np.unique(adopted.depths[adopted.sides == index])) for index in range(len(sides))]
        pml = Pml(band, needs, thicknesses, model.degree)
        if asked.type == "pml" or not pml.glancing:
            return Layer(adopted, pml, marked=True, needs=needs, recorded_needs=recorded_needs)
        reason = "because waves would graze the marked layer"
    if not reason and asked.type == "auto":
        if not _is_scalar(model, touched):
            reason = "which in a solid costs no more than a PML"
        elif _is_channel(boundaries):
            reason = "because waves bounce between reflecting walls"
    if not reason:
        pml = Pml.design(band, needs, model.degree, asked.elements)
        layer = Layer(extrude(body, sides, pml.sizes, pml.ending), pml, needs=needs, recorded_needs=recorded_needs)
        if not layer.unreached:
            return layer
        reason = "because the outline has a concave corner"
        if asked.type == "pml":
            raise config.error(("absorbing_layer", "type"), f"a PML would reflect here, {reason}; leave the type out")
    if name and not adopted:
        reason += f"; the region {name} is not layers of uniform thickness, so it stays ordinary"
    sponge = SpongeLayer.design(band, needs, model.degree, asked.elements)
    return Layer(extrude(body, sides, sponge.sizes, sponge.ending), sponge, reason=reason, needs=needs)


def _box_corners(points: Array) -> Array:
    """Return the corners [corner, axis] of the points' bounding box, the upper ones last."""
    return points.min(axis=0) + lattice(points.shape[1], 2) * np.ptp(points, axis=0)


def _mapped_corners(output: Output, corners: Array) -> Array:
    """Return those `corners` of the mesh's bounding box that the snapshots and the maps of PGD, PGV and PGA show."""
    if any(series.type != "surface" for series in output.snapshots):
        return corners
    return corners[len(corners) // 2 :] if output.snapshots or output.peak_motion else corners[:0]


def _is_channel(boundaries: Boundaries) -> bool:
    """Whether a side or the bottom of the mesh is not absorbing, so that waves can be guided along it."""
    return bool(((boundaries.conditions != CONDITIONS.index("absorbing")) & np.isin(boundaries.parts, (1, 2))).any())


def _is_scalar(model: Model, cells: Array) -> bool:
    """Whether the waves in these cells have one component. Those never run backwards, even where unresolved."""
    return bool(model.fluid[cells].all()) or model.config.polarization == "sh"


def _reason_against_pml(body: ExtendedMesh, model: Model, sides: list[Side], cells: Array, unreached: int) -> str:
    """Return the reason why a PML could be unstable here, or an empty string if there is none.

    A PML amplifies any wave whose group velocity runs against its phase velocity across the layer (Bécache, Fauqueux
    and Joly, 2003).
    """
    boundaries = body.boundaries
    cosines = [abs(first.heading @ second.heading) for first, second in combinations(sides, 2)]
    if unreached or not all(side.square for side in sides) or any(FLAT < cosine < 1 - FLAT for cosine in cosines):
        return "because the absorbing faces are not those of a box"
    if len(boundaries.under("stacey")[0]):
        return "because it would meet stacey faces"
    if model.anisotropic[cells].any():
        return "because it is anisotropic"
    if _is_scalar(model, cells):
        return ""
    if model.fluid[cells].any():
        return "because a sea floor guides waves into it"
    if model.degree > MAX_DEGREE:
        return f"because the degree is above {MAX_DEGREE}"
    if _is_channel(boundaries):
        return "because reflecting walls guide waves into it"
    slowest, fastest = model.speed_limits(cells)
    densities = model.ranges(cells)[2]
    if max(values.max() / values.min() for values in (slowest, fastest, densities)) > MAX_CONTRAST:
        return "because a varying solid guides waves into it"
    if (fastest / slowest).max() > MAX_SPEED_RATIO:
        return f"because vp exceeds {MAX_SPEED_RATIO:g} vs in it"
    return ""
