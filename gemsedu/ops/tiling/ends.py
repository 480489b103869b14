"""Moves singly what a box's vectors leave: the ragged ends of rows, and a margin at an input's very ends."""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from gemsedu.ops.tiling.indexing import offset, within
from gemsedu.ops.tiling.tiles import Tile

NEAR = tl.constexpr(24)  # elements. No wide read goes further beyond those that are wanted


class Picked(NamedTuple):
    """`total` places from `first`, with a gap after the `head` and maybe more, each two places further on."""

    first: Any
    total: Any
    head: Any
    skip: Any  # the length of a gap
    gaps: Any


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
def near_ends(first, size, length, before, after):
    """Of `size` places from `first`, those that are near an end of their axis."""
    size = tl.maximum(tl.minimum(size, length - first), 0)
    head = tl.minimum(tl.maximum(before - first, 0), size)
    count = tl.minimum(head + tl.maximum(first + size - (length - after), 0), size)
    return Picked(first, count.to(tl.int32), head, size - count, 1)


@triton.jit
def _place(i, picked):
    gaps = tl.minimum(tl.maximum(i - picked.head + 2, 0) // 2, picked.gaps)
    return picked.first + i + gaps * picked.skip


@triton.jit
def for_ends(body: tl.constexpr, args, frame, box, first_x, margin, rows, STYLE: tl.constexpr):
    """Call `body` on what this box has left of some `Picked` rows."""
    window, length = box.window, frame.x.length
    left = tl.where(margin > 0, margin + (STYLE.vector - 1), box.ragged)
    if (rows.total > 0) & ((first_x < left) | (first_x + window.columns > length - left)):
        columns = near_ends(first_x, window.columns, length, left, left)
        for done in range(0, rows.total * columns.total, STYLE.ends):
            i = done + tl.arange(0, STYLE.ends)[:, None]
            row = (i.to(tl.uint32) // columns.total.to(tl.uint32)).to(tl.int32)
            x, y = _place(i - row * columns.total, columns), _place(row, rows)
            start = x - ((box.phase + frame.starts[0] + offset(y, frame.y, 0) + x) & (STYLE.vector - 1))
            mask = (row < rows.total) & ~is_whole(start, length, margin, STYLE.vector)
            body(Tile(frame, x, y, tl.zeros((1, 1), tl.int32), mask, mask, False, None, None), STYLE, *args)
