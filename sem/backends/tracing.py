"""Numbers whose arithmetic emits code instead of values."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from sem.physics.tensors import Matrix, Number, Vector
from sem.space.integrand import Integrand


def _is(value: Number, constant: float) -> bool:
    return isinstance(value, float | int) and value == constant


class Traced(ABC):
    """Folds away zeros and ones, which compilers may not do, and leaves the rest to `emit`."""

    @abstractmethod
    def emit(self, operator: str, left: Number, right: Number) -> "Traced":
        """The result of `+`, `-`, `*` or `/`. One side may be a float."""

    def __add__(self, other: Number) -> Number:
        return self if _is(other, 0) else self.emit("+", self, other)

    def __sub__(self, other: Number) -> Number:
        return self if _is(other, 0) else self.emit("-", self, other)

    def __rsub__(self, other: Number) -> Number:
        return -self if _is(other, 0) else self.emit("-", other, self)

    def __mul__(self, other: Number) -> Number:
        return 0.0 if _is(other, 0) else self if _is(other, 1) else self.emit("*", self, other)

    def __truediv__(self, other: Number) -> Number:
        return self.emit("/", self, other)

    def __rtruediv__(self, other: Number) -> Number:
        return self.emit("/", other, self)

    def __neg__(self) -> Number:
        return self.emit("*", self, -1.0)

    __radd__, __rmul__ = __add__, __mul__


class Text(Traced):
    """Appends C statements to `lines`."""

    def __init__(self, lines: list[str], expression: str) -> None:
        self.lines, self.name = lines, f"v{len(lines)}"
        lines.append(f"const real {self.name} = {expression};")

    def emit(self, operator: str, left: Number, right: Number) -> "Text":
        first, second = spell(left), spell(right)
        return Text(self.lines, f"divide({first}, {second})" if operator == "/" else f"{first} {operator} {second}")


def spell(value: Number) -> str:
    return value.name if isinstance(value, Text) else f"real({float(value)!r})"


def integrand_text(integrand: Integrand) -> str:
    """The integrand as the C++ functions that the CUDA skeleton calls. It also identifies CPU code in the cache."""

    def body(target: str, compute: Callable[[Callable[[str], Text]], dict[str, Any]]) -> str:
        lines: list[str] = []
        results = compute(lambda expression: Text(lines, expression))
        return "\n  ".join(["{", *lines, *(f"{target}{at} = {spell(value)};" for at, value in results.items())]) + "\n}"

    def line_function(name: str, operation: Callable[[Vector], Vector]) -> str:
        def compute(read: Callable[[str], Text]) -> dict[str, Any]:
            return {f"[{n}]": value for n, value in enumerate(operation([read(f"line[{n}]") for n in points]))}

        return f"__device__ __forceinline__ void {name}(real* line) {body('line', compute)}\n"

    def flux_branch(index: int) -> str:
        def compute(read: Callable[[str], Text]) -> dict[str, Any]:
            slopes = [[read(f"slopes[{c}][{axis}]") for axis in axes] for c in range(integrand.components)]
            fluxes: Matrix = integrand.flux(
                integrand.kinds[index],
                slopes,
                lambda n: read(f"uniform[{n}]"),
                lambda n: read(f"pointwise[{n}]"),
                [read(f"place[{axis}]") for axis in axes],
                read("weight"),
            )
            return {f"[{c}][{axis}]": row[axis] for c, row in enumerate(fluxes) for axis in axes}

        return f"if constexpr (KIND == {index}) {body('slopes', compute)}\n"

    points, axes = range(integrand.size), range(integrand.dimension)
    return (
        line_function("differentiate", integrand.differentiate)
        + line_function("contract", integrand.contract)
        + "template <int KIND> __device__ __forceinline__ void turn_into_flux(real (*slopes)[DIMENSION],\n"
        + "    const real* uniform, const real* pointwise, const real* place, real weight) {\n"
        + "".join(map(flux_branch, range(len(integrand.kinds))))
        + "}\n"
    )
