"""Chooses how to cut an op's work into tiles. This is where the speed comes from.

Memory is fastest when each program reads and writes long, aligned runs. Where the layout has those, a
rectangle will do. Other tiles have to make them. Sizes were tuned on an H100. Any cut gives one result.
"""

from collections.abc import Iterator
from dataclasses import replace

from triton import next_power_of_2

from gemsedu.ops.layout import Dim, is_dense, length
from gemsedu.ops.tiling import box_costs, box_sizes
from gemsedu.ops.tiling.box_plans import Box, Effort
from gemsedu.ops.tiling.combs import Comb
from gemsedu.ops.tiling.problem import Problem
from gemsedu.ops.tiling.rectangles import Rectangle
from gemsedu.ops.tiling.word_box_plans import word_boxes
from gemsedu.runtime.hardware import CACHE_LINE, SECTOR

LARGE = 2**20  # below this many elements, the launch takes longer than the plainest kernel
PLAIN_COST = 4  # a guess at the plain tile's time on an awkward layout
SCRAPS_COST = 1.14  # and at a transposing rectangle's, if it reads only scraps of each cache line
FEW_RUNS = 8  # a thread can read from this many places in turn, and the cache keeps them all

# A transpose's rows, columns and warps, by bytes per element.
SQUARE = {1: (256, 128, 16), 2: (128, 128, 16), 4: (64, 64, 16), 8: (32, 32, 8)}


def choose(p: Problem) -> Rectangle | Box:
    if p.size < LARGE:
        return _plain(p)
    if tile := _interleave(p) or _channels(p) or _transpose(p) or _flat(p) or _outer(p):
        return tile
    return box_costs.cheapest(boxes(p), PLAIN_COST) or _plain(p)


def _plain(p: Problem) -> Rectangle:
    """One element at a time. It serves any layout with few kernels."""
    if p.size >= LARGE and (turned := p.turned()):
        x, y = _axes(p, turned[0])
        if min(length(x), length(y)) >= 16:
            return Rectangle(p, x, y, 32, 64, 8, across=turned, ranks=(3,))
    return Rectangle(p, p.dims, [], 1, 512, 4, ranks=(3, 6) if p.has_slots else (2, 6))


def _flat(p: Problem) -> Rectangle | None:
    """One run of the output, if the inputs run along with it or are small enough to stay in the cache."""
    cached = [k for k in p.inputs if k not in p.streams and p.varies(k, p.dims)]
    flat = all(is_dense(p.dims, k) and p.aligned(k, p.dims) >= p.vector for k in (0, *p.streams))
    if p.has_slots or not flat:
        return None
    vector = min([p.vector, *(p.aligned(k, p.dims) for k in cached)])
    if vector < p.vector:
        # Each element of a broadcast row then takes a division for each dim. Memory leaves time for a few.
        rows = all(p.varies(k, p.dims[:1]) for k in cached)
        if not (p.streams and rows and len(p.dims) <= 2 * p.itemsize):
            return None
        vector = vector if 2 * vector == p.vector else p.vector  # or the cached input is read singly
    # A thread that only waits for memory does best with one vector. One with less to read or write needs two.
    vectors = 1 if p.streams and p.operands[0].itemsize == p.itemsize else 2
    return Rectangle(p, p.dims, [], 1, 128 * vectors * p.vector, 4, vector, ranks=(1, 2, 3, 6))


def _outer(p: Problem) -> Rectangle | None:
    """Parts of a few rows, if every input is broadcast. A thread then uses what it has read several times."""
    x, columns = p.dims[:1], 32 * p.vector
    if p.streams or not p.inputs or not p.dims[1:] or length(x) < 4 * columns:
        return None
    if p.whole([0, *p.inputs], x) == p.vector:
        return Rectangle(p, x, p.dims[1:], 16, columns, 4, p.vector, ranks=(1, 6))
    comb = Comb(p, x, p.dims[1:2], 16, columns, 4, p.vector, ranks=(1,))
    return comb if is_dense(x, 0) and _lanes(comb) < 2 else None


def _transpose(p: Problem) -> Rectangle | Box | None:
    """Read along y and write along x, if both are aligned and a tile can be at least half filled."""
    if not (turned := p.turned()):
        return None
    x, y = _axes(p, turned[0])
    # Rows that share a sector must be written soon after each other, and short ones all the more.
    if p.overhang(x) and p.others(x)[0] not in y[: 2 if length(x) * p.itemsize > 2 * SECTOR else 1]:
        return None
    longer = [dim for dim in p.order(turned[0]) if dim not in x][:3]  # it goes on into the next matrices

    def splits_lines(tile: Rectangle) -> bool:
        return tile.rows < min(length(y), CACHE_LINE // p.itemsize)

    def waste(tile: Rectangle) -> float:
        """Any fairly full tile will do. Reading parts of cache lines is worse, and so is a longer y."""
        return max(_lanes(tile), 1.6) + 0.5 * splits_lines(tile) + 0.1 * (tile.y != y)

    tile = min((*_transposes(p, x, y), *_transposes(p, x, longer)), key=waste, default=None)
    picks = p.has_slots and p.varies(1, x)  # if each lane picks an address, idle ones are dearer
    if not tile or _lanes(tile) > (1.6 if picks else 2.05) or (p.copies and splits_lines(tile)):
        return None
    if p.copies and length(box_sizes.runs(tile.y, turned[0])[-1]) * p.itemsize <= CACHE_LINE // 2:
        return box_costs.cheapest(boxes(p), SCRAPS_COST) or tile
    return tile


def _transposes(p: Problem, x: list[Dim], y: list[Dim]) -> list[Rectangle]:
    """The shapes that a transposing tile may have, the likeliest first."""
    turned, several = p.turned(), len(p.inputs) > 1
    vector = min(p.whole([k for k in (0, *p.inputs) if k not in turned], x), p.whole(turned, y))
    # Half a vector is worth more kernels only where a box is slow: with bytes, or with several inputs.
    if vector < max(p.vector // 2 if p.itemsize == 1 or several else p.vector, 2):
        return []
    rows, columns, warps = SQUARE[max(p.itemsize, 2) if several else p.itemsize]  # bytes take more registers
    # A side that is too short for the square gives its share to the other.
    fitted = min(next_power_of_2(length(x)), max(columns, rows * columns // next_power_of_2(length(y))))
    square, tiles = Rectangle(p, x, y, rows, columns, warps, vector, turned, ranks=(3,)), []
    for wide in (fitted, 2 * columns, columns // 2, 4 * columns):
        # To save kernels, only the square moves whole vectors of bytes.
        oblong = replace(square, rows=rows * columns // wide, columns=wide, vector=min(vector, 8))
        splits_sectors = wide < length(x) and p.overhang(x)
        if not splits_sectors and (several or min(wide, oblong.rows) * p.itemsize >= SECTOR):
            tiles.append(square if wide == columns else oblong)
    return tiles


def _interleave(p: Problem) -> Rectangle | None:
    """Put up to four channels side by side. A box does that well too, but its last programs take longer."""
    x, count = p.dims[:1], p.dims[0].size
    if count > 4 or p.itemsize == 1 or len(p.inputs) > 1 or not p.turned() or p.dims[3:]:
        return None
    (k,) = p.inputs
    y = p.dims[1:2]
    if not is_dense(y, k) or length(y) < 2**14:
        return None
    if p.itemsize >= 4:  # wide enough to move singly
        return Rectangle(p, p.dims, [], 1, 128 * p.vector, 4, ranks=(3,))
    aligned = min(p.whole([0], x), p.whole([k], y)) >= count
    return Rectangle(p, x, y, 256 * p.vector // count, count, 4, count, (k,), ranks=(3,)) if aligned else None


def _channels(p: Problem) -> Rectangle | None:
    """Pull a few interleaved channels apart. In a box, a round number of them would crowd into one bank."""
    if p.itemsize > 2 or len(p.inputs) > 1 or not p.turned():
        return None
    (k,) = p.inputs
    x, y = p.dims[:1], p.order(k)[:1]
    vector, rows = min(p.whole([0], x), p.whole([k], y)), next_power_of_2(length(y))
    if vector < 4 or rows * p.itemsize > SECTOR or not is_dense([*y, *x], k):
        return None
    tile = Rectangle(p, x, y, rows, 1024 * p.vector // rows, 8, vector, (k,), ranks=(3,))
    return tile if _lanes(tile) < 2.5 else None


def _lanes(tile: Rectangle) -> float:
    """How many lanes there are for each element: 1 if none is idle."""
    return tile.programs * tile.rows * tile.columns / tile.p.size


def _axes(p: Problem, k: int) -> tuple[list[Dim], list[Dim]]:
    """Grow x through the output's fastest dims and y through input `k`'s, the shorter first."""
    x, y = p.dims[:1], p.order(k)[:1]
    while growing := [
        (axis, order[len(axis)])
        for axis, order in ((x, p.dims), (y, p.order(k)))
        if len(axis) < len(order) and order[len(axis)] not in x + y
        if length(axis) < (256 if len(axis) < 2 else 64)
    ]:
        axis, dim = min(growing, key=lambda pair: length(pair[0]))
        axis.append(dim)
    return x, y


def boxes(p: Problem) -> Iterator[Box]:
    """All the boxes to choose from."""
    vectors = 1 if p.streams[1:] and not p.has_slots else 2
    if not p.turned() or p.dims[0].size <= FEW_RUNS:
        yield from box_sizes.direct(p, Effort(128 * vectors * p.vector, 4, p.vector))
    # Threads that write half a vector each meet less often in a bank of shared memory.
    staged = Effort(1024 * p.vector, 8, p.vector // 2, unit=p.vector if p.itemsize < 8 else 1)
    yield from box_sizes.staged(p, staged)
    if p.copies and p.itemsize <= 4 and p.turned():
        yield from word_boxes(p)
