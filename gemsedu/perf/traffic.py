"""Counts the memory traffic of one launch, from the addresses of the programs that were sampled.

A warp's 32 threads load or store together, in one request. The hardware serves a request in whole sectors of
32 bytes, four of which make a cache line.
"""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, fields, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from gemsedu.perf.locality import BURST, footprint, programs_apart
from gemsedu.runtime import sampling
from gemsedu.runtime.errors import Line
from gemsedu.runtime.hardware import CACHE_LINE, SECTOR
from gemsedu.runtime.ptx import Layout, MachineCode
from gemsedu.runtime.recording import Access, Launch

MOST_LANES = 2**18  # counted for one line; further rounds of its loop are taken to be the same


@dataclass(frozen=True)
class Traffic:
    """What one line's load or store does to one tensor, over all programs."""

    kind: str
    line: Line | None
    tensor: str
    cause: str = "scattered"  # of wasted sectors: the kernel's own order, a "gather", or "gaps" in the tensor
    tiled: bool = False  # its block has several axes
    reuse_bytes: float = math.inf  # what other programs move before one touches the same burst again
    tensor_bytes: float = 0
    lanes: float = 0
    idle_lanes: float = 0  # masked off
    useful_bytes: float = 0
    requests: float = 0
    sectors: float = 0  # that each request touches, summed: what Nsight Compute counts
    cache_lines: float = 0  # likewise
    vector_bytes: float = 0  # that each request moves for a thread, summed
    program_sectors: float = 0  # that each program touches, summed
    program_bursts: float = 0  # likewise
    program_lines: float = 0  # likewise
    warp_sectors: float = 0  # that each warp touches for its threads' runs of neighbouring lanes, summed
    partial_sectors: float = 0  # those of them that it leaves partly untouched

    @property
    def used(self) -> float:
        """The share of the sectors' bytes that is useful."""
        return self.useful_bytes / max(self.warp_sectors * SECTOR, 1)

    @property
    def width(self) -> float:
        return self.vector_bytes / max(self.requests, 1e-9)

    @property
    def idle(self) -> float:
        return self.idle_lanes / max(self.lanes, 1e-9)

    def __add__(self, other: "Traffic") -> "Traffic":
        numbers = [column.name for column in fields(self) if column.default == 0 and column.type is float]
        return replace(self, **{name: getattr(self, name) + getattr(other, name) for name in numbers})


def count_traffic(launch: Launch, code: MachineCode, unnamed_bytes: float) -> list[Traffic]:
    """`unnamed_bytes` bounds the size of the tensors that the kernel reaches through plain addresses."""
    sites: dict[tuple[str, Line | None, str], list[Access]] = defaultdict(list)
    for access in launch.accesses:
        if code.choices(access):
            sites[access.kind, access.line, _tensor_name(launch, access)].append(access)
    shares = _program_shares(launch)
    # A GPU's allocations start on a cache line. The CPU's, which stand in for them, need not.
    skews = np.array([buffer.view.storage.data_ptr() % CACHE_LINE for buffer in launch.buffers])
    counts = [_count_site(Traffic(*site), accesses, code, shares, skews) for site, accesses in sites.items()]
    shared = _shared_loads(launch)
    counts = [_discounted(site, shared.get((site.kind, site.line, site.tensor))) for site in counts]
    program_bytes = sum(site.program_bursts for site in counts) * BURST / launch.programs
    for i, (site, accesses) in enumerate(zip(counts, sites.values(), strict=True)):
        if not site.program_bursts:
            continue
        views = [
            launch.buffers[index].view
            for index in np.unique(np.concatenate([a.buffer[:1] for a in accesses]))
        ]
        # Lines that load from one tensor, or that store to one, share its bytes among them.
        alike = sum(
            other.program_bursts for other in counts if (other.kind, other.tensor) == (site.kind, site.tensor)
        )
        whole = sum(map(footprint, views)) if site.tensor else unnamed_bytes
        rounds = sum(access.weight * len(access.programs) for access in accesses) / launch.programs
        counts[i] = replace(
            site,
            cause=_cause(launch, next(access for access in accesses if len(access.lane))),
            tiled=len(accesses[0].shape) > 1,
            tensor_bytes=whole * site.program_bursts / alike,
            reuse_bytes=programs_apart(launch, accesses) * program_bytes / max(rounds, 1),
        )
    return counts


def _shared_loads(launch: Launch) -> dict[tuple[str, Line | None, str], np.ndarray]:
    """For loads in a row from one tensor: the shares of their sectors, bursts and lines that are distinct.

    A program that reads `x[3 * i]`, then `x[3 * i + 1]` and so on fetches each sector only once.
    """
    shares: dict[tuple[str, Line | None, str], np.ndarray] = {}
    for is_load, row in groupby(launch.accesses, key=lambda access: access.kind == "load"):
        by_tensor: dict[tuple[str, bytes], dict[int, Access]] = defaultdict(dict)
        for access in row if is_load else ():
            if len(access.lane):
                by_tensor[_tensor_name(launch, access), access.programs.tobytes()].setdefault(
                    id(access.op), access
                )
        for (name, _), loads in by_tensor.items():
            sites = [("load", access.line, name) for access in loads.values()]
            if len(loads) > 1 and sites[0] not in shares:
                apart = sum(_in_programs([access]) for access in loads.values())
                shares |= dict.fromkeys(sites, _in_programs(list(loads.values())) / apart)
    return shares


def _in_programs(accesses: list[Access]) -> np.ndarray:
    """The sectors, bursts and cache lines that each program touches in all of `accesses`, summed."""
    programs = accesses[0].programs
    row = np.searchsorted(programs, np.concatenate([access.program for access in accesses]))
    address = np.concatenate([access.address for access in accesses])
    touched = _distinct(row, address - address.min() // CACHE_LINE * CACHE_LINE, 1, np.ones(len(programs)))
    return np.array([touched.sectors, touched.bursts, touched.cache_lines])


def _discounted(site: Traffic, shares: np.ndarray | None) -> Traffic:
    if shares is None:
        return site
    sectors, bursts, lines = shares * (site.program_sectors, site.program_bursts, site.program_lines)
    return replace(site, program_sectors=sectors, program_bursts=bursts, program_lines=lines)


def _tensor_name(launch: Launch, access: Access) -> str:
    """The kernel's parameter. The members of a tuple count as one."""
    name = launch.buffers[access.buffer[0]].name if len(access.buffer) else None
    return re.sub(r"\[\d+\]", "[i]", name or "")


def _cause(launch: Launch, access: Access) -> str:
    view = launch.buffers[access.buffer[0]].view
    if footprint(view, SECTOR) > 1.5 * footprint(view, 1):
        return "gaps"
    # Indices are loads whose values are never stored.
    stored = frozenset().union(*(other.inputs for other in launch.accesses))
    before = launch.accesses[: launch.accesses.index(access)]
    indexed = any(
        len(a.lane) > len(access.lane) / 2 and a.kind == "load" and a.buffer[0] not in stored for a in before
    )
    return "gather" if indexed and access.kind == "load" else "scattered"


def _program_shares(launch: Launch) -> dict[int, float]:
    """Corrects each sampled program's weight. The grid's corners are always taken, and stand for no other."""
    ran = np.unique(np.concatenate([np.empty(0, np.int64), *(access.programs for access in launch.accesses)]))
    _, run, sizes = np.unique(ran // sampling.RUN, return_inverse=True, return_counts=True)
    alone = sizes[run] < sampling.RUN
    if not launch.sampled or alone.all() or len(ran) == launch.programs:
        return dict.fromkeys(ran.tolist(), 1.0)
    own = len(ran) / launch.programs
    others = (len(ran) - own * alone.sum()) / (~alone).sum()
    return dict(zip(ran.tolist(), np.where(alone, own, others).tolist(), strict=True))


def _count_site(
    total: Traffic, accesses: list[Access], code: MachineCode, shares: dict[int, float], skews: np.ndarray
) -> Traffic:
    step = math.ceil(sum(len(access.lane) for access in accesses) / MOST_LANES) | 1
    chosen = accesses[::step]
    scale = sum(a.weight * len(a.programs) for a in accesses) / sum(
        a.weight * len(a.programs) for a in chosen
    )
    for access in chosen:
        weights = np.array([shares[program] for program in access.programs.tolist()]) * access.weight * scale
        aligned = replace(access, address=access.address - skews[access.buffer])
        total += _count_access(total, aligned, code, weights)
    return total


def _count_access(site: Traffic, access: Access, code: MachineCode, weights: np.ndarray) -> Traffic:
    row, lanes = np.searchsorted(access.programs, access.program), math.prod(access.shape)
    layout, vector = _compiled_as(access, code)
    address = access.address - (access.address.min() // CACHE_LINE * CACHE_LINE if len(row) else 0)

    def by_request(vector: int) -> tuple[float, _Touched]:
        table = layout.requests(access.shape, vector)
        each = int(table.max()) + 1
        group = row * each + table[access.lane]
        return weights.sum() * each, _distinct(group, address, access.itemsize, np.repeat(weights, each))

    requests, in_request = by_request(vector)
    in_warp = in_request if vector == layout.run else by_request(layout.run)[1]
    in_program = _distinct(row, address, access.itemsize, weights)
    return Traffic(
        site.kind, site.line, site.tensor,
        lanes=weights.sum() * lanes,
        idle_lanes=weights @ (lanes - np.bincount(row, minlength=len(weights))),
        useful_bytes=in_warp.useful_bytes,
        requests=requests,
        sectors=in_request.sectors,
        cache_lines=in_request.cache_lines,
        vector_bytes=requests * vector * access.itemsize,
        program_sectors=in_program.sectors,
        program_bursts=in_program.bursts,
        program_lines=in_program.cache_lines,
        warp_sectors=in_warp.sectors,
        partial_sectors=in_warp.partial_sectors,
    )  # fmt: skip


class _Touched(NamedTuple):
    useful_bytes: float
    sectors: float
    bursts: float
    cache_lines: float
    partial_sectors: float


def _distinct(group: np.ndarray, address: np.ndarray, itemsize: int, weights: np.ndarray) -> _Touched:
    """The different pieces of memory that each group of lanes touches, in a sum weighted by group."""
    bits = max(int(address.max(initial=0)).bit_length(), 8)
    if bits + len(weights).bit_length() > 62:  # tensors that lie terabytes apart: close the gaps
        address, bits = np.unique(address >> 12, return_inverse=True)[1] << 12 | address & 4095, 36
    keys = np.sort(group << bits | address)
    keys = keys[np.diff(keys, prepend=-1) > 0]
    weight = weights[keys >> bits]
    sectors, bursts, lines = (
        np.flatnonzero(np.diff(keys // size, prepend=-1)) for size in (SECTOR, BURST, CACHE_LINE)
    )
    partial = sectors[np.diff(sectors, append=len(keys)) * itemsize < SECTOR]
    return _Touched(
        weight.sum() * itemsize, *(weight[firsts].sum() for firsts in (sectors, bursts, lines, partial))
    )


def _compiled_as(access: Access, code: MachineCode) -> tuple[Layout, int]:
    """How lanes are dealt out to threads, and the lanes in a vector.

    Where the line was compiled in several ways, it is the best of those that these addresses allow.
    """
    choices = code.choices(access)
    if len(choices) > 1 and len(access.lane):
        mine = access.program == access.program[len(access.program) // 2]
        choices = [min(choices, key=lambda choice: _misfit(access, mine, *choice))]
    return choices[0]


def _misfit(access: Access, mine: np.ndarray, layout: Layout, vector: int) -> tuple[bool, float, int]:
    lane, address = access.lane[mine], access.address[mine] - access.address[mine].min() // SECTOR * SECTOR
    vectors, requests = (
        layout.vectors(access.shape, vector)[lane],
        layout.requests(access.shape, vector)[lane],
    )
    pieces = np.unique(np.stack([vectors, address // (vector * access.itemsize)]), axis=1).shape[1]
    whole = pieces == len(np.unique(vectors)) and pieces * vector == len(lane)
    return (
        not whole,
        _distinct(requests, address, access.itemsize, np.ones(requests.max() + 1)).sectors,
        -vector,
    )
