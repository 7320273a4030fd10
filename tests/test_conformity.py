from dataclasses import replace

import numpy as np
import pytest
from mesh_shapes import (
    ball,
    disguised,
    merged,
    moved,
    raised,
    right_handed,
    side_by_side,
    through_simplices,
    turning,
    unit_box,
    without,
)

from sem.errors import InputError
from sem.mesh.lattice import face_points
from sem.mesh.topology import build_topology
from sem.space.conformity import check_conforming

pytestmark = pytest.mark.parametrize("dimension", [2, 3])


def disguises(mesh):
    yield mesh
    for seed in range(3):
        random = np.random.default_rng(seed)
        yield disguised(moved(mesh, turning(random, mesh.dimension)), random)


def assert_accepted(mesh):
    for variant in disguises(mesh):
        check_conforming(variant, build_topology(variant))


def assert_refused(mesh, cause):
    for variant in disguises(mesh):
        with pytest.raises(InputError, match=rf"^basin\.msh: (?=.*element \d+ at \().*{cause}"):
            check_conforming(replace(variant, name="basin.msh"), build_topology(variant))


def stacked(lower, upper):
    return side_by_side(lower, moved(upper, lambda points: points + np.eye(lower.dimension)[-1]))


def wavy(points, height=0.05):
    points[:, -1] += height * np.sin(3 * points[:, :-1].sum(axis=1))
    return points


def squashed(points):
    points[:, -1] *= 1e-3
    return points


def test_sound_meshes(dimension):
    box = unit_box(dimension, 4)
    assert_accepted(unit_box(dimension, 1))
    assert_accepted(moved(box, lambda points: 1e4**points / 1e4))
    assert_accepted(moved(box, lambda points: wavy(squashed(points))))
    assert_accepted(moved(box, lambda points: wavy(points, 3)))
    assert_accepted(through_simplices(unit_box(dimension, 2)))
    assert_accepted(ball(dimension, 3))


@pytest.mark.parametrize("seed", range(4))
def test_jittered_thin_cells(dimension, seed):
    mesh = unit_box(dimension, 3)
    mesh.points[:] += np.random.default_rng(seed).uniform(-0.07, 0.07, mesh.points.shape)
    assert_accepted(moved(mesh, squashed))


@pytest.mark.parametrize("order", [2, 3, 8])
def test_sound_curved_meshes(dimension, order):
    assert_accepted(moved(raised(unit_box(dimension, 2), order), lambda points: wavy(points, 0.5)))
    assert_accepted(moved(raised(unit_box(dimension, 2), order), lambda points: wavy(squashed(points))))


@pytest.mark.parametrize("width", [0.2, 1e-3])
@pytest.mark.parametrize("top", [0.8, 1], ids=["cavity", "notch"])
def test_narrow_openings(dimension, width, top):
    def narrow(points):
        points[:, 0] = np.interp(points[:, 0], [0, 0.4, 0.6, 1], [0, 0.4, 0.4 + width, 0.8 + width])
        return points

    def opening(centre):
        return (abs(centre[:, 0] - 0.5) < 0.1) & (centre[:, 1:] > 0.2).all(axis=1) & (centre[:, 1:] < top).all(axis=1)

    assert_accepted(moved(without(unit_box(dimension, 5), opening), narrow))


def test_sharp_notch(dimension):
    upper = unit_box(dimension, 4)
    upper.points[:, -1] += 0.02 * np.maximum(upper.points[:, 0] - 0.5, 0)
    assert_accepted(merged(stacked(unit_box(dimension, 4), upper)))


def test_cavities_that_touch_at_an_edge(dimension):
    holes = np.array([[0.3, 0.3, 0.5], [0.5, 0.5, 0.5]])[:, :dimension]
    assert_accepted(without(unit_box(dimension, 5), lambda centre: np.isclose(centre[:, None], holes).all(2).any(1)))


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("noise", [0, 2e-5])
def test_unmerged_blocks(dimension, order, noise):
    block = raised(unit_box(dimension, 3), order)
    mesh = moved(stacked(block, block), wavy)
    mesh.points[:] += np.random.default_rng(0).uniform(-noise, noise, mesh.points.shape)
    assert_refused(mesh, "coincident but distinct nodes .* in 2 pieces")
    assert_refused(moved(stacked(block, block), squashed), "coincident but distinct nodes .* in 2 pieces")


def test_one_unmerged_node(dimension):
    mesh = unit_box(dimension, 4)
    node = mesh.cells[0, -1]
    mesh.cells[mesh.cells[:, 0] == node, 0] = len(mesh.points)
    mesh = replace(mesh, points=np.vstack([mesh.points, mesh.points[node]]))
    assert_refused(mesh, "coincident but distinct nodes .* a crack")
    with pytest.raises(InputError, match=r"nodes at \(0.25, 0.25"):
        check_conforming(mesh, build_topology(mesh))


def test_separate_pieces(dimension):
    block = unit_box(dimension, 2)
    two = side_by_side(block, moved(block, lambda points: points + 3))
    assert_refused(side_by_side(two, moved(unit_box(dimension, 1), lambda points: points - 3)), "3 pieces.* has 1 of")
    for shift in ([1, 1, 1], [1, 1, 0]):
        touching = replace(block, points=block.points + shift[:dimension])
        assert_refused(merged(side_by_side(block, touching)), "2 pieces that share no face")


def test_island_in_a_cavity(dimension):
    mesh = without(unit_box(dimension, 5), lambda centre: np.isclose(abs(centre - 0.5).max(axis=1), 0.2))
    assert_refused(mesh, "2 pieces that share no face")


@pytest.mark.parametrize(("coarse", "fine"), [(2, 3), (2, 6), (1, 4), (1, 30)])
@pytest.mark.parametrize("bend", [0, 0.05, -0.05])
def test_hanging_nodes_at_other_ratios_than_two(dimension, coarse, fine, bend):
    mesh = merged(stacked(unit_box(dimension, coarse), unit_box(dimension, [fine] * (dimension - 1) + [1])))
    assert_refused(moved(mesh, lambda points: wavy(points, bend)), "hanging nodes")


@pytest.mark.parametrize("bend", [0.1, -0.1])
def test_hanging_nodes_that_stand_off_the_coarse_face(dimension, bend):
    coarse = without(unit_box(dimension, 3), lambda centre: np.isclose(centre, 0.5).all(axis=1))
    mesh = merged(side_by_side(coarse, moved(unit_box(dimension, 2), lambda points: (1 + points) / 3)))
    assert_refused(moved(mesh, lambda points: wavy(points, bend)), "hanging nodes")


def test_blocks_that_touch_by_a_strip(dimension):
    def bridge(points):
        """Bend a bar into a ring whose ends lie against each other, out of line by most of a cell."""
        angle, radius = -2 * np.pi * points[:, 0], 1 + points[:, -1] + 0.8 * points[:, 0]
        points[:, 0], points[:, -1] = radius * np.cos(angle), radius * np.sin(angle)
        return points

    assert_refused(moved(unit_box(dimension, [12] + [1] * (dimension - 1)), bridge), "lies against")


@pytest.mark.parametrize("order", [2, 4])
def test_mid_side_nodes(dimension, order):
    mesh = raised(unit_box(dimension, 2), order)
    spot = face_points(dimension, order + 1)[1, 1]
    copy = mesh.points[mesh.cells[0, spot]]
    mesh.cells[0, spot] = len(mesh.points)
    assert_accepted(replace(mesh, points=np.vstack([mesh.points, copy + 1e-5])))
    assert_refused(replace(mesh, points=np.vstack([mesh.points, copy + 1e-2])), "curve it differently")


def test_duplicated_and_folded_cells(dimension):
    single = unit_box(dimension, 1)
    assert_refused(replace(single, cells=single.cells[[0, 0]]), "same side")
    folded = unit_box(dimension, [3] + [2] * (dimension - 1))
    folded.points[folded.points[:, 0] == 1, 0] = 0.5
    assert_refused(right_handed(folded), "same side")
