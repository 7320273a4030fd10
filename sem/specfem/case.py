"""A case folder, and what the import has to say about it."""

from dataclasses import dataclass, field
from pathlib import Path

from sem.arrays import Array
from sem.errors import InputError
from sem.specfem.parameters import Parameters
from sem.specfem.text import InputLine, find_file

DEGREE = 4
"""The polynomial degree of the elements, which is fixed when SPECFEM is compiled."""


@dataclass(eq=False)
class SpecfemCase:
    """A SPECFEM case folder with its Par_file, and the notes that the import collects for the user."""

    folder: Path
    parameters: Parameters
    dimension: int
    conventions: list[str] = field(default_factory=list)
    traps: list[str] = field(default_factory=list)
    moved: list[str] = field(default_factory=list)
    """The sources and stations that SPECFEM would move onto the mesh, each with its distance."""
    dropped: list[str] = field(default_factory=list)
    """The stations that SPECFEM would leave out, each with its distance."""

    @classmethod
    def open(cls, folder: Path) -> "SpecfemCase":
        path = find_file("Par_file", folder / "DATA", folder)
        if path is None:
            raise InputError(f"{folder}: found no Par_file in it or under DATA; name the folder of a SPECFEM case")
        parameters = Parameters(path)
        if "nbmodels" not in parameters and "SUPPRESS_UTM_PROJECTION" not in parameters:
            raise InputError(
                f"{path}: this is the Par_file of neither SPECFEM2D, which has nbmodels, "
                "nor SPECFEM3D Cartesian, which has SUPPRESS_UTM_PROJECTION"
            )
        # Paths in a Par_file start at the folder above DATA, even if DATA itself was named.
        root = path.parent.resolve().parent if path.parent == folder and folder.resolve().name == "DATA" else folder
        return cls(root, parameters, 2 if "nbmodels" in parameters else 3)

    @property
    def antiplane(self) -> bool:
        """Whether this is a 2-D case of SH waves."""
        return "P_SV" in self.parameters and not self.parameters.on("P_SV")

    def translated(self, note: str) -> None:
        """Note, once, a convention of SPECFEM's that the import has translated."""
        if note not in self.conventions:
            self.conventions.append(note)

    def trap(self, note: str) -> None:
        """Note, once, a behaviour of SPECFEM's or a difference from it that may surprise the user."""
        if note not in self.traps:
            self.traps.append(note)

    def find(self, name: str) -> Path | None:
        return find_file(name, self.folder / "DATA", self.folder)

    def require(self, name: str) -> Path:
        if path := self.find(name):
            return path
        raise InputError(f"{self.folder}: found no {name} in it or under DATA")

    def named(self, line: InputLine, *folders: Path, name: str | None = None) -> Path:
        """Return the file that a line names. It is also looked for under its base name, for a flattened folder."""
        spellings = [name] if name else [line.text, *line.words[:1]]  # a name may hold blanks, or a remark may follow
        places = folders or (self.folder, self.folder / "DATA")
        names = [spelling.strip("\"'") for spelling in spellings]
        for candidate in names:
            if path := find_file(candidate, *places) or self.find(Path(candidate).name):
                return path
        raise line.error(f"found no file {names[0]!r} in {places[0]}")


@dataclass(frozen=True, eq=False)
class SpecfemSeries:
    """A time function that goes into a file beside the configuration."""

    times: Array
    values: Array
