"""Choose the device, and say why."""

import importlib.util

from sem.backends.driver import sees_gpu
from sem.backends.interface import Device
from sem.config.schema import Config
from sem.parallel.ranks import ALONE, Ranks

NO_GPU = "no NVIDIA GPU was found"
INSTALL_HINT = 'install this package with the extra that matches the driver, "[cuda13]" or "[cuda12]"'


def why_no_gpu(seat: int = 0) -> str | None:
    """None if a GPU can be used. The processes of a machine take its GPUs in turn, by their `seat`."""
    if not sees_gpu():
        return NO_GPU
    if importlib.util.find_spec("cupy") is None:
        return f"an NVIDIA GPU is present but CuPy is missing; {INSTALL_HINT}"
    try:
        import cupy

        cupy.cuda.runtime.setDevice(seat % cupy.cuda.runtime.getDeviceCount())
        cupy.cuda.runtime.free(0)  # makes the context
    except (ImportError, RuntimeError) as error:
        return f"an NVIDIA GPU is present but CuPy cannot use it ({str(error).strip()}); {INSTALL_HINT}"
    return None


def choose_device(config: Config, ranks: Ranks = ALONE) -> tuple[Device, str, bool]:
    """The device, the reason for it if the choice was left open, and whether a GPU had to be passed over."""
    asked = config.solver.device
    obstacle = None if asked == "cpu" else why_no_gpu(ranks.seat)
    if asked == "cuda" and obstacle:
        raise config.error(("solver", "device"), f"cuda was asked for, but {obstacle}")
    reason = f"chosen automatically: {obstacle or 'a GPU is present'}" if asked == "auto" else ""
    if asked != "cpu" and not obstacle:
        from sem.backends.cuda.backend import CudaDevice

        return CudaDevice(ranks.seat), reason, False

    from sem.backends.cpu.backend import CpuDevice, most_threads

    threads = config.solver.threads or max(1, most_threads() // ranks.crowd)
    if threads > most_threads():
        raise config.error(("solver", "threads"), f"{threads} is more than the {most_threads()} cores at hand")
    return CpuDevice(threads, exactly=bool(config.solver.threads)), reason, obstacle not in (None, NO_GPU)
