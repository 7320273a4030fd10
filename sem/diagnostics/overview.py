"""Describe what a prepared simulation is about to do. This costs next to nothing beside the set-up."""

from dataclasses import astuple, dataclass
from typing import Self

import numpy as np

from sem.absorbing.design import Layer
from sem.diagnostics.source_sizes import SourceSize, sizes_text, source_sizes
from sem.diagnostics.warnings import list_warnings
from sem.mesh.mesh import Mesh, format_position
from sem.model.attenuation import Fit
from sem.model.boundaries import ASKED
from sem.runtime.simulation import Simulation
from sem.text import counted, labelled, percent, rough_percent, span
from sem.timestepping.cfl_limit import SAFETY


@dataclass(frozen=True)
class Element:
    """An element as messages name it: by its number, and by the mean position of its nodes in m."""

    id: int
    """This is the element's number in the mesh file, or else its place in the mesh counted from 1."""
    position: list[float]

    @classmethod
    def of(cls, mesh: Mesh, cell: int) -> Self:
        return cls(mesh.cell_id(cell), mesh.points[mesh.cells[cell]].mean(axis=0).tolist())

    def __str__(self) -> str:
        return f"element {self.id} at {format_position(np.array(self.position))}"


@dataclass(frozen=True)
class LayerNote:
    """A description of the absorbing layer, which is a sponge layer or a PML."""

    kind: str
    marked: bool
    """This is true if the layer is marked in the user's mesh, and false if it is added outside."""
    elements: int
    thickness: list[int]
    """These are the smallest and the largest thickness of the layer on any side, in elements."""
    reason: str

    @classmethod
    def of(cls, layer: Layer) -> Self | None:
        if not layer.design:
            return None
        counts = list(map(len, layer.design.sizes))
        return cls(
            layer.design.name, layer.marked, int(layer.body.in_layer.sum()), [min(counts), max(counts)], layer.reason
        )

    def __str__(self) -> str:
        kind = f"{self.kind} ({self.reason})" if self.reason else self.kind
        where = "marked in the mesh" if self.marked else "added outside the mesh"
        return f"{kind}: {counted(self.elements, 'element')} {where}, {span(*self.thickness)} thick"


@dataclass(frozen=True)
class LevelsNote:
    """A description of the levels of local time stepping."""

    elements: list[int]
    """Each level has this many elements, including the layer's. Level k is evaluated 2 ** k times in a coarse step."""
    global_step: float
    """This is about the time step, in s, that the run would take without local time stepping."""
    gain: float
    """Local time stepping is expected to make the steps this many times as fast."""
    error: float
    """This is a cautious estimate of the misfit that local time stepping adds, as a fraction."""

    @classmethod
    def of(cls, simulation: Simulation) -> Self | None:
        if not (plan := simulation.problem.plan):
            return None
        gain = simulation.setup.gain
        return cls(plan.counts, SAFETY * simulation.limit.without_levels, gain, plan.error)

    def __str__(self) -> str:
        counts = ", ".join(
            f"{count:,} at {f'1/{2**k}' if k else 'the whole'} step" for k, count in enumerate(self.elements)
        )
        return (
            f"elements: {counts}\nabout {self.gain:.1f} times as fast as steps of {self.global_step:.2g} s for all, "
            f"for an estimated {percent(self.error)} more misfit"
        )


@dataclass(frozen=True)
class ErrorNote:
    """The relative L2 errors that are estimated before the run, as fractions."""

    typical: float
    worst: float
    worst_receiver: str | None
    """It is None for a run without receivers, which is judged on the ground."""
    tolerance: float | None

    @classmethod
    def of(cls, simulation: Simulation) -> Self:
        error = simulation.error
        errors = simulation.total_errors(error.predicted)
        name = error.names[errors.argmax()] if error.names else None
        return cls(error.typical(errors), float(errors.max()), name, simulation.domain.mesh.tolerance)

    def __str__(self) -> str:
        where = f"at {self.worst_receiver}" if self.worst_receiver else "on the ground"
        aim = f"; the tolerance is {percent(self.tolerance)}" if self.tolerance else ""
        return f"estimated: typically {rough_percent(self.typical)}, at worst {rough_percent(self.worst)} {where}{aim}"


@dataclass(frozen=True)
class Overview:
    """The facts that are reported about a prepared run. Times are in s, and frequencies in Hz."""

    mesh: str
    dimension: int
    degree: int
    elements: int
    grid_points: int
    """This is the number of distinct GLL points, summed over the solid and fluid fields."""
    mirrored: int
    faces: dict[str, int]
    """Each boundary condition applies to this many faces."""
    layer: LayerNote | None
    fluid_elements: int
    attenuation: dict[str, Fit]
    """Each attenuating medium has a description of how its standard linear solids fit Q."""
    device: str
    device_name: str
    device_reason: str
    ranks: int
    resumed_step: int
    """The run resumes from the checkpoint at this step, which is zero for a run from rest."""
    precision: str
    assembly: str
    assembly_asked: str
    time_step: float
    step_limit: float
    """This is the CFL limit."""
    limiting_element: Element
    limited_by_layer: bool
    levels: LevelsNote | None
    steps: int
    start: float
    end: float
    resolved_frequency: float
    coarsest_element: Element
    unresolved_share: float
    """This is the largest fraction of any source's energy that lies above the resolved frequency."""
    estimated_error: ErrorNote
    averaged_elements: int
    """This many elements hold an effective medium."""
    sources: int
    source_sizes: list[SourceSize]
    receivers: int
    quantities: list[str]
    samples: int
    interval: float
    other_output: list[str]
    dispersion_corrected: bool
    band: list[float] | None
    """The output's filter has a gain of one up to the first of these frequencies, and of zero above the second."""
    warnings: list[str]

    def rows(self) -> dict[str, str]:
        """Return the text of each row by its label. Rows with nothing to say are left out."""
        mesh = f"{self.mesh}: {counted(self.elements, 'element')} of degree {self.degree} in {self.dimension}-D"
        traces = (
            f"{', '.join(self.quantities)} at {counted(self.receivers, 'receiver')}, "
            f"{counted(self.samples, 'sample')} every {self.interval:g} s"
        )
        dispersion = "corrected" if self.dispersion_corrected else "not corrected"
        band = f"gain one up to {self.band[0]:.3g} Hz, and nothing above {self.band[1]:.3g} Hz" if self.band else ""
        unresolved = percent(self.unresolved_share) if self.unresolved_share >= 1e-5 else "under 0.001%"
        if self.fluid_elements:
            mesh += f", {self.fluid_elements:,} of them fluid"
        if self.averaged_elements:
            mesh += f", {self.averaged_elements:,} with an effective medium"
        behind = "the layer behind " if self.limited_by_layer else ""
        rows = {
            "mesh": f"{mesh}, {self.grid_points:,} GLL points" + (f"\n{self.mirrored_note}" if self.mirrored else ""),
            "boundaries": ", ".join(counted(count, f"{name} face") for name, count in self.faces.items() if count),
            "layer": str(self.layer or ""),
            "attenuation": "\n".join(f"{name}: {fit}" for name, fit in self.attenuation.items()),
            "sources": sizes_text(self.source_sizes),
            "device": self.device_note + (f", on each of {self.ranks} ranks" if self.ranks > 1 else ""),
            "resumed": f"from the checkpoint at step {self.resumed_step:,}" if self.resumed_step else "",
            "solver": f"{self.precision}, {self.assembly_note}",
            "time": f"{self.start:.6g} to {self.end:.6g} s in {counted(self.steps, 'step')} of {self.time_step:g} s\n"
            f"the CFL limit is {self.step_limit:.4g} s, set by {behind}{self.limiting_element}",
            "levels": str(self.levels or ""),
            "resolution": f"up to {self.resolved_frequency:.3g} Hz, set by {self.coarsest_element}\n"
            f"{unresolved} of {'the' if self.sources == 1 else 'the worst'} source's energy lies above that",
            "error": str(self.estimated_error),
            "output": "\n".join(
                filter(None, [traces if self.receivers else "no receivers", ", ".join(self.other_output)])
            ),
            "filter": band,
            "dispersion": dispersion,
        }
        return {name: text for name, text in rows.items() if text}

    @property
    def mirrored_note(self) -> str:
        return f"renumbered {counted(self.mirrored, 'mirrored element')}"

    @property
    def device_note(self) -> str:
        return f"{self.device} ({self.device_name})" + (f", {self.device_reason}" if self.device_reason else "")

    @property
    def assembly_note(self) -> str:
        if self.assembly_asked in ("auto", self.assembly):
            return f"{self.assembly} assembly"
        return f"{self.assembly} assembly, in place of {self.assembly_asked}, which this device does not use"

    def __str__(self) -> str:
        return labelled(self.rows().items())


def describe(simulation: Simulation) -> Overview:
    """Return the overview of a prepared simulation. All ranks must call this together."""
    config = simulation.config
    domain = simulation.domain
    time_axis = simulation.time_axis
    resolution = simulation.resolution
    output = config.output
    other_output = [f"{series.name} snapshots" for series in output.snapshots]
    if output.peak_motion:
        other_output.append("peak motion")
    if output.energy_interval:
        other_output.append("energy")
    if fibres := simulation.receivers.fibres:
        other_output.append(counted(len(fibres.names), "fibre channel"))
    return Overview(
        mesh=domain.mesh.name,
        dimension=config.dimension,
        degree=domain.degree,
        elements=len(domain.mesh.cells),
        grid_points=simulation.ranks.allreduce(sum(int(field.owned.sum()) for field in simulation.problem.fields)),
        mirrored=domain.mirrored,
        faces={name: len(domain.boundaries.under(name)[0]) for name in ASKED},
        layer=LayerNote.of(simulation.layer),
        fluid_elements=int(domain.model.fluid.sum()),
        attenuation={f.physics.name: f.physics.losses.fit() for f in simulation.problem.fields if f.physics.losses},
        device=simulation.device.kind,
        device_name=simulation.device.description,
        device_reason=simulation.setup.placement.device_reason,
        ranks=simulation.ranks.size,
        resumed_step=earlier.checkpoint.step if (earlier := simulation.earlier) and earlier.checkpoint else 0,
        precision=config.solver.precision,
        assembly=simulation.backend.assembly,
        assembly_asked=config.solver.assembly,
        time_step=time_axis.step,
        step_limit=simulation.limit.seconds,
        limiting_element=Element.of(domain.mesh, simulation.limit.cell),
        limited_by_layer=simulation.limit.in_layer,
        levels=LevelsNote.of(simulation),
        steps=time_axis.steps,
        start=time_axis.first_time,
        end=config.time.end,
        resolved_frequency=resolution.frequency,
        coarsest_element=Element.of(domain.mesh, resolution.cell),
        unresolved_share=resolution.fraction,
        estimated_error=ErrorNote.of(simulation),
        averaged_elements=int(domain.model.averaged.sum()),
        sources=len(simulation.forcing.positions),
        source_sizes=source_sizes(simulation),
        receivers=len(simulation.names),
        quantities=list(output.quantities),
        samples=time_axis.samples,
        interval=time_axis.interval,
        other_output=other_output,
        dispersion_corrected=time_axis.corrected,
        band=list(astuple(time_axis.source_filter)) if time_axis.source_filter else None,
        warnings=list_warnings(simulation),
    )
