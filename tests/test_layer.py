"""The absorbing layer against domains too large to echo, and on meshes of every outline."""

from dataclasses import replace

import mesh_shapes as shapes
import numpy as np
import pytest
from earth_models import SEDIMENT, SHALE, WATER, ZINC, point
from small_runs import ROCK, awkward, config, cube, star

import sem
from sem.mesh.box import box_mesh
from sem.space import geometry
from sem.space.conformity import check_conforming
from sem.validation import analytic
from sem.validation.pulses import ricker

SIZE = 100
DEEP = -1e6
LAYERS = [SEDIMENT | {"z": [-300, 0]}, {"vp": 4500, "vs": 2600, "density": 2600, "z": [DEEP, -300]}]
OCEAN = [WATER | {"z": [-400, 0]}, ROCK | {"z": [DEEP, -400]}]
FORCE, TENSOR = {"force": [1e9, -1e9]}, {"moment_tensor": {"xx": 1e9, "xz": 2e9, "zz": -3e8}}
STEP = {"type": "step", "sigma": 0.08}
ECHOES = {
    # name: kind of layer, elements, materials, source, its position, time function, end
    "surface waves": ("graded", (30, 20), [ROCK], FORCE, (1530, -40), ricker(4).config, 3),
    "surface waves, PML": ("PML", (30, 20), [ROCK], FORCE, (1530, -40), ricker(4).config, 3),
    "static offset, PML": ("PML", (30, 20), [ROCK], TENSOR, (1530, -940), STEP, 4),
    "grazing": ("graded", (60, 12), [ROCK], TENSOR, (330, -970), ricker(4).config, 4.5),
    "grazing in water": ("PML", (60, 12), [WATER], {"pressure": 1e5}, (330, -970), ricker(3.5).config, 5),
    "guided waves": ("graded", (40, 20), LAYERS, TENSOR, (1030, -940), ricker(2.2).config, 6),
    "layers and a static offset": ("graded", (40, 20), LAYERS, TENSOR, (1030, -940), STEP, 6),
    "ocean": ("graded", (40, 20), OCEAN, {"pressure": 1e5}, (1030, -140), ricker(3.5).config, 4),
    "zinc": ("graded", (30, 20), [ZINC], FORCE, (1030, -240), ricker(4).config, 2),
    "shale": ("graded", (30, 20), [SHALE], FORCE, (1030, -240), ricker(4).config, 3),
    "hills": ("graded", (30, 20), [ROCK], FORCE, (1530, -240), ricker(4).config, 3),
}


def echo(name, dimension, solver):
    kind, counts, materials, source, position, function, end = ECHOES[name]
    counts, width = np.array(point(dimension, counts[0], 12, counts[1])), SIZE * counts[0]
    end = end if dimension == 2 else min(end, 3.3)
    if "force" in source:
        source = {"force": point(dimension, 1e9, 5e8, -1e9)}
    places = [
        point(dimension, x * width, y, z * counts[-1] * SIZE)
        for x, y in ((0.03, 50), (0.3, 600), (0.97, 1150))
        for z in (-0.03 * (name == "hills"), -0.5, -0.95)
    ]

    def run(margin, **changes):
        extents = [(-margin * SIZE, (count + margin) * SIZE) for count in counts[:-1]]
        mesh = box_mesh(
            [*extents, (-(counts[-1] + margin) * SIZE, 0)], counts + margin * np.array(point(dimension, 2, 2, 1))
        )
        if name == "hills":  # the ground goes on level beyond the edges
            across = np.clip(mesh.points[:, :-1], 0, SIZE * counts[:-1])
            mesh.points[:, -1] += (
                50 * np.sin(across / 370).prod(axis=1) * np.interp(mesh.points[:, -1], [-2000, 0], [0, 1])
            )
        where = {"position": point(dimension, position[0], 570, position[1]), "time_function": function}
        settings = {
            "materials": materials,
            "sources": [source | where],
            "receivers": [{"name": f"R{n}", "position": place} for n, place in enumerate(places)],
            "time": {"start": -0.8, "end": end},
            "output": {"interval": 0.01},
            "solver": solver,
        }
        simulation = sem.Simulation(sem.load_config(settings | changes), mesh)
        return simulation.run().traces(), simulation.layer.design

    fastest = max(material.get("vp", 4900) * (1.25 if "thomsen" in material else 1) for material in materials)
    ours, design = run(0, absorbing_layer={"type": "pml" if name.endswith("PML") else "auto"})
    # What little the far walls send back arrives after the end.
    wanted, _ = run(round(fastest * (end + 0.4) / 2 / SIZE), boundaries={"sides": "stacey", "bottom": "stacey"})
    errors = np.abs(ours - wanted).max(axis=(1, 2)) / np.abs(wanted).max(axis=(1, 2))
    print(name, dimension, design.name, max(map(len, design.sizes)), f"{errors.max():.3%}")
    assert dimension == 3 or design.name == kind
    return errors.max()


@pytest.mark.parametrize("name", [pytest.param(n, marks=[pytest.mark.slow] * (ECHOES[n][-1] > 3)) for n in ECHOES])
def test_no_echo_reaches_three_thousandths_of_a_stations_peak(name):
    assert echo(name, 2, {"device": "cpu"}) < 0.003


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize("name", ["surface waves", "grazing", "ocean", "hills", "guided waves"])
def test_nor_in_three_dimensions(name):
    assert echo(name, 3, {"device": "cuda"}) < 0.003


def disc(dimension):
    def rounded(points):
        points = 2 * points - 1
        sizes = np.abs(points).max(axis=1, keepdims=True)
        return 1000 * points * (1 - sizes + sizes**2 / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-9))

    return shapes.moved(shapes.unit_box(dimension, 16 if dimension == 2 else 6), rounded)


def turned(dimension):
    cosine, sine = np.cos(0.5), np.sin(0.5)
    turn = np.eye(dimension)
    turn[:2, :2] = [[cosine, sine], [-sine, cosine]]
    return shapes.moved(cube(dimension, 10), lambda points: (1.6 * points - 800) @ turn)


def leaning(dimension):
    return shapes.moved(
        cube(dimension, 12), lambda points: (1.8 * points - 900) * (1 - 0.25 * (points[:, -1:] / 1000 - 0.5))
    )


OUTLINES = {
    "round": (disc, "graded"),
    "turned": (turned, None),
    "leaning": (leaning, "graded"),
    "unstructured": (
        lambda d: shapes.moved(shapes.through_simplices(cube(d, 6 if d == 2 else 4)), lambda p: 1.6 * p - 800),
        "PML",
    ),
    "shuffled and curved": (lambda d: shapes.moved(awkward(d, 10), lambda p: 1.6 * p - 800), "PML"),
}


@pytest.mark.parametrize("dimension", [2, pytest.param(3, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", OUTLINES)
def test_any_outline_stands_for_a_full_space(name, dimension):
    build, kind = OUTLINES[name]
    pulse, force, place = ricker(1.6), point(dimension, 4e9, -5e9, 7e9), np.array(point(dimension, 410, -130, 370))
    settings = config(dimension, {"device": "cpu"}, boundaries={"all": "absorbing"}, time={"end": 1.8})
    settings["absorbing_layer"] = {"type": "pml" if kind == "PML" or (kind is None and dimension == 3) else "auto"}
    settings["sources"] = [{"position": [-50] * dimension, "force": force, "time_function": pulse.config}]
    settings["receivers"] = [{"name": "R", "position": place}]
    simulation = sem.Simulation(sem.load_config(settings), build(dimension))
    result = simulation.run()
    exact = analytic.full_space_force(analytic.UniformMedium(**ROCK), force, place + 50, pulse, result.time)
    error = np.abs(result.traces()[0] - exact).max() / np.abs(exact).max()
    print(name, dimension, f"{error:.3%}", simulation.time_axis.step)
    assert (simulation.layer.design.name, simulation.layer.unreached) == (kind or ("graded", "PML")[dimension - 2], 0)
    assert error < 0.003


@pytest.mark.parametrize("dimension", [2, 3])
def test_the_layer_of_a_box_is_a_larger_box(dimension):
    settings = config(dimension, {}, boundaries={}, materials=[SHALE], absorbing_layer={"elements": 3})
    layer = sem.Simulation(sem.load_config(settings), awkward(dimension, 4)).layer
    mesh = layer.body.mesh
    assert len(mesh.cells) == 10 ** (dimension - 1) * 7
    check_conforming(mesh, layer.body.topology)
    volume = (geometry.jacobians(mesh, slice(None), 6) @ sem.mesh.basis.tensor_weights(6, dimension)).sum()
    assert volume == pytest.approx(np.ptp(mesh.points, axis=0).prod(), rel=1e-9)
    assert mesh.points[:, -1].max() == pytest.approx(1000)
    assert len(layer.body.boundaries.under("free")[0]) == 10 ** (dimension - 1)


@pytest.mark.parametrize("degree", range(2, 9))
def test_friction_only_removes_energy_and_spares_a_steady_drift(degree):
    settings = config(2, {"allow_unresolved": True}, boundaries={}, materials=[SHALE], mesh={"degree": degree})
    simulation = sem.Simulation(sem.load_config(settings), cube(2, 6))
    operator = simulation.problem.fields[0].operator
    for lines in (lines for group in operator.sponge for lines in group):
        values, roots = np.linalg.eigvalsh(lines.matrix), operator.inverse_mass[lines.nodes] ** -0.5
        assert values[0] > -1e-12 * values[-1]
        assert np.abs(lines.matrix - lines.matrix.T).max() < 1e-12 * values[-1]
        assert np.abs(roots @ lines.matrix).max() < 1e-5 * values[-1] * roots.max()


def marked_square(thickness=4):
    mesh = box_mesh([(-400, 2400), (-1400, 1000)], (28, 24))
    x, z = shapes.centres(mesh).T
    edge = 100 * thickness - 400
    return replace(mesh, regions={"PML": np.flatnonzero((x < edge) | (x > 2000 - edge) | (z < edge - 1000))})


def test_a_marked_layer_is_the_added_one():
    settings = config(2, {}, boundaries={}, time={"end": 3, "step": 0.003})
    marked = sem.Simulation(sem.load_config(settings), marked_square())
    added = sem.run(
        settings | {"absorbing_layer": {"type": "pml"}}, mesh=box_mesh([(0, 2000), (-1000, 1000)], (20, 20))
    )
    assert marked.layer.marked
    assert len(marked.layer.body.mesh.cells) == 28 * 24
    np.testing.assert_allclose(marked.run().traces(), added.traces(), atol=1e-5 * np.abs(added.traces()).max())


def test_a_marked_layer_that_could_grow_gets_a_graded_one_behind_it():
    settings = config(2, {}, boundaries={}, materials=[ZINC])
    layer = sem.Simulation(sem.load_config(settings), marked_square()).layer
    assert (layer.design.name, layer.marked) == ("graded", False)


@pytest.mark.parametrize(
    ("changes", "mesh", "message"),
    [
        (
            {"materials": [ZINC], "absorbing_layer": {"type": "pml"}},
            None,
            "could be unstable here, because it is anisotropic",
        ),
        ({"boundaries": {"bottom": "free"}, "absorbing_layer": {"type": "pml"}}, None, "reflecting walls"),
        ({"boundaries": {"all": "free"}, "absorbing_layer": {"elements": 5}}, None, "no boundary is absorbing"),
        ({"absorbing_layer": {"region": "sponge"}}, None, "has no region 'sponge'"),
        ({"absorbing_layer": {"region": "PML"}}, 1, "layers of uniform thickness"),
        ({"receivers": [{"name": "A", "position": [-50, 0]}]}, 4, "A lies inside the absorbing layer"),
    ],
)
def test_a_layer_that_cannot_work_is_refused(changes, mesh, message):
    with pytest.raises(sem.InputError, match=message):
        sem.run(config(2, {}, boundaries={}) | changes, mesh=marked_square(mesh) if mesh else cube(2, 6))


def test_a_pml_is_thick_enough_for_any_point_whatever_is_recorded():
    def thickness(far, **output):
        receivers = [{"name": "L", "line": {"start": [100, -100], "end": [300, -100], "count": 201}}, *far]
        source = {"position": [200, -400], "pressure": 1, "time_function": ricker(2).config}
        settings = config(2, {}, boundaries={}, materials=[WATER], sources=[source], receivers=receivers, output=output)
        return len(
            sem.Simulation(sem.load_config(settings), box_mesh([(0, 15e3), (-500, 0)], (150, 5))).layer.pml.sizes[-1]
        )

    assert thickness([]) >= 10
    assert thickness([{"name": "far", "position": [14e3, -300]}]) == thickness([])
    assert thickness([], snapshots=[{"type": "surface", "interval": 1}], file="unused.h5") == thickness([])


def test_a_steep_bowl_gets_a_whole_layer_and_a_concave_corner_is_refused():
    bowl = shapes.moved(cube(2, 10), lambda p: p + [0, 1] * (1 - p[:, 1:] / 1000) * 1.4e-3 * (p[:, :1] - 500) ** 2)
    assert sem.Simulation(sem.load_config(config(2, {}, boundaries={})), bowl).layer.unreached == 0
    bent = shapes.without(cube(3, 4), lambda centres: (centres[:, :2] > 750).all(axis=1))
    with pytest.raises(sem.InputError, match="no absorbing layer can be extruded behind element"):
        sem.check(config(3, {}, boundaries={}), mesh=bent)
    assert sem.run(config(3, {}, boundaries={"sides": "stacey"}), mesh=bent).status == "complete"


def test_faces_that_can_have_no_layer_are_refused():
    mesh = shapes.without(cube(2, 10), lambda centres: (np.abs(centres - [200, 300]) < 100).all(axis=1))
    with pytest.raises(sem.InputError, match="no absorbing layer can be extruded behind element"):
        sem.check(config(2, {}, boundaries={"cavities": "absorbing"}), mesh=mesh)
    assert sem.run(config(2, {}, boundaries={}, receivers=[]), mesh=star(2)).status == "complete"
