"""What is known of a shot's synthetic record before any stepping."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from sem.arrays import Array
from sem.config.schema import Config


@dataclass(frozen=True, eq=False)
class Layout:
    """The times, receivers and sources of one shot's synthetic record."""

    config: Config
    """The shot's own configuration, or the whole one if there are no shots."""
    shot: str
    """The shot's name, or "" without shots."""
    time: Array
    """The evenly spaced sample times, in s. They end at or just after `config.time.end`."""
    origin_time: datetime | None
    names: list[str]
    positions: Array
    back_azimuth: Array | None
    channels: list[str]
    """The names of the DAS channels."""
    first_sources: Mapping[str, Array] = field(default_factory=dict)
    """The position of each shot's first source, by the shot's name."""

    @property
    def interval(self) -> float:
        return float(self.time[-1] - self.time[0]) / (len(self.time) - 1)

    @property
    def beginning(self) -> float:
        """An early time that the record covers whatever its step. The first sample moves with the step."""
        start = self.config.time.start
        if start != "auto":
            return start
        return 0.0 if self.config.time.end > 0 else float(self.time[0])
