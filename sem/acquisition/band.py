"""The frequencies that matter in a run."""

from dataclasses import dataclass

import numpy as np

from sem.acquisition.signals import Signal
from sem.config.schema import Config

ABOVE, BELOW = 1e-5, 1e-4
"""The shares of any source's energy that may lie outside the band."""


@dataclass(frozen=True)
class Band:
    """In Hz. It follows from the sources and the length of the record, and never from the mesh."""

    low: float
    high: float
    duration: float
    """From the first source's start to the end, in s."""


def find_band(config: Config, signals: list[Signal]) -> Band:
    duration = config.time.end - min(signal.function.start for signal in signals)
    edges = []
    for signal in signals:
        frequencies, shares = signal.energy_shares(config.output.low_pass)
        edges.append(np.interp([1 - BELOW, ABOVE], shares[::-1], frequencies[::-1]))
    low, high = float(np.min(edges)), float(np.max(edges))
    low = min(max(low, 0.5 / max(duration, 1e-300)), high / 4)
    return Band(low, high, duration)
