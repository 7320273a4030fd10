"""A formula gives the same numbers on arrays, in the CPU's vectors and in CUDA C, and a branch in it is an error."""

import sys

import numba
import numpy as np
import pytest
from numba.extending import intrinsic

from sem.backends.cpu.lanes import Vectors
from sem.backends.tracing import CudaNumber, spell
from sem.compiling import KERNELS
from sem.physics.functions import exp, log, maximum, minimum, sqrt, where

WIDTH = 8
TOLERANCES = {"float32": 2e-6, "float64": 1e-14}


def formula(a, b):
    clipped = minimum(maximum(a, -0.5), np.float64(2) * b)
    return where(a >= b, log(b), exp(a)) + sqrt(abs(a)) * clipped + where(a > 0, 1.0, 3.0) + where(a <= 0 * b, b, 0)


def inputs_and_truth(precision):
    a = np.array([-2, -0.25, 0, 0.3, 0.7, 1, 3, 5], precision)
    b = np.array([0.5, 2, 1, 0.1, 0.7, 4, 1.1, 9], precision)
    truth = [
        (np.log(y) if x >= y else np.exp(x)) + abs(x) ** 0.5 * min(max(x, -0.5), 2 * y) + (1 if x > 0 else 3 + y)
        for x, y in zip(a.tolist(), b.tolist(), strict=True)
    ]
    return a, b, pytest.approx(truth, rel=TOLERANCES[precision])


def test_on_arrays():
    a, b, truth = inputs_and_truth("float64")
    assert formula(a, b) == truth


@pytest.mark.parametrize("precision", TOLERANCES)
def test_in_the_vectors_of_the_cpu(precision):
    @intrinsic
    def evaluate(typing, first, second):
        def generate(context, builder, signature, arguments):
            vectors = Vectors(builder, precision, WIDTH, 1)
            a, b = (builder.inttoptr(address, vectors.vector.as_pointer()) for address in arguments)
            vectors.store(formula(vectors.load(a), vectors.load(b)), a)

        return numba.void(numba.int64, numba.int64), generate

    a, b, truth = inputs_and_truth(precision)
    numba.njit(lambda first, second: evaluate(first, second))(a.ctypes.data, b.ctypes.data)
    assert a == truth


def check_cuda(precision):
    from sem.backends.cuda.runtime import CudaQueue

    lines = []
    result = formula(CudaNumber(lines, "a[threadIdx.x]"), CudaNumber(lines, "b[threadIdx.x]"))
    source = (
        f"typedef {'float' if precision == 'float32' else 'double'} real;\nconstexpr int CONSTANTS = 1;\n"
        f"{(KERNELS / 'device.cuh').read_text(encoding='utf-8')}\n"
        f'extern "C" __global__ void evaluate(real* a, real* b) {{ {" ".join(lines)}'
        f" a[threadIdx.x] = {spell(result)}; }}"
    )
    queue = CudaQueue()
    a, b, truth = inputs_and_truth(precision)
    kernel = sys.modules["cupy"].RawModule(code=source, options=("--std=c++17",)).get_function("evaluate")
    on_device = queue.upload(a), queue.upload(b)
    queue.launch(kernel, 1, WIDTH, *on_device)
    assert queue.fetch(on_device[0]) == truth


@pytest.mark.gpu
@pytest.mark.parametrize("precision", TOLERANCES)
def test_on_a_gpu(precision):
    check_cuda(precision)


@pytest.mark.slow
def test_on_the_emulated_gpu(emulated_gpu):
    check_cuda("float32")


@pytest.mark.parametrize(
    "branch",
    [bool, lambda x: x == 0, lambda x: x != 0, lambda x: max(x, 0.0), lambda x: np.where(x, 1.0, 2.0), np.sqrt],
)
def test_a_branch_or_a_numpy_function_is_an_error(branch):
    with pytest.raises(TypeError):
        branch(CudaNumber([], "value"))
