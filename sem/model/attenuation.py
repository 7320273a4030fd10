"""Convert Q and the moduli at the reference frequency to unrelaxed moduli and the parts of them that relax.

A "loss" is 1/Q, "strengths" are anelastic coefficients, and "instantaneous" means unrelaxed.
"""

from dataclasses import dataclass

import numpy as np

from sem.acquisition.band import Band
from sem.arrays import Array, in_pieces
from sem.config.schema import Strengths
from sem.model.material_point import MaterialPoints
from sem.model.materials import Model
from sem.model.mechanisms import Mechanisms, fit_mechanisms

Parts = tuple[list[Array], list[Array]]
"""These are the bulk and the shear modulus: first for u, and then for each memory variable that the elements read."""
ROUNDING = 1e-3
"""Qp may exceed the value that makes Qκ infinite by this fraction."""


def lossless(local: MaterialPoints, bulk: Array | None, shear: Array) -> Parts:
    """Return the moduli of a solid without attenuation, in the form that `Losses.solid` gives."""
    return [] if bulk is None else [bulk], [shear]


@dataclass(frozen=True)
class _Relaxing:
    """How one modulus or compliance relaxes."""

    strengths: Array
    """These are the anelastic coefficients, as [standard linear solid, row, column]."""
    real: Array
    """This is its real part at the anchor frequency, over its unrelaxed value."""
    loss: Array
    """This is 1/Q at the anchor frequency."""
    drift: Array
    """A constant Q changes it by this factor from the reference frequency to the anchor (Kjartansson, 1979)."""

    def instantaneous(self, real_part: Array) -> Array:
        """Return the unrelaxed value, from the real part at the reference frequency."""
        return real_part * (self.drift / self.real)


@dataclass(frozen=True)
class Fit:
    """A report of how well the standard linear solids meet the lowest and the highest Q, or the given strengths.

    Frequencies are in Hz, and times in seconds.
    """

    band: list[float]
    reference_frequency: float
    relaxation_times: list[float]
    rank: int
    asked: list[float | None]
    """This is the Q of each example, or None where anelastic coefficients were given."""
    achieved: list[list[float]]
    """For each of `asked`, these are the lowest and the highest Q within the band."""
    speeds: list[list[float]]
    """For each of `asked`, these are the phase speeds at the band's two ends, over that at the reference frequency."""

    def __str__(self) -> str:
        count = len(self.relaxation_times)
        lines = [f"{count} mechanism{'s' if count > 1 else ''} from {self.band[0]:.3g} to {self.band[1]:.3g} Hz"]
        for asked, (low, high), (slow, fast) in zip(self.asked, self.achieved, self.speeds, strict=True):
            lead = f"Q {asked:.4g} is met as" if asked else "given strengths make Q"
            spread = f"{slow - 1:+.2%} to {fast - 1:+.2%} of that at {self.reference_frequency:g} Hz"
            lines.append(f"{lead} {low:.4g} to {high:.4g}; its speed runs from {spread}")
        return "\n".join(lines)


@dataclass(frozen=True, eq=False)
class Losses:
    """The attenuation of all the solids of a model, or of all its fluids."""

    mechanisms: Mechanisms
    basis: Array
    """This is an orthonormal basis [state, standard linear solid].

    The anelastic coefficients of every material are combinations of its first `rank` rows.
    """
    rank: int
    reference: float
    """The given speeds are phase speeds at this frequency, in Hz."""
    anchor: float
    """At this frequency, in Hz, the standard linear solids are matched to the law of a constant Q.

    It is the geometric middle of the band, where they fit best, or `reference` if anelastic coefficients are given.
    """
    examples: tuple[float | Strengths, ...]
    """These are the cases that `fit` reports: the extreme values of 1/Q, and some of any given coefficients."""

    def fit(self) -> Fit:
        """Report the Q and the dispersion that each of the `examples` really gets within the band."""
        mechanisms = self.mechanisms
        achieved = []
        speeds = []
        for example in self.examples:
            law = self._relaxing(example if isinstance(example, Strengths) else np.full((1, 1), example))
            response = mechanisms.response(law.strengths, np.geomspace(*mechanisms.band, 200))
            values = response * law.instantaneous(np.ones(1))
            qualities = values.real / np.abs(values.imag)
            slowness = (np.append(values[[0, -1]], 1 - 1j * mechanisms.sign * law.loss) ** (mechanisms.sign / 2)).real
            achieved.append([float(qualities.min()), float(qualities.max())])
            speeds.append((slowness[2] / slowness[:2]).tolist())
        asked = [None if isinstance(example, Strengths) else 1 / example for example in self.examples]
        times = sorted(mechanisms.times.tolist())
        return Fit(list(mechanisms.band), self.reference, times, self.rank, asked, achieved, speeds)

    def fluid(self, local: MaterialPoints, compliance: Array) -> list[Array]:
        """Return the unrelaxed compliance, and then the part of each standard linear solid, in 1/Pa.

        `compliance` is 1 / (ρ c²), with the phase speed c at the reference frequency.
        """
        law = self._relaxing(local.loss("qp" if local.has("qp") else "qkappa"))
        instantaneous = law.instantaneous(compliance / (_real_share(law.loss) * (1 + law.loss**2)))
        return [instantaneous, *(instantaneous * strength for strength in law.strengths)]

    def solid(self, local: MaterialPoints, bulk: Array | None, shear: Array) -> Parts:
        """Return the unrelaxed moduli and their relaxing parts, in Pa.

        The given moduli follow from the density and the phase speeds at the reference frequency, as without
        attenuation. SH waves have no `bulk`.
        """
        shear_law = self._relaxing(local.loss("qs" if local.has("qs") else "qmu"))
        real_shear = shear * _real_share(shear_law.loss)
        unrelaxed_shear = shear_law.instantaneous(real_shear)
        shear_parts = self._parts(unrelaxed_shear, shear_law.strengths, unrelaxed_shear)
        if bulk is None:
            return [], shear_parts
        p_modulus = bulk + 4 / 3 * shear
        real_rest = 4 / 3 * real_shear
        if local.has("qp"):
            return self._bulk_from_waves(local, p_modulus, real_rest, shear_law, 4 / 3 * unrelaxed_shear), shear_parts
        law = self._relaxing(local.loss("qkappa"))
        real_p_modulus = p_modulus
        # The P wave's 1/Q depends on the real part that is sought, so strong attenuation needs iteration.
        iterations = 3 if max(law.loss.max(), shear_law.loss.max()) > 0.02 else 1
        for _ in range(iterations):
            real_p_modulus = p_modulus * _real_share(
                law.loss + (shear_law.loss - law.loss) * real_rest / real_p_modulus
            )
        unrelaxed_bulk = law.instantaneous(real_p_modulus - real_rest)
        local.require(unrelaxed_bulk > 0, "with this Q, vp is too close to vs for a positive bulk modulus")
        return self._parts(unrelaxed_bulk, law.strengths, unrelaxed_bulk), shear_parts

    def _bulk_from_waves(
        self, local: MaterialPoints, wave: Array, real_rest: Array, shear_law: _Relaxing, rest_limit: Array
    ) -> list[Array]:
        """Return the parts of the bulk modulus from Qp and Qs, as those of the P-wave modulus minus 4/3 of the shear's.

        `wave` is ρ vp². `real_rest` and `rest_limit` are 4/3 of the real and of the unrelaxed shear modulus.
        """
        law = self._relaxing(local.loss("qp"))
        real_wave = wave * _real_share(law.loss)
        unrelaxed_wave = law.instantaneous(real_wave)
        unrelaxed = unrelaxed_wave - rest_limit
        relaxing = unrelaxed_wave * law.strengths - rest_limit * shear_law.strengths
        if isinstance(local.material.qp, Strengths) or isinstance(local.material.qs, Strengths):
            valid = (relaxing >= -1e-12 * wave).all(axis=0) & (relaxing.sum(axis=0) < unrelaxed)
            local.require(valid, "with those of qs, these strengths imply a negative Qκ", key="qp")
            return self._parts(unrelaxed, relaxing, np.ones(()))
        quality, shear_quality = (1 / np.asarray(local.loss(key)) for key in ("qp", "qs"))
        highest_qp = shear_quality * real_wave / real_rest
        cause = "qp {} and qs {} imply a negative Qκ, which would create energy; here qp can be at most {}"
        local.require(quality <= highest_qp * (1 + ROUNDING), cause, quality, shear_quality, highest_qp, key="qp")
        if relaxing.min() < 0:
            # So close to a lossless bulk, no passive solid has both Qp and Qs constant. Lean towards a constant Qκ.
            loss = np.maximum(real_wave / quality - real_rest / shear_quality, 0) / (real_wave - real_rest)
            steady = unrelaxed * self.mechanisms.strengths(loss)
            lean = np.divide(relaxing, relaxing - steady, out=np.zeros(steady.shape), where=relaxing < 0).max(axis=0)
            real_change = self.mechanisms.response(lean * (steady - relaxing), self.anchor).real - 1
            unrelaxed = unrelaxed - real_change
            relaxing = relaxing + lean * (steady - relaxing)
        cause = "with qp {} and qs {}, vp is too close to vs for a positive bulk modulus"
        local.require(relaxing.sum(axis=0) < unrelaxed, cause, quality, shear_quality)
        return self._parts(unrelaxed, relaxing, np.ones(()))

    def _parts(self, limit: Array, strengths: Array, scale: Array) -> list[Array]:
        """Return the unrelaxed modulus `limit`, and then minus its relaxing parts `scale * strengths` in the basis."""
        return [limit, *(scale * part for part in np.tensordot(-self.basis[: self.rank], strengths, 1))]

    def _relaxing(self, loss: Array | Strengths) -> _Relaxing:
        mechanisms = self.mechanisms
        strengths = (
            np.reshape(loss.strengths, (-1, 1, 1)) if isinstance(loss, Strengths) else mechanisms.strengths(loss)
        )
        response = mechanisms.response(strengths, self.anchor)
        loss = np.abs(response.imag) / response.real
        drift = (self.reference / self.anchor) ** (2 / np.pi * mechanisms.sign * np.arctan(loss))
        return _Relaxing(strengths, response.real, loss, drift)


def _real_share(loss: Array) -> Array:
    """Return the real part of a modulus with 1/Q = `loss`, divided by the density times the squared phase speed.

    With tan δ = 1/Q, that is cos δ cos²(δ/2).
    """
    cosine = 1 / np.sqrt(1 + loss * loss)
    return cosine * (1 + cosine) / 2


def plan_losses(model: Model, fluid: bool, band: Band) -> Losses | None:
    """Fit standard linear solids to the Q of the model's fluids, or of its solids. Return None if they have no Q.

    A fit that misses `attenuation.tolerance` is refused.
    """
    config = model.config
    settings = model.config.attenuation
    lossy = np.array(
        [bool(material.qualities or material.model) and material.fluid == fluid for material in config.materials]
    )
    if not settings or not lossy.any():
        return None
    cells = np.flatnonzero((model.fluid == fluid) & np.append(lossy, True)[model.owners])
    loss_ranges = np.concatenate(in_pieces(lambda piece: model.extreme_losses(cells[piece]), len(cells), 4096), axis=1)
    fitted = bool(np.isfinite(loss_ranges).any())
    span = settings.band or (band.low, band.high)
    if not fitted and not any(material.qualities for material in config.materials if material.fluid == fluid):
        return None
    losses = (float(loss_ranges[0].min()), float(loss_ranges[1].max())) if fitted else (0.01, 0.01)
    mechanisms = fit_mechanisms(span, 1 if fluid else -1, losses, settings.tolerance, settings.relaxation_times)
    static = mechanisms.response(mechanisms.strengths(losses[1]), 0.0).real
    if fitted and (mechanisms.error > settings.tolerance or static <= 0):
        means = (
            "these relaxation times hold" if settings.relaxation_times else f"{len(mechanisms.times)} mechanisms hold"
        )
        raise config.error(
            ("attenuation",),
            f"from {span[0]:.3g} to {span[1]:.3g} Hz, {means} Q only within {mechanisms.error:.1%}, and the tolerance "
            f"is {settings.tolerance:.1%}; raise attenuation.tolerance, or give a narrower attenuation.band",
        )
    given = [q for material in config.materials for q in material.qualities.values() if isinstance(q, Strengths)]
    fitted_shapes = list(mechanisms.shapes) if fitted else []
    shapes = np.array([*fitted_shapes, *(entry.strengths for entry in given)])
    _, singular_values, basis = np.linalg.svd(shapes)
    reference = settings.reference_frequency
    anchor = reference if given else float(np.sqrt(np.prod(span)))
    extremes = sorted(set(losses), reverse=True) if fitted else []
    examples: tuple[float | Strengths, ...] = (
        *extremes,
        *[entry for entry in given if any(entry.strengths)][:4],
    )
    return Losses(
        mechanisms, basis, max(1, int((singular_values > 1e-9 * singular_values[0]).sum())), reference, anchor, examples
    )
