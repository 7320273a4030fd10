"""Check that the files of a run without a geography agree on their coordinate system, since nothing converts them."""

from typing import Any, NamedTuple

import numpy as np

from sem.arrays import Array
from sem.config.places import Place
from sem.config.schema import Config

LARGEST_SHIFT = 10.0
"""Two systems count as one if they differ by no more than this, in metres. Modern datums differ by less."""


class Stated(NamedTuple):
    """The coordinate system of one file."""

    place: Place
    """This is where the configuration names the file."""
    label: str
    system: Any
    """This is a `pyproj.CRS`, or None if the file states none."""


def require_one_system(config: Config, stated: list[Stated], middle: Array) -> None:
    """Refuse projections that put the mesh's horizontal `middle` at different places on Earth."""
    projected = [file for file in stated if file.system is not None and file.system.is_projected]
    if len(projected) < 2 or len(middle) != 2:
        return
    import pyproj  # slow to import

    first = projected[0]
    for other in projected[1:]:
        unit, other_unit = (file.system.axis_info[0].unit_conversion_factor for file in (first, other))
        transformer = pyproj.Transformer.from_crs(first.system.to_2d(), other.system.to_2d(), always_xy=True)
        shift = other_unit * np.array(transformer.transform(*middle / unit)) - middle
        if not np.hypot(*shift) <= LARGEST_SHIFT:
            raise config.error(
                other.place,
                f"{other.label}: it is in another projection ({other.system.name}) than {first.label} "
                f"({first.system.name}). Say which the mesh is in, with geography: {{crs: ...}}",
            )
