"""Reads the Python in cells: which checks a cell makes, and which code they depend on.

A report carries a stamp of that code, so a saved pass stops counting once the code is edited.
"""

import ast
import hashlib
import re
from collections.abc import Iterable
from functools import lru_cache

from gemsedu.showing import ipython_shell

MAGIC = re.compile(r"^([ \t]*)[%!][%a-zA-Z].*", re.MULTILINE)
STAMP = re.compile(r"<!-- checked code: ([0-9a-f ]*) -->")
CELLS_KEPT = 1024


@lru_cache(CELLS_KEPT)
def statements(source: str) -> tuple[ast.stmt, ...]:
    """The cell's top-level statements. A cell that is not valid Python has none."""
    for python in (source, MAGIC.sub(r"\1pass", source)):
        try:
            return tuple(ast.parse(python).body)
        except (SyntaxError, ValueError, RecursionError):
            continue
    return ()


@lru_cache(CELLS_KEPT)
def check_calls(source: str) -> list[ast.Call]:
    """The cell's calls of `check` that show a report, in order."""
    return [
        call
        for node in (statements(source) if "check" in source else ())
        if not isinstance(node, ast.FunctionDef)
        for call in ast.walk(node)
        if isinstance(call, ast.Call)
        and getattr(call.func, "attr", getattr(call.func, "id", "")) == "check"
        and not getattr(argument(call, "quiet"), "value", False)
    ]


def argument(call: ast.Call, name: str) -> ast.expr | None:
    given = dict(zip(("op", "fn"), call.args, strict=False)) | {
        k.arg: k.value for k in call.keywords if k.arg
    }
    return given.get(name)


def checked_name(call: ast.Call) -> str | None:
    """The name of the function that a call of `check` is given, if it is given by name."""
    return getattr(argument(call, "fn"), "id", None)


def checked_code(sources: list[str]) -> list[ast.AST]:
    """The checks in the last of these cells, and the latest definition of each name that they lead to."""
    latest = {name: node for source in sources for node in statements(source) for name in _defines(node)}
    found: list[ast.AST] = list(check_calls(sources[-1]))
    for node in found:
        found += [latest.pop(name) for name in _uses(node) if name in latest]
    return found


def fingerprints(nodes: Iterable[ast.AST]) -> set[str]:
    """A short digest of each piece of code, which comments, spacing and Python's version do not change."""
    return {_fingerprint(node) for node in nodes}


def stamp() -> str:
    """An HTML comment for the report that the running cell shows. It is empty outside IPython."""
    shell = ipython_shell()
    if shell is None:
        return ""
    code = checked_code(shell.history_manager.input_hist_raw[-CELLS_KEPT:])
    return f"<!-- checked code: {' '.join(sorted(fingerprints(code)))} -->"


def stamped(html: str) -> set[str]:
    found = STAMP.search(html)
    return set(found[1].split()) if found else set()


@lru_cache(4 * CELLS_KEPT)
def _fingerprint(node: ast.AST) -> str:
    return hashlib.sha256(repr(_outline(node)).encode()).hexdigest()[:8]


@lru_cache(4 * CELLS_KEPT)
def _defines(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return {node.name}
    return _names(ast.walk(node), ast.Store) if isinstance(node, ast.Assign | ast.AnnAssign) else set()


@lru_cache(4 * CELLS_KEPT)
def _uses(node: ast.AST) -> set[str]:
    nodes = list(ast.walk(node))
    parameters = {child.arg for child in nodes if isinstance(child, ast.arg)}
    return _names(nodes, ast.Load) - _names(nodes, ast.Store) - parameters


def _names(nodes: Iterable[ast.AST], context: type) -> set[str]:
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, context)}


def _outline(value: object) -> object:
    """Like `ast.dump`, less what differs between Python versions: empty fields, and `is_lazy` if unset."""
    if isinstance(value, ast.AST):
        fields = [
            (name, _outline(field))
            for name, field in ast.iter_fields(value)
            if field not in (None, []) and (name, field) != ("is_lazy", 0)
        ]
        return type(value).__name__, fields
    return [_outline(item) for item in value] if isinstance(value, list) else value
