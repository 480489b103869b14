"""Spreads an op's work over programs: `Tiling` on the host, and `for_tile` in the kernel.

`cuts` asks a `problem` about its layout, and chooses a kind of tile. An op's kernel treats all alike, through
`tiles`. Read those three and `rectangles` first. The other kinds are only for rows that are misaligned:

- `combs`, where every input is broadcast;
- `word_boxes`, for a transposing copy with long runs;
- `boxes`, for the rest.
"""

from collections.abc import Sequence
from typing import Any

import triton
import triton.language as tl

from gemsedu.ops.layout import Dim, Operand
from gemsedu.ops.tiling import cuts
from gemsedu.ops.tiling.boxes import for_box
from gemsedu.ops.tiling.combs import for_comb
from gemsedu.ops.tiling.indexing import offset
from gemsedu.ops.tiling.problem import Problem
from gemsedu.ops.tiling.rectangles import for_rectangle
from gemsedu.ops.tiling.word_boxes import for_word_box
from gemsedu.runtime.launch import Launch


@triton.jit
def tile_id(walk, STYLE: tl.constexpr):
    """Which tile this program has. The boxes at a tensor's end are the slowest, so the last few run first."""
    pid = tl.program_id(0).to(STYLE.index)
    if walk.box is not None:
        pid -= tl.minimum(walk.grid.length, 128)
        pid += tl.where(pid < 0, walk.grid.length, 0)
    return pid


@triton.jit
def for_tile(body: tl.constexpr, args, walk, STYLE: tl.constexpr):
    """Call `body(tile, STYLE, *args)` on this program's tile, and again on any edge that it has."""
    pid, starts = tile_id(walk, STYLE), ()
    for k in tl.static_range(len(STYLE.widths)):
        starts += (offset(pid, walk.grid, k),)  # type: ignore[assignment]
    if STYLE.kind == "rectangle":
        for_rectangle(body, args, pid, starts, walk, STYLE)
    elif STYLE.kind == "comb":
        for_comb(body, args, pid, starts, walk, STYLE)
    elif STYLE.kind == "box":
        for_box(body, args, pid, starts, walk, STYLE)
    else:
        for_word_box(body, args, pid, starts, walk, STYLE)


class Tiling:
    """How a kernel that is built on `for_tile` walks `dims`. It `copies` if all it calls is `tiles.copy`."""

    def __init__(
        self, dims: list[Dim], operands: Sequence[Operand], wide: bool = False, copies: bool = False
    ) -> None:
        problem = Problem(dims, operands, wide, copies)
        self.cut, self.size, self.wide = cuts.choose(problem), problem.size, problem.wide

    def launch(
        self, kernel: Any, dtypes: list, numbers: tuple = (), constants: tuple = (), **options: Any
    ) -> Launch:
        """Prepare `kernel(*pointers, walk, *numbers, STYLE, *constants)`."""
        numbers, constants = (self.cut.walk(), *numbers), (self.cut.style(), *constants)
        options |= {"wide": self.wide, **self.cut.options}
        return Launch(kernel, self.cut.programs, dtypes, numbers, constants, **options)
