"""Find the ranks that this process was started with."""

import os
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from sem.errors import InputError
from sem.parallel.communicator import ALONE, Communicator

_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE")
"""The environment variables in which MPI launchers put the number of ranks."""
_RANKS = ("PALS_RANKID", "ALPS_APP_PE", "PMIX_RANK", "PMI_RANK", "PMI_ID")
"""The variables in which launchers that give no size put a process's rank. `mpiexec -pmi-port` sets `PMI_ID`."""
_LOCAL_SIZES = ("PALS_LOCAL_SIZE", "PMI_LOCAL_SIZE", "MPI_LOCALNRANKS")
"""The variables in which those launchers put the number of ranks on one machine."""
_FIRST_SPECIAL_STEP = 0xFFFFFFF0
"""Slurm's job steps with this number or a higher one are batch scripts and interactive shells."""


class Launcher(NamedTuple):
    """What a launcher says of the processes that it started."""

    variable: str
    """The environment variable that revealed the launcher."""
    size: int
    """The number of processes. Unless `is_exact`, it is only a lower bound."""
    is_exact: bool


def find_launch(environment: Mapping[str, str] = os.environ) -> Launcher | None:
    """Read from the environment what the MPI launcher started, or return None if this process was started alone."""

    def numbers(*names: str) -> dict[str, int]:
        return {name: int(environment[name]) for name in names if environment.get(name, "").isdecimal()}

    ranks = numbers(*_RANKS)
    sizes = numbers(*_SIZES)
    # Where another launcher is at work, Slurm's step may be that of its helpers, with one on each machine.
    if not sizes and ranks.keys() <= {"PMIX_RANK"} and (ranks or not _is_slurm_shell(environment)):
        sizes = numbers("SLURM_STEP_NUM_TASKS")
    if sizes:
        variable, size = next(iter(sizes.items()))
        return Launcher(variable, size, is_exact=True) if size > 1 else None
    if ranks:
        variable, rank = next(iter(ranks.items()))
        return Launcher(variable, max([rank + 1, *numbers(*_LOCAL_SIZES).values()]), is_exact=False)
    return None


def _is_slurm_shell(environment: Mapping[str, str]) -> bool:
    """Return whether this is the one process that a user types into, under `salloc` or `srun --pty`."""
    step = environment.get("SLURM_STEP_ID", "")
    is_special = step.isdecimal() and int(step) >= _FIRST_SPECIAL_STEP
    return is_special or ("SLURM_PTY_PORT" in environment and environment.get("SLURM_PROCID") == "0")


def launched_size(environment: Mapping[str, str] = os.environ) -> int:
    """Return the number of ranks that a launcher started: 1 without a launcher, and at least 2 with one."""
    launch = find_launch(environment)
    return max(2, launch.size) if launch else 1


def find_ranks(communicator: Any = None) -> Communicator:
    """Return the `Communicator` for an mpi4py communicator, or by default for all ranks that the launcher started."""
    if communicator is None:
        return _world()
    if isinstance(communicator, Communicator):
        return communicator
    from sem.parallel.mpi import ranks_of

    return ranks_of(communicator)


@cache
def _world() -> Communicator:
    """Return the communicator of all launched ranks. Refuse to go on if they cannot reach each other through MPI."""
    launch = find_launch()
    if launch is None:
        return ALONE
    run_alone = f"If each process is meant to do a run of its own, start it with `env -u {launch.variable}`"
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f'this process was started by an MPI launcher, but cannot use MPI ({cause}). Install the extra "[mpi]" '
            f'for the MPI that is there, or "[mpich]", which brings its own. {run_alone}'
        ) from None
    if MPI.COMM_WORLD.size < launch.size:
        library = " ".join(MPI.Get_library_version().splitlines()[0].strip("\0").split())
        remedy = "use that one's mpiexec"
        if launch.variable.startswith("SLURM"):
            remedy = f"give srun a plugin from `srun --mpi=list`, such as --mpi=pmix or --mpi=pmi2, or {remedy}"
        raise InputError(
            f"the launcher started {launch.size} {'' if launch.is_exact else 'or more '}processes, but they cannot "
            f"reach each other through mpi4py's MPI, which is {library}; {remedy}. {run_alone}"
        )
    return find_ranks(MPI.COMM_WORLD)
