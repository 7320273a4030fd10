"""The key that an export writes beside its files, to say which receiver each code stands for."""

import csv
from pathlib import Path

from sem.errors import InputError
from sem.io.text import by_heading, read_lines, refusal, trimmed

_CODE, _NAME = "exported as", "name"


def read_export_key(path: Path) -> dict[str, str]:
    """Return the receivers' names by the codes under which they were exported."""
    rows = []
    for line, text in read_lines(path):
        try:
            cells = [cell.strip() for cell in next(csv.reader([text.strip()], strict=True, skipinitialspace=True))]
        except csv.Error as error:
            raise refusal(path, line, f"expected cells with commas between them: {error}") from None
        if cells := trimmed(cells):
            rows.append((line, cells))
    if not rows or not {_CODE, _NAME} <= set(headings := rows[0][1]):
        raise InputError(f"{path}: expected a header with '{_CODE}' and '{_NAME}', and commas between the columns")
    names: dict[str, str] = {}
    for line, cells in rows[1:]:
        row = by_heading(path, line, cells, headings)
        # The export puts an apostrophe before text that a spreadsheet would take for a formula.
        code, name = (row[key].removeprefix("'") for key in (_CODE, _NAME))
        if not all(cells) or "\ufffd" in code + name:
            raise refusal(path, line, "a cell is empty, or is not UTF-8 text")
        if names.setdefault(code, name) != name:
            raise refusal(path, line, f"{code} already stands for {names[code]}")
    return names
