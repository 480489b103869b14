"""The kinds of call that `bench` times. Each family is a recipe, and its shapes are drawn at random."""

import math
import random
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

DTYPES = (torch.float32, torch.float16, torch.int8, torch.float64)
_OTHER_DTYPE = {torch.int8: torch.int16, torch.float16: torch.float32}  # what a mixed call pairs each with

type Range = int | tuple[int, int] | None  # a fixed size, one drawn between two, or a share of what is left


class Workload(NamedTuple):
    op: str
    family: str
    variant: int  # any 8 in a row cover every dtype with both round and odd sizes
    nbytes: int  # about how much the call has to move
    seed: int

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.variant % 4]

    @property
    def odd(self) -> bool:
        """Whether every size is odd. Otherwise sizes are multiples of 8, and the long ones of 64."""
        return (self.variant + self.variant // 4) % 2 == 1

    @property
    def out(self) -> bool:
        """Whether the call passes `out=`."""
        return self.variant % 8 in (3, 4)

    def make(self, device: str) -> tuple[tuple, dict[str, Any]]:
        """The call's arguments, without `out=`."""
        recipe = FAMILIES[self.op][self.family]
        trial = _Draw(self, "meta", 2**28)
        args = recipe(trial)
        elements = trial.elements * self.nbytes // bytes_moved(self.op, args, self.dtype)
        keywords = {"dtype": self.dtype, "device": device} if self.op == "eye" else {}
        return recipe(_Draw(self, device, elements)), keywords


def tensors_of(args: tuple) -> list[Tensor]:
    return [t for arg in args for t in (arg if isinstance(arg, list) else [arg]) if isinstance(t, Tensor)]


def describe(workload: Workload, args: tuple) -> str:
    """The call in a few words: dtypes, shapes and dims."""
    tensors = tensors_of(args)
    shapes = ["x".join(map(str, shape)) for shape in [tuple(t.shape) for t in tensors] or [args]]
    dtypes = dict.fromkeys([workload.dtype, *(t.dtype for t in tensors if workload.op != "take")])
    words = ["+".join(str(dtype).removeprefix("torch.") for dtype in dtypes)]
    if workload.op == "stack":
        words.append(f"{len(tensors)} of {shapes[0]}")
    else:
        words.append(", ".join(dict.fromkeys(shapes)))
    if workload.op == "permute_copy":
        words.append("to " + "".join(map(str, args[1])))
    return " ".join(words + ["out="] * workload.out)


def bytes_moved(op: str, args: tuple, dtype: torch.dtype) -> int:
    """The least that a call must move: each input read once and the output written once."""
    if op == "eye":
        return args[0] * args[1] * dtype.itemsize
    inputs = tensors_of(args)
    if op == "take":
        x, index = inputs
        return index.nbytes + (index.numel() + min(x.numel(), index.numel())) * x.element_size()
    widest = max(t.element_size() for t in inputs)
    counts = [t.numel() for t in inputs]
    if op == "fmin":
        counts = [max(sizes) for sizes in zip(*(t.shape for t in inputs), strict=True)]
    return sum(t.nbytes for t in inputs) + widest * (math.prod if op == "fmin" else sum)(counts)


class _Draw:
    """Draws the sizes and the tensors of one workload whose output has about `elements` elements."""

    def __init__(self, workload: Workload, device: str, elements: int) -> None:
        self.dtype, self.odd, self.device, self.elements = workload.dtype, workload.odd, device, elements
        self.other = _OTHER_DTYPE.get(self.dtype, torch.float16)
        self.random = random.Random(workload.seed)

    def between(self, low: float, high: float) -> float:
        return low * (high / low) ** self.random.random()

    def size(self, about: float) -> int:
        step = 64 if about > 256 else 8 if about > 8 else 2
        return math.ceil(about) | 1 if self.odd else math.ceil(about / step) * step

    def shape(self, *ranges: Range) -> list[int]:
        most = (
            self.elements ** (1 / len(ranges)) if self.elements < 2**22 else math.inf
        )  # so small stays small
        sizes = [self.size(min(self.between(*r), most)) if isinstance(r, tuple) else r or 0 for r in ranges]
        while 0 in sizes:
            share = (self.elements / math.prod(filter(None, sizes))) ** (1 / sizes.count(0))
            sizes[sizes.index(0)] = self.size(share * (self.between(0.6, 1.6) if sizes.count(0) > 1 else 1))
        return sizes

    def tensor(self, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
        tensor = torch.empty(shape, dtype=dtype or self.dtype, device=self.device)
        return tensor.uniform_(-9, 9) if tensor.is_floating_point() else tensor.random_(-128, 128)

    def sliced(self, rows: int, columns: int) -> Tensor:
        margin = 3 if self.odd else 64
        return self.tensor(rows, columns + 2 * margin)[:, margin:-margin]

    def transposed(self, rows: int, columns: int) -> Tensor:
        return self.tensor(columns, rows).T


def _fmin(first: Callable[..., Tensor], second: Callable[..., Tensor], columns: Range = None) -> Callable:
    def recipe(d: _Draw) -> tuple:
        n, m = d.shape(None, columns)
        return first(d, n, m), second(d, n, m)

    return recipe


def _row(d: _Draw, n: int, m: int) -> Tensor:
    return d.tensor(1, m)


def _column(d: _Draw, n: int, m: int) -> Tensor:
    return d.tensor(n, 1)


def _other(d: _Draw, n: int, m: int) -> Tensor:
    return d.tensor(n, m, dtype=d.other)


def _take(table: Range, source: Callable[..., Tensor] = _Draw.tensor, sort: bool = False) -> Callable:
    def recipe(d: _Draw) -> tuple:
        entries = d.between(*table) if isinstance(table, tuple) else d.elements
        side = d.size(math.sqrt(min(entries, 32 * d.elements)))
        index = torch.randint(side * side, d.shape(None), device=d.device)
        return source(d, side, side), index.sort().values if sort else index

    return recipe


def _permute(ranges: tuple[Range, ...], dims: tuple[int, ...] | None = None) -> Callable:
    def recipe(d: _Draw) -> tuple:
        order = list(range(len(ranges)))
        while order == sorted(order):
            d.random.shuffle(order)
        return d.tensor(*d.shape(*ranges)), dims or tuple(order)

    return recipe


def _stack(counts: tuple[int, int], dim: int, *makers: Callable[..., Tensor]) -> Callable:
    def recipe(d: _Draw) -> tuple:
        count = d.size(d.between(*counts))
        _, n, m = d.shape(count, None, None)
        return [(makers[i % len(makers)] if makers else _Draw.tensor)(d, n, m) for i in range(count)], dim

    return recipe


_FEW, _SOME, _MANY, _HUGE = (1, 4), (5, 64), (100, 999), (2**27, 2**28)

FAMILIES: dict[str, dict[str, Callable[[_Draw], tuple]]] = {
    "eye": {
        "square": lambda d: (d.size(math.sqrt(d.elements)),) * 2,
        "tall": lambda d: tuple(d.shape(None, (2, 64))),
        "wide": lambda d: tuple(d.shape((2, 64), None)),
    },
    "fmin": {
        "contiguous": _fmin(_Draw.tensor, _Draw.tensor),
        "row": _fmin(_Draw.tensor, _row, (64, 16384)),
        "outer": _fmin(_column, _row),
        "transposed": _fmin(_Draw.tensor, _Draw.transposed),
        "sliced": _fmin(_Draw.sliced, _Draw.sliced),
        "mixed": _fmin(_Draw.tensor, _other),
    },
    "take": {
        "small-table": _take((2**8, 2**16)),
        "huge-table": _take(_HUGE),
        "sorted": _take(None, sort=True),
        "strided": _take((2**16, 2**22), _Draw.transposed),
    },
    "permute_copy": {
        "transpose": _permute((None, None), (1, 0)),
        "batched": _permute((None, (64, 1024), (64, 1024)), (0, 2, 1)),
        "channels-last": _permute((None, (16, 256), (28, 128), (28, 128)), (0, 2, 3, 1)),
        "channels-first": _permute((None, (28, 128), (28, 128), (16, 256)), (0, 3, 1, 2)),
        "rgb-last": _permute((None, 3, (224, 1024), (224, 1024)), (0, 2, 3, 1)),
        "rgb-first": _permute((None, (224, 1024), (224, 1024), 3), (0, 3, 1, 2)),
        "same-last": _permute((None, (256, 2048), (8, 32), (32, 256)), (0, 2, 1, 3)),
        "short-last": _permute((None, None, (2, 32)), (1, 0, 2)),
        "rank-5": _permute((None,) * 5),
        "rank-6": _permute((None,) * 6),
    },
    "stack": {
        "few-first": _stack(_FEW, 0),
        "few-middle": _stack(_FEW, 1),
        "few-last": _stack(_FEW, 2),
        "some-last": _stack(_SOME, 2),
        "many-first": _stack(_MANY, 0),
        "many-middle": _stack(_MANY, 1),
        "many-last": _stack(_MANY, 2),
        "sliced": _stack(_SOME, 1, _Draw.sliced),
        "transposed": _stack(_FEW, 0, _Draw.transposed),
        "mixed-first": _stack(_SOME, 0, _Draw.tensor, _other),
        "mixed-last": _stack(_FEW, 2, _Draw.tensor, _other),
    },
}


def draw(op: str, families: list[str], variants: int, sizes: tuple[int, int], seed: int) -> list[Workload]:
    """`variants` workloads of each family, whose bytes are spread evenly by ratio between `sizes`."""
    workloads = []
    for family in families:
        rng = random.Random(f"{seed} {op} {family}")
        for variant in range(variants):
            nbytes = int(sizes[0] * (sizes[1] / sizes[0]) ** rng.random())
            workloads.append(Workload(op, family, variant, nbytes, rng.getrandbits(32)))
    return workloads
