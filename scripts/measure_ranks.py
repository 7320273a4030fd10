"""Time the `topo` case on the ranks that it is started with, and what its halo and its checkpoints cost."""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import sem
from sem.benchmark.cases import CASES, case_config, hills
from sem.parallel.launching import find_ranks


def exchange_seconds(ranks, size):
    """To swap this many bytes of the host's memory with the next rank and the last."""
    neighbours = [(ranks.rank + shift) % ranks.size for shift in (1, -1)]
    channel, times = ranks.connect(*({rank: np.zeros(size, np.uint8)} for rank in neighbours)), []
    for _ in range(200):
        began = time.perf_counter()
        channel.start()
        channel.finish()
        times.append(time.perf_counter() - began)
    return np.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--elements", default="64x64x40")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--end", type=float, default=1.0, help="the record's end, in s")
    parser.add_argument("--interval", help="between checkpoints, in s")
    given, ranks = parser.parse_args(), find_ranks()
    shape = tuple(map(int, given.elements.split("x")))
    settings = case_config(CASES["topo"], shape) | {
        "time": {"end": given.end},
        "solver": {"device": given.device, "threads": 1},
    }
    sem.prepare(settings, mesh=hills((8, 8, 8)), overrides=["sources.0.position=[4e3, 4e3, -4e3]", "receivers=[]"])
    idle = psutil.Process().memory_info().rss

    with tempfile.TemporaryDirectory() as folder:
        output, interval = Path(ranks.broadcast(folder)) / "run.h5", f"checkpoint.interval={given.interval or 'auto'}"
        simulation = sem.prepare(settings, mesh=hills(shape), output=output, overrides=[interval])
        facts = simulation.run().attributes
        ranks.allgather(None)
    (field,) = simulation.problem.fields
    halo = [len(nodes) for nodes in field.operator.halo.nodes] if field.operator.halo else [0, 0]
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - idle
    lines = ranks.gather(
        f"rank {ranks.rank}: {field.has_cell.sum():,} elements, sends {halo[0]:,} nodes and receives {halo[1]:,}; "
        f"{simulation.backend.memory_bytes() / 1e6:.0f} MB on the device, and a peak of {peak / 1e6:.0f} MB on the host"
    )
    if ranks.size > 1:
        small, large = (exchange_seconds(ranks, size) for size in (8, 2**22))
        lines.append(f"an exchange takes {1e6 * small:.1f} µs, and moves {2**22 / large / 1e9:.1f} GB/s each way")
    if ranks.is_root:
        seconds = facts["loop_seconds"] / facts["steps"]
        pace = f"{1e3 * seconds:.3f} ms a step, {1e9 * seconds / facts['elements']:.2f} ns per element"
        print(*lines, f"{facts['steps']} steps: {pace}; set-up {facts['setup_seconds']:.1f} s", sep="\n")


if __name__ == "__main__":
    main()
