"""A model on a grid, from a file or from arrays."""

from dataclasses import dataclass, field

import numpy as np

from sem.arrays import Array
from sem.config.schema import Config
from sem.formats.conventions import METRES_PER_DEGREE
from sem.geography import Geography
from sem.model.files import units
from sem.model.files.contents import Contents
from sem.model.files.formats import read_contents
from sem.model.holes import Rim
from sem.model.maps import degrees_raster
from sem.model.raster import PULL, Raster
from sem.model.sources import TURN, Source, position
from sem.model.volume import Volume

REACH_UNDER_SURFACE = 0.1
"""A face that follows the surface does so only at its nodes, so it may pass a discontinuity by this much."""
FILL = "or take the nearest value with model: {..., fill: nearest}"


@dataclass(frozen=True, eq=False)
class _Part:
    """What has been read: enough for a box in x, y and the height that the model counts."""

    low: Array
    high: Array
    degrees: Raster | None
    raster: Raster
    rims: dict[int, Rim] = field(default_factory=dict)


class GridSource(Source):
    def __init__(self, config: Config, index: int, geography: Geography | None, opened: dict[str, Contents]) -> None:
        """Materials that name the same file share it through `opened`."""
        super().__init__(config, index)
        settings, self._geography = self.settings, geography
        name = repr([settings.file or index, settings.format, settings.variables, settings.axes, settings.extent])
        with self.naming():
            if name not in opened:
                opened[name] = read_contents(settings)
            contents = opened[name]
            self._volume = Volume(contents, settings.units, config.dimension)
            hint = f", or name it with variables: {{KEY: ...}} (it has {', '.join(contents.names[:30])})"
            self.keys = self.choose(contents.properties, hint if contents.names and settings.file else "")
            self._stated = [self._volume.factor(key) is not None for key in self.keys]
        if self._volume.in_degrees and geography is None:
            raise self.error("it is in degrees, so the mesh needs a place on Earth; add the `geography` section")
        self._under_surface = settings.depth_from == "surface"
        self._ground: Raster | None = None
        self._part: _Part | None = None

    def jumps(self) -> list[float]:
        return list(self._volume.jumps().tolist())

    def prepare(self, low: Array, high: Array, ground: Raster | None) -> None:
        low, high = np.array(_three(low)), np.array(_three(high))
        if self._under_surface and ground:
            self._ground = ground
            low[2], high[2] = low[2] - ground.values.max(), min(high[2] - ground.values.min(), 0)
        for line, start, end in zip(self._volume.lines, low, high, strict=True):
            if line and not line.unit_stated and units.looks_like_kilometres(line.name, line.positions, start, end):
                raise self.error(f"it has {line}, and the mesh spans {end - start:.6g} m; {units.offer(line.name)}")
        self._cover(low, high)

    def sample(self, places: Array, middles: Array) -> dict[str, Array]:
        assert self._part
        points, centres = (self._on_axes(self._part, self._lowered(_three(each))) for each in (places, middles))
        return self._values(self._part, places, points, centres, bool(self.settings.fill))

    def probe(self, places: Array, top: Array) -> dict[str, Array]:
        x, y, z = _three(places)
        points = [x, y, np.minimum(z - top, 0) if self._under_surface else z]
        part = self._cover(np.array([each.min() for each in points]), np.array([each.max() for each in points]))
        points = self._on_axes(part, points)
        return self._values(part, places, points, points, True)

    def _lowered(self, points: list[Array]) -> list[Array]:
        if self._ground is None:
            return points
        heights = self._ground.sample(points)[0][0]
        return [*points[:2], np.minimum(np.subtract(points[2], heights, out=heights), 0, out=heights)]

    @staticmethod
    def _on_axes(part: _Part, points: list[Array]) -> list[Array]:
        return [*part.degrees.sample(points)[0], points[2]] if part.degrees else points

    def _cover(self, low: Array, high: Array) -> _Part:
        with TURN, self.naming():
            if part := self._part:
                read = np.array([line is not None for line in self._volume.lines])
                below, above = read & (low < part.low), read & (high > part.high)
                if not (below | above).any():
                    return part
                # With room to spare, or a caller that moves step by step would have it read at every step.
                spare = (np.maximum(high, part.high) - np.minimum(low, part.low)) / 4
                low, high = np.where(below, low - spare, part.low), np.where(above, high + spare, part.high)
            self._part = part = None
            degrees, start, end = None, low.copy(), high.copy()
            if self._volume.in_degrees:
                assert self._geography and self._volume.lines[0]
                degrees = degrees_raster(self._geography, low, high, self._volume.lines[0].positions[[0, -1]].mean())
                start[:2], end[:2] = degrees.values.min(axis=(1, 2, 3)), degrees.values.max(axis=(1, 2, 3))
            self._part = _Part(low, high, degrees, self._volume.part(self.keys, start, end))
            return self._part

    def _values(
        self, part: _Part, places: Array, points: list[Array], centres: list[Array], fill: bool
    ) -> dict[str, Array]:
        if not self.keys:
            return {}
        nearest, reach = self.settings.interpolation == "nearest", REACH_UNDER_SURFACE if self._ground else PULL
        found, outside = part.raster.sample(points, centres, nearest=nearest, reach=reach)
        if outside >= 0 and not fill:
            raise self.error(self._uncovered(position(places, outside), [each.flat[outside] for each in points]))
        for quantity, (key, values) in enumerate(zip(self.keys, found, strict=True)):
            if np.isnan(values.max()):
                holes = np.isnan(values)
                where = f"{key} has a hole (NaN or a fill value) at {position(places, int(holes.argmax()))}"
                if not fill:
                    raise self.error(f"{where}. Fill it in the model, {FILL}")
                values[holes] = self._rim(part, quantity).nearest([each[holes] for each in points])
                if np.isnan(values.max()):
                    raise self.error(f"{where}, and no value anywhere near the mesh to fill it with")
            self.check(key, values, places, self._stated[quantity])
        return dict(zip(self.keys, found, strict=True))

    def _rim(self, part: _Part, quantity: int) -> Rim:
        with TURN:
            if quantity not in part.rims:
                scales = [1.0, 1.0, 1.0]
                if part.degrees:
                    narrowing = np.cos(np.radians(part.degrees.values[1].mean()))
                    scales[:2] = METRES_PER_DEGREE * narrowing, METRES_PER_DEGREE
                part.rims[quantity] = Rim(part.raster, quantity, scales)
            return part.rims[quantity]

    def _uncovered(self, where: str, point: list[float]) -> str:
        def excess(direction: int) -> float:
            line = self._volume.lines[direction]
            if line is None:
                return -np.inf
            scale = METRES_PER_DEGREE if line.name not in units.KINDS else 1
            return float(scale * max(line.positions[0] - point[direction], point[direction] - line.positions[-1]))

        direction = max(range(3), key=excess)
        line, remedy = self._volume.lines[direction], "Extend the model, shrink the mesh"
        assert line
        if direction == 2 and point[2] > max(line.positions[-1], 0):
            remedy += ", count depths from the top of the mesh with depth_from: surface"
        value = (-1 if line.name == "depth" else 1) * point[direction] + 0.0
        return f"it has {line}, but the mesh reaches {line.name} {value:.9g} at {where}. {remedy}, {FILL}"


def _three(vectors: Array) -> list[Array]:
    """x, y and z. In 2-D nothing looks at y, so x stands in for it."""
    return [vectors[0], vectors[-2], vectors[-1]]
