"""The products of the adjoint and forward fields that give the misfit's derivative for each coefficient.

A step is symmetric once the fluid's equation is multiplied by minus the second difference in time. So the adjoint field
is a run of the same kernels, driven at the receivers backwards in time. The misfit's derivative with respect to a force
is that run's u in a solid, and minus its acceleration in a fluid. The derivative with respect to a coefficient is the
sum, over the steps, of this times the force that a unit of the coefficient makes in the forward run. In a solid with
mass M, Stacey damping B and stiffness K,

δΦ = −Σ u†(N − n) · (δM ü(n) + δB u̇(n) + δK u(n)).

Forward step n pairs with adjoint step N − n. The LTS sub-stepping after it pairs with adjoint step N − n − 1. See
"Discrete adjoint" in docs/method.md.
"""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from sem.arrays import Array
from sem.backends.tapes import MOMENTUM, SPONGE, Correlation, Tapes, passes
from sem.discretization.problem import Problem
from sem.physics.sensitivity import GradientProduct, NodeProduct
from sem.physics.step_coefficients import StepCoefficients

Meaning = Literal["moduli", "mass", "damping", "dashpot mass"]
_DIFFERENCE = (-1,)
_SUM = (1,)


@dataclass(frozen=True, eq=False)
class Term:
    """One product of the two fields, on the named `field` of an LTS `level`, at the nodes or patches in `items`.

    Its sums over the steps, times `factor`, add to the derivative with respect to the coefficient that `means` names.
    For "mass" in a fluid, the first row is followed by one for each standard linear solid. The sums for "dashpot mass"
    must still be contracted with the dashpot's matrix.
    """

    means: Meaning
    level: int
    field: str
    slots: tuple[int, int]
    """The tape slots that it reads: that of the adjoint field, and that of the forward one."""
    factor: float
    product: NodeProduct | GradientProduct
    items: Array
    parameters: Array = dataclasses.field(default_factory=lambda: np.zeros(0))
    constants: Array = dataclasses.field(default_factory=lambda: np.zeros(1))


def list_terms(problem: Problem, level_coefficients: list[StepCoefficients]) -> list[Term]:
    """Return the terms of every field on every LTS level. `level_coefficients` has one entry for each level."""
    places = ((level, name) for level, grids in enumerate(problem.grids) for name in grids)
    terms = (term for place in places for term in _GridTerms(problem, *place, level_coefficients))
    return [term for term in terms if len(term.items)]


def slots_kept(problem: Problem, terms: list[Term], side: int) -> dict[tuple[int, str], tuple[int, ...]]:
    """Return the slots to tape for each (level, field): on `side` 0 for the adjoint run, and on 1 for the forward."""
    kept = {(level, name): set[int]() for level, grids in enumerate(problem.grids) for name in grids}
    for term in terms:
        kept[term.level, term.field].add(term.slots[side])
    return {place: tuple(sorted(slots)) for place, slots in kept.items()}


def make_correlation(
    problem: Problem, term: Term, level_coefficients: list[StepCoefficients], tapes: tuple[Tapes, Tapes]
) -> Correlation:
    """Return the scan that sums a term, with the pairs of passes to multiply within a step and their weights.

    The sub-stepping operator of a level calls the next finer one twice: on its input, and on the change that it then
    makes. The derivative of that product has no part with both changes. So an adjoint and a forward pass pair up unless
    both belong to the second call of some level. Each second call has scaled its field by the ratio of two levels'
    factors, which the weights undo.
    """
    level = term.level
    operator = problem.levels[term.level][term.field]
    pass_numbers = np.arange(passes(level))
    # Each bit of a pass's number is set if the pass belongs to the second call of one level.
    paired = np.argwhere((pass_numbers[:, None] & pass_numbers) == 0)
    scales = np.ones(len(pass_numbers))
    for above in range(1, level):
        bit = level - 1 - above
        in_second_call = ((pass_numbers >> bit) & 1) > 0
        scales[in_second_call] *= level_coefficients[above + 1].factor / level_coefficients[above].factor
    pairs = [
        [
            tape.frame(level, term.field, slot, number)
            for tape, slot, number in zip(tapes, term.slots, pair, strict=True)
        ]
        for pair in paired.tolist()
    ]
    on_patches = term.means == "moduli"
    layout = operator.integrand.layouts[operator.layouts[term.items[0]]] if on_patches else None
    shape = operator.numbering.ibool[:1].shape[1:] if on_patches else ()
    parameters = term.parameters.reshape(-1, len(term.items), *shape)
    return Correlation(
        term.product, layout, term.items, parameters, term.constants, np.array(pairs), 1 / scales[paired].prod(axis=1)
    )


class _GridTerms:
    """The terms of one field on one LTS level.

    Frames of `MOMENTUM` and `SPONGE` are increments of u, so each brings a division by the level's factor.
    """

    def __init__(self, problem: Problem, level: int, name: str, level_coefficients: list[StepCoefficients]) -> None:
        self._problem = problem
        self._level = level
        self._name = name
        self._grid = problem.grids[level][name]
        self._step_coefficients = level_coefficients[level]
        self._operator = operator = self._grid.operator
        self._is_potential = self._grid.physics.is_potential
        self._slot = MOMENTUM if self._is_potential else 0
        self._signs: tuple[int, ...] = _DIFFERENCE if self._is_potential and not level else ()
        self._factor = 1 / self._step_coefficients.factor if self._is_potential else -1.0
        """With the slot and the signs, this turns adjoint frames into minus the derivative for the force."""
        if level:  # both runs pass their velocity to the finer levels times level 1's factor
            self._factor *= (
                self._step_coefficients.factor * level_coefficients[0].factor / level_coefficients[1].factor ** 2
            )
        self._shift, self._stabiliser_pole, *self._remembered = operator.constants(self._step_coefficients)[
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
        return Term(means, self._level, self._name, (self._slot, right), self._factor * factor, product, nodes)

    def _on_increments(self, term: Term) -> Term:
        """Rewrite a term on differences of u where those are the solid's increments, which saves their frames."""
        if self._is_potential or self._level or self._is_sub_stepped:
            return term
        assert isinstance(term.product, NodeProduct)
        product = replace(term.product, right_signs=_DIFFERENCE)
        return replace(term, slots=(0, 0), factor=-term.factor, product=product)

    @cached_property
    def _is_sub_stepped(self) -> bool:
        """Whether LTS sub-stepping acts on this field."""
        return any(self._name in level for level in self._problem.levels[1:2])

    def _stiffness(self) -> Iterator[Term]:
        """Yield the terms of the moduli. The adjoint run's memory variables stand in for those of the forward run."""
        operator = self._operator
        layer = self._operator.layer
        families = 2 * operator.layouts + (layer.patches & 7 > 0)
        constants = np.array([self._step_coefficients.half_step, self._shift])
        for family in np.unique(families):
            patches = np.flatnonzero(families == family)
            bits = (layer.patches[patches] >> np.arange(operator.integrand.dimension * (family % 2))[:, None]) & 1
            blocks = (layer.patches[patches] >> 3) + np.cumsum(bits, axis=0) - bits
            damping = layer.damping[blocks * bits].swapaxes(2, 3) * (bits > 0)[..., None, None] if len(bits) else bits
            for slot in range(self._slot, self._slot + 1 + operator.integrand.memory.rank):
                what = self._factor, GradientProduct(self._signs), patches, damping, constants
                yield Term("moduli", self._level, self._name, (slot, 0), *what)

    def _inertia(self) -> Iterator[Term]:
        integrand = self._operator.integrand
        numbering = self._operator.numbering
        step_coefficients = self._step_coefficients
        plain = numbering.damped_start if integrand.pml else numbering.node_count
        relaxation_constants = self._remembered[: integrand.memory.weights]
        term = self._term(
            "mass", MOMENTUM, 1 / step_coefficients.factor, np.arange(plain), () if self._level else _DIFFERENCE
        )
        yield (
            term := replace(
                self._on_increments(term), constants=np.array([step_coefficients.half_step, *relaxation_constants])
            )
        )
        if integrand.pml:
            gains = self._problem.fields[self._problem.index(self._name)].damping(0.0)[:, 0]
            poles = [self._stabiliser_pole] * (integrand.components > 1) + [self._shift] * integrand.dimension
            constants = np.array([step_coefficients.half_step, *poles, *relaxation_constants])
            yield replace(term, items=np.arange(plain, numbering.node_count), parameters=gains, constants=constants)

    def _stacey(self) -> Term:
        wave_field = self._problem.fields[self._problem.index(self._name)]
        nodes = wave_field.node_count - wave_field.stacey.shape[2] + np.flatnonzero(wave_field.stacey[0, 0])
        factor = self._step_coefficients.half_step / self._step_coefficients.factor
        return self._on_increments(self._term("damping", MOMENTUM, factor, nodes, _SUM, outer=True))

    def _dashpots(self) -> Iterator[Term]:
        """Yield the dashpots' terms. On level 0 they act on the last increment, less what the sponge took from it."""
        nodes = self._grid.dashpots.nodes
        rate = self._step_coefficients.rate
        yield self._term("damping", 0, rate, nodes, () if self._level else _DIFFERENCE, outer=True)
        if self._operator.sponge:
            yield self._term("damping", SPONGE, -rate, nodes, outer=True)
            yield self._term("dashpot mass", SPONGE, rate / 2, nodes, outer=True)

    def _sponge(self) -> Iterator[Term]:
        """Yield the sponge's two mass terms: its damping matrix has the square root of the mass on each side."""
        damped_nodes = np.zeros(self._operator.numbering.node_count, bool)
        for lines in (lines for group in self._operator.sponge for lines in group):
            damped_nodes[lines.nodes] = True
        yield (term := self._term("mass", SPONGE, 0.5 / self._step_coefficients.factor, np.flatnonzero(damped_nodes)))
        yield replace(term, slots=(SPONGE, self._slot))
