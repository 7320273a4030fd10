"""The receivers of a configuration, with its lines, grids and files expanded."""

from dataclasses import dataclass

import numpy as np

from sem.acquisition.positions import GivenPositions
from sem.arrays import Array
from sem.config import limits
from sem.config.schema import Config, Receiver
from sem.errors import InputError
from sem.geography import Geography


@dataclass(frozen=True, eq=False)
class Stations:
    """The point receivers of a run: all receivers but the DAS cables."""

    names: list[str]
    sides: list[str | None]
    given_positions: GivenPositions


def list_receivers(config: Config, geography: Geography | None = None) -> Stations:
    """Return the point receivers in the configuration's order, and refuse a name that is used twice."""
    entry_of: dict[str, int] = {}
    parts = []
    sides = list[str | None]()
    for index, receiver in enumerate(config.receivers):
        place = "receivers", index, "file" if receiver.file else "name"
        if receiver.fibre:
            continue
        if receiver.file:
            from sem.io.acquisition import read_stations

            try:
                stations = read_stations(receiver.file)
            except InputError as error:
                raise config.error(place, str(error)) from None
            names = stations.names
            parts.append(GivenPositions.read(config, place, receiver, stations.where, geography))
            sides += [receiver.side or side for side in stations.sides]
        else:
            single = not (receiver.line or receiver.grid)
            names = [str(receiver.name)] if single else numbered(str(receiver.name), receiver.count)
            parts.append(GivenPositions.of(receiver, index, _spread(receiver)))
            sides += [receiver.side] * len(names)
        for name in names:
            if name in entry_of:
                raise config.error(place, f"the name '{name}' is already taken by receivers[{entry_of[name]}]")
            entry_of[name] = index
        if len(entry_of) > limits.RECEIVERS:
            raise config.error(place, f"this makes {len(entry_of):,} receivers; the limit is {limits.RECEIVERS:,}")
    given_positions = GivenPositions.join(parts, config.dimension)
    given_positions.check_geography(config, "receivers", geography)
    return Stations(list(entry_of), sides, given_positions)


def numbered(name: str, count: int) -> list[str]:
    """Return `count` names made of `name` and a number, from 0001 upwards."""
    return [f"{name}{number:04d}" for number in range(1, count + 1)]


def _spread(receiver: Receiver) -> Array | None:
    """Return the positions [receiver, axis] of a line or a grid, or None for a single receiver."""
    if line := receiver.line:
        return np.linspace(line.start, line.end, line.count)
    if grid := receiver.grid:
        axes = [np.linspace(*axis) for axis in zip(grid.start, grid.end, grid.counts, strict=True)]
        return np.stack([along.ravel(order="F") for along in np.meshgrid(*axes, indexing="ij")], axis=1)
    return None
