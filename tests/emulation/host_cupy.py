"""A stand-in for the little of CuPy that the back end uses, so that the CUDA kernels' logic runs without a GPU.

It says nothing about a real card: the tests marked `gpu` do that.
"""

import contextlib
import ctypes
import functools
import hashlib
import os
import re
import subprocess
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np

HERE = Path(__file__).parent
LIBRARIES = None  # the folder for compiled modules, which conftest.py sets
PROPERTIES = {
    "name": b"emulated",
    "major": 9,
    "minor": 0,
    "multiProcessorCount": 1,
    "sharedMemPerBlockOptin": 232448,
    "sharedMemPerMultiprocessor": 233472,
    "maxThreadsPerMultiProcessor": 2048,
    "regsPerMultiprocessor": 65536,
}


class DeviceArray(np.ndarray):
    @property
    def data(self):
        address = self.ctypes.data
        return SimpleNamespace(
            ptr=address,
            memset_async=lambda value, size, stream: ctypes.memset(address, value, size),
            copy_from_host_async=lambda host, size, stream: ctypes.memmove(address, host, size),
            copy_from_device_async=lambda other, size, stream: ctypes.memmove(address, other.ptr, size),
            copy_to_host_async=lambda host, size, stream: ctypes.memmove(host, address, size),
        )


class Stream(contextlib.nullcontext):
    captured = None

    def __init__(self, non_blocking):
        super().__init__()

    def record(self):
        return SimpleNamespace(synchronize=lambda: None, done=False)

    def begin_capture(self):
        self.captured = []

    def end_capture(self):
        calls, self.captured = self.captured, None
        return SimpleNamespace(launch=lambda stream: [call() for call in calls])


class Kernel:
    local_size_bytes = 0
    max_dynamic_shared_size_bytes = 48 * 1024

    def __init__(self, function):
        self.function = function

    def __call__(self, grid, block, arguments, shared_mem, stream):
        assert shared_mem <= self.max_dynamic_shared_size_bytes <= PROPERTIES["sharedMemPerBlockOptin"]
        values = [np.array(a.data.ptr if isinstance(a, DeviceArray) else a) for a in arguments]
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        sizes = (ctypes.c_int * (len(values) + 1))(*(value.nbytes for value in values))

        def call(alive=values):
            wrong = self.function(grid[0], block[0], shared_mem, pointers, sizes)
            assert wrong >= 0, f"{self.function.__name__} wrote past its shared memory"
            assert not wrong, f"argument {wrong} of {self.function.__name__} has the wrong size"

        call() if stream.captured is None else stream.captured.append(call)


def built(text, *options):
    """The path of a library compiled from C++ text. A worker finds there what the others have compiled."""
    path = LIBRARIES / f"{hashlib.sha256(repr([text, options]).encode()).hexdigest()}.so"
    if not path.exists():
        draft = path.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
        command = ["g++", "-xc++", "-", "-xnone", f"-I{HERE}", "-O1", "-w", "-pipe", "-shared", "-fPIC", "-o", draft]
        subprocess.run([*command, "-fno-exceptions", "-fno-gnu-unique", *options], input=text.encode(), check=True)
        draft.replace(path)
    return str(path)


@functools.cache
def raw_module(code, options):
    first, rest = code.split("\n", 1)
    launchers = "".join(
        f'extern "C" int run_{name}(int b, int t, int s, void** v, int* n) {{ return launch({name}, b,t,s,v,n); }}\n'
        for name in re.findall(r"__global__ void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)", code)
    )
    # The scheduler brings the C libraries with it, which saves each module the time to link them.
    scheduler = built('#include "scheduler.cpp"', "--std=c++17", "-Wl,--no-as-needed", "-lm")
    path = built(f'{first}\n#include "cuda_on_host.h"\n{rest}{launchers}', *options, "-nostdlib", scheduler)
    library = ctypes.PyDLL(path)  # this keeps the GIL, since all modules share the scheduler
    return SimpleNamespace(get_function=lambda name: Kernel(library[f"run_{name}"]))


class CudaError(RuntimeError):
    pass


def modules():
    """What to put in `sys.modules`."""
    cuda = SimpleNamespace(
        Stream=Stream,
        MemoryPool=lambda: SimpleNamespace(malloc=None, total_bytes=lambda: 0),
        using_allocator=contextlib.nullcontext,
        runtime=SimpleNamespace(
            CUDARuntimeError=CudaError,
            getDeviceCount=lambda: 1,
            setDevice=int,
            memGetInfo=lambda: (2**36, 2**36),
            getDeviceProperties=lambda n: PROPERTIES,
        ),
        driver=SimpleNamespace(CUDADriverError=CudaError),
        compiler=SimpleNamespace(CompileException=CudaError),
        nvrtc=SimpleNamespace(NVRTCError=CudaError),
        memory=SimpleNamespace(OutOfMemoryError=MemoryError),
    )
    cupy = SimpleNamespace(cuda=cuda, RawModule=raw_module, empty=lambda *form: np.empty(*form).view(DeviceArray))
    return {"cupy": cupy, "cupyx": SimpleNamespace(empty_pinned=np.empty)}
