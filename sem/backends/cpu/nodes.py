"""The time step of nodes on the CPU, emitted as LLVM with a node's components side by side in a vector."""

from contextlib import ExitStack

from numba.core import cgutils

from sem.backends.cpu.lanes import INT64, Lanes, Value, Vectors, record_length
from sem.backends.cpu.tasks import TaskBody
from sem.physics.tensors import Number
from sem.space.integrand import Integrand


class FieldEmitter:
    """What all kernels know of a field: where its slots and masses lie, and its constants.

    `data` has the addresses of `u`, `q`, `nodal`, `constants` and `pitch`, which is the room for nodes in each slot.
    """

    def __init__(self, integrand: Integrand, vectors: Vectors, data: dict[str, Value]) -> None:
        self.integrand = integrand
        self.vectors = vectors
        self.builder = vectors.builder
        self.data = data
        pitch = self.builder.load(vectors.at(data["pitch"], INT64, 0))
        self.slots = [vectors.at(data["u"], vectors.record, pitch, n) for n in range(1 + integrand.memory.states)]
        self.gathered = self.slots[: 1 + integrand.memory.rank]
        """The slots that the elements read."""
        self.nodal = [vectors.at(data["nodal"], vectors.scalar, pitch, n) for n in range(1 + integrand.memory.weights)]
        self.constant = [vectors.repeat(data["constants"], n) for n in range(integrand.constants)].__getitem__

    def advance(self, node: Value, q: Number | None = None) -> tuple[Number, list[Number]]:
        """Emit the step of the nodes in one vector from `node` on, and return their new q and slots.

        A given `q` stands in for the stored one.
        """
        vectors = self.vectors
        inverse_mass, *weights = (vectors.for_each_node(vectors.at(row, vectors.scalar, node)) for row in self.nodal)
        places = [vectors.at(field, vectors.record, node) for field in (self.data["q"], *self.slots)]
        stored_q, u, *memory = old = [vectors.load(place) for place in places]
        q = stored_q if q is None else q
        u, q, states = self.integrand.advance(
            u, q, inverse_mass, memory.__getitem__, weights.__getitem__, self.constant
        )
        for place, before, after in zip(places, old, (q, u, *states), strict=True):
            if after is not before:
                vectors.store(after, place)
        return q, [u, *states]


def emit_shared_nodes(integrand: Integrand, moves: bool, task: TaskBody) -> None:
    """Emit the work on a range of shared nodes: sum their copies' forces and, if it `moves` them, take their step.

    `bounds` has the first shared node, the first damped one and the number of damped nodes. `copy_starts` says where
    each shared node's copies start. `damping` is [pass, parameter, node], and `damped` is that array of the state.
    """
    builder = task.builder
    vectors = Vectors(builder, integrand.precision, record_length(integrand.components), integrand.components)
    data = task.load_addresses()
    field = FieldEmitter(integrand, vectors, data)
    first_shared, first_damped, damped_count = vectors.integers(data["bounds"], 3)
    with vectors.between(task.start, task.stop) as node:
        first_copy, end_of_copies = vectors.integers(data["copy_starts"], 2, builder.sub(node, first_shared))
        momentum = cgutils.alloca_once_value(builder, vectors.load(data["q"], node).value)
        with vectors.between(first_copy, end_of_copies) as copy:
            vectors.store(vectors.load(momentum) + vectors.load(data["q"], copy), momentum)
            vectors.store(0.0, data["q"], copy)
        if not moves:
            vectors.store(vectors.load(momentum), data["q"], node)
            return
        index = builder.sub(node, first_damped)
        is_damped = builder.icmp_signed(">=", index, INT64(0))
        with builder.if_then(is_damped):
            _emit_damping(field, momentum, index, damped_count)
        q, slots = field.advance(node, vectors.load(momentum))
        with builder.if_then(is_damped):
            vectors.store(q, data["damped"], index)
        with vectors.between(first_copy, end_of_copies) as copy:
            for value, slot in zip(slots, field.gathered, strict=False):
                vectors.store(value, slot, copy)


def _emit_damping(field: FieldEmitter, momentum: Value, index: Value, count: Value) -> None:
    """Emit the passes of `Integrand.damp` on the `momentum` of the damped node number `index` of `count`."""
    integrand, vectors, builder = field.integrand, field.vectors, field.builder
    parameters = vectors.at(field.data["damping"], vectors.scalar, index)
    remembered = vectors.at(field.data["damped"], vectors.record, index)
    previous = vectors.split(vectors.load(remembered))
    per_pass = integrand.damping_parameters
    with ExitStack() as passes:
        for number in range(integrand.damping_passes):
            rows = (vectors.at(parameters, vectors.scalar, count, number * per_pass + n) for n in range(per_pass))
            values: list[Lanes] = [vectors.repeat(row, 0) for row in rows]
            first = builder.extract_element(values[0].value, INT64(0))
            passes.enter_context(builder.if_then(builder.fcmp_ordered("!=", first, vectors.scalar(0))))
            place = vectors.at(remembered, vectors.record, count, 1 + number)
            states = vectors.split(vectors.load(place)) if integrand.pml else []
            q = vectors.split(vectors.load(momentum))
            damped, new = integrand.damp(number, q, previous, values.__getitem__, states.__getitem__, field.constant)
            vectors.store(vectors.merge(damped), momentum)
            if len(new):
                vectors.store(vectors.merge(new), place)
