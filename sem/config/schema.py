"""What a configuration may hold. The descriptions here and in the imported sections are the config reference."""

import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from sem.config import limits
from sem.config.acquisition import (
    Gaussian,
    MomentTensor,
    Ricker,
    Source,
    Step,
    Table,
    TimeFunctionConfig,
)
from sem.config.combinations import check_materials, check_polarization
from sem.config.companions import companions
from sem.config.geography import GeographyConfig
from sem.config.inversion import Inversion
from sem.config.medium import Attenuation, LinearProfile, Material, Strengths
from sem.config.meshing import AbsorbingLayer, Box, MeshConfig
from sem.config.outputs import Checkpoint, Output, Quantity, Shown, Snapshots, check_file_names
from sem.config.places import Place, Places, spell
from sem.config.receivers import Grid, Line, Receiver
from sem.config.section import Section
from sem.config.values import (
    FILLED,
    Count,
    Date,
    Flag,
    Interval,
    InvalidValueError,
    Name,
    Positive,
    PositiveOrAuto,
    Real,
    RealOrAuto,
    Switch,
    Vector,
    words,
)
from sem.errors import InputError

__all__ = [
    "AbsorbingLayer",
    "Assembly",
    "Attenuation",
    "Boundary",
    "Box",
    "Config",
    "Count",
    "Device",
    "Gaussian",
    "Grid",
    "Interval",
    "Line",
    "LinearProfile",
    "Material",
    "MeshConfig",
    "MomentTensor",
    "Output",
    "Positive",
    "Precision",
    "Quantity",
    "Real",
    "Receiver",
    "Ricker",
    "Section",
    "Shown",
    "Snapshots",
    "Solver",
    "Source",
    "Step",
    "Strengths",
    "Switch",
    "Table",
    "Time",
    "TimeFunctionConfig",
    "Vector",
]  # fmt: skip

Boundary = Literal["free", "rigid", "stacey", "absorbing"]
Polarization = Literal["p-sv", "sh"]
Device = Literal["auto", "cpu", "cuda"]
Assembly = Literal["auto", "atomics", "coloring", "segmented"]
Precision = Literal["float32", "float64"]


class Time(Section):
    """The span of the run and its step."""

    end: Real = Field(description="The time at which the run ends, in s.")
    start: RealOrAuto = Field(
        "auto",
        description="The time at which it starts, in s. `auto` is early enough for every source to begin from rest, "
        "so it is often negative.",
    )
    step: PositiveOrAuto = Field(
        "auto", description="The time step, in s. `auto` is just under the CFL limit; one above it is refused."
    )
    origin: Date | None = Field(
        None, description="The date of time zero, in UTC unless it says otherwise. By default the source files' first."
    )
    dispersion_correction: Switch = Field(
        "auto", description="Remove the time step's dispersion from the output. `auto` does so wherever it helps."
    )
    local_stepping: Switch = Field(
        "auto",
        description="Let small or fast elements take fractions of the step, with under about 0.5% more error. "
        "`auto` needs a gain of 20%, and `true` none. With `true`, a given `step` is that of the coarsest level.",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.start != "auto" and self.end <= self.start:
            raise InvalidValueError(f"the end, {self.end:g} s, must come after the start, {self.start:g} s", "end")
        return self


class Solver(Section):
    """Where and how the run is computed."""

    device: Annotated[Device, words(Device)] = Field(
        "auto", description="`auto` takes a GPU if there is one. `cuda` without a GPU is an error."
    )
    assembly: Annotated[Assembly, words(Assembly)] = Field(
        "auto",
        description="How forces are summed on shared nodes. `auto` is `atomics` on a GPU, and the CPU has its own way; "
        "`coloring` and `segmented` repeat bit for bit.",
    )
    precision: Annotated[Precision, words(Precision)] = Field("float32", description="The wave field's number type.")
    threads: Count | None = Field(
        None, description="The number of CPU threads. By default all cores, or fewer on a small mesh."
    )
    ranks_per_shot: Count | None = Field(
        None, description="Under MPI, the ranks that share each shot. By default one, or more if ranks outnumber shots."
    )
    allow_unresolved: Flag = Field(False, description="Run even if the estimated error is over 10%.")
    allow_drift: Flag = Field(
        False, description="Run even with a lasting force behind `stacey` faces, which makes the whole mesh drift."
    )


class Shot(Section):
    """One of several runs on the same mesh and model."""

    name: Name | None = Field(
        None, description="A unique name, used in file names as for snapshots. By default its number, from 0001."
    )
    sources: Annotated[tuple[Source, ...], FILLED] = Field(description="The sources, which act together.")
    receivers: tuple[Receiver, ...] = Field((), description="By default those at the top level.")


class Config(Section):
    """The description of one run."""

    geography: GeographyConfig | None = Field(
        None, description="Lets positions be latitudes and longitudes, and rotates sources and traces to true north."
    )
    mesh: MeshConfig = Field(MeshConfig(), description="The mesh and its polynomial degree.")
    materials: Annotated[tuple[Material, ...], FILLED] = Field(
        description="Every point of the mesh needs exactly one material."
    )
    attenuation: Attenuation | None = Field(None, description="How the materials' Q is modelled.")
    polarization: Annotated[Polarization, words(Polarization)] = Field(
        "p-sv", description="In 2-D, whether the motion lies in the (x, z) plane, or along y as in `sh`."
    )
    boundaries: dict[Name, Annotated[Boundary, words(Boundary)]] = Field(
        {},
        description="The keys are `all`, `top`, `sides`, `bottom`, `xmin`, `xmax`, `ymin`, `ymax`, `cavities` or the "
        "mesh's face groups, and the more specific name wins. By default the top is free, and the sides and bottom "
        "are absorbing. `stacey` absorbs to first order; `absorbing` adds a layer outside the mesh. "
        "A fluid has no pressure on a `free` face, and no normal motion on a `rigid` one.",
    )
    absorbing_layer: AbsorbingLayer = Field(AbsorbingLayer(), description="The layer behind `absorbing` faces.")
    sources: tuple[Source, ...] = Field((), description="The sources, which act together. Give these or `shots`.")
    shots: tuple[Shot, ...] = Field((), description="Runs that share the set-up, each with its own sources and result.")
    receivers: tuple[Receiver, ...] = Field(
        (), description="The receivers, in the order of the output. `[]` confirms a run that records nothing."
    )
    time: Time = Field(description="The span of the run and its step.")
    output: Output = Field(Output(), description="What is recorded, and where it goes.")
    checkpoint: Checkpoint = Field(Checkpoint(), description="When the run's state is saved.")
    solver: Solver = Field(Solver(), description="Where and how the run is computed.")
    gradient: Inversion = Field(Inversion(), description="The misfit, for `sem gradient`.")

    _places: Places = PrivateAttr(default_factory=Places)

    @property
    def dimension(self) -> int:
        """The number of space dimensions, which is 2 or 3."""
        return self._dimension()[0]

    @property
    def motion_axes(self) -> str:
        """The components of the displacement: "xyz" in 3-D, "xz" for P-SV waves and "y" for SH waves."""
        return "xyz" if self.dimension == 3 else "y" if self.polarization == "sh" else "xz"

    @property
    def file(self) -> Path | None:
        """The YAML file that this came from, if any."""
        return Path(self._places.label) if self._places.label else None

    @property
    def records_nothing(self) -> bool:
        output = self.output
        return not (self.receivers or output.snapshots or output.peak_motion or output.energy_interval)

    def shot_name(self, index: int) -> str:
        return self.shots[index].name or f"{index + 1:04}"

    @property
    def shot_names(self) -> list[str]:
        return list(map(self.shot_name, range(len(self.shots))))

    def shot(self, index: int) -> "Config":
        """Return one of the `shots` as a run of its own. Its errors still name the places in this configuration."""
        shot = self.shots[index]
        file = self.output.file
        file = file and file.parent / f"{file.name.removesuffix('.h5')}.{self.shot_name(index)}.h5"
        output = self.output.model_copy(update={"file": file})
        moved = {(key,): ("shots", index, key) for key in ("sources", "receivers") if getattr(shot, key)}
        return self._without_shots(moved, output=output, **{key: getattr(shot, key) for (key,) in moved})

    def all_shots(self) -> "Config":
        """Return one run with the sources and receivers of all shots, for the set-up that they share.

        A configuration without shots is returned as it is.
        """
        if not self.shots:
            return self
        moved = dict[Place, Place]()
        entries = {"sources": [], "receivers": list(self.receivers)}
        for index, shot in enumerate(self.shots):
            for key, combined in entries.items():
                for number, entry in enumerate(getattr(shot, key)):
                    moved[key, len(combined)] = "shots", index, key, number
                    combined.append(entry)
        return self._without_shots(moved, **{key: tuple(combined) for key, combined in entries.items()})

    def _without_shots(self, moved: Mapping[Any, Place], **sections: Any) -> "Config":
        config = self.model_copy(update={"shots": (), **sections})
        config._places = dataclasses.replace(self._places, moved=moved)
        return config

    def input_files(self) -> set[Path]:
        """Return the YAML file, and all the files that a run of it reads."""
        return {*self.named_files().values(), *filter(None, [self.file])}

    def named_files(self) -> dict[Place, Path]:
        """Return the input files by their places. A file that another file names is listed under that one's place."""
        files = dict[Place, Path]()
        waiting: list[tuple[Place, Any]] = [((key,), value) for key, value in self if key != "output"]
        while waiting:
            place, value = waiting.pop()
            if isinstance(value, Path):
                files |= {place: value} | companions(place, value)
            elif isinstance(value, Section | dict):
                entries = value if isinstance(value, dict) else vars(value)
                waiting += (((*place, key), entry) for key, entry in entries.items() if entry is not None)
            elif isinstance(value, tuple) and value and isinstance(value[0], Section):
                waiting += (((*place, index), entry) for index, entry in enumerate(value))
        return files

    def error(self, place: Place, cause: str) -> InputError:
        """Return an error that names the file, the line and the key at `place`, such as ("sources", 0, "position")."""
        return self._places.error(place, cause)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.sources and self.shots:
            raise InvalidValueError("give sources either here or in shots, and not both", "sources")
        if not (self.sources or self.shots):
            given = self.model_fields_set & {"sources", "shots"}
            if given:
                raise InvalidValueError("needs at least one entry", max(given))
            raise InvalidValueError("the key 'sources' is missing")
        check_file_names("shots", self.shot_names)
        for run in map(self.shot, range(len(self.shots))) if self.shots else [self]:
            try:
                run._check_dimension(self._dimension())
                run._check_receiver_count()
            except InvalidValueError as mistake:
                raise InvalidValueError(str(mistake), *run._places.as_written(mistake.place)) from None
        return self

    def _check_dimension(self, told: tuple[int, Place]) -> None:
        """Refuse what does not fit the dimension and the polarization, and check the materials.

        `told` is the dimension and the place of the key that sets it.
        """
        dimension, origin = told
        if dimension not in (2, 3):
            raise InvalidValueError("expected [x, y, z], or [x, z] in 2-D; beside a depth, [x, y] or [x]", *origin)
        for place, vector, count in self._vectors(dimension):
            if vector is not None and len(vector) != count:
                axes = ", ".join(("xz" if dimension == 2 else "xyz")[:count])
                cause = f"has {len(vector)} entries, but {spell(origin)} is {dimension}-D, so write [{axes}]"
                if count < dimension:
                    cause += " beside a depth"
                raise InvalidValueError(cause, *place)
        if dimension == 2:
            cause = f"{spell(origin)} is 2-D, which has the axes x and z and no y"
            if self.geography:
                raise InvalidValueError(f"{cause}, so it has no latitudes", "geography")
            for index, source in enumerate(self.sources):
                if source.double_couple:
                    raise InvalidValueError(f"{cause}; give a moment_tensor", "sources", index, "double_couple")
            for index, series in enumerate(self.output.snapshots):
                if series.y is not None:
                    raise InvalidValueError(cause, "output", "snapshots", index, "y")
        check_polarization(self)
        check_materials(self)

    def _check_receiver_count(self) -> None:
        total = 0
        for index, receiver in enumerate(self.receivers):
            total += receiver.count
            if total > limits.RECEIVERS:
                raise InvalidValueError(
                    f"this makes {total:,} receivers; the limit is {limits.RECEIVERS:,}", "receivers", index
                )

    def _dimension(self) -> tuple[int, Place]:
        """Return the number of dimensions, and the place of the key that sets it."""
        if self.mesh.dimension:
            return self.mesh.dimension, ("mesh", "box" if self.mesh.box else "extent")
        lists: list[tuple[Place, Any]] = [(("sources",), self.sources)]
        lists += [(("shots", 0, "sources"), shot.sources) for shot in self.shots[:1]]
        for place, entries in *lists, (("receivers",), self.receivers):
            for index, entry in enumerate(entries):
                if entry.position:
                    return len(entry.position) + (entry.depth is not None), (*place, index, "position")
        return (2, ("polarization",)) if self.polarization == "sh" else (3, ("sources", 0))

    def _vectors(self, dimension: int) -> Iterator[tuple[Place, tuple[float, ...] | None, int]]:
        """Yield each vector's place, its value (or None), and the number of entries that it should have."""
        for index, source in enumerate(self.sources):
            yield ("sources", index, "position"), source.position, source.entries(dimension)
            if self.polarization != "sh":
                yield ("sources", index, "force"), source.force, dimension
        for index, material in enumerate(self.materials):
            for key, value in material:
                if isinstance(value, LinearProfile):
                    yield ("materials", index, key, "gradient"), value.gradient, dimension
                    yield ("materials", index, key, "origin"), value.origin, dimension
        for index, receiver in enumerate(self.receivers):
            count = receiver.entries(dimension)
            yield ("receivers", index, "position"), receiver.position, count
            for key, spread in (("line", receiver.line), ("grid", receiver.grid)):
                if spread:
                    yield ("receivers", index, key, "start"), spread.start, count
                    yield ("receivers", index, key, "end"), spread.end, count
            for corner, point in enumerate(receiver.fibre.path or () if receiver.fibre else ()):
                yield ("receivers", index, "fibre", "path", corner), point, count
