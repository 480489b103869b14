"""Puts a list of addresses on the device, without making the host wait."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from gemsedu.ops.layout import round_up
from gemsedu.runtime.launch import Launch

UPLOAD_LIMIT = 2**13  # addresses. CUDA queues an upload of up to 64 KB, and may wait for a larger one
BATCH = 256  # the addresses that one launch writes


@triton.jit
def table_kernel(table_ptr, addresses):
    # A program for each 16, since arguments arrive slowly.
    for group in tl.static_range(len(addresses) // 16):
        if tl.program_id(0) == group:
            for i in tl.static_range(16 * group, 16 * group + 16):
                tl.store(table_ptr + i, addresses[i])


@cache
def _writer(device: torch.device) -> Launch:
    return Launch(table_kernel, BATCH // 16, [torch.int64], num_warps=1)


def address_table(addresses: Sequence[int], device: torch.device) -> Tensor:
    capturing = device.type == "cuda" and torch.cuda.is_current_stream_capturing()
    if len(addresses) <= UPLOAD_LIMIT and not capturing:
        on_host = torch.from_numpy(np.fromiter(addresses, np.int64, len(addresses)))
        return on_host.to(device, non_blocking=True)
    # A CUDA graph would repeat an upload from memory that is long gone, but it keeps a kernel's arguments.
    table = torch.empty(round_up(len(addresses), BATCH), dtype=torch.int64, device=device)
    padded = (*addresses, *[0] * (len(table) - len(addresses)))
    for at in range(0, len(table), BATCH):
        part = table[at:]
        _writer(device)((part,), (part.data_ptr(), padded[at : at + BATCH]))
    return table
