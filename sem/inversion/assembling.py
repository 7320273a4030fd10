"""Builds the gradient that users get from the derivatives at the mesh's GLL points."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from sem.arrays import Array
from sem.config.dumping import dump_config
from sem.config.schema import Config
from sem.discretization.domain import Domain
from sem.inversion.grids import SharedGrid, material_sums, shared_grids
from sem.inversion.smoothing import MeshSmoother
from sem.model.material_point import PROPERTIES
from sem.output.gradient import Gradient
from sem.output.gradient_data import Fields
from sem.output.grid_gradient import GridGradient
from sem.placement.points import planned_positions
from sem.version import __version__


def assemble_gradient(
    domain: Domain,
    values: Array,
    *,
    config: Config,
    misfits: dict[str, float],
    sources: dict[str, dict[str, Array]],
    smoothing: tuple[float, float] | None,
    notes: list[str],
    attributes: dict[str, Any],
) -> Gradient:
    """Return the `Gradient` for `values`, [(vp, vs, density), cell, GLL point], with δmisfit = Σ values · δproperty.

    The values are kept without a copy, and all that follows from them is computed when it is first asked for.
    """
    grids = shared_grids(domain.model, values)

    def fields(on_mesh: Callable[[], Array], on_grid: Callable[[SharedGrid], GridGradient]) -> Fields:
        return Fields(
            cache(lambda: dict(zip(PROPERTIES, on_mesh(), strict=True))),
            cache(lambda: {index: grid for grid in map(on_grid, grids) for index in grid.materials}),
        )

    def markers() -> tuple[Array, Array]:
        # Shot by shot, as they may give one name to different receivers.
        shots = [config.shot(index) for index in range(len(config.shots))] or [config]
        source_positions, receiver_positions = zip(*(planned_positions(shot, domain) for shot in shots), strict=True)
        return _each_once(np.concatenate(source_positions)), _each_once(np.concatenate(receiver_positions))

    smoothed = unsmoothed = fields(lambda: values, SharedGrid.gradient)
    deviations = (float(smoothing[0]), float(smoothing[1])) if smoothing and any(smoothing) else None
    if deviations:
        smoother = MeshSmoother(domain.model, deviations)
        smoothed = fields(lambda: smoother(values), lambda grid: grid.smoothed(deviations))
        notes = notes + smoother.notes
    facts = {
        "version": __version__,
        "config": dump_config(config),
        "dimension": domain.mesh.dimension,
        "degree": domain.degree,
        "elements": len(domain.mesh.cells),
        "polarization": config.polarization,
    }
    return Gradient(
        misfits={name: float(misfit) for name, misfit in misfits.items()},
        sources=sources,
        notes=list(notes),
        attributes=facts | attributes,
        smoothing=deviations,
        elements=domain.mesh,
        degree=domain.degree,
        inputs=frozenset(path.absolute() for path in config.input_files()),
        _fields=smoothed,
        _unsmoothed=unsmoothed,
        _materials=cache(lambda: material_sums(domain.model, values)),
        _markers=cache(markers),
    )


def _each_once(positions: Array) -> Array:
    """Return the distinct finite positions in their order, so that the first source stays first.

    A dropped receiver may have no position.
    """
    positions = positions[np.isfinite(positions).all(axis=1)]
    return positions[np.sort(np.unique(positions, axis=0, return_index=True)[1])]
