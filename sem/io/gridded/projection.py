"""The coordinate system that a gridded file states, by the conventions of CF or of EarthScope's EMC."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from sem.arrays import Array
from sem.input_files import FileError
from sem.io.conventions import AXIS_NAMES, plain_name, words_of
from sem.io.gridded.containers import Container, Variable, in_lower_case, text_of

CF_DEFINITIONS = ("crs_wkt", "spatial_ref", "grid_mapping_name")
DEFINITIONS = (
    "crs_wkt",
    "spatial_ref",
    "crs",
    "epsg",
    "epsg_code",
    "proj4",
    "proj4text",
    "proj4_params",
    "proj4string",
)
DESCRIPTIONS = ("grid_ref", "geodetic_datum", "projection", "projection_type", "coordinate_system")
"""These attributes hold free text, which may name an EPSG code or a UTM zone."""
REMEDY = "give its coordinate system with model: {..., crs: EPSG:...}, or crs: mesh if its x and y are the mesh's own"
MAX_TIE_POINTS = 40
"""At most this many tie points are taken along each axis."""
LARGEST_FALSE_ORIGIN = 7e7
"""No false origin is larger than this, in metres. Gauss-Krüger eastings with the zone's number come closest."""
ROUNDING_OF_DEGREES = 300.0
"""Stored longitudes and latitudes may be off by this many metres, through their few digits and unstated datum."""
HIGHEST_DEGREE = 5


@dataclass(frozen=True, eq=False)
class TiePoints:
    """Some of the grid's columns, for which the file gives longitude and latitude beside x and y."""

    degrees: Array
    """These are the points' degrees, as [(longitude, latitude), point]."""
    metres: Array
    """These are the points' coordinates in metres, as [(x, y), point]."""

    def misfit(self, projected: Array) -> float:
        """Return the largest distance, in metres, from the points' x and y to their `projected` degrees."""
        return float(np.hypot(*(projected - self.metres)).max())


class Projection:
    """Converts degrees on WGS 84 to a model's horizontal axes, by a pyproj coordinate system."""

    def __init__(self, crs: Any) -> None:
        import pyproj  # slow to import

        self.crs = crs.sub_crs_list[0] if crs.is_compound else crs
        self.unit = float(self.crs.axis_info[0].unit_conversion_factor)
        """This is the system's own unit, in metres or degrees."""
        if self.crs.is_geographic:
            self.unit = float(np.degrees(self.unit))
        self._transformer = pyproj.Transformer.from_crs("EPSG:4326", self.crs, always_xy=True)

    def __call__(self, degrees: Array) -> Array:
        """Convert [(longitude, latitude), ...] to [(x, y), ...] in metres, or to the system's own degrees."""
        return np.array(self._transformer.transform(*degrees)) * self.unit


class FittedProjection:
    """A projection for a file that names no system: a polynomial fitted to its own longitudes and latitudes."""

    crs = None

    def __init__(self, ties: TiePoints) -> None:
        import pyproj

        longitude, latitude = ties.degrees[:, ties.degrees.shape[1] // 2]
        self._plane = pyproj.Proj(proj="stere", lon_0=longitude, lat_0=latitude, ellps="WGS84")
        places = np.array(self._plane(*ties.degrees))
        self._low, self._high = ties.metres.min(axis=1), ties.metres.max(axis=1)
        self._linear = np.linalg.lstsq(np.vstack([places, np.ones(places.shape[1])]).T, ties.metres.T)[0]
        estimates = self._estimate(ties.degrees)
        remainders = ties.metres.T - estimates
        fits = []
        for degree in range(
            max(1, min(HIGHEST_DEGREE, *(len(np.unique(coordinate)) - 2 for coordinate in ties.metres))) + 1
        ):
            terms = self._terms(estimates, degree)
            coefficients = np.linalg.lstsq(terms, remainders)[0]
            fits.append((np.abs(terms @ coefficients - remainders).max(), degree, coefficients))
        # A higher degree than needed would only follow the rounding of the file's numbers.
        least = min(fit[0] for fit in fits)
        self.error, self._degree, self._coefficients = next(fit for fit in fits if fit[0] <= 1.5 * least + 0.01)

    def __call__(self, degrees: Array) -> Array:
        estimates = self._estimate(degrees.reshape(2, -1))
        corrections = self._terms(estimates, self._degree) @ self._coefficients
        return np.asarray(estimates + corrections).T.reshape(degrees.shape)

    def _estimate(self, degrees: Array) -> Array:
        """Return a first estimate [point, (x, y)], by an affine map of a stereographic projection."""
        return np.asarray(np.column_stack(self._plane(*degrees)) @ self._linear[:2] + self._linear[2])

    def _terms(self, estimates: Array, degree: int) -> Array:
        # Clipped, since far outside the grid a polynomial could bend back into it.
        x, y = (2 * (estimates - self._low) / (self._high - self._low) - 1).clip(-1.2, 1.2).T
        return np.column_stack([x**i * y**j for i, j in product(range(degree + 1), repeat=2) if i + j <= degree])


def known_system(definition: Any) -> Any:
    """Return the `pyproj.CRS` for a name, a code or a definition, or None if PROJ does not know it."""
    import pyproj  # slow to import

    try:
        return pyproj.CRS(definition)
    except pyproj.exceptions.ProjError:
        return None


def vertical_axis(crs: Any) -> Any:
    """Return the axis of a `pyproj.CRS` that points up or down, or None."""
    return next((axis for axis in crs.axis_info if axis.direction in ("up", "down")), None)


def given_system(text: str) -> Any:
    """Return the coordinate system that the key `crs` gives."""
    crs = _parse(text)
    if crs is None:
        raise FileError(f"its crs, {text!r}, is not a known coordinate system; give one such as EPSG:32611")
    return crs


def stated_systems(
    container: Container, name: str, axis_names: list[str], metres_per_unit: float, in_degrees: bool
) -> list[Any]:
    """Return the systems that the variable `name` may be in, the likeliest first.

    There can be two, since a UTM zone may be in either hemisphere.
    """
    mapping = _grid_mapping(container, name, axis_names)
    if mapping and mapping.attributes.keys() & CF_DEFINITIONS:
        return [_from_cf(mapping, metres_per_unit)]
    attributes = _attributes(container, name, mapping)
    for key in DEFINITIONS:
        if crs := _parse(attributes[key]):
            return [crs]
    texts = " ".join(attributes[key] for key in (*DEFINITIONS, *DESCRIPTIONS))
    zones = [] if in_degrees else _utm_zones(attributes, texts)
    named = [crs for code in re.findall(r"EPSG\W*(\d+)", texts, re.IGNORECASE) if (crs := _parse(code))]
    projected = [crs for crs in named if crs.is_projected]
    return projected[:1] or zones or named[:1]


def claims_projection(container: Container, name: str) -> str | None:
    """Return the attribute by which the file says that it is projected, whether or not that is understood."""
    attributes = _attributes(container, name)
    for key in "grid_mapping", "utm_zone", "grid_ref", "projection", *DEFINITIONS:
        text = attributes[key]
        if text and not re.search("latitude.longitude|none|local|cartesian|unknown|^(n/?a|0)$", text, re.IGNORECASE):
            return f"{key} = {text[:60]!r}"
    return None


def choose_projection(systems: list[Any], ties: TiePoints | None) -> Projection | FittedProjection:
    """Return the system that agrees best with the file's own longitudes and latitudes, or without one a fit to them."""
    import pyproj

    if not systems:
        assert ties
        fitted = FittedProjection(ties)
        if not fitted.error <= ROUNDING_OF_DEGREES:
            raise FileError(f"its longitudes and latitudes follow no smooth map of its x and y; {REMEDY}")
        return fitted
    try:
        projections = [Projection(crs) for crs in systems]
    except pyproj.exceptions.ProjError:
        raise FileError(f"its coordinate system, {systems[0].name}, has no place on Earth; {REMEDY}") from None
    if ties is None:
        return projections[0]
    misfits = [ties.misfit(projection(ties.degrees)) for projection in projections]
    least = min(misfits)
    if not least <= ROUNDING_OF_DEGREES:
        raise FileError(
            f"its longitudes and latitudes lie up to {least:,.0f} m from where its stated projection puts "
            f"its x and y. Correct the file, or {REMEDY}"
        )
    return projections[misfits.index(least)]


def find_ties(container: Container, x: Array, y: Array, x_dimension: str, x_first: bool = False) -> TiePoints | None:
    """Return tie points from variables that give a longitude and a latitude for each x and y, or None without those.

    On a square grid, the name of the `x_dimension` tells the order of their axes. If they name none, `x_first` does.
    """
    longitude, latitude = (_find_degrees(container, role, x, y) for role in ("longitude", "latitude"))
    if not longitude or not latitude or longitude.shape != latitude.shape:
        return None
    if len(x) != len(y):
        x_first = longitude.shape[0] == len(x)
    elif longitude.dimensions and x_dimension:
        x_first = longitude.dimensions[0] == x_dimension
    return tie_points(longitude, latitude, x, y, x_first)


def _find_degrees(container: Container, role: str, x: Array, y: Array) -> Variable | None:
    """Return the variable that gives the `role`, longitude or latitude, for each x and y, or None."""
    for name, variable in container.variables.items():
        named = variable.text("standard_name") == role or {role, *AXIS_NAMES[role]} & set(words_of(name))
        if named and sorted(variable.shape) == sorted([len(x), len(y)]):
            return variable
    return None


def tie_points(longitude: Variable, latitude: Variable, x: Array, y: Array, x_first: bool) -> TiePoints | None:
    """Take tie points from variables that lie on x and y, which are in metres. Return None if too few have values.

    `x_first` says whether the variables' axes are [x, y] instead of [y, x].
    """
    strides = [-(-size // MAX_TIE_POINTS) for size in longitude.shape]
    index = tuple(slice(None, None, stride) for stride in strides)
    degrees = np.array([longitude.read(index), latitude.read(index)], float)
    if x_first:
        degrees = degrees.swapaxes(1, 2)
        strides.reverse()
    metres = np.array(np.meshgrid(x[:: strides[1]], y[:: strides[0]]))
    known = np.isfinite(degrees).all(axis=0) & (np.abs(degrees[1]) <= 90)
    if known.sum() < 4 or not np.ptp(metres[:, known], axis=1).all():
        return None
    return TiePoints(degrees[:, known], metres[:, known])


def _attributes(container: Container, name: str, mapping: Variable | None = None) -> defaultdict[str, str]:
    """Return the texts of the attributes of the file, the variable `name` and its `mapping`. Absent ones are empty.

    A format without attributes, such as `.npz`, may hold them as variables with a single value.
    """
    attributes = dict(container.attributes)
    for key, variable in container.variables.items():
        key = key.rpartition("/")[2].lower()
        holds_value = variable.shape in ((), (1,)) and not variable.attributes
        if holds_value and key in (*DEFINITIONS, *DESCRIPTIONS, "utm_zone"):
            attributes[key] = variable.load(...)
    attributes |= in_lower_case(container.variables[name].attributes)
    if mapping:
        attributes |= in_lower_case(mapping.attributes)
    return defaultdict(str, {key: text_of(value) for key, value in attributes.items()})


def _grid_mapping(container: Container, name: str, axis_names: list[str]) -> Variable | None:
    """Return the variable that describes the coordinate system. Tools often drop the attribute that points to it."""
    wanted = container.variables[name].text("grid_mapping") or container.text("grid_mapping")
    if not wanted:
        mappings = {
            key: variable
            for key, variable in container.variables.items()
            if variable.attributes.keys() & CF_DEFINITIONS
        }
        if name in mappings or len(mappings) == 1:
            return mappings.get(name) or next(iter(mappings.values()))
        if mappings:
            raise FileError(f"{name} has no grid_mapping to choose among {', '.join(mappings)}; {REMEDY}")
        return container.variables.get("crs")
    # The long form lists each mapping with its coordinates, as in "utm: x y wgs84: lat lon".
    for mapping, coordinates in re.findall(r"(\S+):((?:\s+[^\s:]+(?!\S))+)", wanted):
        if set(coordinates.split()) & {axis_name.rpartition("/")[2] for axis_name in axis_names}:
            wanted = mapping
    group = name.rpartition("/")[0]
    return container.variables.get(f"{group}/{wanted}") or container.variables.get(wanted.lstrip("./"))


def _from_cf(mapping: Variable, metres_per_unit: float) -> Any:
    """Return the coordinate system of a CF grid mapping, for axes with `metres_per_unit`."""
    import pyproj

    parameters: dict[str, Any] = {}
    for key, value in mapping.attributes.items():
        values = np.ravel(value).tolist()
        if np.asarray(value).dtype.kind in "SUO":
            parameters[key] = text_of(value) or None
        else:
            parameters[key] = values if values[1:] else values[0]
    try:
        # CF counts the false origin in the unit of the axes, though many files in km give it in metres.
        origin = {key: float(parameters[key]) for key in ("false_easting", "false_northing") if key in parameters}
        if all(abs(value) * metres_per_unit <= LARGEST_FALSE_ORIGIN for value in origin.values()):
            parameters |= {key: value * metres_per_unit for key, value in origin.items()}
        if parameters.get("grid_mapping_name") == "universal_transverse_mercator" and "crs_wkt" not in parameters:
            zone = int(parameters["utm_zone_number"])
            return pyproj.CRS(proj="utm", zone=abs(zone), south=zone < 0, datum="WGS84")
        return pyproj.CRS.from_cf(parameters)
    except (pyproj.exceptions.ProjError, KeyError, TypeError, ValueError) as error:
        raise FileError(f"its grid_mapping is not understood ({str(error)[:100]}); {REMEDY}") from None


def _parse(text: str) -> Any:
    """Return the coordinate system that the text defines, or None.

    Loose words are not tried, since PROJ would take any system of a similar name.
    """
    if code := re.fullmatch(r"(?:EPSG\W*)?(\d+)(?:\.0)?", text, re.IGNORECASE):
        text = f"EPSG:{code[1]}"
    return known_system(text) if re.search(r"[:=\[]", text) else None


def _utm_zones(attributes: defaultdict[str, str], description: str) -> list[Any]:
    """Return the UTM zone that the file names, in its likelier hemisphere and then the other, or an empty list."""
    import pyproj

    zone_pattern = r"(-?\d{1,2})(?:\.0)?(?!\d)\s*(north|south|[c-x]\b)?"
    match = re.search(zone_pattern, attributes["utm_zone"].lower())
    match = match or re.search(rf"utm[\s_]*(?:zone)?[\s_:]*{zone_pattern}", description.lower())
    if not match or not 1 <= abs(int(match[1])) <= 60:
        return []
    zone = int(match[1])
    letter = match[2] or "n"
    south = zone < 0 or letter in ("s", "south") or letter < "n"
    if letter == "s" and re.fullmatch(r"[\d.]+", attributes["geospatial_lat_min"]):
        south = False  # S is also the band of latitudes from 32° to 40° north
    elif not match[2] and attributes["geospatial_lat_max"].startswith("-"):
        south = True
    ellipsoid = attributes.get("ellipsoid", attributes["reference_ellipsoid"]) or "WGS84"
    for key, entry in pyproj.list.get_ellps_map().items():
        spellings = {plain_name(str(spelling)) for spelling in (key, entry["description"])}
        if spellings & {plain_name(ellipsoid), plain_name(ellipsoid.partition("(")[0])}:
            return [
                pyproj.CRS(proj="utm", zone=abs(zone), south=is_south, ellps=key) for is_south in (south, not south)
            ]
    raise FileError(f"its ellipsoid, {ellipsoid!r}, is not known; {REMEDY}")
