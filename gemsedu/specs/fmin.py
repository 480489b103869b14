"""fmin: the smaller of two elements, where a NaN loses to any number."""

import numpy as np
import torch

from gemsedu.specs.base import Case, Index, Peek, Spec, Twin, blames
from gemsedu.specs.sources import DTYPES, EDGES, HUGE, RESIZE, huge, mixed, outs, sparse_view

type Shape = tuple[int | str, ...]
NAN, INF = "torch.nan", "torch.inf"


def _pair(a: Shape, b: Shape | None = None, dtypes: tuple[str, str] = ("float32", "float32")) -> str:
    return f"{mixed(*a, dtype=dtypes[0])}, {mixed(*(a if b is None else b), dtype=dtypes[1], seed=3)}"


def _with_nans(dtype: str, more: str = "") -> str:
    option = "" if dtype == "float32" else f", dtype=torch.{dtype}"
    return f"torch.tensor([1.0, {NAN}, {NAN}]{option}){more}, torch.tensor([{NAN}, 2.0, {NAN}]{option}){more}"


def _near_ties(dtype: str) -> str:
    """Values that differ in their last bit alone."""
    return f"(a := {mixed(11, dtype=dtype)}), {'a ^ 1' if 'int' in dtype else 'a.nextafter(a.roll(1))'}"


def _without_nans(a: torch.Tensor, b: torch.Tensor) -> list[torch.Tensor] | None:
    return [x.masked_fill(x.isnan(), 5) for x in (a, b)] if a.isnan().any() or b.isnan().any() else None


def _same_shape(a: torch.Tensor, b: torch.Tensor) -> list[torch.Tensor] | None:
    if a.shape == b.shape or a.dtype != b.dtype:
        return None
    return [x.contiguous() for x in torch.broadcast_tensors(a, b)]


def _same_dtype(a: torch.Tensor, b: torch.Tensor) -> list[torch.Tensor] | None:
    return [x.to(torch.result_type(a, b)) for x in (a, b)] if a.dtype != b.dtype else None


def _expected_at(
    peek: Peek, index: Index, shape: tuple[int, ...], a: torch.Tensor, b: torch.Tensor
) -> np.ndarray:
    return np.asarray(np.fmin(peek(a.expand(shape), index), peek(b.expand(shape), index)))


SPEC = Spec(
    name="fmin",
    reference=torch.fmin,
    call="fn(a, b)",
    zero_has_sign=False,
    expected_at=_expected_at,
    twins=[
        Twin(
            _without_nans,
            "Your function is right for numbers, and wrong where an input is NaN.",
            "fmin gives NaN only where both inputs are NaN. What does your code do when just one is?",
            blames("nan"),
        ),
        Twin(
            _same_shape,
            "Your function is right for inputs of one shape, but these two must be broadcast.",
            "Along a dim of size 1, every output reads the same input element. What stride does that?",
            {"wrong-value": "strides"},
        ),
        Twin(
            _same_dtype,
            "Your function is right for inputs of one dtype, and wrong for this mix.",
            "torch picks the result's dtype from the inputs as given, and converts both before it compares.",
        ),
    ],
    stages={
        "basic": ["torch.tensor([1.0, 8.0, 3.0, -6.0, 5.0]), torch.tensor([7.0, 2.0, -9.0, 4.0, 10.0])"],
        "blocks": [
            _pair(shape)
            for shape in [
                *((size,) for size in EDGES),
                (3, 5),
                (64,),
                (1,),
                (0,),
                (),
                (2, 0, 3),
                (2, 3, 2, 3, 2),
                (3, "{n}"),
                (4095,),
                (17, 241),
            ]
        ],
        "semantics": [
            _with_nans("float32"),
            f"torch.tensor([{INF}, -{INF}, {NAN}, {INF}, 0.0, 1e-40, 3e38]),"
            f" torch.tensor([{NAN}, {NAN}, {INF}, {INF}, -0.0, 2e-40, {INF}])",
            _with_nans("float32", ".repeat({n})"),
            f"*[{mixed(5)}] * 2",
            _pair((5, 1), (5,)),
            _pair((4, 1), (1, 3)),
            _pair((3, 5), (5,)),
            _pair((5,), (3, 5)),
            _pair((3, 5), ()),
            _pair((1,), (7,)),
            _pair((0, 1), (3,)),
            _pair((2, 3, 4), (2, 1, 4)),
            _pair((2, 1, 4), (2, 3, 4)),
            _pair((3, 3), (3, 1)),
            _pair((2, 1, 3, 1, 2), (3, 1, 2, 1)),
            _pair((37, 1), (1, 131)),
        ],
        "dtypes": [
            *(_pair(("{n}",), dtypes=(dtype, dtype)) for dtype in DTYPES),
            *(_with_nans(dtype, ".repeat({n})") for dtype in ("float16", "bfloat16", "float64")),
            *(
                _pair(("{n}",), dtypes=dtypes)
                for dtypes in [
                    ("int64", "float32"),
                    ("float16", "float32"),
                    ("float64", "float32"),
                    ("float16", "bfloat16"),
                    ("uint8", "int8"),
                    ("bool", "int32"),
                ]
            ),
            *map(_near_ties, ("float16", "bfloat16", "float32", "float64", "int32", "int64")),
            _pair((0,), dtypes=("int8", "float16")),
            _pair((), dtypes=("int64", "int64")),
            _pair(("{n}",), (), ("float16", "float32")),
            _pair((), ("{n}",), ("float32", "int32")),
        ],
        "layouts": [
            f"{mixed(5, 3)}.T, {mixed(3, 5, seed=3)}",
            f"{mixed(3, 5)}, {mixed(5, 3, seed=3)}.T",
            f"{mixed(5, 3)}.T, {mixed(5, 3, seed=3)}.T",
            f"{mixed(14)}[::2], {mixed(21, seed=3)}[::3]",
            f"{mixed(9)}[2:], {mixed(8, seed=3)}[1:]",
            f"{mixed(3, 5)}[:, :2], {mixed(3, 4, seed=3)}[:, 1:3]",
            f"{mixed(5)}.expand(3, 5), {mixed(3, 5, seed=3)}",
            f"{mixed(3, 4)}[:, 1:2], {mixed(10, seed=3)}[::2]",
            f"{mixed(2, 3, 4, 5)}.permute(2, 0, 3, 1), {mixed(4, 3, 5, 4, seed=3)}[:, 1:, :, 1:]",
            f"{mixed(131, 37)}.T, {mixed(37, 140, seed=3)}[:, 9:]",
        ],
        "errors": [_pair((3,), (4,)), _pair((4,), (2,)), _pair((2, 3), (3, 2)), _pair((0,), (2,))],
        "huge": [
            *(
                Case(f"{huge(*a)}, {huge(*b)}", shape=shape)
                for a, b, shape in [
                    ((HUGE,), (HUGE,), (HUGE,)),
                    ((50_000, 1), (1, 50_000), (50_000, 50_000)),
                    ((50_000, 50_000), (50_000,), (50_000, 50_000)),
                    ((2, 70_000_000), (2, 1), (2, 70_000_000)),
                    ((70_000_000, 2), (2,), (70_000_000, 2)),
                ]
            ),
            Case(f"{sparse_view()}, {huge(50, 50)}", shape=(50, 50)),
        ],
        "out": [
            *(f"{_pair((3, 5))}, {out}" for out in outs(3, 5)),
            Case(f"{_pair((3, 5))}, out=torch.empty(0)", leeway=RESIZE),
            f"{_pair((37, 45), (45,))}, {outs(37, 45)[1]}",
        ],
        "fast": [
            "torch.empty(8192, 8192), torch.empty(8192)",
            "torch.empty(8192, 8192, dtype=torch.float16), torch.empty(8192, 8192)",
            "torch.empty(8192, 8192), torch.empty(8192, 8192).T",
        ],
    },
)
