"""Times the first call of each reference op on a GPU, with an empty Triton cache."""

import os
import statistics
import tempfile
import time

import torch

import gemsedu
from gemsedu.perf.bench import LARGE_BYTES, SMALL_BYTES
from gemsedu.perf.workloads import FAMILIES, describe, draw


def first_call(workload):
    op = getattr(gemsedu.ops, workload.op)
    args, kwargs = workload.make("cuda")
    torch.cuda.synchronize()
    started = time.perf_counter()
    op(*args, **kwargs)
    torch.cuda.synchronize()
    return time.perf_counter() - started, f"{workload.op} {workload.family}, {describe(workload, args)}"


def main():
    workloads = [
        workload
        for sizes in (SMALL_BYTES, LARGE_BYTES)
        for op, families in FAMILIES.items()
        for workload in draw(op, list(families), 2, sizes, seed=0)
    ]
    # A large stack of mixed dtypes is the slowest to compile, so it goes first, when nothing is warm.
    first, *rest = map(first_call, reversed(workloads))
    compiled = sorted(call for call in rest if call[0] > 0.05)
    print("The very first: {:.2f} s  {}".format(*first))
    median = statistics.median(seconds for seconds, _ in compiled)
    print(f"{len(compiled)} of {len(rest)} others compiled, in a median of {median:.2f} s. The slowest:")
    print(*(f"{seconds:.2f} s  {call}" for seconds, call in compiled[-3:]), sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["TRITON_CACHE_DIR"]:
        main()
