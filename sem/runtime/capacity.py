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
"""Nodes over those of an endless lattice."""
SCRATCH = 100e6
"""Bytes on the host for compiled code, and for the pieces that are being worked on."""
TABLES = {"atomics": 3, "auto": 3, "coloring": 3, "segmented": 10}
"""A GPU's bytes for each grid point of an element."""


def work_weights(layer: Layer, media: list[Medium], levels: Array) -> Array:
    """[cell]: its time in a step, beside a lossless solid's. These follow the timings of docs/performance.md."""
    body = layer.body
    weights = np.zeros(len(levels))
    for medium in media:
        own = medium.model.fluid[body.origins] == medium.fluid
        plain = (0.45 if medium.components == 1 else 1.0) * (1 + 1.6 * medium.model.anisotropic[body.origins])
        outward = (body.sides >= 0).sum(axis=1) * (2.5 if layer.pml else 0.6)
        weights += own * plain * (1 + bool(medium.losses) + outward + 1.7 * (2.0**levels - 1))
    return weights


def memory_needs(
    config: Config, kind: str, layer: Layer, media: list[Medium], levels: Array, local: Array
) -> tuple[int, int]:
    """About how many more bytes the `local` cells take: on the host at the peak, and on a GPU."""
    body = layer.body
    item = np.dtype(config.solver.precision).itemsize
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
        record = medium.components + (kind == "cpu" and medium.components == 3)

        moduli = np.where(model.anisotropic[origins], medium.law(True).moduli, medium.law(False).moduli)
        stored = (moduli * np.where(model.varying[origins], points, 1)) @ (1 + memory.rank + finer)
        elements = len(cells) + finer.sum()
        operator = item * (stored + elements * (dimension * 2**dimension + nodes * (1 + memory.weights)))
        state = item * nodes * record * (2 * elements + memory.states * len(cells) + (finer > 0).sum())
        if layer.pml:
            inputs = medium.components * (1 + memory.rank)
            state += item * outward * (points * (inputs + medium.components * (dimension - 1)) + 4 * nodes * record)
            operator += item * outward * points
        elif layer.design:
            operator += 8 * outward * nodes
        held = state * (kind == "cpu") + (state + 8 * nodes * len(cells)) * _saves(config)
        host += operator + 4 * elements * points + max(item * len(cells) * points, held)
        host += elements * (6 * points + item * nodes) if kind == "cpu" else 0
        device += operator + state + elements * points * TABLES[config.solver.assembly]
    return int(SCRATCH + host + 40 * body.topology.entity_count), int(device) * (kind != "cpu")


def _saves(config: Config) -> bool:
    """A checkpoint is written from a copy of the state."""
    return bool(config.checkpoint.enabled and config.output.file)


def sharing(device: Device, ranks: Communicator) -> int:
    """The processes that use this device's memory."""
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
    """`free` is on the host and on the device. The other processes there are taken to need as much as this one."""
    ranks = share.ranks
    host, gpu = memory_needs(config, device.kind, layer, media, levels, share.local)
    own = [("memory", host * ranks.local_size, free[0]), ("GPU memory", gpu * sharing(device, ranks), free[1])]
    for name, needed, room in (entry for entries in ranks.allgather(own) for entry in entries):
        if needed > room:
            remedies = [f"spread it over more {'machines' if name == 'memory' else 'GPUs'} with mpiexec"]
            remedies += ["raise solver.ranks_per_shot"] * (ranks.local_size > ranks.size)
            remedies += ["use fewer elements or a lower degree"]
            remedies += ["set solver.precision: float32"] * (config.solver.precision == "float64")
            remedies += ["set checkpoint.enabled: false"] * (name == "memory" and _saves(config))
            remedies += ["set solver.device: cpu"] * (name != "memory")
            remedies += ["make the absorbing faces stacey"] * bool(
                len(layer.body.origins) > 1.3 * len(media[0].model.fluid)
            )
            raise config.error(
                ("mesh",),
                f"with its {len(layer.body.origins):,} elements, the run needs about {byte_size(needed)} more {name}, "
                f"and {byte_size(room)} is free. You can {', or '.join(remedies)}.",
            )
