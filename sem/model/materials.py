"""The materials on a mesh, and their values at the GLL points."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from difflib import get_close_matches

import numpy as np

from sem.arrays import Array, in_pieces
from sem.config.schema import Config
from sem.mesh.mesh import Mesh
from sem.model.effective_medium import EffectiveMedium, EffectivePoints
from sem.model.material_point import MaterialPoints
from sem.model.providers import ModelProvider
from sem.space import geometry
from sem.text import listed

Compute = Callable[[MaterialPoints], list[Array]]

# A height counts as on an element's face within this fraction of the element's own height.
FACE_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class Model:
    """The materials on a mesh. All values are in SI units."""

    config: Config
    mesh: Mesh
    degree: int
    owners: Array
    """This is the index of each cell's material, or -1 where the boundary between two materials cuts through it."""
    varying: Array
    """Whether values change inside each cell."""
    members: dict[str, Array]
    """For each region that a material names, these are its cells in rising order."""
    fluid: Array
    """Whether each cell is a fluid."""
    anisotropic: Array
    """Whether each cell holds an anisotropic material."""
    sources: dict[int, ModelProvider]
    """This is the provider of each material that has a velocity model, by the material's index."""
    survey: Array | None = None
    """These are the extreme values in each cell, which are kept because velocity models are slow to sample.

    The axes are [(vp, vs, density, any wave's speed, 1/Q), (lowest, highest), cell].
    """

    layers: Array | None = None
    """The highest and the lowest layer of `Mesh.layering` in each cell, as [2, cell]."""
    effective: EffectiveMedium | None = None

    @property
    def averaged(self) -> Array:
        """Whether each cell holds an effective medium."""
        return self.effective.rows >= 0 if self.effective else np.zeros(len(self.owners), bool)

    def batches(self, cells: Array) -> list[Array]:
        """Divide the cells into batches of about a million GLL points."""
        size = 2**20 // (self.degree + 1) ** self.mesh.dimension
        return [cells[start : start + size] for start in range(0, len(cells), size)]

    def gather(
        self, cells: Array, compute: Compute, degree: int | None = None, picks: Array | None = None
    ) -> list[Array]:
        """Evaluate `compute` on the materials of these cells, which at the model's own degree may be effective media.

        Each result is [cell, GLL point], or may be [cell, 1] if it is constant within every cell. With `picks`
        [cell, GLL point], each point takes the values of the picked point of its cell.
        """
        if not self.varying[cells].any():
            return self._evaluate(compute, self.owners[cells, None], None, None)

        def picked(values: Array) -> Array:
            return values if picks is None or values.shape[-1] == 1 else np.take_along_axis(values, picks[None], 2)

        places = geometry.positions(self.mesh, cells, degree or self.degree)
        middles = places.mean(axis=2, keepdims=True)
        owners = picked(self.point_owners(cells, places)[None])[0]
        places = picked(places)
        results = self._evaluate(compute, owners, places, middles)
        if self.effective and degree in (None, self.degree) and (chosen := self.effective.rows[cells] >= 0).any():
            values = picked(self.effective.values[:, self.effective.rows[cells]])[:, chosen]
            averaged = self._evaluate(compute, owners[chosen], places[:, chosen], middles[:, chosen], values)
            results = [np.array(np.broadcast_to(result, places.shape[1:])) for result in results]
            for result, replacement in zip(results, averaged, strict=True):
                result[chosen] = replacement
        return results

    def at(self, cells: Array, places: Array, compute: Compute) -> Array:
        """Return [result, cell, ...] of `compute` for the true materials at `places` [axis, cell, ...] in the cells."""
        points = places.reshape(*places.shape[:2], -1)
        owners = self.point_owners(cells, points)
        if self.fluid.any() or not self.sources:  # beside a sea floor, a model must know which way is inwards
            middles = self.mesh.points[self.mesh.corners[cells]].mean(axis=1).T[..., None]
        else:
            owners = np.broadcast_to(owners, points.shape[1:]).reshape(-1, 1)
            middles = points = points.reshape(len(points), -1, 1)
        results = self._evaluate(compute, owners, points, middles)
        return np.array([np.broadcast_to(result, points.shape[1:]).reshape(places.shape[1:]) for result in results])

    def _evaluate(
        self,
        compute: Compute,
        owners: Array,
        places: Array | None,
        middles: Array | None,
        effective: Array | None = None,
    ) -> list[Array]:
        """Evaluate `compute` for each material among the `owners`, which are [cell, point] or [cell, 1]."""
        present = np.flatnonzero(np.bincount(owners.ravel())).tolist()
        if len(present) == 1:
            values = compute(self._local(present[0], places, middles, effective))
            return [np.broadcast_to(value, (len(owners), value.shape[1])) for value in values]
        if middles is not None:
            middles = middles.repeat(owners.shape[1], axis=1)
        by_row = [None if a is None else a.reshape(len(a), owners.size, -1) for a in (places, middles, effective)]
        results: list[Array] = []
        for index in present:
            selected = np.flatnonzero(owners.ravel() == index)
            values = compute(self._local(index, *(None if array is None else array[:, selected] for array in by_row)))
            width = 1 if by_row[0] is None else by_row[0].shape[2]
            results = results or [np.empty((owners.size, width)) for _ in values]
            for result, value in zip(results, values, strict=True):
                result[selected] = value
        return [result.reshape(len(owners), -1) for result in results]

    def _local(
        self, index: int, places: Array | None, middles: Array | None, effective: Array | None
    ) -> MaterialPoints:
        found = {}
        if index in self.sources:
            assert places is not None and middles is not None
            found = self.sources[index].sample(places, middles)
        if effective is None:
            return MaterialPoints(self.config, index, places, found)
        local = EffectivePoints(self.config, index, places, found)
        local.values = effective
        return local

    def sample(self, cells: Array, degree: int | None = None) -> list[Array]:
        """Return vp, vs and density, each shaped as in `gather`."""
        return self.gather(cells, lambda local: local.speeds, degree)

    def sampling_degree(self, cells: Array) -> int:
        """Return a degree whose GLL points hold these cells' extremes. A linear profile has them at the corners."""
        linear = self.mesh.order == 1 and not np.isin(self.owners[cells], [-1, *self.sources]).any()
        return 1 if linear else self.degree

    def ranges(self, cells: Array) -> Array:
        """Return the extreme values in each cell, as [(vp, vs, density), (lowest, highest), cell]."""
        if self.survey is not None:
            return self.survey[:3, :, cells]
        return np.array([(v.min(axis=1), v.max(axis=1)) for v in self.sample(cells, self.sampling_degree(cells))])

    def extreme_speeds(self, cells: Array) -> Array:
        """Return the extreme speeds of any wave in any direction, as [(slowest, fastest), cell]."""
        return self._bounds(cells, MaterialPoints.extreme_speeds) if self.survey is None else self.survey[3][:, cells]

    def extreme_losses(self, cells: Array) -> Array:
        """Return the extremes of 1/Q, as [(lowest, highest), cell]. They are infinite where there is no Q."""
        return self._bounds(cells, MaterialPoints.extreme_losses) if self.survey is None else self.survey[4][:, cells]

    def _bounds(self, cells: Array, compute: Compute) -> Array:
        """Return [result, cell]: the minimum of the first result of `compute`, the maximum of the second, and so on."""
        results = self.gather(cells, compute, self.sampling_degree(cells))
        return np.array([(np.max if n % 2 else np.min)(values, axis=1) for n, values in enumerate(results)])

    def surveyed(self) -> "Model":
        """Return the model with its `survey`. This samples every GLL point once, and so refuses any invalid value."""

        def pairs(local: MaterialPoints) -> list[Array]:
            twice = [values for values in local.speeds for _ in range(2)]
            return [*twice, *local.extreme_speeds(), *local.extreme_losses()]

        def work(piece: slice) -> None:
            survey[:, piece] = self._bounds(np.arange(piece.start, piece.stop), pairs)

        survey = np.empty((10, len(self.owners)))
        in_pieces(work, len(self.owners), geometry.POINTS_PER_PIECE // (self.degree + 1) ** self.mesh.dimension)
        return replace(self, survey=survey.reshape(5, 2, -1))

    def with_effective_medium(self, cells: Array, values: Array) -> "Model":
        """Return the surveyed model with the `values` of an `EffectiveMedium` in these cells."""
        assert self.survey is not None
        rows = np.full(len(self.owners), -1, np.int32)
        rows[cells] = np.arange(len(cells))
        survey = self.survey.copy()
        model = replace(
            self,
            effective=EffectiveMedium(rows, values),
            varying=self.varying | (rows >= 0),
            anisotropic=self.anisotropic | (rows >= 0),
            survey=survey,
        )
        for batch in self.batches(cells):
            slowest, fastest = model.gather(batch, lambda local: local.extreme_speeds())
            survey[3][:, batch] = slowest.min(axis=1), fastest.max(axis=1)
        return model

    def speed_limits(self, cells: Array) -> Array:
        """Return `extreme_speeds`, computed in pieces so that any number of cells fits in memory."""
        return np.concatenate(in_pieces(lambda piece: self.extreme_speeds(cells[piece]), len(cells), 4096), axis=1)

    def point_owners(self, cells: Array, places: Array) -> Array:
        """Return the index of the material at each of the `places` [axis, cell, point], or -1 where there is none.

        The result is [cell, 1] if each of the cells has only one material.
        """
        owners = self.owners[cells, None]
        if not len(cut := np.flatnonzero(owners < 0)):
            return owners
        owners = owners.repeat(places.shape[2], axis=1)
        cells = cells[cut]
        places = places[:, cut]
        # Drawn towards the middle, a point on a face takes its own element's side.
        low, high = places[-1].min(axis=1, keepdims=True), places[-1].max(axis=1, keepdims=True)
        margin = 2 * FACE_TOLERANCE * (high - low)
        heights = places[-1] = np.clip(places[-1], low + margin, high - margin)
        layering = self.mesh.layering
        if layering and self.layers is not None:
            highest, lowest = self.layers[:, cells, None]
            layers = np.minimum(layering.layers_at(places, highest), lowest)
        found = np.full(heights.shape, -1)
        for index, material in enumerate(self.config.materials):
            bottom, top = material.z or (-np.inf, np.inf)
            # A point on a boundary inside its element takes the upper side, however its height was rounded.
            holds = (bottom - margin / 4 <= heights) & (heights < top - margin / 4)
            if layering and material.region in layering.names:
                holds &= layers == layering.names.index(material.region)
            elif material.region is not None:
                holds &= among(cells, self.members[material.region])[:, None]
            found[holds] = index
        owners[cut] = found
        return owners


def unknown_name(kind: str, name: str, known: list[str], mesh: Mesh) -> str:
    """Return the message for a region or a face group that the mesh lacks, with the names that it has."""
    hint = "".join(f" Did you mean {match!r}?" for match in get_close_matches(name, known, 1))
    return f"{mesh.name} has no {kind} {name!r}.{hint} It has: {listed(known, 30) or 'none'}"


def among(cells: Array, rising: Array) -> Array:
    """Return `np.isin(cells, rising)`, at a cost that follows `cells` alone. `rising` is sorted and not empty."""
    return rising.take(np.searchsorted(rising, cells.astype(rising.dtype)), mode="clip") == cells
