"""Random shapes, strides and dtypes against torch, through every kind of tile."""

import itertools
import math

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from ops_promises import check_promises
from ops_support import DEVICE, DTYPES, REALS, assert_like_torch, assert_same, forget_plans, values

from gemsedu import ops
from gemsedu.ops import layout
from gemsedu.ops.tiling import Tiling, cuts, problem
from gemsedu.perf import workloads

SIZES = [1, 2, 3, 4, 5, 8, 16, 17, 24, 33, 64, 101, 256, 301, 640, 1025, 2049, 4096]
ONE_OF_EACH_SIZE = [torch.uint8, torch.float16, torch.float32, torch.int64]

seeded = settings(derandomize=True, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck))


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


@pytest.mark.parametrize("size_class", ["large"], indirect=True)
@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
@pytest.mark.parametrize(
    ("shape", "dims"),
    [
        ((301, 333), (1, 0)),
        ((7, 151, 64), (0, 2, 1)),
        ((3, 20001), (1, 0)),
        ((20001, 3), (1, 0)),
        ((61, 43, 19), (1, 0, 2)),
        ((3, 7, 5, 11, 9, 13), (1, 3, 2, 5, 0, 4)),
    ],
)
def test_boxes_that_were_not_chosen_are_right_too(size_class, monkeypatch, shape, dims, dtype):
    x, boxes = values(*shape, dtype=dtype), []
    monkeypatch.setattr(cuts, "choose", lambda p: boxes.extend(cuts.boxes(p)) or boxes[0])
    ops.permute_copy(x, dims)
    assert any(box.source_x for box in boxes)
    for box in boxes[:: len(boxes) // 8 + 1]:
        monkeypatch.setattr(cuts, "choose", lambda p, box=box: box)
        forget_plans()
        assert_same(
            ops.permute_copy(x, dims, out=torch.full_like(x, 77).view([shape[d] for d in dims])),
            x.permute(dims),
        )


@pytest.mark.parametrize("gap", [0, 1])
@pytest.mark.parametrize("run", [2, 5, 16, 33])
def test_an_output_of_short_runs_gets_no_more_programs_than_its_size_needs(run, gap):
    out = torch.empty(3001, 1001, run + gap, device="meta")[..., :run]
    x = torch.empty(3001, 1001, 2 * run + 1, device="meta")[..., : 2 * run : 2]
    tiling = Tiling(layout.dims_of(out.shape, out.stride(), x.stride()), [layout.Operand(4)] * 2)
    assert tiling.cut.programs <= out.numel() // 256


def test_a_misaligned_narrow_input_says_nothing_good_of_a_wide_one(size_class):
    narrow, wide = values(4100, dtype=torch.int8)[4:], values(4097, dtype=torch.int64)[1:]
    assert_like_torch("fmin", narrow, wide)
    assert_like_torch("stack", [narrow, wide])
    assert_like_torch("take", narrow, wide.remainder_(4096))


@settings(derandomize=True)
@given(bits=st.sampled_from([32, 64]), data=st.data())
def test_multiply_and_shift_divides_exactly(bits, data):
    top = 2 ** (bits - 1) - 1
    size = data.draw(st.integers(2, top))
    _, magic, shift = layout.divisor(size, bits)
    assert -(2 ** (bits - 1)) <= magic < 0
    for i in (top, top - top % size, top - top % size - 1, size - 1, data.draw(st.integers(0, top))):
        assert (i * (magic % 2**bits) >> bits) >> shift == i // size
