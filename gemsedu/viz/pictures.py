"""The pictures of a trace: which panels each view has, and how they fill the page."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gemsedu.runtime.recording import Access, Launch
from gemsedu.viz import layout, paint
from gemsedu.viz.canvas import ALARM, FAINT, INK, Canvas, Mark, Picture, text_width
from gemsedu.viz.footprint import Footprint, Lanes, Tensor
from gemsedu.viz.layout import WIDTH, Layout
from gemsedu.viz.paint import LOOKS, Cells, Look
from gemsedu.viz.words import count

HEADINGS = {
    "both": "Which program touches each element",
    "brief": "Which program touches each element",  # for a report: only small tensors, and those at fault
    "shape": "Which program touches each element",
    "memory": "Which program touches each element, in flat memory",
    "sources": "Where each output element comes from",
    "sectors": "The 32-byte sectors that one program touches",
}
MOST_TENSORS = 10
MOST_LANES = 4096  # in a block that is drawn lane by lane
MOST_ACCESSES = 6  # of one program, lane by lane
FEW = 12  # lanes drawn past a tensor's end; the caption counts them all
SMALL = 64  # a tensor that spans up to this many elements is shown as flat memory too, unasked


@dataclass
class Panel:
    name: str
    detail: str
    layout: Layout
    cells: Cells
    new_line: bool = False
    font: str = "bold"


def draw(footprint: Footprint, view: str, only: np.ndarray | None = None) -> Picture:
    """`only` holds the programs to show, or is None for all."""
    tensors = footprint.tensors
    if view == "brief":
        tensors = [tensor for tensor in tensors if tensor.has_faults or tensor.view.span <= FEW]
    left_out = max(len(tensors) - MOST_TENSORS, 0)
    if left_out:
        tensors = tensors[: MOST_TENSORS - 2] + tensors[-2:]
    panels = list(_Panels(footprint, view, only, tensors))
    if only is not None and len(only) == 1 and view in ("both", "shape", "memory"):
        panels += _lane_panels(footprint, int(only[0]))
    canvas = Canvas()
    end = canvas.text(0, 7, HEADINGS[view], 13, font="bold")
    canvas.text(end + 10, 7, _scope(footprint, only), 11, FAINT)
    for note, colour in _notes(footprint, view, panels, left_out):
        for line in textwrap.wrap(note, 110, max_lines=3):
            canvas.text(0, canvas.bottom + 10, line, 11, colour)
    _place(canvas, panels)
    _legend(canvas, _key(footprint, view, only, panels))
    return canvas.finish()


class _Panels:
    def __init__(
        self, footprint: Footprint, view: str, only: np.ndarray | None, tensors: list[Tensor]
    ) -> None:
        self.footprint, self.view, self.only = footprint, view, only
        self.origins = paint.Origins(footprint) if view == "sources" else None
        self.sides = [(tensor, *side) for tensor in tensors for side in self._sides(tensor)]
        self.height = 200 if view == "brief" or len(self.sides) > 3 else 300

    def __iter__(self) -> Iterator[Panel]:
        """First all the tensors in their own shapes, then those that are shown as flat memory."""
        for tensor, verb, lanes in self.sides:
            if self._in_own_shape(tensor):
                detail = f"{tensor.view.shape}, {verb}{_repeats(tensor)}" + (
                    "" if self._in_memory(tensor) or self.origins else self._lane_counts(tensor)
                )
                yield self._panel(tensor, lanes, detail, layout.own_shape(tensor.offsets, self.height))
        new_line = True
        for tensor, verb, lanes in self.sides:
            if self._in_memory(tensor):
                panel = self._panel(
                    tensor, lanes, self._memory_detail(tensor, verb, lanes), self._flat(tensor)
                )
                panel.new_line, new_line = new_line or len(self.sides) <= 3, False
                yield panel

    def _sides(self, tensor: Tensor) -> list[tuple[str, Lanes]]:
        """A tensor that is both read and written gets a panel for each."""
        read = (
            [("read", tensor.loads)] if len(tensor.loads) and not (self.origins and tensor.is_output) else []
        )
        written = [("written", tensor.stores)] if tensor.is_output else []
        idle = "not reached" if tensor.stopped else "not used"
        sides = read + written or [("read" if tensor.is_used else idle, tensor.loads)]
        touched = [side for side in sides if len(side[1].of(self.only))]
        return touched if self.view == "sectors" else sides

    def _in_own_shape(self, tensor: Tensor) -> bool:
        if self.view in ("memory", "sectors") or not tensor.view.numel:
            return False
        return self.view in ("shape", "sources") or any(len(other.view.shape) > 1 for other, *_ in self.sides)

    def _in_memory(self, tensor: Tensor) -> bool:
        if not tensor.view.numel:
            return len(tensor.stray) > 0
        small = self.view == "both" and tensor.view.span <= SMALL and len(self.sides) <= 4
        return not self._in_own_shape(tensor) or small or len(tensor.in_gaps) + len(tensor.stray) > 0

    def _flat(self, tensor: Tensor) -> Layout:
        """The same for every program, so that a slider's frames line up."""
        wanted = np.concatenate([tensor.offsets.ravel(), tensor.loads.offset, tensor.stores.offset])
        size, span = tensor.view.dtype.itemsize, tensor.view.span
        if self.view == "sectors":
            group, phase = 32 // size, tensor.view.address % 32 // size
            row = min((stride for stride in tensor.view.strides if stride >= group), default=0)
            ends = np.array([-phase, (span + phase + group - 1) // group * group - phase - 1])
            return layout.flat(np.concatenate([wanted, ends]), self.height, group, phase, row)
        masked, stray = tensor.masked.offset, np.unique(tensor.stray.offset)
        near = masked[(masked >= -FEW) & (masked < span + FEW)]
        nearest = stray[np.argsort(abs(stray - span // 2), kind="stable")[:FEW]]
        return layout.flat(np.concatenate([wanted, near, nearest]), self.height)

    def _memory_detail(self, tensor: Tensor, verb: str, lanes: Lanes) -> str:
        view = tensor.view
        if self.view == "sectors":
            used = np.unique(lanes.of(self.only).offset)
            touched, useful = len(np.unique(paint.sectors(tensor, used))), len(used) * view.dtype.itemsize
            share = f" ({useful / (touched * 32):.0%} used)" if touched else ""
            return f"{verb}: {useful} useful bytes, in {count(touched, 'sector')}{share}"
        dense = np.array_equal(tensor.offsets.ravel(), np.arange(view.numel))
        if dense and len(view.shape) < 2 and not self._in_own_shape(tensor):
            return f"{view.shape}, {verb}{self._lane_counts(tensor)}"
        return f"in memory{'' if dense else f', strides {view.strides}'}, {verb}{self._lane_counts(tensor)}"

    def _lane_counts(self, tensor: Tensor) -> str:
        numbers = {
            "masked off": len(tensor.masked.of(self.only)),
            "out of bounds": len(tensor.stray.of(self.only)),
        }
        return "".join(f"; {count(number, 'lane')} {what}" for what, number in numbers.items() if number)

    def _panel(self, tensor: Tensor, lanes: Lanes, detail: str, places: Layout) -> Panel:
        cells, name = Cells(places.offsets, places.cell), tensor.name
        if self.origins:
            paint.by_source(cells, tensor, self.origins, self.only)
            name = f"{letter}: {name}" if (letter := self.origins.letter(tensor)) else name
        else:
            paint.by_program(cells, self.footprint, tensor, lanes, self.only)
        if tensor.is_output and lanes is tensor.loads:
            cells.middle = {}  # the values at hand are those after the stores
        if self.view == "sectors":
            paint.by_sector(cells, tensor, lanes, self.only)
        return Panel(name, detail, places, cells)


def _repeats(tensor: Tensor) -> str:
    held = len(np.unique(tensor.offsets))
    return f"; repeats {count(held, 'element')}" if held < tensor.view.numel else ""


def _lane_panels(footprint: Footprint, program: int) -> list[Panel]:
    """A program's own view: the offset in each lane of its loads and stores."""
    number, _ = footprint.locate(program)
    launch, local = footprint.launches[number], program - footprint.firsts[number]
    accesses = [
        access
        for access in launch.accesses
        if local in access.programs and np.prod(access.shape) <= MOST_LANES
    ]
    panels = []
    for access in accesses[:MOST_ACCESSES]:
        places = layout.own_shape(np.arange(np.prod(access.shape, dtype=int)).reshape(access.shape), 150)
        cells = Cells(places.offsets, places.cell)
        _paint_lanes(cells, launch, access, local, paint.program_colour(program))
        text = textwrap.shorten(access.line.text if access.line else access.kind, 72, placeholder=" ...")
        panels.append(Panel(text, f"each lane's offset in the {access.kind}", places, cells, True, "code"))
    if len(accesses) > MOST_ACCESSES:
        panels[-1].detail += f"; {len(accesses) - MOST_ACCESSES} more follow"
    return panels


def _paint_lanes(cells: Cells, launch: Launch, access: Access, program: int, colour: np.ndarray) -> None:
    starts, ends = np.array([(buffer.view.address, buffer.view.end) for buffer in launch.buffers]).T
    for part in filter(None, (access, access.masked_off)):
        mine = part.program == program
        lanes, buffers, addresses = part.lane[mine], part.buffer[mine], part.address[mine]
        stray = ((addresses < starts[buffers]) | (addresses >= ends[buffers])) & (part is access)
        if part is access:
            cells.colour(lanes, colour)
        else:
            cells.cover(lanes, paint.MASKED)
        cells.cover(lanes[stray], paint.STRAY)
        if cells.size >= 20:
            offsets = (addresses - starts[buffers]) // access.itemsize
            named = (buffers > 0) & ~stray
            cells.middle |= dict(zip(lanes[named], map(str, offsets[named]), strict=True))


def _scope(footprint: Footprint, only: np.ndarray | None) -> str:
    everything = count(footprint.programs, "program")
    if len(footprint.launches) > 1:
        everything += f" in {len(footprint.launches)} launches"
    if only is None:
        return everything
    return f"{footprint.program_name(only[0]) if len(only) == 1 else len(only)}, of {everything}"


def _notes(footprint: Footprint, view: str, panels: list[Panel], left_out: int) -> Iterator[tuple[str, str]]:
    if footprint.error:
        yield f"{footprint.error.summary.replace('`', '')} All programs stopped at that line.", ALARM
    if view == "sources":
        corners = " The corner gives the original's flat index." * any(panel.cells.corner for panel in panels)
        yield "A copy has the colour of its original." + corners, FAINT
    if any(panel.layout.wrapped for panel in panels) and view != "brief":
        yield (
            "Memory is one long line, wrapped here to fit. A cell's offset is the sum of its two labels.",
            FAINT,
        )
    if left_out:
        yield f"Not shown: {count(left_out, 'more tensor')}.", FAINT


def _place(canvas: Canvas, panels: list[Panel]) -> None:
    """Left to right, in lines, like words."""
    x, y = 0.0, int(canvas.bottom) + 14
    for panel in panels:
        title = text_width(panel.name, 11, panel.font) + 6 + text_width(panel.detail, 10)
        width = max(panel.layout.width, title)
        if x and (panel.new_line or x + width > WIDTH):
            x, y = 0, int(canvas.bottom) + 14
        end = canvas.text(x, y + 6, panel.name, 11, font=panel.font)
        canvas.text(end + 6, y + 6, panel.detail, 10, FAINT)
        _draw_cells(canvas, panel.layout, panel.cells, int(x), y + 15)
        x += width + 26


def _draw_cells(canvas: Canvas, places: Layout, cells: Cells, left: int, top: int) -> None:
    x, y, size = places.x + left, places.y + top, places.cell
    canvas.cells(x, y, size, cells.fill, cells.mark)
    for label_x, label_y, text, align in places.labels:
        canvas.text(left + label_x, top + label_y, text, 9, FAINT, align=align)
    dim, stray = (
        cells.showing(paint.UNTOUCHED, paint.NOT_COPIED, paint.MASKED, paint.WASTED),
        cells.showing(paint.STRAY),
    )
    middles, corners = (
        (cells.middle, cells.corner) if size >= paint.ROOMY else (cells.middle | cells.corner, {})
    )
    for i, text in middles.items():
        height = min(12, size * 0.5, (size - 5) / text_width(text or " ", 1))
        if height >= 5.5 and not stray[i]:
            middle = size * (0.6 if i in corners else 0.48)
            canvas.text(
                x[i] + size / 2 - 0.5, y[i] + middle, text, height, FAINT if dim[i] else INK, align=0.5
            )
    for i, text in corners.items():
        inset = 4 if cells.look[i] >= 0 else 2
        if (height := min(7.5, (size - 2 * inset) / text_width(text or " ", 1))) >= 5 and not stray[i]:
            canvas.text(x[i] + inset, y[i] + inset + 4, text, height, "#333333")


def _key(footprint: Footprint, view: str, only: np.ndarray | None, panels: list[Panel]) -> list[Look]:
    programs = np.arange(footprint.programs) if only is None else only
    named = programs[: 0 if view == "sources" else len(paint.PALETTE)]
    looks = [Look(footprint.program_name(p), tuple(paint.program_colour(p))) for p in named.tolist()]
    if 0 < len(named) < len(programs):
        looks.append(Look("and so on: the colours repeat", ()))
    shown = {int(index) for panel in panels for index in np.unique(panel.cells.look)}
    return looks + [look for index, look in enumerate(LOOKS) if index in shown]


def _legend(canvas: Canvas, looks: list[Look]) -> None:
    x, y, width = 0, int(canvas.bottom) + 14, max(canvas.right, 480)
    for look in looks:
        if x and x + 18 + text_width(look.meaning, 10) > width:
            x, y = 0, y + 19
        if look.fill:
            canvas.cells(
                np.array([x]), np.array([y]), 14, np.array([[look.fill]], np.uint8), np.array([look.mark])
            )
        alarming = look.mark not in (Mark.NONE, Mark.DASHED, Mark.HATCHED)
        start = x + 18 * bool(look.fill)
        x = int(canvas.text(start, y + 6.5, look.meaning, 10, ALARM if alarming else INK)) + 14
