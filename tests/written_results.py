"""Results with pressure and with SH waves, written directly so that every value is known."""

import numpy as np
from cli_runs import tiny
from scipy.spatial import KDTree

import sem
from sem.config.dumping import dump_config
from sem.geography import Geography
from sem.mesh.box import box_mesh
from sem.output.layout import MOTIONS, component_names, snapshot_path
from sem.output.snapshots import SnapshotWriter
from sem.output.writer import ResultWriter

TIMES = 0.004 * np.arange(300)
NAMES = ["XX.A", "XX.B", "XX.C"]
POSITIONS = np.array([[200.0, -100], [600, -500], [1000, -500]])
SOURCE = {"position": [900, -300], "time_function": {"type": "ricker", "frequency": 2.5}}
WATER = {"z": [-500, 0], "vp": 1500, "vs": 0, "density": 1000}
ROCK = {"vp": 3000, "vs": 1700, "density": 2000}
FACTS = {
    "device": "cpu",
    "device_name": "none",
    "assembly": "coloring",
    "precision": "float32",
    "degree": 4,
    "elements": 50,
    "layer_elements": 48,
    "time_step": 0.004,
    "steps": 300,
    "resolved_frequency": 7.0,
    "setup_seconds": 1.0,
}


def traces(components):
    pulse = np.exp(-(((TIMES - 0.5) / 0.1) ** 2)) * np.cos(40 * (TIMES - 0.5))
    return (np.arange(1, len(NAMES) * components + 1).reshape(-1, components, 1) * pulse).astype(np.float32)


def layers():
    """Points, cells and a field that jumps at z = -500, where every point appears twice."""
    below, above = (box_mesh([(0, 2000), heights], [8, 2]) for heights in [(-1000, -500), (-500, 0)])
    points = np.vstack([below.points, above.points])
    field = points[:, :1] * np.repeat([[-1], [1]], len(below.points), axis=0)
    return points, np.vstack([below.cells, above.cells + len(below.points)]), field


def marine(path, media=("fluid", "fluid", "solid"), source_medium="fluid", written=None):
    """It records only pressure."""
    settings = tiny(materials=[WATER, ROCK | {"z": [-1000, -500]}], sources=[SOURCE | {"pressure": 1}])
    return _write(path, settings, ["pressure"], media, source_medium, written)


def antiplane(path):
    settings = tiny(polarization="sh", sources=[SOURCE | {"force": 1}])
    return _write(path, settings, ["velocity", "strain", "rotation"], ["solid"] * 3, "solid", None)


def _write(path, settings, quantities, media, source_medium, written):
    series = {"type": "volume", "interval": 0.4, "quantities": quantities[:1]}
    output = {"file": path, "quantities": quantities, "snapshots": [series], "peak_motion": True}
    config = sem.load_config(settings | {"output": output})
    facts = {"config": dump_config(config), "dimension": 2, "polarization": config.polarization}
    writer, axes = ResultWriter.create(config), config.motion_axes
    facts |= FACTS | {"snapshots": ["volume"]}
    sources = np.array([SOURCE["position"]], float)
    writer.lay_out(facts, NAMES, POSITIONS, TIMES, False, media, [source_medium], source_positions=sources)
    writer.reserve_peaks(POSITIONS, np.array([[0, 1], [1, 2]]))
    writer.begin()
    for name in MOTIONS:
        writer.put(f"peak_motion/{name}", [[1, 2, 3], [0, 0, 0], [1, 2, 3]])
    for part in slice(100), slice(100, written):
        writer.append({name: traces(len(component_names(name, axes)))[..., part] for name in quantities})
    writer.close("interrupted" if written else "complete")

    points, cells, field = layers()
    SnapshotWriter.lay_out(snapshot_path(path, "volume"), points, cells, TIMES[::100], quantities[:1], "float32")
    shots = SnapshotWriter(snapshot_path(path, "volume"), axes, 0)
    for size in range(3):
        shots.append({quantities[0]: size * field})
    shots.close()
    return sem.load(path)


def regional(path, receivers=True, fault=(1, 1), origin_time="2021-08-14T12:29:08.25Z", crs="EPSG:32760"):
    """A dipping fault in 3-D beside the date line, with a receiver above its centre and two fibres."""
    geography, centre = Geography(crs), np.array([800e3, 8100e3, -8e3])
    strike, dip = (
        grid.reshape(-1, 1) for grid in np.meshgrid(*((np.arange(count) + 0.5) / count - 0.5 for count in fault))
    )
    sources = centre + strike * [30e3, 20e3, 0] + dip * [5e3, -7.5e3, -10e3]
    ground = centre * [1, 1, 0]
    positions = (ground + np.array([[30e3, 0, 0], [-20e3, -25e3, 100], [0, 0, 0]]))[: 3 * receivers]
    names, quantities = NAMES[: len(positions)], ["velocity", "strain"]
    source = {"position": [900, 500, -300], "force": [0, 0, 1], "time_function": SOURCE["time_function"]}
    mesh = {"box": {"x": [0, 2000], "y": [0, 1000], "z": [-1000, 0]}, "elements": [2, 2, 2]}
    output = {"file": path, "quantities": quantities, "peak_motion": True}
    config = sem.load_config(
        tiny(mesh=mesh, sources=[source], receivers=[{"name": "A", "position": [0, 0, 0]}], output=output)
    )
    facts = {"config": dump_config(config), "dimension": 3, "snapshots": [], "crs": geography.crs.to_wkt()}
    facts |= {"origin_time": origin_time, "dropped_receivers": [f"XX.FAR{number}" for number in range(9000)]}
    writer, media = ResultWriter.create(config), (["solid"] * len(names), ["solid"] * len(sources))
    writer.lay_out(FACTS | facts, names, positions, TIMES, False, *media, source_positions=sources)
    distances = np.concatenate([1000.0 * np.arange(20), 50 + 2000.0 * np.arange(5)])
    channels = ground + np.column_stack([distances - 40e3, np.repeat([20e3, 30e3], [20, 5]), 0 * distances])
    codes = [f"{fibre}{number + 1:04d}" for fibre, count in (("F", 20), ("F2", 5)) for number in range(count)]
    writer.lay_out_fibre(codes, channels, distances, np.repeat([10.0, 20.0], [20, 5]), ["solid"] * 25)
    for group, points in ("receivers", positions), ("sources", sources), ("fibre", channels):
        writer.put_geography(group, *geography.to_degrees(*points.T[:2]))
    bearings = geography.bearing(positions.T[:2], centre[:2, None])
    writer.put_bearings(np.where((positions == ground).all(axis=1), np.nan, bearings), centre)

    surface = box_mesh([(740e3, 860e3), (8055e3, 8145e3)], [80, 60])
    points = np.column_stack([surface.points, np.zeros(len(surface.points))])
    writer.reserve_peaks(points, surface.cells)
    writer.begin()
    nearness = 3e3 / KDTree(sources[:: 1 + len(sources) // 500]).query(points)[0]
    for name in MOTIONS:
        writer.put(f"peak_motion/{name}", np.tile(nearness**1.5, (3, 1)))
    blocks = {name: traces(len(component_names(name, "xyz")))[: len(names)] for name in quantities}
    blocks |= {"axial_strain": 1e-9 * fibre_traces(), "axial_strain_rate": 1e-7 * fibre_traces()}
    for part in slice(100), slice(100, None):
        writer.append({name: block[..., part] for name, block in blocks.items()})
    writer.close("complete")
    return sem.load(path)


def fibre_traces():
    return np.exp(-(((TIMES - 0.3 - 0.02 * np.arange(25)[:, None, None]) / 0.03) ** 2)).astype(np.float32)
