"""The memory that this process may still take."""

from contextlib import suppress
from pathlib import Path

import psutil


def free_memory() -> int:
    """Return the machine's available memory in bytes, or less if a scheduler or a container has set a limit."""
    free = psutil.virtual_memory().available
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if controllers in ("", "memory"):
                group = Path("/sys/fs/cgroup", controllers, name.lstrip("/"))
                free = min([free, *(room for folder in (group, *group.parents) for room in _room(folder))])
    return free


def _room(folder: Path) -> list[int]:
    """Return the bytes left under the limit of one Linux control group, as a list that is empty if none is found.

    Versions 2 and 1 of control groups are tried. The file cache is not counted as used, since it can be evicted.
    """
    for limit, used in ("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss"):
        with suppress(OSError, ValueError, KeyError):
            counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
            return [int((folder / limit).read_text()) - int(counts[used])]
    return []
