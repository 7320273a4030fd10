"""Read a result, finished or not."""

import copy
import io
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from difflib import get_close_matches
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import h5py
import numpy as np

from sem.arrays import Array
from sem.config.values import parse_date
from sem.errors import InputError
from sem.output.dates import EPOCH, OriginTime, chosen_origin
from sem.output.layout import (
    FIBRE_QUANTITIES,
    FORMAT_VERSION,
    GRADIENT,
    MEASURE_UNITS,
    MOTIONS,
    PROGRAM,
    QUANTITIES,
    snapshot_path,
)
from sem.output.opening import check_version, plain, plain_attributes, reading
from sem.output.orientation import AS_RECORDED, ROTATED, rotate, why_not_rotatable
from sem.output.seed import channel_codes, obspy_traces, require_obspy

if TYPE_CHECKING:
    from sem.config.schema import Config

Receivers = str | int | slice | Sequence[str | int] | Array

_FIRST_CHANNEL = "0001"
_UNFINISHED = {
    "running": "is still going, or was killed",
    "interrupted": "was interrupted",
    "failed": "failed",
}


class Energy(NamedTuple):
    """The kinetic and potential energy in the mesh, in J (J/m in 2-D), at each `time` in s."""

    time: Array
    kinetic: Array
    potential: Array


class PeakMotion(NamedTuple):
    """The peak ground displacement, velocity and acceleration (PGD, PGV and PGA) on the top surface."""

    position: Array
    """The positions of the surface's GLL points are [point, axis], in m."""
    cells: Array
    """The cells that join the points are [cell, corner], as indices into `position` in lattice order."""
    values: dict[str, Array]
    """Displacement, velocity and acceleration each have their peaks as [measure, point], in SI units.

    The measures are the magnitudes of the horizontal part, the vertical part and the whole vector.
    """


class Result:
    """A run's HDF5 file, as far as it was written when loaded. It is opened only while something is read."""

    def __init__(self, source: str | Path | io.BytesIO) -> None:
        self._source = source if isinstance(source, io.BytesIO) else Path(source).absolute()
        self.path = self._source if isinstance(self._source, Path) else None
        self.label = "the result in memory" if self.path is None else str(source)
        """Messages call the result by this label."""
        with self._open() as file:
            self.attributes = plain_attributes(file.attrs)
            self._check_format(file)
            self.status: str = self.attributes["status"]
            self.dimension: int = self.attributes["dimension"]
            # Files from before there were fluids and SH waves say nothing of either.
            self.polarization: str = self.attributes.get("polarization", "p-sv")
            self.crs: str | None = self.attributes.get("crs")
            """This is the map projection as WKT, if any. With one, the traces' x and y are true east and north."""
            self.origin_time = parse_date(self.attributes.get("origin_time", ""))
            self._read_sources(file["sources"])
            group = file["receivers"]
            self.dropped_receivers: list[str] = list(group["dropped"].asstr()[()]) if "dropped" in group else []
            self.dispersion_corrected = bool(group.attrs["dispersion_corrected"])
            times = group["time"][()]
            self.time: Array = times[: group["samples_written"][()]]
            self.planned_samples = len(times)
            # Differences of times carry rounding, which formats that store a rate would keep.
            spacing = np.ptp(times) / (len(times) - 1) if len(times) > 1 else self.attributes["time_step"]
            self.interval = float(f"{spacing:.12g}")
            self._rotated = False
            self._read_receivers(group)
            self.fibre: Result | None = None
            """This is a view of the same run whose receivers are the DAS channels, or None if it has no fibre."""
            if "fibre" in file:
                self.fibre = copy.copy(self)
                self.fibre._read_receivers(file["fibre"])

    def _read_sources(self, group: h5py.Group) -> None:
        self.source_positions: Array = group["position"][()]
        self.source_centre: Array = group["centre"][()] if "centre" in group else self.source_positions[0]
        """Distances and azimuths are measured from this point: the first source, or the centre of a finite fault."""
        self.has_centre = bool((self.source_centre != self.source_positions[0]).any())
        self.source_media = _media(group)
        self.source_longitude = _optional(group, "longitude")
        self.source_latitude = _optional(group, "latitude")

    def _read_receivers(self, group: h5py.Group) -> None:
        self._group: str = group.name
        self.noun = "channel" if "gauge_length" in group else "receiver"
        """Messages use this noun for one entry of `names`."""
        self.names: list[str] = list(group["name"].asstr()[()])
        self.positions: Array = group["position"][()]
        self.media = _media(group)
        self.longitude = _optional(group, "longitude")
        self.latitude = _optional(group, "latitude")
        self.back_azimuth = _optional(group, "back_azimuth")
        self.estimated_error = _optional(group, "estimated_error")
        """Each receiver's relative L2 error, as estimated. A result of release 0.1.0 has None."""
        self.distance = _optional(group, "distance")
        self.gauge_length = _optional(group, "gauge_length")
        self.quantities = [name for name in QUANTITIES if name in group]
        self._components = {name: plain(group[name].attrs["components"]) for name in self.quantities}

    def __repr__(self) -> str:
        fibre = f" and {len(self.fibre.names):,} fibre channels" if self.fibre else ""
        return (
            f"<Result {self.path or 'in memory'}: {self.status}, {self.dimension}-D, {', '.join(self.quantities)} at "
            f"{len(self.names):,} {self.noun}s{fibre}, {len(self.time):,} samples every {self.interval:g} s>"
        )

    @property
    def unfinished(self) -> str | None:
        """Return a sentence that says how the run is unfinished, or None if it is complete."""
        if self.status == "complete":
            return None
        cause = f" ({self.attributes['error']})" if self.status == "failed" and self.attributes.get("error") else ""
        return (
            f"{self.label} is unfinished: the run {_UNFINISHED.get(self.status, f'is {self.status}')}{cause}. "
            f"It holds {len(self.time):,} of {self.planned_samples:,} samples."
        )

    @cached_property
    def config(self) -> "Config":
        """Return the run's configuration. If this version refuses it, its text is still in `attributes["config"]`."""
        from sem.config.document import parse_document
        from sem.config.loading import load_config

        try:
            content, _ = parse_document(self.attributes["config"], lambda line, place, cause: InputError(cause))
            return load_config(content)
        except InputError as error:
            raise InputError(f"{self.label}: this version cannot read the run's configuration: {error}") from None

    @property
    def all_quantities(self) -> list[str]:
        """Return the quantities of the receivers, followed by those of the DAS channels."""
        return self.quantities + (self.fibre.quantities if self.fibre else [])

    @property
    def fibres(self) -> dict[str, slice]:
        """Return the slice of `fibre.names` that holds each fibre's channels, by the fibre's name."""
        names = self.fibre.names if self.fibre else self.names if self.noun == "channel" else []
        # Channel 10001 ends like a first one, but follows 10000.
        starts = [
            index
            for index, name in enumerate(names)
            if not index or (name.endswith(_FIRST_CHANNEL) and names[index - 1] != f"{name[:-1]}0")
        ]
        spans = pairwise([*starts, len(names)])
        return {names[start].removesuffix(_FIRST_CHANNEL): slice(start, stop) for start, stop in spans}

    def view(self, quantity: str | None = None, components: str | None = None) -> "Result":
        """Return a view of the receivers or of the DAS channels, whichever hold `quantity`.

        With `components` "rtz", the view's traces are rotated to radial, transverse and up.
        """
        on_fibre = quantity in FIBRE_QUANTITIES or (quantity is None and not self.names)
        holder = self.fibre if on_fibre and self.fibre else self
        if components not in (None, AS_RECORDED, ROTATED):
            raise InputError(f"components must be {AS_RECORDED} or {ROTATED}; found {components!r}")
        if components is None or (components == ROTATED) == holder._rotated:
            return holder
        reoriented = copy.copy(holder)
        reoriented._rotated = components == ROTATED
        return reoriented

    def components(self, quantity: str) -> list[str]:
        """Return the names of a quantity's components, in the order in which `traces` gives them."""
        holder = self.view(quantity)
        recorded = list(holder._components[holder._recorded(quantity)])
        if not holder._rotated:
            return recorded
        if self.dimension == 2:
            raise InputError(f"{self.label} is 2-D, and radial and transverse components need a 3-D run")
        if recorded != list(AS_RECORDED):
            raise InputError(f"{quantity} is not a vector, so it has no radial and transverse components")
        return list(ROTATED)

    def units(self, quantity: str) -> str:
        return QUANTITIES[self.view(quantity)._recorded(quantity)].units

    def indices(self, receivers: Receivers | None = None) -> Array:
        """Return the indices into `names` of receivers that are given by name or by index, by default of all."""
        count = len(self.names)
        if receivers is None or isinstance(receivers, slice):
            return np.arange(count)[receivers or slice(None)]
        chosen = [receivers] if isinstance(receivers, str | int | np.integer) else receivers
        return np.array([self._index(receiver) for receiver in chosen], np.int64)

    def traces(
        self, quantity: str | None = None, receivers: Receivers | None = None, components: str | None = None
    ) -> Array:
        """Return traces as [receiver, component, sample], in SI units.

        `receivers` selects and orders them by name or index, and is by default all. `quantity` is by default the first
        recorded. `components` "rtz" gives radial, transverse and up.
        """
        holder = self.view(quantity, components)
        quantity = quantity or holder.quantities[0]
        if holder.components(quantity) != list(ROTATED):
            return holder._read(quantity, receivers)
        bearings = holder.bearings(receivers)
        return rotate(holder._read(quantity, receivers), bearings)

    def bearings(self, receivers: Receivers | None = None) -> Array:
        """Return the receivers' back azimuths in degrees. Refuse a receiver that has none, as it cannot be rotated."""
        if self.back_azimuth is None:
            raise InputError(f"{self.label} holds no back azimuths, which radial and transverse need; run it again")
        rows = self.indices(receivers)
        bearings = self.back_azimuth[rows]
        if cause := why_not_rotatable([self.names[row] for row in rows], bearings):
            raise InputError(f"{self.label}: {cause}")
        return bearings

    def _read(self, quantity: str, receivers: Receivers | None) -> Array:
        with self._open() as file:
            dataset = file[self._group][quantity]

            def read(rows: slice) -> Array:
                values = dataset[rows, ..., : len(self.time)]
                return values if values.ndim == 3 else values[:, None]  # a scalar is stored without a component axis

            if receivers is None:
                return read(slice(None))
            wanted, order = np.unique(self.indices(receivers), return_inverse=True)
            if not len(wanted):
                return read(slice(0))
            # HDF5 reads a slice far faster than a list of rows.
            runs = np.split(wanted, np.flatnonzero(np.diff(wanted) > 1) + 1)
            return np.concatenate([read(slice(run[0], run[-1] + 1)) for run in runs])[order]

    @property
    def displacement(self) -> Array:
        return self.traces("displacement")

    @property
    def velocity(self) -> Array:
        return self.traces("velocity")

    @property
    def acceleration(self) -> Array:
        return self.traces("acceleration")

    @property
    def pressure(self) -> Array:
        return self.traces("pressure")

    @property
    def time_levels(self) -> Array:
        """Return each element's level in local time stepping. Level k is evaluated 2 ** k times in each coarse step."""
        with self._open() as file:
            return file["time_levels"][()] if "time_levels" in file else np.zeros(self.attributes["elements"], np.int8)

    @property
    def energy(self) -> Energy | None:
        """Return the energy in the mesh against time, or None if it was not recorded."""
        with self._open() as file:
            if "energy" not in file:
                return None
            series = [file["energy"][name][()] for name in Energy._fields]
        written = np.flatnonzero(~np.isnan(series[-1])).max(initial=-1) + 1
        return Energy(*(values[:written] for values in series))

    @property
    def peak_motion(self) -> PeakMotion | None:
        """Return PGD, PGV and PGA, or None unless they were asked for and the run reached its end."""
        with self._open() as file:
            if "peak_motion" not in file:
                return None
            group = file["peak_motion"]
            values = {name: group[name][()] for name in MOTIONS}
            if any(np.isnan(peaks).all() for peaks in values.values()):
                return None
            return PeakMotion(group["position"][()], group["cells"][()], values)

    @property
    def snapshots(self) -> dict[str, Path]:
        """Return the path of each series of snapshots, by its name. These VTKHDF files lie beside the result."""
        return {name: snapshot_path(self.path, name) for name in self.attributes["snapshots"]} if self.path else {}

    @property
    def measures(self) -> dict[str, Array]:
        """Return those of `longitude`, `latitude`, `back_azimuth`, `distance` and `gauge_length` that are stored."""
        return {name: values for name in MEASURE_UNITS if (values := getattr(self, name)) is not None}

    def exported_view(
        self, quantity: str | None, components: str | None, tell: Callable[[str], None]
    ) -> tuple["Result", str]:
        """Return the `view` that an export reads, and its quantity. Refuse a view that has no traces.

        `tell` is given a note if the run is unfinished.
        """
        view = self.view(quantity, components)
        quantity = quantity or view.quantities[0]
        if view.components(quantity) == list(ROTATED):  # this also refuses a quantity that was not recorded
            view.bearings()  # and this any receiver above the source, before the work
        if not view.names:
            raise InputError(f"{self.label}: the run has no receivers, so there are no traces to export")
        if not len(self.time):
            raise InputError(f"{self.unfinished} There is nothing to export.")
        if self.unfinished:
            tell(f"{self.unfinished} Those are exported.")
        return view, quantity

    def to_obspy(
        self, quantity: str | None = None, components: str | None = None, origin_time: OriginTime = None
    ) -> Any:
        """Return the traces as an ObsPy `Stream`, receiver by receiver. `stats.sem` holds what SEED codes cannot.

        `origin_time` replaces the result's date of time zero.
        """
        obspy = require_obspy("to_obspy")
        view, quantity = self.exported_view(quantity, components, warn)
        origin = obspy.UTCDateTime(chosen_origin(origin_time, self.origin_time) or EPOCH)
        shared = {"quantity": quantity, "units": view.units(quantity), "origin_time": origin}
        shared["source_positions"] = self.source_positions
        measures = view.measures
        names = view.components(quantity)
        channels = channel_codes(quantity, names, self.interval)
        receivers = obspy_traces(view.names, channels, view.traces(quantity), origin + self.time[0], self.interval)
        all_traces = []
        for index, traces in enumerate(receivers):
            receiver = {"name": view.names[index], "position": view.positions[index].copy(), **shared}
            receiver.update({name: float(values[index]) for name, values in measures.items()})
            for component, trace in zip(names, traces, strict=True):
                trace.stats.sem = {"component": component, **receiver}
                if "back_azimuth" in measures:
                    trace.stats.back_azimuth = receiver["back_azimuth"]  # where `Stream.rotate` looks
            all_traces += traces
        return obspy.Stream(all_traces)

    def _recorded(self, quantity: str) -> str:
        """Return `quantity`, or raise an `InputError` if this view does not hold it."""
        if quantity not in self.quantities:
            available = ", ".join(self.all_quantities)
            if self.noun == "channel":
                raise InputError(f"the fibre of {self.label} holds no {quantity}, only {available}")
            remedy = "only a fibre records it" if quantity in FIBRE_QUANTITIES else "output.quantities chooses them"
            raise InputError(f"{self.label} holds no {quantity}, only {available}; {remedy}")
        return quantity

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    def _index(self, receiver: object) -> int:
        count = len(self.names)
        if isinstance(receiver, str):
            if receiver not in self._places:
                hint = "".join(f"; did you mean {match!r}?" for match in get_close_matches(receiver, self.names, 1))
                if self.fibre and receiver in self.fibre.names:
                    hint = f"; that is a fibre's channel, so ask for {' or '.join(FIBRE_QUANTITIES)}"
                raise InputError(f"{self.label} has no {self.noun} {str(receiver)!r}{hint}")
            return self._places[receiver]
        if isinstance(receiver, bool) or not isinstance(receiver, int | np.integer):
            raise InputError(f"a receiver is given by its name or its index; found {receiver!r}")
        if not -count <= receiver < count:
            raise InputError(f"{self.label} has {count:,} {self.noun}s, so none at index {receiver}")
        return int(receiver) % count

    def _check_format(self, file: h5py.File) -> None:
        if "VTKHDF" in file:
            raise InputError(f"{self.label}: this is a series of snapshots, not a result; give the result beside it")
        if self.attributes.get("program") != PROGRAM:
            raise InputError(f"{self.label}: this HDF5 file is not a result of sem; another program wrote it")
        if self.attributes.get("content") == GRADIENT:
            raise InputError(f"{self.label}: this is a gradient, which holds no traces; give the result of a run")
        check_version(self.label, self.attributes, FORMAT_VERSION)

    def _open(self) -> AbstractContextManager[h5py.File]:
        return reading(self._source, self.label)


def require_two_samples(result: Result, consequence: str) -> None:
    """Refuse a result that has fewer than two samples, with a message that ends in the sentence `consequence`."""
    if len(result.time) < 2:
        cause = result.unfinished or f"{result.label} holds one sample."
        raise InputError(f"{cause} {consequence}")


def warn(note: str) -> None:
    warnings.warn(note, stacklevel=3)


def _optional(group: h5py.Group, name: str) -> Array | None:
    return group[name][()] if name in group else None


def _media(group: h5py.Group) -> list[str]:
    return list(group["medium"].asstr()[()]) if "medium" in group else ["solid"] * len(group["position"])
