"""Checks on the physics that a user adds, and the values by which a resumed run knows it again."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import wraps

import numpy as np

from sem.arrays import Array
from sem.backends.tracing import pointwise_text
from sem.equations.physics import Physics
from sem.errors import InputError
from sem.physics.node_operation import NodeOperation, Nodes, Stage
from sem.physics.pointwise import Shapes
from sem.physics.step_coefficients import StepCoefficients


def checked_operations(physics: Physics, length: float, fields: Collection[str]) -> list[NodeOperation]:
    """Return the node operations of an equation, with NumPy arrays for their values. The run has these `fields`."""
    given = physics.node_operations(length)
    return [_checked(operation, f"{physics.name}{n}.", physics, fields) for n, operation in enumerate(given)]


def _checked(operation: NodeOperation, label: str, physics: Physics, fields: Collection[str]) -> NodeOperation:
    def require(condition: object, cause: str) -> None:
        if not condition:
            raise InputError(f"the node operation {operation.title} {cause}")

    require(isinstance(operation.stage, Stage), "needs a stage such as Stage.AFTER_ASSEMBLY")
    names = [*operation.nodes, *operation.parameters, *operation.states, "step", "from_rest"]
    require(len(set(names)) == len(names), f"uses one name for two things, among {', '.join(names)}")
    model = physics.model
    points = len(model.mesh.cells) * (model.degree + 1) ** model.mesh.dimension
    count = np.size(operation.first_nodes.indices)
    require(count, "has no nodes")
    nodes = {name: Nodes(field, np.asarray(indices)) for name, (field, indices) in operation.nodes.items()}
    for name, (field, indices) in nodes.items():
        require(field in fields, f"names the field {field!r}, and the run has {' and '.join(map(repr, fields))}")
        require(
            indices.shape == (count,) and indices.dtype.kind in "iu" and 0 <= indices.min() <= indices.max() < points,
            f"needs a flat list of {count:,} integers from 0 to {points - 1:,} as the nodes {name!r}",
        )
    parameters = {name: np.asarray(values, float) for name, values in operation.parameters.items()}
    for name, values in parameters.items():
        require(
            values.shape[-1:] == (count,) and np.isfinite(values).all(),
            f"needs a finite value of {name!r} for each of its {count:,} items, along the last axis",
        )
    # Kernels are cached by their function. A new one is traced again, and so sees the globals as they are now.
    function = wraps(operation.function)(lambda at: operation.function(at))
    return replace(operation, function=function, nodes=nodes, parameters=parameters, label=label)


def identify(physics: Physics, components: dict[str, int]) -> Iterator[Array]:
    """Yield the nodes, the parameters and the traced code of the nonlinear law and the node operations.

    `components` has the number of components of each field. Values are in float32, to be the same on any machine.
    """
    model = physics.model
    if law := physics.nonlinear_law:
        if not physics.nonlinear_cells.any():
            raise InputError(f"the nonlinear law of {type(physics).__name__} acts in none of the materials")
        for cells in model.batches(np.flatnonzero(physics.nonlinear_cells)):
            yield from (values.astype("f4") for values in model.gather(cells, physics.nonlinear_rule))
        tensor = physics.components, model.mesh.dimension
        moduli = physics.law(bool(model.anisotropic[physics.nonlinear_cells].any())).moduli
        given: Shapes = {"gradient": tensor, "moduli": (moduli,), **dict.fromkeys([*law.parameters, "time_step"], ())}
        yield _characters(pointwise_text(law.function, given, {"stress": tensor, **law.states}))
    for operation in checked_operations(physics, 1.0, components):
        yield from (nodes.indices for nodes in operation.nodes.values())
        yield from (values.astype("f4") for values in operation.parameters.values())
        constants = {name: values.shape[:-1] for name, values in operation.parameters.items()}
        constants |= dict.fromkeys(["from_rest", *(f"step.{name}" for name in StepCoefficients._fields)], ())
        changing = dict(operation.states)
        for name, (field, _) in operation.nodes.items():
            vector = (components[field],)
            constants[f"{name}.inverse_mass"] = ()
            changing |= {f"{name}.u": vector, f"{name}.q": vector, f"{name}.memory": (1, *vector)}
        yield _characters(operation.stage.name + pointwise_text(operation.function, constants, changing))


def _characters(text: str) -> Array:
    return np.frombuffer(text.encode(), np.uint8)
