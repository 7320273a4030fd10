"""Small vectors and matrices as lists. Their entries may be floats, arrays, or numbers that emit code."""

from collections.abc import Sequence
from typing import Any

from sem.arrays import Array

Number = Any
Vector = Sequence[Number] | Array
Matrix = Sequence[Vector] | Array


def total(terms: Vector) -> Number:
    """Return the sum of one or more terms. Unlike `sum`, it does not start by adding a zero."""
    return sum(terms[1:], terms[0])


def dot(first: Vector, second: Vector) -> Number:
    return total([a * b for a, b in zip(first, second, strict=True)])


def chunks(values: Vector, size: int) -> list[Vector]:
    """Split the values into consecutive groups of `size`."""
    return [values[start : start + size] for start in range(0, len(values), size)]


def transpose(matrix: Matrix) -> Matrix:
    return list(zip(*matrix, strict=True))


def cross(a: Vector, b: Vector) -> Vector:
    return [a[n - 2] * b[n - 1] - a[n - 1] * b[n - 2] for n in range(3)]


def cofactors(rows: Matrix) -> Matrix:
    """Return the matrix of cofactors, which is the determinant times the transposed inverse."""
    if len(rows) == 1:
        return [[rows[0][0] ** 0]]
    if len(rows) == 2:
        return [[rows[1][1], -rows[1][0]], [-rows[0][1], rows[0][0]]]
    return [cross(rows[n - 2], rows[n - 1]) for n in range(3)]


def determinant(rows: Matrix) -> Number:
    return dot(rows[0], cofactors(rows)[0] if len(rows) < 3 else cross(rows[1], rows[2]))
