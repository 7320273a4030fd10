"""Local time stepping's plan: the coarse step, and the level of each element."""

import math
from bisect import bisect_right
from dataclasses import dataclass, replace

import numpy as np

from sem.acquisition.signals import Signal
from sem.arrays import Array
from sem.backends.interface import Device
from sem.config.limits import TIME_LEVELS
from sem.layer.design import Layer
from sem.solver.bounds import overlapped, step_bounds
from sem.solver.clock import round_down, set_clock
from sem.solver.domain import Domain
from sem.solver.lag import MOST_LAG, Lag
from sem.solver.resolution import Resolution

DEEPEST_CUT = 0.9
"""The share of the velocity that smoothing takes from a level's fastest mode. With all of it, that mode would stand
still, and the least error would make it grow."""
RATIO = 2 * math.sqrt(DEEPEST_CUT)
"""Of the longest steps of two levels."""
SHARE, GIVEN_SHARES = 0.92, (0.88, 0.7)
"""The step's share of the limit that the levels are laid out for. Their borders and the layer's friction cost some.

A given step cannot yield, so it has a second try.
"""
MOST_FRICTION = 0.4
"""The graded layer's rate, times the step. Friction is not smoothed, and this much is enough for resolved waves."""
USUAL_EXCESS = 1.1
"""One step for all, over the shortest bound. Neighbours hold the fastest element back."""
WORTHWHILE = 1.2
"""The gain for which `auto` tries."""
PASS_COST, FIRST_PASS_COST, LOSSY_COST = 1.6, 2.1, 2.0
"""Beside a lossless element in a plain step: one on a finer level with its moves to and fro, on level 1, and with Q."""


@dataclass(frozen=True, eq=False)
class Plan:
    levels: Array
    """Of each cell of the body. One of level k is stepped 2 ** k times in a coarse step."""
    step: float
    factors: Array
    """In s², for the levels from 1 on."""
    costs: Array
    """Of each of those in a coarse step, over that of a plain step."""
    error: float
    """About how much misfit this adds, as a share."""

    @property
    def most_friction(self) -> float:
        return MOST_FRICTION / self.step

    @property
    def work(self) -> float:
        return 1 + float(self.costs.sum())

    def without_finest(self) -> "Plan":
        levels = self.levels.clip(max=len(self.factors) - 1)
        return replace(self, levels=levels, factors=self.factors[:-1], costs=self.costs[:-1])

    @property
    def counts(self) -> list[int]:
        return np.bincount(self.levels).tolist()


def plan_levels(
    domain: Domain, layer: Layer, signals: list[Signal], resolution: Resolution, device: Device, attempt: int = 0
) -> Plan | None:
    """None where one step is to serve all."""
    config, body = domain.model.config, layer.body
    asked, given = config.time.local_stepping, None if config.time.step == "auto" else config.time.step
    if asked is False or (given and asked == "auto"):
        return None
    bounds = step_bounds(body, domain.model)
    shortest, longest = bounds.min(), bounds[: len(domain.mesh.cells)].max()
    if asked == "auto" and SHARE * longest < WORTHWHILE * USUAL_EXCESS * shortest:
        return None
    bounds = overlapped(body, bounds, domain.model.fluid[body.origins])
    ordered, waiting = np.sort(bounds), device.points_per_launch / (domain.degree + 1) ** config.dimension

    def limits(top: float) -> Array:
        """Those of the levels that have finer ones."""
        every = top / RATIO ** np.arange(TIME_LEVELS - 1)
        return every[every > shortest * (1 + 1e-9)]

    def costs(top: float) -> Array:
        finer = np.searchsorted(ordered, limits(top))
        passes, plain = 2 ** np.arange(len(finer)), len(bounds) * (LOSSY_COST if config.attenuation else 1)
        return passes * (np.where(passes > 1, PASS_COST, FIRST_PASS_COST) * finer + waiting) / (plain + waiting)

    def gain(top: float) -> float:
        """Asked for by name, the levels count element updates only, so they are the same on every device."""
        finer = np.searchsorted(ordered, limits(top))
        work = costs(top).sum() if asked == "auto" else 2 ** np.arange(len(finer)) @ finer / len(bounds)
        return SHARE * top / (USUAL_EXCESS * shortest) / (1 + work)

    tops = shortest * RATIO ** (np.arange(1, 12 * (TIME_LEVELS - 1) + 1) / 12)
    tops = np.array([given / GIVEN_SHARES[attempt]]) if given else tops[tops <= longest]
    if not len(tops) or not len(limits(tops[-1])) or (asked == "auto" and max(map(gain, tops)) < WORTHWHILE):
        return None
    lag = Lag(domain, signals, resolution, shortest)

    def error(top: float, corrected: bool) -> float:
        return lag.error(
            bounds[: len(domain.mesh.cells)] < top, given or SHARE * top, (limits(top) ** 2).sum() / 16, corrected
        )

    def best(corrected: bool) -> Plan | None:
        accurate = len(tops) if given else bisect_right(tops, MOST_LAG, key=lambda top: error(top, corrected))
        top = max(tops[:accurate], key=gain, default=None)
        if top is None or (asked == "auto" and gain(top) < WORTHWHILE):
            return None
        levels = np.searchsorted(-limits(top), -bounds).astype(np.int8)
        return Plan(levels, given or round_down(SHARE * top), limits(top) ** 2 / 16, costs(top), error(top, corrected))

    plan = best(corrected=not (config.output.snapshots or config.output.peak_motion))
    if plan and config.receivers and not set_clock(config, signals, plan.step).corrected:
        return best(corrected=False)
    return plan
