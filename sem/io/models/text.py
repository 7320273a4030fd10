"""Read a text file of any size, in blocks of whole lines."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sem.input_files import FileError, open_text
from sem.io.rows import TextRows, parse_rows
from sem.io.text import HASH

BLOCK = 4_000_000
_COMMENT = re.compile(rf"(?:{HASH}|!|%|//).*")
_LARGEST = float(np.finfo(np.float32).max)  # models are held in single precision


def blocks(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the number of each block's first line, and its text."""
    line = 1
    with open_text(path, unpack=True) as stream:
        while text := stream.read(BLOCK) + stream.readline(BLOCK):
            if "\0" in text:
                raise FileError("this is not UTF-8 text")
            yield line, text
            line += text.count("\n")


def without_comments(text: str) -> str:
    """Remove a block's comments. Unlike a station list, a model has no names, so a mark needs no blank before it."""
    return _COMMENT.sub("", text) if any(mark in text for mark in "#!%/") else text


def rows_of(text: str, first_line: int = 1) -> TextRows:
    """Parse rows of numbers, and refuse any number that is too large for single precision."""
    rows = parse_rows(text, float, first_line)
    for place in np.flatnonzero(np.abs(rows.values) > _LARGEST)[:1]:
        raise rows.error(rows.row_at(place), f"the number {rows.values[place]:g} is too large for any quantity")
    return rows
