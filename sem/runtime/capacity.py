"""What each element costs in work and memory, and the refusal of a run that will not fit."""

from dataclasses import replace

import numpy as np

from sem.absorbing.design import Layer
from sem.arrays import Array
from sem.backends.device import Device
from sem.backends.state import ItemKind, state_bytes
from sem.config.schema import Config
from sem.discretization.partition import Partition
from sem.equations.physics import Physics
from sem.parallel.communicator import Communicator
from sem.space.integrand import Integrand
from sem.text import byte_size

ROUNDED_UP = 1.06
"""A mesh's nodes per element, relative to those of an infinite lattice."""
SCRATCH = 100e6
"""The bytes on the host for compiled code and for temporary arrays."""
TABLES = {"atomics": 3, "auto": 3, "coloring": 3, "segmented": 10}
"""The bytes of a GPU's assembly tables for each GLL point of an element, by `solver.assembly`."""
SCALAR_WORK = 0.45
"""The work of an element with one component, relative to that of a lossless isotropic solid."""
ANISOTROPY_WORK, ATTENUATION_WORK, PML_WORK, SPONGE_WORK, SUB_STEP_WORK = 1.6, 1.0, 2.5, 0.6, 1.7
"""What each of these adds to an element's work: the layers for each outward axis, and the last for each sub-step."""


def work_weights(layer: Layer, physics: list[Physics], levels: Array) -> Array:
    """Return each cell's time per step, relative to that of a lossless isotropic solid.

    `levels` are the cells' LTS levels. scripts/fit_work.py times the constants.
    """
    body = layer.body
    weights = np.zeros(len(levels))
    added = (body.sides >= 0).sum(axis=1) * (PML_WORK if layer.pml else SPONGE_WORK) + SUB_STEP_WORK * (2.0**levels - 1)
    for equation in physics:
        plain = SCALAR_WORK if equation.components == 1 else 1.0
        law = 1 + ANISOTROPY_WORK * equation.model.anisotropic[body.origins]
        attenuation = ATTENUATION_WORK if equation.losses else 0.0
        weights += equation.cells[body.origins] * plain * law * (1 + attenuation + added)
    return weights


def memory_needs(
    config: Config, kind: str, layer: Layer, physics: list[Physics], levels: Array, local: Array
) -> tuple[int, int]:
    """Estimate how many more bytes the `local` cells will take: on the host at the peak, and on a GPU."""
    body = layer.body
    precision = config.solver.precision
    item_bytes = np.dtype(precision).itemsize
    host = 0.0
    device = 0.0
    dimension = body.mesh.dimension
    for equation in physics:
        model, memory, components = equation.model, equation.memory, equation.components
        cells = np.flatnonzero(local & equation.cells[body.origins])
        origins = body.origins[cells]
        finer = levels[cells].astype(int)
        outward = (body.sides[cells] >= 0).sum()
        points = (model.degree + 1) ** dimension
        nodes = ROUNDED_UP * model.degree**dimension
        elements = len(cells) + finer.sum()

        moduli = np.where(model.anisotropic[origins], equation.law(True).moduli, equation.law(False).moduli)
        stored = (moduli * np.where(model.varying[origins], points, 1)) @ (1 + memory.rank + finer)
        operator = item_bytes * (stored + elements * (dimension * 2**dimension + nodes * (1 + memory.weights)))
        operator += outward * (item_bytes * points if layer.pml else 8 * nodes)

        lossless = Integrand(dimension, model.degree, precision, components, (), ())
        whole = replace(lossless, memory=memory, pml=bool(layer.pml), nonlinear_law=equation.nonlinear_law)
        node_room = nodes * (4 / 3 if kind == "cpu" and components == 3 else 1)  # a CPU pads three components to four
        counts = {
            ItemKind.NODES: node_room * len(cells),
            ItemKind.FINER_NODES: node_room * (finer > 0).sum(),
            ItemKind.DAMPED_NODES: node_room * body.in_layer[cells].sum() if layer.pml else 0,
            ItemKind.PML_ELEMENTS: outward,
            ItemKind.NONLINEAR_ELEMENTS: equation.nonlinear_cells[origins].sum(),
        }
        state = state_bytes(whole, counts) + state_bytes(lossless, {ItemKind.NODES: node_room * finer.sum()})

        host_state = state if kind == "cpu" else 0
        host_state += state + 8 * nodes * len(cells) if _saves(config) else 0
        host += operator + 4 * elements * points + max(item_bytes * len(cells) * points, host_state)
        host += elements * (6 * points + item_bytes * nodes) if kind == "cpu" else 0
        device += operator + state + elements * points * TABLES[config.solver.assembly]
    return int(SCRATCH + host + 40 * body.topology.entity_count), 0 if kind == "cpu" else int(device)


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
    physics: list[Physics],
    levels: Array,
    partition: Partition,
    free: tuple[int, int],
) -> None:
    """Raise an error with remedies if the run would not fit in memory on any rank.

    `free` has the free bytes on the host and on the device. The other processes there are assumed to need as much as
    this one.
    """
    ranks = partition.ranks
    host, gpu = memory_needs(config, device.kind, layer, physics, levels, partition.local)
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
            if len(layer.body.origins) > 1.3 * len(physics[0].cells):
                remedies.append("make the absorbing faces stacey")
            raise config.error(
                ("mesh",),
                f"with its {len(layer.body.origins):,} elements, the run needs about {byte_size(needed)} more {name}, "
                f"and {byte_size(room)} is free. You can {', or '.join(remedies)}.",
            )
