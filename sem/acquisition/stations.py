"""The receivers of a configuration, with its lines and grids expanded."""

import numpy as np

from sem.arrays import Array
from sem.config.schema import Config, Receiver


def list_receivers(config: Config) -> tuple[list[str], Array, Array]:
    """Names, positions [receiver, axis], and the index in `config.receivers` that each came from."""
    entry_of: dict[str, int] = {}
    positions = [np.empty((0, config.dimension))]
    for index, receiver in enumerate(config.receivers):
        numbered = (f"{receiver.name}{number:04d}" for number in range(1, receiver.count + 1))
        for name in [receiver.name] if receiver.position else numbered:
            if name in entry_of:
                cause = f"the name '{name}' is already taken by receivers[{entry_of[name]}]"
                raise config.error(("receivers", index, "name"), cause)
            entry_of[name] = index
        positions.append(_positions(receiver))
    return list(entry_of), np.concatenate(positions), np.fromiter(entry_of.values(), np.int64)


def _positions(receiver: Receiver) -> Array:
    if line := receiver.line:
        return np.linspace(line.start, line.end, line.count)
    if grid := receiver.grid:
        axes = [np.linspace(*axis) for axis in zip(grid.start, grid.end, grid.counts, strict=True)]
        return np.stack([along.ravel(order="F") for along in np.meshgrid(*axes, indexing="ij")], axis=1)
    return np.array([receiver.position])
