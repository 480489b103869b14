"""The host's side of a word box: the sizes that it can have, and what `word_boxes` needs to walk it."""

from collections.abc import Iterator
from dataclasses import replace

from gemsedu.ops.layout import cdiv, is_dense, length, round_up
from gemsedu.ops.tiling.box_plans import Box, Effort
from gemsedu.ops.tiling.box_sizes import output_runs, runs
from gemsedu.ops.tiling.indexing import inverse
from gemsedu.ops.tiling.misaligned import WORD
from gemsedu.ops.tiling.problem import Problem
from gemsedu.ops.tiling.tiles import Style
from gemsedu.ops.tiling.word_boxes import STEPS, THREADS, WARPS, Blocks

MOST_DIMS = 3  # in x, and in y
PITCHES = [pitch for pitch in range(1, 34) if pitch % 8]  # the others crowd a row into one memory bank


class WordBox(Box):
    """A plain transpose: the input's runs go along its y, and are counted by its x."""

    @property
    def pack(self) -> int:
        """The elements in a word."""
        return 4 // self.p.itemsize

    @property
    def rank(self) -> int:
        return MOST_DIMS if self.x[1:] or self.y[1:] else 1

    @property
    def period(self) -> int:
        """The size of y's first dim, if the output goes on in it and it divides the box's rows."""
        first, *others = self.y
        whole = others and self.ragged and self.rows % first.size == 0
        return first.size if whole and is_dense([*self.x, first], 0) else 0

    @property
    def wrap(self) -> int:
        adjacent = is_dense([*self.x, self.y[-1]], 0)
        return 1 if self.period else length(self.y[:-1] if adjacent else self.y) if self.ragged else 0

    def overreads(self, k: int) -> int:
        return self.p.vector + WORD.value // self.p.itemsize if k in self.p.inputs else 0

    def style(self) -> Style:
        return super().style()._replace(kind="word box", pack=self.pack)

    def source(self) -> Blocks:
        x, y = self.source_axes()
        return Blocks(x, y, self.back, self.pitch, inverse(2 * self.pitch), self.wrap, self.period)


def word_boxes(p: Problem) -> Iterator[WordBox]:
    """The word boxes that could serve a layout with one input."""
    (k,), effort = p.inputs, Effort(STEPS.value * THREADS.value * p.vector, WARPS, p.vector, p.vector)
    order = p.order(k)
    if not is_dense(order[:1], k):
        return
    for x in output_runs(p, effort)[:MOST_DIMS]:
        ys = [y for y in runs(order, k)[:MOST_DIMS] if not set(x) & set(y)]
        further = [dim for dim in order if dim not in x][:2]
        if len(ys) == 1 < len(further) and order[0].size % p.vector == 0:  # on into the next small matrix
            ys.append(further)
        for y in ys:
            yield from _sized(WordBox(p, effort, x, y, 0, 0, y, x))


def _sized(box: WordBox) -> Iterator[WordBox]:
    """`box` with as many columns as will fit, for each length of the input's runs."""
    p, nx, ny, pack = box.p, length(box.x), length(box.y), box.pack
    grain = 1 if is_dense(box.y, *p.inputs) else p.vector  # so that no vector reaches across a jump
    for pitch in PITCHES:
        step = box.period if 0 < box.period <= pitch * p.vector else grain
        rows = round_up(cdiv(ny, cdiv(ny, pitch * p.vector // step * step)), step)  # all boxes alike
        if pitch > cdiv(rows, p.vector) | 1:  # an odd pitch may be worth a spare block
            continue
        read = box.effort.capacity // (pitch * p.vector) // pack * pack
        written = read // p.vector * p.vector
        columns, back = nx + box.ragged, round_up(box.ragged, pack)
        if read < nx + back or written < columns // p.vector * p.vector:
            back, needed = round_up(p.overhang(box.x), pack), nx + p.overhang(box.x)
            most = min(read - back, nx - 1) // p.sector * p.sector
            if most < 3 * p.sector:  # too little of each row to be fast
                continue
            columns = round_up(cdiv(needed, cdiv(needed, most)), p.sector)  # all boxes alike
        yield replace(box, columns=columns, rows=rows, back=back, pitch=pitch)
