import h5py
import numpy as np
import pytest
from test_mesh_readers_samples import volume

from sem.errors import InputError
from sem.io.meshes import mesh_from_ibool, read_mesh
from sem.mesh.basis import gll_points
from sem.mesh.lattice import face_points, lattice, rotations


def numbered_box(dimension, degree):
    """Two unit cells along each axis, each turned at random, with the nodes shuffled."""
    random, size = np.random.default_rng(degree), 2 * degree + 1
    line = np.unique(np.concatenate([gll_points(degree) + 1, gll_points(degree) + 3])) / 2
    cells = (degree * lattice(dimension, 2)[:, None] + lattice(dimension, degree + 1)) @ size ** np.arange(dimension)
    cells = np.take_along_axis(cells, random.choice(rotations(dimension, degree + 1), len(cells)), axis=1)
    shuffle = random.permutation(size**dimension)
    return np.argsort(shuffle)[cells], line[lattice(dimension, size)][shuffle]


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("degree", range(2, 9))
@pytest.mark.parametrize("base", [0, 1])
def test_straight_elements_keep_only_their_corners(dimension, degree, base):
    ibool, points = numbered_box(dimension, degree)
    points = points * 100 + [5e5, 4e6, 0][:dimension]
    face = ibool[0, face_points(dimension, degree + 1)[1]][
        [0, degree] if dimension == 2 else [0, degree, -degree - 1, -1]
    ]
    shaped = ibool.reshape(-1, *[degree + 1] * dimension).astype(np.uint16)
    regions = {"listed": [base, base + 2], "masked": np.arange(len(ibool)) == 1}
    mesh = mesh_from_ibool(shaped + base, points, regions, {"side": [face + base]})
    assert (mesh.degree, mesh.order, len(mesh.points)) == (degree, 1, 3**dimension)
    assert volume(mesh) == pytest.approx(200**dimension)
    assert {name: cells.tolist() for name, cells in mesh.regions.items()} == {"listed": [0, 2], "masked": [1]}
    assert np.array_equal(mesh.points[mesh.face_groups["side"][0]], points[face])
    assert mesh.cell_id(0) == base


@pytest.mark.parametrize("dimension", [2, 3])
def test_curved_elements_keep_every_node(dimension):
    ibool, points = numbered_box(dimension, 4)
    points[:, -1] *= 1 + points[:, 0] ** 4 / 100
    mesh = mesh_from_ibool(ibool, points)
    assert (mesh.degree, mesh.order) == (4, 4)
    assert volume(mesh) == pytest.approx(2**dimension * (1 + 16 / 500), rel=1e-13)


def test_round_off_is_that_of_the_coordinates():
    ibool, points = numbered_box(3, 4)
    assert mesh_from_ibool(ibool, (points * 1e3 / 3 + 5e4).astype(np.float32)).order == 1
    points[ibool[0, 62], 2] += 1e-9
    assert mesh_from_ibool(ibool, points).order == 4


def test_numbering_that_does_not_conform():
    ibool, points = numbered_box(3, 3)
    inner = (lattice(3, 4) % 3 != 0).sum(axis=1)
    shared = np.flatnonzero(np.isin(ibool[0], ibool[1]) & (inner == 2))

    twisted = ibool.copy()
    twisted[0, shared] = ibool[0, shared[::-1]]
    with pytest.raises(InputError, match=r"node \d+ is in element 0 at \(i=.* and in element 1 .* different points"):
        mesh_from_ibool(twisted, points)

    cracked = ibool.copy()
    cracked[0, shared[0]] = len(points)
    with pytest.raises(
        InputError, match=f"element 0 .* element 1 .* same point, but they have nodes {len(points)} and"
    ):
        mesh_from_ibool(cracked, np.vstack([points, points[ibool[0, shared[0]]]]))

    welded = ibool.copy()
    welded[7, 21] = ibool[0, 21]
    used, welded = np.unique(welded, return_inverse=True)
    with pytest.raises(InputError, match=r"element 0 .* element 7 .* different points"):
        mesh_from_ibool(welded, points[used])


IBOOL, POINTS = numbered_box(2, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((IBOOL * 1.0, POINTS), "must hold integers, not float64"),
        ((IBOOL.T, POINTS[:, [0, 1, 1]]), "must have shape"),
        ((IBOOL[:, :4], POINTS), "N from 3 to 9"),
        ((IBOOL[:0], POINTS), "must have shape"),
        (([[0, 1], [2]], POINTS), "rows of different lengths"),
        ((IBOOL, POINTS.T), "coordinates must have shape"),
        ((IBOOL, np.where(POINTS == 2, np.nan, POINTS)), "not at a finite position"),
        ((IBOOL - 1, POINTS), "runs from -1 to 23"),
        ((IBOOL, POINTS[:-1]), "runs from 0 to 24, but there are coordinates for 24 nodes"),
        (
            (IBOOL + 1, np.vstack([POINTS, [9, 9]])),
            r"no element uses 1 of the 26 nodes, first node 26 \(counting from 1",
        ),
        ((np.vstack([IBOOL, IBOOL[0, [0] * 9]]), POINTS), "element 4 lists node .* more than once"),
        ((IBOOL + 1, POINTS, {"rock": [0, 1]}), "region rock refers to element 0"),
        ((IBOOL, POINTS, {"rock": [True]}), "mask of 1 values"),
        ((IBOOL, POINTS, None, {"top": [[0, 1, 2]]}), r"must have shape \(faces, 2\)"),
        ((IBOOL, POINTS, None, {"top": [IBOOL[0, [0, 8]]]}), "not the corners of an element's face"),
    ],
)
def test_bad_arrays(arguments, message):
    with pytest.raises(InputError, match=f"^mine: .*{message}"):
        mesh_from_ibool(*arguments, name="mine")


def test_hdf5_without_coordinates(tmp_path):
    with h5py.File(path := tmp_path / "mesh.hdf5", "w") as file:
        file["ibool"] = IBOOL
    with pytest.raises(InputError, match="has no dataset /coordinates"):
        read_mesh(path)
