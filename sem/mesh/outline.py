"""Names for the parts of a mesh's boundary: top, sides, bottom and cavities, and the mesh's own groups.

The slope of a single face cannot tell a cliff from a side. So the boundary is cut into smooth pieces, and each piece is
named by the direction that it faces and by the pieces that it touches.

A *joint* is a pair of adjacent boundary faces. A *patch* is here a part of the boundary between the edges at which one
cell has both faces, like one side of a box. The *pieces* are the patches cut further, at creases and where walls end. A
face's *rise* is the vertical component of its outward unit normal.
"""

from dataclasses import dataclass

import numpy as np

from sem.arrays import Array
from sem.mesh.faces import first_equal_faces
from sem.mesh.mesh import Mesh
from sem.mesh.surface import OuterSurface, build_surface, connected_parts, dot
from sem.mesh.topology import Topology

# These are bounds on the vertical component of a unit normal.
STEEP = 0.75  # takes in the sides of a quarter of a sphere, which lean by 45 degrees
UPRIGHT = 0.03
PLUMB = 0.003
# These are bounds on the cosine of the angle between two normals.
CREASE = np.cos(np.radians(31))
CORNER = np.cos(np.radians(61))


def boundary_groups(mesh: Mesh, topology: Topology) -> dict[str, Array]:
    """Return the faces of each automatically named group, as indices into `topology.boundary`.

    `top`, `sides`, `bottom` and `cavities` (if there are any) partition `all`. `xmin`, `xmax` and, in 3-D, `ymin` and
    `ymax` partition `sides`.
    """
    surface = build_surface(mesh, topology)
    shell, volumes = surface.shells()
    outer = volumes[shell] > 0
    joints = surface.joints[:, outer[surface.joints[0]]]
    # Where one cell has both faces, the mesher meant an edge, however blunt it is.
    patches = _Pieces.between(surface, joints, np.equal(*surface.cell[joints]))
    sheets = _steep_sheets(topology, patches, joints)
    cut = _cuts(patches, joints, sheets)
    pieces = _Pieces.between(surface, joints, cut)
    bottom, sides = _bottom_and_sides(patches, pieces, sheets, outer)
    if not (bottom.any() and sides.any() and (outer & ~bottom & ~sides).any()):
        bottom, sides = _by_slope(surface, joints, cut, outer)

    masks = {"all": np.ones_like(outer), "top": outer & ~bottom & ~sides, "sides": sides, "bottom": bottom}
    if not outer.all():
        masks["cavities"] = ~outer
    bearings = _bearings(surface, pieces)
    for bearing, name in enumerate(("xmin", "xmax", "ymin", "ymax")[: 2 * mesh.dimension - 2]):
        masks[name] = sides & (bearings == bearing)
    return {name: np.flatnonzero(mask) for name, mask in masks.items()}


def own_groups(mesh: Mesh, topology: Topology) -> dict[str, tuple[Array, int]]:
    """Return each of the mesh's face groups as indices into `topology.boundary`, with how many faces lie elsewhere."""
    if not mesh.face_groups:
        return {}
    known = build_surface(mesh, topology).corners
    groups = {}
    for name, faces in mesh.face_groups.items():
        wanted = np.reshape(faces, (-1, known.shape[1]))
        places = np.unique(first_equal_faces(np.concatenate([known, wanted]))[len(known) :])
        groups[name] = places[places < len(known)], int((places >= len(known)).sum())
    return groups


@dataclass(frozen=True, eq=False)
class _Pieces:
    """The parts of a surface that stay connected when some of its joints are cut.

    The methods take and return arrays with one value for each face.
    """

    surface: OuterSurface
    cut: Array
    """Whether each joint is cut."""
    labels: Array
    """The piece that each face belongs to."""
    borders: Array
    """The faces [2, border] on either side of each cut, listed both ways round."""

    @classmethod
    def between(cls, surface: OuterSurface, joints: Array, cut: Array) -> "_Pieces":
        """Return the pieces that are left when the `joints` [2, joint] in the mask `cut` are cut."""
        borders = joints[:, cut]
        labels = connected_parts(len(surface.cell), *joints[:, ~cut])
        return cls(surface, cut, labels, np.hstack([borders, borders[::-1]]))

    def total(self, values: Array) -> Array:
        """Return the sum of `values` over each face's piece."""
        return np.bincount(self.labels, values)[self.labels]

    def mean(self, values: Array) -> Array:
        """Return the mean of `values` over each face's piece, weighted by area."""
        return self.total(values * self.surface.areas) / self.total(self.surface.areas)

    def holding(self, faces: Array) -> Array:
        """Return a mask of the pieces that hold any of `faces`, which is a mask or an array of indices."""
        marked = np.zeros(len(self.labels), bool)
        marked[self.labels[faces]] = True
        return marked[self.labels]

    def touching(self, mask: Array) -> Array:
        """Return a mask of the pieces that border, across a cut, on a face in `mask`."""
        return self.holding(self.borders[0, mask[self.borders[1]]])

    def joined_to_lowest(self, mask: Array) -> Array:
        """Return the part of `mask` that is connected to its lowest face by a path within it."""
        linked = self.labels[self.borders[:, mask[self.borders].all(axis=0)]]
        parts = connected_parts(self.labels.max() + 1, *linked)[self.labels]
        heights = np.where(mask, self.surface.centres[:, -1], np.inf)
        return mask & np.isin(parts, parts[heights == heights.min()], kind="table")


def _steep_sheets(topology: Topology, patches: _Pieces, joints: Array) -> Array:
    """Return a mask of the *sheets*: the patches that cover a regular layer of cells and are steep all over.

    Each sheet stays one piece, even if it is crumpled.
    """
    cell, adjacent_cell = patches.surface.cell[joints]
    regular = patches.cut | topology.halves[cell].any(axis=(1, 2)) | topology.halves[adjacent_cell].any(axis=(1, 2))
    for across in topology.neighbours.T:
        regular |= across[cell] == adjacent_cell
    return ~patches.holding(joints[0, ~regular]) & ~patches.holding(abs(patches.surface.normals[:, -1]) > STEEP)


def _cuts(patches: _Pieces, joints: Array, sheets: Array) -> Array:
    """Return a mask of the joints that may separate the top from a side, or a side from the bottom."""
    surface, cut = patches.surface, patches.cut
    rise = surface.normals[:, -1]
    cosines = dot(*surface.normals.take(joints, axis=0))
    if not cut.any() and cosines.min() > CORNER:
        return cut  # a ball or a disc, whose creases only come of its being coarse

    # Steep ground can meet a side at a slight angle, but a plumb wall that stands on the bottom ends where it leans.
    plumb = abs(rise) < PLUMB
    creased = cosines < CREASE
    runs = _Pieces.between(surface, joints, cut | creased | ~plumb[joints].all(axis=0))
    walls = plumb & runs.touching(rise < -2 * UPRIGHT) & (runs.total(plumb) > 1)
    wall_ends = walls[joints].any(axis=0) & (abs(rise)[joints].max(axis=0) > 2 * UPRIGHT)
    return cut | ((creased | wall_ends) & ~sheets[joints[0]])


def _bottom_and_sides(patches: _Pieces, pieces: _Pieces, sheets: Array, outer: Array) -> tuple[Array, Array]:
    """Return masks of the faces on the bottom and on the sides. `outer` marks the faces that bound no cavity."""
    rise = pieces.surface.normals[:, -1]
    mean_rise = pieces.mean(rise)
    up = mean_rise > UPRIGHT
    down = mean_rise < -UPRIGHT
    steep = ~pieces.holding(abs(rise) > STEEP)
    upright = steep & ~up & ~down
    steps = upright & ~pieces.touching(up)
    underside = pieces.joined_to_lowest(outer & (down | steps))

    # A steep sheet beside the patch of the floor is a side, whichever way it leans.
    framed = sheets & pieces.touching(patches.holding(rise < -STEEP) & ~patches.holding(rise > STEEP))

    # Where the underside meets an upward piece with no wall between, one of the two is a slanted side: the steep one,
    # or the larger as seen from the side if both are steep.
    face, adjacent = pieces.borders
    profile = steep * pieces.total(pieces.surface.areas * np.linalg.norm(pieces.surface.normals[:, :-1], axis=1))
    profile[framed] = np.inf
    rim = (underside[face] & up[adjacent]) | (up[face] & underside[adjacent])
    slanted = framed | pieces.holding(face[rim & (profile[face] > 0.999 * profile[adjacent])])

    bottom = pieces.joined_to_lowest(underside & ~slanted)
    return bottom, (slanted | upright) & ~bottom & pieces.touching(bottom)


def _by_slope(surface: OuterSurface, joints: Array, cut: Array, outer: Array) -> tuple[Array, Array]:
    """Return masks of the bottom and the sides of a rounded body, such as a ball, a bowl or a dome."""
    rise = surface.normals[:, -1]
    slope = np.digitize(rise, [-STEEP, STEEP])
    pieces = _Pieces.between(surface, joints, cut | np.not_equal(*slope[joints]))
    underside = pieces.joined_to_lowest(outer & (pieces.mean(rise) < UPRIGHT))
    bottom = underside & (slope == 0)
    return bottom, (slope == 1) & (underside | pieces.touching(bottom))


def _bearings(surface: OuterSurface, pieces: _Pieces) -> Array:
    """Return 2 * axis + side for the horizontal direction that each face looks in. A nearly plane piece stays whole."""
    horizontal = surface.normals[:, :-1]
    mean = np.stack([pieces.mean(component) for component in horizontal.T], axis=1)
    plane = np.linalg.norm(mean, axis=1) > 0.95 * pieces.mean(np.linalg.norm(horizontal, axis=1))
    normals = np.where(plane[:, None], mean, horizontal)
    if normals.shape[1] == 2:
        # A slight rotation gives each side of a box at exactly 45 degrees a name of its own, whatever the rounding.
        normals = normals + 1e-3 * normals[:, ::-1] * [1, -1]
    axis = abs(normals).argmax(axis=1)
    return 2 * axis + (normals[np.arange(len(axis)), axis] > 0)
