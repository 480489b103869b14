"""Adds a plain kernel's time to each family's first large call in a recorded benchmark, on the same GPU.

python benchmarks/record_naive.py gemsedu/perf/h100.json NEW.json
"""

import sys
from functools import partial
from pathlib import Path

import estimate_kernels as kernels
import torch

from gemsedu.perf.bench import LARGE_BYTES
from gemsedu.perf.results import NAIVE, Results
from gemsedu.perf.timing import Stopwatch
from gemsedu.perf.workloads import describe, draw

SEED = 43  # of the recorded run
PLAIN = {
    "eye": kernels.eye_flat,
    "fmin": kernels.fmin_copies,
    "take": kernels.take_flat,
    "permute_copy": kernels.permute_gather,
    "stack": kernels.stack_each,
}


def main(source, target):
    results, watch = Results.from_json(Path(source).read_text()), Stopwatch()
    assert results.gpu == torch.cuda.get_device_name()
    for row in results.large:
        if row.variant == 0:
            (workload,) = draw(row.op, [row.family], 1, LARGE_BYTES, SEED)
            args, kwargs = workload.make("cuda")
            assert describe(workload, args) == row.call
            call = partial(PLAIN[row.op], *args)
            assert torch.equal(call(), getattr(torch, row.op)(*args, **kwargs))
            row.us[NAIVE] = round(watch.gpu_us(call), 2)
    Path(target).write_text(results.to_json())


if __name__ == "__main__":
    main(*sys.argv[1:])
