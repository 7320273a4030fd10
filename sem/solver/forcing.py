"""Sources as one sparse matrix for each field, from signals to nodal forces."""

import numpy as np
from scipy.sparse import coo_array, csr_array

from sem.arrays import Array
from sem.config.schema import Config, Source
from sem.solver.sites import Sites

ISOTROPIC = 1e-6


def check_sources(config: Config, in_fluid: Array) -> None:
    for index, (source, fluid) in enumerate(zip(config.sources, in_fluid, strict=True)):
        if source.pressure and not fluid:
            cause = "it lies in a solid, where a pressure source has no meaning; use an isotropic moment_tensor"
            raise config.error(("sources", index, "pressure"), cause)
        if fluid and source.force:
            cause = "it lies in a fluid, which takes a pressure source or an isotropic moment_tensor, and no force"
            raise config.error(("sources", index, "force"), cause)
        if fluid and source.moment_tensor:
            tensor = _strengths(config, source)[1:]
            if np.abs(tensor - tensor[0, 0] * np.eye(len(tensor))).max() > ISOTROPIC * np.abs(tensor).max():
                cause = (
                    "it lies in a fluid, which bears no shear; give equal diagonal terms and no others, or a pressure"
                )
                raise config.error(("sources", index, "moment_tensor"), cause)


def source_matrix(config: Config, sites: Sites, columns: Array) -> tuple[Array, csr_array]:
    """The nodes that sources act on, and [node among those * components + component, signal] in the kernels' units.

    A force F loads each node with F φ, and a moment tensor M with M · ∇φ. In a fluid, a volume V loads it with −V φ.
    """
    field, sources = sites.field, [config.sources[index] for index in sites.points]
    components, dimension = field.medium.components, config.dimension
    if not sources:
        return np.zeros(0, int), csr_array((0, columns.max() + 1))
    if field.medium.fluid:
        vp, _, density = sites.at_hits(lambda cells: np.array(np.broadcast_arrays(*field.medium.model.sample(cells))))
        moments = np.array([source.moment_tensor.xx if source.moment_tensor else 0 for source in sources])
        pressures = np.array([source.pressure or 0 for source in sources])
        volumes = (moments[sites.site] / vp**2 + 4 * np.pi * pressures[sites.site]) / density
        patterns, strengths = [sites.values(factors=-volumes / field.length).tocoo()], np.ones((len(sources), 1, 1))
    else:
        strengths = np.array([_strengths(config, source) for source in sources])
        patterns = [sites.values(direction).tocoo() for direction in (None, *range(dimension))]
    owners, nodes = (np.concatenate([pattern.coords[axis] for pattern in patterns]) for axis in (0, 1))
    loads = np.concatenate([p.data[:, None] * strengths[p.coords[0], part] for part, p in enumerate(patterns)])

    moving = loads.any(axis=1) & (field.operator.inverse_mass[nodes] > 0)
    if len(held := np.setdiff1d(np.arange(len(sources)), owners[moving])):
        where = "the free surface of a fluid" if field.medium.fluid else "a rigid boundary"
        raise config.error(
            ("sources", int(sites.points[held[0]]), "position"), f"it lies on {where}, where it moves nothing"
        )
    nodes, places = np.unique(nodes[moving], return_inverse=True)
    rows = (places[:, None] * components + np.arange(components)).ravel()
    signals = np.repeat(columns[sites.points[owners[moving]]], components)
    entries = loads[moving].ravel() / field.length ** (dimension - 2), (rows, signals)
    return nodes, coo_array(entries, shape=(len(nodes) * components, columns.max() + 1)).tocsr()


def _strengths(config: Config, source: Source) -> Array:
    """[1 + dimension, component]: the force, and then the moment tensor's row for each direction."""
    axes, tensor = config.motion_axes, source.moment_tensor
    directions = "xyz" if config.dimension == 3 else "xz"
    rows = [[getattr(tensor, min(a, b) + max(a, b)) if tensor else 0.0 for b in axes] for a in directions]
    return np.array([source.force or [0.0] * len(axes), *rows])
