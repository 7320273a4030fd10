"""Time the benchmark cases in SPECFEM and in this solver, in one run on one machine.

    python scripts/compare_with_specfem.py --specfem3d TREE --specfem2d TREE --cores 2 --repeats 3
    python scripts/compare_with_specfem.py topo box --specfem3d TREE --device cuda --json figures.json

A TREE is a source tree of SPECFEM3D Cartesian 4.1 or SPECFEM2D 8.1 whose programs are already built in bin/, with MPI
for more than one core and with CUDA for `--device cuda`. Its example inputs serve as templates, and it is not changed.
Both solvers work in a temporary folder. Point TMPDIR at a file system in memory to keep the disk out of the set-up.

Both get the same mesh, boundaries, source position and receivers, at degree 4 in single precision (SPECFEM's build
defaults). Both take three mechanisms in topo-q, 21 moduli per point in topo-aniso (though not the same values), and the
same elements as the PML in topo-pml. What the figures cover:

- SPECFEM's loop time runs from its progress report at step 5 to the one at its last step, by its own clock. That leaves
  out its first steps and the writing of seismograms. Pictures, mesh files and other progress reports are off.
  SPECFEM2D's clock counts milliseconds, so let its loop last a second or more.
- Our loop time is the whole loop, with its first steps and the writing of traces.
- In topo-adjoint, SPECFEM's time is that of two loops: a forward one that saves its boundaries, and the adjoint one
  with its kernels. Ours is all but the set-up.
- SPECFEM's set-up runs from the launch of its mesher to the start of its solver's loop. No input turns off SPECFEM3D's
  slow search for neighbouring elements, so the time that it reports for that is subtracted, and listed in the JSON.
- Our set-up runs from the mesh file to the first step. It leaves out starting Python, imports and compiling.
"""

import argparse
import json
import math
import shlex
import shutil
import statistics
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from specfem_inputs import TEMPLATES, Job, split_ranks
from specfem_runs import PREPARERS, SOLVERS, PeerTiming, time_peer

from sem.backends.cpu.device import max_threads
from sem.backends.cuda.source import STRATEGIES
from sem.backends.selection import why_no_gpu
from sem.benchmark.cases import CASES, Shape
from sem.benchmark.timing import Timing, bench
from sem.errors import InputError, SemError

COMPARED = (
    "topo",
    "box",
    "topo-small",
    "topo-q",
    "topo-acoustic",
    "topo-aniso",
    "topo-pml",
    "topo-adjoint",
    "2d",
    "2d-small",
    "2d-acoustic",
)
ELEMENT_STEPS = {("cpu", 3): 2e6, ("cpu", 2): 2e7, ("cuda", 3): 3e8, ("cuda", 2): 2e9}
"""By device and dimension, the work that keeps SPECFEM busy for a few seconds."""

HEADER = (
    f"{'':<25}{'ns per element and step':^33}{'set-up in seconds':^27}".rstrip() + "\n"
    f"{'case':<14}{'elements':>11}{'SPECFEM':>12}{'sem':>12}{'ratio':>9}{'SPECFEM':>10}{'sem':>8}{'ratio':>9}"
)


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
        f"{figures['case']:<14}{figures['elements']:>11,}"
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
    if options.cores > max_threads():
        raise InputError(f"--cores {options.cores} is more than the {max_threads()} cores at hand")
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
