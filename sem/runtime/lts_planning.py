"""The choice of the coarse step of local time stepping (LTS), and of the level of each element."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from sem.absorbing.design import Layer
from sem.arrays import Array
from sem.backends.device import Device
from sem.config.limits import TIME_LEVELS
from sem.discretization.domain import Domain
from sem.discretization.lts_plan import MAX_REDUCTION, LtsPlan
from sem.placement.shot import PlacedShot
from sem.runtime.lts_error import MAX_ERROR, LevelError
from sem.timestepping.cfl_bounds import USUAL_EXCESS, global_limit, overlapped, step_bounds
from sem.timestepping.cfl_limit import SAFETY
from sem.timestepping.time_axis import make_time_axis, round_down

RATIO = 2 * math.sqrt(MAX_REDUCTION)
"""The ratio of the CFL limits of two consecutive levels."""
STEP_FRACTION, GIVEN_STEP_FRACTIONS = 0.92, (0.88, 0.7)
"""The step as a fraction of the CFL limit that the levels are laid out for: if it is automatic, and if it is given.

The levels' borders and the sponge's damping lower the true limit. A given step cannot be shortened, so it gets a second
attempt with a wider margin.
scripts/fit_local_stepping.py measures their effect.
"""
WORTHWHILE = 1.2
"""The least predicted speed-up for which `local_stepping: auto` tries LTS."""
PASS_COST, FIRST_PASS_COST, LOSSY_COST = 1.6, 2.1, 2.0
"""The cost of one element, relative to a lossless one in a plain step.

The three are for a pass on a level beyond 1 and on level 1, with the transfers between levels, and for attenuation.
scripts/fit_work.py times them.
"""


def plan_levels(
    domain: Domain, layer: Layer, shots: Sequence[PlacedShot], device: Device, attempt: int = 0
) -> LtsPlan | None:
    """Return the plan with the greatest gain within `MAX_ERROR`, or None if one global step is to be used.

    If the step is given, the error is not limited, and `attempt` selects the margin from `GIVEN_STEP_FRACTIONS`.
    """
    config = domain.model.config
    asked = config.time.local_stepping
    given = None if config.time.step == "auto" else config.time.step
    if asked is False or (given and asked == "auto"):
        return None
    cost_model = _LevelCostModel(domain, layer, device)
    # If LTS is asked for explicitly, only element updates are counted, so that the levels are the same on every device.
    gain, min_gain = (cost_model.gain, WORTHWHILE) if asked == "auto" else (cost_model.ideal_gain, 0.0)
    tops = [given / GIVEN_STEP_FRACTIONS[attempt]] if given else cost_model.tops(min_gain)
    if not (tops := [top for top in tops if len(cost_model.limits(top))]) or max(map(gain, tops)) < min_gain:
        return None
    estimate = LevelError(domain, shots, cost_model.global_step)

    def best(corrected: bool) -> LtsPlan | None:
        def error(top: float) -> float:
            finer = cost_model.bounds[: len(domain.mesh.cells)] < top
            factor = cost_model.factors(top).sum()
            return estimate.error(finer, given or STEP_FRACTION * top, factor, corrected)

        top = max(tops if given else tops[: bisect_right(tops, MAX_ERROR, key=error)], key=gain, default=None)
        if top is None or gain(top) < min_gain:
            return None
        levels = np.searchsorted(-cost_model.limits(top), -cost_model.bounds).astype(np.int8)
        return LtsPlan(
            levels, given or round_down(STEP_FRACTION * top), cost_model.factors(top), cost_model.costs(top), error(top)
        )

    plan = best(corrected=True)
    if plan and not all(make_time_axis(shot.config, shot.forcing.signals, plan.step).corrected for shot in shots):
        return best(corrected=False)
    return plan


class _LevelCostModel:
    """The levels, costs and gain that follow from a choice of `top`, the CFL limit of level 0 in seconds."""

    def __init__(self, domain: Domain, layer: Layer, device: Device) -> None:
        self._domain = domain
        self._body = layer.body
        self._alone = step_bounds(layer.body, domain.model)
        self.shortest = float(self._alone.min())
        self._waiting = device.points_per_launch / (domain.degree + 1) ** domain.mesh.dimension

    @cached_property
    def bounds(self) -> Array:
        """The estimate of each cell's CFL limit that decides its level, in seconds."""
        return overlapped(self._body, self._alone, self._domain.model.fluid[self._body.origins])

    @cached_property
    def global_step(self) -> float:
        """An estimate of the automatic step without LTS, in seconds."""
        return SAFETY * global_limit(self._body, self._domain.model, self._alone)

    @cached_property
    def _ordered(self) -> Array:
        return np.sort(self.bounds)

    @cached_property
    def _plain_cost(self) -> float:
        lossy = np.isfinite(self._domain.model.extreme_losses(np.arange(len(self._domain.mesh.cells)))[0]).any()
        return len(self._alone) * (LOSSY_COST if lossy else 1) + self._waiting

    def tops(self, min_gain: float) -> list[float]:
        """Return the candidates for `top` that could gain enough, and leave some of the user's elements on level 0."""
        tops = self.shortest * RATIO ** (np.arange(1, 12 * (TIME_LEVELS - 1) + 1) / 12)
        longest = self._alone[: len(self._domain.mesh.cells)].max()
        return tops[(tops <= longest) & (STEP_FRACTION * tops > min_gain * USUAL_EXCESS * self.shortest)].tolist()

    def limits(self, top: float) -> Array:
        """Return the CFL limits of the levels that have finer ones, in seconds."""
        limits = top / RATIO ** np.arange(TIME_LEVELS - 1)
        return limits[limits > self.shortest * (1 + 1e-9)]

    def factors(self, top: float) -> Array:
        """Return the sub-stepping coefficients a_k = T_(k-1)² / 16 in s², where the T_k are the `limits`.

        With these, sub-stepping slows each level's fastest motion to the CFL limit of the level above.
        """
        return self.limits(top) ** 2 / 16

    def costs(self, top: float) -> Array:
        """Return the cost of each finer level in one coarse step, relative to that of a plain step."""
        passes, elements = self._passes(top)
        return passes * (np.where(passes > 1, PASS_COST, FIRST_PASS_COST) * elements + self._waiting) / self._plain_cost

    def gain(self, top: float) -> float:
        """Return the predicted speed-up over one global step on this device."""
        return STEP_FRACTION * top / self.global_step / (1 + self.costs(top).sum())

    def ideal_gain(self, top: float) -> float:
        """Return the speed-up if only element updates are counted."""
        return STEP_FRACTION * top / self.global_step / (1 + np.dot(*self._passes(top)) / len(self._alone))

    def _passes(self, top: float) -> tuple[Array, Array]:
        """Return, for each finer level's grid, its number of passes in a coarse step and its number of elements."""
        elements = np.searchsorted(self._ordered, self.limits(top))
        return 2 ** np.arange(len(elements)), elements
