"""Restriction and prolongation between LTS levels, emitted as LLVM with a node's components in one vector."""

from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from sem.arrays import Array
from sem.backends.cpu import lanes
from sem.backends.cpu.lanes import BYTES, INT32, INT64, Lanes, Value, Vectors, record_length
from sem.backends.program import Act
from sem.compiling import compiled
from sem.physics.tensors import Number


class Transfer(NamedTuple):
    """The arrays of a finer level's field and of its parent. `aside` is the parent's momentum correction."""

    parent_nodes: Array
    u: Array
    q: Array
    aside: Array
    ghost_starts: Array
    parent_u: Array
    parent_q: Array
    parent_inverse_mass: Array
    parent_ghost_starts: Array
    sizes: Array
    """The field's first shared node, the parent's first shared node, and the parent's pitch."""
    gains: Array
    """The velocity's scale, and what each of the parent's slots gains from it; see `Integrand.gains`."""


@cache
def transfer_function(precision: str, components: int, slots: int, gathered: int) -> Any:
    """Compile a C function of (addresses of a `Transfer`, act, first node, last node + 1).

    The parent has `slots` slots, of which the elements read the first `gathered`.
    """

    def typed(typing: Any, addresses: Any, act: Any, start: Any, stop: Any) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
            vectors = Vectors(builder, precision, record_length(components), components)
            data = {name: builder.load(vectors.at(arguments[0], BYTES, n)) for n, name in enumerate(Transfer._fields)}
            for transfer_act in list(Act)[Act.RESTRICT :]:
                with builder.if_then(builder.icmp_signed("==", arguments[1], INT64(int(transfer_act)))):
                    _emit(vectors, data, transfer_act, slots, gathered, *arguments[2:])

        return numba.void(addresses, act, start, stop), generate

    variant = repr(
        [Path(lanes.__file__).read_text(encoding="utf-8"), list(Act), precision, components, slots, gathered]
    )
    function = FunctionType(_run_transfer.__code__, globals() | {"_transfer": intrinsic(typed)})
    signature = numba.void(numba.types.CPointer(numba.int64), numba.int64, numba.int64, numba.int64)
    return compiled(function, variant=variant, signature=signature)


_transfer: Any = None


def _run_transfer(addresses: Any, act: int, start: int, stop: int) -> None:
    _transfer(addresses, act, start, stop)


def _emit(
    vectors: Vectors, data: dict[str, Value], act: Act, slots: int, gathered: int, start: Value, stop: Value
) -> None:
    builder = vectors.builder
    skin, parent_skin, pitch = (builder.load(vectors.at(data["sizes"], INT64, n)) for n in range(3))
    parent_slots = [vectors.at(data["parent_u"], vectors.record, pitch, n) for n in range(slots)]

    def scalar(name: str, index: Value | int) -> Lanes:
        return vectors.broadcast(builder.load(vectors.at(data[name], vectors.scalar, index)))

    def store(values: list[Number], fields: list[Value], node: Value, first: Value, ghost_starts: Value) -> None:
        """Store the values at a node, and at its ghosts if it is shared."""
        for value, field in zip(values, fields, strict=True):
            vectors.store(value, field, node)
        with builder.if_then(builder.icmp_signed(">=", node, first), likely=False):
            place = vectors.at(ghost_starts, INT64, builder.sub(node, first))
            low, high = (builder.load(vectors.at(place, INT64, n)) for n in (0, 1))
            with cgutils.for_range_slice(builder, low, high, INT64(1)) as (ghost, _):
                for value, field in zip(values[:gathered], fields, strict=False):
                    vectors.store(value, field, ghost)

    scale, *gains = (scalar("gains", n) for n in range(1 + slots))
    with cgutils.for_range_slice(builder, start, stop, INT64(1)) as (node, _):
        parent = builder.sext(builder.load(vectors.at(data["parent_nodes"], INT32, node)), INT64)
        with builder.if_then(builder.icmp_signed(">=", parent, INT64(0)), likely=True):
            at_parent = parent, parent_skin, data["parent_ghost_starts"]
            q = vectors.load(data["parent_q"], parent)
            inverse_mass = scale * scalar("parent_inverse_mass", parent)
            if act in (Act.RESTRICT, Act.RESTRICT_VELOCITY):
                vectors.store(0.0, data["q"], node)
                value = vectors.load(parent_slots[0], parent) if act == Act.RESTRICT else inverse_mass * q
                store([value], [data["u"]], node, skin, data["ghost_starts"])
            elif act == Act.PROLONG:
                store([vectors.load(data["u"], node)], parent_slots[:1], *at_parent)
            elif act == Act.RESTORE:
                vectors.store(q + vectors.load(data["aside"], node), data["parent_q"], parent)
            else:
                excess = inverse_mass * q - vectors.load(data["u"], node)
                if act == Act.CORRECT_MOMENTUM:
                    zero = vectors.unwrap(0.0)
                    moves = builder.fcmp_ordered(">", inverse_mass.value, zero)
                    aside = Lanes(vectors, builder.select(moves, (excess / inverse_mass).value, zero))
                    vectors.store(aside, data["aside"], node)
                    vectors.store(q - aside, data["parent_q"], parent)
                values = [
                    vectors.load(slot, parent) - gain * excess for slot, gain in zip(parent_slots, gains, strict=True)
                ]
                store(values, parent_slots, *at_parent)
