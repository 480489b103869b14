"""`gemsedu.profile`: why a call is fast or slow, from counts alone."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import reduce
from operator import add
from textwrap import shorten, wrap
from typing import Any

from gemsedu import override
from gemsedu.perf import model
from gemsedu.perf.advice import advise, divisions_an_element
from gemsedu.perf.calls import require_callable
from gemsedu.perf.counts import Counts, KernelCounts, count
from gemsedu.perf.traffic import Traffic
from gemsedu.runtime.errors import Line, OverBudget
from gemsedu.runtime.hardware import SECTOR
from gemsedu.runtime.skimming import skim
from gemsedu.viz import words

MAX_STEPS = 500_000  # some seconds of simulation
MAX_CONFIGS = 8  # of an autotuned kernel; each is compiled
WIDTH = 80
_COLUMNS = "      {:<{indent}} {:>8} {:>11} {:>5} {:>6} {:>11}"


def profile(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> "Profile":
    """Counts what `fn(*args, **kwargs)` asks of a GPU, and estimates its time on an H100. It needs no GPU.

    Only a sample of the programs is run, and what they store to the arguments is undone.
    An autotuned kernel is reported with its best config.
    """
    require_callable(fn, "profile")
    try:
        profiles: list[Profile] = []
        configs = 1
        while len(profiles) < min(configs, MAX_CONFIGS):
            with override.suspended():
                recording, result = skim(fn, args, kwargs, len(profiles), MAX_STEPS)
            counts, configs = count(recording, (args, kwargs), result), recording.configs
            profiles.append(Profile(counts, recording.config_used))
    except OverBudget as error:
        where = f" Does this loop end?\n    {error.line.text}" if error.line else ""
        raise TimeoutError(f"This call takes too long to profile. {error.summary}{where}") from None
    return min(profiles, key=lambda profile: profile.estimated_us)


class Profile:
    """`counts` are counted. `estimated_us` is an estimate, and `slowdown` is that over a copy's time."""

    def __init__(self, counts: Counts, config: str | None = None) -> None:
        self.counts, self.config = counts, config
        self.estimated_us = float(model.estimate_us(counts))
        self.slowdown = self.estimated_us / max(float(model.floor_us(counts)), 1e-6)
        self.advice = advise(counts)

    def __repr__(self) -> str:
        if not self.counts.kernels and not self.counts.passes:
            return "The call launched no Triton kernel, and ran no torch op that moves data."
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        counts = self.counts
        ratio = f", {self.slowdown:.1f} times a plain copy of its" if self.advice.kind != "small" else " for"
        time, size = words.duration(self.estimated_us), words.size(counts.least_bytes)
        yield f"Estimate for an H100: {time}{ratio} {size}."
        for name in dict.fromkeys(kernel.name for kernel in counts.kernels):
            yield ""
            yield from _kernel_lines([kernel for kernel in counts.kernels if kernel.name == name])
        yield ""
        yield from self._memory_lines()
        yield from self._host_lines()
        yield ""
        lead = "" if self.advice.kind in ("none", "small") else "What matters most: "
        yield from wrap(lead + self.advice.finding, WIDTH)
        yield from _quote(self.advice.line, "    ")
        yield from wrap(self.advice.nudge, WIDTH)

    def _memory_lines(self) -> Iterator[str]:
        sites = [site for kernel in self.counts.kernels for site in kernel.traffic]
        if sites:
            yield "Memory moves in 32-byte sectors. Width is what one thread moves at a time."
        missed = sum(map(model.memory_bytes, sites))
        if (
            sum(site.warp_sectors for site in sites) * SECTOR > 1.2 * missed > 0
            and self.advice.kind != "small"
        ):
            yield f"Caches serve the sectors that repeat: main memory moves about {words.size(missed)}."

    def _host_lines(self) -> Iterator[str]:
        counts = self.counts
        # What torch does to a few scalars, such as comparing a minimum with a bound, is no pass.
        passes = [op for op in counts.passes if op.elements > 1]
        yield f"Extra passes by torch: {len(passes)}."
        moved: dict[tuple[str, Line | None], float] = defaultdict(float)
        for op in passes:
            moved[op.name, op.line] += op.read + op.written
        for line in dict.fromkeys(line for _, line in moved):
            yield from _quote(line, "  ")
            yield from (
                f"      {name} moves {words.size(size)}" for (name, at), size in moved.items() if at == line
            )
        if counts.uploads:
            yield f"Uploads: {counts.uploads} (small tensors copied from the CPU, such as a pointer table)."
        if self.config:
            yield f"Autotuned. The best config by this estimate is {self.config}."
        if counts.guessed:
            yield "A kernel loads integers that another stored. If they are indices, its counts are wrong."


def _kernel_lines(launches: list[KernelCounts]) -> Iterator[str]:
    sites: dict[Any, list[Traffic]] = {}
    for site in (site for launch in launches for site in launch.traffic):
        sites.setdefault((site.kind, site.line, site.tensor), []).append(site)
    totals = [total for same in sites.values() if (total := reduce(add, same)).useful_bytes]
    programs = words.count(sum(launch.programs for launch in launches), "program")
    registers = max(launch.registers for launch in launches)
    yield f"{launches[0].name}: {words.count(len(launches), 'launch')}, {programs}"
    yield f"{registers} registers a thread, {divisions_an_element(launches)}"
    indent = max((len(_row(site)[0]) for site in totals), default=0)
    yield _COLUMNS.format("", "useful", "in sectors", "used", "width", "idle lanes", indent=indent)
    for line in dict.fromkeys(site.line for site in totals):
        yield from _quote(line, "  ")
        yield from (_COLUMNS.format(*_row(site), indent=indent) for site in totals if site.line == line)


def _row(site: Traffic) -> tuple[str, ...]:
    return (
        f"{site.kind} {site.tensor or '(by address)'}",
        words.size(site.useful_bytes),
        words.size(site.warp_sectors * SECTOR),
        f"{site.used:.0%}",
        f"{site.width:.0f} B",
        f"{site.idle:.0%}",
    )


def _quote(line: Line | None, indent: str) -> list[str]:
    return [indent + shorten(line.text, WIDTH - len(indent), placeholder=" ...")] if line else []
