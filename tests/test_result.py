import json
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
from cli_runs import EXTRAS, call, long_run, tiny
from written_results import antiplane, marine, traces

import sem

# As a run stored it before there were fluids, attenuation, SH waves and an absorbing layer.
EARLIER_CONFIG = """\
mesh:
  box: {x: [0.0, 2000.0], z: [-1000.0, 0.0]}
  elements: [10, 5]
materials:
  - {vp: 3000.0, vs: 1700.0, density: 2000.0}
boundaries: {}
sources:
  - position: [900.0, -300.0]
    moment_tensor: {xx: 0.0, yy: 0.0, zz: 0.0, xy: 0.0, xz: 1.0, yz: 0.0}
    time_function: {type: ricker, frequency: 2.5, delay: 0.0}
time: {end: 1.5, start: auto, step: auto, dispersion_correction: auto, local_stepping: auto}
output:
  quantities: [displacement, velocity, strain]
  peak_motion: true
  snapshots:
    - {type: volume, interval: 0.5, name: volume, quantities: [velocity]}
solver: {device: cpu, assembly: auto, precision: float32, threads: 1, allow_unresolved: false}
"""


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return sem.run(tiny(output=EXTRAS), output=tmp_path_factory.mktemp("result") / "run.h5")


@pytest.fixture
def copy(result, tmp_path):
    return shutil.copyfile(result.path, tmp_path / "copy.h5")


def test_describes_the_run(result):
    loaded = sem.load(str(result.path))
    assert (loaded.status, loaded.unfinished, loaded.dimension) == ("complete", None, 2)
    assert loaded.interval == loaded.attributes["time_step"]
    assert loaded.quantities == ["displacement", "velocity", "strain"]
    assert (loaded.components("strain"), loaded.units("velocity")) == (["xx", "zz", "xz"], "m/s")
    assert loaded.velocity.shape == (4, 2, len(loaded.time))
    assert loaded.source_positions.tolist() == [[900, -300]]
    assert loaded.config == sem.load_config(tiny(output=EXTRAS | {"file": result.path}))
    assert loaded.dispersion_corrected
    assert loaded.snapshots["volume"].is_file()
    assert loaded.energy.kinetic.shape == loaded.energy.time.shape and loaded.energy.potential.max() > 0
    assert loaded.peak_motion.values["velocity"].shape == (3, len(loaded.peak_motion.position))
    assert "complete" in repr(loaded) and "4 receivers" in repr(loaded)


def test_in_memory(result):
    plain = sem.run(tiny())
    assert (plain.path, plain.energy, plain.peak_motion, plain.snapshots) == (None, None, None, {})
    np.testing.assert_array_equal(plain.displacement, result.displacement)
    assert "in memory" in str(sem.inspect(plain))


@pytest.mark.parametrize(
    ("chosen", "rows"),
    [(["L0004", 0, "L0001", -3], [3, 0, 0, 1]), ("L0002", [1]), (0, [0]), (slice(1, 3), [1, 2]), ([], [])],
)
def test_some_receivers(result, chosen, rows):
    np.testing.assert_array_equal(result.traces("velocity", chosen), result.velocity[rows])


@pytest.mark.parametrize(
    ("quantity", "chosen", "message"),
    [
        ("acceleration", None, "holds no acceleration, only displacement, velocity, strain"),
        ("velocity", ["L001"], "no receiver 'L001'; did you mean"),
        ("velocity", [4], "none at index 4"),
        ("velocity", [True], "its name or its index"),
    ],
)
def test_refuses_what_it_lacks(result, quantity, chosen, message):
    with pytest.raises(sem.InputError, match=message):
        result.traces(quantity, chosen)


@pytest.mark.parametrize("size", [0, 5, 40, 600, 20_000, -1])
def test_truncated(copy, size):
    copy.write_bytes(copy.read_bytes()[:size])
    with pytest.raises(sem.InputError, match="truncated"):
        sem.load(copy)


def test_other_files(result, copy, tmp_path):
    (tmp_path / "text").write_text("mesh: {}")
    h5py.File(tmp_path / "other.h5", "w").close()
    with h5py.File(copy, "r+") as file:
        file.attrs["format_version"] = 99
    for path, message in [
        (tmp_path / "absent.h5", "no such file"),
        (tmp_path, "folder"),
        (tmp_path / "text", "not an HDF5 file"),
        (tmp_path / "other.h5", "another program"),
        (result.snapshots["volume"], "series of snapshots"),
        (copy, "newer"),
    ]:
        assert message in call("inspect", path, code=2).stderr


def test_a_config_that_no_longer_validates(copy):
    with h5py.File(copy, "r+") as file:
        file.attrs["config"] += "retired: 1\n"
    loaded = sem.load(copy)
    assert loaded.displacement.any()
    call("inspect", copy)
    with pytest.raises(sem.InputError, match="retired"):
        _ = loaded.config


def test_reading_needs_no_compiler(result):
    script = "import sem, sys; r = sem.load(sys.argv[1]); r.config, r.velocity; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, result.path], check=True)


@pytest.mark.slow
def test_reading_during_a_run_and_after_a_kill(tmp_path):
    with long_run(tmp_path) as (process, path):
        early = sem.load(path)
        traces = early.displacement
        assert early.status == "running" and traces.any() and np.isfinite(traces).all()
        assert "unfinished" in call("inspect", path).stdout
        process.kill()
        process.wait()
    late = sem.load(path)
    assert late.status == "running" and len(early.time) <= len(late.time) < late.planned_samples
    assert np.isfinite(late.displacement).all() and np.isfinite(late.energy.potential).all()
    np.testing.assert_array_equal(late.displacement[..., : len(early.time)], traces)


def test_a_file_from_before_fluids_and_sh_waves_opens_whole(result, copy):
    shutil.copyfile(result.snapshots["volume"], copy.with_name("copy.volume.vtkhdf"))
    with h5py.File(copy, "r+") as file:
        del file["receivers/medium"], file["sources/medium"], file.attrs["polarization"], file.attrs["layer_elements"]
        file.attrs["config"] = EARLIER_CONFIG
    earlier = sem.load(copy)
    assert (earlier.polarization, earlier.media, earlier.source_media) == ("p-sv", ["solid"] * 4, ["solid"])
    assert earlier.config.motion_axes == "xz" and earlier.energy and earlier.peak_motion
    assert sem.compare(earlier, result, "strain").worst.misfit == 0
    assert "in the solid" not in call("inspect", copy).stdout
    call("export", copy, "-o", copy.with_suffix(".csv"))
    assert "velocity z" in sem.plot(copy, "snapshot").get_suptitle()


def test_pressure_is_stored_as_a_scalar_and_read_as_one_component(tmp_path):
    result = marine(tmp_path / "run.h5", written=200)
    assert (result.quantities, result.components("pressure"), result.units("pressure")) == (["pressure"], ["p"], "Pa")
    assert (result.media, result.source_media) == (["fluid", "fluid", "solid"], ["fluid"])
    expected = traces(1)[..., :200]
    np.testing.assert_array_equal(result.pressure, expected, strict=True)
    for rows in [2, 0], []:
        np.testing.assert_array_equal(result.traces("pressure", rows), expected[rows], strict=True)
    with h5py.File(result.path) as file:
        stored = file["receivers/pressure"]
        assert (stored.shape, stored.attrs["units"]) == ((3, 300), "Pa") and np.isnan(stored[:, 200:]).all()


def test_sh_waves_have_their_own_components(tmp_path):
    result = antiplane(tmp_path / "run.h5")
    assert [result.components(name) for name in result.quantities] == [["y"], ["yz", "xy"], ["x", "z"]]
    np.testing.assert_array_equal(result.velocity, traces(1), strict=True)
    text = call("inspect", result.path).stdout
    assert "in 2-D for SH waves" in text and "(XX.C, y, 0.5 s)" in text and "in the solid" not in text


def test_the_summary_gives_the_media_where_there_is_a_fluid(tmp_path):
    path = marine(tmp_path / "run.h5").path
    text = call("inspect", path).stdout
    for part in "2 in the fluid: XX.A, XX.B", "1 in the solid: XX.C", "pressure peaks at 3 Pa", "absorbing layer":
        assert part in text
    assert json.loads(call("inspect", path, "--json").stdout)["media"]["sources"] == ["fluid"]
    assert "all in the solid" in str(sem.inspect(marine(tmp_path / "floor.h5", ["solid"] * 3, "solid")))
