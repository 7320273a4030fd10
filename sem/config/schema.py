"""What a configuration may hold. The descriptions here are the config reference."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, model_validator

from sem.errors import InputError

Real = float
Positive = Annotated[Real, Field(gt=0)]
Count = Annotated[int, Field(ge=1)]
Interval = tuple[Real, Real]
Vector = Annotated[tuple[Real, ...], Field(min_length=2, max_length=3)]
Switch = Literal["auto"] | bool
Boundary = Literal["free", "rigid", "stacey", "absorbing"]
Motion = Literal["displacement", "velocity", "acceleration"]
Quantity = Literal["displacement", "velocity", "acceleration", "strain", "rotation"]
Device = Literal["auto", "cpu", "cuda"]
Assembly = Literal["auto", "atomics", "coloring", "segmented"]
Precision = Literal["float32", "float64"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Box(Section):
    x: Interval
    y: Interval | None = None
    z: Interval


class MeshConfig(Section):
    file: Path | None = None
    box: Box | None = None
    elements: tuple[Count, ...] | None = None
    degree: Annotated[int, Field(ge=2, le=8)] | None = None


class Gradient(Section):
    value: Real
    gradient: Vector
    origin: Vector | None = None


class Material(Section):
    region: str | None = None
    z: Interval | None = None
    vp: Positive | Gradient
    vs: Positive | Gradient
    density: Positive | Gradient


class Ricker(Section):
    type: Literal["ricker"]
    frequency: Positive
    delay: Real = 0.0


class Gaussian(Section):
    type: Literal["gaussian"]
    sigma: Positive
    delay: Real = 0.0


class Step(Section):
    type: Literal["step"]
    sigma: Positive
    delay: Real = 0.0


class Table(Section):
    type: Literal["table"]
    file: Path | None = None
    times: tuple[Real, ...] | None = None
    values: tuple[Real, ...] | None = None
    delay: Real = 0.0


TimeFunctionConfig = Annotated[Ricker | Gaussian | Step | Table, Field(discriminator="type")]


class MomentTensor(Section):
    xx: Real = 0.0
    yy: Real = 0.0
    zz: Real = 0.0
    xy: Real = 0.0
    xz: Real = 0.0
    yz: Real = 0.0


class Source(Section):
    position: Vector
    force: Vector | None = None
    moment_tensor: MomentTensor | None = None
    time_function: TimeFunctionConfig
    low_pass: Positive | None = None


class Line(Section):
    start: Vector
    end: Vector
    count: Annotated[int, Field(ge=2)]


class Grid(Section):
    start: Vector
    end: Vector
    counts: tuple[Count, ...]


class Receiver(Section):
    name: str
    position: Vector | None = None
    line: Line | None = None
    grid: Grid | None = None


class Time(Section):
    end: Real
    start: Real | Literal["auto"] = "auto"
    step: Positive | Literal["auto"] = "auto"
    dispersion_correction: Switch = "auto"
    local_stepping: Switch = "auto"


class Snapshots(Section):
    type: Literal["volume", "surface", "slice"]
    interval: Positive
    name: str | None = None
    quantities: tuple[Motion, ...] = ("velocity",)
    x: Real | None = None
    y: Real | None = None
    z: Real | None = None
    spacing: Positive | None = None


class Output(Section):
    file: Path | None = None
    quantities: tuple[Quantity, ...] = ("displacement",)
    interval: Positive | None = None
    low_pass: Positive | None = None
    energy_interval: Positive | None = None
    peak_motion: bool = False
    snapshots: tuple[Snapshots, ...] = ()


class Solver(Section):
    device: Device = "auto"
    assembly: Assembly = "auto"
    precision: Precision = "float32"
    threads: Count | None = None
    allow_unresolved: bool = False


class Config(Section):
    mesh: MeshConfig = MeshConfig()
    materials: tuple[Material, ...]
    boundaries: dict[str, Boundary] = {}
    sources: tuple[Source, ...]
    receivers: tuple[Receiver, ...] = ()
    time: Time
    output: Output = Output()
    solver: Solver = Solver()

    def error(self, place: tuple[str | int, ...], cause: str) -> InputError:
        """An error that names the file, the line and the key at `place`, such as ("sources", 0, "position")."""
        return InputError(f"{'.'.join(map(str, place))}: {cause}")
