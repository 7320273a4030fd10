"""Seismograms made by other programs."""

import numpy as np
import pytest
from scipy.interpolate import CubicSpline

import sem
from sem.signal.misfit import misfit


def station_misfits(result, folder):
    stored = np.load(folder / "reference.npz")
    ours = CubicSpline(result.time, result.traces(), axis=-1, extrapolate=False)(stored["time"])
    theirs = [[stored[key] for key in sorted(stored) if key.startswith(name + ".")] for name in result.names]
    misfits = [misfit(a, np.array(b)) for a, b in zip(ours, theirs, strict=True)]
    print(folder.name, result.attributes["device"], result.attributes["assembly"], [f"{m:.4%}" for m in misfits])
    return np.array(misfits)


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


def test_full_space_force(reference, solver):
    config = {
        "mesh": {"box": {axis: [-800, 1300] for axis in "xyz"}, "elements": [48, 48, 48]},
        "materials": [{"vp": 3297.849, "vs": 2222.536, "density": 2000}],
        "boundaries": {"all": "absorbing"},
        "sources": [
            {"position": [10, 10, 10], "force": [0, 0, 1], "time_function": {"type": "ricker", "frequency": 18}}
        ],
        "receivers": [{"name": "CE.1", "position": [510, 510, 510]}],
        "time": {"end": 0.583},
        "solver": solver,
    }
    assert (station_misfits(sem.run(config), reference / "3d_fullspace_force") < 0.01).all()


@pytest.mark.slow
def test_half_space_from_its_own_mesh_files(reference, solver):
    folder = reference / "3d_halfspace_stacey"
    tensor = {"xx": -2e19, "yy": 7.7e20, "zz": -7.6e20, "xy": 2.5e20, "xz": 4e19, "yz": 2.5e21}
    stations = {"X20": 22732.14, "X30": 34696.43, "X40": 46660.71, "X50": 58625.0}
    config = {
        "mesh": {"file": folder / "MESH-default"},
        "materials": [{"region": "1", "vp": 2800, "vs": 1500, "density": 2300}],
        "boundaries": {"top": "free", "sides": "stacey", "bottom": "stacey"},
        "sources": [
            {
                "position": [67e3, 67e3, -30e3],
                "moment_tensor": tensor,
                "time_function": {"type": "step", "sigma": 5 / 1.628 / 2**0.5},
            }
        ],
        "receivers": [{"name": f"DB.{name}", "position": [x, 67e3, 0]} for name, x in stations.items()],
        "time": {"end": 239.95},
        "solver": solver,
    }
    assert (station_misfits(sem.run(config), folder) < 0.02).all()
