"""The laws of the absorbing layers. They wrap any constitutive law, once for each reference axis that leads outwards.

`before` sees the slopes along that axis, and `after` the fluxes. Each has its own states at every grid point, and
`before` hands `after` whatever it needs.
"""

from dataclasses import dataclass

from sem.physics.tempo import Tempo
from sem.physics.tensors import Matrix, Number, Vector


def stretch(value: Number, state: Number, gain: Number, pole: Number, half_step: Number) -> tuple[Number, Number]:
    """(1 + gain / (pole + iω)) value by the trapezoidal rule, and the change of the filter's state."""
    half_change = (value - pole * state) * (half_step / (1 + half_step * pole))
    return value + gain * (state + half_change), half_change + half_change


@dataclass(frozen=True)
class Matched:
    """A PML: lengths along the axis are s = 1 + damping / (shift + iω) times longer.

    So slopes along it are divided by s, and fluxes across it and the mass are multiplied. The profile is the damping,
    and the one constant is the shift.
    """

    def profiles(self, components: int) -> int:
        return 1

    def states(self, inputs: int, components: int, dimension: int) -> tuple[int, int]:
        return inputs, components * (dimension - 1)

    def before(
        self, slopes: Vector, profile: Vector, states: Vector, tempo: Tempo, shift: Number
    ) -> tuple[Vector, Vector, Vector]:
        return *self._filter(slopes, states, -profile[0], shift + profile[0], tempo), profile

    def after(
        self, axis: int, fluxes: Matrix, carried: Vector, states: Vector, tempo: Tempo, shift: Number
    ) -> tuple[Matrix, Vector]:
        across = [flux for row in fluxes for other, flux in enumerate(row) if other != axis]
        stretched, states = self._filter(across, states, carried[0], shift, tempo)
        taken = iter(stretched)
        return [[flux if other == axis else next(taken) for other, flux in enumerate(row)] for row in fluxes], states

    def _filter(
        self, values: Vector, states: Vector, gain: Number, pole: Number, tempo: Tempo
    ) -> tuple[Vector, Vector]:
        pairs = [stretch(*pair, gain, pole, tempo.half_step) for pair in zip(values, states, strict=True)]
        return [value for value, _ in pairs], [
            old + tempo.keep * pair[1] for old, pair in zip(states, pairs, strict=True)
        ]


@dataclass(frozen=True)
class Viscous:
    """Friction on the slopes along the axis alone. It can only take energy away, in any medium.

    The profile is each component's viscosity, weighted for quadrature, and the states are the last slopes.
    """

    def profiles(self, components: int) -> int:
        return components

    def states(self, inputs: int, components: int, dimension: int) -> tuple[int, int]:
        return components, 0

    def before(
        self, slopes: Vector, profile: Vector, states: Vector, tempo: Tempo, shift: Number
    ) -> tuple[Vector, Vector, Vector]:
        changes = [slope - old for slope, old in zip(slopes, states, strict=False)]
        friction = [viscosity * tempo.rate * change for viscosity, change in zip(profile, changes, strict=True)]
        return slopes, [old + tempo.keep * change for old, change in zip(states, changes, strict=True)], friction

    def after(
        self, axis: int, fluxes: Matrix, carried: Vector, states: Vector, tempo: Tempo, shift: Number
    ) -> tuple[Matrix, Vector]:
        pairs = zip(fluxes, carried, strict=True)
        return [[flux + extra if other == axis else flux for other, flux in enumerate(row)] for row, extra in pairs], []


LayerLaw = Matched | Viscous
