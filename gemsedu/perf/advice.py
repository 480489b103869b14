"""Names the one change that would save the most time, in the model's view."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from gemsedu.perf import model
from gemsedu.perf.counts import Counts, KernelCounts
from gemsedu.perf.traffic import Traffic
from gemsedu.runtime.errors import Line
from gemsedu.runtime.hardware import SECTOR, WARP
from gemsedu.viz.words import count, size

GOOD_ENOUGH = 1.12  # times a plain copy, as estimated; also the limit of check's stage `fast`
SMALL_BYTES = 30e6

# By kind: what the counts show, and a nudge.
WORDS = {
    "none": ("Nothing is worth changing: the call moves its bytes about as fast as a plain copy.", ""),
    "small": (
        "This call moves only {bytes}, so launching takes longer than the work.",
        "To see how the kernel itself does, profile it on 100 MB or more.",
    ),
    "torch-pass": (
        "torch's `{name}` makes an extra pass over memory, which moves {bytes}.",
        "Can the kernel do that work itself, while the values pass through it?",
    ),
    "kernel-pass": (
        "The call makes {launches}, which together move {bytes} where {least} would do.",
        "Can one kernel do all of the work, with nothing stored in between?",
    ),
    "launches": (
        "The call makes {launches}. The host needs longer to start them than the GPU to run them.",
        "Can one launch do the work of many?",
    ),
    "upload": (
        "The call uploads a small tensor, and waits for the GPU to do so. That has a fixed cost, which "
        "fades on larger inputs.",
        "For many inputs it is a fair price. A few numbers can travel as the kernel's arguments instead.",
    ),
    "interleave": (
        "This store fills {share} of each sector that it touches. The rest is stored at other times.",
        "Can one program load the neighbours in the output from all the inputs, and store them together?",
    ),
    "scattered": (
        "This {kind} uses {share} of the sectors it touches: neighbouring lanes are far apart in {tensor}.",
        "Can a program cover a 2-D tile, with one side along each tensor's stride-1 dim?",
    ),
    "gather": (
        "This load uses {share} of the sectors it touches, because the indices jump about in {tensor}.",
        "No kernel can avoid that. Sorted indices, or a table that fits in the cache, would help.",
    ),
    "gaps": (
        "This {kind} uses {share} of the sectors it touches, because {tensor} has gaps between its elements.",
        "No kernel can avoid that: memory moves in whole sectors.",
    ),
    "misaligned": (
        "The rows of this {kind} begin and end inside sectors, so neighbouring programs touch the same ones.",
        "Longer rows in a tile, or rows that start at a multiple of 32 bytes, have fewer such ends.",
    ),
    "repeats": (
        "This {kind} moves {bytes} to cover {least}: many programs ask for the same elements.",
        "Can a program load them once, and use them for a larger tile of the output?",
    ),
    "overwrites": (
        "This {kind} writes {bytes} to cover {least}: the same elements are stored several times.",
        "Is it inside a loop that it could follow, or do programs overlap?",
    ),
    "narrow": (
        "This {kind} moves {width} for each thread at a time, where the GPU can move 16.",
        "The compiler must know that offsets are consecutive and aligned, and that no mask splits them.\n"
        "Is a `//`, a `%`, a stride or a length that is no multiple of 16 in its way?",
    ),
    "divisions": (
        "The kernel does {divisions}, in {bits} bits, and a GPU has no divide instruction.",
        "Can it divide once for a whole row of a tile, or merge dims on the host first?",
    ),
    "idle": (
        "{share} of this {kind}'s lanes are masked off, and they cost nearly as much as the others.",
        "Can the block's shape follow the tensor's more closely?",
    ),
    "small-blocks": (
        "Each of the {programs} moves only {bytes}, so starting programs takes longer than their work.",
        "Try a larger block: several kB for each program.",
    ),
    "few-programs": (
        "There are only {programs}, and an H100 has room for thousands at once.",
        "Can the work of a loop, or of a large block, be shared among more programs?",
    ),
    "waiting": (
        "A program waits for memory {waits} in turn, with too few bytes on their way each time.",
        "Try a larger block, so that each load asks for more.",
    ),
    "spills": (
        "A thread's part of the block does not fit in its registers, so {bytes} of it spill to memory.",
        "Try a smaller block, or more warps to share it.",
    ),
    "many-warps": (
        "Each thread handles only {elements}, so starting threads costs as much as their work.",
        "Try fewer warps, or a larger block.",
    ),
    "short-rows": (
        "This {kind} touches {tensor} in short runs, and memory is fastest in runs of 128 bytes or more.",
        "Along which dim are its elements neighbours in memory? Can the tile be longer that way?",
    ),
    "arithmetic": (
        "The kernel runs about {instructions} for each element, which takes longer than moving it.",
        "What can be worked out once for a row, or on the host, and not in every lane?",
    ),
}


@dataclass(frozen=True)
class Advice:
    kind: str
    finding: str
    nudge: str
    line: Line | None


def _advice(kind_: str, line: Line | None = None, **facts: object) -> Advice:
    finding, nudge = WORDS[kind_]
    return Advice(kind_, finding.format(**facts), nudge, line)


def advise(counts: Counts) -> Advice:
    if model.estimate_us(counts) <= GOOD_ENOUGH * model.floor_us(counts):
        return _advice("none")
    if counts.least_bytes < SMALL_BYTES and model.estimate_us(counts) <= 2 * model.H100.launch_us:
        return _advice("small", bytes=size(counts.least_bytes))
    return max(_candidates(counts), key=lambda candidate: candidate[0])[1]


def _candidates(counts: Counts) -> Iterator[tuple[float, Advice]]:
    """Each with the microseconds that it could save."""
    yield 0, _advice("none")
    launches = count(len(counts.kernels), "launch")
    if counts.passes:
        worst = max(counts.passes, key=model.pass_us)
        advice = _advice("torch-pass", worst.line, name=worst.name, bytes=size(worst.read + worst.written))
        yield sum(map(model.pass_us, counts.passes)), advice
    if counts.uploads:
        yield counts.uploads * 2 * model.H100.launch_us, _advice("upload")
    if len(counts.kernels) > 1:
        line = counts.kernels[-1].line
        yield model.host_us(counts) - model.floor_us(counts), _advice("launches", line, launches=launches)
        moved = sum(map(_needed, counts.kernels))
        advice = _advice(
            "kernel-pass", line, launches=launches, bytes=size(moved), least=size(counts.least_bytes)
        )
        yield (moved - counts.least_bytes) / model.COPY_BYTES_PER_US, advice
    for name, times in Counter(kernel.name for kernel in counts.kernels).items():
        kernels = [kernel for kernel in counts.kernels if kernel.name == name and kernel.traffic]
        if kernels:
            yield sum(map(_excess_us, kernels)), _for_kernel(max(kernels, key=_excess_us), times)


def _needed(kernel: KernelCounts) -> float:
    """The bytes that this launch could not do without."""
    return sum(min(site.useful_bytes, site.tensor_bytes) for site in kernel.traffic)


def _excess_us(kernel: KernelCounts) -> float:
    return model.kernel_us(kernel) - _needed(kernel) / model.COPY_BYTES_PER_US


def _for_kernel(kernel: KernelCounts, launches: int) -> Advice:
    """Goes by the slowest part of the GPU, and then by the count that is to blame there."""
    parts = model.parts_us(kernel)
    parts["memory"] -= _needed(kernel) / model.COPY_BYTES_PER_US
    slowest = max(parts, key=parts.__getitem__)
    if kernel.programs < model.SMS or (slowest == "waiting" and model.waves(kernel) == 1):
        return _advice("few-programs", kernel.line, programs=count(kernel.programs, "program"))
    if slowest == "spills":
        return _advice("spills", kernel.line, bytes=size(kernel.spilled_bytes))
    if idle := _idle(kernel):
        return idle
    if slowest in ("programs", "waiting"):
        return many_warps(kernel) or _too_little_work(kernel, slowest)
    if slowest == "arithmetic":
        found = many_warps(kernel) or _divisions(kernel)
    else:
        found = _wasted_sectors(kernel, launches) or _short_rows(kernel)
    return found or _narrow(kernel) or _fallback(kernel, slowest)


def _tensor(site: Traffic) -> str:
    return f"`{site.tensor}`" if site.tensor else "memory"


def _busiest(kernel: KernelCounts) -> Traffic:
    return max(kernel.traffic, key=lambda site: (site.requests, site.sectors))


def _wasted_sectors(kernel: KernelCounts, launches: int) -> Advice | None:
    """Where a warp leaves much of its sectors unused, which no wider vector would mend."""

    def waste(site: Traffic) -> float:
        return site.warp_sectors * SECTOR + model.memory_bytes(site) - 2 * site.useful_bytes

    site = max(kernel.traffic, key=waste)
    if site.used > 0.6:
        ragged = site.useful_bytes < 0.95 * site.program_sectors * SECTOR
        return _advice("misaligned", site.line, kind=site.kind) if ragged else None
    many_inputs = launches > 1 or any(not s.tensor or "[" in s.tensor for s in kernel.traffic)
    cause = "interleave" if site.kind == "store" and many_inputs else site.cause
    if cause == "scattered" and site.tiled:
        cause = "short-rows"
    return _advice(cause, site.line, kind=site.kind, share=f"{site.used:.0%}", tensor=_tensor(site))


def _idle(kernel: KernelCounts) -> Advice | None:
    site = _busiest(kernel)
    return _advice("idle", site.line, kind=site.kind, share=f"{site.idle:.0%}") if site.idle > 0.4 else None


def many_warps(kernel: KernelCounts) -> Advice | None:
    each = kernel.elements / (kernel.all_warps * WARP)
    return (
        _advice("many-warps", kernel.line, elements=count(each, "element"))
        if kernel.warps > 4 and each <= 4
        else None
    )


def _short_rows(kernel: KernelCounts) -> Advice | None:
    site = max(kernel.traffic, key=lambda site: site.program_lines)
    short = site.cause == "scattered" and site.program_bursts < 1.2 * site.program_lines
    return _advice("short-rows", site.line, kind=site.kind, tensor=_tensor(site)) if short else None


def _divisions(kernel: KernelCounts) -> Advice | None:
    if kernel.all_divisions < kernel.elements / 2:
        return None
    line, bits = max(kernel.divisions, key=lambda key: (key[1], kernel.divisions[key]))
    return _advice("divisions", line, divisions=divisions_an_element([kernel]), bits=bits)


def divisions_an_element(launches: list[KernelCounts]) -> str:
    divisions, elements = sum(k.all_divisions for k in launches), sum(k.elements for k in launches)
    each = round(float(divisions / elements), 1)
    return f"{each:g} integer division{'s' * (each != 1)} an element"


def _narrow(kernel: KernelCounts) -> Advice | None:
    site = _busiest(kernel)
    narrow = site.width < 12 and site.cause != "gather"
    return _advice("narrow", site.line, kind=site.kind, width=count(site.width, "byte")) if narrow else None


def _too_little_work(kernel: KernelCounts, slowest: str) -> Advice:
    if slowest == "waiting" and kernel.waits > 2.5:
        return _advice("waiting", kernel.line, waits=count(kernel.waits, "time"))
    each = size(_needed(kernel) / kernel.programs)
    return _advice("small-blocks", kernel.line, programs=count(kernel.programs, "program"), bytes=each)


def _fallback(kernel: KernelCounts, slowest: str) -> Advice:
    if slowest == "arithmetic":
        each = kernel.instructions * WARP / kernel.elements
        return _advice("arithmetic", instructions=count(each, "instruction"))
    site = max(kernel.traffic, key=lambda site: site.program_sectors * SECTOR - site.tensor_bytes)
    if site.cause == "gather":
        return _advice("gather", site.line, share=f"{site.used:.0%}", tensor=_tensor(site))
    moved = size(site.program_sectors * SECTOR)
    kind = "repeats" if site.kind == "load" else "overwrites"
    return _advice(kind, site.line, kind=site.kind, bytes=moved, least=size(site.tensor_bytes))
