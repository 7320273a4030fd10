"""Make the examples' synthetic data files: python scripts/make_example_data.py [FOLDER]"""

import sys
from pathlib import Path

import netCDF4
import numpy as np
import pyproj
import rasterio

from sem.arrays import Array

# The basin's formulas are in km east and north of this point. They describe no real place.
LONGITUDE, LATITUDE = 22.2, 39.6
to_km = pyproj.Proj(proj="tmerc", lon_0=LONGITUDE, lat_0=LATITUDE, ellps="WGS84", units="km")


def roughness(seed: int, wavelengths: tuple[float, float], *axes: Array) -> Array:
    """A sum of random plane waves, with a standard deviation of about 1."""
    random, count = np.random.default_rng(seed), 24
    directions = random.normal(size=(len(axes), count))
    wavenumbers = 2 * np.pi * directions / np.linalg.norm(directions, axis=0) / random.uniform(*wavelengths, count)
    phases = np.stack(axes, axis=-1) @ wavenumbers + random.uniform(0, 2 * np.pi, count)
    return np.sqrt(2 / count) * np.cos(phases).sum(axis=-1)


def basin_radius(x: Array, y: Array) -> Array:
    """0 in the basin's middle, and 1 on its edge."""
    return np.hypot((x - 7) / 9, (y - 3) / 7)


def write_terrain(path: Path) -> None:
    pixel, west, north = 0.004, LONGITUDE - 0.26, LATITUDE + 0.18
    x, y = to_km(*np.meshgrid(west + pixel * (np.arange(130) + 0.5), north - pixel * (np.arange(90) + 0.5)))
    hills = 500 + 700 * np.exp(-(((x + 9) / 7) ** 2) - ((y - 8) / 5) ** 2) + 110 * roughness(1, (7, 16), x, y)
    heights = 100 + hills * (1 - np.exp(-(np.maximum(basin_radius(x, y) - 0.8, 0) ** 2) / 0.3))
    layout = {"width": 130, "height": 90, "count": 1, "dtype": "int16", "compress": "deflate", "predictor": 2}
    transform = rasterio.Affine(pixel, 0, west, 0, -pixel, north)
    with rasterio.open(path, "w", driver="GTiff", crs="EPSG:4326", transform=transform, **layout) as file:
        file.write(heights.round().astype("int16"), 1)


def rock_vs(depth: Array) -> Array:
    """In km/s, at a depth in km."""
    return 3.5 - 1.3 * np.exp(-depth / 2.5)


def brocher(vs: Array) -> tuple[Array, Array]:
    """vp in km/s and density in g/cm³, by Brocher's (2005) regressions."""
    vp = np.polyval([-0.0251, 0.2683, -0.8206, 2.0947, 0.9409], vs)
    return vp, np.polyval([0.000106, -0.0043, 0.0671, -0.4721, 1.6612, 0], vp)


def write_crust(path: Path) -> None:
    """In the layout of EarthScope's EMC, with depths below the ground."""
    axes = {
        "depth": (np.r_[np.arange(0, 3, 0.2), 3, 4, 5, 6, 8, 10, 12, 15], "km"),
        "latitude": (LATITUDE + np.linspace(-0.18, 0.18, 37), "degrees_north"),
        "longitude": (LONGITUDE + np.linspace(-0.26, 0.26, 53), "degrees_east"),
    }
    depth, latitude, longitude = np.meshgrid(*(values for values, _ in axes.values()), indexing="ij")
    floor = 2 * (1 - basin_radius(*to_km(longitude, latitude)) ** 2)
    # The floor is blurred over a few samples, so that the grid's steps do not show in it.
    sediment = np.clip(0.5 + (floor - depth) / 0.6, 0, 1)
    vs = 1 / (sediment / (0.7 + 0.4 * depth) + (1 - sediment) / rock_vs(depth))
    vp, density = brocher(vs)
    properties = {"vp": (vp, "km/s"), "vs": (vs, "km/s"), "rho": (density, "g/cm3")}
    properties |= {"qp": (120 * vs, "1"), "qs": (60 * vs, "1")}
    with netCDF4.Dataset(path, "w") as file:
        file.title = "A synthetic basin"
        for name, (values, units) in axes.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", name)[:] = values
            file[name].units = units
        file["depth"].positive = "down"
        for name, (values, units) in properties.items():
            file.createVariable(name, "f4", tuple(axes), compression="zlib", significant_digits=3)[:] = values
            file[name].units = units


def write_rupture(path: Path) -> None:
    """Mw 6.2 on a vertical, right-lateral fault of 16 by 7 km. It breaks from its west end at 2.6 km/s."""
    length, width, top, cell, rise, interval = 16, 7, 2, 0.5, 1.2, 0.1
    along, down = np.meshgrid(np.arange(cell / 2, length, cell), np.arange(cell / 2, width, cell))
    slip = np.sqrt(np.sin(np.pi * along / length) * np.sin(np.pi * down / width))
    slip *= np.exp(0.3 * roughness(2, (3, 10), along, down))
    vs = rock_vs(top + down)
    density = brocher(vs)[1]
    area = (cell * 1e5) ** 2  # the format is in cm, g and s
    slip *= 10 ** (1.5 * 6.2 + 16.1) / (density * (vs * 1e5) ** 2 * area * slip).sum()
    start = np.hypot(along - 1, down - 5) / 2.6
    longitude, latitude = to_km(along - 12, np.full_like(along, -4), inverse=True)
    pulse = np.sin(np.linspace(0, np.pi, round(rise / interval) + 1)) ** 2
    pulse /= pulse.sum() * interval
    lines = [
        "2.0",
        "PLANE 1",
        f"{longitude.mean():.5f} {latitude.mean():.5f} {along.shape[1]} {along.shape[0]} {length} {width}",
        f"90 90 {top} {1 - length / 2} 5",
        f"POINTS {along.size}",
    ]
    for at in np.ndindex(along.shape):
        rates = [f"{rate:.1f}" for rate in slip[at] * pulse]
        lines += [
            f"{longitude[at]:.5f} {latitude[at]:.5f} {top + down[at]} 90 90 {area:.2e} {start[at]:.3f} {interval} "
            f"{vs[at] * 1e5:.0f} {density[at]:.3f}",
            f"180 {slip[at]:.2f} {len(rates)} 0 0 0 0",
            *(" ".join(rates[first : first + 6]) for first in range(0, len(rates), 6)),
        ]
    path.write_text("\n".join(lines) + "\n")


def write_stations(path: Path) -> None:
    """AHEAD and BEHIND lie on rock, 3 km past each end of the fault. BASIN and ROCK mirror each other across it."""
    places = {"BEHIND": (-15, -4), "AHEAD": (7, -4.5), "ROCK": (7, -10), "BASIN": (7, 2), "HILL": (-9, 8)}
    lines = ["network,station,latitude,longitude,depth"]
    for name, place in places.items():
        longitude, latitude = to_km(*place, inverse=True)
        lines.append(f"XX,{name},{latitude:.4f},{longitude:.4f},0")
    path.write_text("\n".join(lines) + "\n")


def write_bathymetry(path: Path) -> None:
    """A slope from 600 to 1100 m of water."""
    x = np.linspace(0, 10e3, 201)
    z = -850 - 250 * np.tanh((x - 5500) / 2000) + 8 * roughness(3, (900, 3000), x)
    np.savetxt(path, np.column_stack([x, z]), fmt="%.1f", header="x z, in m")


def write_section(path: Path) -> None:
    """Beds that a normal fault cuts and a salt dome lifts, every 5 m."""
    depth, x = np.meshgrid(np.linspace(0, 2000, 401), np.linspace(0, 4000, 801), indexing="ij")
    lift = 260 * depth / 2000 * np.exp(-(((x - 2900) / 650) ** 2))
    throw = 110 * (x < 1500 - 0.5 * depth) * (depth > 300)
    bed = np.digitize(depth + lift - throw, [300, 620, 950, 1300, 1650])
    salt = depth > 950 + 1050 * ((x - 2900) / 620) ** 2
    # The last entry of each is the salt's.
    table = {
        "vp": [2000, 2500, 3100, 2700, 3500, 4000, 4500],
        "vs": [1000, 1300, 1700, 1450, 1950, 2250, 2600],
        "density": [1950, 2150, 2350, 2200, 2450, 2550, 2170],
    }
    np.savez_compressed(path, **{name: np.float32(row)[np.where(salt, -1, bed)] for name, row in table.items()})


WRITERS = {
    "basin_terrain.tif": write_terrain,
    "basin_crust.nc": write_crust,
    "basin_rupture.srf": write_rupture,
    "basin_stations.csv": write_stations,
    "bathymetry.txt": write_bathymetry,
    "salt_section.npz": write_section,
}

if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent / "configs" / "data"
    folder.mkdir(parents=True, exist_ok=True)
    for name, write in WRITERS.items():
        write(folder / name)
