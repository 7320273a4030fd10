"""Refuse a run whose arrivals on the flat map would be far from those on the round Earth.

The model is reduced to speeds that depend on depth alone. The first P and S arrivals are then timed twice: in flat
layers over the distance on the map, and in spherical shells over the distance on the ground.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sem.acquisition.signals import Signal
from sem.arrays import Array
from sem.config.schema import Config
from sem.discretization.domain import Domain
from sem.geography import EARTH_RADIUS

ABOVE_BAND = 0.05
"""Shifts are judged at the frequency that has this fraction of a source's energy above it."""
MAX_SHIFT = {500e3: 1 / 3, 1500e3: 0.03}
"""The largest shift of a body wave by the curvature, as a fraction of the shortest period, at two distances in m.

Regional work is allowed more. Its shifts are a fraction of a percent of the travel time, less than any model of the
crust is known to, and such models are mostly fitted in flat layers themselves.
"""
MAX_MAP_SHIFT = 0.1
"""The same limit for the projection alone at any distance, and for deep paths."""
DEEP_PATH = 0.01
"""A path whose shift is over this fraction of its travel time runs below the crust, and gets no regional allowance."""
RAYLEIGH_CYCLES_PER_RADIAN = 0.28
"""The cycles that a Rayleigh wave on a uniform sphere gains on that of a half-space, per radian of distance.

This holds to 0.03 at angular orders above 40.
"""
MAX_RAYLEIGH_SHIFT = 0.1
LAYERS, DISTANCES, CELLS_PER_LAYER, MAP_POINTS, BISECTIONS = 48, 12, 50, 2000, 24


class SpeedProfile(NamedTuple):
    """A model whose speeds depend on depth alone."""

    depths: Array
    """The depths of the layers' tops and of the last one's bottom, in m below z = 0."""
    speeds: Array
    """The speeds of the slowest and of the fastest wave in m/s, as [wave, layer]."""


class _RayPath(NamedTuple):
    """One first arrival from a source at a receiver."""

    distance: float
    """The distance on the ground, in m."""
    shift: float
    """The arrival's time on the map less that on the sphere, in s."""
    map_shift: float
    """The part of that shift which the projection causes."""
    slowest: bool
    """Whether it is an arrival of the slowest wave, which is S in a solid."""
    travel_time: float

    @property
    def limit(self) -> float:
        """The largest shift that is allowed, in periods."""
        is_deep = abs(self.shift - self.map_shift) > DEEP_PATH * self.travel_time
        return min(max_shift(self.distance), MAX_MAP_SHIFT) if is_deep else max_shift(self.distance)


def first_arrivals(depths: Array, speeds: Array, distances: Array, source: float, ends: Array, radius: float) -> Array:
    """Return the first-arrival times from a source at the depth `source` to points at `distances` along the surface.

    The points lie at the depths `ends`, and `depths` bound layers of constant `speeds`. An infinite `radius` makes the
    layers flat. By Fermat's principle, the quickest path down to a given depth takes the greatest p x + τ(p) of all ray
    parameters p that get there.
    """
    shallow = np.minimum(source, ends)[:, None, None]
    deep = np.maximum(source, ends)[:, None, None]
    turning = np.maximum(depths[:-1, None], deep)  # [point, path, 1]
    # This is the vertical distance that each path covers in each layer, down and up: [point, path, layer].
    crossed = sum(
        (np.minimum(depths[1:], turning) - np.maximum(depths[:-1], start)).clip(0) for start in (shallow, deep)
    )
    shrinking = 1 - (depths[1:] + depths[:-1]) / (2 * radius)
    limits = shrinking / speeds
    reached = (depths[1:] > shallow) & (depths[:-1] <= turning)
    low = np.zeros(turning.shape)
    high = np.where(reached, limits, np.inf).min(axis=2, keepdims=True)
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        cosines = np.sqrt((limits**2 - middle**2).clip(1e-30))
        short = (crossed * middle / (shrinking * cosines)).sum(axis=2, keepdims=True) < distances[:, None, None]
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    delays = (crossed * np.sqrt((limits**2 - high**2).clip(0)) / shrinking).sum(axis=2)
    return np.asarray((high[..., 0] * distances[:, None] + delays).min(axis=1))


def max_shift(distance: float) -> float:
    """Return the allowed shift in periods. Between the distances of `MAX_SHIFT` it falls as a power of distance."""
    distances, limits = np.log(list(MAX_SHIFT.items())).T
    return float(np.exp(np.interp(np.log(max(distance, 1)), distances, limits)))


def refuse_curvature(
    config: Config, domain: Domain, sources: Array, receivers: Array, signals: list[Signal], resolved: float
) -> None:
    """Raise an error if the Earth's curvature or the map projection would shift an arrival too far.

    `sources` and `receivers` are [point, axis], and `resolved` is the mesh's highest resolved frequency in Hz.
    """
    if not domain.geography:
        return
    duration = config.time.end - min(signal.function.start for signal in signals)
    paths = list(_paths(config, domain, sources, receivers, duration, resolved))
    if not paths:
        return
    spectra = (signal.energy_fractions(config.output.low_pass) for signal in signals)
    period = 1 / min(resolved, max(np.interp(ABOVE_BAND, fractions[::-1], band[::-1]) for band, fractions in spectra))
    place = ("geography",) if config.geography else ("mesh", "extent")

    worst = max(paths, key=lambda path: abs(path.shift) / path.limit)
    curved = abs(worst.shift - worst.map_shift) > worst.limit * period
    mapped = max(paths, key=lambda path: abs(path.map_shift))
    if abs(mapped.map_shift) > MAX_MAP_SHIFT * period and not curved:
        raise config.error(
            place,
            f"over {mapped.distance / 1e3:,.0f} km the projection's distortion shifts an arrival by "
            f"{abs(mapped.map_shift):.3g} s, which is {abs(mapped.map_shift) / period:.0%} of the shortest period, "
            f"{period:.3g} s; the limit is {MAX_MAP_SHIFT:.0%}. Use a projection centred on the mesh",
        )
    furthest = max((path.distance for path in paths if path.slowest), default=0)
    cycles = 0 if domain.model.fluid.all() else _rayleigh_shift(furthest)
    remedy = "Keep receivers and maps nearer to the sources, or use a solver with a spherical Earth"
    if abs(worst.shift) > worst.limit * period:
        if not cycles > MAX_RAYLEIGH_SHIFT:
            remedy += ", or keep only longer periods with low_pass"
        raise config.error(
            place,
            f"the model is flat, and over {worst.distance / 1e3:,.0f} km the Earth's curvature would shift an arrival "
            f"by {abs(worst.shift):.3g} s. That is {abs(worst.shift) / period:.1%} of the shortest period, "
            f"{period:.3g} s, and the limit at that distance is {worst.limit:.1%}. {remedy}",
        )
    if cycles > MAX_RAYLEIGH_SHIFT:
        raise config.error(
            place,
            f"the model is flat, and over {furthest / 1e3:,.0f} km the Earth's curvature would shift surface waves by "
            f"{cycles:.0%} of their period, whatever that is; the limit is {MAX_RAYLEIGH_SHIFT:.0%}. {remedy}",
        )


def _rayleigh_shift(distance: float) -> float:
    """Return the cycles by which the curvature shifts a Rayleigh wave over `distance` metres."""
    return RAYLEIGH_CYCLES_PER_RADIAN * distance / EARTH_RADIUS


def _paths(
    config: Config, domain: Domain, sources: Array, receivers: Array, duration: float, resolved: float
) -> Iterator[_RayPath]:
    """Yield a sample of the arrivals within the run's `duration`, including the longest and the deepest paths.

    A source is skipped if a simple bound shows that its shifts are small, as in most runs.
    """
    geography = domain.geography
    points = domain.mesh.points
    assert geography
    if config.output.peak_motion or config.output.snapshots:
        receivers = np.vstack([receivers, _map_points(points)])
    if not len(receivers):
        return
    deepest = abs(points[:, 2]).max()
    profile = None
    for source in sources[np.unique([sources.argmin(axis=0), sources.argmax(axis=0)])]:
        on_map = np.linalg.norm(receivers[:, :2] - source[:2], axis=1)
        on_ground = geography.distances(source[:2], receivers[:, :2])
        distortions = (on_map - on_ground) / np.maximum(on_ground, 1)
        # No path is shortened by more than the shell at the mesh's bottom is.
        bound = duration * resolved * (deepest / EARTH_RADIUS + abs(distortions).max())
        furthest = on_ground.max()
        if bound < min(MAX_MAP_SHIFT, max_shift(furthest)) and _rayleigh_shift(furthest) < MAX_RAYLEIGH_SHIFT:
            continue
        profile = profile or _profile(domain)
        inside = profile.depths[0], profile.depths[-2]
        depth = float(np.clip(-source[2], *inside))
        ends = np.clip(-receivers[:, 2], *inside)
        for wave, speeds in enumerate(profile.speeds):
            near = np.flatnonzero(on_ground <= duration * speeds.max())
            if not len(near):
                continue
            order = near[np.argsort(on_ground[near])]
            steps = np.linspace(0, on_ground[order[-1]], DISTANCES + 1)[1:]
            spread = order[np.searchsorted(on_ground[order], steps, "right") - 1]
            worst = [near[np.argmax(values[near] * on_ground[near])] for values in (ends, abs(distortions))]
            picks = np.unique([*spread, *worst])
            flat = first_arrivals(profile.depths, speeds, on_map[picks], depth, ends[picks], np.inf)
            spherical = first_arrivals(profile.depths, speeds, on_ground[picks], depth, ends[picks], EARTH_RADIUS)
            for pick, on_flat, on_sphere in zip(picks, flat, spherical, strict=True):
                if min(on_flat, on_sphere) <= duration:
                    yield _RayPath(
                        on_ground[pick], on_flat - on_sphere, on_flat * distortions[pick], wave == 0, on_sphere
                    )


def _map_points(points: Array) -> Array:
    """Return points all over the mesh, including its corners, at the height of its top."""
    diagonals = points[:, :2] @ [[1, 1], [1, -1]]
    corners = np.append(diagonals.argmin(axis=0), diagonals.argmax(axis=0))
    chosen = points[np.append(corners, np.random.default_rng(0).integers(len(points), size=MAP_POINTS))]
    chosen[:, 2] = points[:, 2].max()
    return chosen


def _profile(domain: Domain) -> SpeedProfile:
    """Return the median speeds at each depth. The layers are thinnest at the top, where speeds change most."""
    mesh = domain.mesh
    corners = -mesh.points[:, 2][mesh.corners]
    tops, bottoms = corners.min(axis=1), corners.max(axis=1)
    depths = tops.min() + (bottoms.max() - tops.min()) * np.linspace(0, 1, LAYERS + 1) ** 1.5
    speeds = []
    for upper, lower in pairwise(depths):
        # The nearest cells stand in where the mesh has none at this depth.
        gaps = np.maximum(tops - (upper + lower) / 2, (upper + lower) / 2 - bottoms).clip(0)
        cells = np.flatnonzero(gaps == gaps.min())
        speeds.append(np.median(domain.model.extreme_speeds(cells[:: -(-len(cells) // CELLS_PER_LAYER)]), axis=1))
    return SpeedProfile(depths, np.array(speeds).T)
