"""The highest frequency that the mesh resolves, and how much of the sources' energy lies above it."""

from dataclasses import dataclass

import numpy as np

from sem.accuracy.mesh_columns import MeshColumns
from sem.accuracy.wavelength import points_per_wavelength
from sem.acquisition.signals import Signal
from sem.arrays import Array, in_pieces
from sem.config.schema import Config
from sem.discretization.domain import Domain
from sem.space import geometry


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


def resolved_frequency(domain: Domain, columns: MeshColumns) -> tuple[float, int]:
    """Return the highest frequency in Hz that the mesh resolves, and the cell that sets it.

    A cell resolves c N / (P h), with its slowest speed c, its longest edge h, the degree N, and the P points per
    wavelength that this degree needs. On a mesh that was made to a tolerance, a layer that is too thin to guide waves
    of about that frequency does not count.
    """

    def frequencies(piece: slice) -> Array:
        edges = geometry.edge_lengths(domain.mesh, piece).max(axis=1)
        slowest = domain.model.extreme_speeds(np.arange(piece.start, piece.stop))[0]
        return slowest * domain.degree / (points_per_wavelength(domain.degree) * edges)

    highest = np.concatenate(in_pieces(frequencies, len(domain.mesh.cells), 4096))
    if domain.mesh.tolerance:
        cells = np.flatnonzero(highest < np.median(highest))
        at = columns.index_at(domain.mesh.points[domain.mesh.corners[cells]].mean(axis=1))
        guided = columns.guided_speeds(2 * np.pi * float(np.quantile(highest, 0.25)))[at]
        highest[cells] *= np.maximum(1, guided / domain.model.speed_limits(cells)[0]) if len(cells) else 1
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
