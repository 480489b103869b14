"""Tiles whose sides are powers of two. They are the fastest kind where every row is aligned."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import triton
import triton.language as tl

from gemsedu.ops.layout import Dim, cdiv, length
from gemsedu.ops.tiling.indexing import offset
from gemsedu.ops.tiling.problem import Problem
from gemsedu.ops.tiling.tiles import Frame, Style, Tile, Walk


@triton.jit
def for_rectangle(body: tl.constexpr, args, pid, starts, walk, STYLE: tl.constexpr):
    V: tl.constexpr = STYLE.vector
    x = (pid if walk.grid is None else offset(pid, walk.grid, len(STYLE.widths))) * STYLE.columns
    y = offset(pid, walk.grid, len(STYLE.widths) + 1) * STYLE.rows
    row, column = tl.arange(0, STYLE.rows)[:, None], tl.arange(0, STYLE.columns)[None, :]
    frame = Frame(walk.x, walk.y, starts, ())
    nx, ny = walk.x.length, 1 if walk.y is None else walk.y.length

    # A mask that ends inside a vector would forbid wide accesses, so the tile takes whole vectors only.
    VY: tl.constexpr = STYLE.vector_y
    in_rows = row // VY * VY < ny - y
    mask = in_rows & (column // V * V <= nx - V - x)
    body(Tile(frame, x, y + row, column, in_rows, mask, True, None, None), STYLE, *args)

    # Only a flat walk can have elements left over. Its last program takes them one at a time.
    if walk.y is None and V > 1:
        rest, lane = nx - nx % V, tl.arange(0, V)[None, :]
        if (rest < nx) & (x + STYLE.columns >= nx):
            body(Tile(frame, rest, row, lane, row == 0, rest + lane < nx, False, None, None), STYLE, *args)


@dataclass(frozen=True)
class Rectangle:
    p: Problem
    x: Sequence[Dim]  # the dims along its columns: the output's fastest
    y: Sequence[Dim]  # and along its rows. Each element of any other dim gets programs of its own
    rows: int
    columns: int
    warps: int
    vector: int = 1
    across: tuple[int, ...] = ()  # the inputs that are read along y
    ranks: tuple[int, ...] = field(kw_only=True)  # what the axes are padded to. Each rank is another kernel

    @property
    def options(self) -> dict[str, Any]:
        return {"num_warps": self.warps}

    @property
    def counts(self) -> tuple[int, int]:
        """How many rectangles it takes to cover x, and y."""
        return cdiv(length(self.x), self.columns), cdiv(length(self.y), self.rows)

    @property
    def programs(self) -> int:
        return prod(self.counts) * length(self.p.others([*self.x, *self.y]))

    def style(self) -> Style:
        every, no = self.p.every, (False,) * len(self.p.every)
        across = tuple(k in self.across for k in every)
        widths = tuple(self.p.width(k, self.y if across[k] else self.x, self.vector) for k in every)
        vector_y = self.vector if self.across else 1
        shape = (self.rows, self.columns, self.vector)
        return Style("rectangle", self.p.index, *shape, widths, across, no, no, bool(self.across), vector_y)

    def walk(self) -> Walk:
        p, (across, down) = self.p, self.counts
        known = p.every if self.vector > 1 else ()
        if not self.y:
            return Walk(p.axis(self.x, self.ranks, known))
        # Programs with nearby ids run at the same time, and so share the cache.
        tiles = [(down, 0, 1), (across, 1, 0)] if down <= min(across, 16) else [(across, 1, 0), (down, 0, 1)]
        grid = p.grid(tiles, [*self.x, *self.y], (4, 8) if self.across else (2,))
        along_x = [k for k in known if k not in self.across]  # one kernel serves any y of the others
        return Walk(p.axis(self.x, self.ranks, known), p.axis(self.y, self.ranks, along_x), grid)
