"""Sound in a fluid, as a potential χ of the displacement: χ″/κ = ∇·(∇χ/ρ), with the pressure −χ″."""

from functools import partial

from sem.arrays import Array
from sem.equations.physics import Physics, Rule, Sample
from sem.model.attenuation import Losses
from sem.model.material_point import MaterialPoints
from sem.model.materials import Model
from sem.physics.attenuation import Memory, ViscoacousticMemory
from sem.physics.law import Law
from sem.physics.scalar import SCALAR


class Acoustic(Physics):
    name = "fluid"
    parameters = "vp", "density"
    dirichlet = "free"
    is_potential = True
    typical_size = 1e3  # its density

    @classmethod
    def cells_of(cls, model: Model) -> Array:
        return model.fluid

    @property
    def components(self) -> int:
        return 1

    def _memory(self, losses: Losses) -> Memory:
        return ViscoacousticMemory(len(losses.mechanisms.times))

    def law(self, anisotropic: bool) -> Law:
        return SCALAR

    def rule(self, anisotropic: bool, for_faces: bool = False) -> Rule:
        return partial(_coefficients, losses=None if for_faces else self.losses)

    def as_sample(self, values: list[Array], anisotropic: bool) -> Sample:
        compliance, *weights, inverse_density = values
        return Sample(compliance, [] if self.unrelaxed else weights, [inverse_density])


def _coefficients(local: MaterialPoints, losses: Losses | None) -> list[Array]:
    """Return the compliance 1/κ, its part for each standard linear solid, and the modulus 1/ρ."""
    vp, _, density = local.speeds
    compliance = 1 / (density * vp**2)
    return [*(losses.fluid(local, compliance) if losses else [compliance]), 1 / density]
