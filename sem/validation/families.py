"""Seeded families of models that are hard to mesh, each with the settings of a far finer reference run.

The references use rows of elements at a given number of points per wavelength, so they owe nothing to the model of the
error by which a mesh is made to a tolerance.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from sem.arrays import Array
from sem.output.comparison import compare
from sem.output.result import Result

Settings = dict[str, Any]
REFERENCE_DEGREE = 6


@dataclass(frozen=True)
class DrawnModel:
    family: str
    settings: Settings
    """A whole configuration, which leaves the size of the elements to the mesher."""
    reference: Settings
    """The same with a mesh that is far finer than needed."""
    frequency: float
    """The highest frequency that the source has much energy at, in Hz."""


class _Draw:
    """The random choices for one model. `frequency` is the source's dominant one, in Hz."""

    def __init__(self, seed: int, folder: Path) -> None:
        self.random = np.random.default_rng(seed)
        self.path = folder / f"model-{seed}"
        self.frequency = self.between(0.3, 20)
        self.reference_mesh: Settings = {"points_per_wavelength": 7}

    def between(self, low: float, high: float) -> float:
        """Return a number whose logarithm is uniformly distributed."""
        return float(np.exp(self.random.uniform(np.log(low), np.log(high))))

    def chance(self, probability: float) -> bool:
        return bool(self.random.random() < probability)

    def solid(self, vs: float, ratio: float | None = None, **where: Any) -> Settings:
        ratio = ratio or self.between(1.6, 2.0)
        return {"vp": ratio * vs, "vs": vs, "density": min(1600 + 0.35 * vs, 2900), **where}

    def pulse(self, may_step: bool = False) -> Settings:
        if may_step and self.chance(0.5):
            return {"type": "step", "sigma": 0.2 / self.frequency}
        return {"type": "ricker", "frequency": self.frequency}

    def earthquake(self, *position: float) -> Settings:
        names = ["xx", "zz", "xz"] + (["yy", "xy", "yz"] if len(position) == 3 else [])
        tensor = dict(zip(names, (1e9 * self.random.normal(size=len(names))).tolist(), strict=True))
        return {"position": list(position), "moment_tensor": tensor, "time_function": self.pulse(may_step=True)}

    def hammer(self, x: float) -> Settings:
        return {"position": [x], "depth": 0, "force": [self.random.normal(0, 3e3), -1e4], "time_function": self.pulse()}

    def profile(self, name: str, x: Array, z: Array) -> str:
        path = f"{self.path}-{name}.txt"
        np.savetxt(path, np.column_stack([x, z]), header="x z")
        return path

    def quantities(self) -> Settings:
        return {"quantities": [str(self.random.choice(["displacement", "velocity", "velocity", "acceleration"]))]}

    def lossy(self, settings: Settings) -> Settings:
        """Give every solid a Q that grows with its speed, in two models out of five."""
        if not self.chance(0.4):
            return settings
        for material in settings["materials"]:
            if material["vs"]:
                material["qmu"] = max(15.0, 0.08 * material["vs"])
        return settings | {"attenuation": {"reference_frequency": self.frequency}}


def _line(start: float, end: float, **where: Any) -> list[Settings]:
    return [{"name": "R", "line": {"start": [start], "end": [end], "count": 6}, "depth": 0, **where}]


def _bowl(x: Array, middle: float, radius: float) -> Array:
    return np.asarray(np.cos(np.pi / 2 * ((x - middle) / radius).clip(-1, 1)) ** 2)


def _basin(draw: _Draw) -> Settings:
    """A basin whose floor the mesh follows."""
    slow = draw.between(300, 900)
    fast = slow * draw.between(2, 4.5)
    wave = slow / draw.frequency
    length = wave * draw.between(10, 18)
    x = np.linspace(0, length, 2001)
    floor = -wave * (0.15 + draw.between(0.3, 1.5) * _bowl(x, 0.6 * length, length * draw.between(0.12, 0.3)))
    layers = [{"name": "fill", "bottom": draw.profile("floor", x, floor)}, {"name": "rock", "bottom": -0.35 * length}]
    draw.reference_mesh["curved"] = True
    return draw.lossy({
        "mesh": {"extent": {"x": [0, length]}, "layers": layers},
        "materials": [draw.solid(slow, draw.between(1.8, 3), region="fill"), draw.solid(fast, region="rock")],
        "sources": [draw.earthquake(0.15 * length, -length * draw.between(0.05, 0.25))],
        "receivers": _line(0.25 * length, 0.9 * length),
        "time": {"end": draw.between(0.7, 1.1) * length / slow},
    })  # fmt: skip


def _gridded_basin(draw: _Draw) -> Settings:
    """A basin in a gridded model, under hills. Its floor is smooth or sharp, and no element follows it."""
    slow = draw.between(400, 900)
    wave = slow / draw.frequency
    length = wave * draw.between(9, 15)
    x = np.linspace(0, length, 601)
    depth = np.linspace(0, 0.45 * length, 401)[:, None]
    floor = wave * (draw.between(0.6, 1.8) * _bowl(x, 0.6 * length, length * draw.between(0.15, 0.3)) - 0.2)
    share = 0.5 + 0.5 * np.tanh((floor - depth) / (wave * draw.between(0.02, 0.2)))
    rock = slow * draw.between(2.5, 4) * (1 - 0.35 * np.exp(-depth / (2 * wave)))
    vs = share * slow * (1 + 0.25 * depth / wave).clip(max=1.6) + (1 - share) * rock
    np.savez(draw.path, x=x, depth=depth.ravel(), vs=vs, vp=1.6 * vs + 0.7 * slow, density=1700 + 0.3 * vs)
    hills = wave * draw.between(0.02, 0.3) * np.sin(x / (wave * draw.between(0.7, 2)))
    zone = {"size": wave / 10, "x": [0.3 * length, 0.9 * length], "z": [-floor.max() - 0.7 * wave, wave]}
    draw.reference_mesh |= {"curved": True, "refine": [zone]}
    return {
        "mesh": {"extent": {"x": [0, length]}, "top": draw.profile("top", x, hills), "bottom": -0.35 * length},
        "materials": [{"model": {"file": f"{draw.path}.npz", "depth_from": "surface"}}],
        "sources": [draw.earthquake(0.15 * length, -length * draw.between(0.08, 0.25))],
        "receivers": _line(0.25 * length, 0.9 * length),
        "time": {"end": draw.between(0.6, 1.0) * length / slow},
    }


def _soft_soil(draw: _Draw) -> Settings:
    """Saturated soil, alone or over a stiffer one, struck at the surface."""
    slow = draw.between(120, 350)
    wave = slow / draw.frequency
    length = wave * draw.between(8, 18)
    ratio = draw.between(3, 11)
    bottom = -3 * wave
    materials = [draw.solid(slow, ratio)]
    if draw.chance(0.6):
        base = -wave * draw.between(0.15, 1.2)
        contrast = draw.between(1.3, 3)
        stiffer = draw.solid(contrast * slow, max(1.8, 1.1 * ratio / contrast), z=[bottom, base])
        materials = [materials[0] | {"z": [base, 0]}, stiffer]
    return draw.lossy({
        "mesh": {"extent": {"x": [0, length]}, "bottom": bottom},
        "materials": materials,
        "sources": [draw.hammer(0.08 * length)],
        "receivers": _line(0.2 * length, 0.92 * length),
        "time": {"end": draw.between(1.1, 1.5) * length / slow},
    })  # fmt: skip


def _sea_floor(draw: _Draw) -> Settings:
    """A shot just above a floor of mud, sand or rock, which may slope."""
    slow = draw.between(180, 1800)
    wave = min(slow, 1300) / draw.frequency
    length = wave * draw.between(7, 14)
    depth = wave * draw.between(0.5, 3)
    x = np.linspace(0, length, 2001)
    floor = -depth * (1 + draw.random.uniform(0, 0.4) * draw.chance(0.5) * x / length)
    bed = {"name": "bed", "bottom": -1.4 * depth - 2.5 * wave}
    shot = {"position": [0.1 * length, floor[200] + wave * draw.between(0.05, 0.4)], "pressure": 1e6}
    draw.reference_mesh["refine"] = [{"size": wave / 3, "z": [floor.min() - wave / 4, floor.max() + wave / 2]}]
    sea = {"name": "sea", "bottom": draw.profile("sea", x, floor)}
    return draw.lossy({
        "mesh": {"extent": {"x": [0, length]}, "layers": [sea, bed]},
        "materials": [
            {"region": "sea", "vp": 1500, "vs": 0, "density": 1025},
            draw.solid(slow, max(1.8, 1650 / slow), region="bed"),
        ],
        "sources": [shot | {"time_function": draw.pulse()}],
        "receivers": _line(0.25 * length, 0.9 * length, depth_from="ground"),
        "time": {"end": 1.3 * length / min(slow, 1300)},
    })  # fmt: skip


def _plate(draw: _Draw) -> Settings:
    """Floating ice, whose flexural waves are far slower than any speed of its materials."""
    wave = 1800 / draw.frequency
    thickness = wave * draw.between(0.006, 0.1)
    flexural = min(1200, 2300 * (2 * np.pi * thickness / wave) ** 0.6 * 0.75) / draw.frequency
    length = flexural * draw.between(6, 12)
    bottom = -thickness - 1.5 * flexural
    draw.reference_mesh["refine"] = [{"size": flexural / 4, "z": [-thickness - flexural / 2, 0]}]
    return {
        "mesh": {"extent": {"x": [0, length]}, "bottom": bottom},
        "materials": [
            {"z": [-thickness, 0], "vp": 3600, "vs": 1800, "density": 917},
            {"z": [bottom, -thickness], "vp": 1450, "vs": 0, "density": 1025},
        ],
        "sources": [draw.hammer(0.1 * length)],
        "receivers": _line(0.25 * length, 0.9 * length),
        "time": {"end": 0.7 * length / (flexural * draw.frequency)},
    }


def _layers(draw: _Draw, slow: float, thicknesses: list[float], bottom: float) -> list[Settings]:
    """Return materials that grow faster downwards. The last one reaches the bottom."""
    heights = [0.0, *(-np.cumsum(thicknesses)).tolist(), bottom]
    speeds = slow * np.cumprod([1, *(draw.between(1.2, 1.9) for _ in thicknesses)])
    return [draw.solid(vs, z=[low, high]) for vs, high, low in zip(speeds.tolist(), heights, heights[1:], strict=False)]


def _love_waves(draw: _Draw) -> Settings:
    slow = draw.between(200, 2000)
    wave = slow / draw.frequency
    length = wave * draw.between(15, 45)
    thicknesses = [wave * draw.between(0.1, 1) for _ in range(draw.random.integers(1, 4))]
    source = {"position": [0.06 * length, -wave * draw.between(0.02, 0.6)], "force": [1e6]}
    return draw.lossy({
        "mesh": {"extent": {"x": [0, length]}, "bottom": -7 * wave},
        "polarization": "sh",
        "materials": _layers(draw, slow, thicknesses, -7 * wave),
        "sources": [source | {"time_function": draw.pulse()}],
        "receivers": _line(0.2 * length, 0.94 * length),
        "time": {"end": 1.3 * length / slow},
    })  # fmt: skip


def _thin_layers(draw: _Draw) -> Settings:
    """Slow layers that are far thinner than a wavelength, above a buried source."""
    slow = draw.between(300, 800)
    wave = 3 * slow / draw.frequency
    length = wave * draw.between(4, 8)
    thicknesses = np.cumprod([wave * draw.between(0.006, 0.02), *(draw.between(1.2, 3) for _ in range(2))]).tolist()
    return draw.lossy({
        "mesh": {"extent": {"x": [0, length]}, "bottom": -2.5 * wave},
        "materials": _layers(draw, slow, thicknesses, -2.5 * wave),
        "sources": [draw.earthquake(0.12 * length, -wave * draw.between(0.3, 1.2))],
        "receivers": _line(0.25 * length, 0.9 * length),
        "time": {"end": 1.5 * length / (3 * slow) + 2 / draw.frequency},
    })  # fmt: skip


def _soft_seam(draw: _Draw) -> Settings:
    """One thin layer that is far softer than the rock, as a cover or buried, given by heights or as a named layer."""
    fast = draw.between(1000, 3000)
    slow = fast / draw.between(2, 10)
    wave = fast / draw.frequency
    length = wave * draw.between(4, 7)
    top = 0.0 if draw.chance(0.6) else -wave * draw.between(0.05, 0.6)
    heights = sorted({0.0, top, top - slow / draw.frequency * draw.between(0.005, 0.05), -2 * wave}, reverse=True)
    materials = [draw.solid(slow if high == top else fast, z=[low, high]) for high, low in pairwise(heights)]
    mesh: Settings = {"bottom": heights[-1]}
    if draw.chance(0.5):
        mesh = {"layers": [{"name": f"layer{n}", "bottom": bottom} for n, bottom in enumerate(heights[1:])]}
        materials = [material | {"z": None, "region": f"layer{n}"} for n, material in enumerate(materials)]
    return draw.lossy({
        "mesh": {"extent": {"x": [0, length]}, **mesh},
        "materials": materials,
        "sources": [draw.earthquake(0.12 * length, -wave * draw.between(0.7, 1.3))],
        "receivers": _line(0.25 * length, 0.9 * length),
        "time": {"end": 1.2 * length / fast + 2 / draw.frequency},
    })  # fmt: skip


def _near_field(draw: _Draw) -> Settings:
    """Receivers above a source that is shallow for its wavelength, in 2-D or in 3-D."""
    speed = draw.between(500, 3500)
    wave = speed / draw.frequency
    depth = wave * draw.between(0.08, 0.4)
    axes = "xy" if draw.chance(0.4) else "x"
    epicentre = (wave * draw.random.uniform(0.7, 0.9, len(axes))).tolist()
    line = {"start": epicentre, "end": [1.8 * wave, *epicentre[1:]], "count": 6}
    around = {axis: [at - depth, at + depth] for axis, at in zip(axes, epicentre, strict=True)}
    draw.reference_mesh = {
        "points_per_wavelength": 5,
        "refine": [{"size": depth / 2.5, "z": [-1.8 * depth, 0], **around}],
    }
    return {
        "mesh": {"extent": {axis: [0, 2 * wave] for axis in axes}, "bottom": -wave},
        "materials": [draw.solid(speed, draw.between(1.6, 2.6))],
        "sources": [draw.earthquake(*epicentre, -depth)],
        "receivers": [{"name": "R", "line": line, "depth": 0}],
        "time": {"end": 2 / draw.frequency},
    }


def _long_path(draw: _Draw) -> Settings:
    """Waves that travel for many wavelengths, through water, or through a solid whose speeds rise with depth."""
    speed = draw.between(1000, 3500)
    wave = speed / draw.frequency
    length = wave * draw.between(30, 65)
    if draw.chance(0.35):
        material: Settings = {"vp": speed, "vs": 0, "density": 1000}
        source = {"position": [0.04 * length, -wave], "pressure": 1e6, "time_function": draw.pulse()}
        recording: Settings = {"receivers": _line(0.2 * length, 0.95 * length, depth=1.5 * wave)}
        recording["output"] = {"quantities": ["pressure"]}
    else:
        material = draw.solid(speed)
        rise = draw.random.uniform(0, 0.1)
        material |= {
            key: {"value": material[key], "gradient": [0, -rise * material[key] / wave]} for key in ("vp", "vs")
        }
        source = draw.earthquake(0.04 * length, -wave * draw.between(0.05, 1.5))
        recording = {"receivers": _line(0.2 * length, 0.95 * length)}
    return recording | {
        "mesh": {"extent": {"x": [0, length]}, "bottom": -4 * wave},
        "materials": [material],
        "sources": [source],
        "time": {"end": 1.1 * length / speed},
    }


FAMILIES: dict[str, Callable[[_Draw], Settings]] = {
    "basin": _basin,
    "gridded basin": _gridded_basin,
    "soft soil": _soft_soil,
    "sea floor": _sea_floor,
    "plate": _plate,
    "Love waves": _love_waves,
    "thin layers": _thin_layers,
    "near field": _near_field,
    "long path": _long_path,
    "soft seam": _soft_seam,
}


def draw_model(seed: int, folder: Path) -> DrawnModel:
    """Return the model with this seed, whose files are written to `folder`. The families take turns."""
    family = list(FAMILIES)[seed % len(FAMILIES)]
    draw = _Draw(seed, folder)
    settings = {"output": draw.quantities()} | FAMILIES[family](draw)
    settings["output"]["interval"] = 0.05 / draw.frequency
    highest = 3 * draw.frequency
    mesh = settings["mesh"] | draw.reference_mesh | {"frequency": highest, "degree": REFERENCE_DEGREE}
    return DrawnModel(family, settings, settings | {"mesh": mesh, "solver": {"allow_unresolved": True}}, highest)


def true_errors(result: Result, reference: Result) -> Array:
    """Return each receiver's relative L2 error, which is the largest over the recorded quantities."""
    comparisons = (compare(result, reference, quantity) for quantity in result.quantities)
    return np.asarray(np.max([[entry.misfit for entry in found.receivers] for found in comparisons], axis=0))
