"""Which products of the adjoint and the forward field give the misfit's derivative by each number of the operator.

With the fluid's equation times minus its second difference, a step is symmetric. So the adjoint field is a run of the
same kernels, driven at the receivers backwards in time. The derivative by a solid's force is that run's u, and by a
fluid's it is minus the run's acceleration. The derivative by any coefficient is the sum, over the steps, of this times
the force that a unit of the coefficient makes in the forward run.

Forward step n goes with adjoint step N - n. The smoothing after it goes with adjoint step N - n - 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from sem.arrays import Array
from sem.backends.tapes import MOMENTUM, SPONGE, Scan, Tapes, passes
from sem.discretization.problem import Problem
from sem.physics.sensitivity import NodeProduct, SlopeProduct
from sem.physics.step_coefficients import StepCoefficients

Meaning = Literal["moduli", "mass", "damping", "dashpot mass"]
_DIFFERENCE = (-1,)
_SUM = (1,)


@dataclass(frozen=True, eq=False)
class Term:
    """`factor` times the scan's sums adds to the derivative by what it `means`.

    The mass is followed by that of each of a fluid's mechanisms. A dashpot's still lacks the dashpot's matrix.
    """

    means: Meaning
    level: int
    index: int
    slots: tuple[int, int]
    """Of the adjoint field, and of the forward one."""
    factor: float
    product: NodeProduct | SlopeProduct
    items: Array
    parameters: Array = field(default_factory=lambda: np.zeros(0))
    constants: Array = field(default_factory=lambda: np.zeros(1))


def list_terms(problem: Problem, level_coefficients: list[StepCoefficients]) -> list[Term]:
    """`level_coefficients` are those of the levels."""
    places = ((level, index) for level, grids in enumerate(problem.grids) for index in range(len(grids)))
    terms = (term for place in places for term in _GridTerms(problem, *place, level_coefficients))
    return [term for term in terms if len(term.items)]


def slots_kept(problem: Problem, terms: list[Term], side: int) -> dict[tuple[int, int], tuple[int, ...]]:
    """Those of the adjoint run, or on side 1 of the forward one."""
    kept = {(level, index): set[int]() for level, grids in enumerate(problem.grids) for index in range(len(grids))}
    for term in terms:
        kept[term.level, term.index].add(term.slots[side])
    return {place: tuple(sorted(slots)) for place, slots in kept.items()}


def make_scan(
    problem: Problem, term: Term, level_coefficients: list[StepCoefficients], tapes: tuple[Tapes, Tapes]
) -> Scan:
    """A level smooths twice for each call from above: once what it was given, and once the change that this made.

    The derivative of that product has no part with both changes. So two passes pair up unless both belong to the second
    call of some level. Each second call has scaled its field by the ratio of two levels' factors.
    """
    level = term.level
    operator = problem.levels[term.level].operators[term.index]
    turns = np.arange(passes(level))
    both = np.argwhere(turns[:, None] & turns == 0)
    scales = np.ones(len(turns))
    for above in range(1, level):
        scales[turns >> level - 1 - above & 1 > 0] *= (
            level_coefficients[above + 1].factor / level_coefficients[above].factor
        )
    pairs = [
        [own.frame(level, term.index, slot, turn) for own, slot, turn in zip(tapes, term.slots, pair, strict=True)]
        for pair in both.tolist()
    ]
    on_patches = term.means == "moduli"
    kind = operator.integrand.kinds[operator.kinds[term.items[0]]] if on_patches else None
    shape = operator.numbering.ibool[:1].shape[1:] if on_patches else ()
    parameters = term.parameters.reshape(-1, len(term.items), *shape)
    return Scan(
        term.product, kind, term.items, parameters, term.constants, np.array(pairs), 1 / scales[both].prod(axis=1)
    )


class _GridTerms:
    """Frames of `MOMENTUM` and `SPONGE` are increments of u, so each brings a division by the level's factor."""

    def __init__(self, problem: Problem, level: int, index: int, level_coefficients: list[StepCoefficients]) -> None:
        self._problem = problem
        self._level = level
        self._index = index
        self._step_coefficients = level_coefficients[level]
        self._operator = operator = problem.levels[level].operators[index]
        self._slot = MOMENTUM if operator.fluid else 0
        self._signs: tuple[int, ...] = _DIFFERENCE if operator.fluid and not level else ()
        self._factor = 1 / self._step_coefficients.factor if operator.fluid else -1.0
        """With the slot and the signs, this makes minus the derivative by the force."""
        if level:  # both runs lent their velocity times level 1's factor
            self._factor *= (
                self._step_coefficients.factor * level_coefficients[0].factor / level_coefficients[1].factor ** 2
            )
        self._shift, self._guard_pole, *self._remembered = operator.constants(self._step_coefficients)[
            len(self._step_coefficients) :
        ]

    def __iter__(self) -> Iterator[Term]:
        yield from self._stiffness()
        yield from self._inertia()
        yield from self._dashpots()
        if not self._level:
            yield self._stacey()
            yield from self._sponge()

    def _term(
        self, means: Meaning, right: int, factor: float, nodes: Array, signs: tuple[int, ...] = (), outer: bool = False
    ) -> Term:
        product = NodeProduct(self._signs + signs, outer=outer)
        return Term(means, self._level, self._index, (self._slot, right), self._factor * factor, product, nodes)

    def _on_increments(self, term: Term) -> Term:
        """Where a solid's increments are plain differences of u, they need no frames of their own."""
        if self._operator.fluid or self._level or self._is_smoothed:
            return term
        assert isinstance(term.product, NodeProduct)
        product = replace(term.product, right_signs=_DIFFERENCE)
        return replace(term, slots=(0, 0), factor=-term.factor, product=product)

    @cached_property
    def _is_smoothed(self) -> bool:
        return any(link.parent == self._index for level in self._problem.levels[1:2] for link in level.links)

    def _stiffness(self) -> Iterator[Term]:
        """The adjoint run's own memory stands in for the forward one's."""
        operator = self._operator
        layer = self._operator.layer
        families = 2 * operator.kinds + (layer.patches & 7 > 0)
        constants = np.array([self._step_coefficients.half_step, self._shift])
        for family in np.unique(families):
            patches = np.flatnonzero(families == family)
            bits = (layer.patches[patches] >> np.arange(operator.integrand.dimension * (family % 2))[:, None]) & 1
            blocks = (layer.patches[patches] >> 3) + np.cumsum(bits, axis=0) - bits
            damping = layer.damping[blocks * bits].swapaxes(2, 3) * (bits > 0)[..., None, None] if len(bits) else bits
            for slot in range(self._slot, self._slot + 1 + operator.integrand.memory.rank):
                what = self._factor, SlopeProduct(self._signs), patches, damping, constants
                yield Term("moduli", self._level, self._index, (slot, 0), *what)

    def _inertia(self) -> Iterator[Term]:
        integrand = self._operator.integrand
        numbering = self._operator.numbering
        step_coefficients = self._step_coefficients
        plain = numbering.damped_start if integrand.pml else numbering.node_count
        shares = self._remembered[: integrand.memory.weights]
        term = self._term(
            "mass", MOMENTUM, 1 / step_coefficients.factor, np.arange(plain), () if self._level else _DIFFERENCE
        )
        yield (term := replace(self._on_increments(term), constants=np.array([step_coefficients.half_step, *shares])))
        if integrand.pml:
            gains = self._problem.fields[self._index].damping(0.0)[:, 0]
            poles = [self._guard_pole] * (integrand.components > 1) + [self._shift] * integrand.dimension
            constants = np.array([step_coefficients.half_step, *poles, *shares])
            yield replace(term, items=np.arange(plain, numbering.node_count), parameters=gains, constants=constants)

    def _stacey(self) -> Term:
        own = self._problem.fields[self._index]
        nodes = own.node_count - own.stacey.shape[2] + np.flatnonzero(own.stacey[0, 0])
        factor = self._step_coefficients.half_step / self._step_coefficients.factor
        return self._on_increments(self._term("damping", MOMENTUM, factor, nodes, _SUM, outer=True))

    def _dashpots(self) -> Iterator[Term]:
        """On level 0 they act on the last increment, less what friction has just taken from it."""
        nodes = self._operator.dashpots.nodes
        rate = self._step_coefficients.rate
        yield self._term("damping", 0, rate, nodes, () if self._level else _DIFFERENCE, outer=True)
        if self._operator.sponge:
            yield self._term("damping", SPONGE, -rate, nodes, outer=True)
            yield self._term("dashpot mass", SPONGE, rate / 2, nodes, outer=True)

    def _sponge(self) -> Iterator[Term]:
        """It has the root of the mass on each side."""
        damped_nodes = np.zeros(self._operator.numbering.node_count, bool)
        for lines in (lines for each in self._operator.sponge for lines in each):
            damped_nodes[lines.nodes] = True
        yield (term := self._term("mass", SPONGE, 0.5 / self._step_coefficients.factor, np.flatnonzero(damped_nodes)))
        yield replace(term, slots=(SPONGE, self._slot))
