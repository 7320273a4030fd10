"""How long an element's edge may be, if the traces are to meet a tolerance."""

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from sem.accuracy import formulas
from sem.accuracy.guided_waves import Columns, guided_speeds
from sem.accuracy.spectrum import recorded_spectrum, records_gradients
from sem.accuracy.wavelength import points_per_wavelength
from sem.acquisition.listing import Listing
from sem.arrays import Array
from sem.config.meshing import DEFAULT_TOLERANCE
from sem.config.schema import Config
from sem.physics.tensors import Number

AIM = 0.6
"""The mesher aims at this fraction of the tolerance, since the formulas scatter."""
TRAVELLING = 0.9
"""A wave is taken to travel for this fraction of the record."""
CROSSINGS = 1.1
"""It has left through the absorbing sides after it has gone this many times the mesh's diagonal."""
MAX_BEYOND = 0.01
"""If more than this fraction of the energy lies above twice `mesh.frequency`, that frequency alone sizes the mesh."""
WITHOUT_AVERAGING = 1 / 3
"""An element that a jump cuts through must be smaller by this factor if it has no effective medium."""


class Target:
    """The accuracy that is asked of a mesh. `diagonal` is the distance across the mesh, in m."""

    def __init__(self, config: Config, listings: Sequence[Listing], diagonal: float) -> None:
        self.config = config
        self.listings = listings
        self.tolerance = config.mesh.tolerance or DEFAULT_TOLERANCE
        self.spectrum = recorded_spectrum(listings)
        self.is_attainable = True
        """Whether the band that `mesh.frequency` allows holds the recorded waves."""
        if frequency := config.mesh.frequency:
            self.is_attainable = self.spectrum.energy_above(2 * frequency) <= MAX_BEYOND
            self.spectrum = self.spectrum.up_to(2 * frequency if self.is_attainable else frequency)
        start = min(listing.emitting[0] for listing in listings)
        self._duration = max(TRAVELLING * (config.time.end - start), 2 * np.pi / self.spectrum.top)
        is_open = {"absorbing", "stacey"}.issuperset(v for name, v in config.boundaries.items() if name != "top")
        self._distance = CROSSINGS * diagonal if is_open else np.inf
        self.has_moments = any(max(listing.derivatives) > 0 for listing in listings)
        self._limits = cache(self._find_limits)

    def sizes(self, columns: Columns, degree: int) -> Array:
        """Return the longest edge in m that each [column, interval] allows."""
        speeds = guided_speeds(self.config, columns, self.spectrum.top, degree)
        if lowest := self.config.mesh.lowest_speed:
            speeds *= np.minimum(1, lowest / columns.slowest)
        return np.asarray(speeds * self.edge_times(degree, speeds, columns))

    def edge_times(self, degree: int, speeds: Array, columns: Columns) -> Array:
        """Return the longest time in s that a wave of these `speeds` may take along an edge.

        With x for that time to the power 2p, the squared error is (a x)² on the way, and b x at the two ends.
        """
        frequency = self.config.mesh.frequency
        longest = degree / (points_per_wavelength(degree) * frequency) if frequency else np.inf
        if not self.is_attainable:
            return np.full(speeds.shape, longest)
        per_second, at_ends = self._limits(degree)
        durations = np.minimum(self._duration, self._distance / speeds)
        lags = durations * np.interp(durations * columns.loss, self._t_stars, per_second)
        a = formulas.dispersion(degree) * formulas.elastic_factor(columns.ratio) * lags
        ends = self.has_moments & ~columns.fluid, records_gradients(self.config, columns.fluid)
        b = sum(formulas.end_error(degree, columns.ratio, gradient) ** 2 for gradient in ends) / at_ends**2
        return np.asarray(np.minimum((2 / (b + np.sqrt(b**2 + 4 * a**2))) ** (0.5 / degree), longest))

    def across_jump(self, degree: int, contrast: Array, slower: Array) -> Array:
        """Return the longest edge in m across a jump, given its logarithm and the speed on its slow side."""
        radians = self.spectrum.typical * np.minimum(self._duration, self._distance / slower)
        allowed = AIM * self.tolerance / radians
        kh = (allowed / formulas.averaging_error(degree, 1, contrast + 1e-9)) ** (1 / formulas.AVERAGING_POWER)
        if self.config.mesh.effective_medium is False:
            kh *= WITHOUT_AVERAGING
        return np.asarray(np.where(self.is_attainable, kh * slower / self.spectrum.typical, np.inf))

    def around_thin_layer(self, degree: int, prominence: Number, coverage: float = 1.0) -> Array:
        """Return the longest edge in m across a thin layer, which has this `coverage` of the mesh's area."""
        prominence = np.maximum(prominence, 1e-30)
        per_metre = formulas.thin_layer_error(
            degree, self.spectrum.for_squares, prominence, 1, coverage * self._duration
        )
        return np.asarray(np.where(self.is_attainable, AIM * self.tolerance / per_metre, np.inf))

    @cached_property
    def _t_stars(self) -> Array:
        return np.append(0, np.geomspace(0.02, 10, 24)) / self.spectrum.typical

    def _find_limits(self, degree: int) -> tuple[Array, float]:
        """Return the inverse of the allowed `lag` for each of `_t_stars`, and the allowed `at_ends`.

        Both are as in `Spectrum.error`. With attenuation, a wave that has gone only part of the way may err the most.
        """
        t_stars = np.append(self._t_stars, 0)
        is_lag = np.arange(len(t_stars)) < len(self._t_stars)
        scales = self.spectrum.top ** np.where(is_lag, 2 * degree + 1.0, degree)
        low, high = np.full((2, len(t_stars)), [[-40.0], [40.0]])
        for _ in range(14):
            middle = (low + high) / 2
            trial = np.exp(middle) / scales
            too_large = self.spectrum.error(degree, trial * is_lag, trial * ~is_lag, t_stars) > AIM * self.tolerance
            low, high = np.where(too_large, low, middle), np.where(too_large, middle, high)
        allowed = np.exp(low) / scales
        per_second = 1 / allowed[:-1]
        per_second[1:] = np.maximum.accumulate((self._t_stars * per_second)[1:]) / self._t_stars[1:]
        return per_second, float(allowed[-1])
