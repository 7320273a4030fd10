"""Seismograms made by other programs, in solids with given relaxation mechanisms."""

import numpy as np
import pytest
from reference_traces import receivers, ricker, station_misfits

import sem

DENSITY, FREQUENCY = 2000, 18
WAVE_MODULUS, SHEAR_MODULUS = DENSITY * 3297.849**2, DENSITY * 2222.536**2


def standard_linear_solids(unrelaxed, strain_times, stress_times):
    """SPECFEM's modulus as [M∞, the part of it that each mechanism relaxes]. In this form moduli can be added."""
    ratios = np.divide(strain_times, stress_times)
    return unrelaxed * np.array([1, *(ratios - 1) / ratios.sum()])


def lossy_solid(bulk, shear, stress_times):
    """The `materials` and `attenuation` sections for moduli from `standard_linear_solids`."""

    def phase_speed(modulus):
        value = modulus[0] - np.sum(modulus[1:] / (1 + 2j * np.pi * FREQUENCY * np.array(stress_times)))
        return 1 / np.sqrt(DENSITY / value).real

    material = {
        "vp": phase_speed(bulk + 4 / 3 * shear),
        "vs": phase_speed(shear),
        "density": DENSITY,
        "qkappa": {"strengths": bulk[1:] / bulk[0]},
        "qmu": {"strengths": shear[1:] / shear[0]},
    }
    return {
        "materials": [material],
        "attenuation": {"reference_frequency": FREQUENCY, "relaxation_times": stress_times},
    }


@pytest.mark.slow
def test_full_space_force(reference, solver):
    stress_times = [0.186873539567019, 0.02491998701168405, 0.003323133676931235]
    bulk_times = [0.281966668348107, 0.03607809663879578, 0.005638875613224546]
    shear_times = [0.233016592750913, 0.02994444382282767, 0.00428386248745502]
    bulk = standard_linear_solids(1.16340515510165 * (WAVE_MODULUS - 4 / 3 * SHEAR_MODULUS), bulk_times, stress_times)
    shear = standard_linear_solids(1.0794101486097 * SHEAR_MODULUS, shear_times, stress_times)
    config = lossy_solid(bulk, shear, stress_times) | {
        "mesh": {"box": {axis: [-20, 540] for axis in "xyz"}, "elements": [10, 10, 10]},
        "boundaries": {"all": "absorbing"},
        "sources": [{"position": [10, 10, 10], "force": [0, 0, 1], "time_function": ricker(FREQUENCY)}],
        "receivers": receivers("CE", {"1": [510, 510, 510]}),
        "time": {"end": 0.583},
        "solver": solver,
    }
    assert (station_misfits(sem.run(config), reference / "3d_fullspace_viscoelastic") < 0.01).all()


def test_line_force(reference, solver):
    stress_times = [0.08841941282883074 * share for share in (1, 0.1, 0.01)]
    bulk_times = [0.109527114743452, 0.01070028707488438, 0.0011325190342878]
    shear_times = [0.112028084581976, 0.01093882462934487, 0.001167173427475064]
    plane_bulk = standard_linear_solids(WAVE_MODULUS - SHEAR_MODULUS, bulk_times, stress_times)
    shear = standard_linear_solids(SHEAR_MODULUS, shear_times, stress_times)
    # SPECFEM2D relaxes λ + μ, and we the bulk modulus of three dimensions.
    config = lossy_solid(plane_bulk - shear / 3, shear, stress_times) | {
        "mesh": {"box": {axis: [800, 1700] for axis in "xz"}, "elements": [22, 22]},
        "boundaries": {"all": "absorbing"},
        "sources": [{"position": [1000, 1000], "force": [0, 1], "time_function": ricker(FREQUENCY)}],
        "receivers": receivers("AA", {"S0001": [1500, 1500]}),
        "time": {"end": 0.494},
        "solver": solver,
    }
    assert (station_misfits(sem.run(config), reference / "2d_fullspace_viscoelastic") < 0.01).all()
