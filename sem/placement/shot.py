"""One shot's sources and receivers, located in the mesh before its nodes are numbered."""

from sem.acquisition.sources import list_sources
from sem.acquisition.stations import list_receivers
from sem.config.schema import Config
from sem.geography import find_geography
from sem.placement.curvature import refuse_curvature
from sem.placement.forcing import Forcing
from sem.placement.placer import Placer
from sem.placement.points import place_receivers
from sem.placement.resolution import assess_resolution, refuse_unresolved
from sem.timestepping.time_axis import earliest_time


class PlacedShot:
    """The sources and receivers of one shot.

    The constructor reads them and `place` locates them, so that errors that need no mesh are reported first.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        geography = find_geography(config)
        self.forcing = Forcing(config, list_sources(config, geography))
        self._stations = list_receivers(config, geography)
        earliest_time(config, self.forcing.signals)  # for its checks

    def place(self, placer: Placer, highest: tuple[float, int], strict: bool) -> None:
        """Locate and check the sources and receivers. If `strict`, also refuse sources that the mesh does not resolve.

        `highest` is the frequency in Hz that the mesh resolves, and the cell that sets it.
        """
        self.forcing.place(placer)
        self.receivers = place_receivers(self.config, self._stations, placer)
        ends = self.forcing.positions, self.receivers.points.positions
        refuse_curvature(self.config, placer.domain, *ends, self.forcing.signals, highest[0])
        self.resolution = assess_resolution(self.config, highest, self.forcing.signals)
        if strict:
            refuse_unresolved(self.config, placer.domain, self.resolution)
