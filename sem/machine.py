"""The memory that this process may still take."""

from contextlib import suppress
from pathlib import Path

import psutil


def free_memory() -> int:
    """What the machine has, or less if a scheduler or a container has set a limit."""
    free = psutil.virtual_memory().available
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if controllers in ("", "memory"):
                group = Path("/sys/fs/cgroup", controllers, name.lstrip("/"))
                free = min([free, *(room for folder in (group, *group.parents) for room in _room(folder))])
    return free


def _room(folder: Path) -> list[int]:
    """In version 2 and version 1 of Linux's control groups. The cache of files would make way, so it is not counted."""
    for limit, used in ("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss"):
        with suppress(OSError, ValueError, KeyError):
            counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
            return [int((folder / limit).read_text()) - int(counts[used])]
    return []
