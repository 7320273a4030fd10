"""One material at some places."""

from functools import cached_property

import numpy as np

from sem.arrays import Array
from sem.config.medium import LOWEST_Q
from sem.config.schema import Config, Gradient, Strengths
from sem.mesh.mesh import format_position
from sem.model import stiffness
from sem.physics import anisotropic


class Local:
    """`places` is [direction, row, column], or None for a constant material. Values broadcast against [row, column].

    Asking for a value that no material can have is refused.
    """

    def __init__(self, config: Config, index: int, places: Array | None) -> None:
        self.config, self.index, self.material, self._places = config, index, config.materials[index], places
        self.shape = len(config.motion_axes), config.dimension

    @cached_property
    def speeds(self) -> list[Array]:
        """vp, vs and density. A stiffness gives its vertical speeds, and SH waves may lack a vp."""
        material = self.material
        vp, vs, density = (self._value(value or 0.0) for value in (material.vp, material.vs, material.density))
        if material.stiffness:
            self.require(density > 0, "the density is {}; it must be positive", density)
            squares = material.stiffness.c33, material.stiffness.c44 if self.shape[0] == 1 else material.stiffness.c55
            return [*(np.sqrt(max(square, 0) / density) for square in squares), density]
        good = (density > 0) & (vp > 0 if material.fluid else vs > 0)
        if material.vp is not None:
            good = good & (vp > (1 if material.thomsen else np.sqrt(4 / 3)) * vs)
        cause = "it gives vp {}, vs {} and density {}; all must be positive, and vp above √(4/3) vs"
        self.require(good, cause, vp, vs, density)
        return [vp, vs, density]

    @cached_property
    def tensor(self) -> dict[tuple[int, int], Array]:
        """Voigt's matrix of a solid, at the reference frequency."""
        material, (vp, vs, density) = self.material, self.speeds
        if material.stiffness:
            return {at: np.full((1, 1), value) for at, value in np.ndenumerate(stiffness.given(material.stiffness))}
        constants, sound = stiffness.transverse(material.thomsen, vp if material.vp else None, vs, density)
        self.require(
            sound, "with vp {} and vs {}, these give a stiffness that is not positive definite", vp, vs, key="thomsen"
        )
        return stiffness.turned(material.thomsen, constants)

    def loss(self, key: str) -> Array | Strengths:
        """1/Q, or the given strengths."""
        given = getattr(self.material, key)
        if given is None or isinstance(given, Strengths):
            return given or np.zeros((1, 1))
        quality = self._value(given)
        self.require(quality >= LOWEST_Q, f"Q is {{}}; it must be at least {LOWEST_Q:g}", quality, key=key)
        return 1 / quality

    def extreme_speeds(self) -> list[Array]:
        """The slowest and the fastest wave, in any direction."""
        vp, vs, density = self.speeds
        if not self.material.anisotropic:
            return [vp if self.material.fluid else vs, vs if self.shape[0] == 1 else vp]
        squares = self._plane_waves[1] / density.flat[0]
        return [vs * np.sqrt(square) / vs.flat[0] for square in (squares.min(), squares.max())]

    def skew(self) -> list[Array]:
        """The sine of the widest angle between a wave's energy flow and its normal."""
        if not self.material.anisotropic:
            return [np.zeros((1, 1))]
        moduli, squares, motions = self._plane_waves
        gradient = [[motion * direction[:, None] for direction in self._normals] for motion in motions.swapaxes(0, 1)]
        flows = np.einsum("cdnw,ncw->dnw", np.array(anisotropic.stress(gradient, moduli)), motions)
        return [np.full((1, 1), np.sqrt(max(0, 1 - (squares**2 / (flows**2).sum(axis=0)).min())))]

    @cached_property
    def _normals(self) -> Array:
        normals = np.random.default_rng(0).normal(size=(self.shape[1], 500))
        return normals / np.linalg.norm(normals, axis=0)

    @cached_property
    def _plane_waves(self) -> tuple[list[float], Array, Array]:
        """The moduli, density times the squared speeds [normal, wave], and the motions [normal, component, wave].

        The pattern of directions hardly changes within a few thousand elements, so one place stands for all.
        """
        moduli = [self.tensor[at].flat[0] for at in anisotropic.entries(*self.shape)]
        return moduli, *np.linalg.eigh(anisotropic.christoffel(moduli, self._normals, self.shape[0]))

    def require(self, good: Array, cause: str, *values: Array, key: str | None = None) -> None:
        """Refuse the first place that is not `good`, with the `values` there put into `cause`."""
        if good.all():
            return
        shape = good.shape if self._places is None else self._places.shape[1:]
        at = tuple(np.argwhere(~np.broadcast_to(good, shape))[0])
        where = [f"in region {self.material.region!r}"] * bool(self.material.region)
        if self._places is not None and good.size > 1:
            where.append(f"at {format_position(self._places[:, *at])}")
        cause = cause.format(*(f"{np.broadcast_to(value, shape)[at]:.6g}" for value in values))
        raise self.config.error(("materials", self.index, *filter(None, [key])), " ".join([*where, cause]))

    def _value(self, given: float | Gradient) -> Array:
        if not isinstance(given, Gradient):
            return np.full((1, 1), given)
        assert self._places is not None
        result = np.full((1, 1), given.value)
        for slope, coordinate, zero in zip(given.gradient, self._places, given.origin or (0.0,) * 3, strict=False):
            if slope:
                result = (result - slope * zero) + slope * coordinate
        return result
