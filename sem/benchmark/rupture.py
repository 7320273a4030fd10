"""A finite fault for the benchmark: it dips through the middle of the mesh, and ruptures from one end."""

from pathlib import Path
from typing import Any

import numpy as np

from sem.geography import Geography

ALONG, DOWN = 500, 200
STRIKE, DIP, RUPTURE_SPEED, INTERVAL = 50.0, 65.0, 2800.0, 0.05
MAP = {"latitude": 34.0, "longitude": -118.0}


def rupture_config(folder: Path, extent: tuple[float, ...]) -> dict[str, Any]:
    """Write an SRF file of 100,000 subfaults into `folder`, and return the configuration's keys that use it.

    Each subfault has its own rake, slip, rupture time and rise time. `extent` is the mesh's size along each axis, in m.
    """
    random = np.random.default_rng(0)
    length = 0.65 * min(extent[:2])
    width = 0.4 * extent[2]
    along, down = (np.indices((ALONG, DOWN)).reshape(2, -1) + 0.5) / [[ALONG], [DOWN]] * [[length], [width]]
    strike, dip = np.radians([STRIKE, DIP])
    across = down * np.cos(dip)
    x = extent[0] / 2 + (along - length / 2) * np.sin(strike) + across * np.cos(strike)
    y = extent[1] / 2 + (along - length / 2) * np.cos(strike) - across * np.sin(strike)
    starts = 1.5 + np.hypot(along, down - width / 2) / RUPTURE_SPEED + random.uniform(0, 0.1, len(x))
    columns = *Geography.about(**MAP).to_degrees(x, y), (100 + down * np.sin(dip)) / 1e3, starts
    area = 1e4 * length * width / len(x)
    slip_histories = {}
    with (folder / "rupture.srf").open("w", encoding="ascii") as file:
        file.write(f"1.0\nPOINTS {len(x)}\n")
        for longitude, latitude, depth, start in zip(*columns, strict=True):
            key = samples, peak = int(random.integers(20, 40)), int(random.integers(50, 150))
            if key not in slip_histories:
                rates = peak * np.sin(np.pi * np.linspace(0, 1, samples) ** 0.6) ** 2
                slip_histories[key] = f"{rates.sum() * INTERVAL:.5g} {samples} 0 0 0 0\n" + " ".join(
                    f"{r:.5f}" for r in rates
                )
            file.write(f"{longitude:.6f} {latitude:.6f} {depth:.4f} {STRIKE} {DIP} {area:.6g} {start:.4f} {INTERVAL}\n")
            file.write(f"{random.uniform(20, 60):.1f} {slip_histories[key]}\n")
    return {"geography": MAP, "sources": [{"file": folder / "rupture.srf", "low_pass": 2.5}]}
