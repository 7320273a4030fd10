"""Graves's Standard Rupture Format (SRF), versions 1.0 and 2.0."""

import re
from pathlib import Path

import numpy as np

from sem.arrays import Array, offsets, ranges
from sem.config.acquisition import Trust
from sem.errors import InputError
from sem.io.acquisition.lists import check_degrees
from sem.io.acquisition.mechanisms import double_couple, fault_normal
from sem.io.acquisition.records import Rupture, Where
from sem.io.acquisition.srf_areas import check_areas
from sem.io.acquisition.srf_records import Records, read_records
from sem.io.text import Line
from sem.text import percent

SLIP_TOLERANCE = 0.05
"""The fraction of the whole fault's slip by which the integrals of the rates may differ from the stated slips."""

_SLIP_ROUNDING = 0.005  # cm: slips are often written with two decimals
_SMALLEST_NET_FRACTION = 0.01  # rates that cancel to less than this fraction of their sum cannot be scaled to a slip


def is_rupture(lines: list[Line]) -> bool:
    return any(re.fullmatch(r"(?:PLANE|POINTS)\s+\d+", text.upper()) for _, text in lines[:2])


def read_rupture(path: Path, trust: Trust | None = None) -> Rupture:
    """Read an SRF file, and convert it to SI units.

    Each subfault has both a slip and slip rates, which must agree unless `trust` names the one that counts.
    """
    records = read_records(path)
    _check_subfaults(records)
    subfault, component, rates = _slip_rates(records, trust)
    east, north, depth, strike, dip, area, start, interval, *material = records.points[subfault].T.copy()
    where = Where(east, north, True, 1000 * depth, None, records.numbers.line(records.starts[subfault]))
    check_degrees(path, where)
    check_areas(records)

    # The slip components are along the rake, at 90° to it in the fault plane, and along the normal.
    tensors = double_couple(strike, dip, records.rakes[subfault] + 90 * component)
    opening = component == 2
    normals = fault_normal(strike[opening], dip[opening])
    tensors[opening] = normals[:, :, None] * normals[:, None, :]
    rigidity = np.full(len(subfault), np.nan)
    if material:
        speed = material[0] / 100
        density = material[1] * 1000
        rigidity = np.where((speed > 0) & (density > 0), density * speed**2, np.nan)
    rates /= 100
    bounds = offsets(records.counts[subfault, component])
    return Rupture(where, tensors, area / 1e4, rigidity, start, interval, bounds, rates, opening)


def _check_subfaults(records: Records) -> None:
    numbers = records.numbers
    starts = records.starts
    dip = records.points[:, 4]
    checks = [
        (
            numbers.line_starts[numbers.line(starts) - 1] != starts,
            "a subfault starts in mid-line; check the counts above",
        ),
        ((dip < 0) | (dip > 180), "the dip must be from 0 to 180°"),
        (records.areas <= 0, "the area must be above zero"),
        ((records.intervals <= 0) & records.counts.any(axis=1), "the time between slip rates must be above zero"),
    ]
    if records.points.shape[1] > 8:
        speed, density = records.points[:, 8:].T
        checks += [
            ((speed > 0) & ((speed < 8e3) | (speed > 2e6)), "the S speed must be in cm/s, or -1 if unknown"),
            ((density > 0) & ((density < 0.5) | (density > 20)), "the density must be in g/cm³, or -1 if unknown"),
        ]
    for wrong, cause in checks:
        if wrong.any():
            raise records.error(wrong.argmax(), cause)


def _slip_rates(records: Records, trust: Trust | None) -> tuple[Array, Array, Array]:
    """Return the subfault and the component of each term that slips, and all their slip rates in cm/s."""
    listed = np.nonzero(records.counts)
    counts = records.counts[listed]
    intervals = records.intervals[listed[0]]
    rates = records.numbers.values[ranges(records.first_rates[listed], counts)]
    bounds = offsets(counts)

    def integrals(values: Array) -> Array:
        """Return the time integrals [subfault, component] of values that are laid out as the slip rates are."""
        totals = np.zeros(records.slips.shape)
        totals[listed] = np.add.reduceat(values, bounds[:-1]) * intervals
        return totals

    # We integrate by rectangles. For a writer that used trapezoids, the first and the last rate count half.
    slips = integrals(rates)
    ends = np.array([bounds[:-1], bounds[1:] - 1])
    by_trapezoids = slips.copy()
    by_trapezoids[listed] -= rates[ends].mean(axis=0) * intervals * (counts > 1)
    misfit = _misfit(records, slips)
    fits_trapezoids = misfit > SLIP_TOLERANCE / 10 and _misfit(records, by_trapezoids) < min(misfit / 2, SLIP_TOLERANCE)
    if fits_trapezoids and trust != "rates":
        rates[ends[:, counts > 1]] /= 2
        slips = by_trapezoids

    paths = integrals(np.abs(rates))
    if trust == "slip":
        scalable = np.abs(slips) > _SMALLEST_NET_FRACTION * paths
        scales = np.divide(records.slips, slips, out=np.zeros(slips.shape), where=scalable)
        rates *= np.repeat(scales[listed], counts)
        paths *= np.abs(scales)
        slips *= scales
    if trust != "rates" and _misfit(records, slips) > SLIP_TOLERANCE:
        raise _disagreement(records, slips, trust)
    moving = paths > 0
    if not moving.any():
        raise InputError(f"{records.numbers.path}: no subfault slips, so the source would do nothing")
    subfault, component = np.nonzero(moving)
    return subfault, component, rates[np.repeat(moving[listed], counts)]


def _misses(records: Records, slips: Array) -> Array:
    """Return each slip's difference from the stated one, times its area, in cm³ as [subfault, component]."""
    return np.maximum(np.abs(slips - records.slips) - _SLIP_ROUNDING, 0) * records.areas[:, None]


def _misfit(records: Records, slips: Array) -> float:
    """Return the sum of all differences from the stated slips, as a fraction of the whole fault's slip."""
    whole = max(records.areas @ np.abs(estimate).sum(axis=1) for estimate in (slips, records.slips))
    return float(_misses(records, slips).sum() / whole) if whole else 0.0


def _disagreement(records: Records, slips: Array, trust: Trust | None) -> InputError:
    subfault, component = divmod(int(_misses(records, slips).argmax()), 3)
    remedy = (
        "Beside the file, say 'trust: slip' to scale the rates to the stated slips, as normalised rates need, "
        "or 'trust: rates' to take them as they are, in cm/s"
    )
    if trust:
        remedy = "Such slips have no rates that could be scaled; give them some, or leave them out with 'trust: rates'"
    return records.error(
        subfault,
        f"the rates of slip {component + 1} integrate to {slips[subfault, component]:.4g} cm, but the subfault states "
        f"{records.slips[subfault, component]:.4g} cm, and over the whole fault the two differ by "
        f"{percent(_misfit(records, slips))}. {remedy}",
    )
