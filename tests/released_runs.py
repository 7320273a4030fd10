"""The settings of the files in `stored/0.1.0`, which release 0.1.0 wrote. They are never written again.

For each of `RUNS` there is the whole result, and a run that was stopped amid its waves, with its checkpoint. The
gradient is that of `RUNS["plain"]` against a run with a vs of 1650 m/s.
"""


def ricker(frequency, delay=0):
    return {"type": "ricker", "frequency": frequency, "delay": delay}


ROCK = {"vp": 3000, "vs": 1700, "density": 2200}
MAPS = {
    "peak_motion": True,
    "energy_interval": 0.05,
    "snapshots": [{"type": "surface", "interval": 0.1, "quantities": ["velocity", "acceleration"]}],
}
PLAIN = {
    "mesh": {"box": {"x": [0, 3000], "z": [-600, 0]}, "elements": [10, 2]},
    "materials": [ROCK],
    "sources": [{"position": [400, -250], "force": [3e5, 1e6], "time_function": ricker(2)}],
    "receivers": [{"name": "near", "position": [900, 0]}],
    "time": {"end": 2.5, "step": 0.005},
    "output": {"quantities": ["velocity"], "interval": 0.02},
    "solver": {"device": "cpu", "threads": 1},
}
RUNS = {
    "plain": PLAIN,
    # Its traces are corrected for time dispersion, and its maps are not.
    "maps": PLAIN | {"output": PLAIN["output"] | MAPS},
    # Its late source turned the correction off, and only its traces are filtered.
    "filtered": PLAIN
    | {
        "materials": [
            {"z": [-300, 0], "vp": 1500, "vs": 0, "density": 1000},
            {"z": [-600, -300], **ROCK, "qmu": 50},
        ],
        "attenuation": {"reference_frequency": 1},
        "sources": [
            {"position": [400, -450], "force": [3e5, 1e6], "time_function": ricker(3)},
            {"position": [500, -150], "pressure": 10, "time_function": ricker(4, 1.8)},
        ],
        "receivers": [{"name": "sea", "position": [900, -100]}],
        "time": {"end": 2.5, "step": 0.008},
        "output": {"quantities": ["pressure"], "low_pass": 4} | MAPS,
    },
}
