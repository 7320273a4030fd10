"""The sources and receivers of one shot, read and checked as far as that needs no mesh."""

from functools import cached_property

import numpy as np

from sem.acquisition.positions import GivenPositions
from sem.acquisition.signals import list_signals
from sem.acquisition.slip import typical_signal
from sem.acquisition.sources import list_sources
from sem.acquisition.stations import list_receivers
from sem.config.schema import Config
from sem.geography import find_geography


class Listing:
    def __init__(self, config: Config) -> None:
        self.config = config
        geography = find_geography(config)
        self.sources = sources = list_sources(config, geography)
        of_points, self.columns = list_signals(config, sources)
        """Each point source's index into `signals`."""
        self.typical = [typical_signal(f.rupture, config.sources[f.entry].low_pass, f.entry) for f in sources.faults]
        """One signal for each finite fault, with the spectrum of its slip."""
        self.signals = of_points + self.typical
        self.stations = list_receivers(config, geography)

    @property
    def keys(self) -> list[object]:
        """A key for each signal. Signals that differ only in their delay have the same one, in any shot."""
        keys: list[object] = list(map(id, self.signals))
        for column, index in enumerate(np.unique(self.columns, return_index=True)[1].tolist()):
            source = self.sources.points[index]
            assert source.time_function
            keys[column] = source.time_function.model_copy(update={"delay": 0.0}), source.low_pass
        return keys

    @property
    def derivatives(self) -> list[int]:
        """For each signal, the highest time derivative of it that the displacement of a far wave is proportional to."""
        orders = np.append(np.full(len(self.signals) - len(self.typical), -1), np.ones(len(self.typical), int))
        of_points = [-1 if source.pressure else 0 if source.force else 1 for source in self.sources.points]
        np.maximum.at(orders, self.columns.astype(int), np.array(of_points, int))
        return list(orders.tolist())

    @cached_property
    def emitting(self) -> tuple[float, float]:
        """The times in s between which the sources send out most of their energy."""
        shapes: dict[object, np.ndarray] = {}
        spans = []
        for signal, key in zip(self.signals, self.keys, strict=True):
            if key not in shapes:
                start, step, samples = signal.whole()
                energy = np.cumsum(np.diff(samples / abs(samples).max()) ** 2)
                shapes[key] = start + step * np.searchsorted(energy, [0.005 * energy[-1], 0.995 * energy[-1]])
                shapes[key] -= signal.function.delay
            spans.append(shapes[key] + signal.function.delay)
        for fault, span in zip(self.sources.faults, spans[len(spans) - len(self.typical) :], strict=True):
            span -= np.mean(span) - np.ptp(span) / 2 - fault.rupture.starts.min()
            span[1] += np.ptp(fault.rupture.starts)
        return float(np.min(spans)), float(np.max(spans))

    @property
    def source_positions(self) -> GivenPositions:
        """The positions of the point sources, followed by those of the subfaults."""
        parts = [self.sources.given_positions, *(fault.given_positions for fault in self.sources.faults)]
        return GivenPositions.join(parts, self.config.dimension)


def list_shots(config: Config) -> list[Listing]:
    """Return the listing of each shot. A configuration without `shots` is its own only shot."""
    return [Listing(config.shot(index)) for index in range(len(config.shots))] or [Listing(config)]
