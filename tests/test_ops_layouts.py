"""Random shapes, strides and dtypes against torch, through every kind of tile."""

import itertools
import math

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from ops_support import (
    DEVICE,
    DTYPES,
    ONE_OF_EACH_SIZE,
    REALS,
    assert_like_torch,
    assert_same,
    forget_plans,
    values,
)

from gemsedu import ops
from gemsedu.ops.tiling import cuts
from gemsedu.perf import workloads

SIZES = [1, 2, 3, 4, 5, 8, 16, 17, 24, 33, 64, 101, 256, 301, 640, 1025, 2049, 4096]

seeded = settings(derandomize=True, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck))


def draw_shape(rng, most=60_000):
    shape = []
    for _ in range(rng.choice([0, 1, 2, 2, 2, 3, 3, 4, 5, 7])):
        shape.append(rng.choice([size for size in SIZES if size * math.prod(shape) <= most]))
    rng.shuffle(shape)
    return shape


def draw_view(rng, shape, dtype, expand=True):
    """A tensor that may be permuted, padded, stepped, offset and expanded, and the memory around it."""
    order = list(range(len(shape)))
    if rng.random() < 0.4:
        rng.shuffle(order)
    strides, step = [0] * len(shape), rng.choice([1] * 7 + [2])
    for dim in reversed(order):
        if not (expand and rng.random() < 0.1):
            strides[dim], step = step, step * shape[dim] + rng.choice([0] * 8 + [1, 16])
    offset = rng.choice([0, 0, 0, 1, 4, 32])
    memory = values(offset + step + 8, dtype=dtype, seed=rng.randrange(2**30))
    return memory.as_strided(shape, strides, offset), memory


def draw_dtype(rng, dtypes=DTYPES):
    return rng.choice(rng.choice([dtypes, ONE_OF_EACH_SIZE]))


def compare(rng, name, *args, **kwargs):
    """Compare with torch, half the time through an `out` whose surroundings must stay as they are."""
    want = getattr(torch, name)(*args, **kwargs)
    if rng.random() < 0.5:
        return assert_same(getattr(ops, name)(*args, **kwargs), want)
    out, memory = draw_view(rng, want.shape, want.dtype, expand=False)
    expected = memory.clone()
    expected.as_strided(out.shape, out.stride(), out.storage_offset()).copy_(want)
    assert getattr(ops, name)(*args, **kwargs, out=out) is out
    assert_same(memory, expected)


def eye_case(rng):
    n, m = [*draw_shape(rng), 3, 1][:2]
    compare(rng, "eye", n, m, dtype=draw_dtype(rng), device=DEVICE)


def fmin_case(rng):
    shape, dtype = draw_shape(rng), draw_dtype(rng, REALS)
    pair = []
    for _ in range(2):
        own = [1 if rng.random() < 0.2 else size for size in shape][rng.choice([0, 0, 0, 1, 9]) :]
        pair.append(draw_view(rng, own, rng.choice([dtype, dtype, rng.choice(REALS)]))[0])
    compare(rng, "fmin", *pair)


def take_case(rng):
    x, _ = draw_view(rng, draw_shape(rng), draw_dtype(rng))
    index, memory = draw_view(rng, draw_shape(rng), torch.int64)
    memory.remainder_(2 * x.numel()).sub_(x.numel())
    compare(rng, "take", x, index)


def permute_copy_case(rng):
    x, _ = draw_view(rng, draw_shape(rng), draw_dtype(rng))
    dims = [dim - rng.choice([0, x.ndim]) for dim in rng.sample(range(x.ndim), x.ndim)]
    compare(rng, "permute_copy", x, dims)


def stack_case(rng):
    count = rng.choice([1, 2, 3, 3, 4, 5, 9, 16, 17, 65, 300])
    shape, dtype = draw_shape(rng, 100_000 // count), draw_dtype(rng)
    dtypes = [rng.choice([dtype, dtype, rng.choice(DTYPES)]) for _ in range(rng.choice([1, 1, 1, 2, 6]))]
    kinds = [draw_view(rng, shape, dtype) for dtype in dtypes]
    tensors = [
        values(len(memory), dtype=view.dtype, seed=i).as_strided(shape, view.stride(), view.storage_offset())
        for i, (view, memory) in zip(range(count), itertools.cycle(kinds))
    ]
    tensors.sort(key=lambda tensor: (tensor.stride(), str(tensor.dtype)) if count > 16 and kinds[4:] else ())
    compare(rng, "stack", tensors, rng.randint(-len(shape) - 1, len(shape)))


CASES = [eye_case, fmin_case, take_case, permute_copy_case, stack_case]


@pytest.mark.parametrize("case", CASES)
@seeded
@given(rng=st.randoms(use_true_random=True))
def test_random_layouts_match_torch(size_class, case, rng):
    case(rng)


@pytest.mark.parametrize(
    ("op", "family"), [(op, name) for op, names in workloads.FAMILIES.items() for name in names]
)
def test_benchmarked_families_match_torch(monkeypatch, op, family):
    monkeypatch.setattr(cuts, "LARGE", 2**8)
    forget_plans()
    for workload in workloads.draw(op, [family], 8, (2**18, 2**19), seed=0)[::3]:
        args, kwargs = workload.make(DEVICE)
        assert_like_torch(op, *args, **kwargs)
    forget_plans()


def test_a_misaligned_narrow_input_says_nothing_good_of_a_wide_one(size_class):
    narrow, wide = values(4100, dtype=torch.int8)[4:], values(4097, dtype=torch.int64)[1:]
    assert_like_torch("fmin", narrow, wide)
    assert_like_torch("stack", [narrow, wide])
    assert_like_torch("take", narrow, wide.remainder_(4096))
