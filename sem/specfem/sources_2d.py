"""SPECFEM2D's SOURCE file."""

import math
from typing import Any

import numpy as np

from sem.arrays import Array
from sem.errors import InputError
from sem.io.acquisition.lists import SIGMA_PER_HALF_DURATION
from sem.specfem import pulses
from sem.specfem.case import SpecfemCase
from sem.specfem.materials import lossy_fluid_modulus
from sem.specfem.model import SpecfemMaterial, SpecfemModel
from sem.specfem.parameters import Parameters
from sem.specfem.points import SpecfemPoints, settle_sources
from sem.specfem.sources import SpecfemSources, moment_tensor, monopole
from sem.specfem.text import InputLine, InputLines, pairs
from sem.specfem.time_axis import Steps

FIELDS = (
    "source_surf xs zs source_type time_function_type name_of_source_file burst_band_width f0 tshift anglesource "
    "Mxx Mzz Mxz factor vx vz"
)
Block = dict[str, InputLine]


def read_sources_2d(case: SpecfemCase, model: SpecfemModel, steps: Steps) -> SpecfemSources:
    blocks = _blocks(case)
    positions = np.array([[block["xs"].real(), block["zs"].real()] for block in blocks])
    for position, block in zip(positions, blocks, strict=True):
        if block["source_surf"].flag():
            position[1:] = model.top_at(position[:1], block["source_surf"])
    on_surface = np.array([block["source_surf"].flag() for block in blocks])
    points = settle_sources(case, model, positions, lambda index, cause: blocks[index]["xs"].error(cause), on_surface)

    kinds = np.array([block["time_function_type"].whole(0, 1, 11) for block in blocks])
    frequencies = np.array([_frequency(case, block, kind, steps) for block, kind in zip(blocks, kinds, strict=True)])
    start, delays = _timing(case, kinds, frequencies, np.array([block["tshift"].real() for block in blocks]))
    reference_frequency = None if kinds[0] in (4, 5) else frequencies[0]
    entries = []
    for index, (block, kind) in enumerate(zip(blocks, kinds, strict=True)):
        times = steps.times(start) - delays[index]
        pulse = _pulse(case, block, kind, frequencies[index], times)
        if points.in_fluid[index]:
            pulse = _in_lossy_fluid(case, model.material_of(points.cells[index]), reference_frequency, pulse, times)
        size = _size(case, block, block["factor"].real() * pulse.factor, points, index)
        entries.append(points.keys(index) | size | {"time_function": pulse.delayed(delays[index])})
    return SpecfemSources(entries, points, start, reference_frequency)


def _blocks(case: SpecfemCase) -> list[Block]:
    """Return the lines of each source in the SOURCE file, by field name."""
    file = Parameters(case.require("SOURCE"))
    count = case.parameters["NSOURCES"].whole(least=1)
    fields = FIELDS.split()
    fields = fields if "vx" in file else fields[:-2]  # older files know no moving sources
    needed = count * len(fields)
    if len(file.in_order) < needed:
        cause = f"{count} source{'s need' if count > 1 else ' needs'} {needed} lines of NAME = value"
        raise InputError(f"{file.path}: {cause}, but there are {len(file.in_order)}")
    if len(file.in_order) > needed:
        case.trap(f"SOURCE holds more than the {count} that NSOURCES asks for. The rest have no effect.")
    blocks: list[Block] = [{} for _ in range(count)]
    known = FIELDS.lower().split()
    for place, (name, line) in enumerate(file.in_order[:needed]):
        index, within = divmod(place, len(fields))
        field = fields[within]
        # Names vary, so they serve only to catch a line out of place.
        if name.lower() != field.lower() and name.lower() in known:
            raise line.error(f"expected {field} of source {index + 1}, found {name}")
        blocks[index][field] = line
    for line in (block[name] for block in blocks for name in ("vx", "vz") if name in block):
        if line.real():
            raise line.error("a nonzero vx or vz asks for a moving source, which cannot be imported")
    return blocks


def _frequency(case: SpecfemCase, block: Block, kind: int, steps: Steps) -> float:
    if kind not in (4, 5, 11):
        return block["f0"].positive()
    frequency = 35 if kind == 11 else 1 / (10 * steps.length)
    case.trap(f"Time function {kind} discards f0 for {frequency:g} Hz.")
    return frequency


def _timing(case: SpecfemCase, kinds: Array, frequencies: Array, shifts: Array) -> tuple[float, Array]:
    """Return the time of the first step and each source's delay, in s."""
    leads = np.where(kinds == 10, 0, np.where(np.isin(kinds, (5, 11)), 2, 1.2) / frequencies + shifts)
    given = case.parameters.real("USER_T0", 0)
    if given:
        if given < 0 or leads.min() > given + shifts.min():
            raise case.parameters["USER_T0"].error(f"USER_T0 must be 0, or at least {leads.min() - shifts.min():g}")
        return -given, np.where(kinds < 10, shifts, leads - 1.2 / frequencies)
    if shifts.min():
        case.trap("Time zero is the middle of the earliest source, so its tshift only starts the record earlier.")
    if np.ptp(frequencies):
        case.trap("Each source is delayed by a lead time of its own, so those of different f0 do not peak together.")
    return 0.0 - leads.min(), leads - leads.min()


def _pulse(case: SpecfemCase, block: Block, kind: int, frequency: float, times: Array) -> pulses.SpecfemPulse:
    """Return SPECFEM2D's time function of this `kind`. `times` are those of the steps, less the source's delay."""
    if case.parameters.on("USE_TRICK_FOR_BETTER_PRESSURE") and kind not in (1, 2, 3, 7, 9):
        raise case.parameters.refusal("USE_TRICK_FOR_BETTER_PRESSURE", f"the second derivative of time function {kind}")
    width = 1 / (math.pi * frequency)
    match kind:
        case 1:
            return pulses.ricker(frequency, -1)
        case 2:
            return pulses.table(times, -times * np.exp(-((times / width) ** 2)))
        case 3 | 4:
            return pulses.gaussian(width, math.sqrt(math.pi) * width**3 / 2)
        case 5:
            return pulses.SpecfemPulse({"type": "step", "sigma": SIGMA_PER_HALF_DURATION * 5 / (3 * frequency)}, -1)
        case 6:
            return pulses.table(times, pulses.burst(times, frequency, 4))
        case 7:
            return pulses.table(times, pulses.burst_integrated_twice(times, frequency))
        case 8:
            lines = InputLines(case.named(block["name_of_source_file"]))
            case.trap(f"The times in {lines.path.name} are not used: each row is one step, from the first.")
            rows = pairs([lines.take(f"NSTEP = {len(times)} rows") for _ in times])
            return pulses.table(times, np.array([row.real(1) for row in rows]))
        case 9:
            cycles = 2 * frequency / block["burst_band_width"].positive()
            return pulses.table(times, -pulses.burst(times, frequency, cycles))
        case 10:
            return pulses.table(times, np.sin(2 * np.pi * frequency * times))
    return pulses.table(times, pulses.ormsby(times, frequency))


def _in_lossy_fluid(
    case: SpecfemCase,
    material: SpecfemMaterial,
    reference_frequency: float | None,
    pulse: pulses.SpecfemPulse,
    times: Array,
) -> pulses.SpecfemPulse:
    """Return the pulse, filtered by the fluid's creep if the fluid is lossy.

    SPECFEM2D divides the source by the fluid's complex modulus, whereas we divide it by a real one.
    """
    if (moduli := lossy_fluid_modulus(case, material, reference_frequency)) is None:
        return pulse
    modulus, real_modulus = moduli
    case.translated("A source in a lossy fluid is a table, of its time function filtered by the fluid's creep.")
    return pulses.table(times, real_modulus * modulus.strain(times, pulse.at(times)))._replace(factor=pulse.factor)


def _size(case: SpecfemCase, block: Block, size: float, points: SpecfemPoints, index: int) -> dict[str, Any]:
    """Return the `force` or `moment_tensor` key of the source `index`, scaled by `size`."""
    case.translated("The factor and the sign of SPECFEM2D's time function (its Ricker is negative) are in the source.")
    if block["source_type"].whole(0, 1, 2) == 2:
        if points.in_fluid[index] or case.antiplane:
            raise block["source_type"].error("SPECFEM2D takes no moment tensor in a fluid, or for SH waves")
        components = {key: size * block[f"M{key}"].real() for key in ("xx", "zz", "xz")}
        if block["Mxx"].real() == block["Mzz"].real() and components["xx"] < 0 < block["factor"].real():
            case.trap("With this time function, a positive factor and Mxx = Mzz > 0 make an implosion.")
        return moment_tensor(case, components, points.between_elements[index])
    if points.in_fluid[index]:
        return monopole(case, -size)
    if case.antiplane:
        return {"force": size}
    angle = math.radians(block["anglesource"].real())
    return {"force": [size * round(math.sin(angle), 15), -size * round(math.cos(angle), 15)]}
