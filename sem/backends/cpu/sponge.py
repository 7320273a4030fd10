"""The sponge layer's damping, emitted as LLVM with one line of nodes in each SIMD lane."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numba.core import cgutils

from sem.arrays import Array, offsets
from sem.backends.cpu.lanes import INT32, INT64, Lanes, Vectors
from sem.backends.cpu.tasks import TaskBody
from sem.backends.interface import LONGEST_LINE, ROWS_AT_ONCE, SpongeLines
from sem.space.integrand import shift_and_coefficients


class Bundles(NamedTuple):
    """The sponge's lines in bundles. A bundle has one line in each SIMD lane, and all share one matrix."""

    bundles: Array
    """The table of bundles, as [bundle, (first row, length, start of its matrix)]."""
    line_nodes: Array
    """The node numbers along the lines, as [row, lane]."""
    roots: Array
    """The square root of those nodes' inverse mass, as [row, lane]."""
    speeds: Array
    """The wave speed that scales each line's damping, as [bundle, lane]."""
    matrices: Array


def bundle_lines(passes: Sequence[Sequence[SpongeLines]], inverse_mass: Array, width: int) -> tuple[Bundles, Array]:
    """Return the bundles, and where each pass starts among them."""
    real = inverse_mass.dtype
    lengths, starts, nodes, speeds, matrices = ([np.zeros(0, int)] for _ in range(5))
    for lines in (lines for sponge_pass in passes for lines in sponge_pass):
        count, length = lines.nodes.shape
        spare = -len(lines.nodes) % width
        padded = np.pad(lines.nodes, ((0, spare), (0, 0)), "edge")
        nodes.append(padded.reshape(-1, width, length).swapaxes(1, 2).ravel())
        speeds.append(np.pad(lines.speeds, (0, spare)))
        lengths.append(np.full((count + spare) // width, length))
        starts.append(np.full_like(lengths[-1], sum(map(len, matrices))))
        matrices.append(lines.padded_matrix.ravel())
    all_lengths = np.concatenate(lengths)
    all_nodes = np.concatenate(nodes).astype(np.int32)
    table = np.column_stack([offsets(all_lengths)[:-1], all_lengths, np.concatenate(starts)]).astype(np.int64)
    values = (
        np.sqrt(inverse_mass[all_nodes]),
        np.concatenate(speeds).astype(real),
        np.concatenate(matrices).astype(real),
    )
    counts = [sum(-(-len(lines.nodes) // width) for lines in sponge_pass) for sponge_pass in passes]
    return Bundles(table, all_nodes, *values), offsets(np.array(counts, int))


def emit_sponge(precision: str, width: int, component_count: int, task: TaskBody) -> None:
    """Emit the damping of the bundles from `start` to `stop`; `SpongeLines` has the formula."""
    builder = task.builder
    vectors = Vectors(builder, precision, width, component_count)
    data = task.load_addresses()
    step_coefficients = shift_and_coefficients(partial(vectors.repeat, data["constants"]))[1]
    components = range(vectors.components)
    motion = cgutils.alloca_once(builder, vectors.vector, LONGEST_LINE * vectors.components)
    sums = [[cgutils.alloca_once(builder, vectors.vector) for _ in components] for _ in range(ROWS_AT_ONCE)]
    stepping = builder.fcmp_ordered(
        "!=", builder.extract_element(step_coefficients.keep.value, INT32(0)), vectors.scalar(0)
    )
    field = builder.select(stepping, data["q"], data["u"])
    with vectors.between(task.start, task.stop) as bundle:
        first, length, matrix = vectors.integers(data["bundles"], 3, builder.mul(bundle, INT64(3)))
        nodes = vectors.at(data["line_nodes"], INT32, first, vectors.width)
        roots = vectors.at(data["roots"], vectors.vector, first)
        strength = -step_coefficients.rate * vectors.load(data["speeds"], bundle)
        with cgutils.for_range(builder, length) as position:
            root = vectors.load(roots, position.index)
            scale = Lanes(vectors, builder.select(stepping, (step_coefficients.factor * root).value, (1 / root).value))
            place = vectors.at(motion, vectors.vector, position.index, vectors.components)
            for c, value in enumerate(vectors.gather(field, vectors.at(nodes, INT32, position.index, vectors.width))):
                vectors.store(scale * value, place, c)
        with vectors.between(INT64(0), length, ROWS_AT_ONCE) as row:
            block = vectors.at(data["matrices"], vectors.scalar, builder.add(matrix, builder.mul(row, length)))
            for total in (total for line in sums for total in line):
                vectors.store(0.0, total)
            with cgutils.for_range(builder, length) as position:
                place = vectors.at(motion, vectors.vector, position.index, vectors.components)
                entries = vectors.at(block, vectors.scalar, position.index, ROWS_AT_ONCE)
                values = [vectors.load(place, c) for c in components]
                for n, line in enumerate(sums):
                    entry = vectors.repeat(entries, n)
                    for total, value in zip(line, values, strict=True):
                        vectors.store(vectors.load(total) + entry * value, total)
            for n, line in enumerate(sums):
                at = builder.add(row, INT64(n))
                with builder.if_then(builder.icmp_signed("<", at, length), likely=True):
                    scale = strength / vectors.load(roots, at)
                    forces = [scale * vectors.load(total) for total in line]
                    vectors.scatter_add(data["q"], vectors.at(nodes, INT32, at, vectors.width), forces)
