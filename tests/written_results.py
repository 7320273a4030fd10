"""Results with pressure and with SH waves, written directly so that every value is known."""

import numpy as np
from cli_runs import tiny

import sem
from sem.config.dumping import dump_config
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
    writer, axes = ResultWriter(config), config.motion_axes
    writer.lay_out(FACTS | facts | {"snapshots": ["volume"]}, NAMES, POSITIONS, TIMES, False, media, [source_medium])
    writer.reserve_peaks(POSITIONS, np.array([[0, 1], [1, 2]]))
    for name in MOTIONS:
        writer.put(f"peak_motion/{name}", [[1, 2, 3], [0, 0, 0], [1, 2, 3]])
    for part in slice(100), slice(100, written):
        writer.append({name: traces(len(component_names(name, axes)))[..., part] for name in quantities})
    writer.close("interrupted" if written else "complete")

    points, cells, field = layers()
    shots = SnapshotWriter(snapshot_path(path, "volume"), points, cells, TIMES[::100], quantities[:1], "float32", axes)
    for size in range(3):
        shots.append({quantities[0]: size * field})
    shots.close()
    return sem.load(path)
