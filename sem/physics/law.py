"""The interfaces of constitutive laws."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from sem.physics.functions import where
from sem.physics.pointwise import Pointwise, Shapes, evaluate, flatten, unflatten
from sem.physics.tensors import Matrix, Number, Vector, chunks


class Law(NamedTuple):
    """A linear constitutive law at one point."""

    moduli: int
    """The number of moduli that the law takes."""
    stress: Callable[[Matrix, Vector], Matrix]
    """Gives the stress from `gradient[component][direction]` and the moduli. It is linear in each of the two."""
    impedance: Callable[[Vector, Number, Vector], Matrix]
    """Gives the impedance matrix from the moduli, the density and a unit normal.

    That is the traction per unit velocity of the plane waves that leave along the normal.
    """


@dataclass(frozen=True, eq=False)
class NonlinearLaw:
    """A change to the stress of a linear law, which may be nonlinear and hold state, as a plastic return mapping does.

    The linear law alone sets the CFL limit, so this one may soften the material but must not stiffen it.
    """

    function: Pointwise
    """It gets these values of one GLL point in SI units, and assigns the new `stress` and states.

    - `at.gradient[component][direction]` is the displacement's gradient.
    - `at.stress[component][direction]` is the linear law's stress, attenuation included.
    - `at.moduli` are the linear law's unrelaxed moduli, such as λ and μ.
    - `at.time_step` is the time since the last call, in seconds.
    - Each parameter and state has its own name.
    """
    parameters: tuple[str, ...] = ()
    """The names of the material's further numbers, which `Physics.nonlinear_parameters` gives."""
    states: Shapes = field(default_factory=dict)
    """The values that each GLL point keeps from step to step. They start at zero, and checkpoints hold them."""

    def __post_init__(self) -> None:
        names = [*self.parameters, *self.states, "gradient", "stress", "moduli", "time_step"]
        if isinstance(self.parameters, str) or len(set(names)) < len(names):
            raise TypeError(f"a law needs a tuple of parameters, and a name for each value; it has {', '.join(names)}")

    def respond(
        self, gradient: Matrix, stress: Matrix, moduli: Vector, parameters: Vector, states: Vector, time_step: Number
    ) -> tuple[Matrix, Vector]:
        """Return the stress and the new states. Where `time_step` is zero, both stay as they were."""
        # Tuples cannot be changed in place, which would lose the values to go back to.
        given = {"gradient": tuple(map(tuple, gradient)), "stress": tuple(map(tuple, stress))}
        given |= {"moduli": tuple(moduli), "time_step": time_step}
        given |= dict(zip(self.parameters, parameters, strict=True)) | unflatten(self.states, states)
        shapes = {"stress": (len(stress), len(stress[0])), **self.states}
        results = evaluate(self.function, given, shapes)
        old, new = (
            [number for name, shape in shapes.items() for number in flatten(values[name], shape)]
            for values in (given, results)
        )
        chosen = [where(time_step > 0, *pair) for pair in zip(new, old, strict=True)]
        entries = len(stress) * len(stress[0])
        return chunks(chosen[:entries], len(stress[0])), chosen[entries:]
