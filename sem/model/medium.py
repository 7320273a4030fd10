"""The solids of a model, or its fluids: their moduli and inertia in the form that the physics takes."""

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
    """Each array is [cell, grid point], or [cell, 1] where it is constant in all these cells."""

    inertia: Array
    """A solid's density, or a fluid's instantaneous compliance."""
    weights: list[Array]
    """The compliance of each of a fluid's mechanisms."""
    moduli: list[Array]
    """Those of the law, for u and then for each part of the memory that elements read."""


@dataclass(frozen=True, eq=False)
class Medium:
    model: Model
    fluid: bool
    losses: Losses | None
    instant: bool = False
    """Whether it is taken as at the highest frequency, where it has no memory."""

    @property
    def name(self) -> str:
        return "fluid" if self.fluid else "solid"

    @property
    def components(self) -> int:
        return 1 if self.fluid else len(self.model.config.motion_axes)

    @property
    def memory(self) -> Memory:
        if not self.losses or self.instant:
            return LOSSLESS
        count = len(self.losses.mechanisms.times)
        return ViscoacousticMemory(count) if self.fluid else Relaxation(count, self.losses.rank)

    def law(self, general: bool) -> Law:
        """The `general` one serves any anisotropy."""
        if general:
            return anisotropic.anisotropic(self.components, self.model.mesh.dimension)
        return SCALAR if self.components == 1 else ELASTIC

    def sample(self, cells: Array, general: bool, picks: Array | None = None, *, for_faces: bool = False) -> Sample:
        """`picks` is as in `Model.gather`. A sample `for_faces` is lossless, with the speeds that they assume."""
        return self.as_sample(self.model.gather(cells, self.rule(general, for_faces), picks=picks), general)

    def rule(self, general: bool, for_faces: bool = False) -> Callable[[Local], list[Array]]:
        """From a material to what `as_sample` takes."""
        losses = None if for_faces else self.losses
        solid = _solid_at_face if for_faces and general else partial(_solid, general=general, losses=losses)
        return partial(_fluid, losses=losses) if self.fluid else solid

    def as_sample(self, values: list[Array], general: bool) -> Sample:
        inertia, *rest = values
        if self.instant:
            return Sample(inertia, [], rest[-1:] if self.fluid else rest[: self.law(general).moduli])
        return Sample(inertia, rest[:-1], rest[-1:]) if self.fluid else Sample(inertia, [], rest)

    def mean_stress(self, cells: Array) -> Array:
        """[slot, component, direction, cell, grid point or 1]: from a solid's gradients to its mean stress."""
        dimension = self.model.mesh.dimension
        values = np.array(np.broadcast_arrays(*self.model.gather(cells, self.mean_stress_rule)))
        return values.reshape(-1, dimension, dimension, *values.shape[1:])

    def mean_stress_rule(self, local: Local) -> list[Array]:
        rows, normals, shares = _split(local, self.losses)
        dimension = self.model.mesh.dimension
        indices = anisotropic.indices(dimension, dimension).ravel()
        return [bulk * rows[index] / normals for bulk, _ in shares for index in indices]


def list_media(model: Model, band: Band) -> list[Medium]:
    """Those that the model has, the fluid first."""
    kinds = [fluid for fluid in (True, False) if (model.fluid == fluid).any()]
    return [Medium(model, fluid, plan_losses(model, fluid, band)) for fluid in kinds]


def _fluid(local: Local, losses: Losses | None) -> list[Array]:
    vp, _, density = local.speeds
    compliance = 1 / (density * vp**2)
    return [*(losses.fluid(local, compliance) if losses else [compliance]), 1 / density]


def _solid(local: Local, general: bool, losses: Losses | None) -> list[Array]:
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
    rows, _, shares = _split(local, losses)
    moduli = [density]
    for bulk, shear in shares:
        extra = (bulk - shear) / (rows[0] + rows[1] + rows[2])
        moduli += [shear * tensor[i, j] + extra * rows[i] * rows[j] for i, j in entries]
    return moduli


def _solid_at_face(local: Local) -> list[Array]:
    if not (speeds := local.material.stacey_speeds):
        return _solid(local, True, None)
    density = local.speeds[2]
    tensor = stiffness.turned(None, stiffness.transverse(None, np.array(speeds.vp), np.array(speeds.vs), density)[0])
    return [density, *(tensor[at] for at in anisotropic.entries(*local.shape))]


def _split(local: Local, losses: Losses | None) -> tuple[list[Array], int, list[tuple[Array, Array]]]:
    """The stress under an equal stretch along the axes, and how many axes are known.

    Last, for u and each part of the memory, the shares of the bulk and the shear modulus that act on it.
    """
    tensor, (_, vs, density) = local.tensor, local.speeds
    rows = [tensor[row, 0] + tensor[row, 1] + tensor[row, 2] for row in range(6)]
    normals = 2 + bool(tensor[1, 1].any())
    shear = density * vs**2
    mean, in_plane = (rows[0] + rows[1] + rows[2]) / normals**2, (3 - normals) / 3  # a plane's modulus is κ + μ/3
    parts = (losses.solid if losses else lossless)(local, mean - in_plane * shear, shear)
    return rows, normals, [((bulk + in_plane * own) / mean, own / shear) for bulk, own in zip(*parts, strict=True)]
