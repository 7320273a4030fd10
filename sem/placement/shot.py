"""One shot's sources and receivers: first as they are listed, and then located in the mesh."""

from dataclasses import dataclass

from sem.acquisition.sources import list_sources
from sem.acquisition.stations import list_receivers
from sem.config.schema import Config
from sem.geography import find_geography
from sem.placement.curvature import refuse_curvature
from sem.placement.forcing import Forcing, SourceSignals
from sem.placement.placer import Placer
from sem.placement.points import Receivers, place_receivers
from sem.placement.resolution import Resolution, assess_resolution, refuse_unresolved
from sem.timestepping.time_axis import earliest_time


@dataclass(frozen=True, eq=False)
class PlacedShot:
    """The sources and receivers of one shot, each in its element."""

    config: Config
    forcing: Forcing
    receivers: Receivers
    resolution: Resolution


class ListedShot:
    """The sources and receivers of one shot, read and checked as far as that needs no mesh."""

    def __init__(self, config: Config) -> None:
        self._config = config
        geography = find_geography(config)
        self._signals = SourceSignals(config, list_sources(config, geography))
        self._stations = list_receivers(config, geography)
        earliest_time(config, self._signals.signals)  # for its checks

    def place(self, placer: Placer, highest: tuple[float, int], strict: bool) -> PlacedShot:
        """Locate and check the sources and receivers. If `strict`, also refuse sources that the mesh does not resolve.

        `highest` is the frequency in Hz that the mesh resolves, and the cell that sets it.
        """
        config = self._config
        forcing = Forcing(config, self._signals, placer)
        receivers = place_receivers(config, self._stations, placer)
        ends = forcing.positions, receivers.points.positions
        refuse_curvature(config, placer.domain, *ends, forcing.signals, highest[0])
        resolution = assess_resolution(config, highest, forcing.signals)
        if strict:
            refuse_unresolved(config, placer.domain, resolution)
        return PlacedShot(config, forcing, receivers, resolution)
