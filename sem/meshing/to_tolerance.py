"""The mesher: survey the materials, choose the degree and a lattice, and refine that until it meets the tolerance."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from sem.accuracy.target import Target
from sem.acquisition.listing import Listing
from sem.arrays import Array, in_pieces
from sem.config.loading import with_values
from sem.config.meshing import USUAL_DEGREE
from sem.errors import InputError
from sem.mesh.box import box_mesh
from sem.mesh.mesh import Mesh
from sem.mesh.topology import Topology, build_topology
from sem.meshing.boxes import BoxRules, Measures
from sem.meshing.curving import curve, refuse_tangled, tangled_cell
from sem.meshing.following import choose_surfaces
from sem.meshing.limits import MAX_ELEMENTS, refuse_beyond_memory, refuse_too_many
from sem.meshing.refinement import refine
from sem.meshing.root_lattice import Forecast, RootLattice, best_lattice
from sem.meshing.shore import Shore
from sem.meshing.stack import Stack, heights_at
from sem.meshing.surveying import finer_survey, first_survey
from sem.meshing.zones import Zones
from sem.model.material_field import Earth
from sem.space.hanging_nodes import interpolate

HIGHER_DEGREES = 5, 6
MIN_SAVING = 1.1
"""A higher degree is taken only if it divides the work by this much."""
MIN_WORK = 2e9
"""With fewer updates of GLL points than this, compiling kernels for another degree would take longer than it saves."""
SAMPLES = 1e6
SAMPLES_PER_ELEMENT = 8
"""The materials are sampled at the larger of these two numbers of points."""
STRAIGHT_TOP, STRAIGHT_INTERFACE = 0.25, 0.05
"""Elements are curved if their chords miss a surface by more than this times the tolerance times their size."""
OF_MISFIT, OF_SAG = 6.0, 2.0
"""The error of the traces is about these multiples of the ground's `Measures.misfit` and `Measures.sag`."""
ATTEMPTS = 3


def plan_mesh(earth: Earth, listings: Sequence[Listing]) -> tuple[BoxRules, Forecast]:
    """Decide all about the mesh of `mesh.extent` that needs no elements. That takes a bounded time for any size."""
    config = earth.config
    stack = Stack(earth)
    depth = np.ptp(stack.levels.probed)
    target = Target(config, listings, float(np.linalg.norm([*stack.area.lengths, depth])))
    degree = config.mesh.degree or USUAL_DEGREE
    choose_surfaces(stack, target, degree)
    coarse = first_survey(stack, target, degree)
    rules = BoxRules(stack, target, degree, finer_survey(stack, target, degree, coarse, SAMPLES))
    if rules.field.smooth.min() < 0.6 * coarse.smooth.min():  # it has found a slow place that the first one missed
        rules = replace(rules, field=finer_survey(stack, target, degree, rules.field, SAMPLES))
    best = best_lattice(rules)
    duration = config.time.end - min(listing.emitting[0] for listing in listings)
    if not config.mesh.degree and best.work * duration * len(listings) > MIN_WORK:
        works = {}
        for trial in HIGHER_DEGREES:
            larger = float(np.median(first_survey(stack, target, trial).smooth / coarse.smooth))
            works[trial] = best_lattice(BoxRules(stack, target, trial, rules.field.scaled(larger))).work
        if works[higher := min(works, key=works.__getitem__)] * MIN_SAVING < best.work:
            rules = BoxRules(stack, target, higher, finer_survey(stack, target, higher, rules.field, SAMPLES))
            best = best_lattice(rules)
    return rules, best


def mesh_to_tolerance(earth: Earth, listings: Sequence[Listing]) -> Mesh:
    """Return a mesh of `mesh.extent` that follows the surfaces, and is as fine at each place as the tolerance needs."""
    config = earth.config
    rules, best = plan_mesh(earth, listings)
    if best.elements > MAX_ELEMENTS:
        raise too_many(rules, best.elements)
    refuse_beyond_memory(config, best.elements)
    if (samples := SAMPLES_PER_ELEMENT * best.elements) > 2 * SAMPLES:
        rules = replace(rules, field=finer_survey(rules.stack, rules.target, rules.degree, rules.field, samples))
    return _build(rules, best.root)


def coarse_copy(rules: BoxRules, best: Forecast, scale: float) -> Mesh:
    """Return a mesh like the planned one, whose elements are `scale` times as large."""
    if scale == 1:
        return _build(rules, best.root)
    asked = rules.stack.config.mesh
    rules.stack.config = with_values(rules.stack.config, "mesh", refine=(), curved=asked.curved or False)
    coarse = replace(rules, field=rules.field.scaled(scale))
    return _build(coarse, best_lattice(coarse, 1).root)


def _build(rules: BoxRules, root: RootLattice) -> Mesh:
    config = rules.stack.config
    if rules.shallows:
        rules.shore = Shore(rules.stack, rules.shallows, root.counts)
    for _ in range(ATTEMPTS):
        if mesh := _Builder(rules, root).mesh():
            return mesh
        rules.max_sag /= 3
    raise config.error(
        ("mesh",), "the surfaces bend so sharply that elements would be tangled; look for cliffs in them"
    )


def too_many(rules: BoxRules, count: int) -> InputError:
    """Return the error for a mesh above the limit, which says what makes it so large."""
    field, stack, config = rules.field, rules.stack, rules.stack.config
    *node, interval = at = np.unravel_index(field.smooth.argmin(), field.smooth.shape)
    height = heights_at(field.surfaces[*node], field.levels[interval : interval + 2].mean())
    place = stack.area.describe(stack.area.at(node / field.counts))
    highest = max(rules.target.spectrum.top / (2 * np.pi), config.mesh.frequency or 0)
    slowest = f"{field.slowest[at]:.4g} m/s"
    if (bound := config.mesh.lowest_speed) and bound < field.slowest[at]:
        slowest = f"{bound:.4g} m/s by mesh.lowest_speed"
    return config.error(
        ("mesh", "frequency") if config.mesh.frequency else ("mesh",),
        f"that takes about {count:,} elements; the limit is {MAX_ELEMENTS:,}. At {highest:.3g} Hz the slowest wave, "
        f"{slowest} at z = {height:.1f} under {place}, needs elements of {field.smooth[at]:.3g} m, "
        f"across {' by '.join(f'{length:,.0f}' for length in stack.area.lengths)} m. Lower the frequency, as with "
        "output.low_pass; shrink the extent; or raise the tolerance or the slowest speed.",
    )


class _Builder:
    """Refines the lattice in its own coordinates, where all cells are exact boxes, and then puts it in the stack."""

    def __init__(self, rules: BoxRules, root: RootLattice) -> None:
        self._rules = rules
        self._root = root
        self._stack = rules.stack
        self._config = rules.stack.config

    def mesh(self) -> Mesh | None:
        """Return the mesh, or None if some of its elements are tangled."""
        rules, config = self._rules, self._config
        boxes = self._refined()
        measures = self._measure(boxes)
        if measures.dry.any():
            boxes = _without(boxes, measures.dry)
            measures = Measures(*(values[~measures.dry] for values in measures))
        topology = build_topology(boxes)
        straight = replace(
            self._placed(boxes),
            name="the generated mesh",
            degree=rules.degree,
            tolerance=rules.target.tolerance,
            layering=self._stack.levels.layering(),
        )
        if self._needs_curves(boxes, measures):
            reach = np.zeros(len(boxes.points))
            np.maximum.at(reach, boxes.cells, 2 * measures.edges[:, :-1].max(axis=1, keepdims=True))
            curved = _closed(curve(straight, topology, self._stack, reach), topology)
            if config.mesh.curved:
                refuse_tangled(config, curved, rules.degree)
            if tangled_cell(curved, rules.degree) is None:
                return replace(curved, terrain_error=_terrain_error(measures, True))
        straight = replace(_closed(straight, topology), terrain_error=_terrain_error(measures, False))
        return straight if tangled_cell(straight, rules.degree) is None else None

    def _refined(self) -> Mesh:
        """Return the refined lattice. Its z is minus the number of rows from the top."""
        *counts, rows = self._root.shape.tolist()
        first = box_mesh([*((0, count) for count in counts), (-rows, 0)], [*counts, rows])
        layers = np.array(self._stack.layers)[(self._corners(first)[0][:, -1] + 1e-9).astype(int)]
        names = self._stack.levels.regions
        regions = {name: np.flatnonzero(layers == layer) for layer, name in enumerate(names) if name}
        first = replace(first, regions=regions, name="the generated mesh")
        zones = Zones(self._config, self._placed(first))

        def wanted(boxes: Mesh, roots: Array) -> Array:
            halve = self._measure(boxes).halve
            return halve | zones.too_long(self._placed(boxes), roots) if self._config.mesh.refine else halve

        return refine(first, wanted, partial(refuse_too_many, self._config, ("mesh",)))

    def _in_stack(self, points: Array) -> Array:
        return self._root.in_stack(np.column_stack([points[:, :-1], -points[:, -1]]))

    def _corners(self, boxes: Mesh) -> tuple[Array, Array]:
        low, high = (self._in_stack(boxes.points[boxes.cells[:, corner]]) for corner in (0, -1))
        return np.minimum(low, high), np.maximum(low, high)

    def _measure(self, boxes: Mesh) -> Measures:
        low, high = self._corners(boxes)
        parts = in_pieces(lambda piece: self._rules.measure(low[piece], high[piece]), len(low), 8192)
        return Measures(*map(np.concatenate, zip(*parts, strict=True)))

    def _placed(self, boxes: Mesh) -> Mesh:
        coordinates = self._in_stack(boxes.points).T
        horizontal = self._stack.area.at(coordinates[:-1])
        heights = heights_at(self._stack.heights(horizontal), coordinates[-1])
        return replace(boxes, points=np.column_stack([*horizontal, heights]))

    def _needs_curves(self, boxes: Mesh, measures: Measures) -> bool:
        if (asked := self._config.mesh.curved) is not None:
            return asked
        on_top = self._corners(boxes)[0][:, -1] < 1e-9
        limits = np.column_stack([np.where(on_top, STRAIGHT_TOP, STRAIGHT_INTERFACE), np.full(len(on_top), np.inf)])
        return bool((measures.sag > self._rules.target.tolerance * limits).any())


def _terrain_error(measures: Measures, is_curved: bool) -> float:
    """Return the error that the traces have from the relief that the elements miss."""
    on_ground = np.isfinite(measures.misfit)
    errors = OF_MISFIT * measures.misfit[on_ground]
    if not is_curved:
        errors += OF_SAG * measures.sag[on_ground, 0]
    return float(np.sqrt(np.mean(errors**2))) if len(errors) else 0.0


def _without(mesh: Mesh, dropped: Array) -> Mesh:
    """Return the mesh without the cells in a mask, and without the points that only those had."""
    used, cells = np.unique(mesh.cells[~dropped], return_inverse=True)
    numbers = np.cumsum(~dropped) - 1
    regions = {name: numbers[members[~dropped[members]]] for name, members in mesh.regions.items()}
    return replace(
        mesh, points=mesh.points[used], cells=cells.reshape(-1, mesh.cells.shape[1]).astype(np.int32), regions=regions
    )


def _closed(mesh: Mesh, topology: Topology) -> Mesh:
    """Return the mesh with its hanging points moved onto the coarse faces, to close the gaps under bent surfaces."""
    cells = np.flatnonzero(topology.halves.any(axis=(1, 2)))
    own = mesh.cells[cells]
    tied = (topology.vertices if mesh.order == 1 else topology.entities)[cells]
    points = mesh.points.copy()
    origin = points[own[:, :1]]
    on_coarse = interpolate(np.moveaxis(points[tied] - origin, 2, 0).copy(), topology.halves[cells])
    points[own[own != tied]] = (np.moveaxis(on_coarse, 0, 2) + origin)[own != tied]
    return replace(mesh, points=points)
