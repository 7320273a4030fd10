"""Seismograms made by other programs. SPECFEM's cases are imported from their own input files."""

import re
import shutil

import numpy as np
import pytest
from scipy.interpolate import CubicSpline
from small_runs import placed_shot

import sem
from sem.signal.misfit import misfit

CPU, LONG, GPU = [], [pytest.mark.slow], [pytest.mark.slow, pytest.mark.gpu]
CASES = {
    "2d_anisotropic_layer": CPU,
    "2d_fluid_solid_flat": LONG,
    "2d_fullspace_acoustic": CPU,
    "2d_fullspace_force": CPU,
    "2d_fullspace_viscoelastic": CPU,
    "2d_gmsh_inclusions": CPU,
    "2d_sh_force": CPU,
    "3d_acoustic_stacey": LONG,
    "3d_fullspace_force": GPU,
    "3d_fullspace_viscoelastic": GPU,
    "3d_gmsh_hex27_acoustic": CPU,
    "3d_halfspace_cpml": GPU,
    "3d_halfspace_lts": LONG,
    "3d_halfspace_stacey": GPU,
    "3d_tomographic_gradient": GPU,
    "3d_water_layer": GPU,
}
EXACT = {name for name in CASES if "fullspace" in name} | {"2d_fluid_solid_flat"}
"""These references are closed forms, on clocks of their own."""
LIMITS = {
    "2d_fluid_solid_flat": 0.016,  # the reference is itself 1.0% (x) and 1.6% (z) from an exact solution
    "2d_fullspace_acoustic": 0.02,  # and this one 1.3%
    # About three times what is measured. The others are held to 1%.
    "2d_anisotropic_layer": 0.0011,
    "2d_gmsh_inclusions": 0.0008,
    "2d_sh_force": 0.0002,
    "3d_halfspace_cpml": 0.007,
    "3d_halfspace_stacey": 0.004,
    "3d_tomographic_gradient": 0.0005,
    "3d_water_layer": 0.001,
}


def imported(reference, name, tmp_path):
    folder = reference / name
    if name == "3d_fullspace_force":  # it has the inputs of the attenuating run, and its README says to switch that off
        folder = shutil.copytree(folder, tmp_path / name, copy_function=shutil.copyfile)
        parameters = folder / "DATA/Par_file"
        parameters.write_text(re.sub(r"(?m)^ATTENUATION +=.*", "ATTENUATION = .false.", parameters.read_text()))
    return sem.import_specfem(folder, tmp_path / "case.yaml").config


def stored_traces(folder):
    """The times, and each station's traces as [component, sample]."""
    with np.load(folder / "reference.npz") as stored:
        times, stations = stored["time"], {}
        for key in sorted(stored.keys() - {"time"}):
            stations.setdefault(key.rpartition(".")[0], []).append(stored[key])
    if folder.name == "2d_fluid_solid_flat":  # it has its own clock and units, and its z points down
        return times - 0.1035, {name: np.multiply(own, [[1], [-1]]) / 4.45e10 for name, own in stations.items()}
    return times, {name: np.array(own) for name, own in stations.items()}


def misfits(result, folder):
    """For each station that the folder holds. Where it holds one component of several, that is the last, z."""
    times, stations = stored_traces(folder)
    # A closed form may run on a little past the record, and stored times are rounded.
    kept = times <= result.time[-1] + 0.01 * result.interval
    assert kept.mean() > 0.99 and times[0] >= result.time[0] - 0.01 * result.interval
    quantity = "velocity" if folder.name in ("3d_water_layer", "2d_fluid_solid_flat") else result.quantities[0]
    ours = dict(zip(result.names, CubicSpline(result.time, result.traces(quantity), axis=-1)(times[kept]), strict=True))
    found = {name: misfit(ours[name][-len(theirs) :], theirs[:, kept]) for name, theirs in stations.items()}
    print(folder.name, result.attributes["device"], *(f"{name} {value:.3%}" for name, value in found.items()))
    return np.array(list(found.values()))


@pytest.mark.parametrize("name", [pytest.param(name, marks=marks) for name, marks in CASES.items()])
def test_imported_case(reference, name, tmp_path):
    changes = [f"solver.device={'cuda' if CASES[name] == GPU else 'cpu'}"]
    if name == "2d_fluid_solid_flat":  # SPECFEM's own step and degree leave it 4% from the closed form
        changes += ["time={start: -0.12, end: 2}", "mesh.degree=5"]
    if name == "3d_fullspace_force":  # and its step leaves this one 1.4% from it
        changes += ["time.dispersion_correction=true"]
    result = sem.run(imported(reference, name, tmp_path), overrides=changes)
    assert misfits(result, reference / name).max() < LIMITS.get(name, 0.01)


@pytest.mark.slow
def test_the_refined_half_space_with_local_stepping(reference, solver, tmp_path):
    name = "3d_halfspace_lts"
    changes = ["time.local_stepping=true", *(f"solver.{key}={value}" for key, value in solver.items())]
    result = sem.run(imported(reference, name, tmp_path), overrides=changes)
    print(np.bincount(result.time_levels), result.attributes["time_step"])
    assert result.time_levels.max() >= 2
    assert misfits(result, reference / name).max() < 0.015


@pytest.mark.slow
def test_stations_a_decimetre_from_the_sea_floor_keep_their_sides(reference, tmp_path):
    config = sem.load_config(imported(reference, "3d_water_layer", tmp_path))
    shot = placed_shot(config)
    media = dict(zip(shot.receivers.names, shot.receivers.points.media, strict=True))
    assert [media[f"DB.X{number}"] for number in (5, 6, 7, 8)] == ["solid", "solid", "fluid", "fluid"]


@pytest.mark.parametrize("name", sorted(CASES.keys() - EXACT))
def test_imported_clock_and_names(reference, name, tmp_path):
    config = sem.load_config(imported(reference, name, tmp_path))
    times, traces = stored_traces(reference / name)
    ours = np.arange(config.time.start, config.time.end + config.output.interval / 2, config.output.interval)
    np.testing.assert_allclose(ours, times, atol=0.01 * config.output.interval)
    assert traces.keys() <= {receiver.name for receiver in config.receivers}


def test_poroelastic_case_is_refused(reference, tmp_path):
    with pytest.raises(sem.InputError, match="nummaterial_velocity_file, line 1: material 1 is poroelastic"):
        imported(reference, "3d_poroelastic", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "layer",
    [
        pytest.param("{type: pml, elements: 2}", id="thin"),
        pytest.param("{}", id="default", marks=pytest.mark.exhaustive),
    ],
)
def test_viscoelastic_full_space_in_a_smaller_box(reference, solver, layer, tmp_path):
    name, box = "3d_fullspace_viscoelastic", "{x: [-20, 540], y: [-20, 540], z: [-20, 540]}"
    changes = [f"mesh={{box: {box}, elements: [10, 10, 10]}}", "materials.0.region=null", "time={end: 0.583}"]
    changes += ["boundaries.all=absorbing", f"absorbing_layer={layer}", "output.interval=null", f"solver={solver}"]
    result = sem.run(imported(reference, name, tmp_path), overrides=changes)
    assert misfits(result, reference / name).max() < 0.01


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
    assert misfits(sem.run(config), reference / "2d_lamb").max() < 0.005
