"""The functions that a law may call beside `+ - * /`. They take floats, arrays, and the numbers that emit code.

A law is traced once for all GLL points, so it cannot branch on a value. It chooses with `where` instead, as in
`where(stress > limit, limit, stress)`. Both alternatives are always evaluated.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from sem.physics.tensors import Number


def _refuse_branch(*_: object) -> NoReturn:
    raise TypeError(
        "a law cannot branch on a value or test it for equality, since it is traced once for all points; "
        "use where, minimum or maximum from sem.physics.functions"
    )


def _is(value: Number, constant: float) -> bool:
    return isinstance(value, float | int) and value == constant


@dataclass(frozen=True, eq=False)
class Condition:
    """A comparison of two numbers, of which one at least is traced. Only `where` can use it."""

    operator: str
    left: Number
    right: Number

    __bool__ = _refuse_branch


class Traced(ABC):
    """A number whose arithmetic emits code. It folds away zeros and ones, which compilers may not do."""

    @abstractmethod
    def emit(self, operator: str, left: Number, right: Number) -> "Traced":
        """Emit `+`, `-`, `*` or `/`, and return the result. One side may be a float."""

    @abstractmethod
    def call(self, function: str) -> "Traced":
        """Emit the `sqrt`, `exp` or `log` of this number, and return the result."""

    @abstractmethod
    def select(self, condition: Condition, if_true: Number, if_false: Number) -> "Traced":
        """Emit the choice between two numbers, by a condition in which this number takes part."""

    def __add__(self, other: Number) -> Number:
        return self if _is(other, 0) else self.emit("+", self, other)

    def __sub__(self, other: Number) -> Number:
        return self if _is(other, 0) else self.emit("-", self, other)

    def __rsub__(self, other: Number) -> Number:
        return -self if _is(other, 0) else self.emit("-", other, self)

    def __mul__(self, other: Number) -> Number:
        if _is(other, 0):
            return 0.0
        return self if _is(other, 1) else self.emit("*", self, other)

    def __truediv__(self, other: Number) -> Number:
        return self.emit("/", self, other)

    def __rtruediv__(self, other: Number) -> Number:
        return self.emit("/", other, self)

    def __neg__(self) -> Number:
        return self.emit("*", self, -1.0)

    def __pos__(self) -> Number:
        return self

    def __pow__(self, power: Number) -> Number:
        if isinstance(power, int) and power > 0:
            return math.prod([self] * power)
        return exp(power * log(self))

    def __float__(self) -> NoReturn:
        raise TypeError("a traced value has no number yet; use sqrt, exp and log from sem.physics.functions")

    def __abs__(self) -> Number:
        return maximum(self, -self)

    def __lt__(self, other: Number) -> Condition:
        return Condition("<", self, other)

    def __le__(self, other: Number) -> Condition:
        return Condition("<=", self, other)

    def __gt__(self, other: Number) -> Condition:
        return Condition(">", self, other)

    def __ge__(self, other: Number) -> Condition:
        return Condition(">=", self, other)

    __radd__, __rmul__ = __add__, __mul__
    __bool__ = __eq__ = __ne__ = _refuse_branch
    __hash__ = object.__hash__
    # NumPy's scalars then leave their arithmetic to this class, and its functions refuse it.
    __array_ufunc__ = None


def sqrt(value: Number) -> Number:
    return value.call("sqrt") if isinstance(value, Traced) else np.sqrt(value)


def exp(value: Number) -> Number:
    return value.call("exp") if isinstance(value, Traced) else np.exp(value)


def log(value: Number) -> Number:
    """Return the natural logarithm."""
    return value.call("log") if isinstance(value, Traced) else np.log(value)


def where(condition: Any, if_true: Number, if_false: Number) -> Number:
    """Return `if_true` where a comparison such as `a < b` holds, and `if_false` elsewhere."""
    if isinstance(condition, Condition):
        return condition.left.select(condition, if_true, if_false)
    if np.ndim(condition) == 0:  # tracing has folded both sides to constants
        return if_true if condition else if_false
    return np.where(condition, if_true, if_false)


def minimum(first: Number, second: Number) -> Number:
    return where(second < first, second, first)


def maximum(first: Number, second: Number) -> Number:
    return where(second > first, second, first)
