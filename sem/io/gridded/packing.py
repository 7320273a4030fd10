"""Missing and packed values as the CF conventions mark them. The netCDF4 library does the masking and unpacking."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from sem.arrays import Array
from sem.config.values import NUMBER

MISSING_MARKS = ("missing_value", "_FillValue", "FillValue", "fill_value")
"""The last two are not CF's, but published models use them."""
LIMITS = ("valid_range", "valid_min", "valid_max")
SCALING = ("scale_factor", "add_offset")


def with_holes(values: Any) -> Array:
    """Return the values as a plain array, with NaN where they are masked."""
    if not np.ma.is_masked(values):
        return np.asarray(values)
    return np.asarray(np.ma.filled(values.astype(np.promote_types(values.dtype, np.float32)), np.nan))


def library_follows(dtype: np.dtype, attributes: Mapping[str, Any]) -> bool:
    """Whether netCDF4 is sure to use all these attributes. It skips those that do not fit the variable's type."""
    marks = [np.asarray(attributes[name]) for name in (*MISSING_MARKS, *LIMITS) if name in attributes]
    scales = [np.asarray(attributes[name]) for name in SCALING if name in attributes]
    return (
        attributes.keys().isdisjoint(MISSING_MARKS[2:])
        and all(mark.dtype == dtype for mark in marks)
        and all(scale.dtype.kind in "fiu" for scale in scales)
    )


def unpack(stored: Array, attributes: Mapping[str, Any]) -> Array:
    """Mask and scale `stored` values that netCDF4 cannot unpack from their own file.

    They are handed to the library in a file that is held in memory.
    """
    if attributes.keys().isdisjoint([*MISSING_MARKS, *LIMITS, *SCALING, "_Unsigned"]):
        return stored
    import netCDF4  # slow to import

    dtype = np.dtype("f4") if stored.dtype.str[1:] == "f2" else stored.dtype.newbyteorder("=")
    with netCDF4.Dataset("values", "w", diskless=True, persist=False) as file:
        file.createDimension("sample", stored.size)
        variable = file.createVariable("values", dtype, ("sample",), fill_value=False)
        variable[:] = stored.ravel()
        variable.setncatts(_in_stored_type(dtype, attributes))
        return with_holes(variable[:]).reshape(stored.shape)


def _numbers_in(attribute: Any) -> list[float]:
    """Return the numbers in an attribute. Some files hold them as text, such as "0, 9"; words like "N/A" give none."""
    values = np.ravel(attribute)
    if values.dtype.kind in "fiu":
        return [float(value) for value in values]
    words = re.split(r"[\s,;()\[\]]+", " ".join(values.astype(str)))
    return [float(word) for word in words if NUMBER.fullmatch(word)]


def _in_stored_type(dtype: np.dtype, attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the attributes with missing values and valid range in the stored type, so that netCDF4 uses them."""

    def numbers(*names: str) -> Array:
        return np.array([number for name in names for number in _numbers_in(attributes.get(name, []))])

    result: dict[str, Any] = {name: numbers(name)[0] for name in SCALING if name in attributes}
    marks = numbers(*MISSING_MARKS)
    limits = numbers("valid_range")
    if len(limits) != 2:
        limits = np.array([numbers("valid_min").max(initial=-np.inf), numbers("valid_max").min(initial=np.inf)])
    if dtype.kind != "f":
        unsigned = np.ravel(attributes.get("_Unsigned", "")).astype(str)[0].lower() == "true"
        bounds = np.iinfo(f"u{dtype.itemsize}" if unsigned else dtype)
        if (limits != np.rint(limits)).any():  # fractions cannot be meant for the packed whole numbers
            limits = np.sort((limits - result.get("add_offset", 0)) / result.get("scale_factor", 1)).round(3)
        if unsigned:
            result["_Unsigned"] = "true"
            limits = np.where(np.isfinite(limits) & (limits < 0), limits + bounds.max + 1, limits)
        limits = np.array([np.ceil(limits[0]), np.floor(limits[1])]).clip(bounds.min, min(bounds.max, 2**62))
        limits = limits.astype(np.int64)
        marks = marks[(marks == np.rint(marks)) & (marks >= np.iinfo(dtype).min) & (marks <= bounds.max)]
        marks = marks.astype(np.int64)
    with np.errstate(over="ignore"):
        result["valid_range"] = limits.astype(dtype)
        if len(marks):
            result["missing_value"] = marks.astype(dtype)
    return result
