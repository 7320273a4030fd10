"""What a model file holds: packed and missing values, and variables beside the properties."""

import h5py
import netCDF4
import numpy as np
import pytest
from test_models import LOSSY, assert_linear, configured, linear_on, refusal, sampled, section, sunken, write_netcdf
from test_models_files import numbers, tomography

import sem
from sem.discretization.domain import build_domain

AXES = {"z": np.linspace(-1000, 0, 4), "x": np.linspace(0, 1000, 3)}
ONES, NAN = np.ones((4, 3)), np.nan
PACKING = {"scale_factor": 10.0, "add_offset": 1500.0}


@pytest.mark.parametrize("suffix", ["nc", "h5"])
@pytest.mark.parametrize(
    ("dtype", "stored", "attributes", "expected"),
    [
        ("i1", [-56, 0, 100], PACKING | {"_Unsigned": "true"}, [3500, 1500, 2500]),
        ("i1", [-56, -1, -3], PACKING | {"_Unsigned": "true", "valid_max": 250}, [3500, NAN, NAN]),
        ("i1", [-56, -1, 0], PACKING | {"_Unsigned": "true", "missing_value": np.int8(-1)}, [3500, NAN, 1500]),
        ("f4", [3, 9, 0.5], {"valid_range": np.float32([1, 5])}, [3, NAN, NAN]),
        ("f4", [3, 9, 0], {"valid_range": [0.1, 5.1]}, [3, NAN, NAN]),
        ("f8", [3, 9, -1], {"valid_min": 0.0}, [3, 9, NAN]),
        ("f4", [3, 9999.9, 4], {"missing_value": 9999.9}, [3, NAN, 4]),
        ("f4", [3, 9999, 4], {"missing_value": "9999"}, [3, NAN, 4]),
        ("f4", [3, 12, 4], {"valid_range": "0, 9", "missing_value": "N/A"}, [3, NAN, 4]),
        ("f4", [3, 9999, 4], {"FillValue": 9999.0}, [3, NAN, 4]),
        ("i2", [1, -999, 300], PACKING | {"missing_value": -999, "valid_max": 200}, [1510, NAN, NAN]),
    ],
)
def test_packed_and_missing_values(tmp_path, suffix, dtype, stored, attributes, expected):
    path = tmp_path / f"m.{suffix}"
    if suffix == "nc":
        with netCDF4.Dataset(write_netcdf(path, {"z": [0, 1, 2]}, {}), "a") as file:
            file.createVariable("vs", dtype, ("z",))[:] = stored
            file["vs"].setncatts(attributes)
    else:
        with h5py.File(path, "w") as file:
            file.update({"z": [0, 1, 2], "vs": np.array(stored, dtype)})
            file["vs"].attrs.update(attributes)
    np.testing.assert_array_equal(numbers(path)[3:], expected)


@pytest.mark.parametrize("mark", [-999, 99999])
def test_an_undeclared_mark_is_not_blended_in(mark):
    model = section(extent={"x": [0, 1000], "z": [139, -1000]})
    model["arrays"]["density"][0] = mark
    assert f"such as {mark}" in refusal(sunken(2), {"model": model})


def test_a_wrong_label_of_a_unit_is_not_believed(tmp_path):
    path = write_netcdf(
        tmp_path / "m.nc", AXES, linear_on(AXES) | {"density": 2.5 * ONES}, {"density": {"units": "kg/m3"}}
    )
    assert "units: {density: g/cm3}" in refusal(sunken(2), {"model": path})


@pytest.mark.parametrize("name", ["epsilon", "VSH", "eta", "xi", "c11", "dlnVs", "vs_pert", "Q", "porosity"])
def test_another_physical_variable_is_refused_unless_ignored(tmp_path, name):
    np.savez(path := tmp_path / "m.npz", **AXES, **linear_on(AXES), **{name: 0.1 * ONES})
    assert f"ignore: [{name}]" in refusal(sunken(2, 1), {"model": path})
    assert_linear(*sampled(sunken(2, 1), {"model": {"file": path, "ignore": [name]}}))


def test_a_constant_anisotropy_is_not_passed_over(tmp_path):
    np.savez(path := tmp_path / "m.npz", **AXES, **linear_on(AXES), epsilon=0.2)
    assert "also holds epsilon" in refusal(sunken(2), {"model": path})
    assert_linear(*sampled(sunken(2), {"model": path, "thomsen": {"epsilon": 0.2}}))
    assert "'epsilom', which `ignore` lists" in refusal(sunken(2), {"model": {"file": path, "ignore": "epsilom"}})


def test_harmless_variables_do_not_stop_a_run(tmp_path):
    names = "vs_std", "VpUnc", "sigma_vs", "mask", "hit_count", "latitude", "lon", "utm_x", "vp_vs", "resolution"
    np.savez(path := tmp_path / "m.npz", **AXES, **linear_on(AXES), **dict.fromkeys(names, ONES), moho=[3, 3, 4], dx=5)
    assert_linear(*sampled(sunken(2), {"model": path}))


def test_a_section_may_carry_its_longitudes(tmp_path):
    with netCDF4.Dataset(path := write_netcdf(tmp_path / "m.nc", AXES, linear_on(AXES)), "a") as file:
        for name in "longitude", "latitude":
            file.createVariable(name, "f8", ("x",))[:] = [10, 10.003, 10.006]
    assert_linear(*sampled(sunken(2), {"model": path}))


def test_q_under_other_spellings(tmp_path):
    path = write_netcdf(tmp_path / "m.nc", AXES, linear_on(AXES) | {"Q_p": 90 * ONES, "Q-S": 60 * ONES})
    values = sampled(sunken(2), {"model": path}, names=("qp", "qs"), **LOSSY)[1]
    assert np.allclose(values["qp"], 90) and np.allclose(values["qs"], 60)
    write_netcdf(path, AXES, linear_on(AXES) | {"qmu": 8 * ONES}, {"qmu": {"units": "1000/Q"}})
    assert "not Q itself" in refusal(sunken(2), {"model": path}, **LOSSY)


@pytest.mark.parametrize("model", [section(), lambda x, z: {"vs": 1000}])
def test_a_model_of_which_nothing_is_used_is_refused(model):
    assert "none of its values" in refusal(sunken(2), {"model": model, "vp": 3000, "vs": 1700, "density": 2000})


def test_a_material_without_elements_is_refused():
    assert "applies to no element" in refusal(sunken(2), {"model": section()}, {"model": section(), "z": [10, 20]})


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(" ", "\u00a0"),
        lambda text: text.replace("\n", " as in the 2nd survey\n"),
        lambda text: text.replace("\n", " 7\n"),
        lambda text: text.replace(" ", ";").replace(".", ","),
        lambda text: "Basin model 3\n\n" + text,
    ],
    ids=["no-break spaces", "words", "a label", "semicolons", "title"],
)
def test_tomography_text_as_people_save_it(tmp_path, dimension, change):
    (tmp_path / "clean.xyz").write_text(tomography(dimension))
    (tmp_path / "changed.xyz").write_text(change(tomography(dimension)), encoding="utf-8")
    np.testing.assert_array_equal(numbers(tmp_path / "changed.xyz"), numbers(tmp_path / "clean.xyz"))


@pytest.mark.parametrize(
    ("heading", "extra", "unused"),
    [
        ("", " 0.25", ["column 6"]),
        ("", " 0.25 0.1", ["column 6", "column 7"]),
        ("# x z vp vs rho epsilon vs_std\n", " 0.25 12.5", ["epsilon"]),
    ],
)
def test_further_columns_of_a_tomography_file(tmp_path, heading, extra, unused):
    (path := tmp_path / "m.xyz").write_text(heading + tomography(2, extra))
    assert f"ignore: [{', '.join(unused)}]" in refusal(sunken(2), {"model": {"file": path, "ignore_q": True}})
    assert_linear(*sampled(sunken(2), {"model": {"file": path, "ignore": unused}}))


def below_surface(path, top=0):
    depths = np.array([top, 2000])
    attributes = {"depth": {"long_name": "depth below earth surface"}, "density": {"units": "Mg/m3"}}
    return write_netcdf(path, {"depth": depths}, {"vp": 4000 + depths, "vs": 2000, "density": 2.5}, attributes)


def test_depths_below_the_surface_need_a_key_where_that_is_not_level(tmp_path):
    path, low = below_surface(tmp_path / "m.nc"), sem.box_mesh([(0, 1000), (-1000, -200)], (1, 1))
    assert "add model: {..., depth_from: surface}" in refusal(low, {"model": path})
    with pytest.raises(sem.InputError, match="depth_from: surface"):
        build_domain(sem.load_config(configured(2, {"model": path}), ["time.end=1"]), low)
    for mesh, model, zero in [
        (low, {"file": path, "depth_from": "surface"}, -200),
        (low, {"file": path, "depth_from": "zero"}, 0),
        (low, below_surface(tmp_path / "above.nc", -500), 0),
        (sunken(2, 1), path, 0),
    ]:
        (_, z), values = sampled(mesh, {"model": model})
        np.testing.assert_allclose(values["vp"], 4000 + zero - z, rtol=1e-6)
        np.testing.assert_allclose(values["density"], 2500)


@pytest.mark.parametrize(
    ("header", "rows", "more"),
    [
        ("depth,vp,rho,vs", "0,5.8,2.7,3.4\n1,5.8,2.7,3.4", {}),
        ("# Depth (m)  Vs (m/s)  Vp (m/s)  Density (kg/m3)", "0 3400 5800 2700\n1000 3400 5800 2700", {}),
        ("depth vp rho vs unit", "0 5.8 2.7 3.4 granite\n1 5.8 2.7 3.4 gneiss", {}),
        ("depth_km vp vs vs_std rho", "0 5.8 3.4 0.1 2.7\n1 5.8 3.4 0.1 2.7", {}),
        ("depth vp vs rho Qs Qp", "0 5.8 3.4 2.7 80 170\n1 5.8 3.4 2.7 80 170", {"qs": 80, "qp": 170}),
        ("z vp vs rho Qp Qmu", "0 5.8 3.4 2.7 170 80\n1 5.8 3.4 2.7 170 80", {"qs": 80, "qp": 170}),
        ("# depth vp vs rho Qkappa Qmu", "0 5.8 3.4 2.7 900 80\n1 5.8 3.4 2.7 900 80", {"qmu": 80, "qkappa": 900}),
    ],
)
def test_a_layered_file_follows_its_header(tmp_path, header, rows, more):
    (path := tmp_path / "m.nd").write_text(f"{header}\n{rows}\n")
    expected = {"vp": 5800, "vs": 3400, "density": 2700} | more
    values = sampled(sunken(2, 1), {"model": path}, names=tuple(expected), **(LOSSY if more else {}))[1]
    for key, value in expected.items():
        np.testing.assert_allclose(values[key], value, rtol=1e-6)


@pytest.mark.parametrize(
    ("header", "extra", "message"),
    [
        ("depth vp vs rho epsilon delta", " 0.1 0.2", "also holds epsilon, delta"),
        ("depth vp vp/vs rho", "", "it has no vs"),
        ("depth vp vs rho 1000/Qp 1000/Qs", " 5 10", "also holds 1000_over_Qp"),
        ("thickness vp vs rho", "", "its first column is 'thickness'"),
        ("depth in km, vp, rho, vs", "", "Give each column one name"),
    ],
)
def test_a_layered_header_that_cannot_be_followed(tmp_path, header, extra, message):
    (path := tmp_path / "m.nd").write_text(f"{header}\n0 5.8 3.4 2.7{extra}\n1 5.8 3.4 2.7{extra}\n")
    assert message in refusal(sunken(2, 1), {"model": path})


def test_a_tomography_file_follows_its_header(tmp_path):
    lines = tomography(2).splitlines()
    swapped = [" ".join(np.array(line.split())[[0, 1, 2, 4, 3]]) for line in lines[4:]]
    (path := tmp_path / "m.xyz").write_text("\n".join([*lines[:4], "# x(UTM) z(m) vp rho vs", *swapped]))
    assert_linear(*sampled(sunken(2, 1), {"model": path}))
