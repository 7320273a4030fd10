"""Snapshots and peak motion hold what receivers at the same places record."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from small_runs import awkward, config, cube
from written_results import antiplane, layers, marine

import sem

MOTIONS = ["displacement", "velocity", "acceleration"]


def read_with_vtk(path):
    """(time, grid) for each step, through VTK's own reader."""
    vtk = pytest.importorskip("vtk")
    reader = vtk.vtkHDFReader()
    reader.SetFileName(str(path))
    reader.UpdateInformation()
    for time in reader.GetOutputInformation(0).Get(vtk.vtkStreamingDemandDrivenPipeline.TIME_STEPS()):
        reader.UpdateTimeStep(time)
        yield time, reader.GetOutput()


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize(
    "series", [{"type": "volume"}, {"type": "surface"}, {"type": "slice", "x": 500, "spacing": 125}]
)
def test_vtk_reads_the_right_values_times_and_cells(dimension, series, tmp_path):
    vtk = pytest.importorskip("vtk")
    from vtk.util.numpy_support import vtk_to_numpy

    place = [500, 250, 1000]
    settings = config(dimension, {}, time={"end": 1, "dispersion_correction": False})
    settings["receivers"] = [{"name": "R", "position": place if dimension == 3 else place[::2]}]
    settings["output"] = {"quantities": MOTIONS, "snapshots": [series | {"interval": 0.25, "quantities": MOTIONS}]}
    result = sem.run(settings, mesh=cube(dimension, 4), output=tmp_path / "run.h5")
    times = []
    for time, grid in read_with_vtk(result.snapshots[series["type"]]):
        sample, point = np.abs(result.time - time).argmin(), grid.FindPoint((500, 250 * (dimension == 3), 1000))
        assert result.time[sample] == pytest.approx(time, abs=1e-9)
        for name in MOTIONS:
            found, trace = vtk_to_numpy(grid.GetPointData().GetArray(name))[point], result.traces(name)[0]
            assert found[:: 4 - dimension] == pytest.approx(trace[:, sample], abs=1e-5 * float(np.abs(trace).max()))
        times.append(time)
    assert times == pytest.approx(np.arange(-3, 5)[: len(times)] * 0.25, abs=result.interval / 2)
    assert len(times) >= 7

    sizes = vtk.vtkCellSizeFilter()
    sizes.SetInputData(grid)
    sizes.Update()
    rank = dimension - (series["type"] != "volume")
    measure = vtk_to_numpy(sizes.GetOutput().GetCellData().GetArray(["Length", "Area", "Volume"][rank - 1]))
    assert measure.min() > 0
    assert measure.sum() == pytest.approx(1000.0**rank)


@pytest.mark.parametrize(
    ("write", "quantity", "along"), [(marine, "pressure", [1]), (antiplane, "velocity", [0, 1, 0])]
)
def test_vtk_reads_pressure_as_a_scalar_and_sh_motion_along_y(tmp_path, write, quantity, along):
    pytest.importorskip("vtk")
    from vtk.util.numpy_support import vtk_to_numpy

    field = layers()[2]
    for size, (_, grid) in enumerate(read_with_vtk(write(tmp_path / "run.h5").snapshots["volume"])):
        found = vtk_to_numpy(grid.GetPointData().GetArray(quantity))
        np.testing.assert_array_equal(found, np.squeeze(size * field * along))
    assert size == 2


def test_a_vertical_slice_reaches_the_ground_under_topography():
    mesh = cube(3, 4)
    mesh.points[:, 2] *= 1 + mesh.points[:, 0] / 4000
    settings = config(3, {}, output={"file": "unused.h5", "snapshots": [{"type": "slice", "y": 400, "interval": 1}]})
    x, _, z = sem.Simulation(sem.load_config(settings), mesh).views[0].points.T
    assert [z[x == at].max() for at in np.unique(x)] == pytest.approx(1000 + np.unique(x) / 4, abs=0.1)


@pytest.mark.parametrize("dimension", [2, 3])
def test_peak_motion_is_the_largest_that_a_receiver_records(dimension):
    settings = config(dimension, {}, time={"end": 1, "step": 0.004, "dispersion_correction": False})
    settings["receivers"] = [{"name": "R", "position": [400, 600, 1000][-dimension:]}]
    settings["output"] = {"quantities": MOTIONS, "peak_motion": True}
    result = sem.run(settings, mesh=awkward(dimension, 5))
    peaks = result.peak_motion
    point = np.linalg.norm(peaks.position - result.positions[0], axis=1).argmin()
    for name in MOTIONS:
        trace = result.traces(name)[0]
        expected = [np.linalg.norm(part, axis=0).max() for part in (trace[:-1], trace[-1:], trace)]
        assert peaks.values[name][:, point] == pytest.approx(expected, rel=1e-4)


def test_overwriting_removes_the_replaced_runs_snapshots(tmp_path):
    settings = config(2, {}, output={"snapshots": [{"type": "surface", "interval": 1}]})
    sem.run(settings, mesh=cube(2, 4), output=tmp_path / "run.h5")
    assert len(list(tmp_path.iterdir())) == 2
    sem.run(config(2, {}), mesh=cube(2, 4), output=tmp_path / "run.h5", overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["run.h5"]


def test_output_that_cannot_fit_is_refused_before_anything_is_replaced(tmp_path, monkeypatch):
    sem.run(config(2, {}), mesh=cube(2, 4), output=tmp_path / "run.h5")
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=0))
    settings = config(2, {}, output={"snapshots": [{"type": "volume", "interval": 0.01}]})
    with pytest.raises(sem.InputError, match="the output needs"):
        sem.run(settings, mesh=cube(2, 4), output=tmp_path / "run.h5", overwrite=True)
    assert sem.load(tmp_path / "run.h5").status == "complete"


def test_output_goes_where_a_link_points(tmp_path):
    (tmp_path / "run.h5").symlink_to(tmp_path / "elsewhere.h5")
    for overwrite in False, True:
        sem.run(config(2, {}), mesh=cube(2, 4), output=tmp_path / "run.h5", overwrite=overwrite)
        assert (tmp_path / "run.h5").is_symlink()
        assert sem.load(tmp_path / "elsewhere.h5").status == "complete"


@pytest.mark.skipif(sys.platform == "win32", reason="needs file locks")
def test_a_live_run_is_not_replaced_even_when_asked(tmp_path):
    refusals = []

    def intrude(steps):
        with pytest.raises(sem.InputError, match="another run is writing it now") as refusal:
            sem.run(config(2, {}), mesh=cube(2, 4), output=tmp_path / "run.h5", overwrite=True)
        refusals.append(refusal)

    assert sem.run(config(2, {}), mesh=cube(2, 4), output=tmp_path / "run.h5", progress=intrude).status == "complete"
    assert refusals
