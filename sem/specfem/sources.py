"""What the sources of both programs have in common."""

from dataclasses import dataclass
from typing import Any

from sem.specfem.case import SpecfemCase
from sem.specfem.points import SpecfemPoints


@dataclass(frozen=True, eq=False)
class SpecfemSources:
    entries: list[dict[str, Any]]
    points: SpecfemPoints
    start: float
    """The time of SPECFEM's first step, in s."""
    frequency: float | None = None
    """The frequency in Hz that replaces the reference frequency of attenuation, if any does."""


def monopole(case: SpecfemCase, strength: float) -> dict[str, Any]:
    """Return the keys of a source in a fluid: an isotropic moment tensor of this strength."""
    case.translated("A source in a fluid is an isotropic moment tensor, so pressure follows its second derivative.")
    return {"moment_tensor": dict.fromkeys(("xx", "yy", "zz"), strength)}


def moment_tensor(case: SpecfemCase, components: dict[str, float], between_elements: bool) -> dict[str, Any]:
    if between_elements:
        case.trap("A moment tensor lies between elements. SPECFEM gives it to one of them; here they share it.")
    return {"moment_tensor": {key: value for key, value in components.items() if value}}
