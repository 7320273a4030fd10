"""The estimated error of one shot's traces, and the refusal of a mesh that is too coarse for them."""

from functools import cached_property

import numpy as np

from sem.accuracy.estimate import Emitters, ErrorEstimate
from sem.accuracy.mesh_columns import MeshColumns
from sem.accuracy.spectrum import maps_surface, recorded_spectrum, records_gradients
from sem.acquisition.listing import Listing
from sem.arrays import Array
from sem.errors import InputError
from sem.placement.forcing import Forcing
from sem.placement.points import Points, Receivers
from sem.text import percent, rough_percent

MAX_ERROR = 0.1
"""A run is refused if the typical receiver's error is over this, and over twice any tolerance."""
ON_A_SOURCE = 0.03
"""A receiver within this fraction of an element from a point source counts as on top of it."""
FOLLOWED, FOLLOWED_IN_A_SURVEY = 256, 24
"""The paths and traces of at most this many receivers are looked at. Each of the others takes the nearest one's."""
CROWDED = 4
"""This many point sources in one element are taken as parts of one spread source."""
STAND_INS = 24
"""A run without receivers is judged at this many points of the ground."""


class ShotError:
    """The arrays of errors are fractions, for the named receivers followed by the fibres' channels."""

    def __init__(
        self, listing: Listing, forcing: Forcing, receivers: Receivers, columns: MeshColumns, shots: int
    ) -> None:
        self._config = config = listing.config
        self._mesh = columns.model.mesh
        self.spectrum = recorded_spectrum([listing])
        self.names = list(receivers.names)
        positions = receivers.positions
        gradients = records_gradients(config, receivers.points.in_fluid[: len(positions)])
        if fibres := receivers.fibres:
            self.names += fibres.names
            positions = np.concatenate([positions, fibres.positions])
            gradients = np.pad(gradients, (0, len(fibres.names)))  # a gauge averages the strain
        if not self.names:
            positions = columns.spread_over_ground(STAND_INS)
            gradients = np.zeros(len(positions), bool)
        sources = _emitters(listing, forcing, bool(self.names) or maps_surface(config))
        cells = _first_cells(receivers.points)[: len(receivers.names)]
        followed = FOLLOWED if shots == 1 else FOLLOWED_IN_A_SURVEY
        self.estimate = ErrorEstimate(columns, self.spectrum, sources, positions, cells, gradients, followed)
        self.on_a_source = self.estimate.elements_from_source < ON_A_SOURCE
        """A mask of the receivers that no mesh can serve, since the field is singular where they stand."""
        self.limit = max(MAX_ERROR, 2 * (self._mesh.tolerance or 0))

    @cached_property
    def predicted(self) -> Array:
        return self.estimate.predicted(self.spectrum)

    def typical(self, errors: Array) -> float:
        """Return the median of the `errors`, over the receivers that a wave reaches and that a mesh can serve."""
        counted = self.estimate.reached & ~self.on_a_source
        return float(np.median(errors[counted])) if counted.any() else 0.0

    def is_refused(self, errors: Array) -> bool:
        return self.typical(errors) > self.limit and not self._config.solver.allow_unresolved

    def refusal(self) -> InputError | None:
        """Return the error to raise before the run, if the mesh is too coarse."""
        if not self.is_refused(self.predicted):
            return None
        return self._config.error(self.spectrum.signal.place(self._config), self.explain(self.predicted))

    def explain(self, errors: Array) -> str:
        """Return the cause and the remedies for `errors` that are over the limit."""
        asked = self._config.mesh
        typical = self.typical(errors)
        remedies = ["Lower mesh.tolerance" if asked.tolerance else "Refine it, as mesh.tolerance: 0.03 does"]
        if asked.extent:
            given = "points_per_wavelength" if asked.points_per_wavelength else "frequency" if asked.frequency else ""
            remedies = [f"Raise mesh.{given} or leave it out" if given else "Lower mesh.tolerance"]
        top = self.spectrum.top / (2 * np.pi)
        if self.typical(self.estimate.near_field) > typical / 2:
            cause = "the receivers lie within an element or two of a source"
        elif self._mesh.terrain_error > typical / 2:
            cause = "the terrain is rougher than its elements can follow"
            remedies = ["Smooth the terrain", "put a zone of mesh.refine along it"]
        elif self.typical(self.estimate.predicted(self.spectrum, smooth=True)) < self.typical(self.predicted) / 2:
            cause = "interfaces cut through its elements"
        else:
            cause = f"the recorded waves reach {top:.3g} Hz"
            scale = typical / max(self.typical(self.predicted), 1e-30)
            corners = top * 0.85 ** np.arange(1, 40)
            enough = (
                f
                for f in corners
                if scale * self.typical(self.estimate.predicted(self.spectrum.up_to(f))) < self.limit / 2
            )
            if corner := next(enough, None):
                remedies.append(f"filter, with low_pass: {corner:.2g} on the source or under output")
        return (
            f"{self._mesh.name} is too coarse, since {cause}: the typical receiver's error is estimated at "
            f"{rough_percent(typical)}, and the limit is {percent(self.limit)}. "
            f"{'; or '.join(remedies)}; or set solver.allow_unresolved: true."
        )


def _first_cells(points: Points) -> Array:
    """Return one cell that holds each point."""
    return np.asarray(points.location.cell[np.unique(points.location.point, return_index=True)[1]])


def _emitters(listing: Listing, forcing: Forcing, are_points: bool) -> Emitters:
    """Return the shot's sources. Unless they `are_points`, their near fields are left out of the estimate."""
    cells = np.concatenate(list(map(_first_cells, forcing.points)))
    solid = ~np.concatenate([points.in_fluid for points in forcing.points])
    given = listing.sources.points
    is_point = np.arange(len(solid)) < len(given)
    takes_gradient = solid.copy()
    takes_gradient[is_point] &= np.array([bool(source.moment_tensor) for source in given], bool)
    is_point &= np.bincount(cells)[cells] < CROWDED
    makes_shear = bool(solid.any())
    return Emitters(forcing.positions, cells, takes_gradient, is_point & are_points, makes_shear, listing.emitting)
