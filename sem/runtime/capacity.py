"""What each element costs in work and memory, and the refusal of a run that will not fit."""

import numpy as np

from sem.absorbing.design import Layer
from sem.arrays import Array
from sem.backends.interface import Device
from sem.config.schema import Config
from sem.discretization.partition import Partition
from sem.model.medium import Medium
from sem.parallel.communicator import Communicator
from sem.text import byte_size

ROUNDED_UP = 1.06
"""A mesh's nodes per element, relative to those of an infinite lattice."""
SCRATCH = 100e6
"""The bytes on the host for compiled code and for temporary arrays."""
TABLES = {"atomics": 3, "auto": 3, "coloring": 3, "segmented": 10}
"""The bytes of a GPU's assembly tables for each GLL point of an element, by `solver.assembly`."""


def work_weights(layer: Layer, media: list[Medium], levels: Array) -> Array:
    """Return each cell's time per step, relative to that of a lossless isotropic solid.

    `levels` are the cells' LTS levels. The constants follow the timings of docs/performance.md.
    """
    body = layer.body
    weights = np.zeros(len(levels))
    for medium in media:
        in_medium = medium.model.fluid[body.origins] == medium.fluid
        plain = (0.45 if medium.components == 1 else 1.0) * (1 + 1.6 * medium.model.anisotropic[body.origins])
        outward = (body.sides >= 0).sum(axis=1) * (2.5 if layer.pml else 0.6)
        weights += in_medium * plain * (1 + bool(medium.losses) + outward + 1.7 * (2.0**levels - 1))
    return weights


def memory_needs(
    config: Config, kind: str, layer: Layer, media: list[Medium], levels: Array, local: Array
) -> tuple[int, int]:
    """Estimate how many more bytes the `local` cells will take: on the host at the peak, and on a GPU."""
    body = layer.body
    item_bytes = np.dtype(config.solver.precision).itemsize
    host = 0.0
    device = 0.0
    dimension = body.mesh.dimension
    for medium in media:
        model, memory = medium.model, medium.memory
        cells = np.flatnonzero(local & (model.fluid[body.origins] == medium.fluid))
        origins = body.origins[cells]
        finer = levels[cells].astype(int)
        outward = (body.sides[cells] >= 0).sum()
        points = (model.degree + 1) ** dimension
        nodes = ROUNDED_UP * model.degree**dimension
        values_per_node = medium.components + (kind == "cpu" and medium.components == 3)

        moduli = np.where(model.anisotropic[origins], medium.law(True).moduli, medium.law(False).moduli)
        stored = (moduli * np.where(model.varying[origins], points, 1)) @ (1 + memory.rank + finer)
        elements = len(cells) + finer.sum()
        operator = item_bytes * (stored + elements * (dimension * 2**dimension + nodes * (1 + memory.weights)))
        state = item_bytes * nodes * values_per_node * (2 * elements + memory.states * len(cells) + (finer > 0).sum())
        if layer.pml:
            inputs = medium.components * (1 + memory.rank)
            state += (
                item_bytes
                * outward
                * (points * (inputs + medium.components * (dimension - 1)) + 4 * nodes * values_per_node)
            )
            operator += item_bytes * outward * points
        elif layer.design:
            operator += 8 * outward * nodes
        host_state = state * (kind == "cpu") + (state + 8 * nodes * len(cells)) * _saves(config)
        host += operator + 4 * elements * points + max(item_bytes * len(cells) * points, host_state)
        host += elements * (6 * points + item_bytes * nodes) if kind == "cpu" else 0
        device += operator + state + elements * points * TABLES[config.solver.assembly]
    return int(SCRATCH + host + 40 * body.topology.entity_count), int(device) * (kind != "cpu")


def _saves(config: Config) -> bool:
    """Return whether the run may write checkpoints, which needs a copy of the state on the host."""
    return bool(config.checkpoint.enabled and config.output.file)


def sharing(device: Device, ranks: Communicator) -> int:
    """Return the number of processes that use this device's memory."""
    if device.kind != "cpu" and ranks.ranks_on_gpu:
        return ranks.ranks_on_gpu
    return len(range(ranks.local_rank % device.count, ranks.local_size, device.count))


def refuse_too_large(
    config: Config,
    device: Device,
    layer: Layer,
    media: list[Medium],
    levels: Array,
    share: Partition,
    free: tuple[int, int],
) -> None:
    """Raise an error with remedies if the run would not fit in memory on any rank.

    `free` has the free bytes on the host and on the device. The other processes there are assumed to need as much as
    this one.
    """
    ranks = share.ranks
    host, gpu = memory_needs(config, device.kind, layer, media, levels, share.local)
    needs = [("memory", host * ranks.local_size, free[0]), ("GPU memory", gpu * sharing(device, ranks), free[1])]
    for name, needed, room in (entry for entries in ranks.allgather(needs) for entry in entries):
        if needed > room:
            remedies = [f"spread it over more {'machines' if name == 'memory' else 'GPUs'} with mpiexec"]
            if ranks.local_size > ranks.size:
                remedies.append("raise solver.ranks_per_shot")
            remedies.append("use fewer elements or a lower degree")
            if config.solver.precision == "float64":
                remedies.append("set solver.precision: float32")
            if name == "memory" and _saves(config):
                remedies.append("set checkpoint.enabled: false")
            if name != "memory":
                remedies.append("set solver.device: cpu")
            if len(layer.body.origins) > 1.3 * len(media[0].model.fluid):
                remedies.append("make the absorbing faces stacey")
            raise config.error(
                ("mesh",),
                f"with its {len(layer.body.origins):,} elements, the run needs about {byte_size(needed)} more {name}, "
                f"and {byte_size(room)} is free. You can {', or '.join(remedies)}.",
            )
