"""The verdict of `check`'s `fast` stage. It rests on counts alone, so a GPU makes no difference to it."""

from collections.abc import Callable
from typing import Any

from gemsedu.perf.advice import GOOD_ENOUGH, many_warps
from gemsedu.perf.profile import profile
from gemsedu.runtime.compiler import MAX_WARPS
from gemsedu.runtime.errors import Line
from gemsedu.runtime.hardware import WARP
from gemsedu.viz.words import size


def too_slow(fn: Callable[..., Any], args: Any, kwargs: Any) -> tuple[str, Line | None] | None:
    """None if the call is fast enough. Otherwise what the counts show, and the line that is most to blame."""
    found = profile(fn, *args, **kwargs)
    counts = found.counts
    sites = [site for kernel in counts.kernels for site in kernel.traffic if site.kind != "load"]
    stored = sum(site.useful_bytes for site in sites) + sum(op.written for op in counts.passes)
    if stored < counts.result_bytes * 0.75:  # work left undone would look fast; the margin is for sampling
        return (
            f"Only about {size(stored)} of this large result's {size(counts.result_bytes)} are written.",
            None,
        )
    if found.slowdown <= GOOD_ENOUGH:
        # The model is too kind to the largest programs when their threads have next to nothing to do.
        for kernel in counts.kernels:
            idle = kernel.warps == MAX_WARPS and kernel.elements <= 2 * WARP * kernel.all_warps
            if idle and (advice := many_warps(kernel)):
                return f"{advice.finding}\n{advice.nudge}", advice.line
        return None
    verdict = (
        f"It takes an estimated {found.slowdown:.2f} times as long as a plain copy; {GOOD_ENOUGH} passes."
    )
    return "\n".join(filter(None, [verdict, found.advice.finding, found.advice.nudge])), found.advice.line
