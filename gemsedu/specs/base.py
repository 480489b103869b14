"""The parts that a spec is made of."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

# From easy to hard, each with what a pass of it shows.
STAGES = {
    "basic": "a small case",
    "blocks": "many programs and ragged edges",
    "semantics": "the op's own rules",
    "dtypes": "every dtype",
    "layouts": "strided inputs",
    "errors": "bad input",
    "huge": "over 2**31 elements (sampled)",
    "out": "out=",
    "fast": "speed (counted, not timed)",
}

type Index = tuple[np.ndarray, ...]  # coordinates of some elements: an array per dim
type Peek = Callable[[torch.Tensor, Index], np.ndarray]  # reads those elements of a huge tensor


@dataclass(frozen=True)
class Case:
    """The arguments of one call, as Python source, so that the report can quote what it ran.

    Braces hold a formula in `n`, which is two more than the longest side of the learner's block, so that a
    case has a full block and a ragged one. `side` and `tile` are `n`, but at most 259 and 67.
    """

    source: str
    # Where the learner may differ from torch and earn only this note: by refusing, or by not refusing.
    leeway: str = ""
    shape: tuple[int, ...] | None = None  # of the result, for a huge case, which torch never runs
    minor: bool = False  # a failure here is reported only if every other case passes


@dataclass(frozen=True)
class Twin:
    """A cause that shows when a failing case passes once `change` has taken one difficulty out of it."""

    change: Callable[..., Sequence[Any] | None]  # the new arguments, or None if the case lacks the difficulty
    finding: str
    nudge: str
    kinds: Mapping[str, str] = field(default_factory=dict)  # the kind to report in place of a symptom's
    line: str | None = None  # the line to blame, if not the symptom's


@dataclass(frozen=True)
class Spec:
    name: str
    reference: Callable[..., Any]
    call: str  # how the learner's function is called
    stages: Mapping[str, Sequence[Case | str]]
    twins: Sequence[Twin] = ()
    # The result of a huge case at some coordinates: f(peek, index, result's shape, *arguments).
    expected_at: Callable[..., np.ndarray] | None = None
    copies_inputs: bool = True  # every element of the result is one of an input
    zero_has_sign: bool = True
    rtol: float = 0.0
    atol: float = 0.0


def blames(kind: str, *also: str) -> dict[str, str]:
    """For `Twin.kinds`: reports `kind` in place of the symptoms that say least, and of any others named."""
    return dict.fromkeys(("wrong-value", "unwritten", "crash", *also), kind)
