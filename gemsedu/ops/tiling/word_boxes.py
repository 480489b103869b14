"""A box that transposes narrow elements a word at a time. It is for ops that copy and never look at a value.

Each thread reads a block: one vector from each of a few neighbouring runs of the input. It regroups them so
that every word holds neighbours in the output. Those words are gathered, and shifted to suit the output's
alignment, in fewer instructions than gathering each element takes.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from gemsedu.ops.layout import Axis
from gemsedu.ops.tiling.ends import Picked, for_ends, is_whole, margin_of, near_ends
from gemsedu.ops.tiling.indexing import coordinate, divide, offset, unsigned, within
from gemsedu.ops.tiling.tiles import Frame, Tile

WARPS = 16
THREADS = tl.constexpr(32 * WARPS)
STEPS = tl.constexpr(4)  # the vectors that a thread reads, and writes


class Blocks(NamedTuple):
    """The source tile. Its x is the box's y, and the other way round."""

    x: Axis
    y: Axis
    back: int  # how many runs it has before the box's first column
    pitch: int  # its blocks along a run
    inverse: int  # of twice the pitch, as a pitch of 1 has none
    wrap: int  # how far back in y the row lies that comes just before in the output. All of y, if none does
    period: int  # the size of y's first dim, if rows wrap only within it. Else 0


@triton.jit
def _source(first_x, first_y, rows, starts, walk, STYLE: tl.constexpr):
    """A vector for each lane. The lanes of one block are far apart, which gives them to one thread."""
    BLOCKS: tl.constexpr = STYLE.rows // STYLE.pack
    box, blocks, nx = walk.box, walk.box.source, walk.x.length
    lane = tl.arange(0, STYLE.rows)[:, None]
    group = divide(lane % BLOCKS * 2, blocks.inverse)
    x, row = first_x - blocks.back + group * STYLE.pack, (lane % BLOCKS - group * blocks.pitch) * STYLE.vector

    # What comes before a row's first column is the end of an earlier row, so that a vector can hold both.
    needed = (row < rows) & (x + STYLE.pack > tl.where(blocks.wrap < walk.y.length, -box.ragged, 0))
    mask = lane // BLOCKS < tl.where(needed, tl.minimum(first_x + box.window.columns, nx) - x, 0)
    earlier = ()
    for k in tl.static_range(len(starts)):
        earlier += (starts[k] - tl.where(x < 0, offset(blocks.wrap, blocks.x, k), 0),)  # type: ignore[assignment]
    frame, x = Frame(blocks.x, blocks.y, earlier, box.spans), x + tl.where(x < 0, nx, 0) + lane // BLOCKS
    return frame, first_y + row, x, mask


@triton.jit
def _places(along, block, element, pitch, STYLE: tl.constexpr):
    """Where in the source tile the five words lie that a vector takes parts of, and its shift in bits."""
    V: tl.constexpr = STYLE.vector
    BLOCKS: tl.constexpr = STYLE.rows // STYLE.pack
    first = element * BLOCKS + block + along // STYLE.pack * pitch
    word = tl.arange(0, 4)[None, :, None] + tl.arange(0, 2)[None, None, :]
    # Lanes that are masked off, and a fifth word that is not needed, must still stay within the tile.
    places = tl.minimum(first, V * BLOCKS - 1 - 3 * pitch)[:, :, None] + word * pitch
    places = tl.where(word < 4, places, places % (V * BLOCKS))
    return places.to(tl.int32), along % STYLE.pack * (32 // STYLE.pack)


@triton.jit
def _with_ends(first_y, rows, top, bottom, walk):
    """The rows that have ends left: those that do not wrap, and those that no row wraps into."""
    blocks = walk.box.source
    first, total, head, skip, gaps = near_ends(
        first_y, rows, walk.y.length, top + blocks.wrap, bottom + blocks.wrap
    )
    if len(walk.y.divisors) > 0 and blocks.period > 0:
        # They are the first and last of each period. Near a margin, it is simplest to take all.
        thin = (total == 0) | (top + bottom == 0)
        total = tl.where(thin, 2 * rows // blocks.period.to(tl.int32), rows)
        head, skip, gaps = head * 0 + 1, tl.where(thin, blocks.period - 2, 0), rows
    return Picked(first, total, head, skip, gaps)


@triton.jit
def for_word_box(body: tl.constexpr, args, pid, starts, walk, STYLE: tl.constexpr):
    V: tl.constexpr = STYLE.vector
    box, blocks, nx, ny = walk.box, walk.box.source, walk.x.length, walk.y.length
    first_x, first_y = offset(pid, walk.grid, len(starts)), offset(pid, walk.grid, len(starts) + 1)
    rows = tl.minimum(box.window.rows, ny - first_y).to(tl.int32)
    margin, top, bottom = margin_of(starts, first_y, rows, walk, STYLE)
    own, own_x, own_y, read = _source(first_x, first_y, rows, starts, walk, STYLE)
    frame = Frame(walk.x, walk.y, starts, box.spans)
    source = Tile(own, own_x, own_y, tl.zeros((1, 1), tl.int32), read, read, True, None, None)

    # A team of threads writes a few rows, one at a time. As in any box, each row slides back to be aligned.
    lane = tl.arange(0, STYLE.rows)[:, None]
    team = divide(lane % THREADS, box.window.inverse)
    step = (lane % THREADS + team * box.window.minus_pitch) * V
    # A block's rows share a memory bank, so the teams of a warp take rows from different blocks.
    part = divide(team * 2, blocks.inverse)
    block, element = team - part * blocks.pitch, part * STEPS + lane // THREADS
    row = tl.where(part < V // STEPS, block * V, rows) + element
    step -= ((box.phase + starts[0] + offset(first_y + row, walk.y, 0)) & box.slide).to(tl.int32)
    x, y = first_x + step, first_y + row
    wraps = within(y - top - blocks.wrap, tl.maximum(ny - bottom - top - blocks.wrap, 0))
    if len(walk.y.divisors) > 0:
        wraps &= coordinate(y, walk.y) >= tl.minimum(blocks.period, 1)
    mask = (row < rows) & tl.where(wraps, within(x + (V - 1), nx), is_whole(x, nx, margin, V))
    along, pitch = step + tl.cast(blocks.back, tl.int32), tl.cast(blocks.pitch, tl.uint32)
    places = _places(unsigned(along), unsigned(block), unsigned(element), pitch, STYLE)
    body(Tile(frame, x, y, tl.arange(0, V)[None, :], mask, mask, True, source, places), STYLE, *args)
    for_ends(body, args, frame, box, first_x, margin, _with_ends(first_y, rows, top, bottom, walk), STYLE)
