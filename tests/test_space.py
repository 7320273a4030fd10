"""The basis, the patches and the ibool."""

import mesh_shapes as shapes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_runs import star

from sem.mesh.basis import derivative_matrix, gll_points, gll_weights
from sem.mesh.topology import build_topology
from sem.space import geometry
from sem.space.alignment import align
from sem.space.numbering import number_nodes
from sem.space.patches import group_cells


@pytest.mark.parametrize("degree", range(2, 9))
def test_the_basis_integrates_and_differentiates_polynomials(degree):
    points = gll_points(degree)
    for power in range(2 * degree):
        assert gll_weights(degree) @ points**power == pytest.approx(2 / (power + 1) * (power % 2 == 0), abs=1e-14)
    for power in range(1, degree + 1):
        assert derivative_matrix(degree) @ points**power == pytest.approx(power * points ** (power - 1), abs=1e-12)


def grouped(mesh, lanes):
    mesh = geometry.unmirror(mesh, 2)[0]
    mesh, topology, coordinates = align(mesh, build_topology(mesh))
    return mesh, topology, group_cells(mesh, topology.neighbours, coordinates, lanes, np.ones(len(mesh.cells), bool))


@given(st.sampled_from([2, 3]), st.integers(2, 8), st.sampled_from([1, 2, 4, 8, 16]), st.integers(0, 4), st.integers(0))
def test_nodes_are_shared_exactly_where_points_coincide(dimension, degree, lanes, shape, seed):
    random = np.random.default_rng(seed)
    mesh = [
        lambda: shapes.unit_box(dimension, random.integers(1, 6, dimension)),
        lambda: shapes.through_simplices(shapes.unit_box(dimension, 1)),
        lambda: shapes.ball(dimension, 2),
        lambda: shapes.without(shapes.unit_box(dimension, 5), lambda at: (abs(at - 0.5) < 0.15).all(axis=1)),
        lambda: shapes.moved(star(2), lambda points: points / 1000),
    ][shape]()
    mesh, topology, patches = grouped(shapes.shuffled(mesh, random), lanes)
    assert sorted(patches.members[~patches.padding]) == list(range(len(mesh.cells)))
    assert (geometry.jacobians(mesh, slice(None), degree) > 0).all()

    teams = np.sort(random.integers(0, 3, len(patches.members)))
    numbering = number_nodes(topology, patches, teams, topology.entities[:1, :3], topology.entities[-1:, :2], degree)
    nodes = numbering.ibool.ravel()
    places = geometry.positions(mesh, patches.members.ravel(), degree).reshape(mesh.dimension, -1).T
    _, spots = np.unique((places * np.pi).round(7) + 0.0, axis=0, return_inverse=True)
    assert len(set(zip(nodes, spots, strict=True))) == len(set(nodes)) == len(set(spots))

    # An inner node is advanced by the last patch that touches it, and no other team touches it.
    patch = np.repeat(np.arange(len(teams)), numbering.ibool[0].size)
    inner = nodes < numbering.shared_start
    owner = np.searchsorted(numbering.inner_starts, nodes[inner], side="right") - 1
    assert (patch[inner] <= owner).all()
    assert (teams[patch[inner]] == teams[owner]).all()
    constrained = np.isin(numbering.entities, topology.entities[-1:, :2])
    assert (numbering.starts[numbering.entities[constrained]] >= numbering.shared_start).all()
    assert numbering.inner_counts.sum() == len(set(nodes[inner]))


@pytest.mark.parametrize(("counts", "lanes", "side"), [((6, 8, 4), 8, 2), ((24, 16), 64, 8)])
def test_a_shuffled_lattice_is_cut_into_whole_cubes(counts, lanes, side):
    box = shapes.moved(shapes.unit_box(len(counts), counts), lambda points: points * counts)
    mesh, _, patches = grouped(shapes.shuffled(box, np.random.default_rng(1)), lanes)
    assert np.ptp(mesh.points[mesh.cells[patches.members]], axis=(1, 2)) == pytest.approx(side)
    # Each cell's own axes now run along x, y and z.
    assert (np.diff(mesh.points[mesh.cells][:, [0, -1]], axis=1) > 0).all()
