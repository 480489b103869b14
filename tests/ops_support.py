"""What the tests of the reference ops share. They run on the GPU where there is one."""

import sys
import warnings

import pytest
import torch
from ops_promises import check_promises

import gemsedu
from gemsedu import ops
from gemsedu.ops.tiling import cuts, problem

DEVICE = gemsedu.DEVICE
needs_gpu = pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
REALS = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, *FLOATS]
DTYPES = [*REALS, torch.complex64, torch.complex128]
ONE_OF_EACH_SIZE = [torch.uint8, torch.float16, torch.float32, torch.int64]


def op_object(name):
    return getattr(sys.modules[f"gemsedu.ops.{name}"], f"_{name.upper()}")


def forget_plans():
    for name in ops.__all__:
        op_object(name).forget()


@pytest.fixture(params=["small", "large", "huge"])
def size_class(request, monkeypatch):
    """Gives tensors that a test can afford the tiles of larger ones."""
    if DEVICE == "cpu":
        check_promises(monkeypatch)
    if request.param != "small":
        monkeypatch.setattr(cuts, "LARGE", 2**8)
    if request.param == "huge":
        monkeypatch.setattr(problem, "INT32_LIMIT", 2**8)
    forget_plans()
    yield
    forget_plans()


def values(*shape, dtype=torch.float32, seed=0):
    """Random values, with NaN and infinity among them where the dtype has those."""
    generator = torch.Generator().manual_seed(seed)
    if dtype.is_floating_point or dtype.is_complex:
        tensor = 100 * torch.randn(shape, dtype=dtype, generator=generator)
        luck = torch.rand(shape, generator=generator)
        tensor = tensor.masked_fill(luck < 0.15, torch.nan).masked_fill(luck > 0.97, -torch.inf)
    else:
        low, high = (0, 2) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
        tensor = torch.randint(low, high, shape, dtype=dtype, generator=generator)
    return tensor.to(DEVICE)


def assert_same(got, want):
    torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True)


def outcome(fn, *args, **kwargs):
    """A call's result or the type of its error, and how many warnings it gave."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return fn(*args, **kwargs), len(caught)
        except (RuntimeError, IndexError, TypeError) as error:
            return type(error), 0


def assert_like_torch(name, *args, **kwargs):
    assert_same(getattr(ops, name)(*args, **kwargs), getattr(torch, name)(*args, **kwargs))
