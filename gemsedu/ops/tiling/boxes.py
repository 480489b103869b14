"""The kernel's side of a box: a tile of any size and alignment.

A box is a part of the work whose elements form long runs in the output, and in the input too. The program
reads the input's runs, one after another, into a flat block: the source tile. From that it gathers the
output's runs, and writes them as whole sectors. Where the input runs the way the output does, it is read
directly and there is no source tile. `box_plans` works out the numbers.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from gemsedu.ops.layout import Axis
from gemsedu.ops.tiling.ends import Picked, for_ends, is_whole, margin_of
from gemsedu.ops.tiling.indexing import divide, offset, unsigned, within
from gemsedu.ops.tiling.tiles import Frame, Tile


class Window(NamedTuple):
    """The part of two axes that one program covers. In its flat block, the rows are a pitch apart."""

    columns: int
    rows: int
    minus_pitch: int
    inverse: int  # of the pitch, for `divide`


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
    slide: int  # the most that a row slides back
    ragged: int  # how many elements whole vectors may leave at either end of a row
    margins: tuple[int, int]  # how many columns and rows may reach the very end of an input
    lasts: tuple[int, ...]  # for each operand, the last offset at which x and y begin
    spans: tuple[int, ...]  # one more than each operand's last offset
    source: tuple  # a `Source`, `word_boxes.Blocks`, or empty


@triton.jit
def _place(small, terms):
    """Like `offset`, in fewer instructions. Each further term is what a carry into the next dim adds."""
    total = small * tl.cast(terms[0], tl.int32)
    for i in tl.static_range(1, len(terms)):
        magic, shift, carry = terms[i]
        quotient = unsigned(small) * tl.cast(magic, tl.uint32) >> tl.cast(shift, tl.uint32)
        total += quotient.to(tl.int32) * tl.cast(carry, tl.int32)
    return total


@triton.jit
def _source(source, first_x, first_y, starts, STYLE: tl.constexpr):
    """The source tile, whose rows are a few neighbours each, and where in it the first run starts."""
    U: tl.constexpr = STYLE.unit
    window, first_x, first_y = source.window, first_x - source.back[0], first_y - source.back[1]
    end_x = tl.minimum(first_x + window.columns, source.x.length)
    end_y = tl.minimum(first_y + window.rows, source.y.length)

    # If the pitch is misaligned just as the input's rows are, all of them can be read in aligned vectors.
    shift = 0
    if STYLE.lead > 0:
        shift = (starts[STYLE.lead] + offset(first_y, source.y, STYLE.lead) + first_x).to(tl.int32) & (U - 1)
    first = U * tl.arange(0, STYLE.rows * STYLE.columns // U)[:, None]
    lane = first - shift
    row, column = divide(lane + (U - 1), window.inverse), tl.arange(0, U)[None, :]
    x, y = first_x + lane + row * window.minus_pitch, first_y + row
    in_rows = within(x + (U - 1), end_x + (U - 1)) & within(y, end_y) & (first < STYLE.capacity)
    return (x, y, column, in_rows, in_rows & within(x + column, end_x)), shift


@triton.jit
def for_box(body: tl.constexpr, args, pid, starts, walk, STYLE: tl.constexpr):
    N: tl.constexpr = len(starts)
    box, window, frame = walk.box, walk.box.window, Frame(walk.x, walk.y, starts, walk.box.spans)
    first_x, first_y = offset(pid, walk.grid, N), offset(pid, walk.grid, N + 1)
    rows, phase = tl.minimum(window.rows, walk.y.length - first_y), box.phase + starts[0]
    margin = margin_of(starts, first_y, rows, walk, STYLE)[0]

    # Each row of the tile is one vector. Two programs that write parts of one sector are slow, so every run
    # slides back to the start of a sector, and leaves its own last, cut sector to the next program.
    lane, column = tl.arange(0, STYLE.rows)[:, None], tl.arange(0, STYLE.vector)[None, :]
    row = divide(lane, window.inverse)
    skew = (phase + first_x + offset(first_y + row, walk.y, 0)) & box.slide
    step = (lane + row * window.minus_pitch) * STYLE.vector
    x, mine = first_x + step - skew, (step | box.slide) < window.columns + skew
    mask = (row < rows) & mine & is_whole(x, walk.x.length, margin, STYLE.vector)
    mask &= lane < STYLE.capacity // STYLE.vector

    source, places = None, None
    if len(box.source) > 0:
        lanes, shift = _source(
            box.source, offset(pid, walk.grid, N + 2), offset(pid, walk.grid, N + 3), starts, STYLE
        )
        own = Frame(box.source.x, box.source.y, starts, box.spans)
        source = Tile(own, lanes[0], lanes[1], lanes[2], lanes[3], lanes[4], True, None, None)
        along = tl.where(mask, step - skew + box.source.back[2], 0).to(tl.int32) + column
        places = shift + _place(tl.where(mask, row, 0), box.source.by_y) + _place(along, box.source.by_x)
    body(Tile(frame, x, first_y + row, column, mask, mask, True, source, places), STYLE, *args)

    if STYLE.vector > 1:
        for_ends(body, args, frame, box, first_x, margin, Picked(first_y, rows.to(tl.int32), 0, 0, 0), STYLE)
