"""What an ObsPy trace measures, and in which units. ObsPy itself keeps neither."""

import re
from typing import Any

import numpy as np

from sem.exports.segy import UNIT_CODES
from sem.inversion.observed_files import Entry, processing_steps, trace_header
from sem.inversion.selection import TraceSelection
from sem.output.layout import MOTIONS, QUANTITIES
from sem.output.seed import INSTRUMENTS

_PREFIXES = {"": 1.0, "n": 1e-9, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "m": 1e-3, "c": 1e-2, "h": 1e2, "k": 1e3, "M": 1e6}
_SPELLINGS = {"**2": "^2", "²": "^2", "/s/s": "/s^2", "/s2": "/s^2", "strain": "1"}
_SAC_QUANTITIES = {6: "displacement", 7: "velocity", 8: "acceleration", 50: "volts"}
_ALL_UNITS = {description.units for description in QUANTITIES.values()}
_SEGY_UNITS = {code: units for units, code in UNIT_CODES.items()}
_SEGY_WITHOUT_DATA = {2: "dead", 3: "a dummy"}  # by the trace identification code
_RESPONSE_OUTPUTS = dict(zip(("DISP", "VEL", "ACC"), MOTIONS, strict=True))
_DERIVATIVES: dict[str | None, str] = {"displacement": "velocity", "velocity": "acceleration"}
_INTEGRALS: dict[str | None, str] = {"acceleration": "velocity", "velocity": "displacement"}
_CORRECTIONS = ("remove_response", "remove_sensitivity", "simulate")
_MIN_COUNTS = 16  # a span of whole numbers below this may be a hand-made pulse
_MAX_MOTION = 10.0  # in SI units
_MIN_SENSITIVITY = 1e4  # in counts per SI unit; accelerometers, which have the least, have about 1e5


def to_si(units: str, quantity: str) -> float | None:
    """Return the factor from `units` to SI, or None if they are not units of that quantity."""
    for spelling, plain in _SPELLINGS.items():
        units = units.replace(spelling, plain)
    base = QUANTITIES[quantity].units
    return _PREFIXES.get(units.removesuffix(base)) if units.endswith(base) else None


def given_scale(selection: TraceSelection) -> float | None:
    """Return the factor to SI that the misfit's `units` give, or None if it lacks that key."""
    return to_si(selection.term.units, selection.quantity) if selection.term.units else None


def _conversions(stats: Any) -> list[str]:
    """Return the steps in which ObsPy has changed the quantity. It leaves the headers as they were."""
    return processing_steps(stats, "differentiate", "integrate", *_CORRECTIONS)


def _sac_quantity(stats: Any) -> str | None:
    """Return the quantity that SAC's idep names, if any."""
    return _SAC_QUANTITIES.get(stats.get("sac", {}).get("idep"))


def _header_units(stats: Any) -> str | None:
    """Return the units that a header states, as our own exports and SEG-Y do, or else None."""
    units = stats.get("sem", {}).get("units") or stats.get("sac", {}).get("kuser0", "").strip()
    if "segy" in stats:
        units = _SEGY_UNITS.get(getattr(trace_header(stats), "trace_value_measurement_unit", 0), units)
    return units if units in _ALL_UNITS else None


def _stated_units(stats: Any) -> str | None:
    return None if _conversions(stats) else _header_units(stats)


def _converted_motion(stats: Any) -> str | None:
    """The motion that a trace holds after the steps that ObsPy has recorded, if they and its headers tell."""
    by_units = {QUANTITIES[name].units: name for name in MOTIONS}
    motion = by_units.get(_header_units(stats) or "") or _sac_quantity(stats)
    for step in _conversions(stats):
        if " differentiate(" in step:
            motion = _DERIVATIVES.get(motion)
        elif " integrate(" in step:
            motion = _INTEGRALS.get(motion)
        else:
            output = re.search(r"output='(\w+)'", step)
            motion = _RESPONSE_OUTPUTS.get(output[1].upper()) if output else None
    return motion


def other_quantity(stats: Any, quantity: str) -> str | None:
    """Describe what the trace holds if its header shows that it is not `quantity`, or else return None."""
    instrument = stats.channel[1] if len(stats.channel) == 3 else ""
    if _conversions(stats):
        if quantity in MOTIONS and (motion := _converted_motion(stats)) not in (None, quantity):
            return f"{motion}, by the steps in its stats.processing"
    elif (units := _header_units(stats)) and units != QUANTITIES[quantity].units:
        return f"{stats.get('sem', {}).get('quantity', 'values')} in {units}"
    elif (named := _sac_quantity(stats)) not in (None, quantity):
        return f"{named}, by SAC's idep"
    named = " or ".join(name for name, code in INSTRUMENTS.items() if code == instrument)
    if instrument and INSTRUMENTS.get(quantity) != (instrument if named else None):
        return f"{named or 'ground motion'}, by the instrument code {instrument}"
    return None


def check_polarity(entry: Entry, selection: TraceSelection) -> None:
    """Refuse a vertical or pressure trace, in a stream whose SEG-Y header states a reversed polarity.

    Such a header counts upward motion and compression as negative, but the user may already have undone that.
    """
    if selection.quantity == "pressure" or entry.trace.stats.channel.endswith("Z"):
        raise entry.error(
            f"{entry.trace.id} has reversed polarity: SEG-Y's binary header says that upward motion and compression "
            "are negative numbers. Negate the vertical and pressure traces if you have not, and set "
            "stream.stats.binary_file_header.impulse_signal_polarity to 2."
        )


def scale_of(entry: Entry, selection: TraceSelection) -> float:
    """Return the factor that brings a trace of the right quantity to SI units. Raw counts are refused."""
    trace = entry.trace
    is_adjoint_source = selection.term.type == "adjoint_source"
    is_stated = is_adjoint_source or _stated_units(trace.stats)
    if trace.data.dtype.kind != "f" or (not is_stated and _holds_counts(trace.data)):
        raise entry.error(
            f"{trace.id} holds whole numbers, which are raw counts and not {selection.units}; remove the response first"
        )
    if is_adjoint_source:
        return 1.0
    if kind := _SEGY_WITHOUT_DATA.get(getattr(trace_header(trace.stats), "trace_identification_code", 0)):
        raise entry.error(f"{trace.id} is {kind} by its trace identification code; name it in the misfit's `exclude`")
    scale = _unit_scale(entry, selection)
    _check_calibration(entry, selection, scale)
    return scale


def _holds_counts(data: Any) -> bool:
    """Return whether the samples look like raw counts, which SAC stores as floating-point numbers too."""
    # One sample settles it for nearly every trace.
    if not len(data) or float(np.asarray(data)[len(data) // 2]) % 1 > 0:
        return False
    samples = np.ma.compressed(data)
    return bool(len(samples) and (samples == np.rint(samples)).all() and np.ptp(samples) >= _MIN_COUNTS)


def _check_calibration(entry: Entry, selection: TraceSelection, scale: float) -> None:
    """Refuse a calibration factor that is in doubt. ObsPy keeps one whether or not it has been applied."""
    stats = entry.trace.stats
    if stats.calib in (0, 1) or processing_steps(stats, *_CORRECTIONS):
        return
    # Data centres put the sensitivity into SAC's scale, where it stays after the response is removed.
    if "sac" in stats and stats.calib > 1 and selection.quantity in MOTIONS:
        peak = np.nanmax(np.ma.filled(np.abs(entry.trace.data), 0), initial=0) * scale
        is_sensitivity = stats.calib >= _MIN_SENSITIVITY or peak * stats.calib > _MAX_MOTION
        if peak == 0 or (is_sensitivity and peak < _MAX_MOTION):
            return
    field = "SAC's scale and stats.calib" if "sac" in stats else "stats.calib"
    raise entry.error(
        f"{entry.trace.id} has a calibration factor of {stats.calib:g} ({field}), which may or may not have been "
        f"applied. Bring its samples to the misfit's units, and set {field} to 1."
    )


def _unit_scale(entry: Entry, selection: TraceSelection) -> float:
    trace = entry.trace
    stats = entry.trace.stats
    si = selection.units
    given = given_scale(selection)
    if _stated_units(stats):
        if given not in (None, 1):
            raise entry.error(
                f"{trace.id} states that it is in {si}, but the misfit's `units` say {selection.term.units}"
            )
        return 1.0
    if given:
        return given
    by_sac = _sac_quantity(stats)
    doubt = "; SAC's idep means nanometres, but many programs write metres under it" if by_sac else ""
    if stats.channel[1:2] == "X" and not by_sac:
        doubt = ", and the code X stands for displacement, velocity and acceleration alike"
    raise entry.error(
        f"{trace.id} states no units{doubt}. If it holds {selection.quantity} with the instrument's response "
        f"removed, say in which units, such as with `units: {si}` in the misfit."
    )
