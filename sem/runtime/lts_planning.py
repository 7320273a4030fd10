"""Choose local time stepping's coarse step, and the level of each element."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from sem.absorbing.design import Layer
from sem.arrays import Array
from sem.backends.interface import Device
from sem.config.limits import TIME_LEVELS
from sem.discretization.domain import Domain
from sem.discretization.lts_plan import DEEPEST_CUT, LtsPlan
from sem.placement.shot import PlacedShot
from sem.runtime.lts_error import MAX_ERROR, LevelError
from sem.timestepping.cfl_bounds import USUAL_EXCESS, global_limit, overlapped, step_bounds
from sem.timestepping.cfl_limit import SAFETY
from sem.timestepping.time_axis import make_time_axis, round_down

RATIO = 2 * math.sqrt(DEEPEST_CUT)
"""Of the longest steps of two levels."""
SHARE, GIVEN_SHARES = 0.92, (0.88, 0.7)
"""The step's share of the limit that the levels are laid out for. Their borders and the layer's friction cost some.

A given step cannot yield, so it has a second try.
"""
WORTHWHILE = 1.2
"""The gain for which `auto` tries."""
PASS_COST, FIRST_PASS_COST, LOSSY_COST = 1.6, 2.1, 2.0
"""Beside a lossless element in a plain step: one on a finer level with its moves to and fro, on level 1, and with Q."""


def plan_levels(
    domain: Domain, layer: Layer, shots: Sequence[PlacedShot], device: Device, attempt: int = 0
) -> LtsPlan | None:
    """None where one step is to serve all."""
    config = domain.model.config
    asked = config.time.local_stepping
    given = None if config.time.step == "auto" else config.time.step
    if asked is False or (given and asked == "auto"):
        return None
    ladder = _LevelCostModel(domain, layer, device)
    # Asked for by name, the levels count element updates only, so that they are the same on every device.
    gain, least = (ladder.gain, WORTHWHILE) if asked == "auto" else (ladder.ideal_gain, 0.0)
    tops = [given / GIVEN_SHARES[attempt]] if given else ladder.tops(least)
    if not (tops := [top for top in tops if len(ladder.limits(top))]) or max(map(gain, tops)) < least:
        return None
    estimate = LevelError(domain, shots, ladder.global_step)

    def best(corrected: bool) -> LtsPlan | None:
        def error(top: float) -> float:
            finer = ladder.bounds[: len(domain.mesh.cells)] < top
            factor = ladder.factors(top).sum()
            return estimate.error(finer, given or SHARE * top, factor, corrected)

        top = max(tops if given else tops[: bisect_right(tops, MAX_ERROR, key=error)], key=gain, default=None)
        if top is None or gain(top) < least:
            return None
        levels = np.searchsorted(-ladder.limits(top), -ladder.bounds).astype(np.int8)
        return LtsPlan(levels, given or round_down(SHARE * top), ladder.factors(top), ladder.costs(top), error(top))

    plan = best(corrected=True)
    if plan and not all(make_time_axis(shot.config, shot.forcing.signals, plan.step).corrected for shot in shots):
        return best(corrected=False)
    return plan


class _LevelCostModel:
    """The levels under each `top`, which is the limit of level 0."""

    def __init__(self, domain: Domain, layer: Layer, device: Device) -> None:
        self._domain = domain
        self._body = layer.body
        self._alone = step_bounds(layer.body, domain.model)
        self.shortest = float(self._alone.min())
        self._waiting = device.points_per_launch / (domain.degree + 1) ** domain.mesh.dimension

    @cached_property
    def bounds(self) -> Array:
        return overlapped(self._body, self._alone, self._domain.model.fluid[self._body.origins])

    @cached_property
    def global_step(self) -> float:
        return SAFETY * global_limit(self._body, self._domain.model, self._alone)

    @cached_property
    def _ordered(self) -> Array:
        return np.sort(self.bounds)

    @cached_property
    def _plain_cost(self) -> float:
        lossy = np.isfinite(self._domain.model.extreme_losses(np.arange(len(self._domain.mesh.cells)))[0]).any()
        return len(self._alone) * (LOSSY_COST if lossy else 1) + self._waiting

    def tops(self, least_gain: float) -> list[float]:
        """Those worth a look. Some of the user's elements stay on level 0."""
        tops = self.shortest * RATIO ** (np.arange(1, 12 * (TIME_LEVELS - 1) + 1) / 12)
        longest = self._alone[: len(self._domain.mesh.cells)].max()
        return tops[(tops <= longest) & (SHARE * tops > least_gain * USUAL_EXCESS * self.shortest)].tolist()

    def limits(self, top: float) -> Array:
        """Those of the levels that have finer ones."""
        every = top / RATIO ** np.arange(TIME_LEVELS - 1)
        return every[every > self.shortest * (1 + 1e-9)]

    def factors(self, top: float) -> Array:
        """With these, smoothing brings each level's fastest motion down to the limit of the one above."""
        return self.limits(top) ** 2 / 16

    def costs(self, top: float) -> Array:
        passes, elements = self._passes(top)
        return passes * (np.where(passes > 1, PASS_COST, FIRST_PASS_COST) * elements + self._waiting) / self._plain_cost

    def gain(self, top: float) -> float:
        return SHARE * top / self.global_step / (1 + self.costs(top).sum())

    def ideal_gain(self, top: float) -> float:
        return SHARE * top / self.global_step / (1 + np.dot(*self._passes(top)) / len(self._alone))

    def _passes(self, top: float) -> tuple[Array, Array]:
        """For each finer level's grid: how often it is stepped, and its elements."""
        elements = np.searchsorted(self._ordered, self.limits(top))
        return 2 ** np.arange(len(elements)), elements
