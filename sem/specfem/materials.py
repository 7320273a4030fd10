"""The `materials` and `attenuation` sections."""

import math
from typing import Any

import numpy as np

from sem.arrays import Array
from sem.config.medium import MAX_MECHANISMS, MIN_IN_SI
from sem.specfem.case import SpecfemCase
from sem.specfem.model import LOSSLESS, SpecfemMaterial, SpecfemModel
from sem.specfem.relaxation import Modulus, fit_2d, fit_3d

Moduli = tuple[Modulus, Modulus]
"""The 3-D bulk modulus, and the shear modulus."""


def translate_materials(case: SpecfemCase, model: SpecfemModel, source_frequency: float | None) -> dict[str, Any]:
    """Return the `materials` section, and `attenuation` if any material is lossy.

    `source_frequency` is what SPECFEM2D takes from its first source as the reference for attenuation.
    """
    entries: dict[str, dict[str, Any]] = {
        name: {"region": name} | _elastic(case, material) for name, material in model.materials.items()
    }
    for name, entry in entries.items():
        if any(0 < entry.get(key, 0) < MIN_IN_SI for key in ("vp", "vs", "density")):
            case.trap(f"Material {name} has a speed or density below {MIN_IN_SI:g}, which is taken in SI units.")
            entry["units"] = "si"
    lossy = {name: material for name, material in model.materials.items() if _is_lossy(case, material)}
    if unused := [name for name, material in model.materials.items() if name not in lossy and _has_q(material)]:
        case.trap(
            f"The Q of material {', '.join(unused)} has no effect: SPECFEM's attenuation is off, or skips that medium."
        )
    if not lossy:
        return {"materials": list(entries.values())}

    frequency = _reference_frequency(case, source_frequency)
    if source_frequency:
        case.trap(f"The first source's f0, {frequency:g} Hz, takes the place of ATTENUATION_f0_REFERENCE.")
    periods = _band_3d(case, model) if case.dimension == 3 else None
    attenuation: dict[str, Any] = {"reference_frequency": frequency}
    for name, material in lossy.items():
        bulk, shear = _moduli_3d(material, periods, frequency) if periods else _moduli_2d(case, material, frequency)
        attenuation["relaxation_times"] = bulk.times.tolist()
        entries[name]["vp"] = (bulk + shear * (4 / 3)).phase_speed(material.density, frequency)
        if material.fluid:
            case.translated("A lossy fluid keeps its Q and its phase speed, and its relaxation is fitted again.")
            entries[name]["qkappa"] = material.qkappa
            attenuation |= {"band": [frequency / 10, frequency * 10], "tolerance": 0.5}
        else:
            entries[name]["vs"] = shear.phase_speed(material.density, frequency)
            entries[name] |= {"qkappa": _strengths(material, bulk), "qmu": _strengths(material, shear)}
    if case.parameters.on("STACEY_ABSORBING_CONDITIONS"):
        case.trap(
            "In a lossy medium, Stacey faces reflect a little differently here: by about 1% of a trace at Q = 30."
        )
    case.translated(f"Q is SPECFEM's own standard linear solids, and vp and vs their phase speeds at {frequency:g} Hz.")
    return {"materials": list(entries.values()), "attenuation": attenuation}


def _elastic(case: SpecfemCase, material: SpecfemMaterial) -> dict[str, Any]:
    if material.tomography:
        # Wherever SPECFEM would use the file's Q, the import is refused.
        model = {"file": material.tomography, "fill": "nearest", "units": {"length": "m"}, "ignore_q": True}
        return {"model": model, "vs": 0.0} if material.fluid else {"model": model}
    if case.antiplane:
        if material.stiffness:
            case.trap("SH waves in an anisotropic material feel only c55, in both directions.")
        return {"vs": material.vs, "density": material.density}
    if material.stiffness:
        speeds = {"vp": math.sqrt(material.stiffness["c33"] / material.density), "vs": material.vs}
        return {"stiffness": _stiffness(case, material.stiffness), "density": material.density, "stacey_speeds": speeds}
    return {"vp": material.vp, "vs": material.vs, "density": material.density}


def _stiffness(case: SpecfemCase, constants: dict[str, float]) -> dict[str, float]:
    """Return SPECFEM2D's constants as a stiffness, with a c22 that makes it positive definite where needed.

    SPECFEM2D takes the stress out of the plane from c12, c23 and c25, for the pressure. It never uses c22, which has no
    effect in plane strain.
    """
    given = {key: value for key, value in constants.items() if value}
    coupling = np.array([constants[key] for key in ("c12", "c23", "c25")])
    if not coupling.any():
        return {key: value for key, value in given.items() if key != "c22"}
    in_plane = [[constants[f"c{min(row, column)}{max(row, column)}"] for column in "135"] for row in "135"]
    least = float(coupling @ np.linalg.lstsq(in_plane, coupling)[0])
    if constants["c22"] > 1.001 * least:
        return given
    case.translated("c22, which has no effect in plane strain, is set so that the stiffness is positive definite.")
    return given | {"c22": max(constants["c11"], least + constants["c55"])}


def check_pressure(model: SpecfemModel, cells: Array) -> None:
    """Refuse to record pressure in these cells where the stress out of the plane is not known, as SPECFEM2D does."""
    for name, material in model.materials.items():
        constants = material.stiffness
        if constants and not (constants["c12"] and constants["c23"]) and np.isin(cells, model.mesh.regions[name]).any():
            raise material.line.error(
                f"a station records pressure in material {name}, which needs c12 and c23 for the stress out of the "
                "plane; give them, or take 4 out of seismotype"
            )


def _has_q(material: SpecfemMaterial) -> bool:
    return material.qkappa < LOSSLESS or (material.qmu < LOSSLESS and not material.fluid)


def _is_lossy(case: SpecfemCase, material: SpecfemMaterial) -> bool:
    """Return whether SPECFEM attenuates in this material, and refuse attenuation that cannot be imported."""
    if case.dimension == 3:
        switch = "ATTENUATION"
        applies = not material.fluid
    else:
        switch = "ATTENUATION_VISCOACOUSTIC" if material.fluid else "ATTENUATION_VISCOELASTIC"
        applies = not case.antiplane and (_has_q(material) or bool(material.tomography))
    if not (applies and case.parameters.on(switch)):
        return False
    if material.tomography or material.stiffness:
        raise case.parameters.refusal(
            switch, f"Q in {'a tomographic' if material.tomography else 'an anisotropic'} model"
        )
    for name, what in ("USE_OLSEN_ATTENUATION", "a Q that follows vs"), ("USE_SOLVOPT", "a nonlinear fit of Q"):
        if case.parameters.on(name):
            raise case.parameters.refusal(name, what)
    return True


def _band_3d(case: SpecfemCase, model: SpecfemModel) -> tuple[float, float]:
    """Return the shortest and the longest period, in s, of the band over which SPECFEM3D fits Q."""
    parameters = case.parameters
    if any(max(material.qkappa, material.qmu) > 9000 and not material.fluid for material in model.materials.values()):
        case.trap("A Q above 9000, such as 9999, counts as 9000.")
    if parameters.on("COMPUTE_FREQ_BAND_AUTOMATIC"):
        slowest = model.by_cell(lambda material: material.vs or material.vp)
        shortest = 0.99 * 1.25 * float((model.edges.max(axis=1) / slowest).max())
        longest = shortest * 10**1.75
        case.trap(f"The mesh sets the band of Q, {shortest:.4g} to {longest:.4g} s, so another mesh would change it.")
        return shortest, longest
    shortest, longest = (parameters[f"{end}_ATTENUATION_PERIOD"].positive() for end in ("MIN", "MAX"))
    if longest < 1.01 * shortest:
        raise parameters["MAX_ATTENUATION_PERIOD"].error("this must be well above MIN_ATTENUATION_PERIOD")
    return shortest, longest


def _moduli_3d(material: SpecfemMaterial, periods: tuple[float, float], frequency: float) -> Moduli:
    bulk, shear = (fit_3d(min(max(q, 1), 9000), periods, frequency) for q in (material.qkappa, material.qmu))
    return bulk * (material.p_modulus - 4 / 3 * material.rigidity), shear * material.rigidity


def _moduli_2d(case: SpecfemCase, material: SpecfemMaterial, frequency: float) -> Moduli:
    """Return the moduli of SPECFEM2D, whose Qkappa is that of λ + μ, as the 3-D bulk and shear moduli."""
    qualities = material.qkappa, LOSSLESS if material.fluid else material.qmu
    if min(qualities) <= 0:
        raise material.line.error("Q must be above zero; 9999 means no loss")
    count = case.parameters["N_SLS"].whole(0, 1, MAX_MECHANISMS)
    plane, shear = (fit_2d(quality, frequency, count) for quality in qualities)
    if case.parameters.on("READ_VELOCITIES_AT_f0"):
        plane, shear = (modulus * (1 / modulus.at(frequency).real) for modulus in (plane, shear))
    else:
        case.trap("The listed speeds are those at infinite frequency, so the waves are slower.")
    plane = plane * (material.p_modulus - material.rigidity)
    shear = shear * material.rigidity
    bulk = plane + shear * (-1 / 3)
    if material.rigidity:
        case.translated("SPECFEM2D's Qkappa is that of lambda + mu. Here qkappa is that of lambda + 2 mu / 3.")
        if (most := 3 * material.qmu * plane.unrelaxed / shear.unrelaxed) < material.qkappa:
            raise material.line.error(
                f"Qkappa {material.qkappa:g} of lambda + mu, beside Qmu {material.qmu:g}, makes the true bulk modulus "
                f"create energy, which cannot be imported; lower it to {0.8 * most:.0f} or so"
            )
    return bulk, shear


def lossy_fluid_modulus(
    case: SpecfemCase, material: SpecfemMaterial, source_frequency: float | None
) -> tuple[Modulus, float] | None:
    """Return a lossy fluid's complex bulk modulus and its density times its imported vp², or else None."""
    if not (material.fluid and _is_lossy(case, material)):
        return None
    frequency = _reference_frequency(case, source_frequency)
    bulk = _moduli_2d(case, material, frequency)[0]
    return bulk, material.density * bulk.phase_speed(material.density, frequency) ** 2


def _reference_frequency(case: SpecfemCase, source_frequency: float | None) -> float:
    return source_frequency or case.parameters["ATTENUATION_f0_REFERENCE"].positive()


def _strengths(material: SpecfemMaterial, modulus: Modulus) -> dict[str, list[float]]:
    """Return the `strengths` key: the anelastic coefficient of each standard linear solid."""
    strengths = modulus.relaxing / modulus.unrelaxed
    # A search that stops early leaves a nearly lossless modulus with strengths a little either side of zero.
    if strengths.min() < -1e-4:
        raise material.line.error(
            "SPECFEM's fit to this Q has a standard linear solid that creates energy; it cannot be imported"
        )
    return {"strengths": np.maximum(strengths, 0).tolist()}
