"""The solids or the fluids of a model, with their moduli and mass coefficient in the form that the laws take."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from sem.acquisition.band import Band
from sem.arrays import Array
from sem.model import stiffness
from sem.model.attenuation import Losses, lossless, plan_losses
from sem.model.material_point import Local
from sem.model.materials import Model
from sem.physics import anisotropic
from sem.physics.attenuation import LOSSLESS, Memory, Relaxation, ViscoacousticMemory
from sem.physics.elastic import ELASTIC
from sem.physics.law import Law
from sem.physics.scalar import SCALAR


class Sample(NamedTuple):
    """The coefficients of the wave equation in some cells, in SI units.

    Each array is [cell, GLL point], or [cell, 1] if it is constant within all these cells.
    """

    inertia: Array
    """This is the mass coefficient: a solid's density, or a fluid's unrelaxed compliance 1/κ."""
    weights: list[Array]
    """In a fluid, these are the parts of the compliance that each standard linear solid adds."""
    moduli: list[Array]
    """These are the law's moduli: first for u, and then for each memory variable that the elements read."""


@dataclass(frozen=True, eq=False)
class Medium:
    """All the solids of a model, or all its fluids. Each of the two has one field."""

    model: Model
    fluid: bool
    losses: Losses | None
    instant: bool = False
    """Whether the medium is taken as at the highest frequency, with unrelaxed moduli and no memory variables."""

    @property
    def name(self) -> str:
        return "fluid" if self.fluid else "solid"

    @property
    def components(self) -> int:
        return 1 if self.fluid else len(self.model.config.motion_axes)

    @property
    def memory(self) -> Memory:
        """The law by which a node and its memory variables are stepped."""
        if not self.losses or self.instant:
            return LOSSLESS
        count = len(self.losses.mechanisms.times)
        return ViscoacousticMemory(count) if self.fluid else Relaxation(count, self.losses.rank)

    def law(self, general: bool) -> Law:
        """Return the constitutive law. The `general` one serves any anisotropy."""
        if general:
            return anisotropic.anisotropic(self.components, self.model.mesh.dimension)
        return SCALAR if self.components == 1 else ELASTIC

    def sample(self, cells: Array, general: bool, picks: Array | None = None, *, for_faces: bool = False) -> Sample:
        """Return the coefficients in these cells. `picks` is as in `Model.gather`.

        A sample `for_faces` is lossless, and has the speeds that Stacey's condition assumes.
        """
        return self.as_sample(self.model.gather(cells, self.rule(general, for_faces), picks=picks), general)

    def rule(self, general: bool, for_faces: bool = False) -> Callable[[Local], list[Array]]:
        """Return the function that converts a material to the list of values that `as_sample` takes."""
        losses = None if for_faces else self.losses
        solid = _solid_at_face if for_faces and general else partial(_solid, general=general, losses=losses)
        return partial(_fluid, losses=losses) if self.fluid else solid

    def as_sample(self, values: list[Array], general: bool) -> Sample:
        """Sort the values that `rule` gives into a `Sample`."""
        inertia, *rest = values
        if self.instant:
            return Sample(inertia, [], rest[-1:] if self.fluid else rest[: self.law(general).moduli])
        return Sample(inertia, rest[:-1], rest[-1:]) if self.fluid else Sample(inertia, [], rest)

    def mean_stress(self, cells: Array) -> Array:
        """Return the coefficients that give a solid's mean stress from its gradients.

        The axes are [slot, component, direction, cell, GLL point or 1]. The slots are u, and then each memory variable
        that the elements read.
        """
        dimension = self.model.mesh.dimension
        values = np.array(np.broadcast_arrays(*self.model.gather(cells, self.mean_stress_rule)))
        return values.reshape(-1, dimension, dimension, *values.shape[1:])

    def mean_stress_rule(self, local: Local) -> list[Array]:
        """Return the coefficients of `mean_stress` for one material, with its first three axes flattened."""
        rows, normal_count, fractions = _split(local, self.losses)
        dimension = self.model.mesh.dimension
        indices = anisotropic.indices(dimension, dimension).ravel()
        return [bulk * rows[index] / normal_count for bulk, _ in fractions for index in indices]


def list_media(model: Model, band: Band) -> list[Medium]:
    """Return the media that the model has, the fluid first."""
    kinds = [fluid for fluid in (True, False) if (model.fluid == fluid).any()]
    return [Medium(model, fluid, plan_losses(model, fluid, band)) for fluid in kinds]


def _fluid(local: Local, losses: Losses | None) -> list[Array]:
    """Return the compliance 1/κ, its part for each standard linear solid, and the modulus 1/ρ."""
    vp, _, density = local.speeds
    compliance = 1 / (density * vp**2)
    return [*(losses.fluid(local, compliance) if losses else [compliance]), 1 / density]


def _solid(local: Local, general: bool, losses: Losses | None) -> list[Array]:
    """Return the density, and the law's moduli for u and for each memory variable that the elements read."""
    vp, vs, density = local.speeds
    relax = losses.solid if losses else lossless
    if not general:
        shear = density * vs**2
        if local.shape[0] == 1:
            return [density, *relax(local, None, shear)[1]]
        pairs = zip(*relax(local, density * vp**2 - 4 / 3 * shear, shear), strict=True)
        return [density, *(modulus for bulk, shear in pairs for modulus in (bulk - 2 / 3 * shear, shear))]
    tensor = local.tensor
    entries = anisotropic.entries(*local.shape)
    if not losses:
        return [density, *(tensor[at] for at in entries)]
    if local.shape[0] == 1:
        shear = density * vs**2
        return [density, *(tensor[at] * (part / shear) for part in relax(local, None, shear)[1] for at in entries)]
    # The part that pressure strains relaxes as the bulk modulus, and the rest as the shear modulus. Both are passive.
    rows, _, fractions = _split(local, losses)
    moduli = [density]
    for bulk, shear in fractions:
        extra = (bulk - shear) / (rows[0] + rows[1] + rows[2])
        moduli += [shear * tensor[i, j] + extra * rows[i] * rows[j] for i, j in entries]
    return moduli


def _solid_at_face(local: Local) -> list[Array]:
    """Return the density and the anisotropic law's moduli for Stacey's condition, from any `stacey_speeds`."""
    if not (speeds := local.material.stacey_speeds):
        return _solid(local, True, None)
    density = local.speeds[2]
    tensor = stiffness.turned(None, stiffness.transverse(None, np.array(speeds.vp), np.array(speeds.vs), density)[0])
    return [density, *(tensor[at] for at in anisotropic.entries(*local.shape))]


def _split(local: Local, losses: Losses | None) -> tuple[list[Array], int, list[tuple[Array, Array]]]:
    """Split a solid's stiffness into the parts that relax as the bulk modulus and as the shear modulus.

    Return the Voigt stress under a unit stretch along all axes, the number of normal stresses that are known (2 or 3),
    and pairs of fractions. These are the fractions of the two parts that act on u, and then on each memory variable.
    """
    tensor, (_, vs, density) = local.tensor, local.speeds
    rows = [tensor[row, 0] + tensor[row, 1] + tensor[row, 2] for row in range(6)]
    normal_count = 2 + bool(tensor[1, 1].any())
    shear = density * vs**2
    mean, in_plane = (
        (rows[0] + rows[1] + rows[2]) / normal_count**2,
        (3 - normal_count) / 3,
    )  # a plane's modulus is κ + μ/3
    parts = (losses.solid if losses else lossless)(local, mean - in_plane * shear, shear)
    return (
        rows,
        normal_count,
        [((bulk + in_plane * shear_part) / mean, shear_part / shear) for bulk, shear_part in zip(*parts, strict=True)],
    )
