"""Compiles a kernel for the GPU with as little waiting as Triton allows, by doing its slow steps at once."""

import gc
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, Future, wait
from contextlib import contextmanager
from contextvars import Context
from functools import cache
from threading import Thread
from typing import Any

import triton
from triton.runtime._async_compile import FutureKernel
from triton.runtime.cache import triton_key

TRITON_3_6 = triton.__version__.startswith("3.6.")


class _Threads(Executor):
    """Gives each job a thread. A ThreadPoolExecutor would refuse jobs once the main thread has ended."""

    def submit(self, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
        future: Future = Future()

        def run() -> None:
            try:
                future.set_result(job(*args, **kwargs))
            except BaseException as error:
                future.set_exception(error)

        Thread(target=run).start()
        return future


@contextmanager
def _without_collections() -> Iterator[None]:
    """A compile's many objects would make Python search all of torch's for garbage, in about 0.1 s."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collections()
def warm_up(kernel: Any, args: tuple, options: Mapping[str, Any]) -> Any:
    """What `kernel.warmup` gives: Triton's CompiledKernel for the current device."""
    starting = start_triton()
    hash(kernel)  # which parses its helpers, once
    wait(starting)
    return Context().run(_compile, kernel, args, options)  # apart from any AsyncCompileMode of the caller's


@cache
def start_triton() -> list[Future]:
    """Before its first kernel, Triton hashes its own files and builds its driver. This does not wait."""
    return [_Threads().submit(job) for job in (triton_key, lambda: triton.runtime.driver.active)]


def _compile(kernel: Any, args: tuple, options: Mapping[str, Any]) -> Any:
    with triton.AsyncCompileMode(_Threads()):
        compiled = kernel.warmup(*args, grid=(1,), **options)
        if not isinstance(compiled, FutureKernel):  # it was compiled before
            return compiled
        if TRITON_3_6:
            _build_launcher(kernel, args, options)
    return compiled.result()


def _build_launcher(kernel: Any, args: tuple, options: Mapping[str, Any]) -> None:
    """Triton 3.6 runs a C compiler for each signature, once the kernel is done. It finds this one cached."""
    from triton.backends.nvidia import driver

    from gemsedu.runtime.compiler import Specialisation

    source = driver.make_launcher({}, Specialisation(kernel, args, options).signature, None)
    paths = (driver.library_dirs(), driver.include_dirs, driver.libraries)
    driver.compile_module_from_src(source, "__triton_launcher", *paths)
