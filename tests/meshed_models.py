"""Configurations for the mesher."""

import numpy as np


def rising(dimension, depth, top=500.0, bottom=3500.0):
    """A material whose vs rises evenly from z = 0 down to that depth."""

    def speed(ratio):
        return {"value": ratio * top, "gradient": [0] * (dimension - 1) + [ratio * (top - bottom) / depth]}

    return {"vp": speed(1.8), "vs": speed(1), "density": 2200}


def rock(vs, **keys):
    return {"vp": 1.8 * vs, "vs": vs, "density": 2200} | keys


def meshed(dimension, length=4000, materials=None, **mesh):
    flat = [0] * (dimension - 1)
    keys = {"extent": dict.fromkeys("xy"[: dimension - 1], (0, length)), "frequency": 2} | mesh
    return {
        "mesh": keys if "layers" in keys else {"bottom": -3000} | keys,
        "materials": materials or [rock(1500)],
        "sources": [
            {"position": [*flat, -100], "force": [*flat, 1], "time_function": {"type": "ricker", "frequency": 0.5}}
        ],
        "time": {"end": 1},
        "solver": {"device": "cpu", "threads": 1},
    }


def write_surface(path, dimension, heights, length=4000, count=41):
    """A text file of `heights`(x) or `heights`(x, y)."""
    places = [grid.ravel() for grid in np.meshgrid(*[np.linspace(0, length, count)] * (dimension - 1))]
    np.savetxt(path, np.column_stack([*places, heights(*places)]))
    return str(path)
