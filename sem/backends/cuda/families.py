"""Group the patches into families, each with its own variant of the patch kernel.

That way the patches without anisotropy, a PML or a nonlinear law do not pay for those in registers.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from sem.arrays import Array, offsets
from sem.backends.cuda.runtime import CudaQueue, compile_kernels, phase
from sem.backends.cuda.source import Limits, ThreadBlock
from sem.backends.cuda.tables import Tables, colour_patches
from sem.backends.interface import Operator

HARMLESS_SPILL = 24  # bytes per thread


@dataclass(frozen=True, eq=False)
class KernelLaunch:
    """One launch of the patch kernel, with one thread block for each of `descriptors`."""

    kernel: Any
    block: ThreadBlock
    ahead: int
    """How many patches ahead a block prefetches, which is the number of blocks that run at once."""
    waits: bool
    """Whether these patches must wait for the halo exchange."""
    descriptors: Any
    outward: Any
    """The patches' entries of `LayerBlocks.patches`."""
    law_blocks: Any
    """Each patch's block of the nonlinear law's states."""
    hanging_blocks: Any
    """Each patch's block of the hanging lines, or -1 if it has none."""


def plan_launches(
    operator: Operator, tables: Tables, assembly: str, limits: Limits, queue: CudaQueue
) -> list[KernelLaunch]:
    """Plan one launch for each family, or for each of its colours. Patches that wait for the halo have their own."""
    integrand = operator.integrand
    outward = operator.layer.patches
    colours = colour_patches(operator) if assembly == "coloring" else np.zeros(len(outward), int)
    late = int(colours.max()) + 1
    colours = colours + late * (operator.halo.waits if operator.halo else 0)
    moduli = np.array([layout.law.moduli for layout in integrand.layouts])[operator.layouts]
    nonlinear = operator.nonlinear_patches
    law_blocks = (np.cumsum(nonlinear) - 1).astype(np.int32)
    hangs = operator.hanging_patches
    hanging_blocks = np.where(hangs, np.cumsum(hangs) - 1, -1).astype(np.int32)
    families = 4 * moduli + 2 * nonlinear + (outward & 7 > 0)
    launches = []
    for family in np.unique(families):
        members: Array = np.flatnonzero(families == family)
        members = members[np.argsort(colours[members], kind="stable")]
        descriptors = tables.descriptors[members]
        present, descriptors["layout"] = np.unique(descriptors["layout"], return_inverse=True)
        family_integrand = replace(
            integrand,
            layouts=tuple(integrand.layouts[n] for n in present),
            pml=bool(family & 1),
            nonlinear_law=integrand.nonlinear_law if family & 2 else None,
            hanging=bool(hangs[members].any()),
        )
        counts = int(descriptors["inner_count"].max()), int(descriptors["shared_count"].max())
        lanes = operator.patches.members.shape[1]
        block = ThreadBlock(family_integrand, lanes, *counts, tables.max_nodes, limits)
        block.check_fits()
        with phase("compiling its kernels"):
            kernel, resident = _patch_kernel(block, assembly)
        by_patch: list[Array] = [descriptors.view(np.uint8).reshape(len(members), -1)]
        by_patch += [values[members] for values in (outward, law_blocks, hanging_blocks)]
        arrays = list(map(queue.upload, by_patch))
        ahead = limits.multiprocessors * resident
        launches += [
            KernelLaunch(kernel, block, ahead, n >= late, *(array[start:stop] for array in arrays))
            for n, (start, stop) in enumerate(pairwise(offsets(np.bincount(colours[members]))))
            if stop > start
        ]
    return launches


def _patch_kernel(block: ThreadBlock, assembly: str) -> tuple[Any, int]:
    """Return the kernel that keeps most blocks on a multiprocessor with few register spills, and that number."""
    for resident in range(block.max_resident, 0, -1):
        kernel = compile_kernels(block.source(assembly, resident), "advance_patches")["advance_patches"]
        # One block alone hides no waiting, so a second is worth some spills.
        if kernel.local_size_bytes <= (HARMLESS_SPILL if resident > 2 else 8 * HARMLESS_SPILL):
            break
    kernel.max_dynamic_shared_size_bytes = block.shared_bytes
    return kernel, resident
