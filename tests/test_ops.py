"""The reference ops against torch: its own samples, its errors, `out=` and its derivatives."""

import itertools

import pytest
import torch
from ops_support import DEVICE, DTYPES, REALS, assert_like_torch, assert_same, outcome, values
from torch.autograd import forward_ad

import gemsedu
from gemsedu import ops


@pytest.fixture(scope="module", params=ops.__all__)
def info(request):
    from torch.testing._internal.common_methods_invocations import op_db

    return next(info for info in op_db if info.name == request.param)


def on_device(info, kwargs):
    return {"device": DEVICE, **kwargs} if info.name == "eye" else kwargs


def test_opinfo_samples(info):
    for dtype in [dtype for dtype in DTYPES if dtype in info.supported_dtypes(DEVICE)]:
        for sample in info.sample_inputs(DEVICE, dtype):
            assert_like_torch(info.name, sample.input, *sample.args, **on_device(info, sample.kwargs))


def test_opinfo_reference_inputs(info):
    for dtype in (torch.bfloat16, torch.int64):
        for sample in info.reference_inputs(DEVICE, dtype):
            assert_like_torch(info.name, sample.input, *sample.args, **on_device(info, sample.kwargs))


def test_opinfo_error_inputs(info):
    for bad in info.error_inputs(DEVICE) if info.error_inputs_func else ():
        with pytest.raises(bad.error_type):
            getattr(ops, info.name)(bad.sample_input.input, *bad.sample_input.args, **bad.sample_input.kwargs)


@pytest.mark.parametrize("name", ops.__all__)
def test_the_checker_passes_it(name):
    report = gemsedu.check(name, getattr(ops, name), quiet=True)
    assert report.passed, report.findings


def empty(*shape, dtype=torch.float32):
    return torch.zeros(shape, dtype=dtype, device=DEVICE)


def longs(*numbers):
    return torch.tensor(numbers, dtype=torch.int64, device=DEVICE)


# Each runs once with torch as `m` and once with gemsedu.ops, on a fresh 2 by 3 `x` and 3 by 3 `y`.
CORNERS = [
    "m.eye(-1)",
    "m.eye(2, -1)",
    "m.eye(2, None)",
    "m.eye(2.0)",
    "m.eye(True)",
    "m.eye(n=2, m=3)",
    "m.eye(torch.tensor(2))",
    "m.eye(0, 3)",
    "m.eye(2**40)",
    "m.eye(2, dtype=int)",
    "m.eye(3, dtype=torch.float8_e4m3fn).float()",
    "m.eye(2, requires_grad=True).requires_grad",
    "m.eye(2, dtype=torch.int32, requires_grad=True)",
    "m.eye(2, device='meta')",
    "m.eye(2, out=empty(5, dtype=torch.int8))",
    "m.eye(2, dtype=torch.float64, out=empty(5))",
    "m.eye(2, device='meta', out=empty(5))",
    "m.eye(2, 3, out=x.requires_grad_())",
    "m.eye(2, out=3)",
    "m.fmin(x, 1)",
    "m.fmin(x, x.cfloat())",
    "m.fmin(x, empty(4))",
    "m.fmin(x, x.to('meta'))",
    "m.fmin(x.to('meta'), x.to('meta'))",
    "m.fmin(x.half(), torch.tensor(0.1))",
    "m.fmin(torch.tensor(-1e10, dtype=torch.float64), x.half())",
    "m.fmin(x.byte(), longs(-1)[0])",
    "m.fmin(longs(2049, 2**24 + 2**16 + 1), torch.inf + empty(2, dtype=torch.bfloat16))",
    "m.fmin(x.T, x.T.contiguous()).stride()",
    "m.fmin(x.T[:, :1], x.T).stride()",
    "m.fmin(x, (x * 1j).conj().imag)",
    "m.fmin(empty(0, 3), x[0])",
    "m.fmin(x.T, -x.T, out=empty(0)).stride()",
    "m.fmin(x, -x, out=empty(4))",
    "m.fmin(x.half() / 3, x.byte(), out=empty(0, dtype=torch.float64))",
    "m.fmin(x, -x, out=empty(0, dtype=torch.complex64))",
    "m.fmin(x, -x, out=empty(0, dtype=torch.int32))",
    "m.fmin(x, -x, out=empty(1).expand(2, 3))",
    "m.fmin(x, 4 - x, out=x)",
    "m.fmin(y.T[::2], 4 - x, out=y.T[::2])",
    "m.fmin(x, x[0], out=x)",
    "m.fmin(y, y, out=y.T)",
    "m.fmin(v := empty(3), x, out=v)",
    "m.fmin(y[0], 4 - x, out=y[0])",
    "m.fmin(y[:, 0], y[:, 1], out=y[:, 2])",
    "m.fmin(x.requires_grad_(), x, out=empty(0))",
    "m.fmin(x, x, out=y[:2])._version",
    "m.take(x, longs(1).int())",
    "m.take(x, [0])",
    "m.take(empty(0), longs(0))",
    "m.take(empty(0), longs())",
    "m.take(x[0, 1], longs(-1, 0))",
    "m.take(x.T, longs(1)[0])",
    "m.take((x * 1j).conj(), longs(1, -1))",
    "m.take(x, longs(1, 2), out=empty(3))",
    "m.take(x, longs(1, 2), out=empty(0).double())",
    "m.take(x, longs(1, 2), out=empty(1).expand(2))",
    "m.take(x, longs(1, 2), out=x[0, :2])",
    "m.take(x.long(), i := longs(1, 2), out=i)",
    "m.take(x * 1j, longs(1, 2), out=empty(2, dtype=torch.complex64).conj())",
    "m.permute_copy(x, [0])",
    "m.permute_copy(x, [0, -2])",
    "m.permute_copy(x, [0, 2])",
    "m.permute_copy(x, [1.0, 0])",
    "m.permute_copy(x, [True, False])",
    "m.permute_copy(x[0], 0)",
    "m.permute_copy(x[0, 1], [])",
    "m.permute_copy(x[0, 1], [0])",
    "m.permute_copy(x.T, [0, 1]).stride()",
    "m.permute_copy(x, [0, 1]).data_ptr() == x.data_ptr()",
    "m.permute_copy(empty(0, 3), [1, 0])",
    "m.permute_copy((x * 1j).conj(), [1, 0])",
    "m.permute_copy(x.to(torch.uint16), [1, 0]).long()",
    "m.permute_copy(x, [1, 0], out=empty(5))",
    "m.permute_copy(x, [1, 0], out=empty(0).double())",
    "m.permute_copy(x, [1, 0], out=empty(1).expand(3, 2))",
    "m.permute_copy(y, [1, 0], out=y)",
    "m.permute_copy(x, [1, 0], out=x)",
    "m.permute_copy(x.requires_grad_(), [1, 0], out=empty(0)).requires_grad",
    "m.stack([])",
    "m.stack(x)",
    "m.stack([x, 1])",
    "m.stack([x], 3)",
    "m.stack([x], -4)",
    "m.stack([x, x.T], 7)",
    "m.stack([x, empty(0)])",
    "m.stack([x, x], True)",
    "m.stack([x, -x], axis=1)",
    "m.stack([empty(0, 3)] * 2)",
    "m.stack([x[0, 1].double(), x[0, 2].half()])",
    "m.stack([x, (x * 1j).conj(), x.cdouble()], 2)",
    "m.stack([x.to(torch.uint16), x])",
    "m.stack([x.to(torch.uint16), x.int()])",
    "m.stack([x.to(torch.float8_e5m2)] * 2).float()",
    "m.stack([x, x.to('meta')])",
    "m.stack([x, x], 2, out=empty(3))",
    "m.stack([x, x], out=empty(0).int())",
    "m.stack([x / 3, x], out=empty(0).half())",
    "m.stack([x, x > 2], out=empty(0).cfloat())",
    "m.stack([x.long() + 2049, x.half()], out=empty(0).double())",
    "m.stack([x, x], out=empty(1).expand(2, 2, 3))",
    "m.stack([x], out=x[None])",
]


@pytest.mark.parametrize("call", CORNERS)
def test_corner_behaves_as_in_torch(call):
    def run(module):
        x, y = (torch.arange(3.0 * n, device=DEVICE).view(n, 3) for n in (2, 3))
        return eval(call, {**globals(), "m": module, "x": x, "y": y})

    (want, torch_warnings), (got, our_warnings) = outcome(run, torch), outcome(run, ops)
    if isinstance(want, torch.Tensor):
        assert_same(got, want)
    else:
        assert got == want
    assert our_warnings == torch_warnings


@pytest.mark.parametrize("first", REALS)
def test_every_pair_of_dtypes_promotes_as_in_torch(first):
    for second in REALS:
        a, b = values(40, dtype=first), values(40, dtype=second, seed=1)
        assert_like_torch("fmin", a, b)
        assert_like_torch("fmin", a, b[7])
        assert_like_torch("stack", [a, b], 1)


@pytest.mark.parametrize("bad", [6, -7, 2**32, -(2**63)])
def test_take_refuses_an_index_out_of_range(bad):
    with pytest.raises(IndexError, match="out of range"):
        ops.take(torch.arange(6.0), torch.tensor([0, bad]))


def test_sparse_input_is_refused_even_after_a_dense_call():
    x = torch.ones(2, 2, device=DEVICE)
    ops.fmin(x, x + 1)
    with pytest.raises(NotImplementedError, match="sparse"):
        ops.fmin(x.to_sparse(), x)


def test_an_input_that_interleaves_with_out_is_read_before_it_is_written():
    memory = torch.arange(4001.0, device=DEVICE)
    want = memory[:-2:2].clone()
    assert_same(ops.fmin(memory[:-2:2], memory[:-2:2] + 1, out=memory[2::2]), want)


def test_stack_takes_any_number_of_inputs_and_of_layouts():
    x = values(3, 3000)
    assert_like_torch("stack", [x[:, i : i + 2] for i in range(1030)], 1)
    assert_like_torch("stack", [x[:, :: i + 1][:, :5] for i in range(11)], -1)


def test_a_rank_beyond_the_usual():
    assert_like_torch("permute_copy", values(*[2] * 12), list(range(12))[::-1])


def leaf(*shape, dtype=torch.float64):
    return values(*shape, dtype=dtype, seed=sum(shape)).requires_grad_()


DIFFERENTIABLE = {
    "fmin": lambda m, a, b: m.fmin(a, b[0].float()),
    "fmin of ties": lambda m, a, b: m.fmin(a, a.detach() + 0 * b),
    "fmin with integers": lambda m, a, b: m.fmin(longs(3, -1, 3, 0), a),
    "stack with integers": lambda m, a, b: m.stack([a, longs(3, -1, 3, 0).expand(2, 3, 4), b], 1),
    "take": lambda m, a, b: m.take(a.mT, longs(3, -1, 3, 0).view(2, 2)),
    "permute_copy": lambda m, a, b: m.permute_copy(a, (2, 0, -2)),
    "stack": lambda m, a, b: m.stack([a, b.float(), a.detach(), a], -2),
    "complex stack": lambda m, a, b: m.stack([a, (b * 1j).conj()], 1),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_derivatives_are_torchs(name):
    def derivatives(module):
        a, b = leaf(2, 3, 4), leaf(2, 3, 4).detach().flip(1).requires_grad_()
        result = DIFFERENTIABLE[name](module, a, b)
        weights = values(*result.shape, dtype=result.dtype).nan_to_num(1, 2, 3).requires_grad_()
        first = torch.autograd.grad(result, (a, b), weights, create_graph=True, materialize_grads=True)
        second = torch.autograd.grad(first[0].sum(), weights)
        with forward_ad.dual_level(), torch.no_grad():
            dual = DIFFERENTIABLE[name](module, forward_ad.make_dual(a.detach(), a.nan_to_num(1, 2, 3)), b)
            return result, first, second, forward_ad.unpack_dual(dual).tangent

    assert_same(derivatives(ops), derivatives(torch))


def test_no_grad_records_nothing():
    with torch.no_grad():
        assert not ops.fmin(leaf(3), leaf(3), out=empty(3).double()).requires_grad
        assert not ops.stack([leaf(3)]).requires_grad


def test_a_result_can_be_changed_in_place_under_autograd():
    x = leaf(2, 3)
    ops.permute_copy(x, (1, 0)).mul_(2).sum().backward()
    assert_same(x.grad, torch.full_like(x, 2))


def test_offsets_past_2_to_the_31():
    """Views with huge strides into memory that is never touched, so the test costs next to nothing."""
    x, out = (
        torch.empty(2**31 + 64, dtype=torch.int8, device=DEVICE).as_strided((3, 5), (2**30, 1)) for _ in "xy"
    )
    x.copy_(values(3, 5, dtype=torch.int8))
    small = x.clone()
    assert_same(ops.fmin(x, small.flip(0), out=out), torch.fmin(small, small.flip(0)))
    assert_same(ops.eye(3, 5, out=out), torch.eye(3, 5, dtype=torch.int8, device=DEVICE))
    assert_same(ops.take(x, longs(14, -1, 5)), small.take(longs(14, -1, 5)))
    assert_same(ops.permute_copy(x, (1, 0)), small.T)
    assert_same(ops.stack([x, x], 2), torch.stack([small, small], 2))
    assert_same(ops.stack(list(small), out=out), small)


def test_the_ops_never_call_torchs(monkeypatch):
    calls = [
        ("eye", 3),
        ("fmin", values(3), values(3, 1)),
        ("take", values(3), longs(1)),
        ("permute_copy", values(2, 3), (1, 0)),
        ("stack", [values(3), values(3).half()]),
    ]
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        for name, *args in calls:
            getattr(ops, name)(*args)
    seen = {event.name for event in profile.events()}
    assert "aten::empty" in seen
    assert seen.isdisjoint(
        f"aten::{name}" for name in itertools.chain(ops.__all__, ["cat", "minimum", "index"])
    )


def test_inside_torch_compile():
    def model(a, module):
        return module.stack([module.fmin(a, module.eye(3, device=DEVICE)), a * 2], 1) + 1

    x = values(3, 3)
    assert_same(torch.compile(model, backend="eager")(x, ops), model(x, torch))
