"""Summarise what a gradient holds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sem.arrays import Array
from sem.mesh.mesh import format_position
from sem.output.gradient import Gradient
from sem.output.opening import plain_attributes
from sem.output.summary_text import file_text, filled_rows, mesh_text
from sem.space import geometry
from sem.text import counted, duration, listed


@dataclass(frozen=True)
class KernelPeak:
    """A kernel's value of the largest magnitude, with its sign, and the position of that GLL point in m."""

    value: float
    position: list[float]


@dataclass(frozen=True)
class GradientSummary:
    path: str | None
    bytes: int | None
    attributes: dict[str, Any]
    misfit: float
    misfits: dict[str, float]
    smoothing: tuple[float, float] | None
    kernels: dict[str, KernelPeak]
    grids: list[str]
    materials: list[dict[str, float]]
    sources: dict[str, list[str]]
    """Each shot has a list of the names of its arrays of source derivatives."""
    notes: list[str]

    def __str__(self) -> str:
        facts = self.attributes
        shots = [f"{name} {misfit:.4g}" for name, misfit in self.misfits.items() if name]
        spent = [counted(facts["steps"], "step")] if "steps" in facts else []
        spent += [f"a step of {facts['time_step']:g} s"] if "time_step" in facts else []
        spent += [f"{duration(facts['seconds'])} in all"] if "seconds" in facts else []
        kernels = [
            f"{key} peaks at {peak.value:.4g} at {format_position(np.round(peak.position, 3))}"
            if peak.value
            else f"{key} is zero"
            for key, peak in self.kernels.items()
        ]
        materials = [
            f"[{index}] " + ", ".join(f"{key} {value:.4g}" for key, value in material.items())
            for index, material in enumerate(self.materials)
        ]
        misfit_text = f"{self.misfit:.6g}"
        if shots:
            misfit_text += f"\n{counted(len(shots), 'shot')}: {listed(shots)}"
        rows = [
            ("gradient", file_text(self.path, self.bytes)),
            ("misfit", misfit_text),
            ("mesh", mesh_text(facts)),
            (
                "solver",
                ", ".join([f"sem {facts['version']}", *(facts[k] for k in ("device", "precision") if k in facts)]),
            ),
            ("time", ", ".join(spent)),
            ("smoothing", "{:g} m horizontally, {:g} m vertically".format(*self.smoothing) if self.smoothing else ""),
            ("kernels", "\n".join(kernels)),
            ("grids", "\n".join(self.grids)),
            ("materials", "\n".join(materials)),
            ("sources", ", ".join(dict.fromkeys(name for names in self.sources.values() for name in names))),
            *(("note", note) for note in self.notes),
        ]
        return filled_rows(rows)


def summarise_gradient(gradient: Gradient) -> GradientSummary:
    def peak(values: Array) -> KernelPeak:
        kernel = values / gradient.volumes
        cell, point = divmod(int(np.abs(kernel).argmax()), kernel.shape[1])
        position = geometry.positions(gradient.elements, slice(cell, cell + 1), gradient.degree)[:, 0, point]
        return KernelPeak(float(kernel[cell, point]), position.tolist())

    return GradientSummary(
        path=str(gradient.path) if gradient.path else None,
        bytes=gradient.path.stat().st_size if gradient.path and gradient.path.exists() else None,
        attributes=plain_attributes(gradient.attributes),
        misfit=gradient.misfit,
        misfits=gradient.misfits,
        smoothing=gradient.smoothing,
        kernels={key: peak(values) for key, values in gradient.mesh.items()},
        grids=list(map(str, gradient.distinct_grids)),
        materials=gradient.materials,
        sources={shot: list(arrays) for shot, arrays in gradient.sources.items()},
        notes=gradient.notes,
    )
