"""The first call's compile, through Triton's own launch path with a stand-in for the GPU's driver."""

import gc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
import triton
import triton.language as tl
from triton.compiler import CompilationError, CompiledKernel

from gemsedu.runtime import compiler, device, interception, warmup


@pytest.fixture
def kernel(monkeypatch):
    driver = SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: compiler.TARGET,
    )
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setattr(triton.JITFunction, "run", interception._triton_launch)
    monkeypatch.setattr(warmup, "_build_launcher", lambda *args: None)  # it links against the driver

    @triton.jit
    def ones_kernel(out_ptr, BLOCK: tl.constexpr):
        tl.store(out_ptr + tl.arange(0, BLOCK), 1)

    return ones_kernel


def test_a_kernel_is_compiled_once_even_inside_the_callers_own_async_mode(kernel):
    with ThreadPoolExecutor() as pool, triton.AsyncCompileMode(pool):
        first = warmup.warm_up(kernel, (torch.empty(8), 8), {"num_warps": 2})
    assert isinstance(first, CompiledKernel)
    assert first.metadata.num_warps == 2
    assert warmup.warm_up(kernel, (torch.empty(8), 8), {"num_warps": 2}) is first


def test_a_failed_compile_raises_and_leaves_triton_as_it_was(kernel):
    with pytest.raises(CompilationError, match="power of 2"):
        warmup.warm_up(kernel, (torch.empty(8), 7), {})
    assert isinstance(kernel.warmup(torch.empty(8), 8, grid=(1,)), CompiledKernel)


def test_a_thread_that_outlives_the_main_one_can_still_compile(kernel, monkeypatch):
    monkeypatch.setattr("concurrent.futures.thread._shutdown", True)  # as Python sets it then
    warmup.start_triton.cache_clear()
    assert isinstance(warmup.warm_up(kernel, (torch.empty(8), 8), {}), CompiledKernel)


@pytest.mark.parametrize("enabled", [True, False])
def test_garbage_collection_is_left_as_it_was(kernel, enabled):
    (gc.enable if enabled else gc.disable)()
    try:
        with pytest.raises(CompilationError):
            warmup.warm_up(kernel, (torch.empty(8), 7), {})
        assert gc.isenabled() == enabled
    finally:
        gc.enable()


@pytest.mark.parametrize(("wanted", "starts"), [("cuda", 1), ("cpu", 0)])
def test_triton_starts_to_set_itself_up_once_a_gpu_is_chosen(monkeypatch, wanted, starts):
    monkeypatch.setenv("GEMSEDU_DEVICE", wanted)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(device, "gpu_problem", lambda: None)
    monkeypatch.setattr(device, "_simulate_always", lambda: None)
    monkeypatch.setattr(warmup, "start_triton", start := Mock())
    assert device.choose_device.__wrapped__() == wanted
    assert start.call_count == starts
