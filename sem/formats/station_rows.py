"""SPECFEM's STATIONS: six columns with no header."""

from pathlib import Path

import numpy as np

from sem.config.values import shown
from sem.formats.lists import Codes, station_list
from sem.formats.records import StationList, Where
from sem.formats.text import Line, finite, refusal, without_comments

_NUMBERS = ("the latitude or y", "the longitude or x", "the elevation", "the burial")


def read_station_rows(path: Path, lines: list[Line]) -> StationList:
    rows = without_comments(lines)
    if rows and (count := rows[0][1]).isdecimal() and len(count) < 10:
        line, _ = rows.pop(0)
        if int(count) != len(rows):
            raise refusal(path, line, f"this line counts {int(count)} stations, but {len(rows)} follow")
    codes: list[Codes] = []
    numbers = []
    for line, text in rows:
        cells = text.split()
        if len(cells) != 6:
            cause = f"expected station, network, latitude, longitude, elevation and burial; found {shown(text)}"
            hint = "" if codes else ". Put # before a title; a CSV file needs a header such as name,x,y,depth"
            raise refusal(path, line, cause + hint)
        codes.append(Codes(cells[1], cells[0]))
        numbers.append([finite(path, line, cell, what) for cell, what in zip(cells[2:], _NUMBERS, strict=True)])
    north, east, _, burial = np.reshape(numbers, (-1, 4)).T.copy()
    where = Where(east, north, None, burial, None, [line for line, _ in rows], vertical_given=bool(burial.any()))
    return station_list(path, codes, where)
