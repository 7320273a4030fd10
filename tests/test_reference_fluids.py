"""Seismograms made by other programs, in fluids and across a sea floor."""

import numpy as np
import pytest
from reference_traces import (
    STACEY,
    half_space_receivers,
    printed_misfits,
    receivers,
    resampled,
    ricker,
    same_steps,
    sigma_of,
    station_misfits,
    station_rows,
    stored_traces,
)

import sem

PRESSURE, VELOCITY = ({"quantities": [name]} for name in ("pressure", "velocity"))
SEA_WATER = {"vp": 1480, "vs": 0, "density": 1028}


def monopole(position, strength, time_function):
    """SPECFEM's source in a fluid."""
    tensor = dict.fromkeys(("xx", "yy", "zz"), strength)
    return {"position": position, "moment_tensor": tensor, "time_function": time_function}


def gaussian(half_duration):
    return {"type": "gaussian", "sigma": sigma_of(half_duration)}


@pytest.mark.slow
def test_half_space(reference, solver):
    folder = reference / "3d_acoustic_stacey"
    config = {
        "mesh": {"file": folder / "MESH-default"},
        "materials": [{"vp": 2800, "vs": 0, "density": 2300}],
        "boundaries": STACEY,
        "sources": [monopole([67e3, 67e3, -30e3], 7.7e20, gaussian(2))],
        "receivers": half_space_receivers(-50),
        # The reference's step, 0.1136 s, is just above our bound on the step. This has nearly the same dispersion.
        "time": same_steps(-6, 0.1134, 1002),
        "output": PRESSURE,
        "solver": solver | {"allow_unresolved": True},
    }
    assert (station_misfits(sem.run(config), folder) < 0.01).all()


def test_curved_top(reference, solver):
    folder = reference / "3d_gmsh_hex27_acoustic"
    # SPECFEM finds the surface only roughly, so these are the heights that its run reports.
    positions = {
        "X1": [200, 200, 20.77],
        "X2": [400, 200, 63.61],
        "X3": [600, 200, 63.51],
        "X4": [800, 200, 20.29],
        "X5": [200, 800, 20.29],
        "X6": [400, 800, 63.51],
        "X7": [600, 800, 63.51],
        "X8": [800, 800, 20.29],
        "X9": [200, 400, 63.61],
        "X10": [200, 600, 63.51],
        "X11": [800, 400, 63.51],
        "X12": [800, 600, 63.51],
    }
    config = {
        "mesh": {"file": folder / "MESH-default/box.msh.gz"},
        "materials": [SEA_WATER],
        "boundaries": STACEY,
        "sources": [monopole([200, 200, -669.234], 1e12, gaussian(0.15))],
        "receivers": receivers("DB", positions),
        "time": same_steps(-0.45, 0.003, 2000),
        "output": PRESSURE,
        "solver": solver,
    }
    assert (station_misfits(sem.run(config), folder) < 0.01).all()


@pytest.mark.slow
def test_water_layer(reference, solver):
    folder = reference / "3d_water_layer"
    rows = station_rows(folder / "DATA/STATIONS")
    config = {
        "mesh": {"file": folder / "MESH-default"},
        "materials": [
            SEA_WATER | {"region": "1"},
            *({"region": region, "vp": 7500, "vs": 4300, "density": 3200} for region in "23"),
        ],
        "boundaries": STACEY,
        "sources": [monopole([66999.9, 67e3, -1000], 1e16, gaussian(2))],
        "receivers": receivers("DB", {name: [float(x), float(y), -float(depth)] for name, _, y, x, _, depth in rows}),
        # The reference's step is so short that it has no dispersion, so ours may be long and corrected.
        "time": {"start": -6, "end": 16.5},
        "output": VELOCITY,
        "solver": solver | {"allow_unresolved": True},
    }
    assert (station_misfits(sem.run(config), folder, components=[2]) < 0.01).all()


def test_line_source(reference, solver):
    speed = 3297.849
    config = {
        "mesh": {"box": {axis: [800, 1700] for axis in "xz"}, "elements": [16, 16]},
        "materials": [{"vp": speed, "vs": 0, "density": 2000}],
        "boundaries": {"all": "absorbing"},
        "sources": [{"position": [1000, 1000], "pressure": 1 / (4 * np.pi * speed**2), "time_function": ricker(18)}],
        "receivers": receivers("AA", {"S0001": [1500, 1500]}),
        "time": {"end": 0.494},
        "output": PRESSURE,
        "solver": solver,
    }
    # The reference is itself 1.3% from the closed form.
    assert (station_misfits(sem.run(config), reference / "2d_fullspace_acoustic") < 0.02).all()


def test_flat_sea_floor(reference, solver):
    folder = reference / "2d_fluid_solid_flat"
    config = {
        "mesh": {"box": {"x": [1400, 3920], "z": [2120, 3120]}, "elements": [63, 25], "degree": 5},
        "materials": [
            {"z": [2400, 3120], "vp": 1500, "vs": 0, "density": 1020},
            {"z": [2120, 2400], "vp": 3400, "vs": 1963, "density": 2500},
        ],
        "boundaries": {"all": "absorbing"},
        "sources": [monopole([1575, 2900], 1e9, ricker(10))],
        "receivers": receivers("AA", {"S0040": [3752.294, 2933.333]}),
        "time": {"end": 2},
        "output": VELOCITY,
        "solver": solver,
    }
    result = sem.run(config)
    times, theirs = stored_traces(folder, result.names)
    # The reference has its own clock and units, and its z points down.
    ours, theirs = resampled(result, times - 0.1035), theirs * [[1], [-1]] / 4.45e10
    # It is itself 1.0% (x) and 1.6% (z) from an exact solution.
    assert (printed_misfits(folder.name, result, ours, theirs) < 0.016).all()


def test_inclusions(reference, solver):
    folder = reference / "2d_gmsh_inclusions"
    config = {
        "mesh": {"file": folder / "MESH/SqrCirc.msh.gz"},
        "materials": [
            {"region": "M1", "vp": 1680, "vs": 0, "density": 2000},
            {"region": "M2", "vp": 1477, "vs": 0, "density": 1000},
        ],
        "boundaries": STACEY,
        "sources": [monopole([0, 0.75], 1e10, ricker(6000))],
        "receivers": [{"name": "AA.S", "line": {"start": [-0.5, 0.5], "end": [0.5, 0.5], "count": 11}}],
        "time": same_steps(-0.0002, 5e-7, 2400),
        "output": PRESSURE,
        "solver": solver,
    }
    assert (station_misfits(sem.run(config), folder) < 0.01).all()
