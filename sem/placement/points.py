"""The sources and receivers of a run, located in the mesh and each assigned to a medium."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sem.absorbing.design import Layer
from sem.acquisition.positions import BELOW_GROUND, GivenPositions
from sem.acquisition.sources import FiniteFault, Sources, list_sources
from sem.acquisition.stations import Stations, list_receivers
from sem.arrays import Array
from sem.config.schema import Config
from sem.discretization.domain import Domain
from sem.errors import InputError
from sem.placement.fibres import Fibres, lay_fibres
from sem.placement.placer import ON_THE_FLOOR, Placer, choose_media, media_at, refuse_idle_datum
from sem.space.location import Location

SHALLOWEST_QUAKE, SMALLEST_QUAKE = 100.0, 1e13
"""The least plausible depth in m, for a moment above this many N·m.

No earthquake as large as magnitude 2.6 is centred nearer the surface.
"""
MIN_SUBFAULTS = 10
ON_THE_FLOOR_WITHIN = 0.005
"""A point more than this many metres above the given sea floor is in the water, however large the elements are."""


@dataclass(frozen=True, eq=False)
class Points:
    """Points that have been located in the mesh, with their positions [point, axis] and their media."""

    positions: Array
    location: Location
    in_fluid: Array
    complain: Callable[[int, str], InputError]
    """A function that makes the error for a point from its index and a cause."""

    @property
    def media(self) -> list[str]:
        return np.where(self.in_fluid, "fluid", "solid").tolist()

    def keep_out_of(self, layer: Layer) -> None:
        """Refuse points inside an absorbing layer that the mesh itself marks, which would silently damp them."""
        clear = np.zeros(len(self.positions), bool)
        clear[self.location.point[~layer.body.in_layer[self.location.cell]]] = True
        if not clear.all():
            raise self.complain(int(clear.argmin()), "lies inside the absorbing layer that the mesh marks")


@dataclass(frozen=True, eq=False)
class Receivers:
    """The receivers and DAS fibres of one shot."""

    names: list[str]
    points: Points
    """The named receivers, followed by the fibres' knots."""
    fibres: Fibres | None
    dropped: list[str]
    """The names of the receivers that lie outside the mesh and were left out."""
    given_positions: GivenPositions
    """The points as they were given."""

    @property
    def positions(self) -> Array:
        return self.points.positions[: len(self.names)]


def place_sources(config: Config, sources: Sources, placer: Placer) -> Points:
    """Locate the point sources and choose their media. Raise an error for any that is misplaced."""

    def complain(index: int, cause: str) -> InputError:
        return sources.error(config, index, "position", f"the source {cause}")

    _refuse_degrees(config, "sources", sources.given_positions, placer)
    refuse_idle_datum(config, "sources", sources.given_positions)
    positions = placer.positions(sources.given_positions)
    fluid = placer.domain.model.fluid
    location = placer.locate(positions)
    if len(outside := location.outside):
        names = [
            sources.labels[n].rpartition(", ")[2] or f"sources[{sources.given_positions.entries[n]}]"
            for n in outside[1:]
        ]
        raise sources.error(
            config, outside[0], "position", placer.why_outside(sources.given_positions[outside], ["the source", *names])
        )
    wanted = [source.side or ("fluid" if source.pressure else None) for source in sources.points]
    positions, location, time_step = _settle_at_sea_floor(placer, sources.given_positions, positions, location, wanted)
    wet = np.bincount(location.point, fluid[location.cell]) > 0
    sides = [
        source.side or ("fluid" if source.pressure and touches_fluid else None)
        for source, touches_fluid in zip(sources.points, wet, strict=True)
    ]
    media = [side or settled_side for side, settled_side in zip(sides, time_step, strict=True)]
    in_fluid = choose_media(location, fluid, media, complain)
    _refuse_kilometres(config, sources, in_fluid)
    return Points(positions, location, in_fluid, complain)


def _settle_at_sea_floor(
    placer: Placer, given_positions: GivenPositions, positions: Array, location: Location, sides: Sequence[str | None]
) -> tuple[Array, Location, list[str | None]]:
    """Move points onto the meshed sea floor if only its mismatch with the given floor puts them in the wrong medium.

    A point's medium is its entry of `sides`, or else the one on its side of the given floor. The result is the new
    positions and location, and the medium of each point that was moved (None for the others).
    """
    time_step: list[str | None] = [None] * len(positions)
    chosen = np.flatnonzero(given_positions.kinds != BELOW_GROUND)
    if not len(chosen) or not (floor := placer.sea_floor):
        return positions, location, time_step
    chosen = chosen[floor.is_near(positions[chosen])]
    if not len(chosen):
        return positions, location, time_step
    horizontal = positions[chosen, :-1]
    heights = positions[chosen, -1]
    meshed = floor.meshed(horizontal)
    asked = np.array([sides[index] or "" for index in chosen.tolist()])
    fluid = np.where(
        asked == "", heights > floor.given(horizontal) + min(floor.rounding, ON_THE_FLOOR_WITHIN), asked == "fluid"
    )
    in_solid = media_at(location, placer.domain.model.fluid, len(positions))[1][chosen]
    # A point that happens to lie on the meshed floor needs its side too.
    astray = np.where(fluid, in_solid, ~in_solid) & (abs(heights - meshed) <= floor.mismatch(horizontal))
    if not astray.any():
        return positions, location, time_step
    positions = positions.copy()
    positions[chosen[astray], -1] = meshed[astray]
    for index, wet in zip(chosen[astray], fluid[astray], strict=True):
        time_step[index] = "fluid" if wet else "solid"
    return positions, placer.locate(positions), time_step


def _refuse_just_afloat(
    config: Config, placer: Placer, points: Points, given_positions: GivenPositions, sides: Sequence[str | None]
) -> None:
    """Refuse receivers of motion so close above the sea floor that they were probably meant to stand on it.

    The water slides along the floor, so its motion there is not the ground's.
    """
    chosen = np.flatnonzero(
        points.in_fluid & (given_positions.kinds != BELOW_GROUND) & np.array([not side for side in sides], bool)
    )
    if not len(chosen) or set(config.output.quantities) <= {"pressure"} or not (floor := placer.sea_floor):
        return
    close = chosen[floor.is_just_above(points.positions[chosen])]
    entries = given_positions.entries[close]
    counts = np.bincount(given_positions.entries)
    for entry, first, count in zip(*np.unique(entries, return_index=True, return_counts=True), strict=True):
        # A line or a grid that runs through the floor has a few points close to it by chance.
        if config.receivers[entry].file or 2 * count > counts[entry]:
            position = points.positions[close[first]]
            height = position[-1] - floor.meshed(position[None, :-1])[0]
            cause = f"lies in the water, {height:.3g} m above the meshed sea floor, and would not record the ground"
            raise points.complain(int(close[first]), f"{cause}. {ON_THE_FLOOR}. If the water is meant, add side: fluid")


def _refuse_kilometres(config: Config, sources: Sources, in_fluid: Array) -> None:
    """Refuse a large earthquake so shallow that its depth was probably given in kilometres."""
    given_positions = sources.given_positions
    moments = np.array(
        [max((abs(value) for _, value in source.moment_tensor or ()), default=0) for source in sources.points]
    )
    quakes = given_positions.by_depth & ~in_fluid & (moments > SMALLEST_QUAKE) & (config.dimension == 3)
    shallow = quakes & (given_positions.vertical < SHALLOWEST_QUAKE)
    if len(moments) >= MIN_SUBFAULTS and (quakes & ~shallow).any():
        return  # a rupture, given as points, that reaches the surface
    for index in np.flatnonzero(shallow & (given_positions.vertical > 0)).tolist():
        if not config.sources[given_positions.entries[index]].allow_shallow:
            cause = (
                f"a moment of {moments[index]:.2g} N·m is only {given_positions.vertical[index]:g} m deep, "
                "which looks like kilometres taken for metres. If it is meant, add allow_shallow: true"
            )
            raise sources.error(config, index, "depth", cause)


def _refuse_degrees(config: Config, key: str, given_positions: GivenPositions, placer: Placer) -> None:
    """Refuse positions in metres that are evidently longitudes and latitudes."""
    if (entry := placer.mistaken_degrees(given_positions)) is not None:
        cause = "its x and y are in metres, but read as degrees they fit the mesh; call them latitude and longitude"
        raise config.error((key, entry), cause)


def place_fault(config: Config, fault: FiniteFault, placer: Placer) -> Points:
    """Locate the subfaults of a finite fault, which must all lie in a solid."""
    place = ("sources", fault.entry, "file")
    label = fault.rupture.where.label

    def complain(index: int, cause: str) -> InputError:
        return config.error(place, f"the subfault of {label(index)} {cause}")

    positions = placer.positions(fault.given_positions)
    location = placer.locate(positions)
    if len(outside := location.outside):
        names = [f"the subfault of {label(outside[0])}", *map(label, outside[1:])]
        raise config.error(place, placer.why_outside(fault.given_positions[outside], names))
    in_fluid = choose_media(location, placer.domain.model.fluid, [None] * len(positions), complain)
    if in_fluid.any():
        raise complain(
            int(in_fluid.argmax()), "lies in a fluid; for depths below the sea floor, add depth_from: ground"
        )
    return Points(positions, location, in_fluid, complain)


def place_receivers(config: Config, stations: Stations, placer: Placer) -> Receivers:
    """Locate the receivers and the fibres' knots, and choose their media. Those outside are refused or dropped."""
    names = stations.names
    sides = stations.sides
    fibres = lay_fibres(config, placer)
    given_positions = stations.given_positions
    dropped = []
    _refuse_degrees(config, "receivers", given_positions, placer)
    refuse_idle_datum(config, "receivers", given_positions)
    if fibres:
        given_positions = GivenPositions.join([given_positions, fibres.knots], config.dimension)
        names = names + fibres.knot_names
        sides = sides + list(fibres.knot_media)
    positions = placer.positions(given_positions)
    location = placer.locate(positions)
    if len(outside := location.outside):
        droppable = np.array([receiver.outside == "drop" for receiver in config.receivers])[
            given_positions.entries[outside]
        ]
        refused = outside[~droppable] if len(outside) < len(names) else outside
        if len(refused):
            entry = int(given_positions.entries[refused[0]])
            cause = placer.why_outside(given_positions[refused], [names[n] for n in refused])
            above = placer.heights_above_top(given_positions[refused[:1]])[0] > 0
            if len(refused) < len(names) and not config.receivers[entry].fibre and not above:
                cause += ". To run without them, add outside: drop"
            raise config.error(("receivers", entry), cause)
        kept = np.setdiff1d(np.arange(len(names)), outside)
        dropped = [names[n] for n in outside]
        names = [names[n] for n in kept]
        sides = [sides[n] for n in kept]
        given_positions, positions = given_positions[kept], positions[kept]
        location = Location(np.searchsorted(kept, location.point), location.cell, location.reference, kept[:0])

    def complain(index: int, cause: str) -> InputError:
        return config.error(("receivers", int(given_positions.entries[index])), f"{names[index]} {cause}")

    positions, location, time_step = _settle_at_sea_floor(placer, given_positions, positions, location, sides)
    media = [side or settled_side for side, settled_side in zip(sides, time_step, strict=True)]
    points = Points(positions, location, choose_media(location, placer.domain.model.fluid, media, complain), complain)
    _refuse_just_afloat(config, placer, points, given_positions, sides)
    return Receivers(names[: len(stations.names) - len(dropped)], points, fibres, dropped, given_positions)


def planned_positions(config: Config, domain: Domain) -> tuple[Array, Array]:
    """Return the positions of the sources and of the receivers of all shots, whether inside the mesh or not.

    A receiver position that several shots use is listed once.
    """
    if config.shots:
        by_shot = [planned_positions(config.shot(index), domain) for index in range(len(config.shots))]
        of_sources, of_receivers = map(np.concatenate, zip(*by_shot, strict=True))
        return of_sources, np.unique(of_receivers, axis=0)
    placer = Placer(domain)
    sources = list_sources(config, domain.geography)
    given_positions = GivenPositions.join(
        [sources.given_positions, *(fault.given_positions for fault in sources.faults)], config.dimension
    )
    return placer.positions(given_positions), placer.positions(list_receivers(config, domain.geography).given_positions)
