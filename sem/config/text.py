"""Reading a text file that the user named."""

from pathlib import Path

from sem.errors import InputError


def read_text(path: Path, most_bytes: int) -> str:
    """Return the text of a UTF-8 file of up to `most_bytes`, with every kind of line end as a line feed."""
    try:
        with path.open("rb") as stream:
            content = stream.read(most_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    if len(content) > most_bytes:
        raise InputError(f"{path}: the file is larger than the limit of {most_bytes // 10**6} MB")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
