"""Read the text of a configuration file."""

from pathlib import Path

from sem.errors import InputError
from sem.input_files import naming, reading


def read_text(path: Path, max_bytes: int) -> str:
    """Return the text of a UTF-8 file of up to `max_bytes`, with every kind of line end as a line feed.

    Unlike a file of data, it may be a pipe, and it must be valid UTF-8 throughout, since its text names other files.
    """
    with naming(path), reading(), path.open("rb") as stream:
        content = stream.read(max_bytes + 1)
    if len(content) > max_bytes:
        raise InputError(f"{path}: the file is larger than the limit of {max_bytes // 10**6} MB")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
