"""The highest frequency that the mesh resolves, and how much of the sources' energy lies above it."""

from dataclasses import dataclass

import numpy as np

from sem.acquisition.signals import Signal
from sem.arrays import Array, in_pieces
from sem.config.schema import Config
from sem.discretization.domain import Domain
from sem.meshing.wavelength import points_per_wavelength
from sem.space import geometry

MAX_UNRESOLVED = 0.05
"""A run is refused if more than this fraction of a source's energy lies above the resolved frequency."""


@dataclass(frozen=True)
class Resolution:
    """The mesh's highest resolved `frequency` in Hz, compared with the spectrum of the least resolved `source`."""

    frequency: float
    cell: int
    """The element that sets the frequency."""
    fraction: float
    """The largest fraction of any source's energy that lies above the frequency, after the low-pass filters."""
    source: int
    needed: float
    """The frequency below which that source has all but a thousandth of its energy."""


def resolved_frequency(domain: Domain) -> tuple[float, int]:
    """Return the highest frequency in Hz that the mesh resolves, and the cell that sets it.

    A cell resolves c N / (P h), with its slowest speed c, its longest edge h, the degree N, and the P points per
    wavelength that this degree needs.
    """

    def frequencies(piece: slice) -> Array:
        edges = geometry.edge_lengths(domain.mesh, piece).max(axis=1)
        slowest = domain.model.extreme_speeds(np.arange(piece.start, piece.stop))[0]
        return slowest * domain.degree / (points_per_wavelength(domain.degree) * edges)

    highest = np.concatenate(in_pieces(frequencies, len(domain.mesh.cells), 4096))
    return float(highest.min()), int(highest.argmin())


def assess_resolution(config: Config, highest: tuple[float, int], signals: list[Signal]) -> Resolution:
    """Compare the sources' spectra with `highest`, which is the result of `resolved_frequency`."""
    worst = []
    for signal in signals:
        band, fractions = signal.energy_fractions(config.output.low_pass)
        worst.append(
            (float(np.interp(highest[0], band, fractions)), signal.source, float(band[np.argmax(fractions < 1e-3)]))
        )
    return Resolution(highest[0], highest[1], *max(worst))


def refuse_unresolved(config: Config, domain: Domain, resolution: Resolution) -> None:
    if resolution.fraction > MAX_UNRESOLVED and not config.solver.allow_unresolved:
        corner = f"{resolution.frequency:.3g}"
        raise config.error(
            ("sources", resolution.source, "file" if config.sources[resolution.source].file else "time_function"),
            f"{resolution.fraction:.0%} of its energy lies above {corner} Hz, the highest frequency that the mesh "
            f"resolves ({domain.mesh.describe_cell(resolution.cell)} sets it). Use a finer mesh (elements "
            f"{resolution.needed / resolution.frequency:.2g} times smaller) or a higher degree; or filter, with "
            f"low_pass: {corner} on the source or under output; or set solver.allow_unresolved: true.",
        )
