"""The sources and receivers of a run, found in the mesh and each given its medium."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sem.acquisition.placement import choose_media, place
from sem.arrays import Array
from sem.config.schema import Config
from sem.errors import InputError
from sem.layer.design import Layer
from sem.solver.domain import Domain
from sem.solver.forcing import check_sources
from sem.space.location import Location


@dataclass(frozen=True, eq=False)
class Points:
    positions: Array
    location: Location
    in_fluid: Array
    complain: Callable[[int, str], InputError]

    @property
    def media(self) -> list[str]:
        return np.where(self.in_fluid, "fluid", "solid").tolist()

    def keep_out_of(self, layer: Layer) -> None:
        """A layer that the mesh itself marks would silently damp them."""
        clear = np.zeros(len(self.positions), bool)
        clear[self.location.point[~layer.body.in_layer[self.location.cell]]] = True
        if not clear.all():
            raise self.complain(int(clear.argmin()), "lies inside the absorbing layer that the mesh marks")


def place_sources(config: Config, domain: Domain) -> Points:
    def complain(index: int, cause: str) -> InputError:
        return config.error(("sources", index, "position"), f"the source {cause}")

    positions = np.array([source.position for source in config.sources])
    location, fluid = place(domain.mesh, domain.topology, positions, complain), domain.model.fluid
    wet = np.bincount(location.point, fluid[location.cell]) > 0
    sides = [s.side or ("fluid" if s.pressure and own else None) for s, own in zip(config.sources, wet, strict=True)]
    in_fluid = choose_media(location, fluid, sides, complain)
    check_sources(config, in_fluid)
    return Points(positions, location, in_fluid, complain)


def place_receivers(config: Config, domain: Domain, names: list[str], positions: Array, entries: Array) -> Points:
    def complain(index: int, cause: str) -> InputError:
        return config.error(("receivers", int(entries[index])), f"{names[index]} {cause}")

    location = place(domain.mesh, domain.topology, positions, complain)
    sides = [config.receivers[entry].side for entry in entries.tolist()]
    return Points(positions, location, choose_media(location, domain.model.fluid, sides, complain), complain)
