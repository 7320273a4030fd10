"""Files of `NAME = value` lines: Par_file, Mesh_Par_file and SPECFEM2D's SOURCE."""

import re
from dataclasses import replace
from pathlib import Path

from sem.config.values import shown
from sem.errors import InputError
from sem.specfem.text import InputLine, InputLines

_SETTING = re.compile(r"([A-Za-z_][^=]*?)\s*=\s*(.*)")
_LOST_EQUALS = re.compile(r"\w+(?:[\s:]+(?:[-+.]?[0-9]\S*|true|false|t|f)|[\s:]*\.[tf]\S*)(?:\s|$)", re.IGNORECASE)
_LISTS = ("seismotype", "title")


def lost_equals(line: InputLine) -> InputError:
    """Return the error for a line that has lost its =, whose switch would otherwise count as off."""
    return line.error(f"expected NAME = value, found {shown(line.text)}; put # before a comment")


class Parameters:
    """The settings of one file by name, with the rows of numbers that follow each."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.values: dict[str, list[InputLine]] = {}
        """Every occurrence of each name. SPECFEM reads only the first, except in blocks that are meant to repeat."""
        self.in_order: list[tuple[str, InputLine]] = []
        self._tables: dict[str, list[InputLine]] = {}
        self.remarks: list[InputLine] = []
        """The lines of words that set nothing, which SPECFEM skips."""
        table: list[InputLine] = []
        for line in InputLines(path).all:
            if match := _SETTING.fullmatch(line.text):
                name = match[1]
                setting = replace(line, text=match[2])
                if setting.text and name not in _LISTS:
                    setting.single(name)
                self.in_order.append((name, setting))
                self.values.setdefault(name, []).append(setting)
                self._tables.setdefault(name, table := [])
            elif re.match(r"[-+.]*[0-9]", line.text):
                table.append(line)
            elif _LOST_EQUALS.match(line.text):
                raise lost_equals(line)
            else:
                self.remarks.append(line)

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def __getitem__(self, name: str) -> InputLine:
        return self.occurrence(name, 0)

    def occurrence(self, name: str, index: int) -> InputLine:
        lines = self.values.get(name, [])
        if index >= len(lines):
            block = f" from block {index + 1}" if index > 0 else ""
            raise InputError(f"{self.path}: {name} is missing{block}")
        return lines[index]

    def on(self, name: str) -> bool:
        """Return whether a switch is on. Older files lack the newer switches, which are then off."""
        return name in self and self[name].flag()

    def real(self, name: str, default: float) -> float:
        return self[name].real() if name in self else default

    def table(self, name: str, *, spare_rows: bool = False) -> list[InputLine]:
        """Return the rows below a line that gives their number. With `spare_rows`, any further ones are skipped."""
        count = self[name].whole(least=1)
        rows = self._tables[name]
        rows = rows[:count] if spare_rows else rows
        if len(rows) != count:
            remedy = "; correct it, or put # before those that are not meant" if len(rows) > count else ""
            raise self[name].error(f"{name} is {count}, but {len(rows)} rows follow{remedy}")
        return rows

    def refusal(self, name: str, what: str) -> InputError:
        """Return the error for a setting that asks for `what`, which cannot be imported."""
        return self[name].error(f"{name} = {self[name].text} asks for {what}, which cannot be imported")
