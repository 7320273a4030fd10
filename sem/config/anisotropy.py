"""The keys of anisotropic solids."""

from pydantic import Field

from sem.config.section import Section
from sem.config.values import Positive, Real


class Thomsen(Section):
    """Transverse isotropy by Thomsen's parameters, which are taken exactly, however large."""

    epsilon: Real = Field(0.0, description="(c11 − c33) / 2 c33.")
    delta: Real = Field(0.0, description="((c13 + c44)² − (c33 − c44)²) / 2 c33 (c33 − c44).")
    gamma: Real = Field(0.0, description="(c66 − c44) / 2 c44.")
    tilt: Real = Field(0.0, description="The symmetry axis's angle from the vertical, in degrees.")
    azimuth: Real = Field(
        90.0, description="Where the axis's upper end leans to, in degrees clockwise from north. By default east, +x."
    )


class StaceySpeeds(Section):
    """The speeds that `stacey` faces assume in an anisotropic solid, whichever way they face."""

    vp: Positive = Field(description="In m/s.")
    vs: Positive = Field(description="In m/s.")


class Stiffness(Section):
    """The elastic constants, in Pa, with Voigt's indices 1 xx, 2 yy, 3 zz, 4 yz, 5 xz and 6 xy. Any left out are 0.

    P-SV waves in 2-D need only c11, c13, c15, c33, c35 and c55; SH waves only c44, c46 and c66.
    """

    c11: Real = Field(0.0, description="xx, xx.")
    c12: Real = Field(0.0, description="xx, yy.")
    c13: Real = Field(0.0, description="xx, zz.")
    c14: Real = Field(0.0, description="xx, yz.")
    c15: Real = Field(0.0, description="xx, xz.")
    c16: Real = Field(0.0, description="xx, xy.")
    c22: Real = Field(0.0, description="yy, yy.")
    c23: Real = Field(0.0, description="yy, zz.")
    c24: Real = Field(0.0, description="yy, yz.")
    c25: Real = Field(0.0, description="yy, xz.")
    c26: Real = Field(0.0, description="yy, xy.")
    c33: Real = Field(0.0, description="zz, zz.")
    c34: Real = Field(0.0, description="zz, yz.")
    c35: Real = Field(0.0, description="zz, xz.")
    c36: Real = Field(0.0, description="zz, xy.")
    c44: Real = Field(0.0, description="yz, yz.")
    c45: Real = Field(0.0, description="yz, xz.")
    c46: Real = Field(0.0, description="yz, xy.")
    c55: Real = Field(0.0, description="xz, xz.")
    c56: Real = Field(0.0, description="xz, xy.")
    c66: Real = Field(0.0, description="xy, xy.")
