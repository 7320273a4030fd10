"""The sources of a configuration, with its files read and its angles made into tensors."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from sem.acquisition.positions import GivenPositions
from sem.config.combinations import check_polarization
from sem.config.schema import Config, MomentTensor, Source
from sem.config.values import InvalidValueError
from sem.errors import InputError
from sem.geography import Geography
from sem.io.acquisition.records import PointSource, Rupture, SourceList


@dataclass(frozen=True, eq=False)
class FiniteFault:
    """A rupture read from a file, with its index among the configuration's sources and its subfaults' positions."""

    entry: int
    rupture: Rupture
    given_positions: GivenPositions


@dataclass(frozen=True, eq=False)
class Sources:
    points: list[Source]
    """The point sources. Each has a time function, and a force, a moment tensor or a pressure."""
    labels: list[str]
    """The file and the place in it that each point source comes from, or an empty string."""
    given_positions: GivenPositions
    faults: list[FiniteFault]
    origin: datetime | None

    def error(self, config: Config, index: int, key: str, cause: str) -> InputError:
        """Return an error about the point source `index` that names its file, or else its `key` if that was given."""
        entry = int(self.given_positions.entries[index])
        label = self.labels[index]
        key = "file" if label else key if getattr(config.sources[entry], key) is not None else ""
        return config.error(("sources", entry, *filter(None, [key])), f"{label}: {cause}" if label else cause)


def list_sources(config: Config, geography: Geography | None = None) -> Sources:
    """Return all point sources and finite faults. Dated sources are delayed relative to one origin time."""
    files = {index: _read(config, index) for index, source in enumerate(config.sources) if source.file}
    dates = [
        contents.origin_time for contents in files.values() if isinstance(contents, SourceList) and contents.origin_time
    ]
    origin = datetime.fromisoformat(config.time.origin) if config.time.origin else min(dates, default=None)
    points = list[Source]()
    labels = list[str]()
    parts = []
    faults = []
    for index, source in enumerate(config.sources):
        if index not in files:
            points.append(_with_tensor(source))
            labels.append("")
            parts.append(GivenPositions.of(source, index))
            continue
        contents = files[index]
        place = ("sources", index, "file")
        given_positions = GivenPositions.read(config, place, source, contents.where, geography)
        given_positions.check_geography(config, "sources", geography)
        if isinstance(contents, Rupture):
            if source.time_function or source.side == "fluid":
                cause = "a rupture has its own slip rates, and lies in the solid; to smooth it, give a low_pass"
                raise config.error(("sources", index, "time_function" if source.time_function else "side"), cause)
            faults.append(FiniteFault(index, contents, given_positions))
            continue
        if source.trust:
            raise config.error(("sources", index, "trust"), "it goes only with an SRF file, which this is not")
        shift = (contents.origin_time - origin).total_seconds() if contents.origin_time and origin else 0.0
        for row, point in enumerate(contents.sources):
            labels.append(f"{source.file}, {contents.where.label(row)}")
            try:
                points.append(_from_file(config, source, point, shift))
            except (ValidationError, InvalidValueError) as error:
                first: Any = error.errors()[0] if isinstance(error, ValidationError) else {"msg": str(error)}
                raise config.error(place, f"{labels[-1]}: {first['msg'].removeprefix('Value error, ')}") from None
        parts.append(given_positions)
    given_positions = GivenPositions.join(parts, config.dimension)
    given_positions.check_geography(config, "sources", geography)
    return Sources(points, labels, given_positions, faults, origin)


def _read(config: Config, index: int) -> SourceList | Rupture:
    from sem.io.acquisition import read_sources

    path = config.sources[index].file
    assert path
    try:
        return read_sources(path, config.sources[index].trust)
    except InputError as error:
        raise config.error(("sources", index, "file"), str(error)) from None


def _with_tensor(source: Source) -> Source:
    """Return the source with its double couple, if it has one, converted to a moment tensor."""
    if not (couple := source.double_couple):
        return source
    from sem.io.acquisition import double_couple, moment_of

    tensor = double_couple(couple.strike, couple.dip, couple.rake) * (
        couple.moment or moment_of(couple.magnitude or 0.0)
    )
    parts = {a + b: tensor[i, j] for i, a in enumerate("xyz") for j, b in enumerate("xyz") if i <= j}
    return source.model_copy(update={"moment_tensor": MomentTensor(**parts)})


def _from_file(config: Config, entry: Source, point: PointSource, shift: float) -> Source:
    """Return a file's point source, validated like a configured one and delayed by `shift` more seconds."""
    function = entry.time_function.model_dump(exclude_none=True) if entry.time_function else point.time_function
    if function is None:
        raise InvalidValueError("the file gives this source no duration; add a time_function beside the file")
    source = Source.model_validate(
        {
            "position": [0.0] * config.dimension,
            "force": point.force,
            "moment_tensor": point.moment_tensor,
            "pressure": point.pressure,
            "side": entry.side,
            "low_pass": entry.low_pass,
            "time_function": function | {"delay": function.get("delay", 0.0) + point.delay + shift},
        }
    )
    if source.force and len(source.force) != len(config.motion_axes):
        raise InvalidValueError(
            f"its force has {len(source.force)} components, but the motion has {len(config.motion_axes)}"
        )
    if config.dimension == 2:
        check_polarization(config.model_copy(update={"sources": (source,)}))
    return source
