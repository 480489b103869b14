"""The host's side of a box: from its dims and size to what `boxes` needs to walk it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import gcd, prod
from typing import Any, NamedTuple

from triton import next_power_of_2

from gemsedu.ops.layout import Axis, Dim, cdiv, is_dense, length, merge, reach, round_up
from gemsedu.ops.tiling.boxes import Numbers, Source, Window
from gemsedu.ops.tiling.indexing import inverse
from gemsedu.ops.tiling.misaligned import WORD
from gemsedu.ops.tiling.problem import Problem
from gemsedu.ops.tiling.tiles import Style, Walk
from gemsedu.runtime.hardware import WARP


class Effort(NamedTuple):
    """How much a program does."""

    capacity: int  # the elements in its tile
    warps: int
    vector: int  # the elements that a thread writes at once
    unit: int = 1  # and reads at once into the source tile

    @property
    def double(self) -> bool:
        """Whether it has twice the warps of an ordinary staged box, as a word box does too."""
        return self.warps == 16


@dataclass(frozen=True)
class Box:
    """A window of `columns` by `rows` elements on the output's two axes. Each program gets one."""

    p: Problem
    effort: Effort
    x: Sequence[Dim]  # the output's runs go along these dims
    y: Sequence[Dim]  # and are counted by these
    columns: int
    rows: int
    source_x: Sequence[Dim] = ()  # the same for the input's runs, if there is a source tile
    source_y: Sequence[Dim] = ()
    back: int = 0  # how far a run may slide back, rounded up to what the source tile can hold
    lead: int = 0  # the input whose misalignment the source tile follows, if any
    pitch: int = 0  # how far apart the source tile's rows are

    @property
    def options(self) -> dict[str, Any]:
        # At 40 registers a thread, 48 warps fit on a multiprocessor, and 32 at 64.
        registers = 40 if self.effort.double and not (self.p.wide or self.p.inputs[1:]) else 64
        hungry = self.effort.double or (self.fenced and self.p.itemsize == 1)
        return {"num_warps": self.effort.warps} | ({"maxnreg": registers} if hungry else {})

    @property
    def fenced(self) -> bool:
        """Whether the compiler would otherwise await its loads in turn. A fence costs registers."""
        p = self.p
        if self.source_x and p.itemsize == 1:  # with more divisions or wider offsets, it would spill
            return p.copies and self.rank == 2 == self.terms and not (self.lead or p.wide)
        return bool(self.source_x and (p.inputs[1:] or not self.lead))

    @property
    def tight(self) -> bool:
        """Whether it holds entire rows, and saves lanes by sliding each back to a vector and not a sector."""
        return 0 <= self.columns - length(self.x) < self.p.overhang(self.x)

    @cached_property
    def counts(self) -> tuple[int, int]:
        """How many boxes it takes to cover x, and y."""
        across = 1 if self.tight else cdiv(length(self.x) + self.p.overhang(self.x), self.columns)
        return across, cdiv(length(self.y), self.rows)

    @cached_property
    def rest(self) -> list[Dim]:
        """The dims whose every element gets programs of its own."""
        return self.p.others([*self.x, *self.y])

    @property
    def down_first(self) -> bool:
        """Whether programs go along y first, as the cache would not keep an input's runs for a whole x."""
        return bool(self.source_x) and self.counts[0] > max(self.counts[1], 4096 // self.effort.warps)

    @property
    def early(self) -> list[Dim]:
        """The dim in which the output goes on after x, if programs go through it before y."""
        return [dim for dim in self.p.others(self.x)[:1] if dim not in self.y and not self.down_first]

    @cached_property
    def programs(self) -> int:
        return prod(self.counts) * length(self.rest)

    @cached_property
    def ragged(self) -> int:
        """How many elements whole vectors may leave at either end of a row."""
        return max(self.effort.vector - gcd(self.p.aligned(0, self.x), length(self.x)), 0)

    @property
    def slide(self) -> int:
        """The most that a row slides back."""
        return (self.effort.vector if self.tight else self.p.sector) - 1

    @property
    def vectors(self) -> int:
        """How many lanes a row takes."""
        columns = self.columns if self.tight else round_up(self.columns, self.p.sector)
        return max(columns // self.effort.vector, 2)

    @property
    def ends(self) -> int:
        """The elements that it moves singly in a step. With several inputs, more would compile slowly."""
        return WARP * self.effort.warps * (2 if self.source_x and not self.p.inputs[1:] else 1)

    @property
    def rank(self) -> int:
        """What both y axes are padded to. A spare dim costs a few instructions, and another rank a kernel."""
        return next_power_of_2(max(len(self.y), len(self.source_y), 1))

    @property
    def terms(self) -> int:
        """The same for x in the source tile. Slots double the kernels, and narrow elements have many."""
        p = self.p
        least = 3 if p.has_slots and p.itemsize >= 4 else 2 if p.copies and p.itemsize <= 2 else 1
        return max(len(self.places[0]), least)

    @property
    def shared(self) -> bool:
        """Whether both kinds of run end in the same dim."""
        return self.x[-1] == self.source_x[-1]

    def on_source(self, columns: int, rows: int) -> tuple[int, int]:
        """A distance along x and y, as one along the source's x and y."""
        nx, ny, sx, sy = map(length, (self.x, self.y, self.source_x, self.source_y))
        return (columns * sx // nx, 0) if self.shared else (rows * sx // ny, columns * sy // nx)

    def source_size(self) -> tuple[int, int]:
        """The columns and rows of the source's window."""
        columns, rows = self.on_source(min(self.columns, length(self.x)) + self.back, self.rows)
        return columns, length(self.source_y) if self.shared else rows

    def pitches(self) -> range:
        """The distances that the source tile's rows may have. Odd ones spread them over the memory banks."""
        unit, end = self.effort.unit, 2 * self.effort.capacity
        if not (self.lead and self.source_y):
            return range(3, end, 2)
        phase = self.source_y[0].strides[self.lead] % unit
        return range(phase + unit, end, unit) if phase else range(unit, end, 2 * unit)

    def least_pitch(self, columns: int) -> int:
        """The least of those at which rows of this length never share a unit."""
        pitches = self.pitches()
        return pitches[max(cdiv(columns + self.effort.unit - 1 - pitches.start, pitches.step), 0)]

    def staged(self, k: int) -> bool:
        """Whether an operand is read through the source tile. Inputs with slots are all read in one order."""
        turned = k in self.p.inputs and self.p.varies(k, self.x) and not is_dense(self.x, k)
        return bool(k and self.source_x and (turned or self.p.has_slots))

    def width(self, k: int) -> int:
        """The elements of an operand that move as one aligned vector."""
        p, vector = self.p, self.effort.vector
        if self.staged(k):
            return self.effort.unit if self.lead and k in p.inputs else 1
        if not self.ragged:
            return p.width(k, self.x, vector)
        if k not in p.inputs:  # rows slide to suit the output, and a coordinate cannot follow
            return 1 if k else vector
        apart = [dim.strides[k] - dim.strides[0] for dim in p.others(self.x)]
        like_output = gcd(p.operands[k].start, p.operands[0].start, *apart) % vector == 0
        return vector if like_output and is_dense(self.x, k) else 1

    def overreads(self, k: int) -> int:
        """How far an input's wide reads may go beyond the elements that are wanted. 0 if it has none."""
        size = self.p.operands[k].itemsize
        if self.staged(k):
            wide = self.effort.unit * size >= WORD.value > size and is_dense(self.source_x, k)
            return self.effort.unit + WORD.value // size if wide else 0
        wide = self.effort.vector * size >= WORD.value and size <= 2 and is_dense(self.x, k)
        cached = self.p.streams and k not in self.p.streams  # while memory is awaited, it can be read singly
        return WORD.value // size if wide and self.width(k) == 1 and not cached else 0

    def style(self) -> Style:
        (capacity, _, vector, unit), every = self.effort, self.p.every
        return Style(
            kind="box",
            index=self.p.index,
            rows=next_power_of_2(capacity // vector),
            columns=vector,
            vector=vector,
            widths=tuple(map(self.width, every)),
            across=(False,) * len(every),
            staged=tuple(map(self.staged, every)),
            overreads=tuple(self.overreads(k) > 0 for k in every),
            fenced=self.fenced,
            capacity=capacity,
            unit=unit,
            lead=self.lead,
            sector=self.p.sector,
            ends=self.ends,
        )

    def walk(self) -> Walk:
        p, (across, down) = self.p, self.counts
        tiles: list[tuple[int, ...]] = [(across, self.columns, 0), (down, 0, self.rows)]
        source: tuple = ()
        if self.source_x:
            tiles = [(count, *step, *self.on_source(*step)) for count, *step in tiles]
            tiles = tiles[::-1] if self.down_first else tiles
            x = p.axis(self.x, (4,), known=[k for k in p.every if not self.staged(k)])
            y, source = p.axis(self.y, (self.rank,)), self.source()
        else:
            # A second input is often a short row, where every element is divided and a spare dim is dear.
            ranks = (1, 2, 4) if p.inputs[1:] and not p.has_slots else (1, 3)
            x, y = p.axis(self.x, ranks, known=p.every), p.axis(self.y, (2,))
        window = _window(self.columns, self.rows, self.vectors)
        phase = p.operands[0].start % p.sector
        lasts = tuple(reach(self.rest, k) for k in p.every)
        numbers = Numbers(window, phase, self.slide, self.ragged, self.margins[:2], lasts, p.spans, source)
        return Walk(x, y, p.grid(tiles, [*self.x, *self.y], (4, 8), self.early), numbers)

    @cached_property
    def margins(self) -> tuple[int, int, int]:
        overreads = {k: near for k in self.p.inputs if (near := self.overreads(k))}
        x, y, rest = (_margin(dims, overreads) for dims in (self.x, self.y, self.rest))
        return x, y, rest

    @cached_property
    def places(self) -> tuple[list[Dim], list[Dim]]:
        """x and y, with the strides that they have in the source tile."""
        inside = {}
        for dims, step in ((self.source_x, 1), (self.source_y, self.pitch)):
            for i, dim in enumerate(dims):
                inside[dim] = Dim(dim.size, (step * length(dims[:i]),))
        return merge(inside[dim] for dim in self.x), merge(inside[dim] for dim in self.y)

    def source_axes(self) -> tuple[Axis, Axis]:
        p = self.p
        still = [k for k in p.every if not p.operands[k].itemsize and not p.varies(k, self.source_y)]
        x = p.axis(self.source_x, (4,), known=p.every[1:])
        return x, p.axis(self.source_y, (self.rank,), known=still)

    def source(self) -> tuple:
        (columns, rows), (x, y) = self.source_size(), self.places
        return Source(
            *self.source_axes(),
            window=_window(columns, rows, self.pitch),
            back=(*self.on_source(self.back, 0), self.back),
            by_x=_terms(x, self.terms),
            by_y=_terms(y, self.rank),
        )


def _margin(dims: Sequence[Dim], overreads: dict[int, int]) -> int:
    """How far from either end of an axis an element may be too near an input's end for a wide read."""

    def furthest(k: int, near: int) -> int:
        steps = [(near - 1) // dim.strides[k] if dim.strides[k] else dim.size for dim in dims]
        return sum(min(step, dims[i].size - 1) * length(dims[:i]) for i, step in enumerate(steps))

    return max((furthest(k, near) + 1 for k, near in overreads.items()), default=0)


def _window(columns: int, rows: int, pitch: int) -> Window:
    return Window(columns, rows, -pitch, inverse(pitch))


def _reciprocal(size: int) -> tuple[int, int]:
    """A factor and a shift that divide any number under `2**15` by `size` exactly, within 32 bits."""
    shift = 15 + (size - 1).bit_length()
    return (cdiv(1 << shift, size), shift) if size < 2**15 else (0, 0)


def _terms(dims: Sequence[Dim], rank: int) -> tuple:
    """What `boxes._place` needs to find offsets along `dims`, padded to `rank` of them."""
    strides = [dim.strides[0] for dim in dims] or [0]
    carries = [
        (*_reciprocal(length(dims[:i])), strides[i] - dims[i - 1].size * strides[i - 1])
        for i in range(1, len(dims))
    ]
    return strides[0], *carries, *[(0, 0, 0)] * (rank - len(strides))
