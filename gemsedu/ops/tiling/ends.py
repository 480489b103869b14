"""Moves singly what a box's vectors leave: the ragged ends of rows, and a margin at an input's very ends."""

import triton
import triton.language as tl

from gemsedu.ops.tiling.indexing import offset, within
from gemsedu.ops.tiling.tiles import Tile

NEAR = tl.constexpr(24)  # elements. No wide read goes further beyond those that are wanted


@triton.jit
def margin_of(starts, first_y, rows, walk, STYLE: tl.constexpr):
    """A wide read would stick out of an input's very end, so a box that reaches one leaves a margin.

    This gives its columns in this box, and how many of y's first rows and last rows need it.
    """
    columns, some_rows = walk.box.margins
    top, bottom = 0, 0
    for k in tl.static_range(len(starts)):
        if STYLE.overreads[k]:
            top = tl.where(starts[k] < NEAR, some_rows, top)
            bottom = tl.where(walk.box.lasts[k] - starts[k] < NEAR, some_rows, bottom)
    return tl.where((first_y < top) | (first_y + rows > walk.y.length - bottom), columns, 0), top, bottom


@triton.jit
def is_whole(x, length, margin, VECTOR: tl.constexpr):
    """Whether a vector that starts at `x` lies within its row, with the margin to spare."""
    return within(x - margin, tl.maximum(length - 2 * margin - (VECTOR - 1), 0))


@triton.jit
def _near_ends(first, size, length, before, after):
    """Of `size` places from `first`: how many are near an end of their axis, and the gap between those."""
    size = tl.maximum(tl.minimum(size, length - first), 0)
    head = tl.minimum(tl.maximum(before - first, 0), size)
    count = tl.minimum(head + tl.maximum(first + size - (length - after), 0), size)
    return count.to(tl.int32), first + head, size - count


@triton.jit
def for_ends(
    body: tl.constexpr, args, frame, box, first_x, first_y, margin, top, bottom, STYLE: tl.constexpr
):
    """Call `body` on what this box has left of y's `top` first rows and `bottom` last ones."""
    window, length = box.window, frame.x.length
    left = tl.where(margin > 0, margin + (STYLE.vector - 1), box.ragged)
    if (first_x < left) | (first_x + window.columns > length - left):
        columns, gap_x, skip_x = _near_ends(first_x, window.columns, length, left, left)
        rows, gap_y, skip_y = _near_ends(first_y, window.rows, frame.y.length, top, bottom)
        for done in range(0, rows * columns, STYLE.ends):
            i = done + tl.arange(0, STYLE.ends)[:, None]
            row = (i.to(tl.uint32) // columns.to(tl.uint32)).to(tl.int32)
            x, y = first_x + (i - row * columns), first_y + row
            x, y = x + tl.where(x < gap_x, 0, skip_x), y + tl.where(y < gap_y, 0, skip_y)
            start = x - ((box.phase + frame.starts[0] + offset(y, frame.y, 0) + x) & (STYLE.vector - 1))
            mask = (row < rows) & ~is_whole(start, length, margin, STYLE.vector)
            body(Tile(frame, x, y, tl.zeros((1, 1), tl.int32), mask, mask, False, None, None), STYLE, *args)
