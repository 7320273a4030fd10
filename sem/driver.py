"""Direct calls to NVIDIA's driver, which need no CuPy and import nothing slow."""

import ctypes
import sys
import threading
from typing import Any


def _driver() -> Any:
    """Return the initialised driver library, or None if it is missing or sees no GPU."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    count = ctypes.c_int(0)
    has_gpu = driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0
    return driver if has_gpu else None


def sees_gpu() -> bool:
    return _driver() is not None


def gpu_identities() -> list[bytes]:
    """Return the UUID of each GPU that this process sees, in device order. Each MIG instance has its own."""
    driver = _driver()
    count = ctypes.c_int(0)
    if driver is None or not hasattr(driver, "cuDeviceGetUuid_v2"):  # a driver without it is too old for CuPy
        return []
    driver.cuDeviceGetCount(ctypes.byref(count))
    identities = []
    for index in range(count.value):
        device = ctypes.c_int(0)
        uuid = ctypes.create_string_buffer(16)
        if driver.cuDeviceGet(ctypes.byref(device), index) or driver.cuDeviceGetUuid_v2(uuid, device):
            return []
        identities.append(uuid.raw)
    return identities


def wake_gpu() -> None:
    """Start the first GPU's context in the background. That takes about as long as Python's imports."""

    def wake() -> None:
        if driver := _driver():
            driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)

    threading.Thread(target=wake).start()
