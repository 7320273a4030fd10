"""Time every command on inputs that nobody tuned for, at a usual size and at ten times that, on the CPU.

python scripts/measure_scaling.py [PATTERN ...] [--profile]

A ratio near 10 is linear growth. Runs take about 100 steps, so that they show what lies outside the time loop; for
those on a mesh, the steps, the loop's seconds and its ns per grid point and step follow, at 10x. That cost includes any
absorbing layer and finer time levels. Imports and compiling are left out. Memory is the rise of the peak at 10x.
"""

import argparse
import contextlib
import cProfile
import ctypes
import gc
import io
import json
import logging
import pstats
import re
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from fnmatch import fnmatch
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any

import meshio
import netCDF4
import numpy as np
import obspy.core.event as events
import obspy.core.inventory as stations
import rasterio

import sem
from sem.arrays import Array
from sem.benchmark import cases
from sem.benchmark.cases import SIDE, Shape, hills
from sem.exports.mesh import save_mesh
from sem.io.acquisition import read_sources, read_stations
from sem.io.acquisition.function_tables import read_table
from sem.mesh.mesh import Mesh

Job = Callable[[], Any]
Settings = dict[str, Any]
ROCK = {"vp": 6000.0, "vs": 3464.0, "density": 2700.0}
PULSE = {"type": "ricker", "frequency": 1.0}
MAP = {"latitude": 34.0, "longitude": -118.0}
SMALL, FLAT, WIDTH = (7, 7, 5), (21, 9), 7 * SIDE
NUMBERS = count()


def fresh(suffix: str) -> Path:
    return Path(f"{next(NUMBERS)}{suffix}")


def text(suffix: str, head: str, row: str = "", rows: Iterable[Any] = ()) -> Path:
    (path := fresh(suffix)).write_text(head + "".join(row.format(*each) for each in np.asarray(rows).tolist()))
    return path


def scattered(size: int) -> Array:
    """[point, (number, x, y, depth)] within the small mesh."""
    places = np.random.default_rng(0).uniform([500, 500, 1000], [WIDTH - 500, WIDTH - 500, 4000], (size, 3))
    return np.column_stack([np.arange(size), places.round(2)])


def odd(size: int, *sides: float) -> Shape:
    """Odd counts in these proportions, of about `size` elements."""
    return tuple(int(side * (size / np.prod(sides)) ** (1 / len(sides))) | 1 for side in sides)


def block(size: int) -> Shape:
    return odd(size, 1.5, 1.3, 1)


def source(*position: float, delay: float = 0) -> Settings:
    force = [1e12] * len(position)
    return {"position": list(map(float, position)), "force": force, "time_function": PULSE | {"delay": float(delay)}}


def settings(dimension: int = 3, **changes: Any) -> Settings:
    start, end = [300, 400, -450][-dimension:], [900, 800, -450][-dimension:]
    return {
        "materials": [ROCK],
        "boundaries": {"sides": "stacey", "bottom": "stacey"},
        "sources": [source(*[700, 600, -520][-dimension:])],
        "receivers": [{"name": "R", "line": {"start": start, "end": end, "count": 8}}],
        "time": {"end": -0.7},
        "solver": {"device": "cpu", "allow_unresolved": True},
    } | changes


def on(mesh: Mesh, /, call: Callable[..., Any] = sem.run, **changes: Any) -> Job:
    config = settings(mesh.dimension, **changes)
    written = call in (sem.run, sem.run_shots)
    return lambda: call(config, mesh=mesh, **({"output": fresh(".h5")} if written else {}))


def small(**changes: Any) -> Job:
    return on(hills(SMALL), **changes)


def meshed(size: int, **keys: Any) -> Settings:
    """A slow layer under terrain, in an area that takes about `size` elements."""
    width = 330 * size**0.5
    top = terrain_netcdf(10_000, width)
    layers = [{"name": "soft", "bottom": -1500}, {"name": "hard", "bottom": -9000}]
    mesh = {"extent": {"x": [0, width], "y": [0, width]}, "frequency": 1, "top": top, "layers": layers} | keys
    return settings(
        mesh=mesh, materials=[{"region": "soft", "vp": 2e3, "vs": 900, "density": 2e3}, ROCK | {"region": "hard"}]
    )


def in_regions(size: int, regions: int) -> Mesh:
    mesh = hills(block(size))
    parts = np.array_split(np.arange(len(mesh.cells)), regions)
    return replace(mesh, regions={f"r{number}": part for number, part in enumerate(parts)})


def by_region(size: int, elements: int = 4000, **keys: Any) -> Job:
    materials = [ROCK | {"region": f"r{n}", "vs": 3000 + n / size} for n in range(size)]
    lossy = [each | {"qmu": 50 + n / 10, "qkappa": 300} for n, each in enumerate(materials)]
    return on(in_regions(elements, size), materials=lossy if "attenuation" in keys else materials, **keys)


def by_height(size: int) -> Job:
    levels = [-1e6, *np.linspace(-8e3, -500, size - 1).tolist(), 1e6]
    return on(hills((27, 15, 13)), materials=[ROCK | {"z": levels[n : n + 2], "vs": 3e3 + n} for n in range(size)])


def receiver_grid(size: int, **keys: str) -> list[Settings]:
    grid = {"start": [100, 100], "end": [WIDTH - 100] * 2, "counts": [size // 20, 20]}
    return [{"name": "G", "grid": grid, "depth": 0} | keys]


def fibre(size: int) -> list[Settings]:
    path = [[500, 500, -500], [6500, 500, -900], [6500, 4500, -900]]
    return [{"name": "F", "fibre": {"path": path, "spacing": 1e4 / size, "gauge_length": 10}}]


def many_sources(size: int) -> list[Settings]:
    return [source(x, y, -depth, delay=number / size / 5) for number, x, y, depth in scattered(size)]


def shots(size: int) -> Settings:
    return {"sources": [], "shots": [{"sources": [source(x, -depth)]} for _, x, _, depth in scattered(size)]}


def long_record(steps: int, **output: Any) -> Job:
    return on(hills((5, 3)), time={"end": 0.015 * steps, "step": 0.015}, output=output)


def watched(dimension: int = 3) -> Settings:
    kinds = [{"type": "volume"}, {"type": "surface"}, {"type": "slice", "y": 600}][:dimension]
    return {"snapshots": [kind | {"interval": 0.2} for kind in kinds], "peak_motion": True, "energy_interval": 0.05}


def mesh_file(suffix: str, size: int, regions: int = 5, **options: Any) -> Path:
    sem.write_mesh(in_regions(size, regions), path := fresh(".vtu" if suffix == ".vtu" else ".msh"))
    if suffix == path.suffix and not options:
        return path
    found = meshio.read(path, "gmsh")
    with contextlib.redirect_stderr(io.StringIO()):  # meshio warns against text
        meshio.write(path := fresh(suffix), meshio.Mesh(found.points, found.cells), **options)
    return path


def specfem_mesh(size: int) -> Path:
    mesh, folder = hills(block(size)), fresh("")
    folder.mkdir()
    tables = mesh.points, mesh.cells[:, [0, 1, 3, 2, 4, 5, 7, 6]] + 1, np.ones(len(mesh.cells))
    for name, rows in zip(("nodes_coords_file", "mesh_file", "materials_file"), tables, strict=True):
        numbered, head = np.column_stack([np.arange(len(rows)) + 1, rows]), str(len(rows)) * (rows.ndim - 1)
        np.savetxt(folder / name, numbered, "%.10g", header=head, comments="")
    return folder


def ibool(size: int) -> Job:
    grid = cases.box(tuple(2 * side for side in block(size)))
    nodes = np.arange(len(grid.points)).reshape([2 * side + 1 for side in block(size)[::-1]])
    windows = np.lib.stride_tricks.sliding_window_view(nodes, (3, 3, 3))[::2, ::2, ::2]
    return partial(sem.mesh_from_ibool, windows.reshape(-1, 3, 3, 3), grid.points)


def netcdf(axes: dict[str, Array], values: dict[str, Array]) -> Path:
    with netCDF4.Dataset(path := fresh(".nc"), "w") as file:
        for name, axis in axes.items():
            file.createDimension(name, len(axis))
            file.createVariable(name, "f8", (name,))[:] = axis
        for name, own in values.items():
            file.createVariable(name, "f4", tuple(axes))[:] = own
    return path


def model_file(kind: str, size: int) -> Settings:
    ends = {"z": (-20e3, 500), "y": (0, 28e3), "x": (0, 32e3)}
    axes = {name: np.linspace(*ends[name], side) for name, side in zip(ends, block(size), strict=True)}
    z, y, x = np.meshgrid(*axes.values(), indexing="ij")
    values = {name: value + 0.01 * (x - z) for name, value in ROCK.items()}
    if kind == "npz":
        np.savez(path := fresh(".npz"), **axes, **values)
        return {"file": path, "axes": list(axes)}
    if kind == "tomography":
        own = list(axes.values())[::-1]
        head = [[a[0] for a in own] + [a[-1] for a in own], [a[1] - a[0] for a in own], map(len, own), [1e3, 9e3] * 3]
        rows = np.column_stack([each.ravel() for each in (x, y, z, *values.values())])
        return {"file": text(".xyz", "".join(" ".join(map(str, r)) + "\n" for r in head), "{:.3f} " * 6 + "\n", rows)}
    if kind == "holes":
        values["vs"][(x > 9e3) & (z > -5e3)] = np.nan
    return {"file": netcdf(axes, values), "fill": "nearest", "depth_from": "surface"}


def layered(size: int) -> Settings:
    rows = np.linspace([-1, 5, 3, 2.5], [16, 7, 4, 3], size)
    return {"file": text(".nd", "", "{:.6f} " * 4 + "\n", rows)}


def modelled(model: Any, size: int = 2000) -> Job:
    return on(hills(block(size)), sem.prepare, materials=[{"model": model}])


def heights(size: int, width: float) -> tuple[Array, Array]:
    axis = np.linspace(0, width, round(size**0.5))
    return axis, 200 * np.sin(axis / 2e3) * np.cos(axis / 3e3)[:, None]


def terrain_netcdf(size: int, width: float = 2e4) -> Path:
    axis, z = heights(size, width)
    return netcdf({"y": axis, "x": axis}, {"height": z})


def terrain_tiff(size: int) -> Path:
    axis, z = heights(size, 2e4)
    place = rasterio.Affine(axis[1], 0, -axis[1] / 2, 0, -axis[1], axis[-1] + axis[1] / 2)
    with rasterio.open(path := fresh(".tif"), "w", "GTiff", *z.shape, 1, transform=place, dtype="float32") as file:
        file.write(z, 1)
    return path


def terrain_text(size: int, jitter: float = 0) -> Path:
    axis, z = heights(size, 2e4)
    rows = np.column_stack([each.ravel() for each in (*np.meshgrid(axis, axis), z)])
    return text(".xyz", "", "{:.3f} " * 3 + "\n", rows + np.random.default_rng(0).uniform(0, jitter, rows.shape))


def under(top: Path) -> Job:
    mesh = {"extent": {"x": [500, 19e3], "y": [500, 19e3]}, "frequency": 3, "top": top, "bottom": -5e3}
    return partial(sem.make_mesh, settings(mesh=mesh))


CMT = "PDE 2001 1 1 0 0 0.0 0 0 0 4 4 a\nevent name: a\ntime shift: {0}e-6\nhalf duration: 1\nlatitude: {2}\n"
CMT += "longitude: {1}\ndepth: {3}e-3\n" + "".join(f"M{a}: 1e22\n" for a in ("rr", "tt", "pp", "rt", "rp", "tp"))
FORCE = "FORCE 1\ntime shift: {0}e-6\nhdurorf0: 1\nlatorUTM: {2}\nlongorUTM: {1}\ndepth: {3}e-3\n"
FORCE += "source time function: 1\nfactor force source: 1e9\n"
FORCE += "".join(f"component dir vect source {axis}: 1\n" for axis in ("E", "N", "Z_UP"))
SRF = "-117.9{1:.0f} 34.0{2:.0f} {3}e-3 50 65 1e8 {1}e-4 0.1\n40 0.4 5 0 0 0 0\n0 1 2 1 0\n"
FDSN = "#Network|Station|Latitude|Longitude|Elevation|SiteName|StartTime|EndTime\n"
PARAMETERS = "NSTEP = 20\nDT = 0.01\nNGNOD = 8\nSUPPRESS_UTM_PROJECTION = .true.\nUTM_PROJECTION_ZONE = 1\n"
PARAMETERS += "STACEY_ABSORBING_CONDITIONS = .true.\nSAVE_SEISMOGRAMS_VELOCITY = .true.\n"


def listed(head: str, row: str, size: int) -> Path:
    return text(".txt", head, row, scattered(size))


def station_list(size: int, burial: str = "{3}") -> Path:
    return listed("", "S{0:.0f} XX {2} {1} 0 " + burial + "\n", size)


def rupture(size: int) -> Job:
    path = text(
        ".srf", f"1.0\nPOINTS {size}\n", SRF, scattered(size) / [1, 10, 10, 1] * [1, 0.5, 0.4, 1] + [0, 100] * 2
    )
    sources = [{"file": path, "low_pass": 2}]
    return on(hills((11, 11, 5)), sources=sources, geography=MAP, time={"end": 0.5})


def station_xml(size: int) -> Path:
    places = [(34 + y / 1e5, -118 + x / 1e5, 0) for _, x, y, _ in scattered(size)]
    channels = [[stations.Channel(f"BH{axis}", "", *place, 0) for axis in "ENZ"] for place in places]
    own = [stations.Station(f"S{n}", *place, channels[n]) for n, place in enumerate(places)]
    stations.Inventory([stations.Network("XX", own)]).write(str(path := fresh(".xml")), "STATIONXML")
    return path


def quakeml(size: int) -> Path:
    def event(number: float, x: float, y: float, depth: float) -> events.Event:
        origin = events.Origin(time=number, latitude=y / 1e5, longitude=x / 1e5, depth=depth)
        planes = events.NodalPlanes(events.NodalPlane(10, 45, 80))
        mechanisms, sizes = [events.FocalMechanism(nodal_planes=planes)], [events.Magnitude(mag=4, magnitude_type="Mw")]
        return events.Event(origins=[origin], focal_mechanisms=mechanisms, magnitudes=sizes)

    events.Catalog([event(*row) for row in scattered(size)]).write(str(path := fresh(".xml")), "QUAKEML")
    return path


def table(rows: int) -> Path:
    times = np.linspace(-2, 2, rows)
    return text(".txt", "", "{} {}\n", np.column_stack([times, np.exp(-8 * times**2)]))


def tabled(size: int) -> Job:
    shape = {"type": "table", "file": table(2000)}
    return small(
        sources=[own | {"time_function": shape | {"delay": n / size / 5}} for n, own in enumerate(many_sources(size))]
    )


def anew(path: Path) -> Job:
    """Under another name each time, since a table is parsed only once."""
    return lambda: read_table(Path(shutil.copy(path, fresh(".txt"))))


def yaml_receivers(size: int) -> Job:
    receivers = [{"name": f"S{n:.0f}", "position": [x, y, -depth]} for n, x, y, depth in scattered(size).tolist()]
    mesh = {"box": {"x": [0, WIDTH], "y": [0, WIDTH], "z": [-5e3, 0]}, "elements": list(SMALL)}
    path = text(".yaml", json.dumps(settings(mesh=mesh, receivers=receivers)))
    return lambda: sem.run(path, output=fresh(".h5"))


def specfem_case(elements: int, receivers: int, sources: int, burial: str = "{3}") -> Job:
    (data := fresh("") / "DATA").mkdir(parents=True)
    mesh = specfem_mesh(elements).rename(data.with_name("MESH"))
    (mesh / "nummaterial_velocity_file").write_text("2 1 2700 4000 2300 9999 9999 0\n")
    (data / "Par_file").write_text(PARAMETERS)
    station_list(receivers, burial).rename(data / "STATIONS")
    listed("", CMT, sources).rename(data / "CMTSOLUTION")
    return lambda: sem.import_specfem(data.parent, fresh(".yaml"))


@cache
def result(kind: str, size: int) -> Path:
    """A run's file that is large in receivers, in samples, or in elements."""
    path, mesh, output = fresh(".h5"), hills(SMALL), {}
    if kind == "traces":
        changes = {"receivers": receiver_grid(size), "time": {"end": 6}}
    elif kind == "samples":
        mesh, changes = hills((5, 3)), {"time": {"end": 0.015 * size, "step": 0.015}}
    else:
        mesh = hills(block(size) if kind == "volume" else odd(size, 2, 1))
        changes, output = {"time": {"end": -0.5}}, watched(mesh.dimension)
    sem.write_mesh(mesh, file := fresh(".msh"))
    sem.run(settings(mesh.dimension, mesh={"file": file}, output=output, **changes), output=path)
    return path


def gradient(mesh: Mesh, misfit: Settings | None = None, smoothing: float = 0, suffix: str = "", **changes: Any) -> Job:
    call = sem.run_shots if "shots" in changes else sem.run
    observed = on(mesh, call, **changes | {"materials": [ROCK | {"vs": 3400}]})()
    if suffix:
        sem.export(observed, observed := fresh(suffix), number_stations=True)
    section = {"misfits": [misfit or {}]} | ({"smoothing": smoothing} if smoothing else {})
    config = settings(mesh.dimension, gradient=section, **changes)
    return lambda: sem.gradient(config, observed, mesh=mesh, output=fresh(".h5"))


def windows(size: int) -> Settings:
    return {"windows": [{"name": f"XX.S{n}", "start": -1.3, "end": -0.7} for n in range(size)]}


@cache
def kernels(size: int) -> Any:
    return gradient(hills(block(size)))()


def plot(what: Any, kind: str, **options: Any) -> Job:
    return lambda: sem.plot(what, kind, output=fresh(".gif" if kind == "animation" else ".png"), **options)


def export(what: Any, suffix: str, **options: Any) -> Job:
    return lambda: sem.export(what, fresh(suffix), **options)


def run_on(build: Callable[[Shape], Mesh] = hills, **changes: Any) -> Callable[[int], Job]:
    return lambda size: on(build(block(size)), **changes)


def reading(suffix: str, **options: Any) -> Callable[[int], Job]:
    return lambda size: partial(sem.read_mesh, mesh_file(suffix, size, **options))


LOSSY = {"attenuation": {"reference_frequency": 1}}
DOUBLE = {"device": "cpu", "allow_unresolved": True, "precision": "float64"}
EVERYTHING = ["displacement", "velocity", "acceleration", "pressure", "strain", "rotation"]
SEA = [{"z": [-2e3, 1], "vp": 1500, "vs": 0, "density": 1e3}, ROCK | {"z": [-1e6, -2e3]}]
EXPORTS = {"mseed": {"number_stations": True}, "sac": {}, "segy": {"interval": 0.02}, "csv": {}, "specfem": {}}
LINE = [{"name": "L", "line": {"start": [100], "end": [20e3], "count": 1000}, "depth": 0}]
PLAIN = {"end": -1.3, "local_stepping": False}
LAGS = {"type": "traveltime", "unmeasurable": "skip"}
TO_MESH = {"gmsh22-text": "gmsh22", "gmsh41-text": "gmsh"}

# A name, what is counted, the usual count, and what prepares the job for a count.
CASES: list[tuple[str, str, int, Callable[[int], Job]]] = [
    ("run-odd", "elements", 3000, run_on()),
    ("run-slab", "elements", 3000, lambda n: on(hills((*odd(n, 1, 1), 1)))),
    ("run-rod", "elements", 3000, lambda n: on(hills((n // 3, 1, 3)))),
    ("run-shuffled", "elements", 3000, run_on(cases.shuffled)),
    ("run-unstructured", "elements", 500, run_on(cases.unstructured)),
    ("run-unstructured-plain", "elements", 500, run_on(cases.unstructured, time=PLAIN)),
    ("run-curved", "elements", 2000, lambda n: on(sem.make_mesh(meshed(n, curved=True)))),
    ("run-degree-2", "elements", 5000, run_on(mesh={"degree": 2})),
    ("run-degree-3", "elements", 3000, run_on(mesh={"degree": 3})),
    ("run-degree-5", "elements", 1000, run_on(mesh={"degree": 5})),
    ("run-degree-8", "elements", 200, run_on(mesh={"degree": 8})),
    ("run-float64", "elements", 2000, run_on(solver=DOUBLE)),
    ("run-2d", "elements", 10_000, lambda n: on(hills(odd(n, 2, 1)))),
    ("run-2d-unstructured", "elements", 10_000, lambda n: on(cases.unstructured(odd(n, 2, 1)))),
    ("run-absorbing", "elements", 1000, run_on(boundaries={})),
    ("run-sea", "elements", 2000, run_on(cases.box, materials=SEA, sources=[source(700, 600, -2500)])),
    ("run-snapshots", "elements", 1000, run_on(output=watched())),
    ("receivers", "receivers", 5000, lambda n: small(receivers=receiver_grid(n))),
    (
        "receivers-all",
        "receivers",
        1000,
        lambda n: small(receivers=receiver_grid(n), output={"quantities": EVERYTHING}),
    ),
    ("receivers-yaml", "receivers", 1000, yaml_receivers),
    ("receivers-file", "receivers", 2000, lambda n: small(receivers=[{"file": station_list(n)}])),
    (
        "receivers-dropped",
        "receivers",
        2000,
        lambda n: on(hills((3, 3, 3)), receivers=receiver_grid(n, outside="drop")),
    ),
    (
        "receivers-unstructured",
        "receivers",
        2000,
        lambda n: on(cases.unstructured((9, 9, 6)), sem.prepare, receivers=receiver_grid(n)),
    ),
    ("fibre", "channels", 1000, lambda n: small(receivers=fibre(n))),
    ("sources", "sources", 200, lambda n: small(sources=many_sources(n))),
    ("sources-cmt", "sources", 200, lambda n: small(sources=[{"file": listed("", CMT, n)}])),
    ("sources-srf", "subfaults", 5000, rupture),
    ("sources-table", "sources", 20, tabled),
    ("shots", "shots", 10, lambda n: on(hills(FLAT), sem.run_shots, **shots(n))),
    ("shots-receivers", "shots", 5, lambda n: on(hills(FLAT), sem.run_shots, receivers=LINE, **shots(n))),
    ("record", "steps", 20_000, long_record),
    ("record-resampled", "steps", 20_000, partial(long_record, interval=0.07, quantities=EVERYTHING[:3])),
    ("record-energy", "steps", 2000, partial(long_record, energy_interval=0.03, peak_motion=True)),
    ("record-snapshots", "steps", 2000, partial(long_record, snapshots=[{"type": "volume", "interval": 0.15}])),
    ("materials", "regions", 100, by_region),
    ("materials-q", "regions", 100, partial(by_region, **LOSSY)),
    ("materials-height", "layers", 10, by_height),
    ("materials-elements", "elements", 10_000, lambda n: by_region(n // 50, n, call=sem.prepare, mesh={"degree": 2})),
    ("mesh-gmsh22", "elements", 20_000, reading(".msh")),
    *((f"mesh-{a}", "elements", 10_000, reading(".msh", file_format=b, binary=False)) for a, b in TO_MESH.items()),
    *((f"mesh-{a}", "elements", 10_000, reading(f".{a}")) for a in ("exo", "inp", "vtu", "vtk", "xdmf", "mesh")),
    ("mesh-vtu-regions", "regions", 100, lambda n: partial(sem.read_mesh, mesh_file(".vtu", 50 * n, n))),
    ("mesh-specfem", "elements", 10_000, lambda n: partial(sem.read_mesh, specfem_mesh(n))),
    ("mesh-ibool", "elements", 10_000, ibool),
    ("mesh-convert", "elements", 10_000, lambda n: partial(save_mesh, mesh_file(".msh", n), fresh(".vtu"), (), True)),
    ("mesher", "elements", 10_000, lambda n: partial(sem.make_mesh, meshed(n))),
    ("mesher-rows", "elements", 10_000, lambda n: partial(sem.make_mesh, meshed(n, points_per_wavelength=5))),
    ("run-to-tolerance", "elements", 2000, lambda n: on(sem.make_mesh(meshed(n)))),
    ("mesher-curved", "elements", 10_000, lambda n: partial(sem.make_mesh, meshed(n, curved=True))),
    *((f"model-{a}", "samples", 10**6, lambda n, a=a: modelled(model_file(a, n))) for a in ("netcdf", "npz", "holes")),
    ("model-tomography", "samples", 50_000, lambda n: modelled(model_file("tomography", n))),
    ("model-nd", "rows", 1000, lambda n: modelled(layered(n))),
    ("model-sampled", "elements", 1000, lambda n: modelled(model_file("netcdf", 10**5), n)),
    ("model-function", "elements", 1000, lambda n: modelled(lambda x, y, z: ROCK | {"vs": 3e3 - z / 99}, n)),
    ("terrain-netcdf", "samples", 10**6, lambda n: under(terrain_netcdf(n))),
    ("terrain-tiff", "samples", 10**6, lambda n: under(terrain_tiff(n))),
    ("terrain-text", "samples", 50_000, lambda n: under(terrain_text(n))),
    ("terrain-scattered", "samples", 20_000, lambda n: under(terrain_text(n, 20))),
    ("read-stations", "rows", 5000, lambda n: partial(read_stations, station_list(n))),
    ("read-csv", "rows", 5000, lambda n: partial(read_stations, listed("name,x,y,depth\n", "S{},{},{},{}\n", n))),
    ("read-fdsn", "rows", 5000, lambda n: partial(read_stations, listed(FDSN, "XX|S{:.0f}|{}e-3|{}e-3|0|a||\n", n))),
    ("read-stationxml", "stations", 200, lambda n: partial(read_stations, station_xml(n))),
    ("read-source-csv", "rows", 2000, lambda n: partial(read_sources, listed("fz,x,y,depth\n", "1{},{},{},{}\n", n))),
    ("read-table", "rows", 10_000, lambda n: anew(table(n))),
    ("read-cmt", "sources", 1000, lambda n: partial(read_sources, listed("", CMT, n))),
    ("read-force", "sources", 1000, lambda n: partial(read_sources, listed("", FORCE, n))),
    ("read-quakeml", "events", 100, lambda n: partial(read_sources, quakeml(n))),
    ("import-mesh", "elements", 5000, lambda n: specfem_case(n, 10, 1)),
    ("import-stations", "stations", 500, lambda n: specfem_case(1000, n, 1)),
    ("import-moved", "stations", 50, lambda n: specfem_case(400 * n, n, 1, "-500")),
    ("import-sources", "sources", 100, lambda n: specfem_case(1000, 10, n)),
    ("check", "elements", 3000, lambda n: on(hills(block(n)), sem.check)),
    ("check-receivers", "receivers", 5000, lambda n: small(call=sem.check, receivers=receiver_grid(n))),
    ("check-shots", "shots", 20, lambda n: on(hills(FLAT), sem.check, **shots(n))),
    ("check-accuracy", "elements", 500, lambda n: on(hills(block(n)), sem.estimate_error)),
    *(
        (f"{name}-{kind}", unit, size, lambda n, kind=kind, job=job: job(result(kind, n)))
        for kind, unit, size in (("traces", "receivers", 300), ("samples", "steps", 10_000))
        for name, job in {
            "inspect": lambda path: lambda: str(sem.inspect(path)),
            "load": lambda path: lambda: sem.load(path).to_obspy(),
            "compare": lambda path: lambda: str(sem.compare(path, path)),
            **{f"plot-{kind}": partial(plot, kind=kind) for kind in ("seismograms", "section", "spectra")},
            **{f"export-{name}": partial(export, suffix=f".{name}", **keys) for name, keys in EXPORTS.items()},
        }.items()
        if (name, kind) != ("export-segy", "samples")  # too long for the format
    ),
    *(
        (f"plot-{name}-{kind}", "elements", size, lambda n, kind=kind, name=name: plot(result(kind, n), name))
        for kind, size in (("volume", 1000), ("plane", 5000))
        for name in ("snapshot", "animation", "peak", "model")
    ),
    ("plot-surface", "elements", 1000, lambda n: plot(result("volume", n), "snapshot", series="surface")),
    ("plot-energy", "elements", 1000, lambda n: plot(result("volume", n), "energy")),
    ("plot-kernel", "elements", 1000, lambda n: plot(kernels(n), "kernel")),
    ("export-kernel", "elements", 1000, lambda n: export(kernels(n), ".vtkhdf")),
    ("export-model", "elements", 1000, lambda n: lambda: sem.export_model(result("volume", n), fresh(".vtkhdf"))),
    ("gradient", "elements", 1000, lambda n: gradient(hills(block(n)))),
    ("gradient-smoothed", "elements", 500, lambda n: gradient(hills(block(n)), smoothing=1500)),
    (
        "gradient-grid",
        "samples",
        10**5,
        lambda n: gradient(hills(SMALL), materials=[{"model": model_file("netcdf", n)}]),
    ),
    ("gradient-receivers", "receivers", 500, lambda n: gradient(hills(SMALL), receivers=receiver_grid(n))),
    (
        "gradient-traveltime",
        "receivers",
        100,
        lambda n: gradient(hills(SMALL), LAGS, receivers=receiver_grid(n), time={"end": 4}),
    ),
    (
        "gradient-windows",
        "windows",
        300,
        lambda n: gradient(hills(SMALL), windows(n), receivers=[{"file": station_list(n)}]),
    ),
    *(
        (
            f"gradient-{a}",
            "receivers",
            200,
            lambda n, a=a: gradient(
                hills(SMALL), {"units": "m"}, 0, f".{a}", receivers=receiver_grid(n), output={"interval": 0.02}
            ),
        )
        for a in ("mseed", "sac")
    ),
    ("gradient-sources", "sources", 50, lambda n: gradient(hills(SMALL), sources=many_sources(n))),
    ("gradient-shots", "shots", 5, lambda n: gradient(hills(FLAT), **shots(n))),
    ("gradient-record", "steps", 2000, lambda n: gradient(hills((5, 3)), time={"end": 0.015 * n, "step": 0.015})),
]


def memory(name: str) -> float:
    """In MB. Only Linux tells."""
    status = Path("/proc/self/status")
    found = re.search(rf"{name}:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(found[1]) / 1e3 if found else float("nan")


def timed(job: Job) -> tuple[float, float, Any]:
    gc.collect()
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL(None).malloc_trim(0)  # or the job would reuse freed memory unseen
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak
    held, began = memory("VmRSS"), time.perf_counter()
    outcome = job()
    return time.perf_counter() - began, memory("VmHWM") - held, outcome


def measure(name: str, unit: str, size: int, prepare: Callable[[int], Job], profile: bool) -> None:
    usual = prepare(size)
    first, large = min(timed(usual)[0] for _ in range(2)), prepare(10 * size)
    second, peak, outcome = timed(large)
    row = f"{name:26}{size:10,} {unit:10}{first:7.2f}{second:7.2f}{second / first:7.1f}{peak:7.0f}"
    if name.startswith("run-"):
        facts = outcome.attributes
        points = facts["elements"] * (facts["degree"] + 1) ** facts["dimension"]
        steps, loop = facts["steps"], facts["loop_seconds"]
        row += f"{steps:7}{loop:7.2f}{1e9 * loop / points / steps:7.2f}"
    print(row, flush=True)
    if profile:
        with cProfile.Profile() as profiler:
            large()
        pstats.Stats(profiler).strip_dirs().sort_stats("cumulative").print_stats(45)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], help="case names, or patterns such as 'plot-*'")
    parser.add_argument("--profile", action="store_true", help="also show where the time goes at 10x")
    arguments = parser.parse_args()
    if unknown := [each for each in arguments.patterns if not any(fnmatch(name, each) for name, *_ in CASES)]:
        parser.error(f"no case matches {unknown[0]}; the cases are {', '.join(name for name, *_ in CASES)}")
    logging.getLogger("sem").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    columns = "1x s", "10x s", "ratio", "MB", "steps", "loop s", "ns/pt"
    print(f"{'case':26}{'1x size':>10} {'':10}" + "".join(f"{column:>7}" for column in columns))
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for case in CASES:
            if any(fnmatch(case[0], pattern) for pattern in arguments.patterns):
                try:
                    measure(*case, arguments.profile)
                except sem.SemError as error:
                    print(f"{case[0]:26} failed: {error}", flush=True)


if __name__ == "__main__":
    main()
