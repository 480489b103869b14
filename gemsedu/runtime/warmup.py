"""Compiles kernels for the GPU with as little waiting as Triton allows, by doing its slow steps at once."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from functools import cache
from typing import Any

import triton
from triton.runtime._async_compile import FutureKernel
from triton.runtime.cache import triton_key

TRITON_3_6 = triton.__version__.startswith("3.6.")

Call = tuple[Any, tuple, Mapping[str, Any]]  # a kernel, its arguments and its options


def compile_all(calls: Sequence[Call]) -> list[Any]:
    """Triton's CompiledKernel for each call, on the current device."""
    _start_triton()
    return Context().run(_compile_all, calls)  # apart from any AsyncCompileMode of the caller's


@cache
def _start_triton() -> None:
    """Before its first kernel, Triton hashes its own files and builds its driver."""
    with ThreadPoolExecutor() as pool:
        pool.submit(triton_key)
        triton.runtime.driver.active.get_current_device()


def _compile_all(calls: Sequence[Call]) -> list[Any]:
    kernels = []
    with ThreadPoolExecutor() as pool, triton.AsyncCompileMode(pool):
        for kernel, args, options in calls:
            kernels.append(kernel.warmup(*args, grid=(1,), **options))
            if TRITON_3_6 and isinstance(kernels[-1], FutureKernel):
                pool.submit(_build_launcher, kernel, args, options)
    return [kernel.result() if isinstance(kernel, FutureKernel) else kernel for kernel in kernels]


def _build_launcher(kernel: Any, args: tuple, options: Mapping[str, Any]) -> None:
    """Triton 3.6 runs a C compiler for each signature, once the kernel is done. It finds this one cached."""
    from triton.backends.nvidia import driver

    from gemsedu.runtime.compiler import Specialisation

    source = driver.make_launcher({}, Specialisation(kernel, args, options).signature, None)
    paths = (driver.library_dirs(), driver.include_dirs, driver.libraries)
    driver.compile_module_from_src(source, "__triton_launcher", *paths)
