"""Turns counts into an estimate of the time on an H100. book/estimate.md explains it.

Each part of the GPU needs some time for its share of a kernel. They work at once, so the slowest decides.
"""

import math
from dataclasses import dataclass

from gemsedu.perf.counts import Counts, KernelCounts, Pass
from gemsedu.perf.locality import BURST
from gemsedu.perf.traffic import Traffic
from gemsedu.runtime.hardware import WARP

COPY_BYTES_PER_US = 3.0e6  # a large copy, reads and writes together
SMS = 132  # the GPU's processors. Each holds at most:
SM_PROGRAMS, SM_WARPS, SM_REGISTERS, SM_SHARED_BYTES = 32, 64, 2**16, 227 * 1024
L1_BYTES = 200e3  # a processor's own cache
LAUNCH_GAP_US = 2  # between two kernels, on the GPU


@dataclass(frozen=True)
class Costs:
    """Fitted by `benchmarks/estimate.py fit`. Times are for the whole GPU, with every processor at work."""

    l2_bytes: float = 15e6  # as much of the L2 cache as a tensor gets to keep
    # Extra costs of a byte of main memory, as shares of its plain cost:
    lone_burst: float = 0.14  # in a burst that comes without the other half of its cache line
    lone_waste: float = 0.32  # more, if nobody wanted it: such bursts are strewn at random
    partial_write: float = 1.4  # written back unchanged beside a stored one, so it had to be read first
    l2_load_ps: float = 7.5  # a sector
    l2_store_ps: float = 7.9  # a sector
    l2_partial_ps: float = 10  # more, for a sector that is only partly stored
    cache_line_ps: float = 3  # of a request
    store_sector_ps: float = 2.9  # of a request
    instruction_ps: float = 1.6  # of a warp
    division_ps: float = 0.31  # of a thread, in 32 bits
    long_division_ps: float = 2.9  # in 64 bits
    spill_ps: float = 2  # a byte of a thread
    warp_ps: float = 12  # to start one
    program_ps: float = 600  # to start one
    # In the life of one program:
    start_us: float = 0.17
    wait_us: float = 0.45  # for a load
    issue_us: float = 0.015  # for a warp to get one more request under way
    strided_pass_ps: float = 2.2  # an element, in a torch op
    transposed_pass_ps: float = 8.6
    launch_us: float = 17  # on the host
    # Orders of the norms that join the parts' times:
    inner_overlap: float = 2  # for those that take turns within a program
    overlap: float = 10


H100 = Costs()


def memory_bytes(site: Traffic, costs: Costs = H100) -> float:
    """What goes to or from main memory: the tensor once, and what is asked for again after L2 lost it."""
    asked = site.program_bursts * BURST
    if asked <= site.tensor_bytes:
        return asked
    between = min(site.tensor_bytes, site.reuse_bytes)
    # Random accesses keep a share of the tensor in the cache. A sweep that is too long for it keeps nothing.
    kept = (costs.l2_bytes / max(between, costs.l2_bytes)) ** (1 if math.isinf(site.reuse_bytes) else 3)
    return site.tensor_bytes + (asked - site.tensor_bytes) * (1 - kept)


def _memory_us(site: Traffic, costs: Costs) -> float:
    moved = memory_bytes(site, costs)
    wasted = max(moved - site.useful_bytes, 0)
    lone = 2 * site.program_lines / max(site.program_bursts, 1) - 1
    waste_cost = lone * costs.lone_waste + (costs.partial_write if site.kind != "load" else 0)
    return (moved * (1 + lone * costs.lone_burst) + wasted * waste_cost) / COPY_BYTES_PER_US


def _l2_ps(site: Traffic, costs: Costs) -> float:
    if site.kind != "load":
        return site.warp_sectors * costs.l2_store_ps + site.partial_sectors * costs.l2_partial_ps
    return site.program_sectors * costs.l2_load_ps * (1 - L1_BYTES / max(site.tensor_bytes, L1_BYTES))


def _requests_ps(site: Traffic, costs: Costs) -> float:
    stored = site.sectors if site.kind != "load" else 0
    return site.cache_lines * costs.cache_line_ps + stored * costs.store_sector_ps


def _arithmetic_ps(kernel: KernelCounts, costs: Costs) -> float:
    divisions = (
        number * (costs.long_division_ps if bits > 32 else costs.division_ps)
        for (_, bits), number in kernel.divisions.items()
    )
    return kernel.instructions * costs.instruction_ps + sum(divisions) + kernel.all_warps * costs.warp_ps


def _program_life_us(kernel: KernelCounts, costs: Costs) -> float:
    requests = sum(site.requests for site in kernel.traffic) / kernel.all_warps
    return costs.start_us + kernel.waits * costs.wait_us + requests * costs.issue_us


def parts_us(kernel: KernelCounts, costs: Costs = H100) -> dict[str, float]:
    """The time that each part of the GPU would need if the others took none."""
    busy = min(kernel.programs / SMS, 1)  # the share of processors that have a program
    return {
        "memory": sum(_memory_us(site, costs) for site in kernel.traffic),
        "l2": sum(_l2_ps(site, costs) for site in kernel.traffic) / 1e6,
        "requests": sum(_requests_ps(site, costs) for site in kernel.traffic) / 1e6 / busy,
        "programs": kernel.programs * costs.program_ps / 1e6,
        "arithmetic": _arithmetic_ps(kernel, costs) / 1e6 / busy,
        "spills": kernel.all_warps * WARP * kernel.spilled_bytes * costs.spill_ps / 1e6,
        "waiting": waves(kernel) * _program_life_us(kernel, costs),
    }


def waves(kernel: KernelCounts) -> int:
    """How many times the GPU fills up with programs."""
    by_registers = SM_REGISTERS // (math.ceil(kernel.registers / 8) * 8 * WARP * kernel.warps)
    room = min(
        SM_PROGRAMS, SM_WARPS // kernel.warps, by_registers, SM_SHARED_BYTES // max(kernel.shared_bytes, 1)
    )
    return math.ceil(kernel.programs / (SMS * max(room, 1)))


def kernel_us(kernel: KernelCounts, costs: Costs = H100) -> float:
    parts = parts_us(kernel, costs)
    inside = _norm([parts.pop(name) for name in ("arithmetic", "waiting", "spills")], costs.inner_overlap)
    return LAUNCH_GAP_US + _norm([inside, *parts.values()], costs.overlap)


def _norm(times: list[float], order: float) -> float:
    """Between their sum, at order 1, and the largest of them."""
    return float(sum(time**order for time in times) ** (1 / order))


def pass_us(op: Pass, costs: Costs = H100) -> float:
    each = {"plain": 0, "strided": costs.strided_pass_ps, "transposed": costs.transposed_pass_ps}[op.order]
    return LAUNCH_GAP_US + max((op.read + op.written) / COPY_BYTES_PER_US, op.elements * each / 1e6)


def host_us(counts: Counts, costs: Costs = H100) -> float:
    return (len(counts.kernels) + len(counts.passes) / 2) * costs.launch_us


def estimate_us(counts: Counts, costs: Costs = H100) -> float:
    """The host runs ahead of the GPU, unless an upload makes it wait."""
    device = sum(kernel_us(kernel, costs) for kernel in counts.kernels)
    device += sum(pass_us(op, costs) for op in counts.passes)
    return max(device, host_us(counts, costs)) + counts.uploads * 2 * costs.launch_us


def floor_us(counts: Counts) -> float:
    """The time of a plain copy of as many bytes."""
    return counts.least_bytes / COPY_BYTES_PER_US
