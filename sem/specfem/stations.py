"""The receivers, and what they record."""

from typing import Any

import numpy as np

from sem.arrays import Array
from sem.config import limits
from sem.errors import InputError
from sem.io.acquisition import read_stations
from sem.io.acquisition.station_rows import read_station_rows
from sem.specfem.case import SpecfemCase
from sem.specfem.model import SpecfemModel
from sem.specfem.points import SpecfemPoints, rounding, settle
from sem.specfem.surface import absolute_positions
from sem.specfem.text import InputLine, InputLines

QUANTITIES = ("displacement", "velocity", "acceleration", "pressure")


def translate_stations(case: SpecfemCase, model: SpecfemModel) -> tuple[list[dict[str, Any]], SpecfemPoints]:
    names, points = (_stations_3d if case.dimension == 3 else _stations_2d)(case, model)
    case.translated("Receivers are named NETWORK.STATION.")
    receivers = [{"name": name} | points.keys(index) for index, name in enumerate(names)]
    if not model.fluid.all():
        # SPECFEM records the water's motion however close a station is to the sea floor. Here that must be said.
        for index in np.flatnonzero(points.in_fluid):
            receivers[index]["side"] = "fluid"
    return receivers, points


def recorded_quantities(case: SpecfemCase) -> list[str]:
    parameters = case.parameters
    if case.dimension == 3:
        chosen = [name for name in (*QUANTITIES, "strain") if parameters.on(f"SAVE_SEISMOGRAMS_{name.upper()}")]
        if not chosen:
            raise InputError(f"{parameters.path}: none of the SAVE_SEISMOGRAMS switches is on")
        return chosen
    line = parameters["seismotype"]
    codes = dict.fromkeys(line.whole(place, least=1) for place in range(line.numbers or 1))
    if max(codes) > len(QUANTITIES):
        raise parameters.refusal("seismotype", "the curl or the fluid's potential")
    return [QUANTITIES[code - 1] for code in codes]


def _stations_3d(case: SpecfemCase, model: SpecfemModel) -> tuple[list[str], SpecfemPoints]:
    path = case.require("STATIONS")
    stations = read_stations(path)
    if stations.where.degrees is not None:
        raise InputError(f"{path}: this is not in the format of SPECFEM's STATIONS")
    positions, on_surface = absolute_positions(case, model, stations.where, stations.names, 1)
    plan = model.mesh.points[:, :2]
    beyond = np.abs(positions[:, :2] - np.clip(positions[:, :2], plan.min(axis=0), plan.max(axis=0)))
    within = (beyond <= rounding(model)[:2]).all(axis=1)
    if not within.any():
        raise InputError(
            f"{path}: every station lies outside the mesh; the columns are latitude (y), then longitude (x)"
        )
    case.dropped += [f"{stations.names[at]} ({np.hypot(*beyond[at]):.4g} m)" for at in np.flatnonzero(~within)]
    kept = np.flatnonzero(within).tolist()
    names = [stations.names[index] for index in kept]

    def complain(index: int, cause: str) -> InputError:
        return stations.where.error(path, kept[index], cause)

    return names, settle(case, model, positions[kept], names, complain, on_surface[kept])


def _stations_2d(case: SpecfemCase, model: SpecfemModel) -> tuple[list[str], SpecfemPoints]:
    if case.parameters.on("use_existing_STATIONS"):
        lines = InputLines(path := case.require("STATIONS")).all
        stations = read_station_rows(path, [(line.number, line.holding(6).spelled_out()) for line in lines])
        names, where = stations.names, stations.where
        assert where.north is not None and where.depth is not None
        for index in np.flatnonzero(where.depth)[:1]:
            raise lines[index].error("the burial must be 0, as z is given itself")
        positions = np.column_stack([where.north, where.east])
        on_surface = np.zeros(len(positions), bool)
    else:
        if case.find("STATIONS"):
            case.trap("STATIONS is not used, as use_existing_STATIONS is off. The receiver sets of Par_file count.")
        lines, positions, on_surface = _receiver_sets(case, model)
        names = [f"AA.S{index + 1:04}" for index in range(len(positions))]
    return names, settle(case, model, positions, names, lambda index, cause: lines[index].error(cause), on_surface)


def _receiver_sets(case: SpecfemCase, model: SpecfemModel) -> tuple[list[InputLine], Array, Array]:
    """Return, for each receiver, the line of its set, its position, and whether it is to be on the surface."""
    parameters = case.parameters
    lines = []
    parts = []
    on_surface = []
    for index in range(parameters["nreceiversets"].whole(least=1)):
        count = parameters.occurrence("nrec", index).whole(0, 1, limits.RECEIVERS)
        ends = [parameters.occurrence(name, index) for name in ("xdeb", "zdeb", "xfin", "zfin")]
        start, end = np.reshape([line.real() for line in ends], (2, 2))
        positions = np.linspace(start, end, count)
        lines += ends[:1] * count
        if (line := parameters.occurrence("record_at_surface_same_vertical", index)).flag():
            positions[:, 1] = model.top_at(positions[:, 0], line)
        parts.append(positions)
        on_surface += [line.flag()] * count
    return lines, np.concatenate(parts), np.array(on_surface)
