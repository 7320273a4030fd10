"""Read Medit's text files through meshio."""

import io
import re
import warnings
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from sem.input_files import FileError, read_text, through_library
from sem.io.meshes.cells import VTK
from sem.io.meshes.contents import CellBlock, MeshContents
from sem.io.meshes.numbers import NumberStream
from sem.io.meshes.vtk_cells import groups_of

# NumPy reads 1e as 1, and a lone sign as 0. Searching for the last character is the quicker way to find them.
_UNFINISHED_END = re.compile(r"[-+eE](?!\S)")
_UNFINISHED = re.compile(r"[-+]|[-+]?[0-9.]+[eE][-+]?")
_NUMERIC = re.compile(r"[-+0-9.eE]+")


def read_medit(path: Path) -> MeshContents:
    import meshio

    text = _checked_text(read_text(path))
    printed = io.StringIO()
    with TemporaryDirectory() as folder, through_library("MEDIT"):
        (plain := Path(folder, "plain.mesh")).write_bytes(text.encode("ascii", "replace"))
        # `meshio.read` would exit on a bad file; the format's own reader raises.
        with redirect_stdout(printed), redirect_stderr(printed), warnings.catch_warnings(action="ignore"):
            mesh = meshio.medit.read(str(plain))
    if np.ndim(mesh.points) != 2 or not mesh.cells:
        raise FileError("has no points or no cells")
    contents = MeshContents(mesh.points, [], VTK)
    nodes = NumberStream.counting(len(mesh.points), "point index")
    count = 0
    for block in mesh.cells:
        ids = count + np.arange(1, len(block) + 1)
        contents.blocks.append(CellBlock.numbered(block.type, ids, block.data, nodes))
        count += len(block)
    contents.element_sets += groups_of({name: np.concatenate(parts) for name, parts in mesh.cell_data.items()}, count)
    return contents


def _checked_text(text: str) -> str:
    """Return the text laid out as meshio needs it, and refuse damage that meshio would read as something else."""
    for end in _UNFINISHED_END.finditer(text):
        words = text[max(end.start() - 80, 0) : end.end()].rpartition("\n")[2].split()
        if _UNFINISHED.fullmatch(words[-1]) and all(map(_NUMERIC.fullmatch, words)):
            line = text.count("\n", 0, end.start()) + 1
            raise FileError(f"line {line}: expected a number, found {words[-1][:30]!r}")
    if not re.search(r"\n[ \t]*End\b", text):
        raise FileError("has no End, so it is cut short or not in MEDIT format")
    if curved := re.search(r"\n[ \t]*((?:Hexahedra|Quadrilaterals)Q\d)", text):
        raise FileError(f"has {curved[1]}, which are not supported in this format; save the mesh as .msh or .vtu")
    # meshio wants the dimension beside its keyword and each count below its own, and takes a blank line for a count.
    text = re.sub(r"\bDimension\s+", "Dimension ", text)
    text = re.sub(r"(?m)^[ \t]*(?!Dimension|MeshVersion)([A-Z][a-z]+)[ \t]+(?=\d+[ \t]*$)", r"\1\n", text)
    return re.sub(r"\n\s*\n", "\n", text)
