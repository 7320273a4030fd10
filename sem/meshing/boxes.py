"""Elements before they are built, as boxes in the stack: how large they are, and which of their axes to halve.

A box's corners `low` and `high` [box, axis] are fractions of the area's sides, followed by levels of the stack.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sem.accuracy.target import Target
from sem.acquisition.positions import GivenPositions
from sem.arrays import Array
from sem.mesh.basis import lagrange
from sem.mesh.lattice import lattice
from sem.meshing.near_sources import NearSources, rough_positions
from sem.meshing.shore import Shallows, Shore, find_shallows
from sem.meshing.size_field import SizeField
from sem.meshing.stack import Stack, heights_at

ROUNDING = 1 + 1e-5
MAX_MISFIT = 2.0
"""A face is halved once if it misses its surface by more than this times the tolerance times the element size."""
MAX_MISFIT_OF_GROUND = 0.2
"""On the ground, where receivers stand and surface waves travel, this is the limit, for up to three halvings."""
MAX_SAG = 0.25
"""A face is halved up to three times if its chord sags by more than this fraction of the element's height."""
NARROWEST = 1 / 8
"""On a cliff no halving shortens an edge, so it stops at this fraction of the element size."""
_ALONG = np.linspace(0, 1, 5)
_OFF_CHORD = np.eye(5) - np.eye(5)[:, ::4] @ lagrange(1, 2 * _ALONG - 1).T
_OFF_PARABOLA = np.eye(5) - np.eye(5)[:, ::2] @ lagrange(2, 2 * _ALONG - 1).T


class Measures(NamedTuple):
    """What is known of some boxes. Lengths are in m."""

    halve: Array
    """Which [box, axis] to halve next."""
    edges: Array
    """The longest edge along each [box, axis]."""
    thinnest: Array
    """The shortest vertical edge."""
    fastest: Array
    dry: Array
    """Whether it lies in a sea's layer, but over land."""
    sag: Array
    """How far the chords of its [box, (top, bottom)] miss a surface that they lie on, relative to the element size."""
    misfit: Array
    """How far its face on uneven ground misses that, relative to the element size. It is NaN if there is none."""


@dataclass(eq=False)
class BoxRules:
    """All that decides how large a box may be."""

    stack: Stack
    target: Target
    degree: int
    field: SizeField
    shore: Shore | None = None
    max_sag: float = MAX_SAG

    @cached_property
    def near_sources(self) -> NearSources:
        return NearSources(self.target, self.degree, self.stack.earth.geography, self._top_and_ground, self._local)

    @cached_property
    def shallows(self) -> Shallows | None:
        """It is None if there is no shore."""
        if not self.stack.levels.has_shore:
            return None
        given = [
            part for shot in self.target.listings for part in (shot.source_positions, shot.stations.given_positions)
        ]
        return find_shallows(self.stack, self.target, self.field, self.positions(given))

    def positions(self, given: Sequence[GivenPositions]) -> Array:
        """Return about where these sources or receivers will lie, as [point, axis]."""
        points = [rough_positions(part, self.stack.earth.geography, self._top_and_ground) for part in given]
        return np.concatenate([np.zeros((0, self.stack.config.dimension)), *points])

    def measure(self, low: Array, high: Array) -> Measures:
        stack = self.stack
        rank = stack.area.dimension
        sizes, fastest = self.field.in_boxes(low, high)
        levels = np.array([low[:, -1], high[:, -1]])[..., None]
        corners = stack.area.at(low.T[:-1, :, None] + (high - low).T[:-1, :, None] * lattice(rank, 2).T[:, None])
        surfaces = stack.heights(corners)
        heights = heights_at(surfaces[:, None], levels)  # [(top, bottom), box, corner]
        widths = (high - low)[:, :-1] * stack.area.lengths
        rises = [abs(heights[..., side] - heights[..., ~side]).max(axis=(0, 2)) for side in lattice(rank, 2).T > 0]
        thickness = heights[0] - heights[1]
        edges = np.column_stack([*np.hypot(widths.T, rises), thickness.max(axis=1)])
        thinnest = thickness.min(axis=1)
        least_depth = self.shallows.least_depth if self.shallows else 0.0
        in_sea = (high[:, -1] <= 1 + 1e-9) & bool(least_depth)
        dry = (
            self.shore.is_dry(low, high)
            if self.shore
            else in_sea & ((surfaces[0] - surfaces[1]).max(axis=1) < least_depth)
        )
        thinnest = np.where(in_sea, np.maximum(thinnest, least_depth * (high - low)[:, -1]), thinnest)

        bounds = (
            np.column_stack([*extreme(corners, axis=2), extreme(heights, axis=(0, 2))]) for extreme in (np.min, np.max)
        )
        too_long = edges > ROUNDING * np.minimum(sizes, self.near_sources.sizes(*bounds)[:, None])
        too_long[:, :-1] &= (widths > NARROWEST * sizes[:, :-1]) | (edges[:, :-1] < 2 * widths)
        sag = np.zeros((len(low), 2))
        misfit = np.full(len(low), np.nan)
        if not stack.levels.is_flat:
            sags, misfits = self._bends(low, high)
            on_surface = abs(levels - levels.round()) < 1e-9
            misfits = (sags if stack.config.mesh.curved is False else misfits) * on_surface / sizes[:, :-1]
            relative = widths / sizes[:, :-1]
            too_long[:, :-1] |= (misfits.max(axis=0) > MAX_MISFIT * self.target.tolerance) & (relative > 0.5)
            of_ground = misfits[0] * (levels[0] < stack.levels.has_shore + 1e-9)
            is_rough = of_ground > MAX_MISFIT_OF_GROUND * self.target.tolerance
            too_long[:, :-1] |= is_rough & (relative > NARROWEST)
            # Relief disturbs the field about as deep as it is wide.
            too_long[:, -1] |= is_rough.any(axis=1) & (edges[:, -1] > 1.5 * widths.max(axis=1))
            misfit = np.where(levels[0, :, 0] == stack.levels.has_shore, of_ground.max(axis=1), np.nan)
            too_long[:, :-1] |= (sags.max(axis=0) > self.max_sag * thinnest[:, None]) & (
                relative > NARROWEST * self.max_sag / MAX_SAG
            )
            sag = (sags * on_surface / sizes[:, :-1]).max(axis=2).T
        too_long &= ~dry[:, None]
        if self.shore:
            too_long[:, :-1] |= self.shore.too_wide(low, high)
        return Measures(too_long, edges, thinnest, fastest, dry, sag, misfit)

    def _bends(self, low: Array, high: Array) -> tuple[Array, Array]:
        """Return how far a chord and a parabola miss the midlines [(top, bottom), box, horizontal axis] of boxes."""
        rank = self.stack.area.dimension
        along = np.where(np.eye(rank)[:, None, :, None], _ALONG, 0.5)
        lines = self.stack.area.at(low.T[:-1, :, None, None] + (high - low).T[:-1, :, None, None] * along)
        heights = heights_at(self.stack.heights(lines)[:, None], np.array([low[:, -1], high[:, -1]])[..., None, None])
        heights -= heights[..., :1]
        return abs(heights @ _OFF_CHORD).max(axis=-1), abs(heights @ _OFF_PARABOLA).max(axis=-1)

    def _columns(self, horizontal: Array) -> tuple[Array, tuple[Array, ...]]:
        """Return the heights [point, edge] of the field's intervals at some positions, and the nearest nodes."""
        fractions = self.stack.area.fractions(horizontal.T).clip(0, 1)
        heights = heights_at(self.stack.heights(self.stack.area.at(fractions))[..., None], self.field.levels[None])
        return heights, tuple((fractions.T * self.field.counts).round().astype(int).T)

    def _top_and_ground(self, horizontal: Array) -> tuple[Array, Array]:
        fractions = self.stack.area.fractions(horizontal.T).clip(0, 1)
        surfaces = self.stack.heights(self.stack.area.at(fractions))
        first_solid = self.field.fluid.argmin(axis=-1)[*(fractions.T * self.field.counts).round().astype(int).T]
        return surfaces[0], heights_at(
            surfaces, np.maximum(self.field.levels[first_solid], self.stack.levels.has_shore)
        )

    def _local(self, positions: Array) -> tuple[Array, Array, Array]:
        heights, nodes = self._columns(positions[:, :-1])
        at = *nodes, (heights[:, 1:-1] > positions[:, -1:]).sum(axis=1)
        return self.field.smooth[at], self.field.fastest[at] / self.field.slowest[at], self.field.fluid[at]
