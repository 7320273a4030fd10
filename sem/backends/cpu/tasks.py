"""A CPU's unit of work: a compiled C function with its arrays, and the range of items that each thread takes."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from sem.arrays import CACHE_LINE, Array
from sem.backends.cpu.lanes import BYTES, Value
from sem.compiling import PACKAGE, compiled

SIGNATURE = numba.void(numba.types.CPointer(numba.types.voidptr), numba.int64, numba.int64, numba.int64)
"""A task's function takes the addresses of its arrays, its team's number, and the start and stop of its items."""
MIN_WORK_PER_THREAD = 1000
"""A thread must get about this many nodes' worth of work, or waiting for it would take longer than the work."""
Ranges = Sequence[tuple[int, int]]
"""The start and the stop of each team's items. One thread works for each team."""
_functions: dict[Hashable, Any] = {}


class TaskBody(NamedTuple):
    """What a function that emits a task has to work with."""

    builder: ir.IRBuilder
    load_addresses: Callable[[], dict[str, Value]]
    """Emits the loads of the arrays' addresses, and returns those by name."""
    team: Value
    start: Value
    stop: Value


@dataclass(frozen=True, eq=False)
class CpuTask:
    function: Any
    """A C function with the `SIGNATURE`. Its attribute `address` says where it lies."""
    arrays: Sequence[Array | int]
    """The arrays, or addresses within arrays that live as long as the task."""
    ranges: Ranges
    joins: bool = False
    """Whether a thread may begin it without waiting for the others to finish the task before."""
    counts: bool = False
    """Whether the time step counts as done after it."""
    keeps: Any = None
    """What the addresses among `arrays` point into."""

    @cached_property
    def addresses(self) -> Array:
        return np.array([entry if isinstance(entry, int) else entry.ctypes.data for entry in self.arrays], np.int64)


def split(start: int, stop: int, teams: int, work: float = np.inf, multiple: int = 1) -> Ranges:
    """Divide a range of items evenly, in whole `multiple`s, among as many of the teams as the `work` keeps busy."""
    teams = int(max(1, min(teams, work / MIN_WORK_PER_THREAD)))
    units = -(-(stop - start) // multiple)
    return list(pairwise(start + multiple * (units * team // teams) for team in range(teams + 1)))


def emitted_task(
    emit: Callable[[TaskBody], None],
    variant: Hashable,
    arrays: Mapping[str, Array | int],
    ranges: Ranges,
    **options: Any,
) -> CpuTask:
    """Return a task whose function `emit` writes as LLVM. It is compiled once, and kept on disk.

    The arrays' names and the `variant` must tell this code from any other that the back ends' source could emit.
    """
    names = list(arrays)
    key = variant, *names
    if key not in _functions:

        def typed(typing: Any, addresses: Any, team: Any, start: Any, stop: Any) -> Any:
            def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
                # Without this, LLVM may spill whole vectors to places that straddle two cache lines.
                builder.function.attributes.alignstack = CACHE_LINE
                builder.function.attributes.add("nounwind")  # llvmlite writes no alignment beside an empty set
                table = builder.bitcast(arguments[0], BYTES.as_pointer())

                def load_addresses() -> dict[str, Value]:
                    places = (builder.gep(table, [ir.IntType(64)(n)]) for n in range(len(names)))
                    return dict(zip(names, map(builder.load, places), strict=True))

                emit(TaskBody(builder, load_addresses, *arguments[1:]))

            return SIGNATURE, generate

        # A global rather than a closure, which Numba would not cache.
        function = FunctionType(_run_emitted.__code__, globals() | {"_emitted": intrinsic(typed)})
        _functions[key] = compiled(function, variant=repr(key) + back_end_source(), signature=SIGNATURE)
    return CpuTask(_functions[key], list(arrays.values()), ranges, **options)


@cache
def back_end_source() -> str:
    """Return the text of all modules that decide the CPU's code, beside what is traced."""
    files = [*Path(__file__).parent.glob("*.py"), *Path(__file__).parent.parent.glob("*.py")]
    files += [PACKAGE / "arrays.py", PACKAGE / "mesh" / "basis.py", PACKAGE / "config" / "limits.py"]
    return "".join(file.read_text(encoding="utf-8") for file in sorted(files))


_emitted: Any = None


def _run_emitted(addresses: Any, team: int, start: int, stop: int) -> None:
    _emitted(addresses, team, start, stop)
