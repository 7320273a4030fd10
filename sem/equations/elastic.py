"""Waves in a solid: ρ u″ = ∇·σ for the displacement u, in 3-D, in plane strain, or as SH waves."""

from functools import partial

import numpy as np

from sem.arrays import Array
from sem.equations.physics import Physics, Rule, Sample
from sem.model import stiffness
from sem.model.attenuation import Losses, lossless
from sem.model.material_point import MaterialPoints
from sem.model.materials import Model
from sem.physics.anisotropic import anisotropic_law, entries, indices
from sem.physics.attenuation import Memory, Relaxation
from sem.physics.elastic import ELASTIC
from sem.physics.law import Law
from sem.physics.scalar import SCALAR


class Elastic(Physics):
    name = "solid"
    parameters = "vp", "vs", "density"
    dirichlet = "rigid"

    @classmethod
    def cells_of(cls, model: Model) -> Array:
        return ~model.fluid

    @property
    def components(self) -> int:
        return len(self.model.config.motion_axes)

    def _memory(self, losses: Losses) -> Memory:
        return Relaxation(len(losses.mechanisms.times), losses.rank)

    def law(self, anisotropic: bool) -> Law:
        if anisotropic:
            return anisotropic_law(self.components, self.model.mesh.dimension)
        return SCALAR if self.components == 1 else ELASTIC

    def rule(self, anisotropic: bool, for_faces: bool = False) -> Rule:
        if for_faces and anisotropic:
            return _anisotropic_at_face
        return partial(_anisotropic if anisotropic else _isotropic, losses=None if for_faces else self.losses)

    def as_sample(self, values: list[Array], anisotropic: bool) -> Sample:
        density, *moduli = values
        return Sample(density, [], moduli[: self.law(anisotropic).moduli] if self.unrelaxed else moduli)

    @classmethod
    def has_pressure(cls) -> bool:
        """Return whether `mean_stress` holds. It knows the standard laws, unless a subclass gives its own rule."""
        standard = cls.law is Elastic.law and cls.rule is Elastic.rule
        return not cls.nonlinear_law and (standard or cls.mean_stress_rule is not Elastic.mean_stress_rule)

    def mean_stress(self, cells: Array) -> Array:
        """Return the coefficients that give a solid's mean stress from its gradients.

        The axes are [slot, component, direction, cell, GLL point or 1]. The slots are u, and then each memory variable
        that the elements read.
        """
        dimension = self.model.mesh.dimension
        values = np.array(np.broadcast_arrays(*self.model.gather(cells, self.mean_stress_rule)))
        return values.reshape(-1, dimension, dimension, *values.shape[1:])

    def mean_stress_rule(self, local: MaterialPoints) -> list[Array]:
        """Return the coefficients of `mean_stress` for one material, with its first three axes flattened."""
        rows, normal_count, fractions = _split(local, self.losses)
        dimension = self.model.mesh.dimension
        voigt = indices(dimension, dimension).ravel()
        return [bulk * rows[index] / normal_count for bulk, _ in fractions for index in voigt]


def _isotropic(local: MaterialPoints, losses: Losses | None) -> list[Array]:
    """Return the density, and λ and μ (or μ alone) for u and for each memory variable that the elements read."""
    vp, vs, density = local.speeds
    relax = losses.solid if losses else lossless
    shear = density * vs**2
    if local.shape[0] == 1:
        return [density, *relax(local, None, shear)[1]]
    pairs = zip(*relax(local, density * vp**2 - 4 / 3 * shear, shear), strict=True)
    return [density, *(modulus for bulk, shear in pairs for modulus in (bulk - 2 / 3 * shear, shear))]


def _anisotropic(local: MaterialPoints, losses: Losses | None) -> list[Array]:
    """Return the density, and the entries of Voigt's matrix for u and for each memory variable that is read."""
    _, vs, density = local.speeds
    tensor = local.tensor
    places = entries(*local.shape)
    if not losses:
        return [density, *(tensor[at] for at in places)]
    if local.shape[0] == 1:
        shear = density * vs**2
        parts = losses.solid(local, None, shear)[1]
        return [density, *(tensor[at] * (part / shear) for part in parts for at in places)]
    # The part that pressure strains relaxes as the bulk modulus, and the rest as the shear modulus. Both are passive.
    rows, _, fractions = _split(local, losses)
    moduli = [density]
    for bulk, shear in fractions:
        extra = (bulk - shear) / (rows[0] + rows[1] + rows[2])
        moduli += [shear * tensor[i, j] + extra * rows[i] * rows[j] for i, j in places]
    return moduli


def _anisotropic_at_face(local: MaterialPoints) -> list[Array]:
    """Return the density and the anisotropic law's moduli for Stacey's condition, from any `stacey_speeds`."""
    if not (speeds := local.material.stacey_speeds):
        return _anisotropic(local, None)
    density = local.speeds[2]
    tensor = stiffness.rotated(None, stiffness.transverse(None, np.array(speeds.vp), np.array(speeds.vs), density)[0])
    return [density, *(tensor[at] for at in entries(*local.shape))]


def _under_stretch(local: MaterialPoints) -> list[Array]:
    """Return the Voigt stress under a unit stretch along all axes."""
    return [local.tensor[row, 0] + local.tensor[row, 1] + local.tensor[row, 2] for row in range(6)]


def _split(local: MaterialPoints, losses: Losses | None) -> tuple[list[Array], int, list[tuple[Array, Array]]]:
    """Split a solid's stiffness into the parts that relax as the bulk modulus and as the shear modulus.

    Return the Voigt stress under a unit stretch along all axes, the number of normal stresses that are known (2 or 3),
    and pairs of fractions. These are the fractions of the two parts that act on u, and then on each memory variable.
    """
    normal_count = 2 + bool(local.tensor[1, 1].any())
    in_plane = (3 - normal_count) / 3  # a plane's modulus is κ + μ/3
    # Qp and Qs suit the true vp and vs. With those of an effective medium, they might create energy.
    true = local.unaveraged
    _, vs, density = true.speeds
    shear = density * vs**2
    mean = sum(_under_stretch(true)[:3], np.zeros(())) / normal_count**2
    parts = (losses.solid if losses else lossless)(true, mean - in_plane * shear, shear)
    return (
        _under_stretch(local),
        normal_count,
        [((bulk + in_plane * shear_part) / mean, shear_part / shear) for bulk, shear_part in zip(*parts, strict=True)],
    )
