"""The readers of models: how files are saved, and what can be wrong with them."""

import gzip

import h5py
import numpy as np
import pytest
from test_models import LOSSY, assert_linear, linear, linear_on, refusal, sampled, sunken, write_netcdf

import sem
from sem.config.models import VelocityModel
from sem.io.gridded import containers
from sem.io.models import text, units
from sem.io.models.formats import read_contents


def tomography(dimension, extra=""):
    steps = {"x": 500.0, "y": 1000.0, "z": -250.0} if dimension == 3 else {"x": 500.0, "z": -250.0}
    axes = [np.arange(1000 / abs(step) + 1) * step for step in steps.values()]
    rows = [[0] * dimension + [axis[-1] for axis in axes], steps.values(), map(len, axes), [2e3, 5e3] + [1e3, 3e3] * 2]
    lines = [" ".join(map(str, row)) for row in rows]
    for place in np.array(np.meshgrid(*axes, indexing="ij")).T.reshape(-1, dimension) + 0.0:
        values = linear(place[0], place[1] * (dimension == 3), place[-1]).values()
        lines.append(" ".join(map(str, [*place, *values])) + extra)
    return "\n".join(lines) + "\n"


def numbers(path):
    contents = read_contents(VelocityModel(file=path))
    properties = [each.read((slice(None),) * len(each.axes)).ravel() for each in contents.properties.values()]
    return np.concatenate([*(axis.values for axis in contents.axes.values()), *properties])


@pytest.mark.parametrize("dimension", [2, 3])
def test_a_packed_tomography_file_with_q_is_read_in_blocks(tmp_path, monkeypatch, dimension):
    monkeypatch.setattr(text, "BLOCK", 200)
    (tmp_path / "model.xyz.gz").write_bytes(gzip.compress(tomography(dimension, " 90 60").encode()))
    names = "vp", "vs", "density", "qp", "qs"
    places, values = sampled(sunken(dimension, 2), {"model": tmp_path / "model.xyz"}, names=names, **LOSSY)
    assert_linear(places, values)
    assert np.allclose(values["qp"], 90) and np.allclose(values["qs"], 60)


def test_specfems_own_tomography_file(reference):
    model = {"file": reference / "3d_tomographic_gradient/DATA/tomo_files/tomography_model.xyz", "fill": "nearest"}
    (_, _, z), values = sampled(sem.box_mesh([(0, 134e3), (0, 134e3), (-60e3, 0)], (2, 2, 3)), {"model": model})
    np.testing.assert_allclose([values["vp"], values["vs"]], [2500 - z / 10, 1500 - z / 17.3], atol=0.01)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\n3 5\n", "\n3 6\n", "line 2: 6 samples -250 apart lead from z = 0 to -1250"),
        ("\n3 5\n", "\n3e9 5\n", "line 3: the counts must"),
        ("5000.0", "3700.0", "line 19: vp is 3800, outside the header's range of 2000 to 3700"),
        ("\n500.0 0.0", "\n600.0 0.0", "line 6: this row is at (600, 0), but the header puts it at (500, 0)"),
        ("1000.0 -1000.0 3800.0 1900.0 2450.0\n", "", "3 × 5 = 15 rows, but only 14 follow"),
        ("3800.0 1900.0 2450.0\n", "3800 1900 2450\n1 1 1 1 1\n", "line 20: the header declares 3 × 5 = 15 rows"),
        ("3800.0", "NaN", "line 19: expected a finite number"),
        ("3800.0", "", "line 19: expected 5 numbers, found 4"),
    ],
)
def test_a_tomography_file_must_agree_with_its_header(tmp_path, old, new, message):
    (tmp_path / "model.xyz").write_text(tomography(2).replace(old, new))
    assert message in refusal(sunken(2), {"model": {"file": tmp_path / "model.xyz", "fill": "nearest"}})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.nd", "0 2 1 2\n2 2 1 2\n1 2 1 2\n", "line 3: the depth 1 follows 2"),
        ("m.nd", "0 2 1 2\n2 2 1 2\n2 3 1 2\n2 4 1 2\n", "depth 2 is listed three times"),
        ("m.nd", "0 2 1 2\n2 2 l 2\n", "line 2: expected a finite number, found 'l'"),
        ("m.nd", "0 2000 1000 2000\n2 2000 1000 2000\n", "vp is 2e+06"),
        ("m.tvel", "P\nS\n0 2 1 2\n0.5 2 1 2\n", "depth from 0 to 500 m, but the mesh reaches depth"),
        ("m.tvel", "", "two or more rows"),
        ("m.nc", "text", "not in NetCDF format"),
        ("m.h5", "text", "not in HDF5 format"),
        ("m.npz", "text", "not in NumPy's format"),
        ("m.xyz.gz", "text", "not in gzip format"),
        ("m.csv", "x,z,vp", "`format` chooses another"),
    ],
)
def test_bad_files_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    found = refusal(sunken(2), {"model": tmp_path / name})
    assert name in found and message in found


def test_the_order_of_equally_long_axes_is_never_guessed(tmp_path):
    axes, path = {"z": np.linspace(-1000, 0, 4), "x": np.linspace(0, 1000, 4)}, tmp_path / "m.h5"
    with h5py.File(path, "w") as file:
        file.update(axes | linear_on(axes))
    assert "axes: [z, x]" in refusal(sunken(2), {"model": path})
    assert_linear(*sampled(sunken(2), {"model": {"file": path, "axes": ["z", "x"]}}))
    with h5py.File(path, "a") as file:
        for key in "vp", "vs", "density":
            for dimension, name in zip(file[key].dims, axes, strict=True):
                dimension.attach_scale(file[name])
    assert_linear(*sampled(sunken(2), {"model": path}))


def test_only_the_part_that_the_mesh_needs_is_read(tmp_path, monkeypatch):
    axes = {"z": np.linspace(500, -4500, 51), "x": np.linspace(-1000, 9000, 101)}
    path, sizes, read = write_netcdf(tmp_path / "m.nc", axes, linear_on(axes)), [], containers.Variable.read
    monkeypatch.setattr("sem.model.volume.SLAB", 60)
    monkeypatch.setattr(containers.Variable, "read", lambda *given: sizes.append((part := read(*given)).size) or part)
    assert_linear(*sampled(sunken(2), {"model": path}))
    assert sum(sizes) == 51 + 101 + 3 * 15 * 15


@pytest.mark.parametrize(
    ("name", "spellings", "expected"),
    [
        ("vp", ["km.s-1", "km/s", "km s-1", "KM/SEC", "km s^-1", "kilometers per second", "km*s**-1"], 1000),
        ("vs", ["m.s-1", "m/s", "m s⁻¹", "metre/second"], 1),
        ("density", ["g.cm-3", "g/cm^3", "g/cc", "g/cm³", "gram/cm3"], 1000),
        ("density", ["kg.m-3", "kg/m3", "kg m-3", "kilogram/meter^3"], 1),
        ("depth", ["km", "kilometer", "Kilometres"], 1000),
    ],
)
def test_spellings_of_units(name, spellings, expected):
    assert {units.factor(name, spelling, None) for spelling in spellings} == {expected}
