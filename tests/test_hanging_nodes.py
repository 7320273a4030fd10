"""Local refinement with hanging nodes: continuity, convergence, energy, reciprocity and the adjoint."""

from dataclasses import replace

import h5py
import mesh_shapes as shapes
import numpy as np
import pytest
from earth_models import RICKER, point, sea, sea_materials
from numpy_reference import Reference
from small_runs import ROCK, awkward, config, cube, loaded

import sem
from sem.discretization.interpolation import Sites
from sem.io.meshes import read_mesh, write_mesh
from sem.mesh.topology import build_topology
from sem.meshing.refinement import refine
from sem.signal.misfit import misfit
from sem.space import geometry
from sem.space.location import locate

CPU = {"device": "cpu", "threads": 1, "precision": "float64", "allow_unresolved": True}


def zone(dimension, low, high, size):
    axes = "xyz" if dimension == 3 else "xz"
    return {name: [a, b] for name, a, b in zip(axes, point(dimension, *low), point(dimension, *high), strict=True)} | {
        "size": size
    }


def at_random(mesh, seed, generations=2):
    """Halve some cells along random axes, a few times over."""
    random = np.random.default_rng(seed)
    shortest = geometry.longest_edges(mesh, slice(None)).min() / 2 ** (generations - 1)
    spots = random.uniform(0, 1000, (3, mesh.dimension))
    axes = random.random((3, mesh.dimension)) < 0.7

    def wanted(cells, roots):
        nodes = cells.points[cells.cells]
        holds = ((nodes.min(axis=1)[:, None] <= spots) & (spots <= nodes.max(axis=1)[:, None])).all(axis=2)
        return (holds @ axes) & (geometry.longest_edges(cells, slice(None)) > 0.99 * shortest)

    return refine(mesh, wanted, lambda count: None)


def first_meshes(dimension):
    unstructured = shapes.moved(shapes.through_simplices(shapes.unit_box(dimension, 2)), lambda points: 1000 * points)
    return {"box": cube(dimension, 4), "awkward": awkward(dimension, 4), "unstructured": unstructured}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["box", "awkward", "unstructured"])
@pytest.mark.parametrize("dimension", [2, 3])
def test_any_field_is_continuous_and_the_mass_is_whole(dimension, kind, seed):
    mesh = at_random(first_meshes(dimension)[kind], seed)
    problem = loaded(config(dimension, CPU, mesh={"degree": 3 + seed % 2}), mesh)[0]
    field, mesh = problem.fields[0], problem.domain.mesh
    cells = np.flatnonzero(problem.domain.topology.halves.any(axis=(1, 2)))[::3]
    assert len(cells)
    places = geometry.positions(mesh, cells, 2).reshape(dimension, -1).T  # on the faces, and mostly not at nodes
    found = locate(mesh, places)
    hits = np.arange(len(found.point))
    sites = Sites(field, hits, hits, found.cell, found.reference, np.ones(len(hits)))
    values = sites.values() @ np.random.default_rng(0).normal(size=field.node_count)
    assert len(hits) > 1.5 * len(places)
    assert abs(np.diff(values)[np.diff(found.point) == 0]).max() < 1e-7

    inverse_mass = field.operator.inverse_mass
    volume = (1 / inverse_mass[inverse_mass > 0]).sum() * problem.length**dimension / ROCK["density"]
    assert volume == pytest.approx(1000**dimension, rel=1e-6)


@pytest.mark.parametrize("dimension", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_the_kernels_match_numpy(kernels, dimension):
    mesh = at_random(awkward(dimension, 3), 1)
    settings = config(dimension, kernels | {"precision": "float64", "allow_unresolved": True}, mesh={"degree": 3})
    settings |= {"materials": [ROCK | {"qmu": 30}], "attenuation": {"reference_frequency": 2}}
    settings["time"] = {"end": 0.1, "local_stepping": False}
    settings["sources"][0]["time_function"] = {"type": "ricker", "frequency": 80}
    simulation = sem.prepare(settings, mesh=mesh)
    assert misfit(simulation.run().displacement, Reference(simulation).traces()["displacement"]) < 1e-10


def test_errors_fall_spectrally_through_a_refined_pocket():
    def traces(degree, refined):
        settings = config(2, CPU, boundaries={"all": "free"}, time={"end": 0.9, "step": 2e-4})
        settings["mesh"] = {"degree": degree, "refine": [zone(2, (500, 0, 300), (620, 0, 1000), 35)] * refined}
        # A smooth load, since a point source would limit the rate.
        grid = np.mgrid[-3:3.1:0.5, -3:3.1:0.5].reshape(2, -1).T
        pulse = {"type": "ricker", "frequency": 4}
        settings["sources"] = [
            {"position": (250 + 50 * at).tolist(), "force": [0, 1e9 * np.exp(-at @ at)], "time_function": pulse}
            for at in grid
        ]
        settings["receivers"] = [{"name": "in", "position": [560, 800]}, {"name": "past", "position": [850, 1000]}]
        return sem.run(settings | {"output": {"interval": 0.005}}, mesh=cube(2, 8)).displacement

    exact = traces(8, False)
    errors = [[misfit(traces(degree, refined), exact) for degree in (3, 4, 5, 6)] for refined in (True, False)]
    print(errors)
    assert (np.diff(np.log(errors[0])) < -np.log(3)).all()
    assert (np.array(errors[0]) < 1.3 * np.array(errors[1])).all()


@pytest.mark.slow
@pytest.mark.parametrize("levels", [False, True])
def test_energy_is_conserved_over_100_000_steps(solver, levels):
    settings = config(2, solver | {"precision": "float64"}, boundaries={"all": "free"}, materials=sea_materials())
    settings["solver"]["allow_unresolved"] = True
    settings["mesh"] = {"refine": [zone(2, (400, 0, 450), (500, 0, 800), 35)]}
    settings["time"] = {"end": 1.0, "local_stepping": levels}
    step = sem.prepare(settings, mesh=sea(2, 4)).time_axis.step
    settings["time"] |= {"end": 1e5 * step, "step": step}
    settings["output"] = {"energy_interval": 1000 * step, "interval": 50 * step}
    result = sem.run(settings, mesh=sea(2, 4))
    energy = result.energy
    total = (energy.kinetic + energy.potential)[energy.time > 3]
    assert result.time_levels.any() == levels
    assert np.ptp(total) < 1e-9 * total.mean()


@pytest.mark.parametrize("dimension", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_reciprocity_holds_between_a_hanging_face_and_a_coarse_element(solver, dimension):
    ends = point(dimension, 500, 530, 570), point(dimension, 130, 210, 900)
    forces = point(dimension, 1, 2, -3), point(dimension, -2, 1, 1)

    def along(source, receiver):
        settings = config(dimension, solver | {"precision": "float64"}, time={"end": 0.3})
        settings["mesh"] = {"degree": 3, "refine": [zone(dimension, (510, 510, 510), (990, 700, 700), 130)]}
        settings["sources"] = [{"position": ends[source], "force": forces[source], "time_function": RICKER}]
        settings["receivers"] = [{"name": "R", "position": ends[receiver]}]
        settings["solver"] |= {"allow_unresolved": True}
        return np.array(forces[receiver]) @ sem.run(settings, mesh=cube(dimension, 4)).displacement[0]

    assert misfit(along(0, 1), along(1, 0)) < 1e-11


def test_zones_set_the_size_and_keep_regions_and_groups(tmp_path):
    first = cube(3, 4)
    lower = np.flatnonzero(shapes.centres(first)[:, 2] < 500)
    wall = first.corners[shapes.centres(first)[:, 0] < 250][:, ::2]
    write_mesh(replace(first, regions={"lower": lower}, face_groups={"wall": wall}), tmp_path / "first.msh")
    zones = [{"region": "lower", "x": [0, 10], "y": [0, 10], "size": 70}]
    settings = config(3, CPU, mesh={"file": tmp_path / "first.msh", "refine": zones}, boundaries={"wall": "rigid"})
    mesh = sem.make_mesh(settings)
    centres, sizes = shapes.centres(mesh), geometry.longest_edges(mesh, slice(None)).max(axis=1)
    assert (sizes[(centres[:, :2] < 60).all(axis=1) & (centres[:, 2] < 500)] == 62.5).all()
    assert (sizes[centres[:, 0] > 250] == 250).all()
    assert np.array_equal(mesh.regions["lower"], np.flatnonzero(centres[:, 2] < 500))
    assert len(mesh.face_groups["wall"]) == (mesh.points[mesh.cells[:, 0], 0] == 0).sum()

    write_mesh(mesh, tmp_path / "refined.msh")
    assert build_topology(read_mesh(tmp_path / "refined.msh")).halves.any()
    settings |= {"time": {"end": -0.5}, "boundaries": {"all": "free", "wall": "rigid"}}
    saved = settings | {"mesh": {"file": tmp_path / "refined.msh"}}
    assert misfit(sem.run(saved).displacement, sem.run(settings).displacement) < 1e-9


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"x": [2000, 3000], "size": 10}, r"mesh.refine\[0\].*holds no element.*spans \[0, 1000\]"),
        ({"y": [0, 1], "size": 10}, "is 2-D"),
        ({"region": "basin", "size": 10}, "basin"),
        ({"size": 1e-3}, "that makes 1,000,000,000,000 elements"),
    ],
)
def test_a_zone_that_cannot_be_meant_is_refused(given, message):
    with pytest.raises(sem.InputError, match=message):
        sem.prepare(config(2, CPU, mesh={"refine": [given]}), mesh=cube(2, 4))


def test_nodes_that_hang_on_hanging_nodes_are_refused():
    def square(x, z, size):
        return [[x, z], [x + size, z], [x, z + size], [x + size, z + size]]

    squares = [square(0, 0, 4), square(4, 0, 2), square(6, 0, 2), square(6, 2, 2)]
    squares += [[[4, 2], [5, 2], [4, 4], [5, 4]], [[5, 2], [6, 2], [5, 4], [6, 4]]]
    with pytest.raises(sem.InputError, match="hang on other hanging nodes"):
        build_topology(shapes.from_nodes(np.array(squares, float)))


def test_a_sea_floor_halfway_along_a_coarse_element_is_refused():
    mesh = sem.make_mesh(
        config(
            2,
            CPU,
            mesh={"box": {"x": [0, 1000], "z": [0, 1000]}, "elements": [2, 2]}
            | {"refine": [zone(2, (0, 0, 600), (400, 0, 900), 250)]},
        )
    )
    centres = shapes.centres(mesh)
    wet = (centres[:, 0] < 500) & (centres[:, 1] > 750)
    mesh = replace(mesh, regions={"lake": np.flatnonzero(wet), "rock": np.flatnonzero(~wet)})
    materials = [ROCK | {"region": "rock"}, {"region": "lake", "vp": 1500, "vs": 0, "density": 1000}]
    with pytest.raises(sem.InputError, match="ends halfway along a coarser element"):
        sem.prepare(config(2, CPU, materials=materials), mesh=mesh)


def test_snapshots_and_maps_agree_with_a_receiver_on_a_hanging_node(tmp_path):
    settings = config(
        3,
        CPU,
        time={"start": -1.0, "end": 0.6, "step": 0.002},
        mesh={"refine": [zone(3, (0, 0, 900), (240, 240, 1000), 130)]},
    )
    place = [250, 125 * (1 - (3 / 7) ** 0.5) / 2, 1000]
    settings["receivers"] = [{"name": "hanging", "position": place}]
    series = {"type": "surface", "interval": 0.2, "quantities": ["displacement"]}
    settings["output"] = {"interval": 0.01, "peak_motion": True, "snapshots": [series]}
    result = sem.run(settings, mesh=cube(3, 4), output=tmp_path / "run.h5")
    trace = result.displacement[0]
    at = np.isclose(result.peak_motion.position, place).all(axis=1)
    peak = result.peak_motion.values["displacement"][2, at]
    assert peak == pytest.approx([np.linalg.norm(trace, axis=0).max()], rel=5e-3)
    with h5py.File(result.snapshots["surface"]) as file:
        times = file["VTKHDF/Steps/Values"][:]
        shown = file["VTKHDF/PointData/displacement"][:].reshape(len(times), -1, 3)[:, at][:, 0]
    assert misfit(shown.T, trace[:, abs(result.time[:, None] - times).argmin(axis=0)]) < 1e-3
