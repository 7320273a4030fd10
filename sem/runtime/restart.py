"""The state of a run that is to be resumed, and the checks that it is the same run."""

import hashlib
import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from sem.absorbing.design import Layer
from sem.arrays import Array
from sem.config.document import parse_document
from sem.config.dumping import dump_config, inline
from sem.config.models import InMemory
from sem.config.places import Place, spell
from sem.config.schema import Config
from sem.discretization.domain import Domain
from sem.discretization.model_values import quantities, values_of
from sem.equations.added import identify
from sem.equations.choice import STANDARD, Equations
from sem.equations.physics import Physics
from sem.errors import InputError
from sem.model.materials import Model
from sem.output import files
from sem.output.checkpoint import Manifest, read_manifest, read_mark
from sem.output.result import Result
from sem.timestepping.cfl_limit import TimeStep
from sem.timestepping.time_axis import FirstFormat

FREE_TO_CHANGE = {
    ("mesh", "effective_medium"),  # the checksum of the model tells whether that matters
    ("solver", "device"),
    ("solver", "assembly"),
    ("solver", "threads"),
    ("solver", "ranks_per_shot"),
    ("solver", "allow_unresolved"),
    ("solver", "allow_drift"),
    ("output", "file"),
    ("checkpoint",),
    ("gradient",),
}
CONFIRMATIONS = "allow_shallow", "allow_afloat"
"""These keys change no result, wherever they stand in the configuration."""
CLOSE = 1e-11
"""The relative tolerance on the checksums of a mesh or a model, which different machines round differently."""
VALUES_AT_ONCE = 2**20
Checksums = dict[str, float | str]
"""The checksums of a domain by name. The names of SHA-256 digests end in `_digest`."""


@dataclass(frozen=True)
class RestartState:
    """What was found in the files of an earlier run: whether it is complete, its checksums and its checkpoint."""

    path: Path
    complete: bool
    numbers: Checksums
    checkpoint: Manifest | None
    first_format: FirstFormat | None
    predates_tolerances: bool
    """Whether its result has no estimate of the error, and so its mesh was not made to a tolerance."""

    def check_domain(self, numbers: Checksums) -> None:
        """Refuse to resume if the mesh, the model, the boundaries or the physics differ from the stored checksums."""
        if self.numbers.get("physics") != numbers.get("physics"):
            raise refusal(self.path, "the physics has changed")
        for name, value in numbers.items():
            old = self.numbers.get(name, value)
            if not (old == value if isinstance(value, str) else math.isclose(value, float(old), rel_tol=CLOSE)):
                raise refusal(self.path, f"the {name.removesuffix('_digest')} has changed")

    def time_step(self, numbers: Array) -> TimeStep:
        """Return the stored time step, after checking the `numbers` from `layer_checksums` against the checkpoint's."""
        assert self.checkpoint
        self.check_close("layer", numbers, "the absorbing layer or the band of Q has changed, as other shots have")
        return TimeStep.from_arrays(self.checkpoint.arrays)

    def is_close(self, name: str, numbers: Array) -> bool:
        """Return whether the checkpoint holds these numbers under that name, to within rounding."""
        assert self.checkpoint
        stored = self.checkpoint.arrays[name]
        return stored.shape == numbers.shape and np.allclose(numbers, stored, rtol=1e3 * CLOSE, atol=0)

    def check_close(self, name: str, numbers: Array, cause: str) -> None:
        if not self.is_close(name, numbers):
            raise refusal(self.path, cause)


def refusal(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} cannot be resumed: {cause}. Undo that, choose another file with -o, or start again with --overwrite."
    )


def find_earlier(config: Config) -> RestartState | None:
    """Return the state of the run in `output.file`, or None if nothing was written yet.

    A run with another configuration or other input files is refused.
    """
    if not (path := config.output.file):
        raise config.error(("output",), "a run is resumed from its files, so give output.file")
    files.check_free(config, overwrite=True)
    if not path.exists():
        return None
    result = Result(path)
    if "inputs" not in result.attributes:
        raise refusal(path, "the version that wrote it kept no checkpoints")
    if result.attributes["config"] != (ours := dump_config(config)):
        # Loading it gives their defaults to the keys that have been added since it was written.
        stored = dump_config(result.config)
        old, new = (parse_document(text, lambda line, place, cause: InputError(cause))[0] for text in (stored, ours))
        for difference in _differences(old, new, ()):
            raise refusal(path, difference)
    inputs = json.loads(result.attributes["inputs"])
    for place, (file, digest) in _file_digests(config).items():
        if inputs["files"].get(place) != digest:
            raise refusal(path, f"the file {file.name} at {place} has changed")
    complete = result.status == "complete"
    if manifest := None if complete else read_manifest(path):
        for file in files.output_paths(config):
            run, step = read_mark(file)
            if run != manifest.run:
                problem = "is of another run than the checkpoint" if run else "is missing or damaged"
                raise refusal(path, f"{file.name} {problem}")
            if step < manifest.step:
                raise refusal(path, f"{file.name} is older than the checkpoint")
    first_format = _first_format(result, manifest)
    return RestartState(path, complete, inputs["numbers"], manifest, first_format, result.estimated_error is None)


def _first_format(result: Result, manifest: Manifest | None) -> FirstFormat | None:
    """Return the `FirstFormat` of a run that began with checkpoints of format 1, which its later ones record too."""
    if manifest and manifest.format_version == 1:
        return FirstFormat(result.dispersion_corrected, manifest.step)
    if manifest and "first_format_step" in manifest.arrays:
        return FirstFormat(result.dispersion_corrected, int(manifest.arrays["first_format_step"]))
    return None


def _differences(old: Any, new: Any, place: Place) -> Iterator[str]:
    """Describe each difference between two configurations that could change the result. Files may have moved."""
    if old == new or place in FREE_TO_CHANGE or (place and place[-1] in CONFIRMATIONS):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), (*place, key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences(*pair, (*place, index))
    elif not (
        isinstance(old, str) and isinstance(new, str) and Path(old).is_absolute() and Path(old).name == Path(new).name
    ):
        was, now = ("not given" if value is None else f"{inline(value):.80}".replace('"', "") for value in (old, new))
        yield f"{spell(place)} was {was}, and is now {now}"


def _file_digests(config: Config) -> dict[str, tuple[Path, str]]:
    """Return each input file with its digest, keyed by its place in the configuration so that a folder can move."""
    named = ((spell(place), path) for place, path in config.named_files().items() if path.is_file())
    return {place: (path, _digest(path, path.stat().st_size, path.stat().st_mtime_ns)) for place, path in named}


@cache
def _digest(path: Path, *version: int) -> str:
    """Return a file's SHA-256 digest. The `version` only keys the cache."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def describe_inputs(config: Config, numbers: Checksums) -> str:
    """Return the JSON text of the input files' digests and the domain's checksums, which a result stores."""
    digests = {place: digest for place, (_, digest) in _file_digests(config).items()}
    return json.dumps({"files": digests, "numbers": numbers})


def domain_checksums(domain: Domain, equations: Equations) -> Checksums:
    """Return the checksums of the mesh, the model and the boundaries, and of any added physics.

    Inputs that have no file's digest to stand for them also get a digest of their values.
    """
    mesh = domain.mesh
    survey = () if domain.model.survey is None else domain.model.survey
    shapes = _checksum(mesh.points - mesh.points.min(axis=0)) + _checksum(mesh.points.min(axis=0))
    model = _checksum(domain.model.owners) + sum(
        _checksum(np.log1p(np.where(np.isfinite(values), values, 0))) for values in survey
    )
    conditions, config = domain.boundaries.conditions, domain.model.config
    numbers: Checksums = {"mesh": shapes * _checksum(mesh.cells), "model": model, "boundaries": _checksum(conditions)}
    present = [equation(domain.model, None) for equation in equations if equation.cells_of(domain.model).any()]
    for equation in set(equations) - {*STANDARD, *map(type, present)}:
        raise InputError(f"{equation.__name__} would be ignored, since the model has no {equation.name}")
    if added := [physics for physics in present if type(physics) not in STANDARD]:
        components = {physics.name: physics.components for physics in present}
        numbers["physics"] = ", ".join(type(physics).__name__ for physics in added)
        numbers["physics_digest"] = _digest_of(values for physics in added for values in identify(physics, components))
    if not config.output.file:  # then it cannot be resumed
        return numbers
    if not config.mesh.given or (config.mesh.file and config.mesh.file.is_dir()):
        regions = (mesh.regions[name] for name in sorted(mesh.regions))
        numbers["mesh_digest"] = _digest_of([mesh.points, mesh.cells, *regions, conditions])
    if domain.model.sources:
        numbers["model_digest"] = _digest_of(_from_python(domain.model))
    return numbers


def _from_python(model: Model) -> Iterator[Any]:
    """Yield the model's arrays as they were given, and the values that its functions give at every GLL point."""
    functions = [index for index, source in model.sources.items() if source.settings.function]
    for source in model.sources.values():
        yield from (given.value for _, given in source.settings.arrays or () if isinstance(given, InMemory))
    cells = np.flatnonzero(np.isin(model.owners, [-1, *functions])) if functions else np.zeros(0, int)
    for batch in model.batches(cells):
        # In float32, as the last bits of a function's values depend on the machine.
        yield np.stack(values_of(model, quantities(model), batch, model.degree), 1, dtype="f4")


def _digest_of(arrays: Iterable[Any]) -> str:
    """Return a digest of the values alone, whatever their type and layout. Large arrays are copied in pieces."""
    digest = hashlib.sha256()
    for array in arrays:
        rows = max(1, VALUES_AT_ONCE // max(1, math.prod(np.shape(array)[1:])))
        for start in range(0, len(array), rows):
            digest.update(np.ma.asarray(array[start : start + rows], "<f8").filled(np.nan).tobytes())
    return digest.hexdigest()


def layer_checksums(layer: Layer, physics: list[Physics]) -> Array:
    """Return checksums of what the sources and receivers decide in the operator: the layer and the band of Q."""
    body = layer.body
    numbers = [len(layer.body.origins), _checksum(layer.body.depths[len(physics[0].cells) :])]
    if layer.pml:
        cells, axes = (indices[:: len(indices) // 1000 + 1] for indices in np.nonzero(body.sides >= 0))
        numbers += [layer.pml.shift, layer.pml.stabiliser_pole, _checksum(layer.pml.damping(body, cells, axes))]
    for mechanisms in (equation.losses.mechanisms for equation in physics if equation.losses):
        numbers += [*mechanisms.times, *mechanisms.band]
    return np.array(numbers)


def _checksum(values: Array) -> float:
    """Return a weighted sum that changes with any value, and with their order."""
    flat = np.ravel(values)
    size = 4099
    weights = 2 + np.cos(np.arange(size) ** 2.0)
    whole = len(flat) // size * size
    rows = np.append(
        np.einsum("ij,j", flat[:whole].reshape(-1, size), weights), flat[whole:] @ weights[: len(flat) - whole]
    )
    return float(rows @ (2 + np.sin(np.arange(len(rows)))))
