"""Rectangles for rows of an odd length. A comb's rows lie so far apart that all are misaligned alike."""

import triton
import triton.language as tl

from gemsedu.ops.layout import cdiv, length
from gemsedu.ops.tiling.ends import is_whole
from gemsedu.ops.tiling.indexing import offset
from gemsedu.ops.tiling.rectangles import Rectangle
from gemsedu.ops.tiling.tiles import Frame, Style, Tile, Walk


@triton.jit
def for_comb(body: tl.constexpr, args, pid, starts, walk, STYLE: tl.constexpr):
    V: tl.constexpr = STYLE.vector
    first_x, first_y = offset(pid, walk.grid, len(starts)), offset(pid, walk.grid, len(starts) + 1)
    frame, nx = Frame(walk.x, walk.y, starts, ()), walk.x.length
    y = first_y + tl.arange(0, STYLE.rows)[:, None] * STYLE.sector
    column, in_rows = tl.arange(0, STYLE.columns)[None, :], y < walk.y.length

    # One slide takes every row back to the start of a sector.
    skew = (walk.phase + starts[0] + offset(first_y, walk.y, 0)) & (STYLE.sector - 1)
    mask = in_rows & is_whole(first_x - skew + column // V * V, nx, 0, V)
    body(Tile(frame, first_x - skew, y, column, in_rows, mask, True, None, None), STYLE, *args)

    # The rows' first program takes what whole vectors leave at both ends.
    if first_x == 0:
        lane = tl.arange(0, 2 * V)[None, :]
        end = tl.where(lane < V, lane, nx - 2 * V + lane)
        left = in_rows & ~is_whole(end - (end + skew) % V, nx, 0, V)
        body(Tile(frame, first_x, y, end, in_rows, left, False, None, None), STYLE, *args)


class Comb(Rectangle):
    """Its x and y are one dim each, and its inputs are read singly."""

    @property
    def counts(self) -> tuple[int, int]:
        nx, ny, apart = length(self.x), length(self.y), self.p.sector
        return cdiv(nx + self.p.overhang(self.x), self.columns), cdiv(ny, self.rows * apart) * apart

    def style(self) -> Style:
        widths = (self.vector, *(1 for _ in self.p.every[1:]))
        return super().style()._replace(kind="comb", widths=widths, sector=self.p.sector)

    def walk(self) -> Walk:
        p, (across, down), apart = self.p, self.counts, self.p.sector
        tiles = [(across, self.columns, 0), (apart, 0, 1), (down // apart, 0, self.rows * apart)]
        x, y = p.axis(self.x, self.ranks, p.every), p.axis(self.y, self.ranks, p.every)
        return Walk(x, y, p.grid(tiles, [*self.x, *self.y], (4, 8)), phase=p.operands[0].start % apart)
