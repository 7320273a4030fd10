"""Build the report of `sem check`, which holds all that can be said about a run without stepping it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from sem.arrays import Array, in_pieces
from sem.config.schema import Material
from sem.diagnostics.overview import Overview, describe
from sem.diagnostics.quality import Quality, assess_quality
from sem.diagnostics.source_sizes import SourceSize, source_sizes, summed_text
from sem.diagnostics.warnings import list_warnings
from sem.discretization.domain import Domain
from sem.errors import InputError
from sem.mesh.mesh import format_position
from sem.model.boundaries import ASKED, Boundaries
from sem.output.files import check_free
from sem.placement.fibres import Fibres
from sem.placement.points import Receivers
from sem.runtime.cost import Cost, estimate_cost
from sem.runtime.simulation import Simulation
from sem.text import MAX_NAMES, byte_size, duration, labelled, span, table


@dataclass(frozen=True)
class MaterialRange:
    """The lowest and highest values in the elements of one material or region, in m/s and kg/m³."""

    name: str
    elements: int
    vp: list[float]
    vs: list[float]
    density: list[float]
    q: list[float] | None
    """This range covers all kinds of Q that are given. It is None without attenuation."""


@dataclass(frozen=True)
class Report:
    """A run's overview, with its mesh's quality, its materials, its cost and anything that would stop it."""

    setup: Overview
    quality: Quality
    materials: list[MaterialRange]
    face_groups: dict[str, dict[str, int]]
    """Each name that `boundaries` can use has its number of faces under each boundary condition."""
    sources: list[list[float]]
    receivers: dict[str, list[float]]
    cost: Cost
    output_obstacle: str | None
    """This says why the output file cannot be written as things stand, and is None if it can."""
    refusal: str | None
    """This says why a run would refuse the sources or the receivers, and is None if it would not."""
    shots: int
    """This is the number of shots. Warnings and refusals cover all of them, but the overview describes the first."""
    shot_source_sizes: list[list[SourceSize]]
    """Each shot has a list of its sources' sizes. With only one shot, this is empty."""

    def __str__(self) -> str:
        cost = self.cost
        setup = self.setup.rows()
        faces = [(name, *(f"{count:,}" for count in counts.values())) for name, counts in self.face_groups.items()]
        snapshots = f", and {byte_size(cost.snapshot_bytes)} of snapshots" if cost.snapshot_bytes else ""
        stepping = duration(cost.loop_seconds)
        points = {f"point {index + 1}": place for index, place in enumerate(self.sources)}
        rows = [
            ("mesh", setup.pop("mesh")),
            ("quality", str(self.quality)),
            ("materials", _materials_text(self.materials)),
            ("boundaries", setup.pop("boundaries") + "\n" + table([("", *ASKED), *faces])),
            *self._shots_rows(),
            ("sources", setup.pop("sources") + "\n" + _positions_text(points)),
            ("receivers", _positions_text(self.receivers)),
            *setup.items(),
            (
                "memory",
                f"{byte_size(cost.device_bytes)} of fields and operator on the device; "
                f"the process holds {byte_size(cost.host_bytes)} on the host",
            ),
            ("disk", f"about {byte_size(cost.result_bytes)} of result{snapshots}"),
            ("run time", f"about {stepping} of steps plus output, after {duration(cost.setup_seconds)} of set-up"),
            *(("warning", text) for text in [*self.setup.warnings, self.output_obstacle] if text),
        ]
        return labelled(rows)

    def _shots_rows(self) -> list[tuple[str, str]]:
        if self.shots < 2:
            return []
        sizes = summed_text(list(chain.from_iterable(self.shot_source_sizes)))
        return [("shots", f"{self.shots:,}; the rows below are for the first. All shots together have\n{sizes}")]


def build_report(simulation: Simulation, other_shots: Iterable[Simulation] = ()) -> Report:
    """Report on `simulation`, and add the warnings, refusals and source sizes of the `other_shots`."""
    domain = simulation.domain
    output_obstacle = None
    refusal = None
    shots = 0
    warnings = list[str]()
    later_sizes = []
    for shots, shot in enumerate(chain([simulation], other_shots), 1):
        if shots > 1:
            later_sizes.append(source_sizes(shot))
        try:
            if shot.ranks.is_root:
                check_free(shot.config, overwrite=False)
        except InputError as error:
            output_obstacle = output_obstacle or f"note for sem run: {error}"
        if not refusal and (cause := shot.error.refusal() or shot.refusal):
            refusal = str(cause)
        if shots > 1:
            warnings += [f"shots[{shots - 1}]: {text}" for text in list_warnings(shot)]
    overview = describe(simulation)
    return Report(
        replace(overview, warnings=overview.warnings + warnings),
        assess_quality(domain.mesh, domain.degree),
        _material_ranges(domain),
        _face_groups(domain.boundaries),
        simulation.forcing.positions.tolist(),
        _named(simulation.receivers) | _named(simulation.receivers.fibres),
        estimate_cost(simulation),
        output_obstacle,
        refusal,
        shots,
        [overview.source_sizes, *later_sizes] if later_sizes else [],
    )


def _named(points: Receivers | Fibres | None) -> dict[str, list[float]]:
    return dict(zip(points.names, points.positions.tolist(), strict=True)) if points else {}


def _material_ranges(domain: Domain) -> list[MaterialRange]:
    model, mesh = domain.model, domain.mesh

    def extremes(piece: slice) -> Array:
        cells = np.arange(piece.start, piece.stop)
        return np.array([*model.ranges(cells), model.extreme_losses(cells)])

    def summary(name: str, cells: Array) -> MaterialRange:
        vp, vs, density, losses = np.stack([lowest[:, cells].min(1), highest[:, cells].max(1)], 1).tolist()
        qualities = [1 / loss for loss in reversed(losses)] if losses[1] > 0 else None
        return MaterialRange(name, len(cells), vp, vs, density, qualities)

    lowest, highest = np.concatenate(in_pieces(extremes, len(mesh.cells), 4096), axis=-1).swapaxes(0, 1)
    groups: dict[str, Array] = {
        _material_name(index, material): np.flatnonzero(model.owners == index)
        for index, material in enumerate(model.config.materials)
    }
    groups["with more than one material"] = np.flatnonzero(model.owners < 0)
    groups |= {f"region {name}": cells for name, cells in mesh.regions.items() if name not in model.members}
    return [summary(name, cells) for name, cells in groups.items() if len(cells)]


def _materials_text(materials: list[MaterialRange]) -> str:
    rows = [("", "elements", "vp, m/s", "vs, m/s", "density, kg/m^3", "Q")]
    for entry in materials:
        vp, vs, density, q = (
            span(*limits) if limits else "" for limits in (entry.vp, entry.vs, entry.density, entry.q)
        )
        rows.append((entry.name, f"{entry.elements:,}", vp, vs, density, q))
    return table(rows if any(entry.q for entry in materials) else [row[:-1] for row in rows])


def _material_name(index: int, material: Material) -> str:
    where = [material.region, material.z and f"z {span(*material.z, digits=9)}"]
    if material.model and material.model.file:
        where.append(material.model.file.name)
    return " ".join(filter(None, [f"materials[{index}]", *where]))


def _face_groups(boundaries: Boundaries) -> dict[str, dict[str, int]]:
    def count(faces: Array) -> dict[str, int]:
        counts = np.bincount(boundaries.conditions[faces], minlength=len(ASKED))
        return dict(zip(ASKED, counts.tolist(), strict=True))

    return {name: count(faces) for name, faces in boundaries.groups.items() if len(faces) and name != "all"}


def _positions_text(positions: dict[str, list[float]]) -> str:
    lines = [f"{name} at {format_position(np.array(positions[name]))}" for name in list(positions)[:MAX_NAMES]]
    if len(positions) > MAX_NAMES:
        lines.append(f"and {len(positions) - MAX_NAMES:,} more, which --json lists")
    return "\n".join(lines) or "none"
