"""Good configurations: values, paths, overrides, round trips and receivers."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from sem.acquisition.stations import list_receivers
from sem.config.loading import dump_config, load_config
from sem.config.schema import LinearProfile, Material, Ricker, Solver
from sem.errors import InputError

ROOT = Path(__file__).parent.parent

SAMPLE = """\
mesh:
  box: {x: [0, 30e3], y: [0, 30e3], z: [-17e3, 0]}
  elements: [30, 30, 17]
materials:
  - &rock {region: 1, vp: 6000, vs: 3464, density: 2700}
  - {<<: *rock, region: 1.10, z: [-1e3, 0], density: {value: 2000, gradient: [0, 0, -0.1]}}
boundaries: {top: Free, 3: RIGID}
sources:
  - position: [15e3, 15e3, -2e3]
    moment_tensor: {xy: 1e18}
    time_function: {type: Step, sigma: 0.06, delay: 0.36}
  - position: [1, 2, -3]
    force: [0, 0, 1.d10]
    time_function: {type: table, file: wavelet.txt}
receivers:
  - {name: 007, position: [21e3, 23e3, 0]}
  - {name: NO, line: {start: [0, 0, 0], end: [4, 2, 0], count: 3}}
  - {name: G, grid: {start: [0, 0, -1], end: [1, 20, -1], counts: [2, 3, 1]}}
time: {end: 9}
output:
  quantities: [displacement, Velocity]
  snapshots:
    - {type: surface, interval: 1}
    - {type: slice, interval: 1, y: 5}
solver: {device: auto}
"""

MARINE = """\
materials:
  - {region: sea, vp: 1500, vs: 0, density: 1000, qp: 1e4}
  - {region: mud, vp: 1700, vs: 300, density: 1800, qp: 60, qs: {value: 20, gradient: [0, -0.1]}}
  - {region: shale, vp: 3000, vs: 1500, density: 2300, thomsen: {epsilon: 0.2, delta: -0.1, gamma: 0.1, tilt: 30}}
  - region: rock
    stiffness: {c11: 9e10, c13: 3e10, c15: -1e9, c33: 8e10, c55: 3e10}
    density: 2700
    qkappa: 500
    qmu: {strengths: [0.01, 0.02]}
attenuation: {reference_frequency: 5, tolerance: 0.02, band: [0.5, 20], relaxation_times: [0.1, 0.01]}
absorbing_layer: {type: PML, elements: 6, region: 9}
sources:
  - {position: [0, -10], pressure: 1e5, side: Fluid, time_function: {type: ricker, frequency: 5}}
  - {position: [0, -20], moment_tensor: {xx: 1, yy: 1, zz: 1}, time_function: {type: ricker, frequency: 5}}
receivers:
  - {name: A, position: [9, -100], side: solid}
time: {end: 1}
output:
  quantities: [Pressure, velocity]
  snapshots: [{type: volume, interval: 1, quantities: [pressure]}]
"""

ANTIPLANE = """\
polarization: SH
materials:
  - {region: soil, vs: 300, density: 1800, qs: 20}
  - {region: rock, stiffness: {c44: 2e10, c46: 1e9, c66: 3e10}, density: 2700}
attenuation: {reference_frequency: 1}
sources:
  - {position: [0, -10], force: 1e6, time_function: {type: ricker, frequency: 5}}
  - {position: [0, -20], moment_tensor: {xy: 1, yz: 2}, time_function: {type: ricker, frequency: 5}}
time: {end: 1}
"""


def write(folder, text=SAMPLE):
    path = folder / "run.yaml"
    path.write_bytes(text.encode())
    return path


def test_values_mean_what_was_typed(tmp_path):
    config = load_config(write(tmp_path))
    assert config.mesh.box.x == (0, 30000)
    assert config.sources[1].force == (0, 0, 1e10)
    assert [material.region for material in config.materials] == ["1", "1.10"]
    assert config.materials[1].vp == 6000
    assert config.materials[1].density == LinearProfile(value=2000, gradient=(0, 0, -0.1))
    assert config.boundaries == {"top": "free", "3": "rigid"}
    assert config.output.quantities == ("displacement", "velocity")
    assert [series.name for series in config.output.snapshots] == ["surface", "slice"]


@pytest.mark.parametrize("text", ["\ufeff" + SAMPLE, SAMPLE.replace("\n", "\r\n"), f"---\n{SAMPLE}---\n"])
def test_other_ways_to_save_the_file(tmp_path, text):
    assert load_config(write(tmp_path)) == load_config(write(tmp_path, text))


def test_an_empty_heading_counts_as_left_out(tmp_path):
    assert load_config(write(tmp_path, SAMPLE.replace("{device: auto}", ""))).solver == Solver()


def test_paths_follow_where_they_were_given(tmp_path, monkeypatch):
    folder = tmp_path / "case"
    folder.mkdir()
    write(folder)
    monkeypatch.chdir(tmp_path)
    config = load_config("case/run.yaml")
    assert config.output.file == folder / "run.h5"
    assert config.sources[1].time_function.file == folder / "wavelet.txt"
    config = load_config("case/run.yaml", ["mesh={file: a.msh}", "output.file=b.h5", "sources.1.time_function.delay=1"])
    assert (config.mesh.file, config.output.file) == (tmp_path / "a.msh", tmp_path / "b.h5")
    assert config.sources[1].time_function.file == folder / "wavelet.txt"
    assert load_config(config.model_dump() | {"mesh": {"file": "c.msh"}}).mesh.file == tmp_path / "c.msh"


def test_python_values_in_a_mapping():
    wavelet = Ricker(type="ricker", frequency=np.float32(2))
    config = load_config(
        {
            "materials": [Material(region=np.int64(4), vp=2, vs=1, density=1)],
            "boundaries": {3: "free"},
            "sources": [{"position": np.zeros(2), "force": (0, 1), "time_function": wavelet}],
            "time": {"end": np.int32(1)},
        }
    )
    assert (config.dimension, config.materials[0].region, config.output.file) == (2, "4", None)
    assert list_receivers(config).names == []
    assert str(config.error(("time", "end"), "cause")) == "time.end: cause"


def test_overrides(tmp_path):
    changes = ["solver.device=CPU", "sources.0.position=[1,2,3]", "materials[0].vp=7e3", "boundaries.3=free"]
    config = load_config(write(tmp_path), [*changes, "receivers.3={name: 08, position: [0,0,0]}"])
    assert (config.solver.device, config.sources[0].position, config.receivers[3].name) == ("cpu", (1, 2, 3), "08")
    assert [material.vp for material in config.materials] == [7000, 6000]
    assert config.boundaries["3"] == "free"
    assert load_config(config, ["time.end=2"]).time.end == 2


def test_an_override_leaves_aliases_alone(tmp_path):
    text = SAMPLE.replace("boundaries:", "  - *rock\nboundaries:")
    config = load_config(write(tmp_path, text), ["materials.2.vs=1"])
    assert (config.materials[0].vs, config.materials[2].vs) == (3464, 1)


def test_later_errors_name_their_place(tmp_path):
    path = write(tmp_path)
    config = load_config(path, ["time.end=3"]).model_copy(update={"solver": Solver(device="cpu")})
    for copy in (config, load_config(config)):
        assert str(copy.error(("sources", 1, "position"), "cause")) == f"{path}, line 12, sources[1].position: cause"
        assert str(copy.error(("time", "end"), "cause")) == "--set time.end: cause"


@pytest.mark.parametrize("name", ["007", "null", "true", 'a "b": #c\\', "Zürich 🌋", "1e3", "<<", "- x"])
def test_a_dump_loads_back(tmp_path, name):
    content = load_config(write(tmp_path)).model_dump()
    content["receivers"][0]["name"] = name
    content["time"]["step"] = 1e-3 / 3
    config = load_config(content)
    (tmp_path / "elsewhere").mkdir()
    assert load_config(write(tmp_path / "elsewhere", dump_config(config))) == config


def test_fluids_attenuation_and_anisotropy(tmp_path):
    config = load_config(write(tmp_path, MARINE))
    sea, mud, shale, rock = config.materials
    assert [material.fluid for material in config.materials] == [True, False, False, False]
    assert [material.anisotropic for material in config.materials] == [False, False, True, True]
    assert (sea.qualities, mud.qs.value, rock.qmu.strengths) == ({"qp": 1e4}, 20, (0.01, 0.02))
    assert (shale.thomsen.tilt, shale.thomsen.azimuth, rock.stiffness.c15, rock.stiffness.c35) == (30, 90, -1e9, 0)
    assert (config.absorbing_layer.type, config.absorbing_layer.region) == ("pml", "9")
    assert (config.sources[0].pressure, config.sources[0].side, config.motion_axes) == (1e5, "fluid", "xz")


def test_sh_waves_take_one_number_as_a_force_and_no_vp(tmp_path):
    config = load_config(write(tmp_path, ANTIPLANE))
    assert (config.dimension, config.motion_axes, config.sources[0].force) == (2, "y", (1e6,))
    assert load_config(config, ["sources.0.force=[1e6]"]) == config


@pytest.mark.parametrize("text", [MARINE, ANTIPLANE], ids=["marine", "antiplane"])
def test_a_dump_of_any_physics_loads_back(tmp_path, text):
    config = load_config(write(tmp_path, text))
    assert load_config(write(tmp_path, dump_config(config))) == config


def test_lines_and_grids_expand(tmp_path):
    stations = list_receivers(load_config(write(tmp_path)))
    names, entries = stations.names, stations.given_positions.entries
    positions = np.column_stack([stations.given_positions.given, stations.given_positions.vertical])
    assert names == ["007", "NO0001", "NO0002", "NO0003", *(f"G000{number}" for number in range(1, 7))]
    assert entries.tolist() == [0] + [1] * 3 + [2] * 6
    assert positions[:4].tolist() == [[21e3, 23e3, 0], [0, 0, 0], [2, 1, 0], [4, 2, 0]]
    assert positions[4:].tolist() == [[x, y, -1] for y in (0, 10, 20) for x in (0, 1)]


def test_repeated_receiver_names_are_refused(tmp_path):
    config = load_config(write(tmp_path, SAMPLE.replace("007", "G0002")))
    with pytest.raises(InputError, match=r"line 18, receivers\[2\].name: .*'G0002'.*receivers\[0\]"):
        list_receivers(config)


def test_no_array_library_is_imported():
    code = "import sys, sem.config.loading; assert not {'numpy', 'scipy', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)


def test_the_reference_page_is_current(tmp_path):
    script = runpy.run_path(str(ROOT / "scripts" / "write_config_reference.py"))
    page = script["reference"]()
    assert page == script["PAGE"].read_text(encoding="utf-8"), "run scripts/write_config_reference.py"
    assert "| None |" not in page, "every key needs a description"
    load_config(write(tmp_path, page.split("```yaml")[1].split("```")[0]))
