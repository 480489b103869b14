"""Ordinary launches in the simulator: they give what a GPU gives, and refuse what a GPU refuses."""

import threading

import pytest
import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

from gemsedu.runtime import errors
from gemsedu.runtime.host import record
from gemsedu.runtime.interception import run
from gemsedu.runtime.recording import Recording

NAN = float("nan")


@triton.jit
def apply(function: tl.constexpr, a_ptr, b_ptr, out_ptr, n):
    i = tl.arange(0, 8)
    tl.store(out_ptr + i, function(tl.load(a_ptr + i, i < n), tl.load(b_ptr + i, i < n)), i < n)


@triton.jit
def copy(x_ptr, out_ptr, n, shift=0, BLOCK: tl.constexpr = 4):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out_ptr + i, tl.load(x_ptr + i + shift, i < n), i < n)


@triton.jit
def minimum(a, b):
    return tl.minimum(a, b)


@triton.jit
def builtin_min(a, b):
    return min(a, b)


@triton.jit
def add(a, b):
    return a + b


@triton.jit
def less(a, b):
    return a < b


@triton.jit
def unequal_to_itself(a, b):
    return a != a


@triton.jit
def isnan(a, b):
    return libdevice.isnan(a)


@triton.jit
def pick_bytes(a, b):
    return libdevice.byte_perm(a, -0x22334456, b)  # 0xDDCCBBAA


@triton.jit
def first(a, b):
    return a


@triton.jit
def full(a, b):
    return tl.full([8], 1.5, tl.bfloat16)


@triton.jit
def both_positive(a, b):
    return (a > 0) and (b > 0)


@triton.jit
def either_positive(a, b):
    return (a > 0) or (b > 0)


@triton.jit
def divide(a, b):
    return a // b * 10 + a % b


@triton.jit
def running_sum(a, b):
    return tl.where(tl.arange(0, 8) < 3, a, 0).cumsum(0)


BF16, F32, I32 = torch.bfloat16, torch.float32, torch.int32


@pytest.mark.filterwarnings("ignore:Logical operators")
@pytest.mark.parametrize(
    ("function", "dtype", "a", "b", "out_dtype", "expected"),
    [
        (minimum, F32, [NAN, 2], [1, NAN], F32, [1, 2]),
        (minimum, BF16, [-2, 3], [-5, -1], BF16, [-5, -1]),
        (builtin_min, I32, [1, 9], [5, 2], I32, [1, 2]),
        (add, BF16, [1.5, 256], [-4, 3], BF16, [-2.5, 260]),
        (less, BF16, [-2, -5], [-5, -2], torch.bool, [False, True]),
        (less, torch.uint8, [200, 1], [1, 200], torch.bool, [False, True]),
        (unequal_to_itself, BF16, [NAN, 1], [0, 0], torch.bool, [True, False]),
        (isnan, F32, [NAN, 1], [0, 0], torch.bool, [True, False]),
        (pick_bytes, I32, [0x44332211, -2], [0x0741, 0x5304], I32, [0x11DDAA22, -0x44000156]),
        (first, I32, [1, -3], [0, 0], BF16, [1, -3]),
        (first, torch.bool, [True, False], [0, 0], BF16, [1, 0]),
        (first, torch.float64, [1, 1 + 2**-8 + 2**-40], [0, 0], BF16, [1, 1 + 2**-7]),
        (first, F32, [1 + 3 * 2**-9, 1 + 2**-8], [0, 0], BF16, [1 + 2**-7, 1]),
        (full, F32, [0], [0], BF16, [1.5]),
        (both_positive, I32, [1, 1, 0], [1, 0, 1], torch.bool, [True, False, False]),
        (either_positive, I32, [0, 1, 0], [0, 0, 1], torch.bool, [False, True, True]),
        (divide, I32, [-7, 7], [2, -2], I32, [-31, -29]),
        (running_sum, I32, [1, 2, 3], [0, 0, 0], I32, [1, 3, 6]),
    ],
)
def test_arithmetic_is_the_gpus(function, dtype, a, b, out_dtype, expected):
    out = torch.empty(len(a), dtype=out_dtype)
    run(apply, (1,), function, torch.tensor(a, dtype=dtype), torch.tensor(b, dtype=dtype), out, len(a))
    assert out.tolist() == expected


def test_an_argument_from_2_to_the_31_is_int64():
    @triton.jit
    def negate(out_ptr, n):
        tl.store(out_ptr, -n)

    out = torch.zeros(1, dtype=torch.int64)
    run(negate, [1], out, 2**31 + 5)
    assert out.item() == -(2**31) - 5


def test_programs_take_their_own_paths():
    @triton.jit
    def collatz(out_ptr, limit):
        n = tl.program_id(0) + tl.program_id(1) * tl.num_programs(0)
        if n == 0 or n > limit:
            return
        steps, value = 0, n
        while value != 1:
            if value % 2 == 0:  # noqa: SIM108
                value = value // 2
            else:
                value = 3 * value + 1
            steps += 1
        for i in range(n, 0, -2):
            steps += 1000 * i
        tl.store(out_ptr + n, steps)

    def steps(n):
        return 0 if n == 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    out = torch.full((30,), -1)
    run(collatz, (6, 5), out, 27)
    assert out.tolist() == [-1, *(steps(n) + 1000 * sum(range(n, 0, -2)) for n in range(1, 28)), -1, -1]


def test_reductions_and_dot():
    @triton.jit
    def attend(x_ptr, out_ptr, best_ptr):
        i = tl.arange(0, 16)
        x = tl.load(x_ptr + i[:, None] * 16 + i[None, :])
        scores = tl.dot(x, x.T, input_precision="ieee")
        weights = tl.exp(scores - tl.max(scores, 1)[:, None])
        tl.store(out_ptr + i[:, None] * 16 + i[None, :], weights / tl.sum(weights, 1, keep_dims=True))
        tl.store(best_ptr + i, tl.argmax(x, 0))

    x = torch.randn(16, 16, generator=torch.Generator().manual_seed(0)) / 3
    out, best = torch.empty(16, 16), torch.empty(16, dtype=torch.int64)
    run(attend, (1,), x, out, best)
    torch.testing.assert_close(out, (x @ x.T).softmax(1))
    assert torch.equal(best, x.argmax(0))


def test_atomics_and_a_lock():
    @triton.jit
    def count(tickets_ptr, counter_ptr, lock_ptr, total_ptr):
        tl.store(tickets_ptr + tl.program_id(0), tl.atomic_add(counter_ptr, 1))
        while tl.atomic_cas(lock_ptr, 0, 1) == 1:
            pass
        tl.store(total_ptr, tl.load(total_ptr) + 2)
        tl.atomic_xchg(lock_ptr, 0)

    tickets, counter, lock, total = (torch.zeros(n, dtype=I32) for n in (9, 1, 1, 1))
    run(count, (9,), tickets, counter, lock, total)
    assert (sorted(tickets.tolist()), counter.item(), total.item()) == (list(range(9)), 9, 18)


def test_a_pointer_table_finds_its_tensors_and_guards_them():
    @triton.jit
    def gather(table_ptr, out_ptr, at):
        i = tl.arange(0, 2)
        tl.store(out_ptr + i, tl.load(tl.load(table_ptr + i).to(out_ptr.dtype) + at))

    tensors, out = [torch.arange(3.0), torch.arange(10.0, 15)], torch.empty(2)
    table = torch.tensor([tensor.data_ptr() for tensor in tensors])
    run(gather, (1,), table, out, 2)
    assert out.tolist() == [2, 12]
    with pytest.raises(errors.OutOfBounds, match="pointer table has 3 elements"):
        run(gather, (1,), table, out, 3)
    with pytest.raises(errors.OutOfBounds, match="leads to no tensor"):
        run(gather, (1,), torch.tensor([64, 2**40]), out, 0)


def test_a_stray_store_is_refused_before_it_happens():
    memory = torch.zeros(16)
    with pytest.raises(errors.OutOfBounds) as caught:
        run(copy, (2,), torch.ones(8), memory[:6], 8)
    assert "writes past the end of `out_ptr`" in str(caught.value)
    assert "Program 1 stores to 4..7, so 2 lanes fall outside" in str(caught.value)
    assert caught.value.line.text.startswith("tl.store(out_ptr + i")
    assert not memory[6:].any()


@pytest.mark.parametrize("shift", [-1, 2**40])
def test_a_stray_load_names_its_own_tensor(shift):
    with pytest.raises(errors.OutOfBounds, match=r"reads .* `x_ptr`"):
        run(copy, (1,), torch.ones(4), torch.ones(4), 4, shift)


@pytest.mark.parametrize(
    ("grid", "error", "words"),
    [
        ((1, 65536), errors.GridLimit, "Axis 1"),
        (3, errors.KernelError, "tuple"),
        ((1.5,), errors.KernelError, "whole"),
    ],
)
def test_bad_grids(grid, error, words):
    with pytest.raises(error, match=words):
        run(copy, grid, torch.ones(4), torch.ones(4), 4)


def test_a_refusal_is_tritons_own_kind_of_error():
    with pytest.raises(triton.CompilationError, match="power of 2"):
        run(copy, (1,), torch.ones(4), torch.ones(4), 4, BLOCK=3)


def test_an_assertion_fires_only_when_compiled_in():
    @triton.jit
    def positive(x_ptr):
        tl.device_assert(tl.load(x_ptr) > 0, 'x is "low"')

    run(positive, (1,), torch.zeros(1))
    with pytest.raises(errors.DeviceAssertion, match='x is "low"'):
        run(positive, (1,), torch.zeros(1), debug=True)


def test_printing(capsys):
    @triton.jit
    def show():
        tl.device_print("i", tl.program_id(0) * 2 + tl.arange(0, 2))

    run(show, (2,))
    assert capsys.readouterr().out.splitlines()[-2:] == [
        "pid (1, 0, 0) idx (0) i: 2",
        "pid (1, 0, 0) idx (1) i: 3",
    ]


def test_a_redefined_helper_takes_effect():
    helper = add

    @triton.jit
    def kernel(x_ptr):
        tl.store(x_ptr, helper(tl.load(x_ptr), 3))

    x = torch.tensor([5])
    run(kernel, (1,), x)
    helper = minimum
    run(kernel, (1,), x)
    assert x.item() == 3


def test_autotuning_remembers_no_winner():
    tuned = triton.autotune([triton.Config({"BLOCK": 2}), triton.Config({"BLOCK": 8})], key=["n"])(copy)
    x, out = torch.arange(7.0), torch.empty(7)
    with record(Recording(config=1)) as recording:
        tuned[lambda meta: (triton.cdiv(7, meta["BLOCK"]),)](x, out, 7)
    assert torch.equal(x, out)
    assert (recording.configs, recording.launches[0].grid, tuned.cache) == (2, (1, 1, 1), {})


def test_a_recording_knows_where_each_value_came_from():
    x, out = torch.arange(7.0), torch.empty(6)
    with record(Recording(keep_masked=True)) as recording:
        copy[(2,)](x.clone(), out, 6, 1)
    (clone,), (launch,) = recording.torch_ops, recording.launches
    store = launch.accesses[-1]
    assert store.program.tolist() == [0, 0, 0, 0, 1, 1]
    assert ((store.source - clone.writes[0].address) // 4).tolist() == [1, 2, 3, 4, 5, 6]
    assert store.masked_off.lane.tolist() == [2, 3]


def test_sampled_accesses_add_up_to_the_whole():
    @triton.jit
    def fill(out_ptr, n):
        for start in range(tl.program_id(0) * 256, n, tl.num_programs(0) * 256):
            tl.store(out_ptr + start + tl.arange(0, 256), 1)

    n = 2**31 - 2**24
    with record(Recording(sample=True, ghosts={})) as recording:
        fill[(2**16,)](torch.empty(n, dtype=torch.int8), n)
    (launch,) = recording.launches
    assert launch.sampled
    assert sum(len(access.address) * access.weight for access in launch.accesses) == pytest.approx(n)


def test_threads_do_not_see_each_others_recordings():
    out = torch.zeros(4)
    with record(Recording()) as recording:
        thread = threading.Thread(target=run, args=(copy, (1,), torch.ones(4), out, 4))
        thread.start()
        thread.join()
    assert out.all() and not recording.launches
