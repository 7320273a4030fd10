"""The conversion of a back end's samples after each step into the traces of receivers and DAS channels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sem.arrays import Array
from sem.output.layout import QUANTITIES
from sem.physics.anisotropic import VOIGT
from sem.placement.observables import Reading, Scales, scaled
from sem.placement.points import Receivers
from sem.timestepping.time_axis import TimeAxis

ALONG_FIBRES = {"axial_strain": "displacement", "axial_strain_rate": "velocity"}


def quantities_recorded(quantities: Sequence[str], receivers: Receivers) -> list[str]:
    """Return the quantities in the record: those asked for, and the DAS quantities if there are fibres."""
    return [*quantities, *(ALONG_FIBRES if receivers.fibres else ())]


def quantities_read(recorded: Sequence[str]) -> list[str]:
    """Return the quantities that must be read from the field to make the `recorded` ones."""
    return list(dict.fromkeys(ALONG_FIBRES.get(name, name) for name in recorded))


class Recorder:
    """Rotates, filters and scales the samples of each chunk of steps into traces.

    The rotation matrices `rotations` [receiver, 3, 3] hold true east, north and up as their columns.
    """

    def __init__(
        self,
        reading: Reading,
        quantities: Sequence[str],
        scales: Scales,
        time_axis: TimeAxis,
        receivers: Receivers,
        rotations: Array | None,
        block: int,
    ) -> None:
        self._reading, self._scales, self._rotations = reading, scales, rotations
        self._count = len(receivers.names)
        self._fibres = receivers.fibres
        self._sources = {name: ALONG_FIBRES.get(name, name) for name in quantities}
        self._filters = {
            name: time_axis.filters(QUANTITIES[source].derivative, block) for name, source in self._sources.items()
        }
        self._previous: list[Array] = []

    def state(self) -> dict[str, Array]:
        """Return the filters' state, for a checkpoint."""
        return {
            f"filters/{name}/{index}/{key}": np.array(getattr(stage, f"_{key}"))
            for name, stages in self._filters.items()
            for index, stage in enumerate(stages)
            for key in stage.STATE
        }

    def resume(self, samples: Sequence[Array], state: dict[str, Array]) -> None:
        """Continue from a checkpoint's `state`. `samples` are each field's last ones, as [row, component]."""
        self._previous = [field_samples[None] for field_samples in samples]
        for name, stages in self._filters.items() if self._reading.ranks.is_root else ():
            for index, stage in enumerate(stages):
                for key in stage.STATE:
                    value = state[f"filters/{name}/{index}/{key}"]
                    setattr(stage, f"_{key}", value.copy() if value.ndim else value.item())

    def record(self, after: Sequence[Array]) -> dict[str, Array]:
        """Take each field's next samples [step, row, component], and return the part of the record that they complete.

        Each quantity is [receiver or channel, component, sample] in SI units. Only the root rank gets any.
        """
        previous = self._previous or [np.zeros_like(samples[:1]) for samples in after]
        before = [np.concatenate([last, samples[:-1]]) for last, samples in zip(previous, after, strict=True)]
        self._previous = [samples[-1:].copy() for samples in after]
        traces = {}
        readings = {name: self._reading.quantity(name, before, after) for name in sorted({*self._sources.values()})}
        for name, source in self._sources.items():
            if (read := readings[source]) is None:
                continue
            if self._fibres and name in ALONG_FIBRES:
                knots = read[:, self._count :].reshape(len(read), -1)
                values = (self._fibres.matrix @ knots.T).astype(knots.dtype)[:, None]
            else:
                values = np.moveaxis(self._turned(name, read[:, : self._count]), 0, -1)
            for stage in self._filters[name]:
                values = stage.push(values)
            # Scaling comes last, since small physical values would be slow to filter.
            traces[name] = scaled(values, self._scales.of(source))
        return traces

    def transposed(self, records: dict[str, Array], steps: int) -> list[Array]:
        """Apply the transpose of a whole run's `record`, and return each field's [step, block, site, component].

        Only the root rank has the `records`.
        """
        ranks, parts = self._reading.ranks, self._reading.parts
        totals: list[Any] = [0] * len(parts)
        for name in ranks.broadcast(list(records)):
            values = np.asarray(ranks.broadcast(self._unfiltered(name, records[name], steps) if records else None))
            for index, part in enumerate(parts):
                totals[index] += part.transposed(self._sources[name], values[:, part.sites.points])
        return totals

    def _unfiltered(self, name: str, values: Array, steps: int) -> Array:
        """Apply the transposed scaling, filters, and rotation or gauges, giving [step, point, component]."""
        values = values * self._scales.of(self._sources[name])
        for stage in reversed(self._filters[name]):
            values = stage.transposed(values)
        knots = len(self._fibres.knot_names) if self._fibres else 0
        if self._fibres and name in ALONG_FIBRES:
            spread = (self._fibres.matrix.T @ values[:, 0]).T.reshape(values.shape[-1], knots, -1)
            return np.pad(spread, ((0, steps - len(spread)), (self._count, 0), (0, 0)))
        units = np.eye(values.shape[1])[:, None].repeat(self._count, axis=1)
        rotated = (self._turned(name, units).swapaxes(0, 1) @ values).transpose(2, 0, 1)
        return np.pad(rotated, ((0, steps - len(rotated)), (0, knots), (0, 0)))

    def _turned(self, name: str, values: Array) -> Array:
        """Rotate `values` [step, receiver, component] from the mesh's axes to true east and north."""
        if self._rotations is None or name == "pressure":
            return values
        rotations = self._rotations.astype(values.dtype)
        if name == "strain":
            return (rotations.swapaxes(1, 2) @ values[..., VOIGT] @ rotations)[
                ..., [0, 1, 2, 1, 0, 0], [0, 1, 2, 2, 2, 1]
            ]
        rotated = values.copy()
        east, north = (values[..., 0], values[..., 1])
        for axis in 0, 1:
            rotated[..., axis] = east * rotations[:, 0, axis] + north * rotations[:, 1, axis]
        return rotated
