"""Fluids, and their coupling to solids."""

import h5py
import numpy as np
import pytest
from earth_models import RICKER, SHALE, WATER, point, sea, sea_materials
from small_runs import ROCK, config, cube

import sem
from sem.signal.misfit import misfit
from sem.validation.pulses import ricker

SHOT = {"position": [310, 880], "pressure": 3e7, "time_function": RICKER}
FLAT = [WATER | {"z": [500, 1000]}, ROCK | {"z": [0, 500]}]
DIMENSIONS = [2, pytest.param(3, marks=pytest.mark.slow)]


@pytest.mark.parametrize("dimension", DIMENSIONS)
@pytest.mark.parametrize("lossy", [False, True])
def test_reciprocity_across_a_curved_sea_floor(solver, dimension, lossy):
    """A volume V at A moves B along F as far as F at B lowers the pressure at A: F · u = −V p."""
    wet, dry = point(dimension, 310, 450, 880), point(dimension, 720, 260, 330)
    force, volume = np.array(point(dimension, 3e9, -5e9, 8e9)), 40.0
    losses = ({"qkappa": 40}, {"qp": 50, "qs": 30}, SHALE | {"qmu": 80}) if lossy else ()
    settings = config(dimension, solver, materials=sea_materials(*losses), boundaries={}, time={"end": 2})
    settings |= {"attenuation": {"reference_frequency": 2}, "output": {"quantities": ["displacement", "pressure"]}}
    if dimension == 3 and solver["device"] == "cpu":  # the default layer would hold 99% of the elements
        settings["absorbing_layer"] = {"elements": 3}

    def run(source, position, receiver):
        sources = [source | {"position": position, "time_function": RICKER}]
        changes = {"sources": sources, "receivers": [{"name": "R", "position": receiver}]}
        return sem.run(settings | changes, mesh=sea(dimension, 8 if dimension == 2 else 4))

    explosion = dict.fromkeys(("xx", "yy", "zz"), volume * WATER["density"] * WATER["vp"] ** 2)
    work = force @ run({"moment_tensor": explosion}, wet, dry).traces()[0]
    error = misfit(-volume * run({"force": force}, dry, wet).traces("pressure")[0, 0], work)
    print(dimension, lossy, solver, f"{error:.1e}")
    assert error < 1e-4


@pytest.mark.parametrize("dimension", DIMENSIONS)
def test_a_closed_sea_keeps_the_work_that_the_source_did(solver, dimension):
    source = SHOT | {"position": point(dimension, 310, 450, 880)}
    settings = config(dimension, solver | {"precision": "float64"}, materials=sea_materials(), sources=[source])
    settings |= {
        "boundaries": {"all": "free", "xmin": "rigid"},
        "receivers": [{"name": "R", "position": source["position"]}],
    }
    settings |= {"time": {"end": 3, "dispersion_correction": False}}
    settings["output"] = {"quantities": ["pressure"], "energy_interval": 0.1}
    result = sem.run(settings, mesh=sea(dimension, 4))
    time, kinetic, potential = result.energy
    total, step = (kinetic + potential)[time > 1.2], result.interval
    assert np.ptp(total) < 1e-7 * total.mean()  # the source is at rest to this share
    assert min(np.ptp(kinetic[time > 1.2]), np.ptp(potential[time > 1.2])) > 0.01 * total.mean()
    pulse = ricker(1.5)(result.time)
    flow = 4 * np.pi * source["pressure"] / WATER["density"] * step * (np.cumsum(pulse) - pulse / 2)
    assert total.mean() == pytest.approx(step * flow @ result.traces("pressure")[0, 0], rel=1e-4)


def test_each_side_of_the_sea_floor_is_recorded_and_stored(tmp_path):
    receivers = [
        {"name": "default", "position": [640, 500]},
        {"name": "solid", "position": [640, 500], "side": "solid"},
        {"name": "fluid", "position": [640, 500], "side": "fluid"},
    ]
    settings = config(2, {}, materials=FLAT, receivers=receivers, sources=[SHOT | {"position": [310, 500]}])
    settings["output"] = {"quantities": ["displacement", "pressure", "strain"]}
    result = sem.run(settings, mesh=cube(2, 10), output=tmp_path / "run.h5")
    assert (list(result.media), list(result.source_media)) == (["solid", "solid", "fluid"], ["fluid"])
    (default, solid, fluid), pressure, strain = (
        result.traces(),
        result.traces("pressure")[:, 0],
        result.traces("strain"),
    )
    assert (default == solid).all()
    assert misfit(fluid[1], solid[1]) < 0.01  # they move together across the floor,
    assert misfit(fluid[0], solid[0]) > 0.5  # and slip along it
    shear = ROCK["density"] * ROCK["vs"] ** 2
    lame, stretch = ROCK["density"] * ROCK["vp"] ** 2 - 2 * shear, strain[:, 0] + strain[:, 1]
    assert misfit(lame * stretch[1] + 2 * shear * strain[1, 1], -pressure[2]) < 0.01
    assert misfit(pressure[1], -(lame + 2 / 3 * shear) * stretch[1]) < 1e-5
    assert misfit(pressure[2], -WATER["density"] * WATER["vp"] ** 2 * stretch[2]) < 0.03
    with h5py.File(tmp_path / "run.h5") as file:
        assert file["receivers/pressure"].shape == (3, len(result.time))


def test_pressure_in_a_lossy_solid_follows_the_bulk_modulus():
    settings = config(2, {}, materials=[ROCK | {"qkappa": 10, "qmu": 50}], attenuation={"reference_frequency": 1.5})
    settings |= {"boundaries": {}, "time": {"end": 6}, "output": {"quantities": ["pressure", "strain"]}}
    result = sem.run(settings, mesh=cube(2, 8))
    spectra = np.fft.rfft([result.traces("pressure")[0, 0], result.traces("strain")[0, :2].sum(axis=0)])
    modulus = np.interp(1.5, np.fft.rfftfreq(len(result.time), result.interval), -spectra[0] / (spectra[1] + 1e-30))
    assert modulus.real / modulus.imag == pytest.approx(10, rel=0.02)
    assert modulus.real == pytest.approx(ROCK["density"] * (ROCK["vp"] ** 2 - 4 / 3 * ROCK["vs"] ** 2), rel=0.01)


def test_snapshots_show_what_receivers_record_in_both_media(solver, tmp_path):
    places, quantities = [[650, 750], [350, 250]], ["displacement", "velocity", "pressure"]
    settings = config(2, solver, materials=FLAT, sources=[SHOT], time={"end": 0.5, "dispersion_correction": False})
    settings["receivers"] = [{"name": f"R{n}", "position": place} for n, place in enumerate(places)]
    series = [{"type": kind, "interval": 0.1, "quantities": quantities} for kind in ("volume", "surface")]
    settings["output"] = {"quantities": quantities, "snapshots": series, "peak_motion": True}
    result = sem.run(settings, mesh=cube(2, 10), output=tmp_path / "run.h5")
    with h5py.File(result.snapshots["volume"]) as file:
        points, times = file["VTKHDF/Points"][:, ::2], file["VTKHDF/Steps/Values"][()]
        assert len(points) == 41 * 42
        shown = [np.linalg.norm(points - place, axis=1).argmin() for place in places]
        samples = np.round((times - result.time[0]) / result.interval).astype(int)
        for name in quantities:
            values = file[f"VTKHDF/PointData/{name}"][()].reshape(len(times), len(points), -1)[:, shown, ::2]
            assert misfit(values.transpose(1, 2, 0), result.traces(name)[..., samples]) < 1e-4
    assert (result.peak_motion.position[:, 1] == 500).all()


def test_a_net_flow_is_refused_before_float32_would_spoil_it():
    def run(end, precision):
        settings = config(2, {"precision": precision}, materials=[WATER], boundaries={}, time={"end": end})
        settings["sources"] = [SHOT | {"time_function": {"type": "gaussian", "sigma": 0.1}}]
        settings |= {"receivers": [{"name": "R", "position": [700, 300]}], "output": {"quantities": ["pressure"]}}
        return sem.run(settings, mesh=cube(2, 6)).traces("pressure")

    wanted = run(3.5, "float64")
    assert np.abs(run(3.5, "float32") - wanted).max() < 1e-3 * np.abs(wanted).max()
    with pytest.raises(sem.InputError, match=r"its mean is not zero.*float64"):
        run(20, "float32")


def test_a_lasting_pressure_in_a_sealed_fluid_needs_float64():
    settings = config(2, {}, materials=[WATER | {"z": [0, 500]}, ROCK | {"z": [500, 1000]}], time={"end": 30})
    settings |= {"boundaries": {"all": "rigid"}, "output": {"quantities": ["pressure"]}}
    settings["sources"][0]["time_function"] = {"type": "step", "sigma": 2}
    with pytest.raises(sem.InputError, match=r"lasting pressure in the sealed fluid around element \d+.*float64"):
        sem.run(settings, mesh=cube(2, 4))
    pressure = sem.run(settings | {"solver": {"precision": "float64"}}, mesh=cube(2, 4)).traces("pressure")[0, 0]
    assert np.ptp(pressure[-len(pressure) // 4 :]) < 1e-3 * abs(pressure[-1])


def test_a_sealed_fluid_stays_clean_in_float32(solver):
    def run(solver):
        settings = config(2, solver, materials=[WATER], boundaries={"all": "rigid"}, sources=[SHOT])
        settings |= {"time": {"end": 200, "step": 0.01}, "output": {"quantities": ["pressure", "velocity"]}}
        settings["receivers"] = settings["receivers"][:1]
        return sem.run(settings, mesh=cube(2, 5))

    single, double = run(solver), run({"device": "cpu", "precision": "float64"})
    for quantity in single.quantities:
        assert misfit(single.traces(quantity), double.traces(quantity)) < 2e-3


def test_the_pressure_of_a_source_is_that_at_one_metre():
    pulse, offset = ricker(2), np.array([310.0, 240, -170])
    source = {"position": [430, 520, 610], "pressure": 2e5, "time_function": pulse.config}
    settings = config(3, {}, materials=[WATER], boundaries={"all": "absorbing"}, sources=[source])
    settings |= {
        "receivers": [{"name": "R", "position": offset + source["position"]}],
        "output": {"quantities": ["pressure"]},
    }
    result, distance = sem.run(settings, mesh=cube(3, 6)), np.linalg.norm(offset)
    assert misfit(result.traces("pressure")[0, 0], 2e5 * pulse(result.time - distance / WATER["vp"]) / distance) < 0.003


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sources": [SHOT | {"position": [310, 200]}]}, r"sources\[0\].pressure: it lies in a solid"),
        ({"sources": [SHOT | {"pressure": None, "force": [0, 1]}]}, r"sources\[0\].force: it lies in a fluid"),
        ({"sources": [SHOT | {"pressure": None, "moment_tensor": {"xz": 1}}]}, "bears no shear"),
        ({"sources": [SHOT | {"position": [310, 1000]}]}, "on the free surface of a fluid"),
        ({"sources": [SHOT | {"time_function": {"type": "step", "sigma": 0.3}}]}, "ends on an offset"),
        (
            {"receivers": [{"name": "A", "position": [5, 5], "side": "fluid"}]},
            "A has the side fluid, but lies in a solid",
        ),
        ({"materials": [WATER | {"z": [530, 1000]}, ROCK | {"z": [0, 530]}]}, "A fluid must end on element faces"),
        ({"materials": [WATER], "output": {"peak_motion": True}}, "all fluid"),
    ],
)
def test_what_has_no_meaning_is_refused(changes, message):
    with pytest.raises(sem.InputError, match=message):
        sem.run(config(2, {"allow_unresolved": True}, materials=FLAT, sources=[SHOT]) | changes, mesh=cube(2, 10))


@pytest.mark.parametrize(
    ("receiver", "quantity"),
    [
        ({"position": [250, 1000]}, "pressure"),
        ({"position": [250], "depth": 0}, "velocity"),
        ({"fibre": {"path": [[100, 1000], [400, 1000]], "spacing": 50, "gauge_length": 50}}, "velocity"),
    ],
)
def test_a_receiver_on_the_sea_surface_must_be_confirmed(receiver, quantity):
    settings = config(2, {}, materials=FLAT, sources=[SHOT], output={"quantities": [quantity]})
    unconfirmed = settings | {"receivers": [receiver | {"name": "A"}]}
    with pytest.raises(sem.InputError, match=r"receivers\[0\]: .* free surface of a fluid.*allow_afloat") as refusal:
        sem.prepare(unconfirmed, mesh=cube(2, 10))
    assert sem.check(unconfirmed, mesh=cube(2, 10)).refusal == str(refusal.value)
    sem.prepare(settings | {"receivers": [receiver | {"name": "A", "allow_afloat": True}]}, mesh=cube(2, 10))


def test_a_buoy_and_a_hanging_fibre_record_what_they_should():
    hanging = {"name": "F", "fibre": {"path": [[100, 1000], [100, 600]], "spacing": 50, "gauge_length": 50}}
    settings = config(
        2, {}, materials=FLAT, sources=[SHOT], receivers=[{"name": "A", "position": [250, 1000]}, hanging]
    )
    assert sem.check(settings, mesh=cube(2, 10)).setup.warnings[0].startswith("A lies on the free surface")
