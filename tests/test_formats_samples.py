"""Small files in each format, for the other test files to use."""

import numpy as np
import pytest

from sem.errors import InputError

STATIONS = """\
007 XX 34.125 -118.25 120.5 0.0
PAS CI 34.5 -118.75 295.0 12.5
PAS NP -33.25 151.5 -4.0 250.0
"""
CMT = """\
PDEW2015  4 25  6 11 25.90  28.1500   84.7100  15.0 0.0 7.8 SOMEWHERE
event name:     first
time shift:      2.5
half duration:   1.628
latitude:       27.75
longitude:      85.25
depth:          12.5
Mrr:       1.0e+23
Mtt:       2.0e+23
Mpp:       3.0e+23
Mrt:       4.0e+23
Mrp:       5.0e+23
Mtp:       6.0e+23
"""
FORCE = """\
FORCE  001
time shift:     0.25
hdurorf0:       2.0
latorUTM:       1500.5
longorUTM:      -700.25
depth:          0.5
source time function:            1
factor force source:             7.0e+9
component dir vect source E:     2.0
component dir vect source N:     -3.0
component dir vect source Z_UP:  6.0
"""
STATION_CSV = """\
network,station,latitude,longitude,elevation,depth
XX,007,34.125,-118.25,120.5,0.0
CI,PAS,34.5,-118.75,295.0,12.5
NP,PAS,-33.25,151.5,-4.0,250.0
"""
SOURCE_CSV = """\
time,lat,lon,depth_km,strike,dip,rake,Mw
2020-03-14T10:00:02.5,34.25,-118.5,7.5,0,90,0,4.5
2020-03-14T10:00:00,34.75,-118.125,12.25,0,45,90,5.5
"""
PATH_CSV = """\
x,y,z
10.5,20.25,-1.5
1200.5,40.75,-2.5
2400.5,-60.5,-3.5
"""
SRF = """\
2.0
# Two planes, each with its own block.
PLANE 2
-118.0 34.0 2 1 2.0 1.0
0.0 90.0 1.0 0.0 0.5
-118.1 34.1 1 1 1.0 1.0
90.0 45.0 1.0 0.0 0.5
POINTS 2
-118.0 34.0 1.5 0.0 90.0 1.0e+10 0.25 0.1 3.0e+05 2.5
0.0 40.0 8 0.0 0 0.0 0
0.0 50.0 100.0 100.0 75.0 50.0
25.0 0.0
-118.0 34.01 1.5 0.0 90.0 1.0e+10 0.5 0.1 3.0e+05 2.5
0.0 0.0 0 0.0 0 0.0 0
POINTS 1
-118.1 34.1 2.5 90.0 45.0 2.0e+10 0.75 0.5 -1 -1
30.0 10.0 3 -20.0 3 5.0 3
0.0 20.0 0.0
0.0 -40.0 0.0
0.0 10.0 0.0
"""


def saved(folder, text, name="input", encoding="utf-8"):
    path = folder / name
    path.write_bytes(text.encode(encoding))
    return path


def assert_refused(reader, path, *parts):
    with pytest.raises(InputError) as caught:
        reader(path)
    for part in (str(path), *parts):
        assert part in str(caught.value)


def plain(record):
    """What a record means, without line numbers and the file's own spelling."""
    if hasattr(record, "__dataclass_fields__"):
        return {key: plain(value) for key, value in vars(record).items() if key not in ("labels", "raw")}
    if isinstance(record, np.ndarray):
        return np.where(np.isnan(record), None, record).tolist()
    return [plain(each) for each in record] if isinstance(record, list) else record
