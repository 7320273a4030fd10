"""Flush denormal numbers to zero. Ahead of a wave front the field is full of them, and they are slow."""

import platform
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from sem.backends.cpu.lanes import BYTES, INT32, INT64

_MACHINE = platform.machine().lower()
_X86, _ARM = _MACHINE in ("x86_64", "amd64"), _MACHINE in ("aarch64", "arm64")
FLUSH = 0x8040 if _X86 else 1 << 24
"""MXCSR's flush-to-zero and denormals-are-zero bits, or FPCR's flush-to-zero bit."""


def _change_float_mode(typing: Any, keep: Any, add: Any) -> Any:
    """Set this thread's floating-point control register to `old & keep | add`, and return `old`."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        def call(name: str, result: ir.Type, *values: Any) -> Any:
            kind = ir.FunctionType(result, [value.type for value in values])
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

        def changed(old: Any) -> Any:
            return builder.or_(builder.and_(old, arguments[0]), arguments[1])

        old = INT64(0)
        if _X86:
            cell = cgutils.alloca_once(builder, INT32)
            call("llvm.x86.sse.stmxcsr", ir.VoidType(), builder.bitcast(cell, BYTES))
            old = builder.zext(builder.load(cell), INT64)
            builder.store(builder.trunc(changed(old), INT32), cell)
            call("llvm.x86.sse.ldmxcsr", ir.VoidType(), builder.bitcast(cell, BYTES))
        elif _ARM:
            old = call("llvm.aarch64.get.fpcr", INT64)
            call("llvm.aarch64.set.fpcr", ir.VoidType(), changed(old))
        return old

    return numba.int64(numba.int64, numba.int64), generate


change_float_mode: Any = intrinsic(_change_float_mode)
