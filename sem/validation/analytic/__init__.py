"""Exact solutions in homogeneous elastic media, which share no code with the solver.

Units are SI, with x east, y north and z up. Vectors of two components mean plane strain in (x, z), with
sources per metre. A force is F·s(t). A moment tensor is M·s(t) with the body force −M·∇δ, so a positive
trace is an explosion. `offset` is the receiver's position minus the source's.

The time function s takes an array of times, which reach beyond both ends of the record. It must be smooth,
like a Ricker wavelet or an erf step, and at rest before the first of the evenly spaced `times`.
Seismograms are displacements, [component, sample].
"""

from sem.validation.analytic.full_space import full_space_force, full_space_moment_tensor
from sem.validation.analytic.half_space import half_space_force, half_space_moment_tensor
from sem.validation.analytic.medium import Medium
from sem.validation.analytic.modes import LameMode

__all__ = [
    "LameMode",
    "Medium",
    "full_space_force",
    "full_space_moment_tensor",
    "half_space_force",
    "half_space_moment_tensor",
]
