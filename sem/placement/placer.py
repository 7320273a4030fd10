"""Find sources and receivers in the mesh, and say why any lie outside it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sem.acquisition.positions import BELOW_GROUND, BELOW_SURFACE, HEIGHT, GivenPositions
from sem.arrays import Array
from sem.config.schema import Config
from sem.discretization.domain import Domain
from sem.errors import InputError
from sem.mesh.lattice import face_points
from sem.mesh.mesh import format_position
from sem.placement.sea_floor import SeaFloor, find_sea_floor
from sem.space.ground import GroundSurface
from sem.space.location import Location, locate, nearest_on_boundary

MAX_LISTED = 20
ON_THE_FLOOR = "For the sea floor, give horizontal positions with depth: 0 and depth_from: ground"
_HORIZONTAL_MISTAKES: dict[str, Callable[[GivenPositions], GivenPositions]] = {
    "the two horizontal coordinates swapped": lambda given_positions: replace(
        given_positions, given=given_positions.given[:, ::-1]
    ),
    "the other hemisphere's latitude": lambda given_positions: _negated(given_positions, [1, -1]),
    "the other hemisphere's longitude": lambda given_positions: _negated(given_positions, [-1, 1]),
    "both hemispheres changed": lambda given_positions: _negated(given_positions, [-1, -1]),
}


def _downwards(given_positions: GivenPositions) -> GivenPositions:
    return replace(
        given_positions,
        vertical=np.where(given_positions.kinds == HEIGHT, -np.abs(given_positions.vertical), given_positions.vertical),
    )


def _negated(given_positions: GivenPositions, signs: list[int]) -> GivenPositions:
    return replace(
        given_positions,
        given=given_positions.given
        * np.where(given_positions.degrees[:, None], signs[: given_positions.given.shape[1]], 1),
    )


@dataclass(frozen=True, eq=False)
class Placer:
    """Converts positions as the user gave them (`GivenPositions`) to the mesh's coordinates, and locates them."""

    domain: Domain

    def positions(self, given_positions: GivenPositions) -> Array:
        """Return the coordinates [point, axis] in m.

        A depth is measured straight down from the surface. Where no surface lies above a position, its z is NaN.
        """
        positions = np.column_stack([given_positions.horizontal(self.domain.geography), given_positions.vertical])
        positions[~np.isfinite(positions).all(axis=1)] = np.nan
        for kind in BELOW_SURFACE, BELOW_GROUND:
            if len(chosen := np.flatnonzero((given_positions.kinds == kind) & np.isfinite(positions[:, 0]))):
                surface = self._surface if kind == BELOW_SURFACE else self._ground
                positions[chosen, -1] = (
                    surface.heights(positions[chosen, :-1]) - given_positions.vertical[chosen] if surface else np.nan
                )
        return positions

    def locate(self, positions: Array) -> Location:
        """Find the cells that hold each position. A position with a NaN counts as outside."""
        known = np.isfinite(positions).all(axis=1)
        location = locate(self.domain.mesh, positions[known])
        indices = np.flatnonzero(known)
        outside = np.union1d(indices[location.outside], np.flatnonzero(~known))
        return replace(location, point=indices[location.point], outside=outside)

    def why_outside(self, given_positions: GivenPositions, names: Sequence[str]) -> str:
        """Return the message for positions that all lie outside the mesh, with advice if the cause can be guessed."""
        mesh = self.domain.mesh
        position = self.positions(given_positions[np.arange(1)])[0]
        given = (
            "latitude {1:g}, longitude {0:g}, that is ".format(*given_positions.given[0])
            if given_positions.degrees[0]
            else ""
        )
        if np.isfinite(position).all():
            nearest = nearest_on_boundary(mesh, self.domain.topology, position)
            cause = (
                f"{names[0]} at {given}{format_position(position)} lies "
                f"{np.linalg.norm(nearest - position):.4g} m outside {mesh.name}, whose nearest point is "
                f"{format_position(nearest)}"
            )
        else:
            extent = " to ".join(
                format_position(corner) for corner in (mesh.points[:, :-1].min(0), mesh.points[:, :-1].max(0))
            )
            cause = (
                f"{names[0]} at {given}{format_position(position[:-1])} lies outside "
                f"{mesh.name}, which reaches from {extent}"
            )
        if len(names) > 1:
            listed = ", ".join(names[1 : 1 + MAX_LISTED]) + (", …" if len(names) > 1 + MAX_LISTED else "")
            cause += f"; {len(names) - 1:,} more lie outside: {listed}"
        sampled = given_positions[np.arange(0, len(names), -(-len(names) // 100))]
        advice = [self._advice_on_height(given_positions[np.arange(1)]), self._likely_mistake(sampled, len(names) > 1)]
        return ". ".join([cause, *filter(None, advice)])

    def heights_above_top(self, given_positions: GivenPositions) -> Array:
        """Return each position's height above the mesh's top in m: negative below it, and NaN beside the mesh."""
        on_top = replace(
            given_positions,
            vertical=np.zeros(len(given_positions.kinds)),
            kinds=np.full(len(given_positions.kinds), BELOW_SURFACE),
        )
        return self.positions(given_positions)[:, -1] - self.positions(on_top)[:, -1]

    def _advice_on_height(self, position: GivenPositions) -> str | None:
        """Return advice for a position that lies straight above or below the mesh, and None for any other."""
        height = self.heights_above_top(position)[0]
        if height > 0:
            floor = ", and depth_from: ground for the sea floor" if self.domain.model.fluid.any() else ""
            return (
                f"It is {height:.4g} m above the meshed surface. To put it on that, give its horizontal position with "
                f"depth: 0 in place of its height{floor}"
            )
        return f"It is {-height:.6g} m below the surface, and the mesh ends above that" if height < 0 else None

    def _likely_mistake(self, given_positions: GivenPositions, several: bool) -> str | None:
        """Suggest a plausible correction that would bring nearly all these positions into the mesh, if there is one."""
        heights = self.heights_above_top(given_positions)
        few = len(given_positions.kinds) // 10
        mistakes = _HORIZONTAL_MISTAKES if np.isnan(heights).sum() > few else {}
        # A point a little above a hill would also fit with its z negated, deep under the ground.
        tops = self.domain.mesh.points[self._top_nodes, -1]
        if len(tops) and (heights > max(tops.max(), 0) + np.ptp(tops)).sum() > few:
            mistakes = mistakes | {"z negative, since z points up": _downwards}
        for mistake, mend in mistakes.items():
            if len(self.locate(self.positions(mend(given_positions))).outside) <= few:
                return f"{'They' if several else 'It'} would fit with {mistake}"
        return None

    def mistaken_degrees(self, given_positions: GivenPositions) -> int | None:
        """Detect longitudes and latitudes that were given as x and y.

        If all positions in metres would lie in the mesh when read as degrees, return the first one's entry in the
        configuration. Otherwise return None.
        """
        plain = given_positions[~given_positions.degrees]
        if not self.domain.geography or not len(plain.entries) or (np.abs(plain.given) > 360).any():
            return None
        for given in plain.given, plain.given[:, ::-1]:
            guess = replace(plain, given=given, degrees=~plain.degrees)
            if (
                (np.abs(given[:, 1]) <= 90).all()
                and given.all()
                and not len(self.locate(self.positions(guess)).outside)
            ):
                return int(plain.entries[0])
        return None

    @cached_property
    def sea_floor(self) -> SeaFloor | None:
        return find_sea_floor(self.domain)

    @property
    def _top_nodes(self) -> Array:
        mesh, boundaries = self.domain.mesh, self.domain.boundaries
        top = boundaries.groups["top"]
        return mesh.cells[
            boundaries.cells[top, None], face_points(mesh.dimension, mesh.order + 1)[boundaries.faces[top]]
        ]

    @cached_property
    def _surface(self) -> GroundSurface | None:
        boundaries = self.domain.boundaries
        top = boundaries.groups["top"]
        return GroundSurface(self.domain.mesh, boundaries.cells[top], boundaries.faces[top]) if len(top) else None

    @cached_property
    def _ground(self) -> GroundSurface | None:
        cells, faces = self.domain.ground()
        return GroundSurface(self.domain.mesh, cells, faces) if len(cells) else None


def refuse_idle_datum(config: Config, key: str, given_positions: GivenPositions) -> None:
    """Refuse `depth_from: ground` beside heights, which it would not change. `key` is "sources" or "receivers"."""
    for entry in np.unique(given_positions.entries[~given_positions.by_depth]).tolist():
        if getattr(config, key)[entry].depth_from == "ground":
            cause = "it applies to a depth, but this is placed by its z, which counts from z = 0"
            raise config.error((key, entry, "depth_from"), f"{cause}. Give a depth in place of z, or leave this out")


def media_at(location: Location, fluid_cells: Array, count: int) -> tuple[Array, Array]:
    """Return two masks of the `count` positions: those that touch a fluid, and those that touch a solid."""
    wet = fluid_cells[location.cell]
    return np.bincount(location.point[wet], minlength=count) > 0, np.bincount(location.point[~wet], minlength=count) > 0


def choose_media(
    location: Location, fluid_cells: Array, sides: Sequence[str | None], complain: Callable[[int, str], InputError]
) -> Array:
    """Return whether each position counts as in the fluid. On an interface it takes its side, or else the solid."""
    asked = np.array([side or "" for side in sides], str)
    in_fluid, in_solid = media_at(location, fluid_cells, len(sides))
    for index in np.flatnonzero(((asked == "fluid") & ~in_fluid) | ((asked == "solid") & ~in_solid))[:1]:
        actual = "fluid" if in_fluid[index] else "solid"
        cause = f"has the side {asked[index]}, but lies in a {actual} and not on an interface"
        raise complain(int(index), f"{cause}. {ON_THE_FLOOR}" if fluid_cells.any() else cause)
    return in_fluid & ((asked == "fluid") | ~in_solid)
