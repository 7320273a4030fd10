"""A finite fault against its subfaults as point sources."""

import numpy as np
import pytest
from small_runs import ROCK

import sem
from sem.geography import Geography
from sem.io.acquisition import double_couple
from sem.signal.misfit import misfit

MAP = {"crs": "EPSG:32611"}
LONGITUDE, LATITUDE, AREA = -119.8, 50.0, 1e4


def subfaults(count, interval):
    random = np.random.default_rng(0)
    for _ in range(count):
        along, down = random.uniform(-1, 1, 2)
        rise = random.uniform(1.0, 1.4)
        rates = np.sin(np.pi * np.linspace(0, 1, round(rise / interval) + 1)) ** 4 * random.uniform(0.2, 1)
        place = LONGITUDE + 0.004 * along, LATITUDE + 0.002 * along, 500 + 200 * down
        yield place, (50 + 5 * along, 70, 30 + 40 * down), 0.3 + np.hypot(along, down) / 4, rates


def write_rupture(path, count, interval, version="1.0"):
    lines = [version, f"POINTS {count}"]
    for (longitude, latitude, depth), (strike, dip, rake), start, rates in subfaults(count, interval):
        speeds = " 200000 2.5" * (version == "2.0")
        lines.append(f"{longitude} {latitude} {depth / 1e3} {strike} {dip} {AREA * 1e4} {start} {interval}{speeds}")
        lines.append(f"{rake} {100 * rates.sum() * interval} {len(rates)} 0 0 0 0")
        lines += [" ".join(f"{100 * rate:.8e}" for rate in rates[n : n + 6]) for n in range(0, len(rates), 6)]
    path.write_text("\n".join(lines) + "\n")
    return path


def run(sources, solver, **changes):
    x, y = Geography(MAP["crs"]).to_metres(LONGITUDE, LATITUDE)
    settings = {
        "geography": MAP,
        "mesh": {"box": {"x": [x - 750, x + 750], "y": [y - 750, y + 750], "z": [-1000, 0]}, "elements": [5, 5, 3]},
        "materials": [ROCK],
        "boundaries": {"sides": "stacey", "bottom": "stacey"},
        "sources": sources,
        "receivers": [
            {"name": "L", "line": {"start": [x - 600, y + 500], "end": [x + 600, y], "count": 3}, "depth": 0}
        ],
        "time": {"start": -2.4, "end": 3, "step": 0.01, "dispersion_correction": True},
        "output": {"quantities": ["displacement", "velocity"], "low_pass": 5},  # the mesh resolves 4.5 Hz
        "solver": solver,
    }
    return sem.run(settings | changes)


def as_points(count, interval, rigidity, low_pass):
    sources = []
    for (longitude, latitude, depth), angles, start, rates in subfaults(count, interval):
        times = interval * np.arange(-10, 10 * len(rates) + 1) / 10
        dense = np.interp(times / interval, np.arange(len(rates)), rates)
        slip = (np.cumsum(dense) - dense / 2) * interval / 10
        tensor = double_couple(*angles) * rigidity * AREA
        sources.append(
            {
                "longitude": longitude,
                "latitude": latitude,
                "depth": depth,
                "moment_tensor": {
                    a + b: tensor[i, j] for i, a in enumerate("xyz") for j, b in enumerate("xyz") if i <= j
                },
                "time_function": {"type": "table", "times": times, "values": slip, "delay": start},
                "low_pass": low_pass,
            }
        )
    return sources


@pytest.mark.parametrize(
    ("version", "interval", "low_pass"), [("1.0", 0.02, None), ("2.0", 0.1, None), ("2.0", 0.004, 2.5)]
)
@pytest.mark.slow
def test_a_rupture_is_the_sum_of_its_subfaults(solver, tmp_path, version, interval, low_pass):
    rigidity = 2500 * 2000**2 if version == "2.0" else ROCK["density"] * ROCK["vs"] ** 2
    path = write_rupture(tmp_path / "rupture.srf", 150, interval, version)
    fault, points = (
        run([{"file": path, "low_pass": low_pass}], solver),
        run(as_points(150, interval, rigidity, low_pass), solver),
    )
    for quantity in "displacement", "velocity":
        errors = [misfit(*pair) for pair in zip(fault.traces(quantity), points.traces(quantity), strict=True)]
        print(version, interval, low_pass, quantity, f"{max(errors):.1e}")
        assert max(errors) < 1e-3


@pytest.mark.slow
def test_a_rupture_and_a_point_add_up_in_the_emulated_kernels(emulated_gpu, tmp_path):
    sources = [{"file": write_rupture(tmp_path / "rupture.srf", 40, 0.02)}, *as_points(1, 0.02, 3e11, None)]
    time = {"end": 1.0, "step": 0.01}
    together = run(sources, {"device": "cuda"}, time=time | {"start": -0.6})
    apart = sum(run([source], {"device": "cpu"}, time=time | {"start": -0.6}).traces() for source in sources)
    assert misfit(together.traces(), apart) < 1e-4


def test_a_rupture_outside_the_mesh_or_too_sharp_for_it_is_refused(tmp_path):
    path = write_rupture(tmp_path / "rupture.srf", 20, 0.02)
    with pytest.raises(sem.InputError, match=r"sources\[0\].file: the subfault of line \d+ .* more lie outside"):
        run([{"file": path}], {}, mesh={"box": {"x": [0, 9e5], "y": [5e6, 6e6], "z": [-450, 0]}, "elements": [2, 2, 1]})
    with pytest.raises(sem.InputError, match=r"sources\[0\].file: the box is too coarse"):
        run([{"file": path}], {}, materials=[ROCK | {"vs": 150}], time={"end": 30})
