"""Chooses how to cut an op's work into tiles. This is where the speed comes from.

Memory is fastest when each program reads and writes long, aligned runs. Where the layout has those, a rectangle
will do. Otherwise a box makes them. The sizes were tuned on an H100, and any cut gives the same result.
"""

from collections.abc import Iterator
from math import gcd

from triton import next_power_of_2

from gemsedu.ops import box_costs, box_sizes
from gemsedu.ops.box_plans import Box, Effort
from gemsedu.ops.layout import Dim, is_dense, length
from gemsedu.ops.problem import Problem
from gemsedu.ops.rectangles import Rectangle

LARGE = 2**20  # below this many elements, the launch takes longer than the plainest kernel
FEW_RUNS = 8  # a thread can read from this many places in turn, and the cache keeps them all

# A transpose's rows, columns and warps, by bytes per element.
SQUARE = {1: (256, 128, 16), 2: (128, 128, 16), 4: (64, 64, 16), 8: (32, 32, 8)}


def choose(p: Problem) -> Rectangle | Box:
    if p.size < LARGE:
        return _plain(p)
    if aligned := _transpose(p) or _flat(p) or _outer(p):
        return aligned
    return min(boxes(p), key=box_costs.cost, default=None) or _plain(p)


def _plain(p: Problem) -> Rectangle:
    """One element at a time. It serves any layout with few kernels."""
    if p.size >= LARGE and (turned := p.turned()):
        x, y = _axes(p, turned[0])
        if min(length(x), length(y)) >= 16:
            return Rectangle(p, x, y, 32, 64, 8, across=turned, ranks=(3,))
    return Rectangle(p, p.dims, [], 1, 512, 4, ranks=(3, 6) if p.has_slots else (1, 2, 6))


def _flat(p: Problem) -> Rectangle | None:
    """One run of the output, if the inputs run along with it or are small enough to stay in the cache."""
    aligned = all(p.aligned(k, p.dims) >= p.vector for k in (0, *p.inputs) if p.varies(k, p.dims))
    if p.has_slots or not aligned or not all(is_dense(p.dims, k) for k in p.streams):
        return None
    # A thread that only waits for memory does best with one vector. One with less to read or write needs two.
    vectors = 1 if p.streams and p.operands[0].itemsize == p.itemsize else 2
    return Rectangle(p, p.dims, [], 1, 128 * vectors * p.vector, 4, p.vector)


def _outer(p: Problem) -> Rectangle | None:
    """Parts of a few rows, if every input is broadcast. A thread then uses what it has read several times."""
    x, columns = p.dims[:1], 32 * p.vector
    aligned = all(p.in_vectors(k, x) for k in (0, *p.inputs) if p.varies(k, x))
    if p.streams or not p.inputs or not p.dims[1:] or not aligned or length(x) < 4 * columns:
        return None
    return Rectangle(p, x, p.dims[1:], 16, columns, 4, p.vector, ranks=(1, 6))


def _transpose(p: Problem) -> Rectangle | None:
    """Read along y and write along x, if both are aligned and a tile can be well filled."""
    if not (turned := p.turned()):
        return None
    x, y = _axes(p, turned[0])
    axes = {k: y if k in turned else x for k in (0, *p.inputs)}
    vector = gcd(
        p.vector,
        *(p.aligned(k, along) for k, along in axes.items() if p.varies(k, along)),
        length(x),
        length(y),
    )
    if vector < (p.vector // 2 if p.itemsize == 1 or p.inputs[1:] else p.vector) or vector == 1:
        return None
    # Two tiles of bytes would need too many registers.
    rows, columns, warps = SQUARE[max(p.itemsize, 2) if p.inputs[1:] else p.itemsize]
    # A side that is too short for the square gives its share to the other.
    fitted = min(next_power_of_2(length(x)), max(columns, rows * columns // next_power_of_2(length(y))))
    for wide in (fitted, 2 * columns, columns // 2):
        tile = Rectangle(p, x, y, rows * columns // wide, wide, warps, vector, turned, ranks=(3,))
        shares_sectors = p.overhang(x) and wide < length(x)
        thin = (
            min(wide, tile.rows) * p.itemsize < 32 and not p.inputs[1:]
        )  # a box does as well, with one kernel
        if tile.programs * rows * columns <= 1.4 * p.size and not shares_sectors and not thin:
            return tile
    return None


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
    if p.itemsize == 1:  # a sector's slide wastes less of a larger tile, but only the simplest kernel gains
        larger = box_sizes.staged(p, staged._replace(capacity=2 * staged.capacity))
        yield from (box for box in larger if box.lead and len(box.x) == 1 and box.rank == 1)
