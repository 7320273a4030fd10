"""Sources as one sparse matrix from signals to nodal forces."""

import numpy as np
from scipy.sparse import coo_array, csr_array

from sem.arrays import Array
from sem.config.schema import Config, Source
from sem.solver.problem import Problem
from sem.space.location import Location


def source_matrix(config: Config, problem: Problem, location: Location, columns: Array) -> tuple[Array, csr_array]:
    """The nodes that sources act on, and [node among those * dimension + component, signal] in newtons.

    A force F loads each node with F φ, and a moment tensor M with M · ∇φ.
    """
    count, dimension = len(config.sources), config.dimension
    strengths = np.array([_strengths(source, dimension) for source in config.sources])
    patterns = [
        matrix.tocoo() for matrix in (problem.interpolation(location, count), *problem.gradient(location, count))
    ]
    sources, nodes = (np.concatenate([pattern.coords[axis] for pattern in patterns]) for axis in (0, 1))
    loads = np.concatenate([p.data[:, None] * strengths[p.coords[0], part] for part, p in enumerate(patterns)])

    moving = loads.any(axis=1) & (problem.operator.inverse_mass[nodes] > 0)
    if len(held := np.setdiff1d(np.arange(count), sources[moving])):
        raise config.error(("sources", int(held[0]), "position"), "it lies on a rigid boundary, where it moves nothing")
    nodes, places = np.unique(nodes[moving], return_inverse=True)
    rows = (places[:, None] * dimension + np.arange(dimension)).ravel()
    entries = loads[moving].ravel(), (rows, np.repeat(columns[sources[moving]], dimension))
    return nodes, coo_array(entries, shape=(len(nodes) * dimension, columns.max() + 1)).tocsr()


def _strengths(source: Source, dimension: int) -> Array:
    """[1 + dimension, component]: the force, and then the rows of the moment tensor."""
    axes, tensor = "xyz" if dimension == 3 else "xz", source.moment_tensor
    rows = [[getattr(tensor, min(a, b) + max(a, b)) if tensor else 0.0 for b in axes] for a in axes]
    return np.array([source.force or [0.0] * dimension, *rows])
