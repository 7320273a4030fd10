"""Trace the laws into CUDA C, by running them on numbers whose arithmetic writes statements."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

from sem.backends.node_kernel import NodeKernel
from sem.backends.tapes import Correlation
from sem.physics.functions import Condition, Traced
from sem.physics.pointwise import Pointwise, Shapes, count_numbers, evaluate, flatten, unflatten
from sem.physics.tensors import Number, Vector
from sem.space.hanging_nodes import to_half
from sem.space.integrand import Integrand, Reader

_INLINE = "__device__ __forceinline__ void"


class CudaNumber(Traced):
    """A traced number. Each operation on it appends one C statement to `lines`."""

    def __init__(self, lines: list[str], expression: str) -> None:
        self.lines = lines
        self.name = f"v{len(lines)}"
        lines.append(f"const real {self.name} = {expression};")

    def emit(self, operator: str, left: Number, right: Number) -> "CudaNumber":
        first, second = spell(left), spell(right)
        return CudaNumber(
            self.lines, f"divide({first}, {second})" if operator == "/" else f"{first} {operator} {second}"
        )

    def call(self, function: str) -> "CudaNumber":
        return CudaNumber(self.lines, f"{function}({self.name})")

    def select(self, condition: Condition, if_true: Number, if_false: Number) -> "CudaNumber":
        test = f"{spell(condition.left)} {condition.operator} {spell(condition.right)}"
        return CudaNumber(self.lines, f"{test} ? {spell(if_true)} : {spell(if_false)}")


def spell(value: Number) -> str:
    """Return the C expression for a traced number or a constant."""
    return value.name if isinstance(value, CudaNumber) else f"real({float(value)!r})"


Read = Callable[[str], CudaNumber]


def _body(compute: Callable[[Read], dict[str, Any]]) -> str:
    """Return a C block that assigns each value of `compute` to the C expression that is its key."""
    lines: list[str] = []
    results = compute(lambda expression: CudaNumber(lines, expression))
    return "\n  ".join(["{", *lines, *(f"{target} = {spell(value)};" for target, value in results.items())]) + "\n}\n"


def _array(read: Read, name: str, stride: str = "1") -> Reader:
    return lambda n: read(f"{name}[{n} * {stride}]")


def node_text(integrand: Integrand) -> str:
    """Return the C++ function that advances one node by a time step."""

    def compute(read: Read) -> dict[str, Any]:
        readers = (_array(read, name) for name in ("memory", "weights", "constants"))
        u, q, memory = integrand.advance(read("u"), read("q"), read("inverse_mass"), *readers)
        return {"u": u, "q": q} | {f"memory[{n}]": value for n, value in enumerate(memory)}

    return (
        f"{_INLINE} advance_node(real& u, real& q, real inverse_mass, real* memory, const real* weights,\n"
        f"    const real* constants) {_body(compute)}"
    )


def _chooser(name: str, parameters: str, compute: Callable[[int, Read], dict[str, Any]], count: int) -> str:
    """Return a C++ function whose first argument picks one of `count` bodies. The compiler drops the others."""
    branches = "".join(f"if (which == {n}) {_body(partial(compute, n))}" for n in range(count))
    return f"{_INLINE} {name}(const int which,\n    {parameters}) {{\n{branches}}}\n"


def damping_text(integrand: Integrand) -> str:
    """Return the C++ function that takes a damped node's momentum through one pass."""

    def compute(index: int, read: Read) -> dict[str, Any]:
        q, previous = ([read(f"{name}[{c}]") for c in range(integrand.components)] for name in ("q", "previous"))
        readers = (_array(read, name) for name in ("parameters", "states", "constants"))
        damped, states = integrand.damp(index, q, previous, *readers)
        results = {f"q[{c}]": value for c, value in enumerate(damped)}
        return results | {f"states[{c}]": value for c, value in enumerate(states)}

    parameters = "real* q, const real* previous, const real* parameters, real* states, const real* constants"
    return _chooser("damp_node", parameters, compute, integrand.damping_passes)


@cache
def operation_text(kernel: NodeKernel) -> tuple[str, list[int]]:
    """Return the C++ function that does a node operation on one item's values, and the rows that it changes."""
    written = list[int]()

    def compute(read: Read) -> dict[str, Any]:
        results = kernel.evaluate(_array(read, "values"), _array(read, "constants"))
        written.extend(results)
        return {f"values[{row}]": value for row, value in results.items()}

    return f"{_INLINE} operate(real* values, const real* constants) {_body(compute)}", written


def pointwise_text(function: Pointwise, given: Shapes, writable: Shapes) -> str:
    """Return a text that changes whenever a function's arithmetic does, or the names and shapes of its values."""
    shapes = {**given, **writable}

    def compute(read: Read) -> dict[str, Any]:
        values = unflatten(shapes, [read(f"values[{n}]") for n in range(count_numbers(shapes))])
        results = evaluate(function, values, writable)
        return {
            f"{name}[{n}]": number
            for name, shape in writable.items()
            for n, number in enumerate(flatten(results[name], shape))
        }

    return _body(compute)


def hanging_text(integrand: Integrand) -> str:
    """Return the C++ functions that interpolate along a line with hanging nodes. They are empty if none hang."""
    points = range(integrand.size)

    def compute(transposed: bool, read: Read) -> dict[str, Any]:
        line = to_half([read(f"line[{n}]") for n in points], read("half"), transposed) if integrand.hanging else []
        return {f"line[{n}]": value for n, value in enumerate(line)}

    return "".join(
        f"{_INLINE} {name}(real* line, real half) {_body(partial(compute, transposed))}"
        for name, transposed in (("to_half", False), ("to_half_transposed", True))
    )


def integrand_text(integrand: Integrand) -> str:
    """Return the integrand as the C++ functions that patches.cu calls. The text also keys the cache of CPU code."""
    points, axes = range(integrand.size), range(integrand.dimension)

    def line_function(name: str, operation: Callable[[Vector], Vector]) -> str:
        def compute(read: Read) -> dict[str, Any]:
            return {f"line[{n}]": value for n, value in enumerate(operation([read(f"line[{n}]") for n in points]))}

        return f"{_INLINE} {name}(real* line) {_body(compute)}"

    def flux(index: int, read: Read) -> dict[str, Any]:
        derivatives = [[read(f"derivatives[{row}][{axis}]") for axis in axes] for row in range(integrand.inputs)]
        stored = (_array(read, "uniform"), _array(read, "pointwise"))
        place = [read(f"place[{axis}]") for axis in axes]
        carried = _array(read, "states", "LAYER_STRIDE"), _array(read, "constants")
        fluxes, states = integrand.flux(integrand.layouts[index], derivatives, *stored, place, read("weight"), *carried)
        results = {f"derivatives[{row}][{axis}]": line[axis] for row, line in enumerate(fluxes) for axis in axes}
        return results | {f"states[{n} * LAYER_STRIDE]": new for n, new in enumerate(states)}

    def filtered(law: Callable[..., Any], places: list[tuple[int, int]], read: Read) -> dict[str, Any]:
        names = [f"derivatives[{row}][{axis}]" for row, axis in places]
        stored = _array(read, "states", "LAYER_STRIDE"), _array(read, "constants")
        values, states = law(list(map(read, names)), read("damping"), *stored)
        return dict(zip(names, values, strict=True)) | {f"states[{n} * LAYER_STRIDE]": new for n, new in states.items()}

    def before(axis: int, read: Read) -> dict[str, Any]:
        return filtered(integrand.before_flux, [(row, axis) for row in range(integrand.inputs)], read)

    def after(axis: int, read: Read) -> dict[str, Any]:
        return filtered(integrand.after_flux, integrand.across(axis), read)

    outward = len(axes) if integrand.pml else 0
    shared = "real (*derivatives)[DIMENSION], real* states, const real* constants"
    stored = "const real* uniform, const real* pointwise, const real* place, real weight"
    return (
        line_function("differentiate", integrand.differentiate)
        + line_function("differentiate_transposed", integrand.differentiate_transposed)
        + _chooser("turn_into_flux", f"{shared}, {stored}", flux, len(integrand.layouts))
        + _chooser("before_flux", f"{shared}, real damping", before, outward)
        + _chooser("after_flux", f"{shared}, real damping", after, outward)
        + node_text(integrand)
        + hanging_text(integrand)
    )


class CorrelationText(NamedTuple):
    """A traced correlation, with the numbers of its sums and of its filter states."""

    text: str
    """The C++ function `correlate`. The text also keys the cache of CPU code."""
    sums: int
    filters: int


def correlation_text(integrand: Integrand, correlation: Correlation) -> CorrelationText:
    counts = list[int]()

    def compute(read: Read) -> dict[str, Any]:
        values = range(integrand.components * (integrand.dimension if correlation.layout else 1))
        left, right = ([read(f"{side}[{n}]") for n in values] for side in ("left", "right"))
        place = [read(f"place[{axis}]") for axis in range(integrand.dimension)]
        stored = _array(read, "uniform"), _array(read, "pointwise"), place, read("weight")
        readers = (_array(read, name) for name in ("filters", "parameters", "constants"))
        terms, states = correlation.evaluate(integrand, left, right, stored, *readers)
        counts.extend(map(len, (terms, states)))
        return {f"terms[{n}]": term for n, term in enumerate(terms)} | {
            f"filters[{n}]": state for n, state in enumerate(states)
        }

    inputs = "left", "right", "uniform", "pointwise", "place", "parameters", "constants"
    arguments = "".join(f"const real* {name}, " for name in inputs)
    return CorrelationText(
        f"{_INLINE} correlate({arguments}real weight, real* terms, real* filters) {_body(compute)}", *counts
    )
