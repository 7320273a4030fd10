"""The quadrilaterals that join two or three cells above to one below. In 3-D they are extruded along the other axis.

doubling, mirrored in turn       tripling
+---+---+---+---+                +---+---+---+     TOP
|   |   |   |   |                |   |   |   |
|   +---+---+   |                |   +---+   |     INNER
| /     |     \\ |                | /       \\ |
+-------+-------+                +-----------+     BOTTOM
"""

from dataclasses import dataclass

import numpy as np

from sem.arrays import Array

TOP, INNER, BOTTOM = range(3)
LOWNESS = 2.7
"""A transition has the CFL limit of a regular row that is this many times thinner."""


@dataclass(frozen=True)
class Template:
    """A pattern of quadrilaterals that joins `factor` cells above to one below."""

    factor: int
    quadrilaterals: tuple[tuple[tuple[int, int], ...], ...]
    """The lower and then upper corners of each, from left to right, as (line, place among the cells above)."""
    mirrored: bool
    """Whether every other copy is a mirror image."""

    def tile(self, count: int) -> tuple[Array, Array]:
        """Repeat the template under `count` cells, and return the lines and places [quadrilateral, corner]."""
        lines, places = np.array(self.quadrilaterals).transpose(2, 0, 1)
        copies = np.arange(count // self.factor)[:, None, None]
        flipped = self.mirrored & (copies % 2 == 1)
        swap = [1, 0, 3, 2]
        places = np.where(flipped, self.factor - places[:, swap], places) + self.factor * copies
        return np.where(flipped, lines[:, swap], lines).reshape(-1, 4), places.reshape(-1, 4)


_LEFT = ((BOTTOM, 0), (INNER, 1), (TOP, 0), (TOP, 1))
_MIDDLE = ((INNER, 1), (INNER, 2), (TOP, 1), (TOP, 2))
_RIGHT = ((INNER, 2), (BOTTOM, 3), (TOP, 2), (TOP, 3))

DOUBLING = Template(2, (_LEFT, _MIDDLE, ((BOTTOM, 0), (BOTTOM, 2), (INNER, 1), (INNER, 2))), mirrored=True)
TRIPLING = Template(3, (_LEFT, _MIDDLE, _RIGHT, ((BOTTOM, 0), (BOTTOM, 3), (INNER, 1), (INNER, 2))), mirrored=False)
TEMPLATES = (DOUBLING, TRIPLING)


def inner_share(width: float, height: float) -> float:
    """Return the height of the inner line as a fraction of the row's `height`, under cells of this `width`.

    For both templates, this gives the largest CFL limit to within 3%, in rows from 1 to 7 widths high.
    """
    return min(0.45, 0.85 * width / height)
