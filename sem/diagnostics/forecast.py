"""Forecast the size, memory and time of a job on a named GPU, without building its operator.

A large mesh of an extent is not built either. Its elements are counted in a sample, and a coarse copy of it stands in
for what each element and the absorbing layer will cost.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from sem.absorbing.design import Layer, add_layer
from sem.accuracy.mesh_columns import MeshColumns
from sem.acquisition.band import Band, find_band
from sem.acquisition.listing import list_shots
from sem.arrays import Array
from sem.config.schema import Config
from sem.discretization.domain import build_domain, domain_of
from sem.equations.choice import STANDARD
from sem.errors import InputError
from sem.geography import find_geography
from sem.meshing.near_sources import rough_positions
from sem.meshing.root_lattice import LEVEL_COST, Forecast, forecast
from sem.meshing.to_tolerance import coarse_copy, plan_mesh
from sem.model.material_field import Earth
from sem.runtime.capacity import SCRATCH, memory_needs
from sem.text import byte_size, counted, duration, labelled
from sem.timestepping.cfl_bounds import USUAL_EXCESS, global_limit, step_bounds
from sem.timestepping.cfl_limit import SAFETY

GPUS = {"H100": (80e9, 1.0), "H200": (141e9, 1.06), "A100": (80e9, 0.6), "V100": (32e9, 0.27), "RTX4090": (24e9, 0.3)}
"""Each card's bytes of memory, and its speed relative to an H100. The last three go by their makers' bandwidths."""
SECONDS_PER_BYTE, SECONDS_PER_STEP = 0.72e-12, 10e-6
"""On an H100, a step takes this long for each byte that the job holds there, plus this long for its launches."""
LEVEL_LAUNCHES = 3
"""With local time stepping, there are about this many times the launches."""
MAX_BUILT, IN_THE_COPY = 8000, 3000
"""A mesh with more elements than the first is not built. Its coarse copy has about the second number."""
SAMPLE = 30_000


@dataclass(frozen=True)
class JobForecast:
    """The steps are those of one global time step. The seconds allow for local time stepping, where it would pay."""

    elements: int
    layer_elements: int
    degree: int
    time_step: float
    steps: int
    """The steps of all shots together."""
    gpu: str
    device_bytes: int
    host_bytes: int
    loop_seconds: float

    def __str__(self) -> str:
        cards = math.ceil(self.device_bytes / GPUS[self.gpu][0])
        memory = f"{byte_size(self.device_bytes)} on the GPU and {byte_size(self.host_bytes)} on the host"
        mesh = f"about {counted(self.elements, 'element')} of degree {self.degree}"
        return labelled(
            [
                ("mesh", f"{mesh}, and {self.layer_elements:,} in the absorbing layer"),
                ("time", f"about {counted(self.steps, 'step')} of {self.time_step:.2g} s, without local stepping"),
                ("memory", f"about {memory}" + (f", which takes {cards} {self.gpu}s" if cards > 1 else "")),
                ("run time", f"about {duration(self.loop_seconds)} of steps on one {self.gpu}"),
            ]
        )


def forecast_job(config: Config, gpu: str) -> JobForecast:
    if (name := "".join(gpu.upper().removeprefix("NVIDIA").replace("-", " ").split())) not in GPUS:
        raise InputError(f"no figures are known for the GPU {gpu!r}; they are for {', '.join(GPUS)}")
    listings = list_shots(config)
    whole = config.all_shots()
    earth = Earth(whole, find_geography(config))
    sample = None
    scale = 1.0
    if config.mesh.extent and not config.mesh.points_per_wavelength:
        rules, best = plan_mesh(earth, listings)
        if best.elements > MAX_BUILT:
            sample = forecast(rules, best.root, SAMPLE)
            scale = (sample.elements / IN_THE_COPY) ** (1 / config.dimension)
        domain = domain_of(earth, coarse_copy(rules, best, scale))
    else:
        domain = build_domain(config, None, listings)

    columns = MeshColumns(domain.model)
    band = find_band(whole, [signal for shot in listings for signal in shot.signals])
    sources, receivers = (
        np.concatenate([rough_positions(given, earth.geography, columns.heights) for given in of_shots])
        for of_shots in zip(*((shot.source_positions, shot.stations.given_positions) for shot in listings), strict=True)
    )
    layer = add_layer(domain.body, columns, band, (sources, receivers))
    physics = [kind.on(domain.model, band) for kind in STANDARD if kind.cells_of(domain.model).any()]
    added = np.arange(len(layer.body.origins)) >= len(domain.mesh.cells)
    built = counts = np.array([np.count_nonzero(~added), np.count_nonzero(added)])
    if sample:
        counts, limit = _at_full_size(sample, layer, scale, band, config.absorbing_layer.elements)
        mean_pace = np.average(sample.paces, weights=sample.weights) / sample.paces.max()
    else:
        bounds = step_bounds(layer.body, domain.model)
        limit = global_limit(layer.body, domain.model, bounds)
        mean_pace = np.mean(bounds.min() / bounds)

    levels = np.zeros(len(added), np.int8)
    nothing, *parts = (
        np.array(memory_needs(whole, "cuda", layer, physics, levels, cells))
        for cells in (added & ~added, ~added, added)
    )
    factors = counts / built.clip(1)
    host, device = factors @ (parts - nothing) + (nothing - [SCRATCH, 0]) * counts.sum() / built.sum() + [SCRATCH, 0]
    step = SAFETY * limit if config.time.step == "auto" else config.time.step
    steps = sum(math.ceil((config.time.end - min(signal.start for signal in shot.signals)) / step) for shot in listings)
    per_step = device * SECONDS_PER_BYTE / GPUS[name][1]
    with_levels = LEVEL_LAUNCHES * SECONDS_PER_STEP + LEVEL_COST * mean_pace * per_step
    seconds = steps * min(SECONDS_PER_STEP + per_step, np.inf if config.time.local_stepping is False else with_levels)
    elements, in_layer = counts.tolist()
    return JobForecast(
        elements, in_layer, domain.degree, float(step), steps, name, int(device), int(host), float(seconds)
    )


def _at_full_size(
    sample: Forecast, layer: Layer, scale: float, band: Band, elements: int | None
) -> tuple[Array, float]:
    """Return the elements of the mesh and of the layer, and the CFL limit in s. `layer` is that of the coarse copy."""
    paces = sample.paces
    added = 0
    if design := layer.design:
        needs = [replace(side, size=side.size / scale, finest=side.finest / scale) for side in layer.needs]
        sizes = type(design).design(band, needs, sample.degree, elements).sizes
        thickness = np.mean(list(map(len, sizes))) * min(1, len(sizes) / (2 * sample.low.shape[1] - 1))
        added = round(sample.weights @ ((1 + thickness * sample.on_sides).prod(axis=1) - 1))
        first = np.where(sample.on_sides > 0, min(side[0] for side in sizes), np.inf)
        first[:, -1] = np.where(sample.on_sides[:, -1], max(side[0] for side in sizes), np.inf)
        paces = replace(sample, edges=np.minimum(sample.edges, first)).paces
    return np.array([sample.elements, added]), USUAL_EXCESS / float(paces.max())
