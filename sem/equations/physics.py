"""What the rest of the solver knows of a wave equation."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from sem.acquisition.band import Band
from sem.arrays import Array
from sem.config.schema import Material
from sem.errors import InputError
from sem.model.attenuation import Losses, plan_losses
from sem.model.material_point import MaterialPoints
from sem.model.materials import Model
from sem.physics.attenuation import LOSSLESS, Memory
from sem.physics.law import Law, NonlinearLaw
from sem.physics.node_operation import NodeOperation

Rule = Callable[[MaterialPoints], list[Array]]
"""A function from a material at some points to the coefficients there."""


class Sample(NamedTuple):
    """The coefficients of the wave equation in some cells, in SI units.

    Each array is [cell, GLL point], or [cell, 1] if it is constant within all these cells.
    """

    mass_coefficient: Array
    """This is a solid's density, or a fluid's unrelaxed compliance 1/κ."""
    weights: list[Array]
    """In a fluid, these are the parts of the compliance that each standard linear solid adds."""
    moduli: list[Array]
    """These are the law's moduli: first for u, and then for each memory variable that the elements read."""


@dataclass(frozen=True, eq=False)
class Physics(ABC):
    """One wave equation, on those cells of a model that obey it. A run has one field for each.

    A subclass of `Elastic` or `Acoustic` can change the laws, and add a nonlinear law or operations on nodes.
    """

    model: Model
    losses: Losses | None
    """The fit of its attenuation, if it has any."""
    unrelaxed: bool = False
    """Whether it is taken as at the highest frequency, with no memory variables, as the finer time levels take it."""

    name: ClassVar[str]
    """The name of its field, in checkpoints and in `Nodes`."""
    parameters: ClassVar[tuple[str, ...]]
    """The properties of a material that a gradient is taken for."""
    dirichlet: ClassVar[str]
    """The boundary condition that holds u at zero."""
    is_potential: ClassVar[bool] = False
    """Whether u is a potential χ of the displacement ∇χ/ρ, and not the displacement itself.

    The mass matrix then holds the strain energy, and the stiffness matrix the kinetic energy.
    """
    typical_size: ClassVar[float] = 1.0
    """About how much larger u is than the displacement, in the kernels' units."""
    nonlinear_law: ClassVar[NonlinearLaw | None] = None

    @classmethod
    def on(cls, model: Model, band: Band) -> Self:
        """Return the equation on a model, with its attenuation fitted over the frequency band."""
        return cls(model, plan_losses(model, cls.is_potential, band))

    @classmethod
    def is_linear(cls) -> bool:
        """Return whether twice the source is known to give twice the motion. A node operation need not."""
        return cls.nonlinear_law is None and cls.node_operations is Physics.node_operations

    @classmethod
    @abstractmethod
    def cells_of(cls, model: Model) -> Array:
        """Return a mask of the cells that obey this equation."""

    @cached_property
    def cells(self) -> Array:
        return self.cells_of(self.model)

    @property
    @abstractmethod
    def components(self) -> int:
        """The number of components of u."""

    @property
    def memory(self) -> Memory:
        """The law by which a node and its memory variables are stepped."""
        return self._memory(self.losses) if self.losses and not self.unrelaxed else LOSSLESS

    @abstractmethod
    def _memory(self, losses: Losses) -> Memory: ...

    @abstractmethod
    def law(self, anisotropic: bool) -> Law:
        """Return the linear law of a patch, which is `anisotropic` if any of its elements is."""

    @abstractmethod
    def rule(self, anisotropic: bool, for_faces: bool = False) -> Rule:
        """Return the function that gives the values of a `Sample` in their order, for that law.

        The values `for_faces` are lossless, and have the speeds that Stacey's condition assumes.
        """

    @abstractmethod
    def as_sample(self, values: list[Array], anisotropic: bool) -> Sample:
        """Sort the values that `rule` gives into a `Sample`."""

    def sample(self, cells: Array, anisotropic: bool, picks: Array | None = None, *, for_faces: bool = False) -> Sample:
        """Return the coefficients in these cells. `picks` is as in `Model.gather`."""
        return self.as_sample(self.model.gather(cells, self.rule(anisotropic, for_faces), picks=picks), anisotropic)

    def is_nonlinear(self, material: Material) -> bool:
        """Return whether the `nonlinear_law` acts in this material. Only elements in which it does pay for it."""
        return True

    def nonlinear_parameters(self, local: MaterialPoints) -> Mapping[str, Array | float]:
        """Return the parameters of the `nonlinear_law` in SI units, for a material in which it acts."""
        return {}

    @cached_property
    def nonlinear_cells(self) -> Array:
        """A mask of the cells in which the nonlinear law may act."""
        if not self.nonlinear_law or self.unrelaxed:
            return np.zeros_like(self.cells)
        by_material = list(map(self.is_nonlinear, self.model.config.materials))
        return self.cells & np.array([*by_material, any(by_material)])[self.model.owners]

    def nonlinear_rule(self, local: MaterialPoints) -> list[Array]:
        """Return one where the nonlinear law acts and zero elsewhere, followed by its parameters."""
        assert self.nonlinear_law
        if not self.is_nonlinear(local.material):
            return [np.zeros((1, 1))] * (1 + len(self.nonlinear_law.parameters))
        given = self.nonlinear_parameters(local)
        for name in self.nonlinear_law.parameters:
            if not np.isfinite(given.get(name, np.nan)).all():
                raise InputError(f"{type(self).__name__}.nonlinear_parameters must give finite values of {name!r}")
        return [np.atleast_2d(value) for value in (1.0, *(given[name] for name in self.nonlinear_law.parameters))]

    def node_operations(self, length: float) -> Sequence[NodeOperation]:
        """Return what else acts on nodes in this field's step. The kernels' unit of length is `length` metres.

        Items that name the same nodes become one, whose parameters are their sums, as in any finite-element assembly.
        """
        return ()
