"""Each kind of tile: where it is chosen, that it is right from any address, and its divisions."""

import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from ops_support import ONE_OF_EACH_SIZE, assert_like_torch, assert_same, forget_plans, values

from gemsedu import ops
from gemsedu.ops import layout
from gemsedu.ops.tiling import Tiling, banks, box_costs, box_plans, cuts
from gemsedu.ops.tiling.word_box_plans import word_boxes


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


def compare_within(memory, start, name, *args):
    """Compare with torch through an `out` at `start` in `memory`, which must otherwise stay as it is."""
    want, expected = getattr(torch, name)(*args), memory.clone()
    expected[start:][: want.numel()] = want.flatten()
    forget_plans()
    getattr(ops, name)(*args, out=memory[start:][: want.numel()].view(want.shape))
    assert_same(memory, expected)


@pytest.mark.parametrize("size_class", ["large", "huge"], indirect=True)
@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE[:3])
@pytest.mark.parametrize(
    ("shape", "dims"),
    [
        ((601, 333), (1, 0)),  # each row wraps into the one before
        ((3, 77, 401), (0, 2, 1)),
        ((2501, 15), (1, 0)),  # a pitch of 1
        ((96, 640), (1, 0)),  # no row needs to
        ((141, 23, 19), (2, 1, 0)),  # into an earlier one
        ((141, 3, 13, 17), (2, 1, 3, 0)),  # into the one before, but for every 17th
        ((37, 185, 32), (0, 2, 1)),  # the same in matrices, several of which share a box
        ((141, 7, 5, 45), (2, 3, 1, 0)),  # into none
        ((355, 301), None),  # a stack
    ],
)
def test_word_boxes_are_right_from_any_address(size_class, monkeypatch, shape, dims, dtype):
    count, boxes = math.prod(shape), []
    for start in (0, 5):
        x = values(start + count, dtype=dtype)[start:].view(shape)
        call = ("permute_copy", x, dims) if dims else ("stack", [row.clone() for row in x], 1)
        for pick in (0, 0.5, 0.99):

            def choose(p, pick=pick):
                boxes[:] = word_boxes(p)
                return boxes[int(pick * len(boxes))]

            monkeypatch.setattr(cuts, "choose", choose)
            compare_within(values(count + 64, dtype=dtype, seed=1), 3 * start, *call)


def is_tight(box):
    return box.tight and box.style().kind == "box"


def is_three_quarters(box):
    return box.effort.capacity % 3 == 0


def goes_on_early(box):
    return box.early and box.counts[1] > 1


def is_double(box):
    return box.effort.warps == 16 and box.style().kind == "box"


@pytest.mark.parametrize("size_class", ["large", "huge"], indirect=True)
@pytest.mark.parametrize(
    ("wanted", "dtype", "name", "shape", "dims"),
    [
        *((is_tight, dtype, "permute_copy", (3, 21, 1500), (0, 2, 1)) for dtype in ONE_OF_EACH_SIZE),
        (is_tight, torch.int8, "permute_copy", (5, 23, 39, 17), (2, 0, 3, 1)),
        (is_tight, torch.int8, "permute_copy", (3, 40, 1000), (0, 2, 1)),
        (is_tight, torch.float16, "stack", (5, 900, 7), 1),
        (is_three_quarters, torch.int8, "permute_copy", (7, 21, 19, 23), (2, 0, 3, 1)),
        (is_three_quarters, torch.int8, "permute_copy", (11, 80, 104), (0, 2, 1)),
        (is_three_quarters, torch.float16, "permute_copy", (5, 113, 135), (0, 2, 1)),
        (goes_on_early, torch.int8, "permute_copy", (19, 3, 175, 15), (2, 1, 3, 0)),
        (goes_on_early, torch.float16, "permute_copy", (141, 3, 301), (2, 1, 0)),
        (goes_on_early, torch.int8, "stack", (3, 90, 301), 1),
    ],
)
def test_rarer_boxes_are_right_from_any_address(size_class, monkeypatch, wanted, dtype, name, shape, dims):
    count, boxes = math.prod(shape), []
    for start, pick in itertools.product((0, 5), (0, -1)):

        def choose(p, pick=pick):
            boxes[:] = filter(wanted, cuts.boxes(p))
            return boxes[pick]

        monkeypatch.setattr(cuts, "choose", choose)
        x = values(count, dtype=dtype).view(shape)
        args = (x, dims) if name == "permute_copy" else ([part.clone() for part in x], dims)
        compare_within(values(count + 64, dtype=dtype, seed=1), start, name, *args)


@pytest.mark.parametrize("size_class", ["large", "huge"], indirect=True)
def test_fmin_has_double_boxes_only_where_its_registers_suffice(size_class, monkeypatch):
    a, b, doubles = values(301, 333, dtype=torch.int8), values(333, 301, dtype=torch.int8, seed=1).T, []

    def choose(p):
        doubles[:] = filter(is_double, cuts.boxes(p))
        return doubles[-1] if doubles else next(cuts.boxes(p))

    monkeypatch.setattr(cuts, "choose", choose)
    for other, light in ((a, True), (a[:1], False), (b.clone(), False)):
        compare_within(values(a.numel() + 64, dtype=torch.int8), 0, "fmin", other, b)
        assert bool(doubles) == light


def test_a_warp_waits_for_its_busiest_bank():
    lanes = np.arange(32)
    words = np.array([lanes, 0 * lanes, 2 * lanes, 33 * lanes, 32 * lanes, 32 * (lanes // 4)])
    assert banks._turns(words[:, None]).tolist() == [1, 1, 2, 1, 32, 8]


def boxes_of(shape, dims):
    x = torch.empty(shape, device="meta").permute(dims)
    dims = layout.dims_of(x.shape, x.contiguous().stride(), x.stride())
    return list(cuts.boxes(Tiling(dims, [layout.Operand(1)] * 2, copies=True).cut.p))


def test_a_wider_pitch_is_right_and_spreads_a_warp_over_more_banks(monkeypatch):
    shape, dims = (3, 24, 40, 16), (0, 3, 2, 1)
    pairs = [(box, *banks.spread(box)) for box in boxes_of(shape, dims)]
    pairs = [(box, wider, turns) for box, wider, turns in pairs if wider.pitch != box.pitch]
    assert pairs
    monkeypatch.setattr(banks, "TRIED", 1)
    x = values(*shape, dtype=torch.int8)
    for box, wider, turns in pairs:
        assert turns < banks.spread(box)[1]
        monkeypatch.setattr(cuts, "choose", lambda p, wider=wider: wider)
        compare_within(values(x.numel() + 64, dtype=torch.int8), 0, "permute_copy", x, dims)
    forget_plans()


@pytest.mark.parametrize("dims", [(2, 1, 4, 3, 0), (1, 4, 0, 3, 2), (4, 2, 0, 3, 1)])
def test_skipping_the_banks_of_dear_boxes_still_finds_the_cheapest(dims):
    boxes = boxes_of((56, 41, 48, 23, 32), dims)
    least = min(box_costs.cost(*banks.spread(box)) for box in boxes)
    assert box_costs.cost(*banks.spread(box_costs.cheapest(boxes, 4))) == least
    assert box_costs.cheapest(boxes, least) is None


def test_a_small_stack_does_not_wait_for_a_program_with_a_long_margin():
    out, x = torch.empty(1401, 3, 777, device="meta"), torch.empty(1401, 1, 777, device="meta")
    dims = layout.dims_of(out.shape, out.stride(), (0, 1, 0), x.expand_as(out).stride())
    box = Tiling(dims, [layout.Operand(1), layout.COORDINATE, layout.Operand(1, slot=1)], copies=True).cut
    assert box.rows * 2 * box.margins[0] <= 4 * box.ends


@pytest.mark.parametrize("size_class", ["large", "huge"], indirect=True)
@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
@pytest.mark.parametrize(("more", "start"), [(1, 0), (0, 1), (31, 7)])
def test_a_column_and_an_odd_row_meet_in_a_comb(size_class, monkeypatch, dtype, more, start):
    rows, columns = 900 // dtype.itemsize, 2048 // dtype.itemsize + more
    column, row = values(rows, 1, dtype=dtype), values(columns, dtype=dtype, seed=1)
    kinds = chosen_kinds(monkeypatch)
    compare_within(values(rows * columns + 64, dtype=dtype, seed=2), start, "fmin", column, row)
    assert kinds == ["comb"]


@pytest.mark.parametrize("size_class", ["large"], indirect=True)
@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE[:2])
@pytest.mark.parametrize("channels", [4, 8, 12, 16])
def test_a_round_number_of_channels_is_pulled_apart_in_rectangles(size_class, monkeypatch, dtype, channels):
    kinds = chosen_kinds(monkeypatch)
    assert_like_torch("permute_copy", values(2, 60, 100, channels, dtype=dtype), (0, 3, 1, 2))
    assert kinds == ["rectangle"]


@pytest.mark.parametrize("size_class", ["large", "huge"], indirect=True)
@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE[:2])
@pytest.mark.parametrize("shape", [(48, 64, 64), (41, 72, 80), (60, 128, 32)])
def test_a_rectangle_transposes_several_small_matrices_at_once(size_class, monkeypatch, dtype, shape):
    monkeypatch.setattr(cuts, "SCRAPS_COST", 0)
    x, kinds = values(*shape, dtype=dtype), chosen_kinds(monkeypatch)
    assert_like_torch("permute_copy", x, (0, 2, 1))
    assert_like_torch("fmin", values(*x.mT.shape, dtype=dtype, seed=1), x.mT)
    assert_like_torch("stack", [x.mT, x.flip(0).mT])
    assert kinds == ["rectangle"] * 3


@pytest.mark.parametrize("size_class", ["large"], indirect=True)
@pytest.mark.parametrize(("columns", "kind"), [(32, "word box"), (64, "rectangle")])
def test_a_box_takes_over_where_a_rectangle_would_read_half_lines(size_class, monkeypatch, columns, kind):
    kinds = chosen_kinds(monkeypatch)
    assert_like_torch("permute_copy", values(60, 128, columns, dtype=torch.float16), (0, 2, 1))
    assert kinds == [kind]


@pytest.mark.parametrize("size_class", ["large", "huge"], indirect=True)
@pytest.mark.parametrize(
    ("channels", "dtype"),
    [*itertools.product((2, 4), ONE_OF_EACH_SIZE[1:]), (3, torch.float32), (3, torch.int64)],
)
def test_a_few_channels_are_put_side_by_side_in_rectangles(size_class, monkeypatch, channels, dtype):
    x, kinds = values(2, channels, 130, 132, dtype=dtype), chosen_kinds(monkeypatch)
    assert_like_torch("permute_copy", x, (0, 2, 3, 1))
    assert_like_torch("stack", list(x[0]), 2)
    assert kinds == ["rectangle"] * 2


def chosen_kinds(monkeypatch):
    """A list that gets the kind of each tile that is chosen from now on."""
    kinds, choose = [], cuts.choose
    monkeypatch.setattr(cuts, "choose", lambda p: kinds.append(choose(p).style().kind) or choose(p))
    return kinds


@pytest.mark.parametrize("gap", [0, 1])
@pytest.mark.parametrize("run", [2, 5, 16, 33])
def test_an_output_of_short_runs_gets_no_more_programs_than_its_size_needs(run, gap):
    out = torch.empty(3001, 1001, run + gap, device="meta")[..., :run]
    x = torch.empty(3001, 1001, 2 * run + 1, device="meta")[..., : 2 * run : 2]
    tiling = Tiling(layout.dims_of(out.shape, out.stride(), x.stride()), [layout.Operand(4)] * 2)
    assert tiling.cut.programs <= out.numel() // 256


@settings(derandomize=True)
@given(bits=st.sampled_from([32, 64]), data=st.data())
def test_multiply_and_shift_divides_exactly(bits, data):
    top = 2 ** (bits - 1) - 1
    size = data.draw(st.integers(2, top))
    _, magic, shift = layout.divisor(size, bits)
    assert -(2 ** (bits - 1)) <= magic < 0
    for i in (top, top - top % size, top - top % size - 1, size - 1, data.draw(st.integers(0, top))):
        assert (i * (magic % 2**bits) >> bits) >> shift == i // size


@settings(derandomize=True)
@given(size=st.integers(2, 2**16))
def test_a_32_bit_product_divides_any_place_in_a_tile_exactly(size):
    magic, shift = box_plans._reciprocal(size)
    places = torch.arange(2**15)
    assert torch.equal(places * magic % 2**32 >> shift, places // size)
