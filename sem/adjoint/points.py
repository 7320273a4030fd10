"""The derivatives that arise at sources and receivers.

They are those with respect to the sources' own parameters, and to the model where a source or a receiver reads it.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from sem.acquisition.signals import Signal
from sem.adjoint.accumulator import ModelDerivatives, differentiate
from sem.arrays import Array
from sem.backends.field import DeviceField
from sem.backends.interface import Pending
from sem.backends.tapes import MOMENTUM, Tapes
from sem.config.schema import MomentTensor
from sem.discretization.interpolation import Sites
from sem.equations.elastic import Elastic
from sem.monitors.monitor import Later
from sem.physics.tensors import cofactors, dot
from sem.placement.forcing import added_volume, rotate
from sem.placement.observables import FieldReading
from sem.runtime.simulation import Simulation
from sem.space import geometry

SHIFT, DELAY = 1e-5, 1e-3
"""The steps of the central differences: for position in reference coordinates, and for delay in time steps."""


class _Listener:
    """Sums the products of some time series with a taped field, at all GLL points of the cells that hold some sites."""

    def __init__(self, sites: Sites, state: DeviceField, frame: int, series: Callable[[slice], Array]) -> None:
        """`series` takes a slice of adjoint steps, and returns [adjoint step, series, hit, component or 1]."""
        self.sites = sites
        self._series = series
        cell_nodes = sites.field.nodes(sites.cell)
        nodes, places = np.unique(cell_nodes, return_inverse=True)
        self._read = state.tape_reader(frame, nodes)
        self._places = places.reshape(cell_nodes.shape)
        self._weights = (sites.field.operator.inverse_mass[cell_nodes] > 0) * sites.fractions[:, None]
        self._sums = np.zeros(())

    def listen(self, steps: slice, frames: tuple[int, int], order: int) -> Later:
        """Start reading the tape's `frames`, and return the work that sums them. An `order` of -1 reverses them."""
        return partial(self._add, steps, self._read(*frames), order)

    def _add(self, steps: slice, pending: Pending, order: int) -> None:
        values = pending()[::order].transpose(1, 2, 0)[self._places].astype(float)
        self._sums = self._sums + values.swapaxes(1, 2) @ self._series(steps).transpose(2, 3, 0, 1)

    @property
    def sums(self) -> Array:
        """The sums, [series, hit, GLL point, component], times each hit's fraction of its site.

        They are zero at fixed nodes and at those that other ranks own.
        """
        sums = self.sites.field.to_points(self.sites.cell, self._sums.transpose(3, 1, 0, 2) * self._weights)
        return np.moveaxis(sums, 1, 3)


class SourceListener(_Listener):
    """Correlates the adjoint field with each source's time function, and with its derivative for the delay."""

    def __init__(self, simulation: Simulation, sites: Sites, state: DeviceField, tapes: Tapes) -> None:
        self._simulation = simulation
        forcing = simulation.forcing
        time_axis = simulation.time_axis
        used, columns = np.unique(forcing.columns[sites.points[sites.site]], return_inverse=True)
        now, later, sooner = (
            time_axis.injected([_delayed(forcing.signals[column], sign * DELAY * time_axis.step) for column in used])
            for sign in (0, 1, -1)
        )
        series = np.pad(
            np.stack([now, (later - sooner) / (2 * DELAY * time_axis.step)], axis=1), ((0, 1), (0, 0), (0, 0))
        )
        if fluid := sites.field.physics.is_potential:  # the difference that makes its increments an acceleration
            series = -np.diff(series, axis=0, prepend=0) / simulation.scales.factor
        frame = tapes.frame(0, sites.field.physics.name, MOMENTUM if fluid else 0)
        super().__init__(sites, state, frame, lambda steps: series[::-1][steps][..., columns, None])

    def finish(self, scale: float, found: dict[str, Array], totals: ModelDerivatives) -> None:
        """Add the derivatives for the sources' parameters to `found`, and those for the model to `totals`.

        The true adjoint field is the run's field times `scale`.
        """
        sites = self.sites
        simulation = self._simulation
        forcing = self._simulation.forcing
        field = sites.field
        dimension = simulation.config.dimension
        sources = sites.points[sites.site]
        plain, delayed = self.sums * (scale / simulation.scales.metres / field.length ** (dimension - 2))
        add = partial(_add_by_source, found, sources)

        def work(sums: Array, moved: Array) -> Array:
            """Return the work of the sources on the adjoint field, [hit], with each `moved` by a vector in metres."""
            shifted = replace(sites, reference=sites.reference + np.einsum("hda,hd->ha", inverses, moved))
            if field.physics.is_potential:
                return forcing.volumes(shifted, shifted.speeds()) * _by_volume(shifted, sums)
            strengths = rotate(forcing.strengths(shifted)[shifted.site], forcing.rotations(positions + moved))
            return (strengths * _by_strength(shifted, sums)).sum(axis=(1, 2))

        inverses = np.linalg.inv(geometry.tangents_at(field.mesh, sites.cell, sites.reference))
        positions = forcing.positions[sources]
        lengths = SHIFT / np.abs(inverses).max(axis=(1, 2))[:, None]
        slopes = [work(plain, lengths * axis) - work(plain, -lengths * axis) for axis in np.eye(dimension)]
        add("position", np.transpose(slopes) / (2 * lengths))
        add("delay", work(delayed, 0 * positions))
        if field.physics.is_potential:
            self._add_volumes(_by_volume(sites, plain), add, totals)
            return
        rotations = forcing.rotations(positions)
        by_strength = rotate(_by_strength(sites, plain), None if rotations is None else rotations.swapaxes(1, 2))
        add("force", by_strength[:, 0])
        add("moment_tensor", np.einsum("hdc,ndc->hn", by_strength[:, 1:], _tensor_units(simulation)))

    def _add_volumes(self, by_volume: Array, add: Callable[[str, Array], None], totals: ModelDerivatives) -> None:
        """Add the derivatives of sources in a fluid, from those with respect to their injected volumes.

        A fluid uses the mean of a moment tensor's diagonal. The volume also depends on the local speed and density.
        """
        sites = self.sites
        forcing = self._simulation.forcing
        units = _tensor_units(self._simulation)
        speeds = sites.speeds()
        diagonal = np.trace(units, axis1=1, axis2=2) / units.shape[1]
        add("pressure", by_volume * added_volume(0, 1, speeds))
        add("moment_tensor", np.outer(by_volume * added_volume(1, 0, speeds), diagonal))
        totals.add_at_hits(sites, lambda perturbed: by_volume * forcing.volumes(sites, perturbed))


def blank_sources(simulation: Simulation) -> dict[str, Array]:
    """Return zeros for the derivatives with respect to each parameter of the point sources, [source, ...]."""
    count = len(simulation.forcing.sources.points)
    config = simulation.config
    shapes = {"position": [config.dimension], "delay": [], "force": [len(config.motion_axes)], "pressure": []}
    return {name: np.zeros((count, *shape)) for name, shape in (shapes | {"moment_tensor": [6]}).items()}


def set_undefined_to_nan(simulation: Simulation, found: dict[str, Array]) -> None:
    """Set to NaN the derivatives for parameters that a source cannot have, such as a force in a fluid."""
    forcing = simulation.forcing
    pressure = np.array([bool(source.pressure) for source in forcing.sources.points], bool)
    found["force"][forcing.points[0].in_fluid] = np.nan
    found["pressure"][~pressure] = np.nan
    found["moment_tensor"][pressure] = np.nan


class ReceiverListener(_Listener):
    """Correlates the forward field with the adjoint sources of those readings whose weights depend on the model.

    They are a solid's pressure, which depends on the moduli, and a fluid's motion, which depends on the density.
    """

    def __init__(self, part: FieldReading, state: DeviceField, tapes: Tapes, series: Array) -> None:
        frame = tapes.frame(0, part.sites.field.physics.name, 0)
        chosen = [n for n, block in enumerate(part.blocks) if block.axis is not None]
        self._blocks = [part.blocks[n] for n in chosen]
        super().__init__(part.sites, state, frame, lambda steps: series[steps, chosen][:, :, part.sites.site])

    def finish(self, totals: ModelDerivatives) -> None:
        sites = self.sites
        every = slice(None)
        physics = self.sites.field.physics
        pairs = list(zip(self._blocks, self.sums, strict=True))
        if isinstance(physics, Elastic):
            slopes = [
                block.unit * (sites.weights(every, direction) * sums[..., block.axis]).sum(axis=1, keepdims=True)
                for block, sums in pairs
                for direction in range(sites.field.mesh.dimension)
            ]
            weights = sites.weights(every, None)
            totals.add(
                differentiate(physics, sites.cell, physics.mean_stress_rule), [slope * weights for slope in slopes]
            )
            return
        tangents = geometry.tangents(sites.field.mesh, sites.cell, sites.field.degree)
        normals = np.array(cofactors(tangents))
        by_volume = sum(
            block.unit
            * sites.weights(every, block.direction)
            * dot(normals[:, block.axis], sites.reference_derivatives(sums[..., 0]))
            for block, sums in pairs
        )
        inverse_density = differentiate(physics, sites.cell, lambda local: [1 / local.speeds[2]])
        totals.add(inverse_density, [by_volume / dot(tangents[0], normals[0])])


def _delayed(signal: Signal, delay: float) -> Signal:
    return replace(signal, function=replace(signal.function, delay=signal.function.delay + delay))


def _add_by_source(found: dict[str, Array], sources: Array, name: str, values: Array) -> None:
    np.add.at(found[name], sources, values)


def _by_strength(sites: Sites, sums: Array) -> Array:
    """Return the derivatives for the sources' strengths, [hit, 1 + dimension, component], as in `Forcing.strengths`."""
    weights = [sites.weights(slice(None), direction) for direction in (None, *range(sites.field.mesh.dimension))]
    return np.stack(weights, axis=1) @ sums


def _by_volume(sites: Sites, sums: Array) -> Array:
    """Return the derivative with respect to the volume that a source in a fluid injects, [hit]."""
    return -(sites.weights(slice(None), None) * sums[..., 0]).sum(axis=1) / sites.field.length


def _tensor_units(simulation: Simulation) -> Array:
    """Return the tensor for a unit of each key of a moment tensor, [key, direction, component]."""
    directions = "xyz" if simulation.config.dimension == 3 else "xz"
    axes = simulation.config.motion_axes
    return np.array(
        [[[key in (a + b, b + a) for b in axes] for a in directions] for key in MomentTensor.model_fields], float
    )
