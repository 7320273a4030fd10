"""How large a mesh may be."""

from sem.config.places import Place
from sem.config.schema import Config
from sem.machine import free_memory
from sem.text import byte_size

MAX_ELEMENTS = 75_000_000
MAX_ROWS = 20_000
MIN_BYTES = {2: 260, 3: 450}
"""The bytes that checking a mesh takes for each element on every rank, by dimension."""


def refuse_too_many(config: Config, place: Place, elements: int) -> None:
    """Refuse the keys at `place` if they make more elements than the limit, or than the memory holds."""
    if elements > MAX_ELEMENTS:
        raise config.error(place, f"that makes {elements:,} elements; the limit is {MAX_ELEMENTS:,}")
    refuse_beyond_memory(config, elements)


def refuse_beyond_memory(config: Config, elements: int) -> None:
    """Refuse a mesh that is too large even to build and check. The run's own needs are known only after that."""
    if (needed := elements * MIN_BYTES[config.dimension]) > (free := free_memory()):
        cause = (
            f"its {elements:,} elements alone need about {byte_size(needed)} of memory, and {byte_size(free)} is free"
        )
        raise config.error(("mesh",), f"{cause}. Use fewer elements, or a larger machine.")
