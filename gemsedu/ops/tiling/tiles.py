"""What an op's kernel does with its tile: find offsets, load, and store.

A tile's columns run along the axis `x` and its rows along `y`. An axis may span several of a tensor's dims.
Operands are numbered, and 0 is the output. Each kind of tile has a module that makes it.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from gemsedu.ops.layout import Axis
from gemsedu.ops.tiling.indexing import offset, unsigned, within
from gemsedu.ops.tiling.misaligned import cut_words, gather_words, load_around, transpose_words, unpack


class Style(NamedTuple):
    """What a kernel is compiled for. No size is part of it, so one kernel serves every shape of its kind."""

    kind: str  # of tile
    index: tl.dtype
    rows: int
    columns: int
    vector: int  # the elements that a thread moves at once
    # For each operand:
    widths: tuple[int, ...]  # `vector` if it is aligned to that, and else 1
    across: tuple[bool, ...]  # whether it is read along y
    staged: tuple[bool, ...]  # whether it is read through a box's source tile
    overreads: tuple[bool, ...]  # whether it is read in wide pieces that may stick out of its rows
    fenced: bool  # whether all loads must be on their way before any is used
    # For a rectangle:
    vector_y: int = 1  # the elements that move at once along y
    # For the other kinds:
    capacity: int = 0  # how many of its elements are ever used. The compiler drops the work for the rest
    unit: int = 1  # the columns of a box's source tile
    lead: int = 0  # the input whose misalignment the source tile follows, if any
    pack: int = 1  # the elements in a word
    sector: int = 1  # the output's elements in a sector
    ends: int = 0  # how many elements it moves in one step at the ends of its rows


class Walk(NamedTuple):
    """What a kernel is told at run time."""

    x: Axis
    y: Axis | None = None
    grid: Axis | None = None
    box: Any = None
    phase: int | None = None  # for a comb: the output's address within a sector, in elements


class Frame(NamedTuple):
    """What a program needs to find its elements in each operand."""

    x: Any
    y: Any
    starts: Any  # the offset at which the two axes begin
    spans: Any  # one more than the last offset


class Tile(NamedTuple):
    """Element [i, j] of a tile lies at `x + column[j]` and `y[i]`. In a box, each row has its own `x`."""

    frame: Any
    x: Any
    y: Any
    column: Any
    in_rows: Any  # which rows exist
    mask: Any  # which elements exist
    in_vectors: Any  # false on an edge, where elements move one by one
    source: Any  # the same elements in the order of the staged operands, if there are any
    places: Any  # and where in `source` each element of this tile is


@triton.jit
def _offsets(tile, OPERAND: tl.constexpr, WIDTH: tl.constexpr):
    """Two terms that add up to `offsets`. Kept apart, the second is often a constant in the instruction."""
    axis, zero = tile.frame.x, tl.zeros((1, 1), tl.int32)
    start = zero + tile.frame.starts[OPERAND] + offset(tile.y, tile.frame.y, OPERAND)
    strides = axis.strides[OPERAND][1:]
    if len(strides) == 0:
        return zero, start
    elif len(strides) == 1:
        return start + offset(tile.x, axis, OPERAND), zero + offset(tile.column, axis, OPERAND)
    else:
        # A vector never crosses into the next dim, so only its first element needs dividing.
        step = tile.column % WIDTH
        return start, offset(tile.x + (tile.column - step), axis, OPERAND) + step * strides[0]


@triton.jit
def offsets(tile, STYLE: tl.constexpr, OPERAND: tl.constexpr):
    """The offset of each of the tile's elements in an operand, with size 1 where it does not change."""
    width: tl.constexpr = STYLE.widths[OPERAND] if tile.in_vectors else 1
    start, step = _offsets(tile.source if STYLE.staged[OPERAND] and tile.in_vectors else tile, OPERAND, width)
    return start + step


@triton.jit
def pointers(ptr, step, WIDTH: tl.constexpr, ACROSS: tl.constexpr = False):
    """`ptr + step`, marked as made of aligned vectors. The host knows that, but the compiler cannot."""
    ptrs = ptr + unsigned(step)  # which saves an instruction
    size: tl.constexpr = ptrs.dtype.element_ty.primitive_bitwidth // 8
    # Triton lays threads along the most contiguous dim. A claim of 2 with no alignment does only that.
    run: tl.constexpr = max(WIDTH, 2)
    if ACROSS and ptrs.shape[0] > 1:
        ptrs = tl.max_contiguous(tl.multiple_of(ptrs, (WIDTH * size, size)), (run, 1))
    elif ptrs.shape[1] > 1:
        ptrs = tl.max_contiguous(tl.multiple_of(ptrs, (size, WIDTH * size)), (1, run))
    return ptrs


@triton.jit
def load(ptr, tile, STYLE: tl.constexpr, OPERAND: tl.constexpr):
    """Read an operand's part of the tile. What it gives must go through `turn`."""
    return receive(request(ptr, tile, STYLE, OPERAND), ptr.dtype.element_ty)


@triton.jit
def request(ptr, tile, STYLE: tl.constexpr, OPERAND: tl.constexpr, only=True):
    """The first half of `load`, which does not wait for memory. It may read `only` some elements."""
    width: tl.constexpr = STYLE.widths[OPERAND] if tile.in_vectors else 1
    overreads: tl.constexpr = STYLE.overreads[OPERAND] and tile.in_vectors
    if STYLE.staged[OPERAND] and tile.in_vectors:
        tile = tile.source
    start, step = _offsets(tile, OPERAND, 1 if STYLE.across[OPERAND] else width)
    if overreads and width == 1:
        loaded = load_around(ptr, start, tile.in_rows & only, tile.frame.spans[OPERAND], step.shape[1])
    else:
        ptrs, mask = pointers(ptr + start, step, width, STYLE.across[OPERAND]), tile.mask
        if overreads:
            mask = tile.in_rows & within(start, tl.maximum(tile.frame.spans[OPERAND] - (width - 1), 0))
        elif ptrs.shape[1] < tile.column.shape[1]:  # the same all along a row, so it is read once for the row
            mask = tile.in_rows
        elif ptrs.shape[0] < tile.in_rows.shape[0]:  # and likewise for a column
            mask = within(tile.x + tile.column // width * width, tile.frame.x.length)
        ptrs, mask = tl.broadcast(ptrs, mask & only)
        loaded = tl.load(ptrs, mask)
    return loaded


@triton.jit
def fence(WANTED: tl.constexpr):
    """Always true. An `if` on it keeps the compiler from saving registers by awaiting each load in turn."""
    return tl.program_id(1) == 0 if WANTED else True


@triton.jit
def receive(loaded, dtype: tl.constexpr):
    """The second half of `load`."""
    if isinstance(loaded, tl.tuple):
        loaded = unpack(cut_words(*loaded), dtype)
    return loaded


@triton.jit
def turn(values, tile, STYLE: tl.constexpr, OPERAND: tl.constexpr):
    """Bring values that were loaded like an operand into the output's order."""
    if STYLE.staged[OPERAND] and tile.in_vectors:
        # Triton does a gather by way of shared memory, where any order is cheap.
        values = tl.ravel(tl.broadcast(values, tile.source.mask)[0])
        values = tl.reshape(tl.gather(values, tl.ravel(tile.places), 0), tile.places.shape)
    return values


@triton.jit
def store(ptr, tile, STYLE: tl.constexpr, values):
    """Write the tile of the output."""
    width: tl.constexpr = STYLE.widths[0] if tile.in_vectors else 1
    start, step = _offsets(tile, 0, width)
    ptrs, mask = tl.broadcast(pointers(ptr + start, step, width), tile.mask)
    tl.store(ptrs, cast(values, ptr.dtype.element_ty), mask)


@triton.jit
def copy(out_ptr, ptr, tile, STYLE: tl.constexpr, OPERAND: tl.constexpr):
    """Load, turn and store. A word box can do nothing else, as it never takes its words apart."""
    if STYLE.kind == "word box" and tile.in_vectors:
        first, span = offsets(tile, STYLE, OPERAND), tile.frame.spans[OPERAND]
        doubles, bits = load_around(ptr, first, tile.source.in_rows, span, STYLE.vector)
        if fence(True):
            words = gather_words(transpose_words(cut_words(doubles, bits), STYLE.pack), *tile.places)
            out_words = (out_ptr + unsigned(_offsets(tile, 0, 1)[0])).to(tl.pointer_type(tl.uint32))
            tl.store(pointers(out_words, tl.arange(0, 4)[None, :], 4), words, tile.mask)
    else:
        loaded = request(ptr, tile, STYLE, OPERAND)
        if fence(STYLE.fenced and tile.in_vectors):
            store(out_ptr, tile, STYLE, turn(receive(loaded, ptr.dtype.element_ty), tile, STYLE, OPERAND))


@triton.jit
def cast(values, dtype: tl.constexpr):
    """Convert as torch does, which reaches a 16-bit float by way of float32."""
    if values.dtype != dtype and (dtype == tl.float16 or dtype == tl.bfloat16):
        # Adding 0 to a converted integer stops the compiler from merging the two roundings into one.
        values = values.to(tl.float32) + 0.0 if values.dtype.is_int() else values.to(tl.float32)
    return values.to(dtype)
