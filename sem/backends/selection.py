"""Choose the device, and say why."""

import importlib.util
import os
from pathlib import Path

from sem.backends.device import Device
from sem.config.schema import Config
from sem.driver import sees_gpu
from sem.parallel.communicator import ALONE, Communicator

NO_GPU = "no NVIDIA GPU was found"
INSTALL_HINT = (
    'install this package with the extra "[cuda13]", or with "[cuda12]" if the card is older than compute capability '
    "7.5 (such as a V100 or a P100) or nvidia-smi shows CUDA 12"
)
OLDEST_FOR_CUDA_13 = (7, 5)
"""The compute capability below which CUDA 13 cannot compile, although its drivers still run the card."""


def why_no_gpu(local_rank: int = 0) -> str | None:
    """Return why no GPU can be used, or None after making one current.

    The ranks on a machine take its GPUs in turn, by their `local_rank`.
    """
    if not sees_gpu():
        return NO_GPU
    if importlib.util.find_spec("cupy") is None:
        return f"an NVIDIA GPU is present but CuPy is missing; {INSTALL_HINT}"
    _provide_cache_folder()
    try:
        import cupy

        index = local_rank % cupy.cuda.runtime.getDeviceCount()
        if obstacle := why_too_old(index):
            return obstacle
        cupy.cuda.runtime.setDevice(index)
        cupy.cuda.runtime.free(0)  # makes the context
    except (ImportError, RuntimeError, OSError) as error:
        return f"an NVIDIA GPU is present but CuPy cannot use it ({str(error).strip()}); {INSTALL_HINT}"
    return None


def why_too_old(index: int) -> str | None:
    """Return why the installed CuPy cannot compile for this GPU, or None if it can."""
    import cupy

    card = cupy.cuda.runtime.getDeviceProperties(index)
    if (card["major"], card["minor"]) >= OLDEST_FOR_CUDA_13 or cupy.cuda.runtime.runtimeGetVersion() < 13000:
        return None
    return (
        f"the {card['name'].decode()} has compute capability {card['major']}.{card['minor']}, for which CUDA 13 cannot "
        'compile; uninstall cupy-cuda13x and install this package with the extra "[cuda12]", whatever nvidia-smi shows'
    )


def _provide_cache_folder() -> None:
    """CuPy makes the folder of its kernel cache as it is imported, and the import fails if it cannot."""
    try:
        folder = Path(os.environ.get("CUPY_CACHE_DIR") or Path.home() / ".cupy" / "kernel_cache")
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):  # the latter is for a user with no home
        os.environ["CUPY_CACHE_IN_MEMORY"] = "1"
        os.environ["CUPY_CACHE_DIR"] = os.sep  # it need only exist, as nothing is written there


def choose_device(config: Config, ranks: Communicator = ALONE) -> tuple[Device, str, bool]:
    """Return the device, the reason for it if the choice was automatic, and whether a GPU had to be passed over."""
    asked = config.solver.device
    obstacle = None if asked == "cpu" else why_no_gpu(ranks.local_rank)
    if asked == "cuda" and obstacle:
        raise config.error(("solver", "device"), f"cuda was asked for, but {obstacle}")
    reason = f"chosen automatically: {obstacle or 'a GPU is present'}" if asked == "auto" else ""
    if asked != "cpu" and not obstacle:
        from sem.backends.cuda.device import CudaDevice

        return CudaDevice(ranks.local_rank), reason, False

    from sem.backends.cpu.device import CpuDevice, max_threads

    threads = config.solver.threads or max(1, max_threads() // ranks.ranks_per_core_set)
    if threads > max_threads():
        raise config.error(("solver", "threads"), f"{threads} is more than the {max_threads()} cores at hand")
    return CpuDevice(threads, exactly=bool(config.solver.threads)), reason, obstacle not in (None, NO_GPU)
