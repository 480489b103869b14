"""The cheap launch and the plans behind it stay right however they are called, and stay few."""

import gc
import runpy
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import triton
from ops_support import DEVICE, assert_like_torch, assert_same, forget_plans, needs_gpu, op_object, values

from gemsedu import ops
from gemsedu.ops import address_table, dispatch
from gemsedu.runtime.compiler import Specialisation
from gemsedu.runtime.launch import Launch


def calls(x, index):
    """One call of each op, and a stack that needs a table."""
    return [
        ("eye", (5, 7), {"device": DEVICE}),
        ("fmin", (x, x.T), {}),
        ("take", (x, index), {}),
        ("permute_copy", (x, (1, 0)), {}),
        ("stack", ([x, x.T], 1), {}),
        ("stack", ([x[i % 9] for i in range(300)], 1), {}),
    ]


def run_all(module, x, index):
    return [getattr(module, name)(*args, **kwargs) for name, args, kwargs in calls(x, index)]


@pytest.fixture
def x():
    return values(40, 40)


@pytest.fixture
def index():
    return torch.arange(-20, 20, device=DEVICE)


def test_one_shape_with_other_dtypes_strides_and_alignments():
    size = 2**16 + 5
    for _ in range(2):
        for dtype in (torch.float16, torch.int8, torch.int16):
            a, b, out = (values(2 * size + 40, dtype=dtype, seed=seed) for seed in range(3))
            for start, step in ((0, 1), (1, 1), (8, 1), (0, 2)):
                left, right = a[start::step][:size], b[:size]
                assert_like_torch("fmin", left, right)
                assert_same(ops.fmin(right, right, out=out[start::step][:size]), right)
                assert_like_torch("stack", [right, left])


def test_a_tensor_that_changes_in_place_gets_a_new_plan(x):
    other = x + 1
    assert_like_torch("fmin", x, other)
    assert_like_torch("fmin", x.t_(), other)
    assert ops.fmin(x.requires_grad_(), other).requires_grad


def test_the_cache_is_bounded_and_keeps_no_tensor(monkeypatch):
    monkeypatch.setattr(dispatch, "CACHE_LIMIT", 10 * dispatch.PLAN_WEIGHT)
    forget_plans()
    for size in range(1, 40):
        x = values(size)
        assert_like_torch("permute_copy", x, [0])
        assert 0 < len(op_object("permute_copy")._latest) <= len(op_object("permute_copy")._plans) <= 11
    last = weakref.ref(x)
    del x
    gc.collect()
    assert last() is None


def test_a_table_too_long_to_upload_is_written_by_a_kernel(monkeypatch):
    monkeypatch.setattr(address_table, "UPLOAD_LIMIT", 100)
    monkeypatch.setattr(torch, "from_numpy", None)
    assert_like_torch("stack", list(values(2 * address_table.BATCH + 1, 5)), 1)


def test_threads(index):
    def work(seed):
        x = values(40, 40, seed=seed)
        stream = torch.cuda.Stream() if DEVICE == "cuda" else None
        if stream:
            stream.wait_stream(torch.cuda.default_stream())
        with torch.cuda.stream(stream):
            for _ in range(2):
                assert_same(run_all(ops, x, index), run_all(torch, x, index))

    forget_plans()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_the_signature_that_a_launcher_is_built_for_is_the_compilers(monkeypatch, x):
    launches = []
    monkeypatch.setattr(Launch, "__call__", lambda launch, _, addresses: launches.append((launch, addresses)))
    ops.stack([x, x], 1)
    ((launch, addresses),) = launches
    kernel = Specialisation(launch.kernel, launch.stand_ins(addresses), launch.options)
    assert kernel.signature == kernel.compiled.src.signature


@pytest.mark.parametrize("most", [2**14, 2**23, 2**26, 2**30])
@pytest.mark.parametrize("name", ops.__all__)
def test_200_random_shapes_compile_at_most_25_kernels(name, most):
    count = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "compiles.py"))["count"]
    assert 1 <= count(name, most) <= 25


@needs_gpu
def test_work_goes_to_the_current_stream_and_the_host_does_not_wait(x, index):
    scalar = torch.tensor(3.0)
    want = [*run_all(torch, x + 1, index), torch.fmin(x + 1, scalar)]
    run_all(ops, x, index), ops.fmin(x, scalar)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        run_all(ops, x, index), ops.fmin(x, scalar), x + 1  # the first allocation on a stream may wait
        torch.cuda._sleep(10**9)
        x += 1
        got = [*run_all(ops, x, index), ops.fmin(x, scalar)]
        assert not stream.query()
    stream.synchronize()
    assert_same(got, want)


@needs_gpu
def test_a_cuda_graph_replays_on_new_values(x, index):
    run_all(ops, x, index)
    forget_plans()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        got = run_all(ops, x, index)
    for seed in (1, 2):
        x.copy_(values(40, 40, seed=seed))
        graph.replay()
        assert_same(got, run_all(torch, x, index))


@needs_gpu
def test_a_first_call_inside_tritons_async_compile_mode(x, index):
    forget_plans()
    with ThreadPoolExecutor() as pool, triton.AsyncCompileMode(pool):
        assert_same(run_all(ops, x, index), run_all(torch, x, index))


@needs_gpu
def test_nothing_is_allocated_but_the_output_and_a_table(x, index):
    for name, args, kwargs in [*calls(x, index), ("fmin", (x.half().T, x[0]), {})]:
        torch.cuda.reset_peak_memory_stats()
        result = getattr(ops, name)(*args, **kwargs)
        assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() <= 4096
        del result


@needs_gpu
def test_over_2_to_the_31_elements():
    if torch.cuda.mem_get_info()[0] < 20 * 2**30:
        pytest.skip("needs 20 GB of GPU memory")
    x = torch.randint(-128, 128, (46_349, 46_351), dtype=torch.int8, device="cuda")
    index = torch.tensor([-1, 2**31, 5], device="cuda")
    for name, *args in [
        ("fmin", x, x[0]),
        ("take", x.T, index),
        ("permute_copy", x, (1, 0)),
        ("stack", [x[1:], x[:-1]], 2),
    ]:
        assert torch.equal(getattr(ops, name)(*args), getattr(torch, name)(*args))
    for shape in ((50_000,), (2, 5_000_000)):
        assert torch.equal(*(module.eye(*shape, dtype=torch.int8, device="cuda") for module in (ops, torch)))
    del x, args
    torch.cuda.empty_cache()  # other processes, such as the next test's, need the memory


@needs_gpu
def test_a_bad_index_is_a_device_assert():
    """In a process of its own, since the assert ends the CUDA context."""
    code = "import torch, gemsedu; x = torch.ones(3).cuda(); gemsedu.ops.take(x, x.long() + 2).sum().item()"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode != 0
    assert "index out of range" in done.stdout + done.stderr
