"""`gemsedu.trace`: records every load and store of a call, to be drawn."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from gemsedu import override
from gemsedu.perf.calls import require_callable
from gemsedu.runtime import host
from gemsedu.runtime.errors import CannotSimulate, KernelError, Line, OverBudget
from gemsedu.runtime.recording import Recording
from gemsedu.viz.footprint import Footprint, Tensor
from gemsedu.viz.words import count

if TYPE_CHECKING:
    from gemsedu.viz.canvas import Picture
    from gemsedu.viz.slider import Slider

MAX_ELEMENTS = 2**16  # in one tensor
MAX_LANES = 2**21  # of all loads and stores together, masked-off lanes included
MAX_PROGRAMS = 2**16  # in one launch
MAX_STEPS = 100_000  # a second or two of simulation
MAX_FRAMES = 16
VIEWS = ("both", "shape", "memory", "sources", "sectors")

type Program = int | tuple[int, ...]


class TooLarge(ValueError):
    def __init__(self, why: str) -> None:
        super().__init__(
            f"This call is too large to trace. {why} Trace a smaller input, or use gemsedu.profile, "
            "which takes any size."
        )


def trace(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> "Trace":
    """Runs `fn(*args, **kwargs)` in the simulator and records what its kernels read and write.

    A kernel that faults ends the trace, and the trace shows where. Tensors may have up to 65,536 elements.
    """
    require_callable(fn, "trace")
    _refuse_large([tensor.numel() for tensor in host.tensors_in((args, kwargs))])
    # With `ghosts`, a huge torch.zeros in `fn` costs nothing before it is refused.
    recording = _Limited(keep_masked=True, max_lanes=MAX_LANES, max_steps=MAX_STEPS, ghosts={})
    result = None
    try:
        with override.suspended(), host.record(recording, (args, kwargs)):
            result = fn(*args, **kwargs)
    except OverBudget as error:
        raise TooLarge(error.summary) from None
    except KernelError as error:
        if isinstance(error, CannotSimulate) and not error.line:  # a torch op on a huge tensor
            raise TooLarge(error.summary) from None
        if not any(launch.error is error and launch.accesses for launch in recording.launches):
            raise
    _refuse_large([view.numel for view in recording.views])
    return Trace(Footprint(recording, result, (args, kwargs), fn), result)


def _refuse_large(sizes: list[int]) -> None:
    if (largest := max(sizes, default=0)) > MAX_ELEMENTS:
        raise TooLarge(f"It has a tensor of {largest:,} elements, and the limit is {MAX_ELEMENTS:,}.")


class _Limited(Recording):
    """Refuses a launch that is too large before its first instruction."""

    _events_seen = 0

    def spend(self, line: Line | None, steps: float = 0, lanes: int = 0) -> None:
        if self._events_seen < len(self.events):
            self._events_seen, launch = len(self.events), self.launches[-1]
            _refuse_large([buffer.view.numel for buffer in launch.buffers])
            if launch.programs > MAX_PROGRAMS:
                raise TooLarge(
                    f"It launches {launch.programs:,} programs, and the limit is {MAX_PROGRAMS:,}."
                )
        super().spend(line, steps, lanes)


class Trace:
    """What a call's kernels read and wrote. `result` is what it returned, and `error` what stopped it."""

    def __init__(self, footprint: Footprint, result: Any) -> None:
        self.footprint, self.result, self.error = footprint, result, footprint.error

    def plot(
        self, view: str = "both", *, program: Program | None = None, launch: int | None = None
    ) -> "Picture":
        """Draws the trace, as a matplotlib figure.

        `view` is "shape" (each tensor in its own shape), "memory" (as flat memory), "both", "sources" (where
        each output element came from) or "sectors" (what one program fetches). `program` and `launch` pick
        what to show: `program=3`, or `program=(3, 1)` on a grid of two axes.
        """
        if view == "sectors" and program is None:
            program, launch = 0, launch or 0
        return self._draw(view, None if program is None and launch is None else self._select(program, launch))

    def slider(self, view: str = "both") -> "Slider":
        """Steps through the programs. Of more than 16, it takes 16 spread from the first to the last."""
        from gemsedu.viz.slider import Slider

        last = max(self.footprint.programs - 1, 0)
        programs = np.unique(np.linspace(0, last, MAX_FRAMES).round().astype(int))
        pictures = [self._draw(view, np.array([program])) for program in programs]
        return Slider(dict(zip(map(self.footprint.program_name, programs), pictures, strict=True)))

    def _draw(self, view: str, only: np.ndarray | None) -> "Picture":
        if view not in VIEWS:
            raise ValueError(f"There is no view {view!r}. The views are {', '.join(map(repr, VIEWS))}.")
        if not self.footprint.programs:
            raise ValueError("There is nothing to draw: the call ran no program of a Triton kernel.")
        from gemsedu.viz.pictures import draw

        return draw(self.footprint, view, only)

    def _select(self, program: Program | None, launch: int | None) -> np.ndarray:
        """The programs meant, numbered through the whole call."""
        launches = self.footprint.launches
        if launch is not None and launch not in range(len(launches)):
            raise ValueError(
                f"There is no launch {launch!r}: the call made {count(len(launches), 'launch')}."
            )
        chosen: list[int] = []
        for number in range(len(launches)) if launch is None else [launch]:
            chosen += [self.footprint.firsts[number] + i for i in _in_grid(program, launches[number].grid)]
        if not chosen and launches:
            raise ValueError(
                f"There is no program {program!r} in the grid {_grid(launches[launch or 0].grid)}."
            )
        return np.array(chosen)

    def __repr__(self) -> str:
        return "\n".join(self._lines()) or "The call launched no Triton kernel."

    def _lines(self) -> Iterator[str]:
        launches = [(launch.kernel.name, launch.grid) for launch in self.footprint.launches]
        for name, grid in dict.fromkeys(launches):
            times = launches.count((name, grid))
            yield f"{name}, on the grid {_grid(grid)}" + (f", launched {times} times" if times > 1 else "")
        for tensor in self.footprint.tensors:
            yield f"  {tensor.name} {tensor.view.shape}: {', '.join(_facts(tensor)) or 'not used'}"
        if self.error:
            yield str(self.error)


def _facts(tensor: Tensor) -> list[str]:
    facts = {
        "read": len(np.unique(tensor.loads.offset)),
        "written": len(np.unique(tensor.stores.offset)),
        "never written": len(tensor.unwritten),
        "written by several programs": len(tensor.contested),
        "touched in its gaps": len(tensor.in_gaps),
    }
    lanes = {"masked off": len(tensor.masked), "out of bounds": len(tensor.stray)}
    return [f"{count(number, 'element')} {what}" for what, number in facts.items() if number] + [
        f"{count(number, 'lane')} {what}" for what, number in lanes.items() if number
    ]


def _in_grid(program: Program | None, grid: tuple[int, int, int]) -> range:
    """Positions along the flattened grid: all, the one named, or none if it is not there."""
    everything = range(int(np.prod(grid)))
    if program is None:
        return everything
    try:
        ids = (*program, 0, 0)[: max(len(program), 3)] if isinstance(program, tuple | list) else None
        flat = int(np.ravel_multi_index(ids, grid, order="F")) if ids else everything.index(program)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return range(0)
    return range(flat, flat + 1)


def _grid(grid: tuple[int, ...]) -> tuple[int, ...]:
    return _grid(grid[:-1]) if len(grid) > 1 and grid[-1] == 1 else grid
