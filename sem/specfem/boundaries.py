"""The boundary condition that SPECFEM applies on each outer face, and the face groups that express it."""

import numpy as np

from sem.arrays import Array
from sem.mesh.faces import face_corners
from sem.mesh.outline import own_groups
from sem.specfem.case import SpecfemCase
from sem.specfem.layers import SIDES
from sem.specfem.model import SpecfemModel
from sem.specfem.model_2d import absorbing_edges


def translate_boundaries(case: SpecfemCase, model: SpecfemModel) -> dict[str, str]:
    """Return the `boundaries` section.

    Where the mesh's own face groups cannot express the conditions, the mesh gains new groups, and then has to be
    written.
    """
    outer_groups = own_groups(model.mesh, model.topology)
    conditions = _conditions(case, model, {name: members for name, (members, _) in outer_groups.items()})
    named = {"all": "free"}
    is_covered = conditions == "free"
    for name, (members, inside) in outer_groups.items():
        if not inside and len(kinds := np.unique(conditions[members])) == 1 and kinds[0] != "free":
            named[name], is_covered[members] = str(kinds[0]), True
    cells, faces = model.topology.boundary
    for condition in np.unique(conditions[~is_covered]).tolist():
        chosen = conditions == condition
        model.mesh.face_groups[f"{condition}_faces"] = face_corners(model.mesh.corners, cells[chosen], faces[chosen])
        named[f"{condition}_faces"], model.folder = condition, None
    return named


def _conditions(case: SpecfemCase, model: SpecfemModel, groups: dict[str, Array]) -> Array:
    """Return the name of the condition on each of the mesh's boundary faces."""
    parameters = case.parameters
    cells = model.topology.boundary[0]
    layer_switch = "PML_CONDITIONS" if case.dimension == 3 else "PML_BOUNDARY_CONDITIONS"
    layer = parameters.on(layer_switch)
    stacey = parameters.on("STACEY_ABSORBING_CONDITIONS")
    if layer and stacey:
        raise parameters[layer_switch].error(f"{layer_switch} and STACEY_ABSORBING_CONDITIONS are both on")
    absorbing, free = _roles(case, model, layer)
    if case.dimension == 3 and (missing := [name for name in SIDES[3] if name not in groups]):
        case.trap(f"No surface file lists the faces of {', '.join(missing)}, so they reflect.")
    absorbing = [name for name in absorbing if name in groups]

    conditions = np.where(model.fluid[cells], "rigid", "free").astype("U9")
    for name in groups.keys() & free:
        conditions[groups[name]] = "free"
    is_on = layer or stacey
    for name in absorbing if is_on else ():
        conditions[groups[name]] = "absorbing" if layer else "stacey"
    if absorbing and not is_on:
        case.trap("No face absorbs, as neither the Stacey nor the PML switch is on.")
    elif is_on and not absorbing:
        case.trap(f"No face absorbs: {layer_switch if layer else 'the Stacey switch'} is on, but none is marked.")
    elif stacey:
        case.translated("Stacey faces are stacey.")
    elif layer:
        case.translated("PML faces are absorbing, and PML elements the region pml. The damping is ours, not SPECFEM's.")
    if (conditions == "rigid").any():
        case.trap("A fluid's faces that are neither absorbing nor listed as its free surface are rigid.")
    if model.top and np.delete(model.fluid[cells] & (conditions == "free"), groups["top"]).any():
        case.trap("A fluid's sides and bottom have zero pressure wherever they do not absorb.")
    if (model.by_cell(lambda material: bool(material.stiffness))[cells] * (conditions == "stacey")).any():
        case.trap(
            "SPECFEM2D's Stacey edges use an anisotropic solid's vertical speeds whichever way they face. The "
            "key stacey_speeds repeats that; without it they reflect less."
        )
    return conditions


def _roles(case: SpecfemCase, model: SpecfemModel, layer: bool) -> tuple[list[str], list[str]]:
    """Return the groups that absorb if a switch is on, and those where a fluid otherwise has zero pressure."""
    parameters = case.parameters
    if case.dimension == 3:
        open_top = parameters.on(f"{'PML' if layer else 'STACEY'}_INSTEAD_OF_FREE_SURFACE")
        free_bottom = parameters.on("BOTTOM_FREE_SURFACE")
        absorbing = [*SIDES[3][:4]]
        if not free_bottom:
            absorbing.append("bottom")
        if open_top:
            absorbing.append("top")
        return absorbing, ["top", "bottom"] if free_bottom else ["top"]
    if model.top:
        return absorbing_edges(parameters), list(SIDES[2])
    return ["absorbing", *SIDES[2]], ["free_surface"]
