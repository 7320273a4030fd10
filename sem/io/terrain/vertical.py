"""Settle what a terrain file's values mean, from its clues and the configuration's keys."""

import math
from typing import NamedTuple

import numpy as np

from sem.arrays import Array
from sem.config.mesher import Datum, Surface
from sem.input_files import FileError
from sem.io.conventions import LENGTHS
from sem.io.terrain.clues import OTHER_UNITS, Clue, Weight

SAME_UNIT = 1e-5
"""Units that differ by less than this fraction agree, as the US survey foot and the foot do."""
DEPTH_KEYS = (
    "depth_from: layer_top for the layer's thickness, depth_from: surface for depths below the mesh's top, or "
    "depth_from: zero for depths below z = 0"
)


class Position(NamedTuple):
    """Where a surface lies among the others."""

    layer: int
    """The surface's index: 0 for the top, 1 for the bottom of the first layer, and so on."""
    ground_is_zero: bool
    """Whether the mesh's top is horizontal at z = 0, with no water over this surface's layer."""


class Vertical(NamedTuple):
    """How a terrain file's values are converted to heights."""

    scale: float
    """A value times this is the height above the datum, in m."""
    datum: Datum
    assumed: bool
    """Whether the values are taken as heights only because nothing says what they are."""


def settle_vertical(clues: list[Clue], surface: Surface, values: Array, position: Position) -> Vertical:
    """Decide the unit, direction and datum of a file's values, and refuse the file if they are in doubt.

    `values` are its finite values around the mesh.
    """
    metres = _metres(clues, surface)
    downwards = _downwards(clues, surface, values)
    if downwards:
        return Vertical(-metres, surface.depth_from or _datum(clues, surface, position), False)
    if not position.ground_is_zero:
        for clue in _weightiest([clue for clue in clues if clue.datum == "ground" and not clue.downwards]):
            raise FileError(f"{clue.origin} counts upwards from the ground. Store depths, or heights above z = 0")
    if downwards is None:
        _refuse_doubtful_heights(clues, values, position)
    return Vertical(metres, "zero", downwards is None)


def _weightiest(clues: list[Clue]) -> list[Clue]:
    """Return the clues that outweigh the others. Hints never count."""
    weight = max((clue.weight for clue in clues), default=Weight.HINT)
    return [clue for clue in clues if clue.weight == weight > Weight.HINT]


def _metres(clues: list[Clue], surface: Surface) -> float:
    """Return the unit of the values in metres, and refuse clues that contradict each other or the key `units`."""
    for clue in clues:
        if clue.unknown_unit and OTHER_UNITS.search(clue.unknown_unit):
            raise FileError(f"its unit, {clue.unknown_unit!r}, is not known; convert the values to metres")
        if clue.unknown_unit and not surface.units:
            raise FileError(f"its unit, {clue.unknown_unit!r}, is not known; give units: m, km or ft")
    # A name such as depth_ft belies a unit of metres, which programs write by default.
    said = {clue.origin: clue.metres for clue in clues if clue.metres and clue.weight > Weight.HINT}
    wanted = LENGTHS[surface.units] if surface.units else next(iter(said.values()), 1.0)
    agreeing = [origin for origin, metres in said.items() if math.isclose(metres, wanted, rel_tol=SAME_UNIT)]
    others = [f"{origin} gives a unit of {metres:.6g} m" for origin, metres in said.items() if origin not in agreeing]
    if others and not agreeing:
        raise FileError(f"{others[0]}, but the key says units: {surface.units}. Leave it out, or correct the file")
    if others and not surface.units:
        raise FileError(f"{others[0]}, but {agreeing[0]} one of {wanted:.6g} m. Say which is right with the key units")
    if agreeing:
        return said[agreeing[0]]
    if not surface.units and (hints := [clue.origin for clue in clues if clue.metres not in (None, 1.0)]):
        cause = f"it states no unit for its values, and {hints[0]} speaks of another than metres"
        raise FileError(f"{cause}; give units: m, km or ft")
    return wanted


def _downwards(clues: list[Clue], surface: Surface, values: Array) -> bool | None:
    """Return whether the values count downwards, or None if neither a key nor a clue says."""
    asked = True if surface.depth_from else surface.depths
    directed = [clue for clue in clues if clue.downwards is not None]
    # A thickness is no height, whatever the attributes or the coordinate system that came with the grid say.
    said = _weightiest([clue for clue in directed if clue.datum == "ground"]) or _weightiest(directed)
    if not said:
        return asked
    if said[0].datum == "zero" and said[0].weight == Weight.STATEMENT:
        # A coordinate system is often copied from another grid, so it does not overrule a name.
        said += [clue for clue in directed if clue.weight == Weight.NAME]
    down, up = ([clue.origin for clue in said if clue.downwards is way] for way in (True, False))
    # Many grids of the sea floor hold heights, and yet call them depths or name a system of depths, as GEBCO's do.
    doubtful = said[0].weight == Weight.NAME or said[0].datum == "zero"
    belied = bool(down) and doubtful and (values < 0).sum() > 9 * (values > 0).sum()
    if asked is None and down and up:
        raise FileError(f"{down[0]} counts downwards, but {up[0]} upwards. Say which is right with the key depths")
    if asked is None and belied:
        raise FileError(
            f"{down[0]} counts downwards, but its values are negative. Give depths: false if they are heights, or "
            "depths: true if the surface does lie above z = 0"
        )
    if (asked is True and not down) or (asked is False and not up and not belied):
        key = f"depth_from: {surface.depth_from}" if surface.depth_from else f"depths: {str(asked).lower()}"
        way = "upwards" if asked else "downwards"
        raise FileError(f"{said[0].origin} counts {way}, but the key says {key}. Leave it out, or correct the file")
    return bool(down) if asked is None else asked


def _datum(clues: list[Clue], surface: Surface, position: Position) -> Datum:
    """Return the level that depths are measured from, where no key says."""
    from_ground = _weightiest([clue for clue in clues if clue.datum == "ground"])
    if position.layer == 0:
        if from_ground:
            cause = f"{from_ground[0].origin} tells of a thickness, which cannot give the mesh's top"
            raise FileError(f"{cause}. Use it as the bottom of a layer")
        return "zero"
    if position.ground_is_zero and position.layer == 1:
        return "zero"  # every reading gives the same surface
    if from_ground and position.layer == 1 and not surface.depths:
        return "layer_top"
    doubts = from_ground
    if not any(clue.datum == "zero" and clue.weight > Weight.HINT for clue in clues):
        doubts = doubts + [clue for clue in clues if clue.datum == "ground"]
        if not (position.ground_is_zero or surface.depths):
            doubts += [clue for clue in clues if clue.datum == "either"]
    if doubts:
        raise FileError(f"{doubts[0].origin} leaves open what its values count from. Give {DEPTH_KEYS}")
    return "zero"


def _refuse_doubtful_heights(clues: list[Clue], values: Array, position: Position) -> None:
    """Refuse values that look like depths or thicknesses, when no key, attribute or name says what they are."""
    remedy = f"If they are heights, give depths: false. Else give {DEPTH_KEYS if position.layer else 'depths: true'}"
    hints = [clue.origin for clue in clues if clue.downwards]
    if hints and (values > 0).sum() > (values < 0).sum():
        raise FileError(f"{hints[0]} suggests that its values count downwards. {remedy}")
    # A thickness dies away to zero and stays there. A buried surface has no cause to stop at sea level.
    if position.layer and values.min() >= 0 and np.mean(values < 0.01 * values.max()) > 0.02:
        cause = f"its values level off at 0 and rise to {values.max():.6g}, as thicknesses do"
        raise FileError(f"{cause}. {remedy}")
