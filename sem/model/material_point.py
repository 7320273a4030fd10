"""The speeds, stiffness and Q of one material at a set of points."""

from collections.abc import Mapping
from functools import cached_property, reduce

import numpy as np

from sem.arrays import Array
from sem.config.medium import LOWEST_Q, QUALITIES
from sem.config.schema import Config, LinearProfile, Strengths
from sem.mesh.mesh import format_position
from sem.model import stiffness
from sem.physics import anisotropic

PROPERTIES = ("vp", "vs", "density")


class MaterialPoints:
    """The material number `index` of a configuration, evaluated at some points.

    `places` is [direction, row, column], in metres, or None for a constant material. `found` holds what the material's
    velocity model gives there. All values are in SI units, and broadcast against [row, column]. Asking for a value that
    no material can have is refused.
    """

    def __init__(self, config: Config, index: int, places: Array | None, found: Mapping[str, Array]) -> None:
        self.config = config
        self.index = index
        self.material = config.materials[index]
        self._places = places
        self._found = found
        self.shape = len(config.motion_axes), config.dimension
        """This is the shape of the displacement gradient: the numbers of components and of directions."""

    @property
    def unaveraged(self) -> "MaterialPoints":
        """The true material at the points, if these hold an effective medium."""
        return self

    def has(self, key: str) -> bool:
        """Whether the material or its velocity model gives this property."""
        return key in self._found or getattr(self.material, key) is not None

    def perturbed(self, key: str, fraction: float) -> tuple["MaterialPoints", "MaterialPoints", Array]:
        """Return the material with vp, vs or density raised and lowered by that `fraction`, and the difference.

        These serve for a central difference, and their values are not checked. A property that the material lacks
        changes nothing.
        """
        if not self.has(key) or (key == "vs" and self.material.fluid):
            return self, self, np.ones((1, 1))
        given = {name: value for name, value in zip(PROPERTIES, self.speeds, strict=True) if self.has(name)}
        change = fraction * given[key]
        both = ({**self._found, **given, key: value} for value in (given[key] + change, given[key] - change))
        above, below = (_UncheckedPoints(self.config, self.index, self._places, properties) for properties in both)
        return above, below, change + change

    @cached_property
    def speeds(self) -> list[Array]:
        """The values of vp, vs and density. A given stiffness yields its vertical speeds; SH waves may lack a vp."""
        material = self.material
        vp, vs, density = map(self._value, PROPERTIES)
        if material.stiffness:
            self.require(density > 0, "the density is {}; it must be positive", density)
            squares = material.stiffness.c33, material.stiffness.c44 if self.shape[0] == 1 else material.stiffness.c55
            return [*(np.sqrt(max(square, 0) / density) for square in squares), density]
        good = (density > 0) & (vp > 0 if material.fluid else vs > 0)
        if self.has("vp"):
            good = good & (vp > (1 if material.thomsen else np.sqrt(4 / 3)) * vs)
        cause = "it gives vp {}, vs {} and density {}; all must be positive, and vp above √(4/3) vs"
        self.require(good, cause, vp, vs, density)
        return [vp, vs, density]

    @cached_property
    def tensor(self) -> dict[tuple[int, int], Array]:
        """Voigt's matrix of a solid at the reference frequency, in Pa, by row and column."""
        material, (vp, vs, density) = self.material, self.speeds
        if material.stiffness:
            return {at: np.full((1, 1), value) for at, value in np.ndenumerate(stiffness.given(material.stiffness))}
        constants, positive_definite = stiffness.transverse(
            material.thomsen, vp if self.has("vp") else None, vs, density
        )
        self.require(
            positive_definite,
            "with vp {} and vs {}, these give a stiffness that is not positive definite",
            vp,
            vs,
            key="thomsen",
        )
        return stiffness.rotated(material.thomsen, constants)

    def loss(self, key: str) -> Array | Strengths:
        """Return 1/Q for the quality factor `key`, zero if that is absent, or its given anelastic coefficients."""
        given = getattr(self.material, key)
        if not self.has(key) or isinstance(given, Strengths):
            return given or np.zeros((1, 1))
        quality = self._value(key)
        self.require(quality >= LOWEST_Q, f"Q is {{}}; it must be at least {LOWEST_Q:g}", quality, key=key)
        return 1 / quality

    def extreme_losses(self) -> list[Array]:
        """Return the lowest and the highest 1/Q of any kind at each point. Without a Q, these are inf and -inf."""
        losses = [loss for key in filter(self.has, QUALITIES) if not isinstance(loss := self.loss(key), Strengths)]
        if not losses:
            return [np.full((1, 1), np.inf), np.full((1, 1), -np.inf)]
        return [reduce(np.minimum, losses), reduce(np.maximum, losses)]

    def slowest_loss(self) -> Array:
        """Return 1/Q of the slowest wave at each point, which is zero where no Q is given."""
        keys = ("qkappa", "qp") if self.material.fluid else ("qmu", "qs")
        losses = [loss for key in keys if not isinstance(loss := self.loss(key), Strengths)]
        return reduce(np.maximum, losses, np.zeros((1, 1)))

    def waves(self) -> list[Array]:
        """Return what decides the size of elements: the `extreme_speeds` and the `slowest_loss`."""
        return [*self.extreme_speeds(), self.slowest_loss()]

    def extreme_speeds(self) -> list[Array]:
        """Return the slowest and the fastest phase speed at each point, of any wave in any direction."""
        vp, vs, _ = self.speeds
        if not self.material.anisotropic:
            return [vp if self.material.fluid else vs, vs if self.shape[0] == 1 else vp]
        ratios, *bounds = zip(
            *((ratio, squares.min(), squares.max()) for ratio, _, squares, _ in self._plane_waves), strict=True
        )
        return [vs * np.sqrt(np.interp(self._ratio, ratios, bound)) for bound in bounds]

    def skew(self) -> list[Array]:
        """Return the sine of the widest angle between a wave's group velocity and its wave vector."""
        if not self.material.anisotropic:
            return [np.zeros((1, 1))]
        least_squared_cosine = 1.0
        for _, moduli, squares, motions in self._plane_waves:
            gradient = [[motion * normal[:, None] for normal in self._normals] for motion in motions.swapaxes(0, 1)]
            flows = np.einsum("cdnw,ncw->dnw", np.array(anisotropic.stress(gradient, moduli)), motions)
            least_squared_cosine = min(least_squared_cosine, (squares**2 / (flows**2).sum(axis=0)).min())
        return [np.full((1, 1), np.sqrt(1 - least_squared_cosine))]

    @cached_property
    def _normals(self) -> Array:
        """A fixed random set of unit wave vectors, as [direction, normal]."""
        normals = np.random.default_rng(0).normal(size=(self.shape[1], 500))
        return normals / np.linalg.norm(normals, axis=0)

    @cached_property
    def _ratio(self) -> Array:
        """The ratio (vp / vs)², on which alone the pattern of speeds over the directions depends."""
        vp, vs, density = self.speeds
        return np.broadcast_to((vp / vs) ** 2, np.broadcast_shapes(vp.shape, vs.shape, density.shape))

    @cached_property
    def _plane_waves(self) -> list[tuple[float, list[float], Array, Array]]:
        """The plane waves along `_normals`, at the points with the lowest and the highest `_ratio`.

        Each entry holds that ratio, the moduli over ρ vs², the squared phase speeds over vs² [normal, wave], and the
        polarisations [normal, component, wave].
        """
        ratio, (_, vs, density) = self._ratio, self.speeds
        tensor = [self.tensor[at] for at in anisotropic.entries(*self.shape)]
        waves = []
        for place in dict.fromkeys([ratio.argmin(), ratio.argmax()]):
            speed, mass, *constants = (np.broadcast_to(v, ratio.shape).flat[place] for v in (vs, density, *tensor))
            moduli = [constant / (mass * speed**2) for constant in constants]
            squares, motions = np.linalg.eigh(anisotropic.christoffel(moduli, self._normals, self.shape[0]))
            waves.append((ratio.flat[place], moduli, squares, motions))
        return waves

    def require(self, good: Array, cause: str, *values: Array, key: str | None = None) -> None:
        """Refuse the first place that is not `good`, with the `values` there put into `cause`."""
        if good.all():
            return
        shape = good.shape if self._places is None else self._places.shape[1:]
        at = tuple(np.argwhere(~np.broadcast_to(good, shape))[0])
        where = [f"in region {self.material.region!r}"] if self.material.region else []
        if self._places is not None and (good.size > 1 or self._found):
            where.append(f"at {format_position(self._places[:, *at])}")
        cause = cause.format(*(f"{np.broadcast_to(value, shape)[at]:.6g}" for value in values))
        if self.material.model and (key is None or key in self._found):
            where = [f"{self.material.model.label}:", *where]
            key = "model"
        raise self.config.error(("materials", self.index, *filter(None, [key])), " ".join([*where, cause]))

    def _value(self, key: str) -> Array:
        """Return a property from the velocity model, or else from its constant or linear profile, or else zero."""
        if key in self._found:
            return self._found[key]
        given = getattr(self.material, key) or 0.0
        if not isinstance(given, LinearProfile):
            return np.full((1, 1), given)
        assert self._places is not None
        result = np.full((1, 1), given.value)
        for slope, coordinate, zero in zip(given.gradient, self._places, given.origin or (0.0,) * 3, strict=False):
            if slope:
                result = (result - slope * zero) + slope * coordinate
        return result


class _UncheckedPoints(MaterialPoints):
    """A material whose values are never refused, since a perturbation may take them just past a limit."""

    @cached_property
    def speeds(self) -> list[Array]:
        return super().speeds if self.material.stiffness else list(map(self._value, PROPERTIES))

    def require(self, good: Array, cause: str, *values: Array, key: str | None = None) -> None:
        pass
