"""SPECFEM's STATIONS: six columns with no header."""

import re
from pathlib import Path

import numpy as np

from sem.config.values import shown
from sem.io.acquisition.lists import StationCodes, station_list
from sem.io.acquisition.records import StationList, Where
from sem.io.acquisition.remarks import check_remark, count_numbers, leading_numbers, split_remark
from sem.io.text import Line, finite, refusal, without_comments

_NUMBERS = ("the latitude or y", "the longitude or x", "the elevation", "the burial")


def read_station_rows(path: Path, lines: list[Line]) -> StationList:
    """Read the rows of STATIONS. In SPECFEM2D's, the `north` of the result is x, and its `east` is z."""
    rows = without_comments(lines)
    if rows and (count := re.fullmatch(r"([0-9]{1,9})(?:\s+\D*)?", rows[0][1])):
        line, _ = rows.pop(0)
        if int(count[1]) != len(rows):
            raise refusal(path, line, f"this line counts {int(count[1])} stations, but {len(rows)} follow")
    codes: list[StationCodes] = []
    numbers = []
    split_rows = []
    for line, text in rows:
        cells, remark = split_remark(text, 6)
        if len(cells) != 6 or not (codes or leading_numbers(cells[2:], decimal_commas=True)):
            cause = f"expected station, network, latitude, longitude, elevation and burial; found {shown(text)}"
            hint = "" if codes else ". Put # before a title; a CSV file needs a header such as name,x,y,depth"
            raise refusal(path, line, cause + hint)
        codes.append(StationCodes(cells[1], cells[0]))
        numbers.append([finite(path, line, cell, what) for cell, what in zip(cells[2:], _NUMBERS, strict=True)])
        check_remark(path, line, remark, "the burial", "m")
        if leading_numbers(remark) and re.fullmatch("0[0-9]", cells[2]):
            cause = f"the third column is the latitude or y, but {cells[2]} looks like a location code"
            raise refusal(path, line, f"{cause}; add the header: station network location lat lon elevation depth")
        split_rows.append((line, text, cells + remark))
    count_numbers(path, split_rows, used=6, names=6)
    north, east, _, burial = np.reshape(numbers, (-1, 4)).T.copy()
    where = Where(east, north, None, burial, None, [line for line, _ in rows], vertical_given=bool(burial.any()))
    return station_list(path, codes, where)
