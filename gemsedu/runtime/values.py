"""One variable of a kernel, for many programs at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

# Facts that travel with each lane. In all three, 0 means "none".
BUFFER = "buffer"  # the tensor that a pointer came from
UNDEFINED = "undefined"  # the masked load that left this lane undefined
SOURCE = "source"  # the address that the value was loaded from

type Arrays = Callable[..., np.ndarray]


@dataclass(slots=True)
class Value:
    """`data` has an axis of programs, then the block's axes. Any axis may be 1, to be broadcast."""

    data: np.ndarray
    tags: dict[str, np.ndarray] = field(default_factory=dict)
    inputs: frozenset[int] = frozenset()  # every buffer whose contents went into the value

    def map(self, move: Arrays) -> "Value":
        """Rearranges the lanes. Their tags move with them."""
        return Value(move(self.data), {name: move(tag) for name, tag in self.tags.items()}, self.inputs)

    def tag(self, name: str) -> np.ndarray:
        return self.tags[name] if name in self.tags else np.zeros((1,) * self.data.ndim, np.int64)

    def rows(self, chosen: np.ndarray) -> "Value":
        return self.map(lambda array: array if len(array) == 1 else array[chosen])

    def spread(self, shape: tuple[int, ...]) -> "Value":
        """With each axis of the block at its full length."""
        return self.map(lambda array: np.broadcast_to(array, (len(array), *shape)))


def gather(move: Arrays, values: Sequence[Value]) -> Value:
    """Builds a value from the lanes of several. Their tags move with them."""
    names = {name for value in values for name in value.tags}
    tags = {name: move(*(value.tag(name) for value in values)) for name in names}
    return Value(move(*(value.data for value in values)), tags, _all_inputs(values))


def derive(data: np.ndarray, values: Sequence[Value]) -> Value:
    """A value computed from others. Each lane takes its tags from the first operand that has them."""
    tags: dict[str, np.ndarray] = {}
    for value in values:
        for name, tag in value.tags.items():
            tags[name] = np.where(tags[name], tags[name], tag) if name in tags else tag
    return Value(data, tags, _all_inputs(values))


def interleave(first_rows: np.ndarray, first: Value, second: Value) -> Value:
    """Rejoins the programs that took one path with those that took the other."""

    def scatter(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        whole = np.empty((len(first_rows), *np.broadcast_shapes(a.shape[1:], b.shape[1:])), a.dtype)
        whole[first_rows], whole[~first_rows] = a, b
        return whole

    return gather(scatter, [first, second])


def _all_inputs(values: Sequence[Value]) -> frozenset[int]:
    return frozenset().union(*(value.inputs for value in values))
