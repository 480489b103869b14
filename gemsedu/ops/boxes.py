"""The kernel's side of a box: a tile of any size and alignment.

A box is a part of the work whose elements form long runs in the output, and in the input too. The program
reads the input's runs, one after another, into a flat block: the source tile. From that it gathers the
output's runs, and writes them as whole sectors. Where the input runs the way the output does, it is read
directly and there is no source tile. `box_plans` works out the numbers.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from gemsedu.ops.indexing import offset, within
from gemsedu.ops.layout import Axis
from gemsedu.ops.tiles import Tile, Walk


class Window(NamedTuple):
    """The part of two axes that one program covers. In its flat block, the rows are a pitch apart."""

    columns: int
    rows: int
    minus_pitch: int
    inverse: int  # of the pitch, for `_divide`


class Source(NamedTuple):
    x: Axis
    y: Axis
    window: Window
    back: tuple[int, int, int]  # how far it starts before the box: on its own x and y, and on the output's x
    by_x: tuple  # for `_place`: from a column of the output's window to a place in the source tile
    by_y: tuple  # and from a row


class Numbers(NamedTuple):
    window: Window
    phase: int  # the output's address within a sector, in elements
    ragged: int  # how many elements whole vectors may leave at either end of a row
    margins: tuple[int, int, int]  # how many columns, rows and programs may reach the very end of an input
    spans: tuple[int, ...]  # one more than each operand's last offset
    source: Source | tuple[()]


@triton.jit
def _divide(small, inverse):
    return tl.umulhi(small.to(tl.uint32), tl.cast(inverse, tl.uint32)).to(tl.int32)


@triton.jit
def _place(small, terms):
    """Like `offset`, in fewer instructions. Each further term is what a carry into the next dim adds."""
    total = small * tl.cast(terms[0], tl.int32)
    for i in tl.static_range(1, len(terms)):
        total += _divide(small, terms[i][0]) * tl.cast(terms[i][1], tl.int32)
    return total


@triton.jit
def _source(pid, walk, STYLE: tl.constexpr):
    """The source tile, each of whose rows is a few neighbours in a run, and where in it the first run starts."""
    U: tl.constexpr = STYLE.unit
    source, window = walk.box.source, walk.box.source.window
    first_x = offset(pid, walk.grid, len(STYLE.widths) + 2) - source.back[0]
    first_y = offset(pid, walk.grid, len(STYLE.widths) + 3) - source.back[1]
    end_x = tl.minimum(first_x + window.columns, source.x.length)
    end_y = tl.minimum(first_y + window.rows, source.y.length)

    # If the pitch is misaligned just as the input's rows are, all can be read in aligned vectors.
    lead = 0
    if STYLE.lead > 0:
        start = offset(pid, walk.grid, STYLE.lead) + offset(first_y, source.y, STYLE.lead) + first_x
        lead = start.to(tl.int32) & (U - 1)
    lane, column = U * tl.arange(0, STYLE.rows * STYLE.columns // U)[:, None] - lead, tl.arange(0, U)[None, :]
    row = _divide(lane + (U - 1), window.inverse)
    x, y = first_x + lane + row * window.minus_pitch, first_y + row
    in_rows = within(x + (U - 1), end_x + (U - 1)) & within(y, end_y)
    return (x, y, column, in_rows, in_rows & within(x + column, end_x)), lead


@triton.jit
def _is_whole(x, margin, walk, STYLE: tl.constexpr):
    """Whether a vector that starts at `x` lies within its row, with the margin to spare."""
    return within(x - margin, tl.maximum(walk.x.length - 2 * margin - (STYLE.vector - 1), 0))


@triton.jit
def for_box(body: tl.constexpr, args, pid, walk, STYLE: tl.constexpr):
    box, window = walk.box, walk.box.window
    first_x = offset(pid, walk.grid, len(STYLE.widths))
    first_y = offset(pid, walk.grid, len(STYLE.widths) + 1)
    rows, phase = tl.minimum(window.rows, walk.y.length - first_y), box.phase + offset(pid, walk.grid, 0)

    # A wide read would stick out of an input's very end, so a box that reaches one leaves a margin in its rows.
    some_columns, some_rows, some_programs = box.margins
    at_start = (first_y < some_rows) & (pid < some_programs)
    at_end = (first_y + rows > walk.y.length - some_rows) & (pid >= walk.grid.length - some_programs)
    margin = tl.where(at_start | at_end, some_columns, 0)

    # Each row of the tile is one vector. Two programs that write parts of one sector are slow, so every run
    # slides back to the start of a sector, and leaves its own last, cut sector to the next program.
    lane, column = tl.arange(0, STYLE.rows)[:, None], tl.arange(0, STYLE.vector)[None, :]
    row = _divide(lane, window.inverse)
    skew = (phase + first_x + offset(first_y + row, walk.y, 0)) & (STYLE.sector - 1)
    step = (lane + row * window.minus_pitch) * STYLE.vector
    x, mine = first_x + step - skew, (step | (STYLE.sector - 1)) < window.columns + skew
    mask = (row < rows) & mine & _is_whole(x, margin, walk, STYLE)

    source, places = None, None
    if len(box.source) > 0:
        lanes, lead = _source(pid, walk, STYLE)
        source = Tile(Walk(box.source.x, box.source.y, walk.grid, box), pid, *lanes, True, None, None)
        along = tl.where(mask, step - skew + box.source.back[2], 0).to(tl.int32) + column
        places = lead + _place(tl.where(mask, row, 0), box.source.by_y) + _place(along, box.source.by_x)
    body(Tile(walk, pid, x, first_y + row, column, mask, mask, True, source, places), STYLE, *args)

    if STYLE.vector > 1:
        left = tl.where(margin > 0, margin + (STYLE.vector - 1), box.ragged)
        if (first_x < left) | (first_x + window.columns > walk.x.length - left):
            _for_ends(body, args, walk, STYLE, pid, first_x, first_y, rows, phase, margin, left)


@triton.jit
def _for_ends(
    body: tl.constexpr, args, walk, STYLE: tl.constexpr, pid, first_x, first_y, rows, phase, margin, left
):
    """Move singly what the vectors have left, which lies within `left` elements of either end of a row."""
    width = tl.maximum(tl.minimum(walk.box.window.columns, walk.x.length - first_x), 0)
    head = tl.minimum(tl.maximum(left - first_x, 0), width)
    count = tl.minimum(head + tl.maximum(first_x + width + left - walk.x.length, 0), width).to(tl.int32)
    done, todo = 0, rows.to(tl.int32) * count
    for step in tl.static_range(len(STYLE.ends)):  # a margin can hold many, so wide steps come first
        while done + (0 if step == len(STYLE.ends) - 1 else STYLE.ends[step]) < todo:
            i = done + tl.arange(0, STYLE.ends[step])[:, None]
            row = (i.to(tl.uint32) // count.to(tl.uint32)).to(tl.int32)
            x, y = first_x + (i - row * count), first_y + row
            x += tl.where(x < first_x + head, 0, width - count)
            start = x - ((phase + offset(y, walk.y, 0) + x) & (STYLE.vector - 1))
            mask = (i < todo) & ~_is_whole(start, margin, walk, STYLE)
            body(
                Tile(walk, pid, x, y, tl.zeros((1, 1), tl.int32), mask, mask, False, None, None), STYLE, *args
            )
            done += STYLE.ends[step]
