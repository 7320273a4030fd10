"""The benchmark cases: 1 km elements, a free top, Stacey conditions elsewhere, one source and a few receivers."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sem.arrays import Array
from sem.mesh.box import box_mesh
from sem.mesh.lattice import lattice, rotations
from sem.mesh.mesh import Mesh
from sem.mesh.simplices import split_simplices
from sem.meshing.refinement import refine
from sem.space.geometry import longest_edges

Shape = tuple[int, ...]
SIDE = 1000.0


def box(shape: Shape) -> Mesh:
    """Build a box with `shape` elements of 1 km along its axes, and its top at z = 0."""
    return box_mesh([(0, SIDE * count) for count in shape[:-1]] + [(-SIDE * shape[-1], 0)], shape)


def hills(shape: Shape) -> Mesh:
    """Build the box with sinusoidal topography. The vertices below are evenly spaced, so every element is deformed."""
    mesh = box(shape)
    lift = 400 * np.sin(2 * np.pi * mesh.points[:, 0] / 20e3)
    if len(shape) == 3:
        lift *= np.cos(2 * np.pi * mesh.points[:, 1] / 27e3)
    mesh.points[:, -1] += lift * (1 + mesh.points[:, -1] / (SIDE * shape[-1]))
    return mesh


def framed(shape: Shape) -> Mesh:
    """Build the hills, with the outer three elements on every side but the top in the region `pml`."""
    places = np.indices(shape[::-1]).reshape(len(shape), -1)[::-1].T
    outer = (places < 3).any(axis=1) | (places >= np.array(shape) - 3)[:, :-1].any(axis=1)
    return replace(hills(shape), regions={"pml": np.flatnonzero(outer), "inside": np.flatnonzero(~outer)})


def refined(shape: Shape) -> Mesh:
    """Build the hills, with elements of a half and a quarter of the size in two bowls, one inside the other."""
    lengths = SIDE * np.array(shape)
    middle = np.append(lengths[:-1] / 2, 0)

    def too_long(cells: Mesh, roots: Array) -> Array:
        distances = np.linalg.norm((cells.points[cells.corners].mean(axis=1) - middle) / lengths, axis=1)
        sizes = SIDE * np.select([distances < 0.15, distances < 0.3], [0.3, 0.6], np.inf)
        return np.asarray(longest_edges(cells, slice(None)) > sizes[:, None])

    return refine(hills(shape), too_long, lambda count: None)


def shuffled(shape: Shape) -> Mesh:
    """Build the hills, with points and cells in random order and each cell rotated at random."""
    mesh = hills(shape)
    random = np.random.default_rng(0)
    corner_orders = random.choice(rotations(len(shape), 2), len(mesh.cells))
    order = random.permutation(len(mesh.points))
    cells = np.argsort(order)[np.take_along_axis(mesh.cells, corner_orders, axis=1)]
    return replace(mesh, points=mesh.points[order], cells=random.permutation(cells))


def skewed(shape: Shape) -> Mesh:
    """Build the hills, with the inner vertices moved along every axis, so that no cheaper geometry applies."""
    mesh = hills(shape)
    places = box(shape).points
    inside = ((places > places.min(axis=0)) & (places < places.max(axis=0))).all(axis=1)
    mesh.points[inside] += np.random.default_rng(0).uniform(-100, 100, (inside.sum(), len(shape)))
    return mesh


def unstructured(shape: Shape) -> Mesh:
    """Build a Delaunay mesh of scattered points, and split it into about as many cells as `shape` holds."""
    from scipy.spatial import Delaunay

    coarse = np.maximum(np.round(np.array(shape) / (3 if len(shape) == 3 else 2.5)), 2).astype(int)
    places = box_mesh([(0, count) for count in coarse], coarse.tolist()).points
    # A point on the outside stays on its face, edge or corner.
    places += np.random.default_rng(0).uniform(-0.3, 0.3, places.shape) * ((places > 0) & (places < coarse))
    points = (places / coarse - lattice(len(shape), 2)[2 ** (len(shape) - 1)]) * SIDE * np.array(shape)
    return split_simplices(points, Delaunay(places).simplices, "the unstructured box")


@dataclass(frozen=True)
class BenchmarkCase:
    """One benchmark: how its mesh is built, its element counts on a GPU, and how it differs from the plain run."""

    build: Callable[[Shape], Mesh]
    shape: Shape
    varying: bool
    """Whether the moduli differ from point to point."""
    summary: str
    material: dict[str, Any] = field(default_factory=dict)
    """The keys that are added to the default material, or replace its own."""
    changes: dict[str, Any] = field(default_factory=dict)
    """The top-level sections that are added to the configuration, or replace its own."""
    rupture: bool = False
    """Whether a finite fault replaces the point source."""
    shots: int = 0
    gradient: bool = False

    @property
    def cpu_shape(self) -> Shape:
        """The element counts on a CPU.

        Large cases shrink to what a few cores step in seconds, which is still far more than fits their cache.
        """
        smaller: dict[Shape, Shape] = {(64, 64, 40): (32, 32, 20), (1000, 500): (400, 200)}
        return smaller.get(self.shape, self.shape)


WATER = {"vp": 1500.0, "vs": 0, "density": 1000.0}
LOSSY = {"qkappa": 200, "qmu": 100}
TILTED = {"thomsen": {"epsilon": 0.1, "delta": 0.05, "gamma": 0.08, "tilt": 35, "azimuth": 25}}
THREE_MECHANISMS = {"attenuation": {"reference_frequency": 1, "band": [0.1, 2]}}
ABSORBING = {"boundaries": {"top": "free", "sides": "absorbing", "bottom": "absorbing"}}
MATCHED, GRADED = ({"absorbing_layer": {"type": kind}} for kind in ("pml", "graded"))

CASES = {
    "topo": BenchmarkCase(hills, (64, 64, 40), True, "hills, moduli per point"),
    "box": BenchmarkCase(box, (64, 64, 40), False, "cubes, one material"),
    "topo-small": BenchmarkCase(hills, (16, 16, 10), True, "topo, small"),
    "shuffled": BenchmarkCase(shuffled, (64, 64, 40), True, "topo, its cells shuffled and rotated"),
    "skewed": BenchmarkCase(skewed, (64, 64, 40), True, "topo, its points moved along every axis"),
    "unstructured": BenchmarkCase(unstructured, (64, 64, 40), True, "tetrahedra split into hexahedra"),
    "topo-q": BenchmarkCase(
        hills, (64, 64, 40), True, "topo with three standard linear solids", LOSSY, THREE_MECHANISMS
    ),
    "topo-acoustic": BenchmarkCase(hills, (64, 64, 40), True, "topo filled with water", WATER),
    "topo-aniso": BenchmarkCase(hills, (64, 64, 40), True, "topo with 21 moduli per point", TILTED),
    "topo-pml": BenchmarkCase(framed, (64, 64, 40), True, "topo, its outer 3 elements a PML", {}, ABSORBING),
    "topo-absorbing": BenchmarkCase(hills, (64, 64, 40), True, "topo with an added PML", {}, ABSORBING | MATCHED),
    "topo-graded": BenchmarkCase(hills, (64, 64, 40), True, "topo with an added sponge layer", {}, ABSORBING | GRADED),
    "topo-fault": BenchmarkCase(hills, (64, 64, 40), True, "topo with a fault of 100,000 subfaults", rupture=True),
    "topo-refined": BenchmarkCase(refined, (64, 64, 40), True, "topo, halved twice in a bowl under the middle"),
    "topo-adjoint": BenchmarkCase(hills, (64, 64, 40), True, "a gradient for topo", gradient=True),
    "2d-acoustic": BenchmarkCase(hills, (1000, 500), True, "2d filled with water", WATER),
    "2d": BenchmarkCase(hills, (1000, 500), True, "hills in 2-D"),
    "2d-shots": BenchmarkCase(hills, (80, 60), True, "2d-small, with 64 shots in a row", shots=64),
    "2d-small": BenchmarkCase(hills, (80, 60), True, "2d, small"),
}


def case_config(case: BenchmarkCase, shape: Shape) -> dict[str, Any]:
    """Return a case's configuration, except for the mesh and the time."""
    dimension = len(shape)
    middle = np.array(shape[:-1]) * SIDE / 2
    count = 16 if dimension == 3 else 22
    reach = np.minimum([300.0 * count, 200.0 * count][: dimension - 1], 0.9 * middle)
    slope = [0.0] * (dimension - 1) + [-10 / (SIDE * shape[-1])]
    material = {"vp": 6000.0, "vs": 3464.0, "density": 2700.0} | case.material
    fluid = not material["vs"]
    if case.varying:
        # In a fluid, only the density reaches the elements' moduli.
        for name in ("density",) if fluid else ("vp", "vs"):
            material[name] = {"value": material[name], "gradient": slope}
    tensor = {"xx": 1e17, "zz": -1e17, "xz": 3e17}
    if fluid:
        tensor = dict.fromkeys(("xx", "yy", "zz"), 1e17)
    return {
        "materials": [material],
        "boundaries": {"top": "free", "sides": "stacey", "bottom": "stacey"},
        "sources": [
            {
                "position": [*(middle + [270, 130][: dimension - 1]), -min(3300, 0.8 * SIDE * shape[-1])],
                "moment_tensor": tensor,
                "time_function": {"type": "step", "sigma": 0.26},
            }
        ],
        "receivers": [
            {"name": "S", "line": {"start": [*middle, -500], "end": [*(middle + reach), -500], "count": count}}
        ],
    } | case.changes
