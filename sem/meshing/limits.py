"""How large a mesh may be."""

from sem.config.schema import Config
from sem.machine import free_memory
from sem.text import byte_size

MAX_ELEMENTS = 75_000_000
MIN_BYTES = {2: 260, 3: 450}
"""What checking a mesh takes for each element, on every rank."""


def refuse_beyond_memory(config: Config, elements: int) -> None:
    """Before the mesh is built or checked. The run's own needs are known only after that."""
    if (needed := elements * MIN_BYTES[config.dimension]) > (free := free_memory()):
        cause = (
            f"its {elements:,} elements alone need about {byte_size(needed)} of memory, and {byte_size(free)} is free"
        )
        raise config.error(("mesh",), f"{cause}. Use fewer elements, or a larger machine.")
