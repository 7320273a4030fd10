"""Bad configurations each get one message with the place and the cause."""

import pytest
from test_config import ANTIPLANE, MARINE, SAMPLE, write

from sem.config import limits
from sem.config.loading import load_config
from sem.errors import InputError

FLAT = {
    "materials": [{"vp": 2, "vs": 1, "density": 1}],
    "sources": [{"position": [0, 0], "moment_tensor": {"xz": 1}, "time_function": {"type": "step", "sigma": 1}}],
    "time": {"end": 1},
}


def refusal(source, overrides=()):
    with pytest.raises(InputError) as caught:
        load_config(source, overrides)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("elements:", "elemnts:", "line 3, mesh.elemnts: unknown key; the nearest valid key is 'elements'"),
        ("density: 2700", "rho: 2700", "line 5, materials[0].rho: unknown key; the nearest valid key is 'density'"),
        ("type: Step", "typ: step", "time_function.typ: unknown key; the nearest valid key is 'type'"),
        ("type: Step, ", "", "line 11, sources[0].time_function: the key 'type' is missing"),
        ("type: Step", "type: heaviside", "type: expected one of ricker, gaussian, step, table"),
        ("sigma: 0.06", "sigma: 0,06", "write numbers with a decimal point"),
        ("vp: 6000", "vp:6000", "put a space after the colon"),
        ("solver:", "time:", "line 25, time: repeated key; it is already given on line 19"),
        ("time: {end: 9}\n", "", "run.yaml: the key 'time' is missing"),
        ("vp: 6000", "vp: true", "line 5, materials[0].vp: expected a finite number"),
        ("vp: 6000", "vp: .nan", "expected a finite number"),
        ("vp: 6000", "vp: 1e999", "expected a finite number"),
        ("vp: 6000", "vp: 6 km/s", "in SI units"),
        ("vp: 6000", "vp: 3900", "materials[0].vp: vp² must exceed"),
        ("density: 2700", "density: -1", "materials[0].density: must be above zero"),
        ("value: 2000, ", "", "line 6, materials[1].density: the key 'value' is missing"),
        ("[0, 0, -0.1]", "[0, -0.1]", "density.gradient: has 2 entries, but mesh.box is 3-D"),
        ("[-1e3, 0]", "[0, 0]", "materials[1].z: the low end"),
        ("vs: 3464", "vs: 1, qmu: 9", "line 5, materials[0].qmu: Q needs the frequency at which the speeds hold"),
        ("vs: 3464", "vs: 1, Qs: 9", "the nearest valid key is 'qs'"),
        ("solver: {device: auto}", "polarization: sh", "line 25, polarization: only a 2-D run"),
        ("solver:", "pml:", "the nearest valid key is 'absorbing_layer'"),
        ("[0, 0, 1.d10]", "1e10", "sources[1].force: has 1 entries, but mesh.box is 3-D"),
        ("end: 9", "end: 9, start: 9", "time.end: the end, 9 s, must come after"),
        ("end: 9", "end: 9, step: 0", "time.step: must be above zero"),
        ("end: 9", "end: 9, dispersion_correction: 1", "expected auto, true or false"),
        ("mesh:\n", "mesh:\n  file: a.msh\n", "exactly one of file, box"),
        ("mesh:\n", "mesh:\n  degree: 9\n", "from 2 to 8"),
        ("  elements: [30, 30, 17]\n", "", "a box needs the key 'elements'"),
        ("[30, 30, 17]", "[30, 17]", "mesh.elements: has 2 entries, but the box is 3-D"),
        ("[30, 30, 17]", "[30, 1.5, 17]", "mesh.elements[1]: expected a whole number"),
        ("RIGID", "pml", "line 7, boundaries.3: expected one of free, rigid"),
        ("xy: 1e18", "xy: 0", "moment_tensor: every component is zero"),
        ("1.d10", "0", "force: every component is zero"),
        ("    force: [0, 0, 1.d10]\n", "", "line 12, sources[1]: needs exactly one of force, moment_tensor"),
        ("[1, 2, -3]", "[1 2 -3]", "with commas between the numbers"),
        ("file: wavelet.txt", "times: [0, 1]", "exactly one of file, values"),
        ("file: wavelet.txt", "times: [0, 1], values: [0]", "1 values for 2 times"),
        ("file: wavelet.txt", "times: [0, 1, 1], values: [0, 1, 2]", "times[2]: times must rise"),
        ("file: wavelet.txt", "times: [0, 1], values: [0.02, 1]", "taper its start"),
        ("wavelet.txt", '"C:\\temp\\a.txt"', "single quotes"),
        ("name: NO,", "name: NO, position: [0, 0, 0],", "exactly one of position, line, grid"),
        ("[4, 2, 0]", "[0, 0, 0]", "the line ends where it starts"),
        ("[2, 3, 1]", "[1, 3, 1]", "counts[0]: a count of 1 needs"),
        ("[2, 3, 1]", "[2, 3, 2]", "counts[2]: start and end are equal"),
        ("[2, 3, 1]", "[2000, 3000, 1]", "the limit is 1,000,000"),
        ("Velocity", "Displacement", "displacement is listed twice"),
        ("[displacement, Velocity]", "velocity", "output.quantities: expected a list"),
        ("y: 5", "y: 5, name: Surface", "snapshots[0] is also named"),
        ("y: 5", "y: 5, name: a/b", "part of a file name"),
        ("y: 5", "y: 5, z: 0", "exactly one of x, y, z"),
        ("type: slice", "type: volume", "only a slice takes"),
        ("  elements", "\telements", "line 3: not valid YAML: found a tab"),
        ("    force", "   force", "line 13: not valid YAML"),
        ("{end: 9}", "{end: 9", "from line 19"),
        ("solver:", "---\nsolver:", "line 25: a second YAML document"),
        ("*rock", "*stone", "needs a complete &stone"),
        ("{end: 9}", "!include time.yaml", "tag !include is not supported"),
        ("{end: 9}", "[" * 50 + "]" * 50, "nested deeper"),
    ],
)
def test_a_fault_in_the_file(tmp_path, old, new, expected):
    assert old in SAMPLE
    assert expected in refusal(write(tmp_path, SAMPLE.replace(old, new, 1)))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("reference_frequency: 5, ", "", "attenuation: the key 'reference_frequency' is missing"),
        ("qp: 60", "qkappa: 60", "materials[1].qs: give qkappa and qmu, or qp and qs"),
        ("qp: 60, ", "", "materials[1].qs: it needs qp beside it"),
        ("vs: 1500", "vs: 1500, qp: 50", "materials[2].qp: in a solid it needs qs"),
        ("qp: 60", "qp: 0.02", "give Q itself"),
        ("[0, -0.1]", "[0, 0, -0.1]", "materials[1].qs.gradient: has 3 entries"),
        *[
            ("qp: 1e4", f"{key}: {value}", f"line 2, materials[0].{key}: a fluid (vs: 0) has no shear")
            for key, value in [("qmu", 9), ("qs", 9), ("thomsen", "{epsilon: 0.1}")]
        ],
        ("qp: 1e4", "qp: {strengths: [0.1, 0.1]}", "a fluid takes a Q"),
        ("[0.01, 0.02]", "[0.01]", "qmu.strengths: has 1 entries, but attenuation.relaxation_times has 2"),
        ("[0.01, 0.02]", "[0.5, 0.5]", "their sum must be below 1"),
        ("[0.1, 0.01]", "[0.1, 0.1]", "listed twice"),
        ("[0.1, 0.01]", str(list(range(1, 12))), "the limit is 10"),
        ("tolerance: 0.02", "tolerance: 2", "0.01 means 1%"),
        ("[0.5, 20]", "[0, 20]", "band: the low end must be above zero"),
        ("vs: 0, ", "", "the key 'vs' is missing; a fluid has vs: 0"),
        ("vs: 0", "vs: -1", "materials[0].vs: must be above zero"),
        ("vp: 1500, ", "", "materials[0]: the key 'vp' is missing"),
        ("qkappa: 500", "vp: 500", "materials[3].vp: the stiffness sets this already"),
        ("c15", "c51", "stiffness.c51: unknown key"),
        ("type: PML", "type: sponge", "expected one of auto, pml, graded"),
        ("elements: 6", "elements: 1", "from 2 to 40"),
        ("pressure: 1e5", "pressure: 0", "sources[0].pressure: it is zero"),
        ("pressure: 1e5", "pressure: 1, force: [0, 1]", "found force and pressure"),
        ("side: solid", "side: water", "receivers[0].side: expected one of solid, fluid"),
        ("yy: 1", "yz: 1", "moment_tensor.yz: a 2-D run has the axes x and z and no y"),
    ],
)
def test_a_fault_in_the_physics(tmp_path, old, new, expected):
    assert old in MARINE
    assert expected in refusal(write(tmp_path, MARINE.replace(old, new, 1)))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("SH", "love", "polarization: expected one of p-sv, sh"),
        ("SH", "p-sv", "sources[0].force: has 1 entries"),
        ("force: 1e6", "force: [0, 1e6]", "sources[0].force: for SH waves it is one number"),
        ("force: 1e6", "pressure: 1", "sources[0].pressure: SH waves have no pressure"),
        ("xy: 1", "xz: 1", "moment_tensor.xz: SH waves have the components xy and yz only"),
        ("vs: 300, density: 1800, qs: 20", "vs: 0, density: 1000", "materials[0].vs: a fluid carries no SH waves"),
        ("time:", "output: {quantities: [pressure]}\ntime:", "output.quantities: SH waves have no pressure"),
        (
            "time:",
            "output: {snapshots: [{type: volume, interval: 1, quantities: [pressure]}]}\ntime:",
            "snapshots[0].quantities: SH waves have no pressure",
        ),
    ],
)
def test_a_fault_in_a_run_of_sh_waves(tmp_path, old, new, expected):
    assert old in ANTIPLANE
    assert expected in refusal(write(tmp_path, ANTIPLANE.replace(old, new, 1)))


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("solver.device", "expected KEY=VALUE"),
        ("solver.device=gpu", "--set solver.device: expected one of auto, cpu, cuda"),
        ("materials.0.qmu=", "--set materials.0.qmu: the value is missing"),
        ("solvr.device=cpu", "--set solvr: unknown key; the nearest valid key is 'solver'"),
        ("sources.5.low_pass=1", "an index from 0 to 1"),
        ("time.end.x=1", "has no part 'x'"),
        ("time.end=[1", "--set time.end: not valid YAML"),
        ("materials.0.vs=5", "materials[0].vp (with --set materials[0].vs): vp²"),
        ("sources=[]", "needs at least one entry"),
        ("sources.0.moment_tensor.xy=1", "no y"),
        ("output.snapshots.0={type: slice, interval: 1, y: 0}", "no y"),
        ("receivers.0={name: A, position: [0, 0, 0]}", "has 3 entries, but sources[0].position is 2-D"),
    ],
)
def test_a_fault_in_an_override(override, expected):
    assert expected in refusal(FLAT, [override])


@pytest.mark.parametrize("value", [True, float("nan"), float("inf"), 10**400, 1j, None])
def test_python_values_that_are_no_numbers(value):
    assert refusal(FLAT | {"time": {"end": value}}).startswith("time.end: expected a finite number")


def test_files_that_hold_no_configuration(tmp_path, monkeypatch):
    assert "cannot be read" in refusal(tmp_path / "absent.yaml")
    assert "cannot be read" in refusal(tmp_path)
    assert "empty" in refusal(write(tmp_path, "# nothing\n"))
    assert "expected keys with values" in refusal(write(tmp_path, "just words"))
    path = tmp_path / "run.yaml"
    for encoding in ("utf-16", "latin-1"):
        path.write_text("# Zürich\n" + SAMPLE, encoding=encoding)
        assert "line 1: this is not UTF-8" in refusal(path)
    aliases = "".join(f"a{level + 1}: &a{level + 1} [{f'*a{level}, ' * 10}]\n" for level in range(9))
    assert "aliases expanded" in refusal(write(tmp_path, "a0: &a0 1\n" + aliases))
    monkeypatch.setattr(limits, "FILE_BYTES", 100)
    assert "larger than the limit" in refusal(write(tmp_path))
