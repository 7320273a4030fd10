"""Compare a result with the seismograms that another program made."""

import numpy as np
from scipy.interpolate import CubicSpline

from sem.signal.misfit import misfit

STACEY = {"top": "free", "sides": "stacey", "bottom": "stacey"}
HALF_SPACE_STATIONS = {"X20": 22732.14, "X30": 34696.43, "X40": 46660.71, "X50": 58625.0}
"""The x of the stations in SPECFEM3D's half-space examples."""


def ricker(frequency):
    return {"type": "ricker", "frequency": frequency}


def sigma_of(half_duration):
    """The standard deviation of the Gaussian that SPECFEM gives this half duration."""
    return half_duration / 1.628 / 2**0.5


def same_steps(start, step, count):
    """The `time` section that repeats a SPECFEM run, with the dispersion of its time step."""
    return {"start": start, "end": start + step * (count - 1), "step": step, "dispersion_correction": False}


def receivers(network, positions):
    return [{"name": f"{network}.{name}", "position": position} for name, position in positions.items()]


def station_rows(path):
    return [line.split() for line in path.read_text().splitlines()]


def half_space_receivers(z):
    return receivers("DB", {name: [x, 67e3, z] for name, x in HALF_SPACE_STATIONS.items()})


def stored_traces(folder, names):
    """The times, and the traces as [station, component, sample]."""
    with np.load(folder / "reference.npz") as stored:
        keys = sorted(stored)
        return stored["time"], np.array([[stored[key] for key in keys if key.startswith(f"{name}.")] for name in names])


def resampled(result, times):
    """The one quantity that was recorded, at `times`."""
    (quantity,) = result.quantities
    # Stored times are rounded, so the first and the last may lie just outside the record.
    slack = 0.01 * result.interval
    assert result.time[0] - slack <= times[0] and times[-1] <= result.time[-1] + slack
    return CubicSpline(result.time, result.traces(quantity), axis=-1)(times)


def printed_misfits(label, result, ours, theirs):
    misfits = [misfit(a, b) for a, b in zip(ours, theirs, strict=True)]
    print(label, result.attributes["device"], result.attributes["assembly"], [f"{m:.4%}" for m in misfits])
    return np.array(misfits)


def station_misfits(result, folder, components=slice(None)):
    """`components` picks those of ours that the folder holds."""
    times, theirs = stored_traces(folder, result.names)
    return printed_misfits(folder.name, result, resampled(result, times)[:, components], theirs)
