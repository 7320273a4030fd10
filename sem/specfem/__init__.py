"""Converting a SPECFEM3D or SPECFEM2D case folder to a configuration. SPECFEM's quirks stay in this package."""

from sem.specfem.importing import import_specfem
from sem.specfem.writing import Imported

__all__ = ["Imported", "import_specfem"]
