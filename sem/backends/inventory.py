"""The devices of this machine, and how large a mesh fits each."""

import platform
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from sem.arrays import available_cores
from sem.backends.selection import why_no_gpu, why_too_old
from sem.text import byte_size, counted, table

# For a hexahedron of degree 4 in float32. The host's figure is the peak of the set-up, which a GPU run needs too.
GPU_BYTES_PER_ELEMENT = 3_300
HOST_BYTES_PER_ELEMENT = 7_000


@dataclass(frozen=True)
class DeviceFacts:
    kind: str
    index: int | None
    """The GPU's number, or None for the CPU."""
    name: str
    total_bytes: int
    free_bytes: int
    elements: int
    """How many hexahedra of degree 4 in float32 fit the free memory."""


@dataclass(frozen=True)
class Inventory:
    devices: list[DeviceFacts]
    """The GPUs that can be used, and last the CPU."""
    gpu_obstacles: list[str]
    """Why no GPU can be used, or why some cannot."""

    def __str__(self) -> str:
        rows = [
            (
                device.kind if device.index is None else f"{device.kind} {device.index}",
                device.name,
                byte_size(device.total_bytes),
                byte_size(device.free_bytes),
                f"{int(float(f'{device.elements:.3g}')):,}",
            )
            for device in self.devices
        ]
        *gpus, host = self.devices
        lines = [
            table([("device", "name", "memory", "free", "elements"), *rows], left=2),
            "Elements are hexahedra of degree 4 in float32 that fit the free memory.",
        ]
        if any(gpu.elements > host.elements for gpu in gpus):
            lines.append("A GPU run is set up on the host, so the CPU's figure limits it too.")
        prefix = "Left out" if gpus else "No GPU can be used"
        return "\n".join([*lines, *(f"{prefix}: {obstacle}." for obstacle in self.gpu_obstacles)])


def devices() -> Inventory:
    """List each usable GPU and the CPU, with their memory."""
    obstacle = why_no_gpu()
    gpus, obstacles = ([], [obstacle]) if obstacle else _gpus()
    memory = psutil.virtual_memory()
    name = f"{_processor_name()}, {counted(available_cores(), 'core')}"
    host = DeviceFacts("cpu", None, name, memory.total, memory.available, memory.available // HOST_BYTES_PER_ELEMENT)
    return Inventory([*gpus, host], obstacles)


def _gpus() -> tuple[list[DeviceFacts], list[str]]:
    """Return the usable GPUs, and the reason why each of the others is left out."""
    import cupy

    runtime = cupy.cuda.runtime
    gpus = []
    obstacles = []
    current = runtime.getDevice()
    try:
        for index in range(runtime.getDeviceCount()):
            try:
                if obstacle := why_too_old(index):
                    obstacles.append(obstacle)
                    continue
                name = runtime.getDeviceProperties(index)["name"].decode()
                runtime.setDevice(index)
                free, total = runtime.memGetInfo()
            except runtime.CUDARuntimeError as error:  # full, or kept for another process
                obstacles.append(f"GPU {index} does not answer ({error})")
            else:
                gpus.append(DeviceFacts("cuda", index, name, total, free, free // GPU_BYTES_PER_ELEMENT))
    finally:
        runtime.setDevice(current)
    return gpus, obstacles


def _processor_name() -> str:
    with suppress(OSError):
        if match := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return match[1].strip()
    return platform.processor() or platform.machine()
