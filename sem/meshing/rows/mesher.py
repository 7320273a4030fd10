"""The mesher's loop: sample the materials, then plan, build and check until the mesh resolves the waves."""

import math
from contextlib import suppress

import numpy as np

from sem.arrays import Array, in_pieces, offsets
from sem.config.meshing import USUAL_DEGREE
from sem.config.schema import Config
from sem.errors import InputError
from sem.mesh.mesh import Mesh
from sem.mesh.topology import build_topology
from sem.meshing.curving import curve, refuse_tangled
from sem.meshing.limits import MAX_ELEMENTS, MAX_ROWS, refuse_beyond_memory
from sem.meshing.rows.assembly import assemble, top_faces
from sem.meshing.rows.planning import Slab, plan
from sem.meshing.rows.sizing import SizeProfile, survey
from sem.meshing.stack import Stack
from sem.model.assignment import build_model
from sem.model.material_field import Earth
from sem.model.materials import Model
from sem.space import geometry

MAX_ATTEMPTS = 30
PASSING = 1 + 1e-10
PROBES = {2: 4000, 3: 100}
"""The largest number of cells along each axis of the lattice on which the materials are sampled, by dimension."""


def mesh_in_rows(config: Config, earth: Earth) -> Mesh:
    """Return a mesh of `mesh.extent` that follows the surfaces and resolves waves up to `mesh.frequency`."""
    return _Mesher(config, earth).mesh()


class _Mesher:
    def __init__(self, config: Config, earth: Earth) -> None:
        asked = config.mesh
        assert asked.frequency and asked.points_per_wavelength
        self.config = config
        self.earth = earth
        self.degree = asked.degree or USUAL_DEGREE
        self.stack = Stack(earth)
        self.area = self.stack.area
        # Slightly short, so that rounding cannot put an exact fit below the frequency.
        self.edge_per_speed = self.degree / (asked.points_per_wavelength * asked.frequency) * (1 - 1e-9)

    def mesh(self) -> Mesh:
        profiles = self._survey()
        for attempt in range(MAX_ATTEMPTS):
            self._refuse_estimate(profiles)
            slabs = plan(profiles, self.area.lengths)
            if (count := sum(slab.elements for slab in slabs)) > MAX_ELEMENTS:
                raise self._too_many(profiles, count)
            refuse_beyond_memory(self.config, count)
            nodes = self.area.nodes(slabs[0].counts)
            mesh, rough = assemble(slabs, nodes, self.stack.heights(nodes), self.stack.regions)
            for band, start, end in (slab.row for slab in rough):
                profiles[band].rough[profiles[band].between(start, end)] = True
            if rough:
                continue
            if self.config.mesh.curved:
                reach = 2 * (self.area.lengths / slabs[0].counts).max()
                mesh = curve(mesh, build_topology(mesh), self.stack, reach)
                refuse_tangled(self.config, mesh, self.degree)
            excess = self._excess(mesh, top_faces(mesh, slabs[0]))
            if excess.max() <= PASSING:
                return mesh
            # New nodes meet new extremes, so the margin grows until they fall inside it.
            self._tighten(profiles, slabs, excess, 1 + 0.015 * (attempt + 1))
        cause = f"{MAX_ATTEMPTS} refinements did not resolve it; look for cliffs in the surfaces, or speeds near zero"
        raise self.config.error(("mesh", "frequency"), cause)

    def _survey(self) -> list[SizeProfile]:
        """Return each band's size limits.

        A coarse pass estimates the element size, so that the second pass can sample about where the nodes will be.
        """
        counts = (16,) * len(self.area.lengths)
        coarse_profiles = survey(self.stack, counts, self.edge_per_speed, 128)
        size = min(profile.widths.min() for profile in coarse_profiles)
        counts = tuple(np.ceil(self.area.lengths / size).clip(16, PROBES[self.config.dimension]).astype(int).tolist())
        self.stack.cut(self.area.nodes(counts), *self.earth.discontinuities(), size)
        return survey(self.stack, counts, self.edge_per_speed, 260 * 100**2 // math.prod(counts))

    def _excess(self, mesh: Mesh, top: tuple[Array, Array]) -> Array:
        """Return each cell's longest edge along each axis, over the longest that resolves it, as [cell, axis]."""
        if self.earth.sources:
            # A model is slow to sample at every GLL point, and most shortfalls show at the corners already.
            with suppress(InputError):  # the full sampling refuses what is really wrong
                if (excess := self._excess_in(build_model(self.earth, mesh, mesh.order, top))).max() > PASSING:
                    return excess
        return self._excess_in(build_model(self.earth, mesh, self.degree, top))

    def _excess_in(self, model: Model) -> Array:
        mesh = model.mesh

        def measure(piece: slice) -> Array:
            cells = np.arange(piece.start, piece.stop)
            edges = geometry.longest_edges(mesh, piece)
            return edges / (model.extreme_speeds(cells)[0][:, None] * self.edge_per_speed)

        return np.concatenate(in_pieces(measure, len(mesh.cells), 4096))

    def _tighten(self, profiles: list[SizeProfile], slabs: list[Slab], excess: Array, margin: float) -> None:
        """Tighten the profiles in place wherever a slab's elements turned out too wide or too tall."""
        starts = offsets(np.array([slab.elements for slab in slabs]))[:-1]
        for slab, (*across, down) in zip(slabs, np.maximum.reduceat(excess, starts), strict=True):
            band, start, end = slab.row
            profile = profiles[band]
            for axis, ratio in enumerate(across):
                if ratio > 1:
                    widths = profile.widths[axis, profile.between(*slab.coarse_levels)]
                    width = self.area.lengths[axis] / slab.counts_below[axis]
                    np.minimum(widths, width / (ratio * margin), out=widths)
            if down > 1:
                rates = profile.rates[profile.between(start, end)]
                np.maximum(rates, down * margin / (end - start), out=rates)

    def _refuse_estimate(self, profiles: list[SizeProfile]) -> None:
        """Refuse an absurd number of elements from an estimate, because even laying out the rows would take long."""
        rows = np.concatenate([profile.rates * np.diff(profile.levels) for profile in profiles])
        widths = np.concatenate([profile.widths for profile in profiles], axis=1)
        needed = np.minimum.accumulate(widths[:, ::-1], axis=1)[:, ::-1]
        columns = np.ceil(self.area.lengths[:, None] / needed).prod(axis=0)
        if (count := max(rows @ columns, columns[0])) > MAX_ELEMENTS:
            raise self._too_many(profiles, count)
        if rows.sum() > MAX_ROWS:
            cause = f"that takes {rows.sum():,.0f} rows of elements from top to bottom; the limit is {MAX_ROWS:,}"
            raise self.config.error(("mesh", "frequency"), cause)

    def _too_many(self, profiles: list[SizeProfile], count: float) -> InputError:
        speed, place = min((profile.slowest for profile in profiles), key=lambda slowest: slowest[0])
        size = speed * self.edge_per_speed
        width = min(profile.widths.min() for profile in profiles)
        slopes = f", or {width:.3g} m on the steepest slope" if width < 0.8 * size else ""
        return self.config.error(
            ("mesh", "frequency"),
            f"that takes at least {count:,.0f} elements; the limit is {MAX_ELEMENTS:,}. The slowest wave, "
            f"{speed:.4g} m/s at z = {place[-1]:.1f} under {self.area.describe(place[:-1])}, needs elements of "
            f"{size:.3g} m{slopes}, across {' by '.join(f'{length:,.0f}' for length in self.area.lengths)} m. "
            "Lower the frequency, shrink the extent, or raise the slowest speed.",
        )
