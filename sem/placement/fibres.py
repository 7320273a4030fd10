"""Distributed acoustic sensing (DAS): the mean strain along a fibre, from the displacement at knots on it.

Along a straight piece, the integral of the axial strain is the difference between its ends' displacements along it. So
a gauge needs neither quadrature nor the field's gradient.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from sem.acquisition.positions import BELOW_GROUND, HEIGHT, GivenPositions
from sem.acquisition.stations import numbered
from sem.arrays import Array, offsets, ranges
from sem.config import limits
from sem.config.schema import Config
from sem.config.sites import Medium
from sem.errors import InputError
from sem.mesh.mesh import format_position
from sem.placement.placer import ON_THE_FLOOR, Placer, media_at, refuse_idle_datum

PIECES_PER_GAUGE = 4
"""The least number of straight pieces in one gauge length, for a cable that follows a surface."""


@dataclass(frozen=True, eq=False)
class Fibres:
    """The DAS channels of one or more fibres, and the knots at which the field is read for them."""

    names: list[str]
    positions: Array
    """The middle of each channel's gauge, as [channel, axis]."""
    distances: Array
    """Each channel's distance along its fibre, in m."""
    gauge_lengths: Array
    media: list[Medium]
    knots: GivenPositions
    knot_names: list[str]
    knot_media: list[Medium]
    matrix: csr_array
    """The matrix [channel, knot * dimension + component] from the knots' displacement to the mean axial strain."""


def lay_fibres(config: Config, placer: Placer) -> Fibres | None:
    """Return the channels and knots of all fibres, or None if there is no fibre."""
    parts = [_lay(config, index, placer) for index, receiver in enumerate(config.receivers) if receiver.fibre]
    if not parts:
        return None
    taken: set[str] = set()
    for part in parts:
        if repeated := taken.intersection(part.names):
            raise config.error(
                ("receivers", int(part.knots.entries[0]), "name"), f"another fibre has '{min(repeated)}'"
            )
        taken.update(part.names)
    return Fibres(
        [name for part in parts for name in part.names],
        np.concatenate([part.positions for part in parts]),
        np.concatenate([part.distances for part in parts]),
        np.concatenate([part.gauge_lengths for part in parts]),
        [medium for part in parts for medium in part.media],
        GivenPositions.join([part.knots for part in parts], config.dimension),
        [name for part in parts for name in part.knot_names],
        [medium for part in parts for medium in part.knot_media],
        sparse.block_diag([part.matrix for part in parts], format="csr"),
    )


def _corners(config: Config, index: int, placer: Placer) -> GivenPositions:
    """Return the corners of the path of `config.receivers[index]`, from the configuration or from its file."""
    receiver = config.receivers[index]
    geography = placer.domain.geography
    assert receiver.fibre
    if not receiver.fibre.file:
        return GivenPositions.of(receiver, index, np.array(receiver.fibre.path))
    from sem.io.acquisition import read_path

    place = "receivers", index, "fibre", "file"
    try:
        where = read_path(receiver.fibre.file)
    except InputError as error:
        raise config.error(place, str(error)) from None
    corners = GivenPositions.read(config, place, receiver, where, geography)
    corners.check_geography(config, "receivers", geography)
    return corners


def _lay(config: Config, index: int, placer: Placer) -> Fibres:
    """Check that the corners of one fibre lie in the mesh, and lay out its channels."""
    corners = _corners(config, index, placer)
    refuse_idle_datum(config, "receivers", corners)
    if len(outside := placer.locate(placer.positions(corners)).outside):
        cause = placer.why_outside(corners[outside], [f"corner {n + 1}" for n in outside])
        raise config.error(("receivers", index, "fibre"), cause)
    return _Cable(config, index, placer, corners).lay()


class _Course(NamedTuple):
    """The route of a cable, with its knots and channels."""

    knots: Array
    """The positions [knot, axis] of the cable's bends and of the ends of its gauges."""
    marks: Array
    """The knots' distances along the cable, in m."""
    channels: Array
    """The positions [channel, axis] of the middles of the gauges."""
    middles: Array
    """The channels' distances along the cable, in m."""
    gauges: csr_array
    """A matrix [channel, piece between two knots] that holds 1 / gauge length for the pieces that a gauge spans."""
    moved: float
    """The furthest that any point was moved up or down from the given path, in m."""

    @property
    def points(self) -> Array:
        """The positions of the knots, followed by those of the channels."""
        return np.vstack([self.knots, self.channels])


class _Cable:
    """One fibre, kept in one medium. Water slides along a solid, so a gauge from one to the other has no meaning."""

    def __init__(self, config: Config, index: int, placer: Placer, corners: GivenPositions) -> None:
        self._config, self._index, self._placer, self._corners = config, index, placer, corners
        self._receiver = config.receivers[index]
        assert self._receiver.fibre
        self._spacing, self._gauge = self._receiver.fibre.spacing, self._receiver.fibre.gauge_length
        self._path = np.column_stack([corners.horizontal(placer.domain.geography), corners.vertical])

    def lay(self) -> Fibres:
        course, medium = self._in_one_medium(self._course())
        steps = np.diff(course.knots, axis=0)
        tangents = (steps / np.linalg.norm(steps, axis=1, keepdims=True)).ravel()
        dimension = self._config.dimension
        at = np.arange(len(tangents))
        entries = np.append(-tangents, tangents), (np.tile(at // dimension, 2), np.append(at, at + dimension))
        stretches = csr_array(entries, shape=(len(steps), course.knots.size))
        name = str(self._receiver.name)
        count = len(course.middles)
        return Fibres(
            numbered(name, count),
            course.channels,
            course.middles,
            np.full(count, self._gauge),
            [medium] * count,
            self._spots(course.knots),
            [f"{name} after {mark:.6g} m" for mark in course.marks.tolist()],
            [medium] * len(course.knots),
            course.gauges @ stretches,
        )

    def _spots(self, positions: Array) -> GivenPositions:
        return GivenPositions.alike(positions[:, :-1], False, positions[:, -1], HEIGHT, self._index)

    def _error(self, cause: str) -> InputError:
        return self._config.error(("receivers", self._index, "fibre"), cause)

    def _given(self, fractions: Array) -> Array:
        """Return the positions on the given path at the fractional corner numbers `fractions`."""
        points = np.column_stack([np.interp(fractions, np.arange(len(self._path)), column) for column in self._path.T])
        return self._placer.positions(
            GivenPositions.alike(points[:, :-1], False, points[:, -1], int(self._corners.kinds[0]), self._index)
        )

    def _course(self, keep_in: Medium | None = None) -> _Course:
        """Divide the path into straight pieces and gauges.

        If `keep_in` names a medium, the cable follows the meshed sea floor wherever the path is on its other side.
        """
        gauge = self._gauge
        spacing = self._spacing
        floor = self._placer.sea_floor
        moves = [0.0]

        def positions(fractions: Array) -> Array:
            points = self._given(fractions)
            if keep_in and floor:
                heights = (np.fmin if keep_in == "solid" else np.fmax)(points[:, -1], floor.meshed(points[:, :-1]))
                moves.append(float(np.nanmax(abs(heights - points[:, -1]), initial=0)))
                points[:, -1] = heights
            return points

        runs = np.linalg.norm(np.diff(self._path, axis=0), axis=1)
        straight = self._corners.kinds[0] == HEIGHT and not keep_in
        pieces = np.ones(len(runs)) if straight else np.ceil(runs * PIECES_PER_GAUGE / gauge)
        if max(runs.sum() / spacing, pieces.sum() / PIECES_PER_GAUGE) > limits.RECEIVERS:
            raise self._error(f"{runs.sum():.6g} m of it make more than the limit of {limits.RECEIVERS:,} channels")
        bends = np.interp(np.arange(pieces.sum() + 1), offsets(pieces.astype(int)), np.arange(len(self._path)))
        lengths = np.append(0, np.cumsum(np.linalg.norm(np.diff(positions(bends), axis=0), axis=1)))
        if np.isnan(lengths[-1]):
            raise self._error("it leaves the mesh")
        if lengths[-1] < gauge * (1 - 1e-9):
            raise self._error(f"it is {lengths[-1]:.6g} m long, less than one gauge")
        middles = gauge / 2 + spacing * np.arange(int((lengths[-1] - gauge) / spacing + 1e-9) + 1)
        marks = np.concatenate([middles - gauge / 2, middles + gauge / 2, lengths])
        _, first, number = np.unique(np.round(marks / gauge, 6), return_index=True, return_inverse=True)
        starts = number[: len(middles)]
        counts = number[len(middles) : 2 * len(middles)] - starts
        gauges = csr_array(
            (np.full(counts.sum(), 1 / gauge), ranges(starts, counts), offsets(counts)), (len(middles), len(first) - 1)
        )
        knots, channels = (positions(np.interp(distances, lengths, bends)) for distances in (marks[first], middles))
        return _Course(knots, marks[first], channels, middles, gauges, max(moves))

    def _in_one_medium(self, course: _Course) -> tuple[_Course, Medium]:
        """Choose the cable's medium, and return a course that stays in it. Raise an error if there is none."""
        fluid = self._placer.domain.model.fluid
        side = self._receiver.side
        if fluid.all() or not fluid.any():
            return course, side or ("fluid" if fluid.any() else "solid")
        media: list[Medium]
        if side:
            media = [side]
        elif self._clears_floor(course):
            media = ["fluid"]
        else:
            media = ["solid", "fluid"]
        for medium in media:
            if kept := self._kept_in(course, medium):
                if medium == "fluid" and not side:
                    self._refuse_just_afloat()
                return kept, medium
        raise self._crossing(course, media[0])

    def _clears_floor(self, course: _Course) -> bool:
        """Return whether the whole course lies above the sea floor as it was given, wherever the meshed one lies."""
        floor = self._placer.sea_floor
        points = course.points
        if not floor or self._corners.kinds[0] == BELOW_GROUND or np.isnan(floor.meshed(points[:, :-1])).any():
            return False
        return bool((points[:, -1] > floor.given(points[:, :-1]) + floor.rounding).all())

    def _kept_in(self, course: _Course, medium: Medium) -> _Course | None:
        """Return the course, moved onto the meshed sea floor where it strays from `medium`.

        The result is None if that would move it further than the meshed floor is from the given one.
        """
        strays = course.points[self._strays(course, medium)]
        floor = self._placer.sea_floor
        if not len(strays):
            return course
        if not floor:
            return None
        allowed = floor.mismatch(course.points[:, :-1]).max()
        if not (abs(strays[:, -1] - floor.meshed(strays[:, :-1])) <= allowed).all():
            return None
        kept = self._course(medium)
        return kept if kept.moved <= allowed and not len(self._strays(kept, medium)) else None

    def _strays(self, course: _Course, medium: Medium) -> Array:
        """Return the indices of the course's points that lie only in the other medium."""
        points = course.points
        in_fluid, in_solid = media_at(self._placer.locate(points), self._placer.domain.model.fluid, len(points))
        return np.flatnonzero(in_fluid & ~in_solid if medium == "solid" else in_solid & ~in_fluid)

    def _refuse_just_afloat(self) -> None:
        """Refuse a cable in the water that has two corners in a row on the sea floor, or just above it."""
        if not (floor := self._placer.sea_floor):
            return
        corners = self._placer.positions(self._corners)
        close = floor.is_just_above(corners)
        apart = np.linalg.norm(np.diff(corners[:, :-1], axis=0), axis=1) > abs(np.diff(corners[:, -1]))
        if (along := close[:-1] & close[1:] & apart).any():
            first = int(along.argmax()) + 1
            cause = f"its corners {first} and {first + 1} lie at the sea floor, but it runs through the water"
            raise self._error(f"{cause}. {ON_THE_FLOOR}. If the water is meant, add side: fluid")

    def _crossing(self, course: _Course, medium: Medium) -> InputError:
        """Return the error for a cable that leaves `medium`, naming the place where it strays furthest."""
        strays = self._strays(course, medium)
        floor = self._placer.sea_floor
        points = course.points[strays]
        distances = np.append(course.marks, course.middles)[strays]
        gaps = np.nan_to_num(abs(points[:, -1] - floor.meshed(points[:, :-1]))) if floor else np.zeros(len(strays))
        worst = int(gaps.argmax())
        where = f"after {distances[worst]:.6g} m, at {format_position(points[worst].round(3))}"
        if gaps[worst]:
            where += f", {gaps[worst]:.3g} m from the meshed sea floor"
        other = "fluid" if medium == "solid" else "solid"
        cause = f"it has the side {medium}" if self._receiver.side else "it must keep to one medium"
        return self._error(
            f"{cause}, but passes into the {other} {where}. {ON_THE_FLOOR}. "
            "If it does pass from one to the other, give each part as a fibre of its own"
        )
