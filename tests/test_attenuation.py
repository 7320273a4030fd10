"""Q as traces show it, the fit behind it, and the refusal of losses and stiffnesses that cannot be."""

import numpy as np
import pytest
from earth_models import WATER, ZINC
from hypothesis import given, settings
from hypothesis import strategies as st
from small_runs import ROCK, config, cube

import sem
from sem.mesh.box import box_mesh
from sem.model.mechanisms import fit_mechanisms
from sem.signal.misfit import misfit

FREQUENCY, APART, LENGTH = 2.0, 600.0, 12000.0


def plane_waves(kind, qualities, solver):
    """A long strip, one element wide, with a Q on each side of a source sheet. Gives frequencies, and Q and speed."""
    key = {"P": "qp", "S": "qs", "fluid": "qkappa"}[kind]
    base = {"vp": 2000.0, "vs": {"P": 1000.0, "S": 1200.0, "fluid": 0}[kind], "density": 2000.0}
    # Unequal Qp and Qs, as in real rock.
    materials = [
        base | {key: quality, "z": z} | ({"qs": quality * 0.6} if kind == "P" else {})
        for quality, z in zip(qualities, ([-LENGTH, 0], [0, LENGTH]), strict=True)
    ]
    width = 8e4 if kind == "P" else 100

    def drive(size):
        return {"P": {"force": [0, size]}, "S": {"force": size}, "fluid": {"moment_tensor": {"xx": size, "zz": size}}}[
            kind
        ]

    places, weights = sem.mesh.basis.gll_points(4), sem.mesh.basis.gll_weights(4)
    mesh = box_mesh([(0, width), (-LENGTH, LENGTH)], (1, 240))
    if kind == "P":  # walls too far to be heard in the middle of a wide strip
        mesh = box_mesh([(0, width), (-LENGTH, LENGTH)], (10, 240))
        places, weights = (places + 2 * np.arange(10)[:, None] - 9).ravel() / 10, np.tile(weights, 10)
    pulse = {"type": "ricker", "frequency": FREQUENCY}
    # At Q = 500 a wave loses a thousandth on this path, and at the band's ends float32's pressure is not that clean.
    heights = np.array([-300 - APART, -300, 300, 300 + APART])
    result = sem.Simulation(
        sem.load_config(
            {
                "materials": materials,
                "polarization": "sh" if kind == "S" else "p-sv",
                "attenuation": {"reference_frequency": 3.0},
                "boundaries": {"all": "stacey", "sides": "rigid" if kind == "fluid" else "free"},
                "sources": [
                    {"position": [width * (1 + x) / 2, 0], "time_function": pulse} | drive(1e9 * weight)
                    for x, weight in zip(places, weights, strict=True)
                ],
                "receivers": [{"name": f"R{n}", "position": [width / 2, z]} for n, z in enumerate(heights)],
                "time": {"end": 9},
                "output": {"quantities": ["pressure" if kind == "fluid" else "velocity"]},
                "solver": solver | {"allow_unresolved": True, "precision": "float64" if kind == "fluid" else "float32"},
            }
        ),
        mesh,
    )
    band, result = result.problem.fields[0].physics.losses.mechanisms.band, result.run()
    frequencies = np.geomspace(*band, 40)
    taper = np.interp(result.time, [6, 9], [1, 0])
    spectra = (result.traces(result.quantities[0])[:, -1] * taper) @ np.exp(
        -2j * np.pi * np.outer(result.time, frequencies)
    )
    ratios = spectra[[0, 3]] / spectra[[1, 2]]
    slowness = (1j * np.log(np.abs(ratios)) - np.unwrap(np.angle(ratios))) / (2 * np.pi * frequencies * APART)
    return (
        frequencies,
        (slowness**-2).real / (slowness**-2).imag,
        1 / slowness.real / base["vs" if kind == "S" else "vp"],
    )


@pytest.mark.parametrize("kind", ["S", "fluid", pytest.param("P", marks=pytest.mark.slow)])
@pytest.mark.parametrize("qualities", [(10, 500), (10, 10), (70, 70), (500, 500)])
def test_q_measured_from_traces(solver, kind, qualities):
    frequencies, measured, speeds = plane_waves(kind, qualities, solver)
    errors = np.abs(measured / np.array(qualities)[:, None] - 1)
    print(kind, qualities, frequencies[[0, -1]].round(2), errors.max(axis=1).round(4), errors.argmax(axis=1))
    assert errors.max() < 0.03
    for speed, quality in zip(speeds, qualities, strict=True):
        assert np.abs(speed / (frequencies / 3) ** (np.arctan(1 / quality) / np.pi) - 1).max() < 0.07 / quality + 2e-4


@settings(max_examples=15)
@given(st.floats(0.7, 3), st.floats(5, 1000), st.floats(1, 100), st.sampled_from([-1, 1]))
def test_fitted_mechanisms_are_passive_and_within_the_tolerance(decades, quality, spread, sign):
    band, losses = (0.37, 0.37 * 10**decades), (1 / quality / spread, 1 / quality)
    mechanisms, wanted = fit_mechanisms(band, sign, losses, 0.01, None), np.geomspace(*losses, 11)
    strengths = mechanisms.strengths(wanted)
    values = 1 + sign * (1 / (1 + 2j * np.pi * np.outer(np.geomspace(*band, 300), mechanisms.times))) @ strengths
    assert strengths.min() >= 0
    assert np.abs(wanted * values.real / np.abs(values.imag) - 1).max() < 0.0105


def test_the_band_follows_the_sources_and_the_record_but_not_the_mesh():
    def fit(count, end, function):
        settings = config(
            2, {}, materials=[ROCK | {"qmu": 30}], attenuation={"reference_frequency": 1}, time={"end": end}
        )
        settings["sources"][0]["time_function"] = function
        report = sem.check(settings, mesh=cube(2, count))
        assert "Q 30 is met as" in str(report)
        return report.setup.attenuation["solid"]

    step = {"type": "step", "sigma": 0.2}
    short = fit(5, 4, step)
    assert short == fit(11, 4, step)
    assert np.array(short.achieved) == pytest.approx(30, rel=0.01)
    assert short.speeds[0] == pytest.approx(np.array(short.band) ** (1 / (30 * np.pi)), abs=2e-3)
    longer = fit(5, 400, step)
    assert longer.band[0] < short.band[0] / 50
    assert len(longer.relaxation_times) > len(short.relaxation_times)


@pytest.mark.parametrize("loss", [{"qp": 25, "qs": 15}, {"qkappa": 12, "qmu": 40}])
def test_anisotropy_of_zero_attenuates_as_isotropy_does(loss):
    def run(material):
        settings = config(2, {}, materials=[material | loss], attenuation={"reference_frequency": 5})
        settings |= {"time": {"end": 1, "step": 0.003}, "output": {"quantities": ["velocity", "pressure"]}}
        return sem.run(settings, mesh=cube(2, 8))

    plain, general = run(ROCK), run(ROCK | {"thomsen": {"tilt": 50}})
    for quantity in "velocity", "pressure":
        assert misfit(general.traces(quantity), plain.traces(quantity)) < 1e-4


def test_constants_of_the_plane_alone_attenuate_as_the_whole_tensor_does():
    def run(material):
        settings = config(2, {}, materials=[material | {"qp": 40, "qs": 20}], attenuation={"reference_frequency": 1.5})
        return sem.run(settings | {"time": {"end": 1, "step": 0.003}}, mesh=cube(2, 8)).traces()

    wave, shear = (ROCK["density"] * ROCK[name] ** 2 for name in ("vp", "vs"))
    plane = {"c11": wave, "c33": wave, "c13": wave - 2 * shear, "c55": shear}
    assert misfit(run({"density": ROCK["density"], "stiffness": plane}), run(ROCK)) < 1e-4


def test_a_lossless_bulk_may_be_given_through_qp():
    def run(loss):
        settings = config(2, {}, materials=[ROCK | loss], attenuation={"reference_frequency": 1.5})
        return sem.run(settings | {"time": {"end": 1, "step": 0.003}}, mesh=cube(2, 8)).traces()

    assert misfit(run({"qp": 40 * 0.75 * (ROCK["vp"] / ROCK["vs"]) ** 2, "qs": 40}), run({"qmu": 40})) < 2e-3


@pytest.mark.parametrize(
    ("material", "message"),
    [
        (
            ROCK | {"qp": 200, "qs": 40},
            r"materials\[0\].qp: in region 'basin' qp 200 and qs 40 imply a negative Qκ.*93",
        ),
        (WATER | {"qp": {"value": 50, "gradient": [0, -0.1]}}, r"region 'basin' at \(.*Q is"),
        (
            {"density": 7100, "stiffness": ZINC["stiffness"] | {"c13": 120e9}},
            "'basin' the stiffness is not positive def",
        ),
        ({"density": 7100, "stiffness": {"c11": 1e10, "c33": 1e10}}, "c55 must be given"),
        (ROCK | {"thomsen": {"delta": 0.9}}, r"thomsen: in region 'basin' .* not positive definite"),
        (ROCK | {"thomsen": {"delta": -0.4}}, "not positive definite"),
        (ROCK | {"thomsen": {"epsilon": 0.1, "tilt": 30, "azimuth": 10}}, "couples P-SV and SH"),
    ],
)
def test_a_material_that_cannot_be_is_refused(material, message):
    mesh = cube(2, 6)
    mesh.regions["basin"] = np.arange(36)
    settings = config(2, {}, materials=[material | {"region": "basin"}], attenuation={"reference_frequency": 1})
    settings["sources"][0]["moment_tensor"] = {"xx": 1, "zz": 1}
    with pytest.raises(sem.InputError, match=message):
        sem.run(settings, mesh=mesh)
