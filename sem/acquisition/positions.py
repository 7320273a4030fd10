"""Positions as users give them: in metres or degrees, and by height or by depth."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from sem.arrays import Array
from sem.config.places import Place
from sem.config.schema import Config
from sem.config.sites import Sited
from sem.geography import Geography
from sem.io.acquisition.records import Where

HEIGHT, BELOW_SURFACE, BELOW_GROUND = range(3)


@dataclass(frozen=True, eq=False)
class GivenPositions:
    """The positions of sources or receivers as they were given, before they are placed in the mesh."""

    given: Array
    """The horizontal coordinates [point, horizontal axis]: x and y in m, or the longitude and the latitude."""
    degrees: Array
    vertical: Array
    kinds: Array
    """What `vertical` measures at each position: HEIGHT, BELOW_SURFACE or BELOW_GROUND."""
    entries: Array
    """Each position's index among the configuration's sources or receivers."""

    @classmethod
    def of(cls, entry: Sited, index: int, positions: Array | None = None) -> Self:
        """Return the entry's own position, or else `positions` [point, axis] at the entry's depth, if it has one."""
        rows = np.array([entry.position or (entry.longitude, entry.latitude)]) if positions is None else positions
        vertical = entry.z if entry.depth is None else entry.depth
        if vertical is None:
            return cls.alike(rows[:, :-1], False, rows[:, -1], HEIGHT, index)
        return cls.alike(rows, entry.latitude is not None, vertical, _kind(entry, entry.depth is not None), index)

    @classmethod
    def read(cls, config: Config, place: Place, entry: Sited, where: Where, geography: Geography | None) -> Self:
        """Return the positions read from the file at `place`. The entry's depth serves a file that gives none."""
        columns = [where.east] if where.north is None else [where.east, where.north]
        if entry.depth is not None and where.vertical_given:
            raise config.error((*place[:2], "depth"), "the file gives its own depths or z; leave one of the two out")
        vertical = entry.depth if entry.depth is not None else where.z if where.depth is None else where.depth
        assert vertical is not None
        if len(columns) != config.dimension - 1:
            remedy = "; 2-D takes a table with the columns x, and z or depth" if config.dimension == 2 else ""
            raise config.error(
                place, f"its positions are {len(columns) + 1}-D, but the run is {config.dimension}-D{remedy}"
            )
        degrees = where.degrees
        could_be_degrees = np.abs(columns).max(axis=1, initial=0) <= [360, 90][: len(columns)]
        if degrees is not None and entry.coordinates not in (None, "degrees" if degrees else "metres"):
            raise config.error(place, f"its columns are not in {entry.coordinates}")
        if degrees is None and not entry.coordinates and could_be_degrees.all() != bool(geography):
            problem = (
                "look like degrees, but there is no geography; add one"
                if could_be_degrees.all()
                else "cannot be degrees"
            )
            raise config.error(
                place, f"its latitudes and longitudes {problem}. If they are y and x, add coordinates: metres"
            )
        if degrees is None:
            degrees = entry.coordinates == "degrees" if entry.coordinates else bool(geography)
        kind = _kind(entry, entry.depth is not None or where.depth is not None)
        return cls.alike(np.column_stack(columns), degrees, vertical, kind, int(place[1]))

    @classmethod
    def alike(cls, given: Array, degrees: bool, vertical: Array | float, kind: int, index: int) -> Self:
        """Return positions that belong to one entry, and share their units and their kind of vertical coordinate."""
        count = len(given)
        return cls(
            given, np.full(count, degrees), vertical * np.ones(count), np.full(count, kind), np.full(count, index)
        )

    @classmethod
    def join(cls, parts: Sequence[Self], dimension: int) -> Self:
        parts = parts or [cls.alike(np.zeros((0, dimension - 1)), False, 0.0, HEIGHT, 0)]
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __getitem__(self, chosen: Array) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))

    @property
    def by_depth(self) -> Array:
        return self.kinds != HEIGHT

    def horizontal(self, geography: Geography | None) -> Array:
        """Return the horizontal coordinates [point, axis] in m, projecting those that were given in degrees."""
        metres = self.given.astype(float)
        if geography and self.degrees.any():
            metres[self.degrees] = geography.to_metres(*self.given[self.degrees].T).T
        return metres

    def check_geography(self, config: Config, key: str, geography: Geography | None) -> None:
        """Refuse positions in degrees if the run has no map projection."""
        if not geography and self.degrees.any():
            cause = "it is in degrees, so the run needs geography: {latitude: ..., longitude: ...} or {crs: ...}"
            raise config.error((key, int(self.entries[self.degrees.argmax()])), cause)


def _kind(entry: Sited, by_depth: bool) -> int:
    return HEIGHT if not by_depth else BELOW_GROUND if entry.depth_from == "ground" else BELOW_SURFACE
