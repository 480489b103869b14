"""Reads Triton IR, the compiler's first form of a kernel, from its text into plain objects."""

import math
import os
import re
from dataclasses import dataclass, field

import triton

from gemsedu.runtime.errors import Line

_NAME = r"%[\w.$-]+(?:#\d+)?"
_SCALAR = r"(?:!tt\.ptr<(\w+)[^>]*>|(i\d+|b?f\d+\w*)\b)"
_TYPE = re.compile(rf"(?:tensor<((?:\d+x)*)|(?<![\w%.#]))(?:{_SCALAR})")
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
TRITON_FOLDER = os.path.dirname(triton.__file__) + os.sep


@dataclass(frozen=True)
class Type:
    shape: tuple[int, ...]
    scalar: str  # "f32", "i1" ...; for a pointer, what it points at
    is_pointer: bool


@dataclass(eq=False)
class Op:
    name: str
    results: list[str]
    operands: list[str]
    text: str  # all that follows the name, with each quoted string emptied
    strings: list[str]
    types: list[Type] = field(default_factory=list)  # as written: operands' first, the result's last
    regions: list["Region"] = field(default_factory=list)
    line: Line | None = None  # None inside Triton's own library

    def attribute(self, name: str) -> str:
        match = re.search(rf"\b{name} = (array<[^>]*>|-?\w+)", self.text)
        return match[1] if match else ""

    def integers(self, name: str) -> list[int]:
        return [int(number) for number in re.findall(r"(?<!\w)-?\d+", self.attribute(name))]

    @property
    def keyword(self) -> str:
        """The first word after the name: a comparison's predicate, a grid axis, an atomic's operation."""
        return self.text.split()[0].rstrip(",")

    @property
    def symbol(self) -> str:
        """The function that this op defines or calls."""
        return self.strings[0] if '@""' in self.text else self.text.partition("@")[2].partition("(")[0]


@dataclass
class Block:
    arguments: list[str]
    ops: list[Op] = field(default_factory=list)


type Region = dict[str, Block]  # by label; the first block is the entry


@dataclass
class Module:
    functions: dict[str, Op]  # the kernel first, then its helpers
    op_names: set[str]
    widest: int  # lanes in the largest block
    longest: int  # lanes along the longest axis of any block
    warnings: list[tuple[str, Line]] = field(default_factory=list)

    @property
    def kernel(self) -> Op:
        return next(iter(self.functions.values()))


def parse(text: str) -> Module:
    locations = dict(re.findall(r"^(#loc\d*) = loc\((.*)\)$", text, re.MULTILINE))
    root = Op("module", [], [], "", [], regions=[{"": Block([])}])
    open_ops, every_op = [root], []
    body = [line.strip() for line in text.splitlines() if line.startswith("  ")]
    for raw in body:
        line = _STRING.sub('""', raw).partition("//")[0].rstrip()
        region = open_ops[-1].regions[-1]
        if line.startswith("^"):
            if not next(iter(region.values())).ops:
                region.clear()  # the entry block, given a label so that it can have arguments
            region[re.split(r"[(:]", line)[0]] = Block(re.findall(_NAME, line))
        elif line.startswith("}") and line.endswith("{"):
            open_ops[-1].regions.append({"": Block([])})
        elif line.startswith("}"):
            _finish(open_ops.pop(), line, locations)
        else:
            op = _parse_op(raw, line)
            every_op.append(op)
            next(reversed(region.values())).ops.append(op)
            if op.regions:
                open_ops.append(op)
            else:
                _finish(op, op.text, locations)
    functions = {op.symbol: op for op in root.regions[0][""].ops}
    shapes = {type_.shape for op in every_op for type_ in op.types if type_.shape} | {(1,)}
    return Module(functions, {op.name for op in every_op}, max(map(math.prod, shapes)), max(map(max, shapes)))


def _parse_op(raw: str, line: str) -> Op:
    strings = [_unescape(string[1:-1]) for string in _STRING.findall(raw)]
    results: list[str] = []
    if line.startswith("%"):
        names, _, line = line.partition(" = ")
        for name, count in re.findall(rf"({_NAME})(?::(\d+))?", names):
            results += [f"{name}#{i}" for i in range(int(count))] if count else [name]
    name = strings.pop(0) if line.startswith('""') else re.split(r"[ (]", line)[0]
    text = line.removeprefix('""').removeprefix(name).strip()
    # A function's parameters ("%x: i32") and a loop's variables ("%i = %start") are defined here, not used.
    defined = re.findall(rf"({_NAME})(?::| =)", text)
    op = Op(name, results, [name for name in re.findall(_NAME, text) if name not in defined], text, strings)
    if text.endswith("{"):
        op.regions.append({"": Block(defined)})
        op.types = _parse_types(text)
    return op


def _finish(op: Op, last_line: str, locations: dict[str, str]) -> None:
    rest, _, location = last_line.rpartition("loc(")
    op.types += _parse_types(rest)
    op.line = _resolve(location, locations)


def _parse_types(text: str) -> list[Type]:
    without_attributes = re.sub(r"\{[^{}]*\}|@[^(]*", "", text)
    return [
        Type(tuple(map(int, dims.split("x")[:-1])), pointee or scalar, bool(pointee))
        for dims, pointee, scalar in _TYPE.findall(without_attributes)
    ]


def _resolve(location: str, locations: dict[str, str]) -> Line | None:
    """The innermost place in the user's source that a location names, directly or through others."""
    if match := re.match(r'"(.*)":(\d+):\d+', location):
        file = _unescape(match[1])
        return None if file.startswith(TRITON_FOLDER) else Line.at(file, int(match[2]))
    lines = (_resolve(locations[name], locations) for name in re.findall(r"#loc\d*", location))
    return next(filter(None, lines), None)


def _unescape(string: str) -> str:
    """MLIR writes each awkward byte as a backslash and two hex digits."""
    data = re.sub(
        rb"\\(\\|\w\w)", lambda m: m[1] if m[1] == b"\\" else bytes([int(m[1], 16)]), string.encode()
    )
    return data.decode(errors="replace")
