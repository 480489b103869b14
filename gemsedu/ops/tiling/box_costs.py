"""Guesses how long a box takes, as a multiple of a copy's time. The weights come from timings on an H100."""

from collections import Counter

from gemsedu.ops.layout import Dim, is_dense, length
from gemsedu.ops.tiling.box_plans import Box
from gemsedu.ops.tiling.problem import MIXED_SLOTS, UNMIXED_SLOTS

BANKS, WARP = 32, 32
TABLE_IF_MIXED = range(MIXED_SLOTS + 1, UNMIXED_SLOTS + 1)  # slots that need a table only if a box mixes them


def cost(box: Box) -> float:
    """A kernel waits for the slower of memory and its own instructions, and a little for the other."""
    lanes = box.programs * box.effort.capacity / box.p.size  # for each element: 1 if none is idle
    memory = 1 + (0.09 if box.source_x else 0.05) * (lanes - 1) + _short_runs(box)
    if box.p.has_slots and any(dim.strides[1] and dim.size in TABLE_IF_MIXED for dim in (*box.x, *box.y)):
        memory += 0.03
    instructions = (lanes * _work(box) + 5 * _singly(box)) / box.p.itemsize
    if box.effort.capacity * box.p.itemsize > 2**14:  # fewer programs fit at once
        memory += 0.01
    return float((memory**4 + instructions**4) ** 0.25)


def _short_runs(box: Box) -> float:
    """What it costs that runs have ends, in the input and in the output."""
    p, (across, down) = box.p, box.counts
    cost = 5 / min((_read_run(box, k) for k in p.streams), default=p.size)
    if box.columns * p.itemsize < 128:  # less than a cache line
        cost += 3 / box.columns
    adjacent = not box.y or is_dense([*box.x, box.y[0]], 0)  # whether a row carries on from the one before
    if p.overhang(box.x):  # a sector that two rows share costs more, the longer it waits for its other part
        soon = adjacent or down == 1 or p.others(box.x)[0] in box.y
        cost += (100 if not soon else 18 if across > 1 or not adjacent else 4) / length(box.x)
    if box.y and not box.source_x and (across > 1 or not adjacent):  # it could have had one long run
        cost += 25 / box.columns
    return cost / p.itemsize


def _read_run(box: Box, k: int) -> int:
    """How many neighbours of input `k` the box holds."""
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
    p, work = box.p, 0.34
    for k in p.inputs:
        along = box.source_x if box.staged(k) else box.x
        if p.varies(k, along) and not is_dense(along, k):
            work += 0.37 * len(along) / box.width(k)  # divisions
        elif p.varies(k, along) and box.width(k) == 1 and p.itemsize < 8:
            work += 0.21 * min(p.itemsize, 2)  # shifts, or single loads
    if not box.source_x:
        picks = p.has_slots and p.varies(1, box.x)  # whether each element or vector picks its own address
        return work + 0.38 * picks / box.width(1)
    x, _ = box.places()
    work += 0.05 + 0.22 * (len(x) - 1) + 0.2 * (box.rank - 1)  # the gather, and the divisions for it
    work += 0.11 * max(_conflicts(box, x) - 2, 0)
    picks = p.has_slots and box.effort.unit == 1
    return work + 2.5 * picks * len(p.inputs)


def _conflicts(box: Box, x: list[Dim]) -> int:
    """How many turns a warp takes to gather from shared memory, each of whose banks gives one word a turn."""
    vector, words = box.effort.vector, set()
    # A warp's threads may be in several rows. Those read the same words, unless they slide differently.
    for index in range(0, WARP * vector if box.ragged else min(WARP * vector, box.columns), vector):
        place = 0
        for size, (stride,) in x:
            index, coordinate = divmod(index, size)
            place += coordinate * stride
        words.add(place * box.p.itemsize // 4)
    return max(Counter(word % BANKS for word in words).values())


def _singly(box: Box) -> float:
    """The share of the elements that are left to the ends of their rows."""
    columns, rows, programs = box.margins()
    with_margin = min(2 * max(rows, box.rows) / length(box.y), 1) * min(2 * programs / box.programs, 1)
    return min(2 * box.ragged / length(box.x) + with_margin * min(2 * columns / length(box.x), 1), 1)
