from dataclasses import replace

import numpy as np
import pytest
from mesh_shapes import ball, moved, placement, raised, shuffled, through_simplices, unit_box, without
from scipy.ndimage import map_coordinates

from sem.mesh.lattice import face_points
from sem.mesh.mesh import Mesh
from sem.mesh.outline import boundary_groups, own_groups
from sem.mesh.topology import build_topology

both_dimensions = pytest.mark.parametrize("dimension", [2, 3])
both_structures = pytest.mark.parametrize("structure", [lambda mesh: mesh, through_simplices], ids=["grid", "simplex"])
STEEP = np.tan(np.radians(80))


def boundary_faces(mesh):
    cell, face = build_topology(mesh).boundary
    return mesh.corners[cell[:, None], face_points(mesh.dimension, 2)[face]]


def names_after(mesh, deform, seed=0):
    """Masks of the groups of the deformed mesh, and where each face lay before."""
    random = np.random.default_rng(seed)
    mesh = shuffled(mesh, random)
    before = mesh.points[boundary_faces(mesh)].mean(axis=1).round(9)
    mesh = moved(moved(mesh, deform), placement(random, mesh.dimension))
    groups = boundary_groups(mesh, build_topology(mesh))

    def joined(*names):
        return sorted(np.concatenate([groups[name] for name in names if name in groups]))

    assert joined("top", "sides", "bottom", "cavities") == list(groups["all"]) == list(range(len(before)))
    assert joined("xmin", "xmax", "ymin", "ymax") == list(groups["sides"])
    return {name: np.isin(groups["all"], faces) for name, faces in groups.items()}, before


def assert_named_as_box(mesh, deform, seed=0):
    names, before = names_after(mesh, deform, seed)
    np.testing.assert_array_equal(names["bottom"], before[:, -1] == 0)
    np.testing.assert_array_equal(names["sides"], np.isin(before[:, :-1], [0, 1]).any(axis=1))
    return names, before


def layer(top=lambda ground: 1, bottom=lambda ground: 0):
    def deform(points):
        low, high = bottom(points[:, :-1]), top(points[:, :-1])
        points[:, -1] = low + points[:, -1] * (high - low)
        return points

    return deform


def roughness(seed, count, level, height):
    heights = level + height * np.random.default_rng(seed).random((count + 1, count + 1))
    return lambda ground: map_coordinates(heights, count * ground[:, [0, -1]].T, order=1, mode="nearest")


@both_dimensions
@both_structures
@pytest.mark.parametrize(("count", "thickness"), [(1, 1), (4, 1), (4, 1e-3), (3, 1e3)])
def test_box(dimension, structure, count, thickness):
    names, before = assert_named_as_box(structure(unit_box(dimension, count)), layer(lambda ground: thickness))
    assert "cavities" not in names
    assert ("ymin" in names) == (dimension == 3)
    for axis, letter in enumerate("xy"[: dimension - 1]):
        np.testing.assert_array_equal(names[f"{letter}min"], before[:, axis] == 0)
        np.testing.assert_array_equal(names[f"{letter}max"], before[:, axis] == 1)


@both_dimensions
@both_structures
@pytest.mark.parametrize(
    "top",
    [
        lambda ground: 1 + STEEP * ground[:, 0],
        lambda ground: 1 + STEEP * (0.5 - abs(ground - 0.5).max(axis=1)),
        lambda ground: 1 + STEEP * abs(ground - 0.5).max(axis=1),
        lambda ground: 0.1 + STEEP / np.pi * np.sin(np.pi * ground).prod(axis=1),
    ],
    ids=["ramp", "pyramid", "pit", "hill"],
)
def test_steep_topography(dimension, structure, top):
    assert_named_as_box(structure(unit_box(dimension, 6)), layer(top))


@both_dimensions
@both_structures
@pytest.mark.parametrize("layers", [1, 3])
@pytest.mark.parametrize("seed", range(6))
def test_rough_top_and_bottom(dimension, structure, layers, seed):
    deform = layer(roughness(seed, 6, 1, STEEP / 6), roughness(seed + 50, 6, 0, STEEP / 6))
    assert_named_as_box(structure(unit_box(dimension, [6] * (dimension - 1) + [layers])), deform, seed)


@both_dimensions
@both_structures
@pytest.mark.parametrize("seed", range(4))
def test_stair_step_cliffs_are_top(dimension, structure, seed):
    height = roughness(seed, 6, 0.2, 0.8)
    mesh = without(unit_box(dimension, 6), lambda centre: centre[:, -1] > height(centre[:, :-1] - 1 / 12))
    assert_named_as_box(structure(mesh), lambda points: points, seed)


@both_dimensions
@both_structures
@pytest.mark.parametrize("half_angle", [1, 10, 45])
@pytest.mark.parametrize("depth", [0.1, 0.5])
def test_chunk_of_a_sphere(dimension, structure, half_angle, depth):
    def deform(points):
        radius = 1 - depth * (1 - points[:, -1:])
        points[:, :-1], points[:, -1] = np.tan(np.radians(half_angle) * (2 * points[:, :-1] - 1)), 1
        return radius * points / np.linalg.norm(points, axis=1, keepdims=True)

    assert_named_as_box(structure(unit_box(dimension, 4)), deform)


@both_dimensions
@both_structures
@pytest.mark.parametrize(("shear", "flare"), [(0.5, 0), (0, 0.8), (0, -0.6)])
def test_slanted_sides(dimension, structure, shear, flare):
    def deform(points):
        points[:, :-1] += points[:, -1:] * (shear + flare * (points[:, :-1] - 0.5))
        return layer(lambda ground: 1 + 0.05 * np.sin(5 * ground.sum(axis=1)))(points)

    assert_named_as_box(structure(unit_box(dimension, 4)), deform)


@both_dimensions
@pytest.mark.parametrize("flare", [-0.2, 0.2, 1])
@pytest.mark.parametrize("seed", range(4))
def test_slanted_sides_under_steep_topography(dimension, flare, seed):
    def deform(points):
        points = layer(roughness(seed, 8, 0.2, STEEP / 8), roughness(seed + 50, 8, 0, 0.1))(points)
        points[:, :-1] += flare * points[:, -1:] * (points[:, :-1] - 0.5)
        return points

    assert_named_as_box(unit_box(dimension, 8), deform, seed)


@both_dimensions
@pytest.mark.parametrize("seed", range(12))
def test_jittered_box(dimension, seed):
    random = np.random.default_rng(seed)
    assert_named_as_box(unit_box(dimension, 6), lambda points: points + random.uniform(-0.03, 0.03, points.shape), seed)


@both_dimensions
@pytest.mark.parametrize("bulge", [0.3, -0.3])
def test_bulging_sides(dimension, bulge):
    def deform(points):
        points[:, :-1] += bulge * np.sin(np.pi * points[:, -1:]) * (points[:, :-1] - 0.5)
        return points

    assert_named_as_box(unit_box(dimension, 5), deform)


@pytest.mark.parametrize("degrees", [20, 45, 130])
def test_rotated_footprint_names_whole_sides(degrees):
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turn = np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]])
    names, _ = assert_named_as_box(unit_box(3, 4), lambda points: points @ turn)
    assert [names[name].sum() for name in ("xmin", "xmax", "ymin", "ymax")] == [16] * 4


@both_structures
def test_l_shaped_footprint(structure):
    mesh = structure(without(unit_box(3, 4), lambda centre: (centre[:, :2] > 0.5).all(axis=1)))
    names, before = names_after(mesh, layer(lambda ground: 1 + STEEP * ground[:, 1]))
    np.testing.assert_array_equal(names["top"], before[:, 2] == 1)
    np.testing.assert_array_equal(names["bottom"], before[:, 2] == 0)
    np.testing.assert_array_equal(names["xmax"], names["sides"] & np.isin(before[:, 0], [0.5, 1]))


@pytest.mark.parametrize("count", [1, 6])
def test_round_footprint(count):
    disc = ball(2, count)
    points = np.vstack([np.insert(disc.points, 2, height, axis=1) for height in (0, 1)])
    mesh = Mesh(points, np.hstack([disc.cells, disc.cells + len(disc.points)]))
    names, before = names_after(mesh, layer(lambda ground: 7 + STEEP * ground[:, 0]))
    np.testing.assert_array_equal(names["top"], before[:, 2] == 1)
    np.testing.assert_array_equal(names["bottom"], before[:, 2] == 0)
    np.testing.assert_array_equal(names["xmax"], names["sides"] & (before[:, 0] > abs(before[:, 1])))


@both_dimensions
@pytest.mark.parametrize("count", [2, 8])
@pytest.mark.parametrize("half", [0, 1, -1])
def test_ball_dome_and_bowl_go_by_slope(dimension, count, half):
    names, before = names_after(without(ball(dimension, count), lambda centre: half * centre[:, -1] < 0), np.copy)
    rise = np.where(before[:, -1] == 0, -half, before[:, -1] / np.linalg.norm(before, axis=1))
    assert names["top"][rise > 0.85].all()
    assert names["bottom"][rise < -0.85].all()
    assert names["sides"][abs(rise) < 0.6].all()


@both_dimensions
@both_structures
def test_cavities(dimension, structure):
    mesh = without(unit_box(dimension, 5), lambda centre: (abs(abs(centre - 0.5) - 0.2) < 0.05).all(axis=1))
    names, before = assert_named_as_box(structure(mesh), layer(lambda ground: 1 + ground[:, 0]))
    np.testing.assert_array_equal(names["cavities"], ~np.isin(before, [0, 1]).any(axis=1))


def test_open_tunnel_is_top():
    assert_named_as_box(without(unit_box(3, 5), lambda centre: (abs(centre[:, 1:] - 0.5) < 0.1).all(axis=1)), np.copy)


@both_dimensions
def test_curved_cells(dimension):
    assert_named_as_box(raised(unit_box(dimension, 3), 2), layer(lambda ground: 2 + np.sin(6 * ground[:, 0])))


@both_dimensions
def test_own_groups(dimension):
    random = np.random.default_rng(1)
    mesh = shuffled(raised(unit_box(dimension, 6), 2), random)
    outer = boundary_faces(mesh)
    every = mesh.corners[:, face_points(dimension, 2)]
    inner = every[build_topology(mesh).neighbours >= 0][:1]
    chosen = random.permutation(len(outer))[:9]
    faces = {"mixed": random.permuted(np.vstack([outer[chosen], inner, outer[chosen[:2]]]), axis=1), "none": outer[:0]}
    groups = own_groups(replace(mesh, face_groups=faces | {"skin": outer}), build_topology(mesh))
    assert {name: (list(found), lost) for name, (found, lost) in groups.items()} == {
        "mixed": (sorted(chosen), 1),
        "none": ([], 0),
        "skin": (list(range(len(outer))), 0),
    }
