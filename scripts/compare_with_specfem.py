"""Time the benchmark cases in SPECFEM and in this solver, in one run on one machine.

    python scripts/compare_with_specfem.py --specfem3d TREE --specfem2d TREE --cores 2 --repeats 3
    python scripts/compare_with_specfem.py topo box --specfem3d TREE --device cuda --json figures.json

A TREE is a source tree of SPECFEM3D Cartesian 4.1 or SPECFEM2D 8.1 whose programs are already built in bin/, with MPI
for more than one core and with CUDA for `--device cuda`. Its example inputs serve as templates, and it is not changed.
Both solvers work in a temporary folder. Point TMPDIR at a file system in memory to keep the disk out of the set-up.

Both get the same mesh, boundaries, source position and receivers, at degree 4 in single precision (SPECFEM's build
defaults). What the figures cover:

- SPECFEM's loop time runs from its progress report at step 5 to the one at its last step, by its own clock. That leaves
  out its first steps and the writing of seismograms. Pictures, mesh files and other progress reports are off.
  SPECFEM2D's clock counts milliseconds, so let its loop last a second or more.
- Our loop time is the whole loop, with its first steps and the writing of traces.
- SPECFEM's set-up runs from the launch of its mesher to the start of its solver's loop. No input turns off SPECFEM3D's
  slow search for neighbouring elements, so the time that it reports for that is subtracted, and listed in the JSON.
- Our set-up runs from the mesh file to the first step. It leaves out starting Python, imports and compiling.
"""

import argparse
import json
import math
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sem.arrays import Array
from sem.backends.cpu.backend import most_threads
from sem.backends.cuda.source import STRATEGIES
from sem.backends.selection import why_no_gpu
from sem.benchmark.cases import CASES, SIDE, Shape, case_config
from sem.benchmark.timing import Timing, bench
from sem.errors import InputError, RunError, SemError

COMPARED = ("topo", "box", "topo-small", "2d", "2d-small")
TIME_STEP = 0.01
FIRST_REPORT = 5
"""Both solvers report their clock just before this step, and just before the last."""
ELEMENT_STEPS = {("cpu", 3): 2e6, ("cpu", 2): 2e7, ("cuda", 3): 3e8, ("cuda", 2): 2e9}
"""By device and dimension, the work that keeps SPECFEM busy for a few seconds."""

HALF_SPACE = "EXAMPLES/applications/homogeneous_halfspace_HEX8_elastic_absorbing_Stacey_5sides"
TEMPLATES = {
    3: {
        "Par_file": f"{HALF_SPACE}/DATA/Par_file",
        "CMTSOLUTION": f"{HALF_SPACE}/DATA/CMTSOLUTION",
        "Mesh_Par_file": f"{HALF_SPACE}/meshfem3D_files/Mesh_Par_file",
    },
    2: {"Par_file": "DATA/Par_file", "SOURCE": "DATA/SOURCE"},
}
PREPARERS = {
    3: {"xmeshfem3D": "DATABASES_MPI/proc*_Database", "xgenerate_databases": "DATABASES_MPI/proc*_external_mesh.bin"},
    2: {"xmeshfem2D": "Database*"},
}
"""The programs that come before the solver, and what each leaves in OUTPUT_FILES. They may fail with status zero."""
SOLVERS = {3: "xspecfem3D", 2: "xspecfem2D"}
LOGS = {
    "xmeshfem3D": "output_meshfem3D.txt",
    "xgenerate_databases": "output_generate_databases.txt",
    "xspecfem3D": "output_solver.txt",
}
"""The other programs log to their standard output."""

HEADER = (
    f"{'':<23}{'ns per element and step':^33}{'set-up in seconds':^27}".rstrip() + "\n"
    f"{'case':<12}{'elements':>11}{'SPECFEM':>12}{'sem':>12}{'ratio':>9}{'SPECFEM':>10}{'sem':>8}{'ratio':>9}"
)


@dataclass(frozen=True)
class Job:
    case: str
    shape: Shape
    steps: int
    device: str
    cores: int
    tree: Path
    launcher: Sequence[str]

    @property
    def dimension(self) -> int:
        return len(self.shape)

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    def template(self, name: str) -> Path:
        return self.tree / TEMPLATES[self.dimension][name]


@dataclass(frozen=True)
class PeerTiming:
    nanoseconds: float
    """Per element and step."""
    setup_seconds: float
    """Without the search for neighbours."""
    neighbour_search_seconds: float


def fill_template(template: Path, target: Path, values: Mapping[str, object]) -> None:
    """Copy the `NAME = value` lines, changing `values`. Tables are dropped; a list gives the count and the new rows."""

    def spelled(value: object) -> str:
        if isinstance(value, list):
            return "\n".join([str(len(value)), *value])
        return f".{str(value).lower()}." if isinstance(value, bool) else str(value)

    entries = re.findall(r"(?m)^[ \t]*(\w+)[ \t]*=([^#\n]*)", read(template))
    if missing := sorted(set(values) - {name for name, _ in entries}):
        raise InputError(f"{template} does not set {', '.join(missing)}; is it from another version of SPECFEM?")
    write_lines(target, [f"{name} = {spelled(values.get(name, old.strip()))}" for name, old in entries])


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""


def write_lines(path: Path, lines: Sequence[object]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def surface_heights(job: Job) -> Array:
    """The top of the case's own mesh: [y, x] in 3-D and [x] in 2-D."""
    points = CASES[job.case].build(job.shape).points
    top = points[points[:, -1] > -SIDE / 2]
    return top[np.lexsort(top[:, :-1].T), -1].reshape([count + 1 for count in job.shape[-2::-1]])


def describe_case(job: Job) -> tuple[str, dict[str, Any], Array]:
    """Density, vp and vs as a row of text, the source, and the receivers' positions.

    SPECFEM stores moduli at every point whether or not they vary, so one material costs it as much as our gradient.
    """
    settings = case_config(CASES[job.case], job.shape)
    properties = [settings["materials"][0][name] for name in ("density", "vp", "vs")]
    material = " ".join(str(float(value["value"] if isinstance(value, dict) else value)) for value in properties)
    line = settings["receivers"][0]["line"]
    return material, settings["sources"][0], np.linspace(line["start"], line["end"], line["count"])


def shared_parameters(job: Job) -> dict[str, object]:
    last_step = FIRST_REPORT + job.steps
    return {
        "NPROC": job.cores,
        "NSTEP": last_step,
        "DT": TIME_STEP,
        "GPU_MODE": job.device == "cuda",
        "STACEY_ABSORBING_CONDITIONS": True,
        "NTSTEP_BETWEEN_OUTPUT_INFO": last_step,
        "NTSTEP_BETWEEN_OUTPUT_SEISMOS": last_step,
        "OUTPUT_ENERGY": False,
    }


def split_ranks(shape: Shape, ranks: int) -> tuple[int, int]:
    """Ranks along x and y that divide the mesh evenly, as SPECFEM3D's mesher demands, with the least cut area."""
    splits = [(along, ranks // along) for along in range(1, ranks + 1) if ranks % along == 0]
    even = [split for split in splits if shape[0] % split[0] == 0 and shape[1] % split[1] == 0]
    if not even:
        raise InputError(f"SPECFEM3D cannot divide {shape[0]}x{shape[1]} columns of elements among {ranks} ranks")
    return min(even, key=lambda split: split[0] * shape[1] + split[1] * shape[0])


def write_inputs_3d(job: Job, data: Path) -> None:
    columns, rows, layers = job.shape
    material, source, receivers = describe_case(job)
    ranks, mesh = split_ranks(job.shape, job.cores), data / "meshfem3D_files"
    fill_template(
        job.template("Par_file"),
        data / "Par_file",
        shared_parameters(job) | {"SAVE_MESH_FILES": False, "USE_SOURCES_RECEIVERS_Z": True},
    )
    fill_template(
        job.template("Mesh_Par_file"),
        mesh / "Mesh_Par_file",
        {
            "LONGITUDE_MAX": SIDE * columns,
            "LATITUDE_MAX": SIDE * rows,
            "DEPTH_BLOCK_KM": SIDE * layers / 1000,
            "INTERFACES_FILE": "interfaces.txt",
            "NEX_XI": columns,
            "NEX_ETA": rows,
            "NPROC_XI": ranks[0],
            "NPROC_ETA": ranks[1],
            "CREATE_VTK_FILES": False,
            "NMATERIALS": [f"1 {material} 9999 9999 0 2"],
            "NREGIONS": [f"1 {columns} 1 {rows} 1 {layers} 1"],
        },
    )
    # One more row and column keep the mesh's far edges inside the grid that the mesher interpolates.
    write_lines(mesh / "top.txt", np.pad(surface_heights(job), (0, 1), mode="edge").ravel().tolist())
    write_lines(mesh / "interfaces.txt", [1, f".true. {columns + 2} {rows + 2} 0 0 {SIDE} {SIDE}", "top.txt", layers])

    x, y, z = source["position"]
    half_duration = 1.628 * math.sqrt(2) * source["time_function"]["sigma"]
    # In the order rr, tt, pp, rt, rp, tp, where r is up, t south and p east, and in dyne centimetres.
    signs = {"zz": 1, "yy": 1, "xx": 1, "yz": -1, "xz": 1, "xy": -1}
    moments = [1e7 * sign * source["moment_tensor"].get(name, 0) for name, sign in signs.items()]
    lines, values = read(job.template("CMTSOLUTION")).splitlines(), [0.0, half_duration, y, x, z, *moments]
    filled = [f"{line.partition(':')[0]}: {value}" for line, value in zip(lines[2:], values, strict=False)]
    write_lines(data / "CMTSOLUTION", lines[:2] + filled)
    write_lines(data / "STATIONS", [f"S{index} XX {y} {x} 0 {z}" for index, (x, y, z) in enumerate(receivers)])


def write_inputs_2d(job: Job, data: Path) -> None:
    columns, layers = job.shape
    material, source, receivers = describe_case(job)
    fill_template(
        job.template("Par_file"),
        data / "Par_file",
        shared_parameters(job)
        | {
            "NGNOD": 4,
            "PML_BOUNDARY_CONDITIONS": False,
            "use_existing_STATIONS": True,
            "interfacesfile": "interfaces.txt",
            "xmin": 0.0,
            "xmax": SIDE * columns,
            "nx": columns,
            "nbmodels": [f"1 1 {material} 0 0 9999 9999 0 0 0 0 0 0"],
            "nbregions": [f"1 {columns} 1 {layers} 1"],
            "NTSTEP_BETWEEN_OUTPUT_IMAGES": FIRST_REPORT + job.steps,
            "output_color_image": False,
            "output_postscript_snapshot": False,
            "save_ASCII_seismograms": False,
        },
    )
    bottom = [f"{x} {-SIDE * layers}" for x in (0.0, SIDE * columns)]
    top = [f"{SIDE * index} {height}" for index, height in enumerate(surface_heights(job))]
    write_lines(data / "interfaces.txt", [2, len(bottom), *bottom, len(top), *top, layers])

    # Time function 5 is a step, downwards and of a width that the time step fixes.
    x, z = source["position"]
    moments = {f"M{name}": source["moment_tensor"].get(name, 0) for name in ("xx", "zz", "xz")}
    step = {"xs": x, "zs": z, "source_type": 2, "time_function_type": 5, "factor": -1.0}
    fill_template(job.template("SOURCE"), data / "SOURCE", step | moments)
    write_lines(data / "STATIONS", [f"S{index} XX {x} {z} 0 0" for index, (x, z) in enumerate(receivers)])


def console_path(folder: Path, program: str) -> Path:
    return folder / f"{program}.txt"


def log_path(folder: Path, program: str) -> Path:
    return folder / "OUTPUT_FILES" / LOGS[program] if program in LOGS else console_path(folder, program)


def failure(job: Job, folder: Path, program: str, cause: str) -> RunError:
    """Quotes the ends of the program's output, since the folder is about to be removed."""
    paths = [log_path(folder, program), *sorted(folder.glob("OUTPUT_FILES/error_message*"))[:1]]
    message = [f"{job.case}: {program} {cause}"]
    for path in dict.fromkeys([*paths, console_path(folder, program)]):
        if lines := [line.rstrip() for line in read(path).splitlines() if line.strip(" -*")]:
            message += [f"The last lines of {path.name}:", *(f"    {line}" for line in lines[-20:])]
    return RunError("\n".join(message))


def run_program(job: Job, folder: Path, program: str, until: str | None = None) -> float:
    """Run it to its end. Returns the seconds until its log held the text `until`, or else until it ended."""
    parallel = job.cores > 1 and program != "xmeshfem2D"  # that one partitions for all ranks by itself
    command = [*([*job.launcher, "-n", str(job.cores)] if parallel else []), str(job.tree / "bin" / program)]
    began = time.perf_counter()
    with console_path(folder, program).open("wb") as console:
        try:
            process = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=console, stderr=console)
        except OSError as error:
            raise RunError(f"{command[0]} could not be started: {error.strerror}") from error
        with process:
            try:
                if until is None:
                    process.wait()
                else:
                    while process.poll() is None and until not in read(log_path(folder, program)):
                        time.sleep(0.01)
                seconds = time.perf_counter() - began
                process.wait()
            finally:
                process.terminate()  # if we were interrupted
    if process.returncode:
        raise failure(job, folder, program, f"failed with status {process.returncode}")
    return seconds


def time_peer(job: Job) -> PeerTiming:
    with tempfile.TemporaryDirectory() as name:
        folder, solver, setup_seconds = Path(name), SOLVERS[job.dimension], 0.0
        (folder / "OUTPUT_FILES" / "DATABASES_MPI").mkdir(parents=True)
        (write_inputs_3d if job.dimension == 3 else write_inputs_2d)(job, folder / "DATA")
        for program, product in PREPARERS[job.dimension].items():
            setup_seconds += run_program(job, folder, program)
            if not any((folder / "OUTPUT_FILES").glob(product)):
                raise failure(job, folder, program, "stopped without writing its database")
        setup_seconds += run_program(job, folder, solver, until="Starting time iteration loop")

        pattern = r"(?s)Time step (?:#|number)\s+(\d+).*?Elapsed time in seconds =\s*(\S+)"
        clock = {int(step): float(seconds) for step, seconds in re.findall(pattern, read(log_path(folder, solver)))}
        if not {FIRST_REPORT, FIRST_REPORT + job.steps} <= clock.keys():
            raise failure(job, folder, solver, "stopped before its last step")
        searches = re.findall(r"neighbors in seconds =\s*(\S+)", read(log_path(folder, "xgenerate_databases")))
    loop_seconds, search_seconds = (
        clock[FIRST_REPORT + job.steps] - clock[FIRST_REPORT],
        math.fsum(map(float, searches)),
    )
    if loop_seconds < 0.02:
        raise InputError(f"{job.case}: {job.steps} steps are too brief for SPECFEM's clock; raise --steps")
    return PeerTiming(1e9 * loop_seconds / job.steps / job.elements, setup_seconds - search_seconds, search_seconds)


def compare(job: Job, assembly: str, repeats: int) -> dict[str, Any]:
    """Medians of runs that alternate, so that a change in the machine's load falls on both."""
    peer: list[PeerTiming] = []
    ours: list[Timing] = []
    threads = job.cores if job.device == "cpu" else None
    for _ in range(repeats):
        peer.append(time_peer(job))
        ours.extend(
            bench(
                [job.case], device=job.device, assemblies=[assembly], shape=job.shape, steps=job.steps, threads=threads
            )
        )

    def summary(timings: Sequence[Any]) -> dict[str, Any]:
        return {
            "nanoseconds": statistics.median(timing.nanoseconds for timing in timings),
            "setup_seconds": statistics.median(timing.setup_seconds for timing in timings),
            "runs": [asdict(timing) for timing in timings],
        }

    specfem, sem = summary(peer), summary(ours)
    return {
        "case": job.case,
        "shape": job.shape,
        "elements": job.elements,
        "steps": job.steps,
        "device": ours[0].device,
        "cores": job.cores,
        "ratio": specfem["nanoseconds"] / sem["nanoseconds"],
        "setup_ratio": specfem["setup_seconds"] / sem["setup_seconds"],
        "specfem": specfem,
        "sem": sem,
    }


def table_row(figures: Mapping[str, Any]) -> str:
    specfem, sem = figures["specfem"], figures["sem"]
    return (
        f"{figures['case']:<12}{figures['elements']:>11,}"
        f"{specfem['nanoseconds']:>12.3f}{sem['nanoseconds']:>12.3f}{figures['ratio']:>9.2f}"
        f"{specfem['setup_seconds']:>10.2f}{sem['setup_seconds']:>8.2f}{figures['setup_ratio']:>9.1f}"
    )


def positive_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def element_counts(text: str) -> Shape:
    return tuple(map(positive_count, text.lower().split("x")))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help=f"{', '.join(COMPARED)}; by default all that the trees can run")
    add("--specfem3d", type=Path, metavar="TREE", help="SPECFEM3D's source tree, already built")
    add("--specfem2d", type=Path, metavar="TREE", help="SPECFEM2D's source tree, already built")
    add("--device", choices=["cpu", "cuda"], default="cpu", help="for both solvers (default: cpu)")
    add("--cores", type=positive_count, default=1, help="MPI ranks for SPECFEM and threads for us (default: 1)")
    add("--elements", type=element_counts, help="another size, such as 64x64x40")
    add("--steps", type=positive_count, help="time about this many steps (default: a few seconds of SPECFEM's)")
    add("--repeats", type=positive_count, default=1, help="take the medians of this many alternating runs")
    add("--assembly", choices=["auto", *STRATEGIES], default="auto", help="our strategy (default: auto)")
    add("--launcher", type=shlex.split, default="mpirun", help="starts MPI ranks, given -n (default: mpirun)")
    add("--json", type=Path, metavar="FILE", help="write the figures, with every run's, to this new file too")
    return parser.parse_intermixed_args()


def plan_job(name: str, options: argparse.Namespace) -> Job:
    if name not in COMPARED:
        raise InputError(f"there is no case {name!r} to compare; the cases are {', '.join(COMPARED)}")
    case, dimension = CASES[name], len(CASES[name].shape)
    shape = options.elements or (case.shape if options.device == "cuda" else case.cpu_shape)
    if len(shape) != dimension:
        raise InputError(f"the case {name} needs {dimension} counts in --elements, not {len(shape)}")
    if (tree := getattr(options, f"specfem{dimension}d")) is None:
        raise InputError(f"the case {name} needs --specfem{dimension}d")
    programs = [f"bin/{program}" for program in (*PREPARERS[dimension], SOLVERS[dimension])]
    if missing := [path for path in (*programs, *TEMPLATES[dimension].values()) if not (tree / path).is_file()]:
        raise InputError(f"{tree} is not a built source tree of SPECFEM{dimension}D: it has no {missing[0]}")
    if dimension == 3:
        split_ranks(shape, options.cores)
    steps = options.steps or min(max(round(ELEMENT_STEPS[options.device, dimension] / math.prod(shape)), 100), 20_000)
    return Job(name, shape, steps, options.device, options.cores, tree.resolve(), options.launcher)


def plan(options: argparse.Namespace) -> list[Job]:
    """Refuses bad input before anything runs."""
    dimensions = {dimension for dimension in (2, 3) if getattr(options, f"specfem{dimension}d")}
    if not dimensions:
        raise InputError("give --specfem3d or --specfem2d, or both")
    if options.json and (options.json.exists() or not options.json.parent.is_dir()):
        raise InputError(f"{options.json}: it exists already, or its folder does not")
    if options.device == "cuda" and options.cores > 1:
        raise InputError("--cores is for the CPU; several ranks on one GPU would only slow SPECFEM down")
    if options.device == "cuda" and (obstacle := why_no_gpu()):
        raise InputError(f"cuda was asked for, but {obstacle}")
    if options.cores > most_threads():
        raise InputError(f"--cores {options.cores} is more than the {most_threads()} cores at hand")
    if options.cores > 1 and not (options.launcher and shutil.which(options.launcher[0])):
        raise InputError(f"the MPI launcher {shlex.join(options.launcher)!r} was not found; name one with --launcher")
    if options.elements and len(options.elements) in dimensions:
        dimensions = {len(options.elements)}
    # At a size that is given, the small cases are the same as the large ones.
    defaults = [name for name in COMPARED if not (options.elements and name.endswith("-small"))]
    names = options.cases or [name for name in defaults if len(CASES[name].shape) in dimensions]
    return [plan_job(name, options) for name in names]


def main() -> int:
    options = parse_arguments()
    rows: list[dict[str, Any]] = []
    try:
        for job in plan(options):
            rows.append(compare(job, options.assembly, options.repeats))
            if len(rows) == 1:
                print(f"{rows[0]['device']}; SPECFEM ranks: {job.cores}; runs of each: {options.repeats}\n{HEADER}")
            print(table_row(rows[-1]), flush=True)
            if options.json:
                options.json.write_text(json.dumps(rows, indent=2) + "\n", encoding="utf-8")
    except SemError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
