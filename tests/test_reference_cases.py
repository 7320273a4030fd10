"""Seismograms made by other programs, in elastic solids."""

import numpy as np
import pytest
from reference_traces import (
    STACEY,
    half_space_receivers,
    receivers,
    ricker,
    same_steps,
    sigma_of,
    station_misfits,
    station_rows,
)

import sem
from sem.physics import anisotropic, elastic


def test_lamb(reference, solver):
    config = {
        "mesh": {"box": {"x": [0, 4000], "z": [-2000, 0]}, "elements": [40, 20], "degree": 8},
        "materials": [{"vp": 3200, "vs": 1847.5, "density": 2000}],
        "sources": [
            {
                "position": [1500, -50],
                "force": [0, -1],
                "time_function": {"type": "ricker", "frequency": 10, "delay": 0.15},
            }
        ],
        "receivers": [{"name": "AA.S0001", "position": [2200, 0]}, {"name": "AA.S0002", "position": [2700, 0]}],
        "time": {"end": 1.5},
        "solver": solver,
    }
    # The reference is an unbounded half-space, so the edges are put out of earshot.
    config["mesh"] |= {"box": {"x": [-1000, 5000], "z": [-2600, 0]}, "elements": [60, 26]}
    assert (station_misfits(sem.run(config), reference / "2d_lamb") < 0.005).all()


@pytest.mark.slow
def test_full_space_force(reference, solver):
    config = {
        "mesh": {"box": {axis: [-20, 540] for axis in "xyz"}, "elements": [12, 12, 12]},
        "materials": [{"vp": 3297.849, "vs": 2222.536, "density": 2000}],
        "boundaries": {"all": "absorbing"},
        "sources": [{"position": [10, 10, 10], "force": [0, 0, 1], "time_function": ricker(18)}],
        "receivers": [{"name": "CE.1", "position": [510, 510, 510]}],
        "time": {"end": 0.583},
        "solver": solver,
    }
    assert (station_misfits(sem.run(config), reference / "3d_fullspace_force") < 0.01).all()


@pytest.mark.slow
def test_half_space_from_its_own_mesh_files(reference, solver):
    folder = reference / "3d_halfspace_stacey"
    tensor = {"xx": -2e19, "yy": 7.7e20, "zz": -7.6e20, "xy": 2.5e20, "xz": 4e19, "yz": 2.5e21}
    config = {
        "mesh": {"file": folder / "MESH-default"},
        "materials": [{"region": "1", "vp": 2800, "vs": 1500, "density": 2300}],
        "boundaries": STACEY,
        "sources": [
            {
                "position": [67e3, 67e3, -30e3],
                "moment_tensor": tensor,
                "time_function": {"type": "step", "sigma": sigma_of(5)},
            }
        ],
        "receivers": half_space_receivers(0),
        "time": {"end": 239.95},
        "solver": solver,
    }
    assert (station_misfits(sem.run(config), folder) < 0.02).all()


@pytest.mark.slow
def test_half_space_with_its_own_pml(reference, solver):
    folder = reference / "3d_halfspace_cpml"
    force = 1e10 * np.array([1, -2, -1]) / 6**0.5
    config = {
        "mesh": {"file": folder / "MESH-default"},
        "materials": [{"vp": 2800, "vs": 1500, "density": 2300}],
        "sources": [{"position": [67e3, 67e3, -30e3], "force": force, "time_function": ricker(0.128)}],
        "receivers": half_space_receivers(0),
        "time": same_steps(-9.375, 0.11, 2400),
        "solver": solver,
    }
    assert (station_misfits(sem.run(config), folder) < 0.01).all()


@pytest.fixture
def vertical_speeds_on_every_edge(monkeypatch):
    """SPECFEM2D's Stacey condition, which takes c33 and c55 whichever way an edge faces, and so echoes more."""

    def impedance(moduli, density, normal):
        _, _, _, c33, _, c55 = moduli
        return elastic.impedance([c33 - 2 * c55, c55], density, normal)

    law = anisotropic.anisotropic(2, 2)._replace(impedance=impedance)
    monkeypatch.setattr(anisotropic, "anisotropic", lambda components, dimension: law)


@pytest.mark.usefixtures("vertical_speeds_on_every_edge")
def test_anisotropic_layer(reference, solver):
    rock = {"vp": 3000, "vs": 1732.05, "density": 2700}
    zinc = {"stiffness": {"c11": 165e9, "c13": 50e9, "c33": 62e9, "c55": 39.6e9}, "density": 7100}
    config = {
        "mesh": {"box": {"x": [0, 2000], "z": [-2000, 0]}, "elements": [50, 50]},
        "materials": [rock | {"z": [-800, 0]}, zinc | {"z": [-1000, -800]}, rock | {"z": [-2000, -1000]}],
        "boundaries": {"all": "stacey"},
        "sources": [{"position": [1000, -400], "force": [0, 1e10], "time_function": ricker(8)}],
        "receivers": receivers("AA", {"S0001": [1400, -800]}),
        "time": same_steps(-0.15, 0.0008, 1500),
        "solver": solver,
    }
    assert (station_misfits(sem.run(config), reference / "2d_anisotropic_layer") < 0.01).all()


def test_antiplane_force(reference, solver):
    folder = reference / "2d_sh_force"
    rows = station_rows(folder / "STATIONS")
    config = {
        "mesh": {"box": {"x": [0, 4000], "z": [0, 3000]}, "elements": [80, 60]},
        "polarization": "sh",
        "materials": [{"vs": 1732.051, "density": 2700}],
        "boundaries": {"all": "free"},
        "sources": [{"position": [2500, 2500], "force": -1e10, "time_function": ricker(10)}],
        "receivers": receivers("AA", {name: [float(x), float(z)] for name, _, x, z, *_ in rows}),
        "time": same_steps(-0.12, 0.0011, 300),
        "solver": solver,
    }
    assert (station_misfits(sem.run(config), folder) < 0.01).all()
