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


@dataclass(frozen=True)
class Template:
    factor: int
    quadrilaterals: tuple[tuple[tuple[int, int], ...], ...]
    """Each one's lower and then upper corners, from left to right, as (line, place among the cells above)."""
    mirrored: bool
    """Whether every other copy is a mirror image."""
    inner_height: float
    """The best height of the inner line above the bottom, in widths of the cells above."""
    highest_share: float
    """The inner line rises to at most this share of a low row's height."""
    step: float
    """The stable step with that height, over that of the cells above."""

    def inner_share(self, width: float, height: float) -> float:
        return min(self.highest_share, self.inner_height * width / height)

    def tile(self, count: int) -> tuple[Array, Array]:
        """The lines and places [quadrilateral, corner] under `count` cells."""
        lines, places = np.array(self.quadrilaterals).transpose(2, 0, 1)
        copies = np.arange(count // self.factor)[:, None, None]
        flipped, swap = self.mirrored & (copies % 2 == 1), [1, 0, 3, 2]
        places = np.where(flipped, self.factor - places[:, swap], places) + self.factor * copies
        return np.where(flipped, lines[:, swap], lines).reshape(-1, 4), places.reshape(-1, 4)


_LEFT = ((BOTTOM, 0), (INNER, 1), (TOP, 0), (TOP, 1))
_MIDDLE = ((INNER, 1), (INNER, 2), (TOP, 1), (TOP, 2))
_RIGHT = ((INNER, 2), (BOTTOM, 3), (TOP, 2), (TOP, 3))

DOUBLING = Template(2, (_LEFT, _MIDDLE, ((BOTTOM, 0), (BOTTOM, 2), (INNER, 1), (INNER, 2))), True, 1.2, 0.55, 0.7)
TRIPLING = Template(
    3, (_LEFT, _MIDDLE, _RIGHT, ((BOTTOM, 0), (BOTTOM, 3), (INNER, 1), (INNER, 2))), False, 1.2, 0.55, 0.7
)
TEMPLATES = (DOUBLING, TRIPLING)
