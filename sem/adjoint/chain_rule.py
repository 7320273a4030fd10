"""The chain rule from the sums of field products to the derivatives with respect to the model, in batches of cells."""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sem.adjoint.accumulator import CoefficientDerivatives, ModelDerivatives, differentiate
from sem.adjoint.nodal import NodalDerivatives
from sem.adjoint.terms import Term
from sem.arrays import Array, in_pieces
from sem.discretization.problem import Problem
from sem.discretization.stacey import Faces
from sem.machine import free_memory
from sem.mesh.basis import tensor_weights
from sem.model.material_point import MaterialPoints
from sem.space import geometry

AHEAD_FRACTION = 0.2
"""The fraction of the host's free memory for coefficient derivatives that are computed while the device steps."""


@dataclass(eq=False)
class _CellBatch:
    """The two factors of the chain rule for some cells or faces. Each is computed when it is needed."""

    find_derivatives: Callable[[], CoefficientDerivatives]
    by_numbers: Callable[[], tuple[list[Array], list[float]]]
    """Returns the misfit's derivatives with respect to the coefficients and their factors, for `Totals.add`."""
    group: int
    """Batches of one group have no cell in common, unless the group is -1."""
    derivatives: CoefficientDerivatives | None = None


class ChainRule:
    """Turns derivatives with respect to moduli, masses and damping into those for vp, vs and density."""

    def __init__(self, problem: Problem, terms: list[Term]) -> None:
        self._problem = problem
        self._nodal = {field.physics.name: NodalDerivatives(field) for field in problem.fields}
        self._closed = False
        self._sums = dict[Term, Array]()
        self._scale = 0.0
        families = dict[tuple[int, str, int], list[Term]]()
        for term in terms:
            if term.means == "moduli":
                families.setdefault((term.level, term.field, int(term.items[0])), []).append(term)
        self._pieces = [piece for slots in families.values() for piece in self._of_cells(slots)]
        self._pieces += [piece for nodal in self._nodal.values() for piece in self._of_faces(nodal)]
        self._room = AHEAD_FRACTION * free_memory() / problem.ranks.local_size
        self._worker: threading.Thread | None = None

    def work_ahead(self) -> None:
        """Start differentiating the material rules in a background thread, which runs at most until `close`."""
        if not self._worker:
            self._worker = threading.Thread(target=in_pieces, args=(self._work_ahead, len(self._pieces), 1))
            self._worker.start()

    def close(self) -> None:
        self._closed = True
        if self._worker:
            self._worker.join()

    def finish(self, totals: ModelDerivatives, step: float, sums: dict[Term, Array], scale: float) -> None:
        """Add the derivatives to `totals`. Each term's `sums` are multiplied by `scale`, and `step` is in seconds."""
        self._sums, self._scale = sums, scale
        for term in (term for term in sums if term.means != "moduli"):
            nodes = term.items
            for finer in self._problem.levels[term.level : 0 : -1]:
                nodes = np.where(nodes < 0, -1, np.asarray(finer[term.field].parent_nodes)[nodes])
            self._nodal[term.field].add(term, nodes, sums[term], scale * term.factor)
        for nodal in self._nodal.values():
            nodal.finish(step / self._problem.length)
        self.close()

        def add(pieces: list[_CellBatch], at: slice) -> None:
            (piece,) = pieces[at]
            totals.add(piece.derivatives or self._derivatives(piece), *piece.by_numbers(), alone=piece.group >= 0)

        for group in sorted({piece.group for piece in self._pieces}):
            pieces = [piece for piece in self._pieces if piece.group == group]
            in_pieces(partial(add, pieces), len(pieces), 1)
        self._pieces = []  # they refer back to self, so only a garbage collection would free their memory

    def _work_ahead(self, at: slice) -> None:
        if self._closed or self._room <= 0:
            return
        (piece,) = self._pieces[at]
        with suppress(Exception):  # it is then tried again in `finish`, where an error reaches the caller
            piece.derivatives = self._derivatives(piece)
            self._room -= sum(entry.nbytes for entry in piece.derivatives.entries.values())

    def _derivatives(self, piece: _CellBatch) -> CoefficientDerivatives:
        derivatives = piece.find_derivatives()
        precision = self._problem.domain.model.config.solver.precision
        return replace(
            derivatives,
            entries={key: entry.astype(precision, copy=False) for key, entry in derivatives.entries.items()},
        )

    def _of_faces(self, nodal: NodalDerivatives) -> Iterator[_CellBatch]:
        """Yield the batches for the damping of a field's Stacey faces."""
        field = nodal.field
        cells, faces = nodal.field.stacey_faces
        body = self._problem.layer.body
        physics = field.physics
        first = field.node_count - field.stacey.shape[2]

        def find_derivatives(at: slice) -> CoefficientDerivatives:
            batch = Faces(body, physics, cells[at], faces[at])

            def entries(values: list[Array]) -> list[Array]:
                return [entry for row in batch.damping(physics.as_sample(values, batch.anisotropic)) for entry in row]

            return differentiate(
                physics, batch.origins, physics.rule(batch.anisotropic, for_faces=True), batch.picks, entries
            )

        def by_numbers(at: slice) -> tuple[list[Array], list[float]]:
            rows = nodal.damping.reshape(physics.components**2, -1)[:, field.face_nodes(cells[at], faces[at]) - first]
            rows = field.along_faces(cells[at], faces[at], rows, transposed=False)
            return list(rows), [field.length ** (1 - field.mesh.dimension)] * len(rows)

        for at in _slices(len(cells), (field.degree + 1) ** field.mesh.dimension):
            yield _CellBatch(partial(find_derivatives, at), partial(by_numbers, at), -1)

    def _of_cells(self, slots: list[Term]) -> Iterator[_CellBatch]:
        """Yield the batches for one family of patches, which has one term in `slots` for each slot of the tape.

        They cover the moduli, and on level 0 also the masses. A finer LTS level has no masses of its own.
        """
        level = slots[0].level
        name = slots[0].field
        patches = slots[0].items
        body = self._problem.layer.body
        grid = self._problem.grids[level][name]
        physics = grid.physics
        operator = grid.operator
        degree = grid.degree
        masses = self._nodal[name].masses[: 0 if level else None]
        members = operator.patches.members
        anisotropic = bool(physics.model.anisotropic[body.origins[members[patches[0]]]].any())
        weights = tensor_weights(degree, body.mesh.dimension) / grid.length**body.mesh.dimension

        def rule(local: MaterialPoints) -> list[Array]:
            mass_coefficient, relaxing, moduli = physics.as_sample(physics.rule(anisotropic)(local), anisotropic)
            return moduli if level else [mass_coefficient, *relaxing, *moduli]

        def find_derivatives(at: slice) -> CoefficientDerivatives:
            cells = members[patches[at]].ravel()
            padding = operator.patches.padding[patches[at]].ravel()
            derivatives = differentiate(physics, body.origins[cells], rule, body.picks(cells, degree))
            volumes = geometry.jacobians(body.mesh, cells, degree) * weights if len(masses) else None
            for key, entry in derivatives.entries.items():
                derivatives.entries[key] = entry * volumes if key[1] < len(masses) else entry
                derivatives.entries[key][padding] = 0
            return derivatives

        def by_numbers(at: slice) -> tuple[list[Array], list[float]]:
            nodes = operator.numbering.ibool[patches[at]].reshape(-1, len(weights))
            rows = [(grid.to_points(members[patches[at]].ravel(), row.take(nodes)), 1.0) for row in masses]
            rows += [
                (row[at].reshape(nodes.shape), self._scale * term.factor) for term in slots for row in self._sums[term]
            ]
            return [values for values, _ in rows], [factor for _, factor in rows]

        for at in _slices(len(patches), members.shape[1] * len(weights)):
            added = members[patches[at]].max() >= len(physics.model.owners)
            yield _CellBatch(partial(find_derivatives, at), partial(by_numbers, at), -1 if added else level)


def _slices(count: int, points_each: int) -> list[slice]:
    size = max(1, geometry.POINTS_PER_PIECE // points_each)
    return [slice(start, start + size) for start in range(0, count, size)]
