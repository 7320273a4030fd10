"""The one loop over shots, for surveys and for gradients."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from queue import SimpleQueue
from typing import TypeVar

from sem.config.schema import Config
from sem.host_lock import taking_turns
from sem.parallel.communicator import Communicator
from sem.runtime.setup import Setup
from sem.stopping import Stopping

Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Team:
    """A group of ranks that run a shot together, as one of them sees it."""

    ranks: Communicator
    index: int
    count: int
    """The number of teams."""

    def share_of(self, shots: Sequence[int]) -> Sequence[int]:
        """Return those of the shots that this team runs."""
        return shots[self.index :: self.count]


def find_team(config: Config, ranks: Communicator) -> Team:
    """Divide the ranks into teams for the configuration's shots, and return this rank's."""
    if not config.shots:
        return Team(ranks, 0, 1)
    if ranks.size % (size := config.solver.ranks_per_shot or 1):
        raise config.error(("solver", "ranks_per_shot"), f"{ranks.size} ranks cannot be split into teams of {size}")
    count = ranks.size // size if config.solver.ranks_per_shot else min(ranks.size, len(config.shots))
    index = ranks.rank * count // ranks.size
    return Team(ranks.split(index), index, count)


def for_each_shot(
    setup: Setup,
    shots: Sequence[int],
    work: Callable[[Setup, int], Outcome],
    at_once: int = 1,
    stopping: Stopping | None = None,
) -> dict[int, Outcome]:
    """Do the `work` on each of the shots, and return the outcomes by the shots' indices.

    `at_once` shots run side by side, each with a set-up that has a back end of its own. With `stopping`, an interrupt
    is recorded there instead of raised, and no further shot begins after it.
    """
    outcomes = dict[int, Outcome]()
    idle = SimpleQueue[Setup | None]()
    for entry in setup, *[None] * (at_once - 1):
        idle.put(entry)

    def do(index: int) -> None:
        if stopping and any(setup.job.ranks.allgather(bool(stopping.cause))):
            return
        setup.placement.device.enter()
        taken = idle.get()
        try:
            taken = taken or setup.with_own_backend()
            outcomes[index] = work(taken, index)
        except KeyboardInterrupt as cause:
            if not stopping:
                raise
            stopping.cause = stopping.cause or cause
        except BaseException:
            if stopping:
                name = setup.job.config.shot_name(index)
                stopping.cause = stopping.cause or KeyboardInterrupt(f"the shot {name} failed")
            raise
        finally:
            idle.put(taken)

    if at_once > 1:
        with ThreadPoolExecutor(at_once) as pool:
            wait(futures := [pool.submit(taking_turns()(do), index) for index in shots])
        for future in futures:
            future.result()
    else:
        for index in shots:
            do(index)
    return outcomes
