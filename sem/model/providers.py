"""What a material takes from its velocity model, and the checks that grids and functions have in common."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from pathlib import Path

from sem.arrays import Array
from sem.config.medium import MIN_IN_SI, QUALITIES
from sem.config.schema import Config
from sem.errors import InputError
from sem.input_files import reported_by
from sem.io.conventions import words_of
from sem.io.models import units
from sem.mesh.mesh import format_position
from sem.model.phases import FASTEST_WATER, WATER_NAMES
from sem.raster import Raster

MAX_IN_SI = 50_000.0
"""No speed in m/s or density in kg/m³ may be higher than this."""
# The libraries that read files, and a user's functions, may not be thread-safe, so this lock guards them.
READ_LOCK = threading.RLock()


class ModelProvider(ABC):
    """The velocity model of one material, which is a grid or a function."""

    def __init__(self, config: Config, index: int) -> None:
        self.config = config
        self.index = index
        self.material = config.materials[index]
        assert self.material.model
        self.settings = self.material.model
        self.keys: list[str] = []
        """These are the properties that it gives the material. A function's are known once it has been called."""
        self.meets_other_phase = any(other.fluid != self.material.fluid for other in config.materials)
        """Whether the run has both a fluid and a solid."""
        arrays = [given for _, given in self.settings.arrays or () if given]
        for given in filter(None, [self.settings.function, *arrays]):
            if not isinstance(given, Path) and given.value is None:  # type: ignore[union-attr]
                raise self.error(
                    "it was given in Python, and a result or a YAML file holds only its name. "
                    "Call sem from Python, with a configuration that holds the function or the arrays themselves"
                )

    def error(self, cause: str) -> InputError:
        """Return an input error that names this model and its place in the configuration."""
        return self.config.error(("materials", self.index, "model"), f"{self.settings.label}: {cause}")

    def naming(self) -> AbstractContextManager[None]:
        """Convert a reader's `FileError` to an input error that names this model."""
        return reported_by(self.error)

    @property
    def needs_ground(self) -> bool:
        """Whether `prepare` must be given the heights of the mesh's top."""
        return self.settings.depth_from == "surface"

    def prepare(self, low: Array, high: Array, ground: Raster | None, inner: Callable[[float], Array]) -> None:  # noqa: B027
        """Get ready to `sample` within the box from `low` to `high`. `ground` is the height of the mesh's top.

        `inner` gives points [axis, cell, point] that lie a given fraction of the way from the cells' corners to their
        middles.
        """

    def require_used(self) -> None:  # noqa: B027
        """After every GLL point has been sampled, refuse a model that covers none of them."""

    def wrong_phase(self, where: str, alternative: str = "") -> InputError:
        """Return the error for a place where the model has rock in a fluid material, or a fluid in a solid one."""
        if self.material.fluid:
            cause = f"it has no water at {where}, but this material is a fluid"
        else:
            cause = f"at {where} vs is 0, as in a fluid, but this material is a solid"
            if self.meets_other_phase:
                cause += " (the vp and density of water count as vs = 0)"
        if self.meets_other_phase:
            remedy = "Make the mesh follow the model's sea floor"
            if self.material.fluid:
                remedy += ", or give the fluid constant values"
        else:
            remedy = (
                "Give the fluid a material of its own, with `vs: 0` beside the model, and part the two by `z` or "
                "`region` on element faces"
            )
        return self.error(f"{cause}. {remedy}{alternative}")

    def refuse_rock_as_water(self, found: dict[str, Array], places: Array) -> None:
        """Refuse the speeds of rock in a material that is meant as water. `vs: 0` alone would make a fluid of them."""
        if "vp" in found and self._is_water and (vp := found["vp"]).max() > FASTEST_WATER:
            raise self.error(
                f"it has rock with vp {vp.max():.6g} at {position(places, int(vp.argmax()))}, but this material is "
                "water, by its region's name. Give it constant values in place of the model"
            )

    @property
    def _is_water(self) -> bool:
        """Whether its region's name shows that the material is meant as water beside a solid."""
        named = bool(WATER_NAMES.intersection(words_of(self.material.region or "")))
        return named and self.material.fluid and self.meets_other_phase

    @abstractmethod
    def sample(self, places: Array, middles: Array) -> dict[str, Array]:
        """Return each property [row, column], in SI units, at the `places` [axis, row, column].

        The points of a row lie in one element, whose middle is in `middles` [axis, row, 1].
        """

    @abstractmethod
    def probe(self, places: Array, top: Array) -> dict[str, Array]:
        """Sample before there is a mesh, under a surface at the heights `top`. All gaps that can be filled are."""

    def jumps(self) -> list[float]:
        """Return the heights of the model's discontinuities, from z = 0 or from the surface as its depths count."""
        return []

    def datum(self, places: Array) -> Array | float:
        """Return the height from which `jumps` count, above `places` [axis, ...] in the mesh."""
        return 0.0

    def choose(self, offered: Collection[str], hint: str = "") -> list[str]:
        """Return those of the `offered` properties that the material uses, and refuse a set that does not suit it.

        `hint` ends the message for a missing property, whose name replaces KEY in it.
        """
        material = self.material
        antiplane = self.config.polarization == "sh"
        needed = ["density"] if material.stiffness else ["vs", "density"] if antiplane else ["vp", "vs", "density"]
        for key in needed:
            if key not in offered and getattr(material, key) is None:
                raise self.error(f"it has no {key}; give `{key}` beside `model`{hint.replace('KEY', key)}")
        relevant_q = ("qkappa", "qp") if material.fluid else ("qmu", "qs") if antiplane else QUALITIES
        losses = [key for key in relevant_q if key in offered and not self.settings.ignore_q]
        if losses and not self.config.attenuation:
            raise self.error(
                f"it has Q ({', '.join(losses)}), which needs the frequency at which the speeds hold. Add "
                "attenuation: {reference_frequency: ...}, or leave its Q out with model: {..., ignore_q: true}"
            )
        together = {*losses, *material.qualities}
        if together & {"qkappa", "qmu"} and together & {"qp", "qs"}:
            raise self.error(
                f"the material would have {', '.join(sorted(together))}, but takes qkappa and qmu, or qp and qs. "
                "Keep to one pair, or leave the model's Q out with model: {..., ignore_q: true}"
            )
        if not material.fluid and len(lone := together & {"qp", "qs"}) == 1 and not (antiplane and "qs" in lone):
            other = "qp beside `model`, or use it as qmu for loss in shear alone" if "qs" in lone else "qs as well"
            raise self.error(f"the material has only {lone.pop()}; give {other}")
        usable = needed if material.stiffness else ["vp", "vs", "density"]
        keys = [key for key in (*usable, *losses) if key in offered and getattr(material, key) is None]
        if not set(keys) & {*needed, *losses}:
            replaced = [key for key in offered if getattr(material, key) is not None]
            if material.stiffness:
                replaced.append("stiffness")
            cause = f"the keys beside it replace them ({', '.join(replaced)})" if replaced else "the run needs none"
            raise self.error(
                f"none of its values would be used: it has {', '.join(offered) or 'none'}, and {cause}. "
                "Remove the keys that the model is to supply, or remove `model`"
            )
        return keys

    def unit_given(self, key: str) -> bool:
        """Whether the key `units` sets this property's unit."""
        return key in units.KINDS and getattr(self.settings.units, units.KINDS[key], None) is not None

    def check(self, key: str, values: Array, places: Array, unit_stated: bool) -> None:
        """Refuse values in the wrong unit."""
        if key not in units.KINDS:
            return
        highest = values.max()
        if 0 < highest < MIN_IN_SI and not unit_stated:
            cause = units.offer(key)
        elif highest > MAX_IN_SI:
            cause = f"the limit is {MAX_IN_SI:g}. Correct the unit with `units`, or mark this value as missing"
        else:
            return
        raise self.error(f"{key} is {highest:.6g} at {position(places, int(values.argmax()))}; {cause}")


def position(places: Array, flat_index: int) -> str:
    """Format one of the `places` [axis, ...] for a message."""
    return format_position(places.reshape(len(places), -1)[:, flat_index].round(6))
