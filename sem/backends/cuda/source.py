"""The shape of the patch kernel's blocks, and the CUDA text for it. Nothing here needs a GPU."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sem.backends.interface import ROWS_AT_ONCE
from sem.backends.node_kernel import NodeKernel
from sem.backends.tapes import Correlation
from sem.backends.tracing import correlation_text, damping_text, hanging_text, integrand_text, node_text, operation_text
from sem.compiling import KERNELS
from sem.errors import InputError
from sem.mesh.basis import derivative_matrix, gll_points, gll_weights
from sem.space.integrand import Integrand
from sem.space.numbering import ALIGNMENT

STRATEGIES = ("atomics", "coloring", "segmented")
THREADS = 256
"""The number of threads in a block that works on nodes."""
MAX_COLUMNS, CORRELATION_THREADS = 320, 128
MAX_BUNDLE_ROOM = 1536
"""The most nodes that a block of the sponge kernel takes."""
MAX_PREFETCHED = 48_000
"""The most bytes of a patch's coefficients to prefetch. With more, blocks would evict each other's from L2."""


@dataclass(frozen=True)
class Limits:
    """A GPU's resources. Shared memory is in bytes."""

    multiprocessors: int
    shared_per_block: int
    shared_per_multiprocessor: int
    threads_per_multiprocessor: int
    registers_per_multiprocessor: int


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def choose_lanes(dimension: int, degree: int, precision: str, inputs: int, limits: Limits) -> int:
    """Return the number of elements in a patch.

    Larger patches have a smaller fraction of shared nodes, but several must fit a multiprocessor to hide latency.
    """
    size = degree + 1
    lanes = 1
    element_bytes = 3 * inputs * size**dimension * np.dtype(precision).itemsize
    room = min(limits.shared_per_block, limits.shared_per_multiprocessor // 3)
    while 2 * lanes * size ** (dimension - 1) <= MAX_COLUMNS and 2 * lanes * element_bytes <= room:
        lanes *= 2
    return lanes


@dataclass(frozen=True)
class ThreadBlock:
    """The sizes of one variant of the patch kernel. They are rounded up, so most meshes share a few variants."""

    integrand: Integrand
    lanes: int
    max_inner: int
    max_shared: int
    max_nodes: int
    limits: Limits

    @property
    def columns(self) -> int:
        return self.lanes * self.integrand.size ** (self.integrand.dimension - 1)

    @property
    def threads(self) -> int:
        return round_up(self.columns, 32)

    @property
    def slab_pitch(self) -> int:
        """An odd multiple of the lanes puts the slabs of a warp in different banks."""
        return self.columns + self.lanes * (self.integrand.size % 2 == 0 and self.lanes < 32)

    @property
    def node_room(self) -> int:
        return round_up(self.max_nodes, 128)

    @property
    def force_room(self) -> int:
        return self.integrand.size * self.columns + 2 * ALIGNMENT

    @property
    def first_room(self) -> int:
        """The number of words for the derivatives along one axis, rounded up to align copies into what follows."""
        return round_up(self.integrand.inputs * self.integrand.size * self.slab_pitch, 4)

    @property
    def shared_bytes(self) -> int:
        components, inputs = self.integrand.components, self.integrand.inputs
        uses = self.first_room * (self.integrand.dimension == 3), (inputs - components) * self.node_room
        words = components * self.node_room + self.first_room + max(*uses, components * self.force_room)
        return words * np.dtype(self.integrand.precision).itemsize

    @property
    def fits(self) -> bool:
        return self.shared_bytes <= self.limits.shared_per_block

    def check_fits(self) -> None:
        """Refuse elements that are too large for the card. `choose_lanes` has by then left only one in a patch."""
        if self.fits:
            return
        integrand = self.integrand
        remedies = []
        if self._with_one_element(precision="float32").fits:
            remedies.append("solver.precision: float32")
        if degrees := [degree for degree in range(2, integrand.degree) if self._with_one_element(degree=degree).fits]:
            remedies.append(f"mesh.degree: {degrees[-1]}")
        remedies.append("solver.device: cpu")
        attenuation = " with attenuation" if integrand.memory.rank else ""
        raise InputError(
            f"an element of degree {integrand.degree} in {integrand.precision}{attenuation} needs "
            f"{self.shared_bytes:,} bytes of a GPU's shared memory, and this card has "
            f"{self.limits.shared_per_block:,}. Set {', or '.join(remedies)}."
        )

    def _with_one_element(self, **changes: Any) -> "ThreadBlock":
        integrand = replace(self.integrand, **changes)
        return ThreadBlock(
            integrand, 1, integrand.points, integrand.points, integrand.points + ALIGNMENT - 1, self.limits
        )

    @property
    def max_resident(self) -> int:
        """How many blocks could share a multiprocessor, if each thread needed only registers for its column."""
        integrand, limits = self.integrand, self.limits
        words = np.dtype(integrand.precision).itemsize // 4
        registers = round_up(min(248, words * (8 + max(24, 3 * integrand.size * integrand.components))), 8)
        warps = 4 * (limits.registers_per_multiprocessor // (4 * 32 * registers))  # each quarter has its own registers
        fits = (
            limits.shared_per_multiprocessor // (self.shared_bytes + 1024),
            limits.threads_per_multiprocessor // self.threads,
            32 * warps // self.threads,
        )
        return max(1, min(fits))

    def source(self, assembly: str, resident: int) -> str:
        """Return the kernel's CUDA text. CuPy keys its disk cache on all of it, so the cache is never stale."""
        integrand = self.integrand
        words = np.dtype(integrand.precision).itemsize // 4
        slab_fits = words * integrand.size ** (integrand.dimension - 1) <= 64
        sizes = {
            "INPUTS": integrand.inputs,
            "SIZE": integrand.size,
            "LANES": self.lanes,
            "THREADS": self.threads,
            "BLOCKS": resident,
            "SLAB_PITCH": self.slab_pitch,
            "SLAB_UNROLL": integrand.size if slab_fits else 1,
            "FIRST_ROOM": self.first_room,
            "NODE_ROOM": self.node_room,
            "FORCE_ROOM": self.force_room,
            "INNER_ROUNDS": max(1, -(-self.max_inner // self.threads)),
            "SHARED_ROUNDS": max(1, -(-self.max_shared // self.threads)),
            "ALIGNMENT": ALIGNMENT,
            "LAYOUTS": len(integrand.layouts),
            "PREFETCHED_ROWS": MAX_PREFETCHED // (4 * words * self.lanes),
            "LAYER_STATES": integrand.pml_states,
            "LAW_STATES": integrand.law_states,
            "LAYER_STRIDE": integrand.points * self.lanes,
            "HANGING": int(integrand.hanging),
        }
        lists = {
            "UNIFORM_COUNTS": map(integrand.uniform_count, integrand.layouts),
            "POINTWISE_COUNTS": map(integrand.pointwise_count, integrand.layouts),
        }
        declared = _declare(sizes) + _define(integrand, lists)
        skeletons = _skeleton("hanging_nodes.cuh") + _skeleton("patches.cu")
        return _preamble(integrand, assembly) + declared + integrand_text(integrand) + skeletons


def bundle_bytes(integrand: Integrand, room: int) -> int:
    """Return the shared memory of the sponge kernel, which holds the motion and the force of `room` nodes."""
    return 2 * integrand.components * room * np.dtype(integrand.precision).itemsize


def bundle_room(integrand: Integrand, limits: Limits) -> int:
    """Return how many nodes a block of the sponge kernel takes. Each thread has the same number."""
    return min(MAX_BUNDLE_ROOM, THREADS * (limits.shared_per_block // bundle_bytes(integrand, THREADS)))


def node_source(integrand: Integrand, assembly: str, limits: Limits) -> str:
    """Return the CUDA text of the kernels on a field's nodes, other than node operations and correlations."""
    sizes = {
        "PASSES": integrand.damping_passes,
        "PASS_PARAMETERS": integrand.damping_parameters,
        "PASS_STATES": integrand.components if integrand.pml else 0,
        "THREADS": THREADS,
        "BUNDLE_ROOM": bundle_room(integrand, limits),
        "ROWS_AT_ONCE": ROWS_AT_ONCE,
    }
    skeletons = "".join(map(_skeleton, ("nodes.cu", "sponge.cu", "sampling.cu")))
    return _preamble(integrand, assembly) + _declare(sizes) + node_text(integrand) + damping_text(integrand) + skeletons


def items_per_thread(kernel: NodeKernel) -> int:
    """Return how many items a thread takes. A pass over all nodes in order needs several loads in flight in each."""
    return 1 if kernel.lists else 16 // np.dtype(kernel.precision).itemsize


def operation_source(kernel: NodeKernel) -> str:
    """Return the CUDA text of a node operation."""
    text, written = operation_text(kernel)
    sizes = {
        "CONSTANTS": kernel.constant_count + 1,
        "ROWS": len(kernel.rows),
        "LISTS": kernel.lists,
        "ITEMS": items_per_thread(kernel),
        "FRAMED": int(any(operand.name == "frame" for operand in kernel.operands)),
    }
    lists = {
        "ROW_LISTS": [operand.node_list for operand in kernel.rows],
        "ROW_IN_FRAME": [int(operand.name == "frame") for operand in kernel.rows],
        "ROW_WRITTEN": [int(row in written) for row in range(len(kernel.rows))],
    }
    return _basics(kernel.precision, sizes) + _macros(lists) + text + _skeleton("operations.cu")


def correlation_threads(integrand: Integrand, correlation: Correlation) -> int:
    """Return the number of threads in a block of the correlation kernel. On patches, it covers whole elements."""
    return max(1, CORRELATION_THREADS // integrand.points) * integrand.points if correlation.layout else THREADS


def _frame_buffer_bytes(integrand: Integrand, correlation: Correlation) -> int:
    """Return the size of one frame of both tapes, at a block's GLL points."""
    return (
        2 * integrand.components * correlation_threads(integrand, correlation) * np.dtype(integrand.precision).itemsize
    )


def correlation_buffers(integrand: Integrand, correlation: Correlation, limits: Limits) -> int:
    """Return the number of frame buffers. A second one saves a barrier at each frame, and one fits any card."""
    return 2 if 2 * _frame_buffer_bytes(integrand, correlation) <= limits.shared_per_block else 1


def correlation_bytes(integrand: Integrand, correlation: Correlation, limits: Limits) -> int:
    """Return the shared memory of the correlation kernel. A correlation at nodes needs none."""
    return (
        correlation_buffers(integrand, correlation, limits) * _frame_buffer_bytes(integrand, correlation)
        if correlation.layout
        else 0
    )


def correlation_source(integrand: Integrand, correlation: Correlation, lanes: int, limits: Limits) -> str:
    """Return the CUDA text of the correlation kernel."""
    traced = correlation_text(integrand, correlation)
    layout = correlation.layout
    sizes = {
        "SIZE": integrand.size,
        "POINTS": integrand.points if layout else 1,
        "LANES": lanes,
        "THREADS": correlation_threads(integrand, correlation),
        "UNIFORM": integrand.uniform_count(layout) if layout else 0,
        "POINTWISE": integrand.dimension**2 if layout and layout.curved else 0,
        "PARAMETERS": len(correlation.parameters),
        "PRODUCT_CONSTANTS": len(correlation.constants),
        "BUFFERS": correlation_buffers(integrand, correlation, limits),
        "SUMS": traced.sums,
        "PRODUCT_FILTERS": traced.filters,
        "HANGING": int(integrand.hanging and layout is not None),
    }
    lists = _define(integrand, {"DERIVATIVES": derivative_matrix(integrand.degree).ravel().tolist()})
    skeletons = _skeleton("hanging_nodes.cuh") + _skeleton("correlation.cu")
    return (
        _preamble(integrand, STRATEGIES[0])
        + _declare(sizes)
        + lists
        + traced.text
        + hanging_text(integrand)
        + skeletons
    )


def _define(integrand: Integrand, lists: dict[str, Any]) -> str:
    """Return C macros for these lists, and for the GLL points and weights."""
    degree = integrand.degree
    return _macros(lists | {"GLL_POINTS": gll_points(degree).tolist(), "GLL_WEIGHTS": gll_weights(degree).tolist()})


def _macros(lists: dict[str, Any]) -> str:
    return "".join(f"#define {name} {{{', '.join(map(repr, values))}}}\n" for name, values in lists.items())


def _preamble(integrand: Integrand, assembly: str) -> str:
    sizes = {
        "ASSEMBLY": STRATEGIES.index(assembly),
        "DIMENSION": integrand.dimension,
        "COMPONENTS": integrand.components,
        "STATES": integrand.memory.states,
        "WEIGHTS": integrand.memory.weights,
        "CONSTANTS": integrand.constants,
    }
    return _basics(integrand.precision, sizes) + f"enum {{ {', '.join(STRATEGIES).upper()} }};\n"


def _basics(precision: str, sizes: dict[str, int]) -> str:
    return (
        f"typedef {'float' if precision == 'float32' else 'double'} real;\n{_declare(sizes)}{_skeleton('device.cuh')}"
    )


def _declare(sizes: dict[str, int]) -> str:
    return "".join(f"constexpr int {name} = {value};\n" for name, value in sizes.items())


def _skeleton(name: str) -> str:
    return f'#line 1 "{name}"\n' + (KERNELS / name).read_text(encoding="utf-8")
