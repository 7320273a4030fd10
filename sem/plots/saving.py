"""Save pictures. A file is replaced only if sem drew it, or on request if it is a picture of the same type."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from sem.errors import InputError
from sem.filesystem import replacing
from sem.output.files import check_parent, follow_links, writing
from sem.output.layout import PROGRAM
from sem.plots.fields import Film

STILLS = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
SIGNATURES = {".png": b"\x89PNG", ".pdf": b"%PDF", ".jpg": b"\xff\xd8", ".jpeg": b"\xff\xd8", ".gif": b"GIF8"}
MARK = f"Drawn by {PROGRAM}"
"""This text goes into each picture's metadata, so that sem can recognise its own pictures."""
MILLISECONDS_PER_FRAME = 80
FILM_DOTS_PER_INCH = 90


def check_target(path: Path, animated: bool, overwrite: bool) -> None:
    """Refuse a path with the wrong suffix, without a folder, or with a file that may not be replaced."""
    suffix = path.suffix.lower()
    allowed = (".gif",) if animated else STILLS
    if suffix not in allowed:
        raise InputError(f"{path}: the name of this kind of picture must end in {', '.join(allowed)}")
    follow_links(path)
    try:
        check_parent(path)
        if not path.exists():
            return
        if not (path.is_file() and _holds_picture(path, suffix)):
            raise InputError(f"{path} exists and is not a {suffix} picture, so it is kept; choose another name")
        if not overwrite and (content := path.read_bytes()) and MARK.encode() not in content:
            raise InputError(
                f"{path} exists, and sem did not draw it. Choose another name with -o, or replace it with --overwrite."
            )
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _holds_picture(path: Path, suffix: str) -> bool:
    with path.open("rb") as file:
        start = file.read(1024)
    return not start or (b"<svg" in start if suffix == ".svg" else start.startswith(SIGNATURES[suffix]))


def save(picture: Figure | Film, path: Path, dpi: float | None) -> None:
    """Write a picture or a film. It is drawn in memory first, so that a failure leaves the old file as it was."""
    content = io.BytesIO()
    if isinstance(picture, Film):
        frames = _frames(picture, dpi or FILM_DOTS_PER_INCH)
        timing = {"duration": MILLISECONDS_PER_FRAME, "loop": 0}
        next(frames).save(content, "GIF", save_all=True, append_images=frames, optimize=False, comment=MARK, **timing)
    else:
        kind = path.suffix[1:].lower()
        mark: dict[str, Any] = {"pil_kwargs": {"comment": MARK}} if "jp" in kind else {"metadata": {"Creator": MARK}}
        picture.savefig(content, format=kind, dpi=dpi or "figure", bbox_inches="tight", **mark)
    with writing(path), replacing(path) as draft:
        draft.write_bytes(content.getvalue())


def _frames(film: Film, dpi: float) -> Iterator[Image.Image]:
    figure = film.figure
    figure.set_dpi(dpi)

    def render() -> Image.Image:
        figure.canvas.draw()
        return Image.fromarray(np.asarray(figure.canvas.buffer_rgba())).convert("RGB")  # type: ignore[attr-defined]

    # All frames share one layout and one palette, or the picture would jitter and flicker.
    figure.draw_without_rendering()
    palette = render().quantize(256, Image.Quantize.MAXCOVERAGE)
    figure.set_layout_engine("none")
    for frame in range(film.count):
        film.show(frame)
        yield render().quantize(palette=palette, dither=Image.Dither.NONE)
