"""Measure how well shaped the elements of a mesh are."""

from dataclasses import dataclass

import numpy as np

from sem.arrays import Array, in_pieces
from sem.diagnostics.overview import Element
from sem.mesh.mesh import Mesh
from sem.physics.tensors import determinant
from sem.space import geometry


@dataclass(frozen=True)
class QualityMeasure:
    """The worst and the median value of one measure over all elements."""

    worst: float
    median: float
    element: Element
    """This element has the worst value."""


@dataclass(frozen=True)
class Quality:
    """The measures of a mesh's quality. The lengths of edges are in m."""

    scaled_jacobian: QualityMeasure
    """This is the Jacobian determinant divided by the lengths of the matrix's columns, at an element's worst point.

    It is 1 for right angles, and 0 for a flat element.
    """
    aspect_ratio: QualityMeasure
    """This is the length of an element's longest edge divided by that of its shortest."""
    shortest_edge: QualityMeasure
    longest_edge: QualityMeasure

    def __str__(self) -> str:
        measures = (
            ("scaled Jacobian down to", self.scaled_jacobian, ""),
            ("aspect ratio up to", self.aspect_ratio, ""),
            ("shortest edge", self.shortest_edge, " m"),
            ("longest edge", self.longest_edge, " m"),
        )
        return "\n".join(
            f"{label} {measure.worst:.4g}{unit} (median {measure.median:.4g}{unit}) in {measure.element}"
            for label, measure, unit in measures
        )


def assess_quality(mesh: Mesh, degree: int) -> Quality:
    sampled = 1 if mesh.order == 1 else degree  # a straight element is judged at its corners

    def measure(piece: slice) -> Array:
        directions = [tangent / np.linalg.norm(tangent, axis=0) for tangent in geometry.tangents(mesh, piece, sampled)]
        edges = geometry.edge_lengths(mesh, piece)
        return np.array([determinant(directions).min(axis=1), edges.min(axis=1), edges.max(axis=1)])

    def summarise(values: Array, worst: np.integer) -> QualityMeasure:
        return QualityMeasure(float(values[worst]), float(np.median(values)), Element.of(mesh, int(worst)))

    size = geometry.POINTS_PER_PIECE // (sampled + 1) ** mesh.dimension
    jacobians, shortest, longest = np.concatenate(in_pieces(measure, len(mesh.cells), size), axis=1)
    ratios = longest / shortest
    return Quality(
        summarise(jacobians, jacobians.argmin()),
        summarise(ratios, ratios.argmax()),
        summarise(shortest, shortest.argmin()),
        summarise(longest, longest.argmax()),
    )
