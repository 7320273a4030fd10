"""Tell which of a model file's other variables may be ignored, and which could change the waves."""

import re
from collections.abc import Collection, Iterable

from sem.input_files import FileError
from sem.io.conventions import plain_name, words_of
from sem.io.gridded.containers import Variable
from sem.io.models.contents import MAX_VARIABLES
from sem.text import listed

# These are matched against each word of a name, such as the `std` of `vs_std`.
_UNCERTAINTY = (
    r"(v[ps][vh]?|rho)?(unc|uncert\w*|err|errors?|std|stdev|stddev|sd|sig|sigma)(v[ps][vh]?|rho)?|stderr|var|variance"
    r"|deviation|mad|iqr|rms|misfit|confidence|percentile|quantile|resolution|res|rde|dws|spread|coverage|hits?"
    r"|hitcounts?|nhits?|counts?|n?rays?|n?paths?|weights?|checkerboard|semblance|ci"
)
_HARMLESS_WORD = re.compile(rf"{_UNCERTAINTY}|\w*mask|flags?|valid|qc|bounds|bnds|edges")
_LABEL = re.compile("ids?|idx|index|number|labels?|tags?|regions?|layer|zone|material|facies|lithology")
"""This is matched only against a name's last word, since `layer_epsilon` is no label."""
_COORDINATE_WORD = re.compile(
    r"x+|y+|z+|i|j|lons?|long|longitudes?|lats?|latitudes?|eastings?|northings?|utm[xyen]?|depths?|elev|elevation"
    r"|height|altitude|r|radius|distance|offset|time|topo|topography|bathymetry|coords?|coordinates?|grid|km|m|d"
)
_HARMLESS_DESCRIPTION = re.compile(r"uncertaint|standard[ _](error|deviation)|variance|\b(hit|ray) count|\bmask\b")
_Q = r"(inv|inverse)?q(p|s|k|m|mu|kappa|alpha|beta|shear|bulk)?(inv)?|qualityfactor\w*|attenuation\w*"
_PHYSICAL_NAME = re.compile(
    r"(thomsen)?(eps|epsilon|delta|gamma)|eta|xi|phi|theta|tilt|dip|azimuth|aniso\w*|c[1-6]{2}|cij(kl)?|stiffness"
    rf"|(d|dln)?(v[ps][vh]?\d?|rho)|g[cs]|{_Q}"
)
_RATIO_NAME = re.compile(r"vp(over|to)?vs(ratio)?|poissons?(ratio)?")


def names_a_quality_factor(name: str) -> bool:
    return any(re.fullmatch(_Q, word) for word in (plain_name(name), *words_of(name)))


def is_harmless(name: str, properties: Collection[str] = ()) -> bool:
    """Whether the name is that of an uncertainty, a label, a coordinate, or a ratio of two of the `properties`."""
    words = words_of(name)
    if {"vp", "vs"} <= set(properties) and _RATIO_NAME.fullmatch(plain_name(name)):
        return True
    if not words:
        return False
    if words[-1] in ("lower", "upper", "min", "max", "masked"):
        return words[0] in properties or words[0] == "rho"  # a version of a property that is read
    if _LABEL.fullmatch(words[-1]):
        return not words[0].startswith("aniso")
    return any(map(_HARMLESS_WORD.fullmatch, words)) or all(map(_COORDINATE_WORD.fullmatch, words))


def unused_variables(variables: dict[str, Variable], names: dict[str, str], shape: tuple[int, ...]) -> list[str]:
    """Return the variables that may describe the medium, although `names` gives them no role.

    `shape` is that of a property. A variable that fills the grid counts unless it is known to be harmless. A smaller
    one, such as a constant or a map, counts only if its name is that of an elastic or anelastic property.
    """
    sizes = [size for size in shape if size > 1]
    auxiliary = {
        word
        for variable in variables.values()
        for attribute in ("coordinates", "bounds", "ancillary_variables")
        for word in variable.text(attribute).split()
    }
    unused = []
    for name, variable in variables.items():
        if name in names.values() or variable.dimensions == (name,):
            continue
        if not variable.numeric or is_harmless(name, names):
            continue
        variable_sizes = [size for size in variable.shape if size > 1]
        fills_grid = len(variable_sizes) >= len(sizes) and (len(sizes) > 1 or set(sizes) <= set(variable_sizes))
        description = f"{variable.text('standard_name')} {variable.text('long_name')}".lower()
        is_auxiliary = (
            name in auxiliary or "flag_meanings" in variable.attributes or _HARMLESS_DESCRIPTION.search(description)
        )
        if _PHYSICAL_NAME.fullmatch(plain_name(name)) or (fills_grid and variable_sizes and not is_auxiliary):
            unused.append(name)
    return unused


def require_ignorable(ignored: Iterable[str], names: Collection[str], kind: str) -> None:
    """Refuse a name under the key `ignore` that is not among the `names` of the file's variables or columns."""
    for name in ignored:
        if name not in names:
            raise FileError(f"{name!r}, which `ignore` lists, is not among {describe_names(names, kind)}")


def describe_names(names: Collection[str], kind: str) -> str:
    """List a file's variables or columns, as `kind` calls them, for a message."""
    return f"its {kind} ({listed(list(names), MAX_VARIABLES) or 'none'})"
