"""Time the benchmark cases through the same path as a user's run."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sem.backends.cuda.source import STRATEGIES
from sem.backends.selection import why_no_gpu
from sem.benchmark.cases import CASES, SIDE, Shape, case_config
from sem.benchmark.rupture import rupture_config
from sem.config.loading import change_config, load_config
from sem.config.schema import Config
from sem.errors import InputError
from sem.io.meshes import write_mesh
from sem.parallel.communicator import ALONE
from sem.runtime.simulation import Simulation
from sem.runtime.survey import Survey

START = -1.4  # when the source is still at rest
GRADIENT_STEPS = 1000


@dataclass(frozen=True)
class Timing:
    """The measured speed and memory of one case under one assembly strategy."""

    case: str
    device: str
    assembly: str
    precision: str
    degree: int
    elements: int
    steps: int
    nanoseconds: float
    """The time of the whole time loop, per element and step."""
    bandwidth_share: float
    """The fraction of `copy_bandwidth` that it takes to read and write the state and read the operator once a step."""
    copy_bandwidth: float
    """The memory bandwidth of a plain copy on the device, in bytes per second."""
    bytes_per_element: float
    setup_seconds: float
    """The time from the mesh file to the first step, with kernels already compiled."""


def bench(
    cases: Sequence[str] = ("topo",),
    *,
    device: str = "auto",
    assemblies: Sequence[str] = (),
    precision: str = "float32",
    degree: int = 4,
    shape: Shape | None = None,
    steps: int | None = None,
    threads: int | None = None,
) -> Iterator[Timing]:
    """Time each case under each of `assemblies`, which by default are all the strategies that the device has.

    On a CPU, 3-D cases are by default halved along each axis, and 2-D ones cut to two fifths.
    """
    for name in cases:
        if name not in CASES:
            raise InputError(f"there is no benchmark case {name!r}; the cases are {', '.join(CASES)}")
        if shape and (len(shape) != len(CASES[name].shape) or min(shape) < 1):
            raise InputError(f"the case {name} needs {len(CASES[name].shape)} positive element counts, not {shape}")
    solver = {"device": device, "precision": precision, "threads": threads, "allow_unresolved": True}
    for name in cases:
        with tempfile.TemporaryDirectory() as folder:
            yield from _time_case(name, Path(folder), solver, assemblies, degree, shape, steps)


def _time_case(
    name: str,
    folder: Path,
    solver: dict[str, Any],
    assemblies: Sequence[str],
    degree: int,
    shape: Shape | None,
    steps: int | None,
) -> Iterator[Timing]:
    case = CASES[name]
    on_gpu = solver["device"] != "cpu" and why_no_gpu() is None
    shape = shape or (case.shape if on_gpu else case.cpu_shape)
    write_mesh(case.build(shape), folder / "mesh.msh")
    settings: dict[str, Any] = case_config(case, shape) | {
        "mesh": {"file": folder / "mesh.msh", "degree": degree},
        "output": {"file": folder / "result.h5"},
    }
    if case.rupture:
        settings |= rupture_config(folder, tuple(SIDE * count for count in shape))

    def configured(assembly: str, end: float, **changes: Any) -> Config:
        span = {"start": START, "end": end, "local_stepping": False}
        return load_config(settings | {"solver": solver | {"assembly": assembly}, "time": span} | changes)

    for assembly in assemblies or (STRATEGIES if on_gpu else ["auto"]):
        first = Simulation(configured(assembly, 1.0))  # compiles, and finds the step
        step = first.time_axis.step
        chunk = first.device.points_per_chunk / first.problem.node_count
        bandwidth = first.device.copy_bandwidth()
        del first
        default_count = GRADIENT_STEPS if case.gradient else min(max(20 * chunk / (case.shots or 1), 200), 50_000)
        count = steps or default_count
        end = START + max(2.0 if case.rupture else 0.1, step * count)
        if case.shots:
            config = configured(assembly, end, sources=[], shots=_shots(settings["sources"][0], case.shots))
            simulation, attributes = _run_shots(config)
        elif case.gradient:
            simulation, attributes = _run_gradient(configured(assembly, end), configured(assembly, START + 0.2))
        else:
            simulation = Simulation(configured(assembly, end))
            attributes = simulation.run(overwrite=True).attributes
        operator = simulation.problem.fields[0].operator
        integrand = operator.integrand
        pml_damping = operator.layer.damping
        values_per_node = 2 * integrand.components * (2 + integrand.memory.states)
        traffic = operator.inverse_mass.nbytes * values_per_node + operator.nodal.nbytes + operator.coefficients.nbytes
        traffic += pml_damping.nbytes * (1 + 2 * integrand.pml_states)
        seconds = attributes["loop_seconds"] / attributes["steps"]
        yield Timing(
            name,
            simulation.device.description,
            simulation.backend.assembly,
            operator.integrand.precision,
            degree,
            int(attributes["elements"]),
            int(attributes["steps"]),
            float(1e9 * seconds / attributes["elements"]),
            float(traffic / seconds / bandwidth),
            bandwidth,
            float((simulation.backend.memory_bytes() + attributes.get("tape_bytes", 0)) / attributes["elements"]),
            float(attributes["setup_seconds"]),
        )
        del simulation


def _shots(source: dict[str, Any], count: int) -> list[dict[str, Any]]:
    """Return `count` shots, whose copies of `source` lie in a row along x."""
    middle, *rest = source["position"]
    return [{"sources": [source | {"position": [middle * (0.5 + index / count), *rest]}]} for index in range(count)]


def _run_shots(config: Config) -> tuple[Simulation, dict[str, Any]]:
    """Run all shots, and return the first one's simulation and attributes.

    `loop_seconds` is the mean time of a shot. It includes the shot's own set-up and files, but not the shared set-up.
    """
    began = time.perf_counter()
    survey = Survey(config, None, ALONE, overwrite=True, resume=False)
    first, *_ = survey.run().values()
    seconds = {
        "loop_seconds": (time.perf_counter() - began - survey.setup.seconds) / len(config.shots),
        "setup_seconds": survey.setup.seconds,
    }
    return survey.simulation(0), first.attributes | seconds


def _run_gradient(config: Config, brief: Config) -> tuple[Simulation, dict[str, Any]]:
    """Compute a gradient, and return its simulation and attributes. The `brief` run only compiles the kernels.

    `loop_seconds` is all but the set-up: the forward and adjoint runs, the misfit, the sums of their products, and the
    chain rule to the user's model.
    """
    from sem.inversion.evaluation import Objective

    def energy(traces: Any) -> tuple[float, Any]:
        return traces.interval * (traces.synthetic**2).sum() / 2, traces.interval * traces.synthetic

    misfit = {"gradient": {"misfits": [{"function": energy}]}}
    Objective(change_config(brief, misfit), None, None, ALONE).prepared_gradient()  # compiles
    objective = Objective(change_config(config, misfit), None, None, ALONE)
    attributes = objective.prepared_gradient().attributes
    return objective.first, attributes | {"loop_seconds": attributes["seconds"] - attributes["setup_seconds"]}
