"""The CPU's kernel for any node operation, emitted as LLVM around the traced function."""

from contextlib import ExitStack
from functools import partial

import numpy as np

from sem.arrays import CACHE_LINE, Array
from sem.backends.cpu.lanes import INT32, INT64, Lanes, Value, Vectors, record_length
from sem.backends.cpu.tasks import CpuTask, TaskBody, emitted_task, split
from sem.backends.node_kernel import Frames, NodeCall, NodeKernel
from sem.backends.queue import STEPS_IN_CHUNK
from sem.backends.tracing import operation_text
from sem.space.numbering import ALIGNMENT


def operation_tasks(call: NodeCall, components: int, teams: int, counters: Array) -> list[CpuTask]:
    """Return the tasks of a node operation on a field with this many components.

    A vector holds one number, or all components of a node if the call is componentwise. If that also works on all nodes
    in their order, a vector holds several nodes, and the arrays' padding makes up the last one.
    """
    kernel, addresses = call.describe(lambda array: array.ctypes.data, call.componentwise)
    components = components if call.componentwise else 1
    in_runs = call.componentwise and not call.lists
    width = CACHE_LINE // np.dtype(kernel.precision).itemsize if in_runs else record_length(components)
    text, written = operation_text(kernel)
    arrays: dict[str, Array | int] = {f"row {row}": address for row, address in enumerate(addresses)}
    arrays |= {f"list {index}": np.asarray(nodes.numbers) for index, nodes in enumerate(call.lists, 1)}
    arrays["constants"] = call.constant_values.astype(kernel.precision)
    arrays["counters"] = counters
    arrays["frames"] = np.array(call.frames, np.int64)
    ranges = split(0, call.count, teams, call.count, ALIGNMENT if in_runs else 1)
    variant = text, kernel.precision, kernel.operands, width, components
    tasks = [emitted_task(partial(_emit, kernel, width, components), variant, arrays, ranges, keeps=call)]
    changed = (kernel.rows[row].name for row in written)
    for nodes in dict.fromkeys(call.operands[name].nodes for name in changed if name.endswith((".u", ".memory"))):
        tasks += nodes.after_moving() if nodes else []
    return tasks


def _emit(kernel: NodeKernel, width: int, components: int, task: TaskBody) -> None:
    builder = task.builder
    vectors = Vectors(builder, kernel.precision, width, components)
    data = task.load_addresses()
    rows = [data[f"row {row}"] for row in range(len(kernel.rows))]
    constants = [vectors.repeat(data["constants"], n) for n in range(kernel.constant_count)]

    frames = Frames(*vectors.integers(data["frames"], len(Frames._fields)))
    counted = (vectors.index(data["counters"], counter) for counter in (STEPS_IN_CHUNK, frames.counter))
    step = builder.add(builder.add(*counted), frames.shift)
    frame = builder.mul(builder.srem(builder.sdiv(step, frames.stride), frames.capacity), frames.length)
    for row, operand in enumerate(kernel.rows):
        if operand.name == "frame":
            rows[row] = vectors.at(rows[row], vectors.scalar, frame)

    with ExitStack() as scopes:
        scopes.enter_context(builder.if_then(builder.icmp_signed("==", builder.srem(step, frames.stride), INT64(0))))
        item = scopes.enter_context(vectors.between(task.start, task.stop, vectors.nodes))
        places = [item]
        for index in range(1, 1 + kernel.lists):
            places.append(builder.sext(builder.load(vectors.at(data[f"list {index}"], INT32, item)), INT64))
            scopes.enter_context(builder.if_then(builder.icmp_signed(">=", places[-1], INT64(0)), likely=True))

        def address(row: int) -> Value:
            return vectors.at(rows[row], vectors.scalar, places[kernel.rows[row].node_list], kernel.rows[row].stride)

        def load(row: int) -> Lanes:
            return vectors.load(address(row)) if kernel.rows[row].shape else vectors.for_each_node(address(row))

        for row, value in kernel.evaluate(load, constants.__getitem__).items():
            vectors.store(value, address(row))
