"""Guesses how long a box takes, as a multiple of a copy's time.

The weights were fitted to timings on an H100, so as to rank one layout's boxes well.
"""

from collections.abc import Iterable
from math import log2

from triton import next_power_of_2

from gemsedu.ops.layout import Dim, is_dense, length
from gemsedu.ops.tiling import banks
from gemsedu.ops.tiling.box_plans import Box
from gemsedu.ops.tiling.problem import MIXED_SLOTS, UNMIXED_SLOTS
from gemsedu.ops.tiling.word_box_plans import WordBox

STEP_BYTES = 800_000  # what a copy gets through while a program takes one step along its margin
CACHED = 1000  # programs after which the cache has forgotten what one of them touched
TABLE_IF_MIXED = range(MIXED_SLOTS + 1, UNMIXED_SLOTS + 1)  # slots that need a table only if a box mixes them


def cheapest(boxes: Iterable[Box], limit: float) -> Box | None:
    """The box that costs least, if that is under `limit`. Banks take long to count, so most boxes skip it."""
    best = None
    for at_least, box in sorted(((cost(box, 0), box) for box in boxes), key=lambda pair: pair[0]):
        if at_least < limit:
            spread, turns = banks.spread(box)
            if (whole := cost(spread, turns)) < limit:
                best, limit = spread, whole
    return best


def cost(box: Box, turns: float) -> float:
    """A kernel waits for the slowest of four things, and a little for the others."""
    p = box.p
    lanes = box.programs * box.effort.capacity / p.size  # for each element: 1 if none is idle
    memory = 1 + 0.04 * box.tight + (_short_reads(box) + _short_writes(box)) / p.itemsize
    if p.has_slots and any(dim.strides[1] and dim.size in TABLE_IF_MIXED for dim in (*box.x, *box.y)):
        memory += 0.01
    if isinstance(box, WordBox):
        memory += 0.04 / p.itemsize
        work, shared = 0.43 * p.itemsize, 0.11 * turns + 10 / (_read_run(box, *p.inputs) * p.itemsize)
    else:
        idle = box.programs * next_power_of_2(box.effort.capacity) / p.size - 1  # room that holds no load
        memory += 0.075 * idle + 0.02 * box.effort.double
        work, shared = _work(box), 0.22 * turns / p.itemsize
    instructions = (lanes * work + 3.3 * _singly(box)) / p.itemsize
    slowest = sum(time**4 for time in (memory, instructions, shared, _last_program(box))) ** 0.25
    return slowest * (1.25 if _is_rare(box) else 1)


def _gathers_elements(box: Box) -> bool:
    return bool(box.source_x) and not isinstance(box, WordBox)


def _is_rare(box: Box) -> bool:
    """Whether few layouts share its kernel. It must then be clearly faster to be worth compiling."""
    return _gathers_elements(box) and box.terms + box.rank > 4


def _last_program(box: Box) -> float:
    """A program with a margin works through it step by step. In a small tensor, it may finish last."""
    steps = box.rows * min(2 * box.margins[0], box.columns) / box.ends
    return steps * STEP_BYTES / (box.p.size * box.p.itemsize)


def _wait(box: Box, dim: Dim) -> float:
    """How many programs later an element's neighbour along `dim` gets its turn."""
    across, down = box.counts
    x, y = (down, 1) if box.down_first else (1, across * length(box.early))
    axes = ((box.x, x / box.columns), (box.y, y / box.rows), (box.early, across), (box.rest, across * down))
    return next(programs * length(dims[: dims.index(dim)]) for dims, programs in axes if dim in dims)


def _short_reads(box: Box) -> float:
    """What it costs that an input's runs have ends, and more so if the next run is read much later."""
    costs = [0.0]
    for k in box.p.streams:
        run, order = _read_run(box, k), box.p.order(k)
        cut = next((i for i in range(len(order)) if length(order[: i + 1]) > run), None)
        wait = 0.0
        if cut is not None:
            wait = _wait(box, order[cut]) * run / length(order[:cut])
        costs.append(((6 if isinstance(box, WordBox) else 4) + 1.8 * log2(1 + wait)) / run)
    return max(costs)


def _short_writes(box: Box) -> float:
    """The same for the output's rows, whose ends are dearer if they share a sector with the next row."""
    p, (across, _) = box.p, box.counts
    after = p.others(box.x)[:1]  # the dim in which the output goes on
    wait = max((max(_wait(box, dim), across - 1) for dim in after), default=0)
    cost = 62 * min(wait / CACHED, 1) + 41 * _with_ends(box) * box.ragged / box.effort.vector
    if p.overhang(box.x):
        cost += 7.2 * log2(1 + wait) + 4 * any(dim in box.y[1:] for dim in after)
    in_pieces = _gathers_elements(box) and (across > 1 or (box.y and [box.y[0]] != after))
    return cost / length(box.x) + (2.2 / min(box.columns, length(box.x)) if in_pieces else 0)


def _with_ends(box: Box) -> float:
    """The share of the rows whose ends no vector takes, if they are ragged."""
    return min(2 * box.wrap / (box.period or length(box.y)), 1) if isinstance(box, WordBox) else 1


def _read_run(box: Box, k: int) -> int:
    """How many neighbours of input `k` the box holds."""
    if isinstance(box, WordBox) and not is_dense(box.y, k):
        return box.y[0].size
    if box.staged(k):
        return box.source_size()[0]
    run = 1
    for dim in box.p.order(k):
        held = box.columns // length(box.x[: box.x.index(dim)]) if dim in box.x else 1
        run *= max(min(held, dim.size), 1)
        if held < dim.size:
            break
    return run


def _work(box: Box) -> float:
    """The instructions for one lane, in units of the time that copying a byte takes."""
    p, work = box.p, 0.23 + 0.16 * box.p.itemsize
    for k in p.inputs:
        along = box.source_x if box.staged(k) else box.x
        if p.varies(k, along) and not is_dense(along, k):
            work += 0.4 * len(along) / box.width(k)  # divisions
        elif p.varies(k, along) and box.width(k) == 1 and p.itemsize < 8:
            work += 0.21 * min(p.itemsize, 2)  # shifts, or single loads
    if p.has_slots and p.varies(1, [*box.x, *box.y] if box.source_x else box.x):  # each load picks an address
        work += len(p.inputs) / (box.effort.unit if box.source_x else box.width(1))
    if box.source_x:  # the gather's divisions
        work += 0.09 * (box.terms - 1) + 0.14 * p.itemsize * (box.rank - 1)
    return work


def _singly(box: Box) -> float:
    """The share of the elements that are left to the ends of their rows."""
    columns, rows, rest = box.margins
    with_margin = min(2 * max(rows, box.rows) / length(box.y), 1) * min(2 * rest / length(box.rest), 1)
    ragged = 2 * box.ragged / length(box.x)
    return min(ragged * _with_ends(box) + with_margin * min(2 * columns / length(box.x), 1), 1)
