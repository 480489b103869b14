"""`gemsedu.bench` and `gemsedu bench`: times functions beside torch, the reference and a plain copy."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import gemsedu
from gemsedu.perf.results import COMPILED, NAIVE, REFERENCE, TORCH, Results, Row

LARGE_BYTES = (220_000_000, 1_600_000_000)
SMALL_BYTES = (8_000, 200_000)


def bench(
    op: str,
    *fns: Callable[..., Any],
    families: Sequence[str] | None = None,
    variants: int = 1,
    compile: bool = False,
    seed: int = 0,
    quiet: bool = False,
) -> Results:
    """Times `fns` beside torch and the reference, shows a plot and tables (unless `quiet`) and returns them.

    Each function is called as `check` calls it, and is timed only where its result is right. `families` picks
    some of the op's kinds of workload, and `variants` is how many of each to draw from `seed`: the first is
    float32 with round sizes, and 8 cover four dtypes, odd sizes and `out=`. `compile` adds `torch.compile`.

    Without a GPU nothing is timed, and the results are those of a recorded run on an H100.
    """
    results = _results(_choose([op], families), _named(fns), variants, compile, seed)
    if not quiet:
        results.show()
    return results


def _families() -> dict[str, list[str]]:
    from gemsedu.perf.workloads import FAMILIES  # imports torch, which `--help` should not wait for

    return {op: list(families) for op, families in FAMILIES.items()}


def _choose(ops: Sequence[str], families: Sequence[str] | None) -> dict[str, list[str]]:
    """The families to run for each op."""
    known = _families()
    for op in ops:
        if not isinstance(op, str) or op not in known:
            raise ValueError(f"There is no op {op!r} to time. Name one of {', '.join(known)}.")
    offered = {op: known[op] for op in ops or known}
    if not families:
        return offered
    wanted = [families] if isinstance(families, str) else families
    names = dict.fromkeys(name for names in offered.values() for name in names)
    for family in wanted:
        if family not in names:
            raise ValueError(f"There is no family {family!r}. Choose from {', '.join(names)}.")
    return {op: [name for name in names if name in wanted] for op, names in offered.items()}


def _named(fns: Sequence[Any]) -> dict[str, Callable[..., Any]]:
    from triton import KernelInterface

    named: dict[str, Callable[..., Any]] = {}
    for fn in fns:
        if isinstance(fn, KernelInterface):
            raise TypeError("This is a Triton kernel. Pass the Python function that launches it.")
        if not callable(fn):
            raise TypeError(f"bench needs functions, not a {type(fn).__name__}. Pass one without calling it.")
        name = getattr(getattr(fn, "func", fn), "__name__", type(fn).__name__)
        while name in (TORCH, COMPILED, REFERENCE, *named):
            name += "'"
        named[name] = fn
    return named


def _results(chosen: dict[str, list[str]], fns: dict, variants: int, compile: bool, seed: int) -> Results:
    if variants < 1:
        raise ValueError(f"variants must be at least 1, not {variants}.")
    if gemsedu.DEVICE != "cuda":
        return _recorded(chosen, variants, compile, list(fns))
    import torch

    from gemsedu.perf.measure import measure
    from gemsedu.perf.workloads import draw

    room = torch.cuda.mem_get_info()[0] // 8  # for the inputs, several results, and a gather's table
    large, small = (
        [workload for op, names in chosen.items() for workload in draw(op, names, variants, sizes, seed)]
        for sizes in ((min(LARGE_BYTES[0], room), min(LARGE_BYTES[1], room)), SMALL_BYTES)
    )
    return measure(large, small, fns, compile)


def _recorded(chosen: dict[str, list[str]], variants: int, compile: bool, untimed: list[str]) -> Results:
    # The naive kernel ran only each family's first call, which must not be set beside a mean of several.
    hidden = {name for name, shown in ((COMPILED, compile), (NAIVE, variants == 1)) if not shown}

    def pick(rows: list[Row]) -> list[Row]:
        return [
            replace(row, us={name: us for name, us in row.us.items() if name not in hidden})
            for row in rows
            if row.family in chosen.get(row.op, ()) and row.variant < variants
        ]

    run = Results.from_json(files("gemsedu.perf").joinpath("h100.json").read_text())
    return replace(run, large=pick(run.large), small=pick(run.small), recorded=True, untimed=untimed)


def _parser() -> argparse.ArgumentParser:
    about = "Time the reference ops beside torch. Without a GPU, show a run that was recorded on an H100."
    parser = argparse.ArgumentParser(prog="gemsedu bench", description=about)
    add = parser.add_argument
    add("ops", nargs="*", metavar="OP", help="eye, fmin, take, permute_copy or stack (default: all)")
    add("--family", action="append", metavar="NAME", help="only this kind of workload; may be repeated")
    add("--list", action="store_true", help="name the families of each op, and stop")
    add(
        "--variants",
        type=int,
        default=1,
        metavar="N",
        help="workloads per family; 8 cover all dtypes (default: 1)",
    )
    add("--seed", type=int, default=0, metavar="N", help="draws other shapes (default: 0)")
    add("--compile", action="store_true", help="also time torch.compile, which takes seconds per workload")
    add("--json", type=Path, metavar="FILE", help="write every figure here")
    add("--plot", type=Path, metavar="FILE", help="write the plot here, as a PNG")
    return parser


def main(argv: list[str]) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    for path in filter(None, (args.json, args.plot)):
        if path.is_dir() or not path.parent.is_dir():  # found out now, and not after minutes of timing
            parser.error(f"cannot write {path}: it must name a file in a folder that exists")
    if args.variants < 1:
        parser.error("--variants must be at least 1")
    try:
        chosen = _choose(args.ops, args.family)
    except ValueError as error:
        parser.error(str(error))
    if args.list:
        print("\n".join(f"{op}: {' '.join(names)}" for op, names in chosen.items()))
        return 0
    results = _results(chosen, {}, args.variants, args.compile, args.seed)
    print(results)
    if args.json:
        args.json.write_text(results.to_json())
    if args.plot:
        args.plot.write_bytes(results.plot().png)
    return 0 if all(row.time(REFERENCE) for row in results.large + results.small) else 1
