"""The sources and receivers of each shot, located in the mesh."""

from collections.abc import Sequence
from dataclasses import dataclass

from sem.accuracy.mesh_columns import MeshColumns
from sem.acquisition.listing import Listing
from sem.config.schema import Config
from sem.discretization.domain import Domain
from sem.placement.curvature import refuse_curvature
from sem.placement.forcing import Forcing
from sem.placement.placer import Placer
from sem.placement.points import Receivers, place_receivers
from sem.placement.resolution import Resolution, assess_resolution, resolved_frequency
from sem.placement.shot_error import ShotError


@dataclass(frozen=True, eq=False)
class PlacedShot:
    """The sources and receivers of one shot, each in its element."""

    config: Config
    forcing: Forcing
    receivers: Receivers
    resolution: Resolution
    error: ShotError


def place_shots(domain: Domain, columns: MeshColumns, listings: Sequence[Listing], strict: bool) -> list[PlacedShot]:
    """Locate and check the sources and receivers. If `strict`, also refuse a mesh that is too coarse for them."""
    placer = Placer(domain)
    highest = resolved_frequency(domain, columns)
    shots = []
    for listing in listings:
        config = listing.config
        forcing = Forcing(listing, placer)
        receivers = place_receivers(config, listing.stations, placer)
        refuse_curvature(config, domain, forcing.positions, receivers.points.positions, forcing.signals, highest[0])
        error = ShotError(listing, forcing, receivers, columns, len(listings))
        if strict and (refusal := error.refusal()):
            raise refusal
        shots.append(PlacedShot(config, forcing, receivers, assess_resolution(config, highest, forcing.signals), error))
    return shots
