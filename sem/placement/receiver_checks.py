"""Checks for receivers that would record nothing, or next to nothing, of what they were put there for."""

import numpy as np

from sem.acquisition.signals import Signal
from sem.arrays import Array
from sem.config.schema import Config
from sem.discretization.interpolation import sites_in
from sem.discretization.problem import Problem
from sem.equations.acoustic import Acoustic
from sem.errors import InputError
from sem.placement.points import Receivers
from sem.placement.shot import PlacedShot
from sem.signal.resampling import PASS_BAND

MAX_FILTERED = 0.5
"""The largest fraction of a source's energy that `output.interval` may filter out of the traces unasked."""
AFLOAT = "on the free surface of a fluid, where pressure and horizontal motion are zero"


def check_receivers(shot: PlacedShot, problem: Problem) -> InputError | None:
    """Return the error to raise for a receiver on a fluid's free surface or for too long an interval, or else None."""
    config, receivers = shot.config, shot.receivers
    # A receiver that is put there by its height, to record motion, does record the surface's rise and fall.
    for index in unconfirmed_afloat(config, receivers, problem).tolist():
        given_positions = receivers.given_positions[np.array([index])]
        on_fibre = index >= len(receivers.names)
        if on_fibre or given_positions.by_depth[0] or "pressure" in config.output.quantities:
            cause = (
                f"{'the fibre' if on_fibre else receivers.names[index]} lies {AFLOAT}. Put it deeper, or on the sea "
                "floor with a depth and depth_from: ground. If it is meant, add allow_afloat: true"
            )
            return config.error(("receivers", int(given_positions.entries[0])), cause)
    kept, lost = lost_to_interval(config, shot.forcing.signals)
    if lost > MAX_FILTERED and kept < shot.resolution.frequency:
        cause = (
            f"it keeps frequencies up to {kept:.3g} Hz, and would take {lost:.0%} of a source's energy out of the "
            f"traces. Give a shorter one. If that filter is meant, add output.low_pass: {kept:.3g}"
        )
        return config.error(("output", "interval"), cause)
    return None


def unconfirmed_afloat(config: Config, receivers: Receivers, problem: Problem) -> Array:
    """Return the indices of the receivers and knots on a fluid's free surface that lack `allow_afloat`.

    These are the points in a fluid whose nodes are all held at zero.
    """
    points = receivers.points
    if not points.in_fluid.any():
        return np.zeros(0, int)
    sites = sites_in(problem, Acoustic.name, points.location, points.in_fluid)
    moving = np.zeros(len(points.positions))
    moving[sites.points] = abs(sites.values()) @ (sites.field.operator.inverse_mass > 0)
    afloat = (problem.ranks.allreduce(moving) == 0) & points.in_fluid
    entries = receivers.given_positions.entries
    # A cable in a well may well begin at the surface, so a fibre counts only where it runs along it.
    knots = np.arange(len(afloat)) >= len(receivers.names)
    afloat &= ~knots | np.append(afloat[1:] & (entries[1:] == entries[:-1]), False)
    return np.flatnonzero(afloat & ~np.array([bool(receiver.allow_afloat) for receiver in config.receivers])[entries])


def lost_to_interval(config: Config, signals: list[Signal]) -> tuple[float, float]:
    """Return the traces' highest frequency in Hz, and the largest fraction of a source's energy above it."""
    if not (config.output.interval and config.receivers):
        return np.inf, 0.0
    kept = PASS_BAND / (2 * config.output.interval)
    return kept, max(float(np.interp(kept, *signal.energy_fractions(config.output.low_pass))) for signal in signals)
