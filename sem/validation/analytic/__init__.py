"""Exact solutions, which share no code with the solver.

Units are SI, with x east, y north and z up. Vectors of two components mean plane strain in (x, z), with
sources per metre. A force is F·s(t). A moment tensor is M·s(t) with the body force −M·∇δ, so a positive
trace is an explosion. `offset` is the receiver's position minus the source's.

The time function s takes an array of times, which reach beyond both ends of the record. It must be smooth,
like a Ricker wavelet or an erf step, and at rest before the first of the evenly spaced `times`.
Seismograms are displacements, [component, sample]. Pressure and antiplane motion have one component.
"""

from sem.validation.analytic.acoustic import acoustic_displacement, acoustic_pressure
from sem.validation.analytic.antiplane import antiplane_force, antiplane_moment_tensor
from sem.validation.analytic.full_space import full_space_force, full_space_moment_tensor
from sem.validation.analytic.half_space import half_space_force, half_space_moment_tensor
from sem.validation.analytic.layered import layered_force, layered_moment_tensor
from sem.validation.analytic.medium import Fluid, UniformMedium, Viscoelastic
from sem.validation.analytic.modes import LameMode
from sem.validation.analytic.sea_floor import sea_floor_displacement, sea_floor_pressure
from sem.validation.analytic.symmetry_axis import TransverselyIsotropic, symmetry_axis_force

__all__ = [
    "Fluid",
    "LameMode",
    "TransverselyIsotropic",
    "UniformMedium",
    "Viscoelastic",
    "acoustic_displacement",
    "acoustic_pressure",
    "antiplane_force",
    "antiplane_moment_tensor",
    "full_space_force",
    "full_space_moment_tensor",
    "half_space_force",
    "half_space_moment_tensor",
    "layered_force",
    "layered_moment_tensor",
    "sea_floor_displacement",
    "sea_floor_pressure",
    "symmetry_axis_force",
]
