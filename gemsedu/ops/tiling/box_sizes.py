"""Lists the boxes that could serve a layout."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, product, takewhile
from math import gcd

from gemsedu.ops.layout import Dim, cdiv, is_dense, length, round_up
from gemsedu.ops.tiling.box_plans import Box, Effort
from gemsedu.ops.tiling.problem import Problem

MOST_DIMS = 4  # in a run
RUN_BYTES = (64, 128, 256, 512, 1024, 4096)  # the lengths that are tried for the output's runs


def direct(p: Problem, effort: Effort) -> Iterator[Box]:
    """Boxes whose inputs are read in the output's order."""
    for x in output_runs(p, effort):
        whole = length(x) + p.overhang(x)
        ys = [p.others(x)[:2]]
        if p.has_slots:  # a program that keeps to one slot has only one address to find
            ys.append([dim for dim in p.others(x) if not dim.strides[1]][:2])
        for y, most in product(ys, (effort.capacity, effort.capacity // 4)):
            columns = round_up(cdiv(whole, cdiv(whole, most)), p.sector)
            rows = effort.capacity // max(columns, 2 * effort.vector)
            yield Box(p, effort, x, y if rows > 1 else [], columns, rows)


def staged(p: Problem, effort: Effort) -> Iterator[Box]:
    """Boxes that are read in the order of the input that follows the output for the fewest dims."""
    moving = [k for k in p.streams if p.order(k)]
    if not moving or (p.has_slots and p.turned() not in ((), tuple(p.inputs))):  # slots share one source tile
        return
    k = min(moving, key=lambda k: sum(is_dense(x, k) for x in runs(p.dims, k)))
    for x, source_x in product(output_runs(p, effort), runs(p.order(k), k)):
        y, source_y = [dim for dim in source_x if dim not in x], [dim for dim in x if dim not in source_x]
        if not is_dense(x, k):
            for box in _variants(Box(p, effort, x, y, 0, 0, source_x, source_y), k):
                yield from _sized(box)


def runs(dims: Sequence[Dim], k: int) -> list[Sequence[Dim]]:
    """The first one, two or more of `dims`, as far as operand `k` goes on evenly from each into the next."""
    even = takewhile(lambda pair: pair[0].size * pair[0].strides[k] == pair[1].strides[k], pairwise(dims))
    return [dims[: count + 1] for count in range(min(len(list(even)) + 1, MOST_DIMS))]


def output_runs(p: Problem, effort: Effort) -> list[Sequence[Dim]]:
    return [x for x in runs(p.dims, 0) if is_dense(x, 0) and length(x) >= 2 * effort.vector]


def _variants(box: Box, lead: int) -> Iterator[Box]:
    """`box`, and the faster forms that it may have."""
    p, (capacity, warps, *_) = box.p, box.effort
    boxes = [box, replace(box, lead=lead)] if _can_follow(box, lead) else [box]
    yield from boxes
    # Narrow elements leave no time for idle lanes. Where runs cannot be cut, another size may fit better.
    # Each size is more kernels, so only the commonest boxes get one.
    if p.has_slots or box.rank > 1 or p.itemsize > 2:
        return
    if p.copies and len(box.x) <= 2:
        yield from (replace(each, effort=box.effort._replace(capacity=capacity * 3 // 4)) for each in boxes)
    elif boxes[1:] and p.itemsize == 1 and _is_light(box, lead):
        yield replace(boxes[1], effort=box.effort._replace(capacity=2 * capacity, warps=2 * warps))


def _is_light(box: Box, lead: int) -> bool:
    """Whether few registers will do, as its rows need no division and other inputs are read in vectors."""
    others = [k for k in box.p.inputs if k != lead]
    return len(box.x) == 1 and all(not box.staged(k) and box.width(k) > 1 for k in others)


def _can_follow(box: Box, lead: int) -> bool:
    """Whether the source tile can be misaligned just as the staged inputs are. Wide elements seldom gain."""
    p = box.p

    def follows(k: int) -> bool:
        apart = [dim.strides[k] - dim.strides[lead] for dim in p.dims]
        return box.overreads(k) > 0 and gcd(p.operands[k].start, *apart) % box.effort.unit == 0

    narrow = p.itemsize <= (4 if p.has_slots else 2)
    return narrow and len(box.source_y) <= 1 and all(map(follows, filter(box.staged, p.inputs)))


def _grain(box: Box) -> tuple[int, int]:
    """What columns and rows must be multiples of. A dim in both runs stays whole, unless it ends both."""
    if box.shared:
        return length(box.x[:-1]), length(box.y)

    def up_to_last(dims: Sequence[Dim], others: Sequence[Dim]) -> Sequence[Dim]:
        return dims[: max((i + 1 for i, dim in enumerate(dims) if dim in others), default=0)]

    rows = length(dim for dim in up_to_last(box.source_x, box.x) if dim in box.y)
    return length(up_to_last(box.x, box.source_x)), rows


def _sized(box: Box) -> Iterator[Box]:
    """`box` in a few sizes that fill a tile, both as the input is read and as the output is written."""
    p, (capacity, _, vector, unit), pitches = box.p, box.effort, box.pitches()
    nx, ny, sx, sy = map(length, (box.x, box.y, box.source_x, box.source_y))
    (step_x, step_y), whole = _grain(box), nx + p.overhang(box.x)
    step = step_x if step_x > 1 else p.sector  # of the columns
    back = round_up(p.sector - gcd(p.aligned(0, box.x), step), step_x)

    def longest(rows: int) -> int:
        """The most columns that the source tile holds, if it has this many rows."""
        count = (capacity // rows - pitches.start) // pitches.step
        return max(pitches[count] - (unit - 1), 0) if count >= 0 else 0

    def most_rows(read: int, lanes: int) -> int:
        """The most rows of which this many columns are read, and that take this many lanes each."""
        fit = ny if box.shared else longest(read * sy // nx) * ny // sx
        steps = min(fit, capacity // lanes, ny) // step_y
        return cdiv(ny // step_y, cdiv(ny // step_y, steps)) * step_y if steps else 0  # all boxes alike

    def most_read(rows: int) -> int:
        return (
            longest(sy) * nx // sx if box.shared else capacity // box.least_pitch(rows * sx // ny) * nx // sy
        )

    entire = most_rows(nx, round_up(whole, p.sector))
    lengths = {round_up(size // p.itemsize, step_x) for size in RUN_BYTES}
    heights = {most_rows(n + back, round_up(n, p.sector)) if n < nx else entire for n in lengths}
    for rows in sorted(heights - {0}):
        fit, lanes = most_read(rows), capacity // rows // p.sector * p.sector
        columns = whole if fit >= nx and lanes >= whole else min(fit - back, lanes, nx - 1) // step * step
        if columns >= max(p.sector, 2 * vector):
            yield _packed(replace(box, columns=columns, rows=rows, back=0 if columns == whole else back))
    tight = replace(box, columns=nx + box.ragged)
    if (rows := most_rows(nx, tight.vectors * vector)) > entire and most_read(rows) >= nx:
        yield _packed(replace(tight, rows=rows))


def _packed(box: Box) -> Box:
    return replace(box, pitch=box.least_pitch(box.source_size()[0]))
