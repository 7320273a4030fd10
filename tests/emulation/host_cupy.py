"""A stand-in for the little of CuPy that the back end uses, so that the CUDA kernels' logic runs without a GPU.

It says nothing about a real card: the tests marked `gpu` do that.
"""

import contextlib
import ctypes
import functools
import re
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np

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


@functools.cache
def raw_module(code, options):
    first, rest = code.split("\n", 1)
    launchers = "".join(
        f'extern "C" int run_{name}(int b, int t, int s, void** v, int* n) {{ return launch({name}, b,t,s,v,n); }}\n'
        for name in re.findall(r"__global__ void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)", code)
    )
    text = f'{first}\n#include "{Path(__file__).with_name("cuda_on_host.h")}"\n{rest}{launchers}'
    with tempfile.TemporaryDirectory() as folder:
        command = ["g++", "-xc++", "-", "-O1", "-w", "-shared", "-fPIC", "-fno-gnu-unique", "-o", f"{folder}/k.so"]
        subprocess.run([*command, *options], input=text.encode(), check=True)
        library = ctypes.CDLL(f"{folder}/k.so")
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
