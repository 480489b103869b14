"""Counts the kernels that 200 random shapes of one op and dtype compile. It needs no GPU."""

import math
import random
from importlib import import_module
from unittest.mock import patch

import torch

from gemsedu import ops
from gemsedu.perf.workloads import DTYPES, FAMILIES, Workload, tensors_of
from gemsedu.runtime.compiler import Specialisation
from gemsedu.runtime.launch import Launch

CALLS = 200


def kernels(name, dtype, calls):
    """How many kernels these calls, whose tensors are on the meta device, would compile."""
    op, seen = getattr(import_module(f"gemsedu.ops.{name}"), f"_{name.upper()}"), set()

    def note(launch, tensors, addresses):
        seen.add(
            (launch.kernel, Specialisation(launch.kernel, launch.stand_ins(addresses), launch.options).key)
        )

    with patch.object(Launch, "__call__", note):
        for args in calls:
            inputs, params = tensors_of(args), args[1] if name in ("permute_copy", "stack") else None
            shape, strides, result = (
                (args, (args[1], 1), dtype) if name == "eye" else op.rule(inputs, params, None)
            )
            out = torch.empty_strided(shape, strides, dtype=result, device="meta")
            alignment = math.gcd(32, *(t.storage_offset() * t.element_size() for t in inputs))
            op.prepare(out, inputs, params, 0, alignment)((out, *inputs), [0] * (1 + len(inputs)))
    return len(seen)


def random_call(name, dtype, most, rng, step=1):
    """Any rank up to 6, any sizes up to about `most` elements in all, and for stack 2 to 200 inputs."""
    rank, inputs = 2 if name == "eye" else rng.randint(1, 6), round(2 * 100 ** rng.random())
    side = (most / (inputs if name == "stack" else 1)) ** (1 / rank)
    shape = [rng.randint(1, math.ceil(side)) for _ in range(rank)]
    shape = [size if size < step else size // step * step for size in shape]
    x = torch.empty(shape, dtype=dtype, device="meta")
    return {
        "eye": lambda: tuple(shape),
        "fmin": lambda: (x, x.new_empty([size if rng.random() < 0.7 else 1 for size in shape])),
        "take": lambda: (rng.choice([x, x.transpose(0, -1)]), x.long()),
        "permute_copy": lambda: (x, tuple(rng.sample(range(rank), rank))),
        "stack": lambda: ([x] * inputs, rng.randint(0, rank)),
    }[name]()


def count(name, most, steps=(1,)):
    """The most over the dtypes. Each call's sizes are rounded to one of `steps`."""

    def calls(dtype):
        rng = random.Random(0)
        return (random_call(name, dtype, most, rng, steps[i % len(steps)]) for i in range(CALLS))

    return max(kernels(name, dtype, calls(dtype)) for dtype in DTYPES)


def count_family(name, family, variant):
    """Large shapes of one of the benchmark's families, half round and half odd."""
    workloads = [
        Workload(name, family, variant + 4 * (i % 2), 2 * 10**8 + 7 * 10**6 * i, i) for i in range(CALLS)
    ]
    return kernels(name, DTYPES[variant], (workload.make("meta")[0] for workload in workloads))


def main():
    print("The most over the four dtypes, by the limit on elements, and then over the families too")
    for name in ops.__all__:
        by_size = [f"2**{power}: {count(name, 2**power)}" for power in (14, 23, 26, 30)]
        by_size.append(f"2**30, half of them round: {count(name, 2**30, steps=(1, 8))}")
        family = max((count_family(name, family, i), family) for family in FAMILIES[name] for i in range(4))
        print(f"{name:13}", *by_size, "one family: {} ({})".format(*family), sep="   ", flush=True)


if __name__ == "__main__":
    main()
