"""The frequencies that matter in a run."""

from dataclasses import dataclass

import numpy as np

from sem.acquisition.signals import Signal
from sem.config.schema import Config

ABOVE, BELOW = 1e-5, 1e-4
"""The fractions of any source's energy that may lie above and below the band."""


@dataclass(frozen=True)
class Band:
    """The lowest and highest frequency of a run, in Hz.

    It follows from the sources and the length of the record, and never from the mesh.
    """

    low: float
    high: float
    duration: float
    """The time from the first source's start to the end of the record, in s."""


def find_band(config: Config, signals: list[Signal]) -> Band:
    """Return the band that holds nearly all the energy of every signal, after the output's low-pass filter.

    Its lower edge is raised to half a cycle over the run's duration, but the band always spans at least two octaves.
    """
    duration = config.time.end - min(signal.function.start for signal in signals)
    edges = []
    for signal in signals:
        frequencies, fractions = signal.energy_fractions(config.output.low_pass)
        edges.append(np.interp([1 - BELOW, ABOVE], fractions[::-1], frequencies[::-1]))
    low, high = float(np.min(edges)), float(np.max(edges))
    low = min(max(low, 0.5 / max(duration, 1e-300)), high / 4)
    return Band(low, high, duration)
