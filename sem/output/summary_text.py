"""The words that the summaries of results and of gradients share."""

from typing import Any

from sem.text import byte_size, counted, labelled


def file_text(path: str | None, size: int | None) -> str:
    return f"{path}, {byte_size(size)}" if size else "in memory"


def mesh_text(facts: dict[str, Any]) -> str:
    return f"{counted(facts['elements'], 'element')} of degree {facts['degree']} in {facts['dimension']}-D"


def filled_rows(rows: list[tuple[str, str]]) -> str:
    """Write each label with its text beside it, and leave out the labels that have no text."""
    return labelled((label, text) for label, text in rows if text)
