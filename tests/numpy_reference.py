"""The whole scheme on NumPy arrays in float64, from the pointwise laws and the mesh.

It takes a simulation's nodes, masses and sparse operators, and shares no kernel or program with the back ends.
"""

import numpy as np

from sem.mesh.basis import tensor_basis, tensor_weights
from sem.physics import pml_filters, weak_form
from sem.physics.step_coefficients import StepCoefficients
from sem.space import geometry
from sem.timestepping.cfl_limit import finer_coefficients


class Elements:
    """-K u on one grid. Fields are [slot, component, node]."""

    def __init__(self, grid, layer, step_coefficients):
        body, degree, cells = layer.body, grid.degree, np.flatnonzero(grid.has_cell)
        dimension, medium = body.mesh.dimension, grid.physics
        general = bool(medium.model.anisotropic[body.origins[cells]].any())
        self.grid, self.step_coefficients, self.nodes, self.law = (
            grid,
            step_coefficients,
            grid.nodes(cells),
            medium.law(general),
        )
        self.cells = cells
        self.moduli = medium.sample(body.origins[cells], general, body.picks(cells, degree)).moduli
        self.tangents = np.array(geometry.tangents(body.mesh, cells, degree)) / grid.length
        places = geometry.grid_points(dimension, degree)
        self.derivatives = np.array([tensor_basis(degree, places, axis) for axis in range(dimension)])
        self.weights, self.rates, self.states = tensor_weights(degree, dimension), [], {}
        if grid.operator.integrand.pml:
            self.shift = layer.pml.shift * grid.length
            self.rates = [
                layer.pml.damping(body, cells, np.full(len(cells), axis)) * grid.length for axis in range(dimension)
            ]

    def filtered(self, law, axis, values):
        (values,), self.states[law, axis] = law(
            [values], self.states.get((law, axis), [0]), self.rates[axis], self.shift, self.step_coefficients
        )
        return values

    def force(self, fields):
        read = fields[: 1 + self.grid.physics.memory.rank].reshape(-1, fields.shape[-1])
        slopes = self.grid.to_points(self.cells, read[:, None, self.nodes]) @ self.derivatives.swapaxes(1, 2)
        for axis in range(len(self.rates)):
            slopes[:, axis] = self.filtered(pml_filters.divide, axis, slopes[:, axis])
        fluxes = np.array(weak_form.flux(self.law, slopes, self.tangents, self.moduli, self.weights))
        for axis in range(len(self.rates)):
            across = np.arange(len(self.rates)) != axis
            fluxes[:, across] = self.filtered(pml_filters.multiply, axis, fluxes[:, across])
        local = self.grid.to_nodes(self.cells, -(fluxes @ self.derivatives).sum(axis=1))
        return np.array([np.bincount(self.nodes.ravel(), own.ravel(), fields.shape[-1]) for own in local])


class Reference:
    def __init__(self, simulation):
        self.simulation, self.problem = simulation, (problem := simulation.problem)
        self.level_coefficients = [StepCoefficients.stepping(simulation.time_axis.step / problem.length)]
        self.level_coefficients += [
            finer_coefficients(problem, factor) for factor in simulation.setup.time_step.factors
        ]
        self.elements = [
            [Elements(grid, problem.layer, step_coefficients) for grid in grids.values()]
            for grids, step_coefficients in zip(problem.grids, self.level_coefficients, strict=True)
        ]
        shapes = [(field.physics.components, field.node_count) for field in problem.fields]
        self.u = [
            np.zeros((1 + field.physics.memory.states, *shape))
            for field, shape in zip(problem.fields, shapes, strict=True)
        ]
        self.q, self.velocities = ([np.zeros(shape) for shape in shapes] for _ in range(2))
        self.filters = {}

    def traces(self):
        simulation, time_axis = self.simulation, self.simulation.time_axis
        samples = zip(*(self.step(amplitudes) for amplitudes in time_axis.drive(0, time_axis.steps)), strict=True)
        found = simulation.recorder().record([np.array(own) for own in samples])
        return {name: values[..., : time_axis.samples] for name, values in found.items()}

    def step(self, amplitudes):
        fields, step_coefficients, velocities, tension = self.problem.fields, self.level_coefficients[0], [], None
        coupling = next(iter(self.problem.couplings[0]), None)
        for index, (field, forcing) in enumerate(zip(fields, self.simulation.forcings, strict=True)):
            operator, fluid = field.operator, field.physics.is_potential
            u, old, inverse_mass = self.u[index], self.q[index], operator.inverse_mass
            force = self.elements[0][index].force(u) + coupled(coupling, index, self.u[-1][0], tension, old.shape)
            force[:, forcing.source_nodes] += (forcing.sources @ amplitudes).reshape(-1, len(old)).T
            force -= sponge(field, inverse_mass * old if fluid else self.velocities[index], step_coefficients)
            q = self.damped(index, forcing.damping, old, force)
            if fluid:
                _, q, u[1:] = advanced(operator, u, q, 0.0, step_coefficients)
                tension = inverse_mass * (q - old)
            self.q[index] = q
            velocities.append(inverse_mass * q)
        self.velocities, samples = self.smoothed(1, velocities), []
        for u, velocity, field, forcing in zip(self.u, self.velocities, fields, self.simulation.forcings, strict=True):
            operator = field.operator
            if not field.physics.is_potential:
                u[1:] = advanced(operator, u, velocity, step_coefficients.factor, step_coefficients)[2]
            u[0] += step_coefficients.factor * velocity
            shown = np.divide(velocity, operator.inverse_mass, out=0 * velocity, where=operator.inverse_mass > 0)
            probe = forcing.receivers
            read = np.array([probe.matrix @ slot.T for slot in (*u, shown)])
            samples.append(read[probe.slots, np.arange(len(probe.slots))])
        return samples

    def damped(self, index, damping, old, force):
        field, last = self.problem.fields[index], slice(old.shape[1] - damping.shape[2], None)
        if not field.operator.integrand.pml:
            q = old + force
            matrices = np.zeros((len(q), len(q), damping.shape[2]))
            rows, columns = np.tril_indices(len(q))
            matrices[rows, columns] = matrices[columns, rows] = damping[0]
            q[:, last] = np.einsum("ijn,jn->in", matrices, (q + old)[:, last]) - old[:, last]
            return q
        pml = self.problem.layer.pml
        poles = np.array([pml.stabiliser_pole] * (len(old) > 1) + [pml.shift] * field.mesh.dimension) * field.length
        for n, (gain, pole) in enumerate(zip(damping[:, 0], poles, strict=True)):
            states = self.filters.get((index, n), [0])
            (force[:, last],), self.filters[index, n] = pml_filters.divide(
                [force[:, last]], states, gain, pole, self.level_coefficients[0]
            )
        return old + force

    def smoothed(self, number, velocities):
        """By this level and the finer ones. The velocities are on the nodes of the level above."""
        if number == len(self.level_coefficients):
            return velocities
        grids, step_coefficients = self.problem.grids[number], self.level_coefficients[number]
        coupling = next(iter(self.problem.couplings[number]), None)
        above = list(self.problem.grids[number - 1])
        links = [(above.index(name), grid.operator.parent_nodes) for name, grid in grids.items()]
        first = self.smoothed(number + 1, [velocities[parent][:, nodes] for parent, nodes in links])
        changes, tension = [], None
        for index, (grid, motion) in enumerate(zip(grids.values(), first, strict=True)):
            force = self.elements[number][index].force(motion[None])
            force += coupled(coupling, index, first[-1], tension, motion.shape)
            force[:, grid.dashpots.nodes] -= step_coefficients.rate * dragged(grid.dashpots, motion)
            changes.append(tension := grid.operator.inverse_mass * force)
        results = [velocity.copy() for velocity in velocities]
        for (parent, nodes), motion, change in zip(links, first, self.smoothed(number + 1, changes), strict=True):
            results[parent][:, nodes[nodes >= 0]] = (motion + step_coefficients.factor * change)[:, nodes >= 0]
        return results


def advanced(operator, u, q, scale, step_coefficients):
    memory = operator.integrand.memory
    constants = operator.constants(step_coefficients)[operator.integrand.constants - memory.constant_count :]
    new, q, states = memory.advance(u[0], q, scale, list(u[1:]), operator.nodal[1:], constants)
    return new, q, np.reshape(states, u[1:].shape)


def coupled(coupling, index, solid, tension, shape):
    force = np.zeros(shape)
    if coupling and index:
        force[:, coupling.solid.indices] = coupling.normals * tension[0, coupling.fluid.indices]
    elif coupling:
        force[0, coupling.fluid.indices] = -(coupling.normals * solid[:, coupling.solid.indices]).sum(axis=0)
    return force


def dragged(dashpots, motion):
    return np.einsum("ijn,jn->in", dashpots.matrices, motion[:, dashpots.nodes]) if len(dashpots.nodes) else 0


def sponge(field, velocity, step_coefficients):
    """Each pass acts on what those before it have left of the velocity."""
    operator = field.operator
    lost, inverse_mass, rate = (
        0 * velocity,
        operator.inverse_mass.astype(float),
        step_coefficients.rate * step_coefficients.factor,
    )
    for lines in (lines for each in operator.sponge for lines in each):
        roots = inverse_mass[lines.nodes] ** -0.5
        left = (velocity - inverse_mass * lost)[:, lines.nodes]
        lost[:, lines.nodes] += rate * lines.speeds[:, None] * roots * ((roots * left) @ lines.matrix)
    lost[:, field.dashpots.nodes] += rate * dragged(field.dashpots, velocity - inverse_mass * lost)
    return lost
