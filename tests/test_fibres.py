"""Fibre-optic channels against the strain along them."""

import numpy as np
import pytest
from small_runs import config, cube

import sem
from sem.signal.misfit import misfit
from sem.validation import analytic
from sem.validation.pulses import ricker


@pytest.mark.parametrize("dimension", [2, 3])
def test_a_channel_is_the_mean_strain_along_its_gauge_even_round_a_corner(solver, dimension):
    path = np.array([[100.0, 150, 200], [500, 150, 900], [800, 550, 900]])[:, [0, 2] if dimension == 2 else slice(None)]
    fibre = {"name": "F", "fibre": {"path": path, "spacing": 190, "gauge_length": 120}}
    runs = np.linalg.norm(np.diff(path, axis=0), axis=1)
    marks = 60 + 190 * 4 + np.linspace(-60, 60, 1201)[:-1] + 0.05
    tangents = (np.diff(path, axis=0) / runs[:, None])[(marks > runs[0]).astype(int)]
    places = np.column_stack([np.interp(marks, np.cumsum([0, *runs]), axis) for axis in path.T])
    receivers = [fibre, *({"name": f"R{n}", "position": place} for n, place in enumerate(places))]
    result = sem.run(
        config(dimension, solver, receivers=receivers, output={"quantities": ["strain"]}), mesh=cube(dimension, 5)
    )

    pairs = [(0, 0), (1, 1), (0, 1)] if dimension == 2 else [(0, 0), (1, 1), (2, 2), (1, 2), (0, 2), (0, 1)]
    weights = np.column_stack([tangents[:, i] * tangents[:, j] * (1 + (i != j)) for i, j in pairs])
    wanted = np.einsum("rc,rct->t", weights, result.traces("strain")) / len(marks)
    strain, rate = (result.traces(name)[4, 0] for name in ("axial_strain", "axial_strain_rate"))
    assert misfit(strain, wanted) < 2e-3
    assert misfit(rate[1:-1], np.gradient(strain, result.time)[1:-1]) < 5e-3
    assert len(result.fibre.names) == (runs.sum() - 120) // 190 + 1


def test_a_fibre_alone_records_the_analytic_wave():
    pulse, force, source = ricker(2), [3e9, -5e9], np.array([430.0, 610])
    settings = config(2, {}, boundaries={"all": "absorbing"})
    settings["sources"] = [{"position": source, "force": force, "time_function": pulse.config}]
    settings["receivers"] = [
        {"name": "F", "fibre": {"path": [[900, 100], [900, 300]], "spacing": 50, "gauge_length": 10}}
    ]
    result, medium = sem.run(settings, mesh=cube(2, 12)), analytic.UniformMedium(**settings["materials"][0])
    low, high = (analytic.full_space_force(medium, force, [900, z] - source, pulse, result.time)[1] for z in (150, 160))
    assert result.fibre.positions[1] == pytest.approx([900, 155])
    assert misfit(result.traces("axial_strain")[1, 0], (high - low) / 10) < 0.005


def test_a_fibre_at_a_depth_follows_the_ground():
    mesh = cube(2, 10)
    mesh.points[:, 1] *= 1 + np.minimum(mesh.points[:, 0], 1000 - mesh.points[:, 0]) * 0.75e-3
    fibre = {"name": "F", "depth": 0, "fibre": {"path": [[0], [1000]], "spacing": 25, "gauge_length": 50}}
    fibres = sem.Simulation(sem.load_config(config(2, {}, receivers=[fibre])), mesh).receivers.fibres
    x, z = fibres.positions.T
    np.testing.assert_allclose(x, 0.8 * fibres.distances, atol=1e-6)  # the slopes are three in four
    np.testing.assert_allclose(z, 1000 + 0.75 * np.minimum(x, 1000 - x), atol=1e-6)
    assert fibres.distances[-1] == 1225


@pytest.mark.parametrize(
    ("path", "message"),
    [([[0, 0], [0, 8]], "8 m long, less than one gauge"), ([[5, 5], [5, 1200]], "corner 2 at .* outside")],
)
def test_a_fibre_that_cannot_lie_there_is_refused(path, message):
    fibre = {"name": "F", "fibre": {"path": path, "spacing": 1, "gauge_length": 10}}
    with pytest.raises(sem.InputError, match=message):
        sem.run(config(2, {}, receivers=[fibre]), mesh=cube(2, 5))
