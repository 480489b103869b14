"""Explains elements of a result that are missing, undefined or wrong."""

import cmath

import numpy as np
import torch

from gemsedu.checker.ledger import NOBODY, Ledger, Store, writers_in
from gemsedu.checker.raised import text
from gemsedu.checker.report import Finding
from gemsedu.checker.trial import Trial
from gemsedu.runtime.errors import Line
from gemsedu.runtime.recording import View
from gemsedu.specs.base import Spec


def differences(result: torch.Tensor, expected: torch.Tensor, spec: Spec) -> np.ndarray:
    """The flat positions at which two CPU tensors of one shape and dtype differ."""
    same = result == expected
    if result.is_floating_point() or result.is_complex():
        if spec.rtol or spec.atol:
            same = torch.isclose(result, expected, rtol=spec.rtol, atol=spec.atol)
        elif spec.zero_has_sign and result.is_floating_point():
            same &= result.signbit() == expected.signbit()
        same |= result.isnan() & expected.isnan()
    return np.flatnonzero(~same.numpy())


def element(name: str, shape: tuple[int, ...], position: int) -> str:
    return f"{name}[{', '.join(map(str, np.unravel_index(position, shape)))}]" if shape else name


def share(count: int, total: int) -> str:
    return (
        "its one element" if total == 1 else f"{'all' if count == total else count} of its {total} elements"
    )


def unwritten(trial: Trial, ledger: Ledger, shape: tuple[int, ...], wrong: np.ndarray) -> Finding | None:
    """If wrong elements are among those that no kernel stored."""
    by_kernel = ledger.by_kernel
    if by_kernel[wrong].all():
        return None
    missing = np.flatnonzero(~by_kernel)
    first, last = (element("result", shape, position) for position in missing[[0, -1]])
    which = f"It is {first}." if len(missing) == 1 else f"The first is {first} and the last {last}."
    summary = f"The result has nothing stored in {share(len(missing), len(by_kernel))}."
    line, evidence, nudge = _why_unwritten(trial, ledger, missing)
    return Finding("unwritten", summary, text(line), [which, evidence], nudge)


def _why_unwritten(trial: Trial, ledger: Ledger, missing: np.ndarray) -> tuple[Line | None, str, str]:
    launches = trial.recording.launches
    if not launches:
        return (
            None,
            "No kernel was launched.",
            "A kernel runs when it is called with a grid: `kernel[grid](...)`.",
        )
    launch = launches[-1]
    if not launch.programs:
        return (
            launch.line,
            "The grid has 0 programs, so nothing ran.",
            "How many programs does a part of a block need?",
        )
    if line := _masked_off(trial, missing):
        nudge = "Every element needs a store, zeros too. Which lanes does the mask keep, and which should it?"
        return line, "This store has lanes that point there, but its mask switches them off.", nudge
    stores = [w.access for w in ledger.last_writers() if isinstance(w, Store)]
    if not stores and "tt.store" not in launch.kernel.module.op_names:
        return (
            launch.line,
            "The kernel has no `tl.store`.",
            "A kernel returns nothing. How do its results get out?",
        )
    if not stores:
        return (
            launch.line,
            "No store goes to the tensor that is returned.",
            "Where does the kernel put its values?",
        )
    every = [w.access for w in ledger.writers if isinstance(w, Store) and w.access.op is stores[0].op]
    addresses = np.concatenate([access.address for access in every])
    if (repeats := len(addresses) - len(np.unique(addresses))) > 0:
        nudge = "Where should each program's part of the result begin, and where does it?"
        nudge += " Does every axis of the grid enter the offsets?" * (len(launch.axes) > 1)
        return stores[0].line, f"Meanwhile {repeats} stores go to elements that are stored to already.", nudge
    if launch.axes[1:]:
        nudge = "Do the kernel and the grid agree on what each axis counts, and is each axis long enough?"
        return stores[0].line, "No program stores there.", nudge
    if np.isin(addresses, ledger.addresses).all() and missing[0] == len(addresses):
        count = "1 program" if launch.programs == 1 else f"{launch.programs} programs"
        evidence = f"The grid has {count}, and the stores end after {len(addresses)} elements."
        return launch.line, evidence, "Is the grid large enough to reach the last, partly filled block?"
    nudge = "Between them, do the grid and the offsets reach every element?"
    return (
        stores[0].line,
        "No lane points there.",
        nudge,
    )


def _masked_off(trial: Trial, missing: np.ndarray) -> Line | None:
    """The store whose masked-off lanes point at the missing elements, if such lanes cover them all."""
    rerun = trial.with_masked_lanes
    result = rerun.out if rerun.out is not None else rerun.result
    if not isinstance(result, torch.Tensor) or result.numel() <= missing[-1]:
        return None
    wanted = View.of(result).addresses().reshape(-1)[missing]
    stores = [writer.access for writer in writers_in(rerun.recording) if isinstance(writer, Store)]
    off = [
        access for access in stores if access.masked_off and np.isin(wanted, access.masked_off.address).any()
    ]
    if off and np.isin(wanted, np.concatenate([a.masked_off.address for a in off if a.masked_off])).all():
        return off[0].line
    return None


def undefined(ledger: Ledger, shape: tuple[int, ...]) -> Finding | None:
    for number in np.unique(ledger.writer):
        store = ledger.writers[number] if number != NOBODY else None
        if isinstance(store, Store) and store.access.undefined is not None:
            positions = np.flatnonzero(ledger.writer == number)
            loads = store.access.undefined[ledger.lane[positions]]
            if loads.any():
                line, how = store.launch.undefined[loads.max() - 1]
                where = element("result", shape, positions[loads.astype(bool).argmax()])
                evidence = [f"{where} is the first of them, stored by: {text(store.access.line)}"]
                nudge = "What should these lanes hold, and what makes sure that they do?"
                return Finding(
                    "undefined-value", f"{how} They reach the result.", text(line), evidence, nudge
                )
    return None


def wrong_value(
    trial: Trial, ledger: Ledger, result: torch.Tensor, expected: torch.Tensor, wrong: np.ndarray
) -> Finding:
    position = int(wrong[0])
    got, wanted = (tensor.reshape(-1)[position].item() for tensor in (result, expected))
    short = [f"{value:.6g}" if isinstance(value, float) else str(value) for value in (got, wanted)]
    shown = short if short[0] != short[1] else [repr(got), repr(wanted)]
    evidence = [f"{element('result', tuple(result.shape), position)} is {shown[0]} and should be {shown[1]}."]
    line, nudge = None, "Follow that one element through your kernel by hand."
    store = ledger.writers[ledger.writer[position]] if ledger.writer[position] != NOBODY else None
    if isinstance(store, Store):
        lane, line = ledger.lane[position], store.access.line
        source = int(store.access.source[lane]) if store.access.source is not None else 0
        came, should = _input_at(trial, source), _input_holding(trial, expected.reshape(-1)[position])
        by = f"Program {store.launch.program_name(store.access.program[lane])} stored it"
        if came and should and came != should:
            evidence.append(f"{by} from {came}. The right value is in {should}.")
            if came.partition("[")[0] == should.partition("[")[0]:
                line = next(
                    (a.line for a in store.launch.accesses if a.kind == "load" and source in a.address), line
                )
                if line != store.access.line:
                    evidence.append(f"Either this load or its store is off: {text(store.access.line)}")
                nudge = "How far apart in memory are those two, and which part of an offset is off?"
        elif came and came == should:
            evidence.append(f"{by} from the right element, {came}, but the value changed on the way.")
            nudge = "Which dtypes and operations does the value pass through between the load and the store?"
        elif came or not trial.subject.spec.copies_inputs:
            evidence.append(f"{by}, from {came}." if came else f"{by}.")
        elif not source:
            evidence.append(f"{by}, but did not load it: it is a constant, or the `other=` of a masked load.")
    if not cmath.isfinite(got) and cmath.isfinite(wanted):
        nudge = "Which step could give an infinity, or a NaN, for these inputs?"
    elif isinstance(store, Store) and store.launch.kernel.module.op_names & {"tt.reduce", "tt.scan"}:
        nudge = (
            "Masked-off lanes take part in a reduction too. What do they hold by then, and is that harmless?"
        )
    if expected.dtype != torch.float32:
        evidence.append(f"The dtype here is {expected.dtype}. Does every step keep all of its bits?")
    if not ledger.view.contiguous and trial.out is None:
        evidence.append(f"The result itself is not contiguous: it has strides {ledger.view.strides}.")
    if short[0] == short[1] and not trial.subject.spec.copies_inputs:
        nudge = "If rounding may differ from the reference's, pass `rtol=` or `atol=` to `check`."
    summary = f"The result is wrong in {share(len(wrong), result.numel())}."
    return Finding("wrong-value", summary, text(line), evidence, nudge)


def _input_at(trial: Trial, address: int) -> str | None:
    inside = [(name, view) for name, view in trial.given.items() if view.address <= address < view.end]
    for name, view in inside:
        if len(found := np.flatnonzero(view.addresses() == address)):
            return f"`{element(name, view.shape, int(found[0]))}`"
    return f"a gap between the elements of `{inside[0][0]}`" if inside else None


def _input_holding(trial: Trial, value: torch.Tensor) -> str | None:
    """The input element with this value, if only one has it."""
    places = {}
    for name, tensor in trial.original.named_tensors(trial.subject.function):
        if tensor.is_floating_point() or not value.is_floating_point():
            addresses = View.of(tensor).addresses().reshape(-1)
            for position in np.flatnonzero((tensor.to(value.dtype) == value).numpy())[1::-1].tolist():
                places[addresses[position]] = f"`{element(name, tuple(tensor.shape), position)}`"
    return next(iter(places.values())) if len(places) == 1 else None
