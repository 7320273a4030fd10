"""From Q, and moduli at the reference frequency, to instantaneous moduli and the parts of them that relax."""

from dataclasses import dataclass

import numpy as np

from sem.acquisition.band import Band
from sem.arrays import Array, in_pieces
from sem.config.schema import Strengths
from sem.model.material_point import Local
from sem.model.materials import Model
from sem.model.mechanisms import Mechanisms, fit_mechanisms

Parts = tuple[list[Array], list[Array]]
"""The bulk and the shear modulus: for u, and then for each part of the memory that elements read."""
ROUNDING = 1e-3
"""By this share, Qp may pass the value that makes Qκ infinite."""


def lossless(local: Local, bulk: Array | None, shear: Array) -> Parts:
    return [] if bulk is None else [bulk], [shear]


@dataclass(frozen=True)
class _Relaxing:
    """A modulus or a compliance."""

    strengths: Array
    real: Array
    loss: Array
    """1/Q at the anchor."""
    drift: Array
    """How much a constant Q changes it from the reference frequency to the anchor."""

    def instantaneous(self, real_part: Array) -> Array:
        return real_part * (self.drift / self.real)


@dataclass(frozen=True)
class Fit:
    """What the mechanisms make of the lowest Q and the highest, or of given strengths."""

    band: list[float]
    reference_frequency: float
    relaxation_times: list[float]
    rank: int
    asked: list[float | None]
    achieved: list[list[float]]
    """For each of `asked`, the lowest and the highest Q within the band."""
    speeds: list[list[float]]
    """And the phase speed at the band's two ends, over that at the reference frequency."""

    def __str__(self) -> str:
        count = len(self.relaxation_times)
        lines = [f"{count} mechanism{'s' * (count > 1)} from {self.band[0]:.3g} to {self.band[1]:.3g} Hz"]
        for asked, (low, high), (slow, fast) in zip(self.asked, self.achieved, self.speeds, strict=True):
            lead = f"Q {asked:.4g} is met as" if asked else "given strengths make Q"
            spread = f"{slow - 1:+.2%} to {fast - 1:+.2%} of that at {self.reference_frequency:g} Hz"
            lines.append(f"{lead} {low:.4g} to {high:.4g}; its speed runs from {spread}")
        return "\n".join(lines)


@dataclass(frozen=True, eq=False)
class Losses:
    mechanisms: Mechanisms
    basis: Array
    """[state, mechanism], orthonormal. Every material's strengths are blends of the first `rank` rows."""
    rank: int
    reference: float
    anchor: float
    """Where the mechanisms take over from the law of a constant Q: the middle of the band, where they fit it best."""
    examples: tuple[float | Strengths, ...]
    """The extreme values of 1/Q, and any given strengths."""

    def fit(self) -> Fit:
        mechanisms = self.mechanisms
        achieved = []
        speeds = []
        for example in self.examples:
            law = self._relaxing(example if isinstance(example, Strengths) else np.full((1, 1), example))
            values = mechanisms.response(law.strengths, np.geomspace(*mechanisms.band, 200)) * law.instantaneous(
                np.ones(1)
            )
            qualities = values.real / np.abs(values.imag)
            slowness = (np.append(values[[0, -1]], 1 - 1j * mechanisms.sign * law.loss) ** (mechanisms.sign / 2)).real
            achieved.append([float(qualities.min()), float(qualities.max())])
            speeds.append((slowness[2] / slowness[:2]).tolist())
        asked = [None if isinstance(example, Strengths) else 1 / example for example in self.examples]
        times = sorted(mechanisms.times.tolist())
        return Fit(list(mechanisms.band), self.reference, times, self.rank, asked, achieved, speeds)

    def fluid(self, local: Local, compliance: Array) -> list[Array]:
        """The instantaneous compliance, and that of each mechanism."""
        law = self._relaxing(local.loss("qp" if local.has("qp") else "qkappa"))
        instantaneous = law.instantaneous(compliance / (_real_share(law.loss) * (1 + law.loss**2)))
        return [instantaneous, *(instantaneous * strength for strength in law.strengths)]

    def solid(self, local: Local, bulk: Array | None, shear: Array) -> Parts:
        """The moduli are density times squared phase speeds. SH waves have no `bulk`."""
        shear_law = self._relaxing(local.loss("qs" if local.has("qs") else "qmu"))
        real_shear = shear * _real_share(shear_law.loss)
        shear_limit = shear_law.instantaneous(real_shear)
        shear_parts = self._parts(shear_limit, shear_law.strengths, shear_limit)
        if bulk is None:
            return [], shear_parts
        wave = bulk + 4 / 3 * shear
        real_rest = 4 / 3 * real_shear
        if local.has("qp"):
            return self._bulk_from_waves(local, wave, real_rest, shear_law, 4 / 3 * shear_limit), shear_parts
        law = self._relaxing(local.loss("qkappa"))
        real_wave = wave
        for _ in range(1 + 2 * bool(max(law.loss.max(), shear_law.loss.max()) > 0.02)):
            real_wave = wave * _real_share(law.loss + (shear_law.loss - law.loss) * real_rest / real_wave)
        limit = law.instantaneous(real_wave - real_rest)
        local.require(limit > 0, "with this Q, vp is too close to vs for a positive bulk modulus")
        return self._parts(limit, law.strengths, limit), shear_parts

    def _bulk_from_waves(
        self, local: Local, wave: Array, real_rest: Array, shear_law: _Relaxing, rest_limit: Array
    ) -> list[Array]:
        law = self._relaxing(local.loss("qp"))
        real_wave = wave * _real_share(law.loss)
        wave_limit = law.instantaneous(real_wave)
        limit = wave_limit - rest_limit
        relaxing = wave_limit * law.strengths - rest_limit * shear_law.strengths
        if isinstance(local.material.qp, Strengths) or isinstance(local.material.qs, Strengths):
            sound = (relaxing >= -1e-12 * wave).all(axis=0) & (relaxing.sum(axis=0) < limit)
            local.require(sound, "with those of qs, these strengths imply a negative Qκ", key="qp")
            return self._parts(limit, relaxing, np.ones(()))
        quality, shear_quality = (1 / np.asarray(local.loss(key)) for key in ("qp", "qs"))
        most = shear_quality * real_wave / real_rest
        cause = "qp {} and qs {} imply a negative Qκ, which would create energy; here qp can be at most {}"
        local.require(quality <= most * (1 + ROUNDING), cause, quality, shear_quality, most, key="qp")
        if relaxing.min() < 0:
            # So close to a lossless bulk, no passive solid has both Qp and Qs constant. Lean towards a constant Qκ.
            loss = np.maximum(real_wave / quality - real_rest / shear_quality, 0) / (real_wave - real_rest)
            steady = limit * self.mechanisms.strengths(loss)
            lean = np.divide(relaxing, relaxing - steady, out=np.zeros(steady.shape), where=relaxing < 0).max(axis=0)
            level = self.mechanisms.response(lean * (steady - relaxing), self.anchor).real - 1
            limit = limit - level
            relaxing = relaxing + lean * (steady - relaxing)
        cause = "with qp {} and qs {}, vp is too close to vs for a positive bulk modulus"
        local.require(relaxing.sum(axis=0) < limit, cause, quality, shear_quality)
        return self._parts(limit, relaxing, np.ones(()))

    def _parts(self, limit: Array, strengths: Array, scale: Array) -> list[Array]:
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
    """The real part of a modulus over density times the squared phase speed."""
    cosine = 1 / np.sqrt(1 + loss * loss)
    return cosine * (1 + cosine) / 2


def plan_losses(model: Model, fluid: bool, band: Band) -> Losses | None:
    config = model.config
    settings = model.config.attenuation
    lossy = np.array([bool(m.qualities or m.model) and m.fluid == fluid for m in config.materials])
    if not settings or not lossy.any():
        return None
    cells = np.flatnonzero((model.fluid == fluid) & np.append(lossy, True)[model.owners])
    found = np.concatenate(in_pieces(lambda piece: model.extreme_losses(cells[piece]), len(cells), 4096), axis=1)
    fitted = bool(np.isfinite(found).any())
    span = settings.band or (band.low, band.high)
    if not fitted and not any(m.qualities for m in config.materials if m.fluid == fluid):
        return None
    losses = (float(found[0].min()), float(found[1].max())) if fitted else (0.01, 0.01)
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
    given = [q for m in config.materials for q in m.qualities.values() if isinstance(q, Strengths)]
    shapes = np.array([*mechanisms.shapes[: len(mechanisms.shapes) * fitted], *(each.strengths for each in given)])
    _, sizes, basis = np.linalg.svd(shapes)
    reference = settings.reference_frequency
    anchor = reference if given else float(np.sqrt(np.prod(span)))
    examples: tuple[float | Strengths, ...] = (
        *sorted(set(losses), reverse=True)[: 2 * fitted],
        *[each for each in given if any(each.strengths)][:4],
    )
    return Losses(mechanisms, basis, max(1, int((sizes > 1e-9 * sizes[0]).sum())), reference, anchor, examples)
