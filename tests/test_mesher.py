"""The guarantees of the mesher in rows, and what it refuses."""

import math

import meshed_models
import meshio
import numpy as np
import pytest
from cli_runs import call, write_config
from meshed_models import rising, rock, write_surface

import sem
from sem.config.loading import dump_config
from sem.diagnostics.quality import assess_quality
from sem.discretization.domain import build_domain
from sem.mesh.basis import gll_weights
from sem.signal.misfit import misfit
from sem.space import geometry


def meshed(*arguments, **keys):
    return meshed_models.meshed(*arguments, **{"points_per_wavelength": 5} | keys)


def resolved(domain):
    """The highest frequency, at 5 points per wavelength and degree 4."""
    slowest = domain.model.extreme_speeds(np.arange(len(domain.mesh.cells)))[0]
    return (0.8 * slowest / geometry.edge_lengths(domain.mesh, slice(None)).max(axis=1)).min()


def checked(settings):
    """The domain, whose making refuses a mesh that does not conform."""
    domain = build_domain(sem.load_config(settings))
    assert domain.mirrored == 0
    assert resolved(domain) >= settings["mesh"]["frequency"]
    return domain


def volumes(mesh):
    weights = gll_weights(4)[np.indices((5,) * mesh.dimension)].prod(axis=0).ravel()
    return geometry.jacobians(mesh, slice(None), 4) @ weights


def uniform(settings, length, depth):
    size, extent = 400 / settings["mesh"]["frequency"], settings["mesh"]["extent"]
    counts = [math.ceil(length / size)] * len(extent) + [math.ceil(depth / size)]
    return settings | {"mesh": {"box": extent | {"z": [-depth, 0]}, "elements": counts}}


@pytest.mark.parametrize("dimension", [2, 3])
def test_rising_speeds_take_a_quarter_of_the_elements(dimension):
    settings = meshed(dimension, 30e3, [rising(dimension, 17e3)], frequency=1, bottom=-17e3)
    mesh = checked(settings).mesh
    assert len(mesh.cells) <= math.prod(uniform(settings, 30e3, 17e3)["mesh"]["elements"]) / 4
    assert assess_quality(mesh, 4).scaled_jacobian.worst > 0.6


@pytest.mark.parametrize(
    ("dimension", "length", "end"), [(2, 15.9e3, 14), pytest.param(3, 4.7e3, 9, marks=pytest.mark.slow)]
)
def test_traces_match_a_uniform_mesh(dimension, length, end):
    def at(x, y, z):
        return [x * length, y * length, z] if dimension == 3 else [x * length, z]

    depth = 20e3
    settings = meshed(dimension, length, [rising(dimension, depth)], frequency=1, bottom=-depth) | {
        "boundaries": {"sides": "stacey", "bottom": "stacey"},
        "receivers": [
            {"name": f"R{index}", "position": place}
            for index, place in enumerate([at(0.2, 0.3, 0), at(0.8, 0.6, 0), at(0.7, 0.4, -3500), at(0.3, 0.7, -13e3)])
        ],
        "time": {"start": -4, "end": end},
        "output": {"interval": 0.1},
    }
    pulse = {"type": "ricker", "frequency": 0.35}
    settings["sources"] = [{"position": at(0.45, 0.55, -7e3), "force": [1e9] * dimension, "time_function": pulse}]
    coarse, fine = (
        sem.Simulation(sem.load_config(settings)),
        sem.Simulation(sem.load_config(uniform(settings, length, depth))),
    )
    assert coarse.resolution.frequency >= 1
    assert len(coarse.domain.mesh.cells) <= len(fine.domain.mesh.cells) / 4
    assert coarse.time_axis.step > 2 * fine.time_axis.step
    misfits = list(map(misfit, coarse.run().displacement, fine.run().displacement))
    print(
        len(coarse.domain.mesh.cells), len(fine.domain.mesh.cells), coarse.time_axis.step, fine.time_axis.step, misfits
    )
    assert max(misfits) < 0.01


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("seed", range(8))
def test_random_models_give_sound_meshes(tmp_path, dimension, seed):
    random = np.random.default_rng(seed)

    def relief(middle, height):
        waves, phases = random.normal(size=(4, dimension - 1)) / random.uniform(150, 900), random.uniform(0, 6, 4)
        return lambda *places: middle + height * np.sin(np.array(places).T @ waves.T + phases).mean(axis=1)

    speeds = np.sort(random.uniform(1, 12, 2)) * 400
    extent = {axis: (0, random.uniform(1500, 4000)) for axis in "xy"[: dimension - 1]}
    depth = random.uniform(3000, 12000)
    layers = [
        {"name": "cover", "bottom": {"thickness": random.uniform(50, 300)}},
        {"name": "middle", "bottom": write_surface(tmp_path / "middle.xyz", dimension, relief(-1500, 600))},
        {"name": "base", "bottom": -depth},
    ]
    materials = [
        rock(random.uniform(400, 900), region="cover"),
        rising(dimension, 9000, speeds[0], 2 * speeds[0]) | {"region": "middle"},
        rock(speeds[1], region="base"),
    ]
    top = write_surface(tmp_path / "top.xyz", dimension, relief(0, random.uniform(0, 400)))
    frequency = random.uniform(1, 1.5) * (5 if dimension == 2 else 1)
    domain = checked(meshed(dimension, materials=materials, extent=extent, frequency=frequency, top=top, layers=layers))
    mesh = domain.mesh
    assert geometry.jacobians(mesh, slice(None), 4).min() > 0

    def corners(group):
        chosen = domain.boundaries.groups[group]
        faces = sem.mesh.lattice.face_points(dimension, 2)[domain.boundaries.faces[chosen]]
        return mesh.points[mesh.cells[domain.boundaries.cells[chosen, None], faces]]

    area = math.prod(high for _, high in extent.values())
    assert volumes(mesh).sum() == pytest.approx(area * (corners("top")[..., -1].mean() + depth))
    assert volumes(mesh)[mesh.regions["cover"]].sum() == pytest.approx(
        area * layers[0]["bottom"]["thickness"], rel=0.05
    )
    assert (np.ptp(corners("sides")[..., :-1], axis=1).min(axis=1) == 0).all()


def test_a_uniform_model_gives_a_plain_lattice():
    mesh = checked(meshed(3)).mesh
    assert [len(np.unique(axis)) - 1 for axis in mesh.points.T] == [7, 7, 6]
    assert np.ptp(volumes(mesh)) < 1e-6 * volumes(mesh).mean()


def test_degree_and_points_per_wavelength_set_the_size():
    for keys, columns in (({"degree": 8, "points_per_wavelength": 3.6}, 3), ({"points_per_wavelength": 10}, 14)):
        assert len(np.unique(sem.make_mesh(meshed(2, **keys)).points[:, 0])) == columns + 1


def test_faces_lie_on_a_thin_slow_top_and_other_jumps():
    materials = [rock(300, z=[-40, 0]), rock(1500, z=[-900, -40]), rock(3400, z=[-9000, -900])]
    domain = checked(meshed(3, materials=materials, bottom=-9000))
    assert domain.model.owners.min() >= 0
    assert len(domain.mesh.cells) < 10 * 34**2


def test_a_jump_that_crosses_the_terrain_is_resolved_but_not_followed(tmp_path):
    top = write_surface(tmp_path / "top.txt", 2, lambda x: 0.2 * x - 400)
    domain = checked(meshed(2, materials=[rock(500, z=[0, 500]), rock(2000, z=[-3000, 0])], top=top))
    assert domain.model.owners.min() < 0


@pytest.mark.parametrize("dimension", [2, 3])
def test_a_slow_spot_between_the_probes_is_resolved(dimension):
    def model(*places):
        distance = np.linalg.norm(np.array(places).T - [*[1870] * (dimension - 1), -1100], axis=1)
        vs = 2000 - 1200 * np.exp(-((distance / 110) ** 2))
        return {"vp": 2 * vs, "vs": vs, "density": 2000}

    checked(meshed(dimension, materials=[{"model": model}]))


def test_faces_follow_a_jump_at_a_depth_below_the_terrain(tmp_path):
    (tmp_path / "a.nd").write_text("0 1.2 0.6 2\n0.25 1.2 0.6 2\n0.25 5 2.8 2.6\n20 5 2.8 2.6\n")
    top = write_surface(tmp_path / "top.txt", 2, lambda x: 200 * np.sin(x / 600))
    materials = [{"model": {"file": tmp_path / "a.nd", "depth_from": "surface"}}]
    domain = checked(meshed(2, materials=materials, top=top, bottom=-9000))
    low, high = domain.model.ranges(np.arange(len(domain.mesh.cells)))[1]
    assert low == pytest.approx(high)
    assert len(low) < 150


def test_a_cliff_is_resolved(tmp_path):
    top = write_surface(tmp_path / "top.txt", 2, lambda x: 900.0 * (x > 2020))
    checked(meshed(2, materials=[rock(800)], top=top))


def coast(tmp_path, dimension, floor, water=None, **keys):
    layers = [
        {"name": "ocean", "bottom": write_surface(tmp_path / "floor.xyz", dimension, floor), **keys},
        {"name": "crust", "bottom": -5000},
    ]
    materials = [{"region": "ocean", "vp": 1500, "vs": 0, "density": 1000} | (water or {}), rock(3000, region="crust")]
    return meshed(dimension, materials=materials, layers=layers)


def test_an_ocean_that_ends_at_its_shore_needs_a_least_thickness(tmp_path):
    with pytest.raises(sem.InputError, match=r"touches the top \(z = 0\) at x = 4000.*least_thickness"):
        sem.make_mesh(coast(tmp_path, 2, lambda x: 0.25 * x - 1000))
    domain = checked(coast(tmp_path, 2, lambda x: 0.25 * x - 1000, least_thickness=50))
    assert domain.mesh.points[domain.mesh.cells[~domain.model.fluid], 1].max() == pytest.approx(-50)


@pytest.mark.parametrize(
    ("dimension", "floor", "keys"),
    [
        (2, lambda x: 0.3 * x - 1000, {}),
        (2, lambda x: 0.3 * x - 1000, {"least_thickness": 50}),
        (2, lambda x: 0.3 * x - 1000, {"least_thickness": 50, "water": {"region": None, "z": [-1000, 0]}}),
        (2, lambda x: np.minimum(0.5 * x - 1000, 0), {"least_thickness": 50}),  # a grid that has 0 on land
        (3, lambda x, y: 520 * np.exp(-((x - 900) ** 2 + (y - 900) ** 2) / 1e5) - 500, {"least_thickness": 50}),
    ],
)
def test_land_is_never_flooded(tmp_path, dimension, floor, keys):
    with pytest.raises(sem.InputError, match="would flood the land"):
        sem.make_mesh(coast(tmp_path, dimension, floor, **keys))


def test_a_buried_surface_may_not_rise_out_of_the_sea(tmp_path):
    settings = coast(tmp_path, 2, lambda x: 0 * x - 300)
    island = write_surface(tmp_path / "island.xyz", 2, lambda x: 0.3 * x - 1000)
    settings["mesh"]["layers"].insert(1, {"name": "mud", "bottom": island, "least_thickness": 50})
    with pytest.raises(sem.InputError, match=r"'mud' \(z = 200\).*flood the land"):
        sem.make_mesh(settings)


@pytest.mark.parametrize("dimension", [2, 3])
def test_curved_elements_follow_a_parabola(tmp_path, dimension):
    top = write_surface(tmp_path / "top.xyz", dimension, lambda x, *_: 400 - (x - 2000) ** 2 / 1e4, count=101)
    exact = 4000 ** (dimension - 1) * (3000 + 800 / 3)
    straight, curved = (checked(meshed(dimension, top=top, curved=curved)).mesh for curved in (False, True))
    assert curved.order == 2
    assert abs(volumes(curved).sum() - exact) < abs(volumes(straight).sum() - exact) / 20


@pytest.mark.parametrize(("longitude", "latitude"), [([179.95, -179.95], [-41.05, -41]), ([241, 241.1], [60, 60.05])])
def test_an_extent_in_degrees_is_covered(longitude, latitude):
    config = sem.load_config(meshed(3, extent={"longitude": longitude, "latitude": latitude}, frequency=0.5))
    domain = build_domain(config)
    corners = domain.geography.to_metres(*np.meshgrid(longitude, latitude)).reshape(2, -1)
    points = domain.mesh.points[:, :2]
    assert np.ptp(points[:, 0]) < 9000
    assert points.min(axis=0) == pytest.approx(corners.min(axis=1), abs=5)
    assert (points.max(axis=0) >= corners.max(axis=1) - 1e-6).all()


def test_surfaces_survive_dumping(tmp_path):
    layers = [{"name": "a", "bottom": "30m.tif"}, {"name": "b", "bottom": "-1.e4"}]
    config = sem.load_config(meshed(3, layers=layers, top={"file": "top.nc", "depths": False}))
    (tmp_path / "again.yaml").write_text(dump_config(config))
    assert sem.load_config(tmp_path / "again.yaml").mesh == config.mesh
    assert (config.mesh.layers[0].bottom.file.name, config.mesh.layers[1].bottom.height) == ("30m.tif", -1e4)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"frequency": 1e4}, r"mesh.frequency: that takes at least [\d,]+ elements.*1500 m/s.*0.12 m"),
        ({"frequency": None}, "needs the key 'frequency'"),
        ({"bottom": None}, "exactly one of layers, bottom"),
        ({"bottom": 3000}, "mesh.bottom: .*nowhere lower"),
        ({"bottom": 0}, "touches the top"),
        ({"bottom": "-17 km"}, "mesh.bottom: expected a finite number"),
        ({"top": {"thickness": 5}}, "no surface lies above"),
        ({"top": {"height": 5, "units": "km"}}, "top.units: only a surface from a file"),
        ({"top": "absent.tif"}, "absent.tif: no such file"),
        ({"extent": {"longitude": [11, 10], "latitude": [1, 2]}}, r"write \[west, east\]"),
        ({"extent": {"longitude": [10, 11], "latitude": [120, 121]}}, "swapped"),
        ({"extent": {"x": [10, 11], "latitude": [1, 2]}}, "give x and y"),
        ({"extent": None}, "needs the key 'extent'"),
        ({"layers": [{"name": "a", "bottom": -1}, {"name": "a", "bottom": -2}]}, "also named 'a'"),
        ({"materials": [rock(900, z=[-1000, 0])]}, "none holds at z = -"),
        ({"materials": [rock(900, region="rok")], "layers": [{"name": "rock", "bottom": -9}]}, "no layer 'rok'"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(sem.InputError, match=message):
        sem.make_mesh(meshed(3, **keys))


def test_the_command_writes_and_converts(tmp_path):
    settings = meshed(2, layers=[{"name": "crust", "bottom": -50}])  # above the source
    config, picture, converted = write_config(tmp_path, **settings), tmp_path / "a.vtu", tmp_path / "a.msh"
    text = call("mesh", config, "-o", picture).output
    assert "7 elements" in text and "crust" in text and "scaled Jacobian" in text
    assert (meshio.read(picture).cell_data["vs"][0] == 1500).all()
    assert "--overwrite" in call("mesh", config, "-o", picture, code=2).output
    assert "14 elements" in call("mesh", config, "-o", picture, "--set", "mesh.frequency=4", "--overwrite").output
    call("mesh", picture, "-o", converted)
    assert list(sem.read_mesh(converted).regions) == ["crust"]
    assert "an input" in call("mesh", converted, "-o", converted, "--overwrite", code=2).output
    assert ".vtu or .msh" in call("mesh", config, "-o", tmp_path / "a.stl", code=2).output
    assert "50 elements" in call("mesh", write_config(tmp_path, "box"), "-o", tmp_path / "box.vtu").output


@pytest.mark.slow
def test_a_million_elements_are_meshed_under_terrain(tmp_path):
    top = write_surface(tmp_path / "top.xyz", 3, lambda x, y: -200 + 200 * np.sin(x / 700) * np.cos(y / 900), 30e3, 301)
    mesh = sem.make_mesh(meshed(3, 30e3, [rising(3, 17e3)], frequency=2.9, bottom=-17e3, top=top))
    assert len(mesh.cells) > 1e6
