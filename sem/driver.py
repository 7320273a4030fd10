"""Ask NVIDIA's driver directly, which needs no CuPy and imports nothing slow."""

import ctypes
import sys
import threading
from typing import Any


def _driver() -> Any:
    """The initialised library, or None if it sees no GPU."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    count = ctypes.c_int(0)
    found = driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0
    return driver if found else None


def sees_gpu() -> bool:
    return _driver() is not None


def gpu_identities() -> list[bytes]:
    """The UUID of each GPU that this process sees, in the order of their numbers. Each MIG instance has its own."""
    driver = _driver()
    count = ctypes.c_int(0)
    if driver is None or not hasattr(driver, "cuDeviceGetUuid_v2"):  # a driver without it is too old for CuPy
        return []
    driver.cuDeviceGetCount(ctypes.byref(count))
    identities = []
    for index in range(count.value):
        device, uuid = ctypes.c_int(0), ctypes.create_string_buffer(16)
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
