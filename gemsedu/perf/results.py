"""What a benchmark found, as data, a table and a plot."""

import base64
import html
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from statistics import geometric_mean
from typing import Any

from gemsedu.showing import ShownOnce

TORCH, COMPILED, REFERENCE = "torch", "torch.compile", "reference"
NAIVE = "naive"  # only in the recorded run


@dataclass
class Row:
    op: str
    family: str
    variant: int
    call: str
    nbytes: int  # the least that the call must move
    us: dict[str, float | str] = field(default_factory=dict)  # by function: its time, or why it has none
    copy_us: float | None = None  # a plain copy of as many bytes

    def time(self, name: str) -> float | None:
        us = self.us.get(name)
        return None if isinstance(us, str) else us


@dataclass(repr=False)
class Results(ShownOnce):
    gpu: str
    software: str
    bytes_per_us: float  # the ceiling: what a large copy moves, reads plus writes
    large: list[Row]  # time on the GPU
    small: list[Row]  # time per call on the host
    recorded: bool = False
    untimed: list[str] = field(default_factory=list)  # functions that were given, with no GPU to time them

    @classmethod
    def from_json(cls, text: str) -> "Results":
        data = json.loads(text)
        return cls(**data | {table: [Row(**row) for row in data[table]] for table in ("large", "small")})

    def to_json(self) -> str:
        return json.dumps(asdict(self)).replace('{"op"', '\n{"op"').replace(", \n", ",\n") + "\n"

    @property
    def names(self) -> list[str]:
        seen = dict.fromkeys(name for row in self.large for name in row.us)
        return sorted(seen, key=lambda name: {TORCH: 0, COMPILED: 1}.get(name, 2))

    def share(self, row: Row, name: str) -> float | None:
        """A function's speed as a share of the ceiling."""
        us = row.time(name)
        return us and row.nbytes / self.bytes_per_us / us

    def rate(self, row: Row, name: str) -> float | None:
        """A function's speed as a multiple of torch's."""
        us, torch_us = row.time(name), row.time(TORCH)
        return us and torch_us and torch_us / us

    @property
    def title(self) -> str:
        how = "Recorded on an" if self.recorded else "Measured on this"
        return f"{how} {self.gpu} with {self.software}."

    @property
    def notes(self) -> list[str]:
        notes = [f"The ceiling is a large copy in the same run: {self.bytes_per_us / 1e6:.2f} TB/s."]
        if self.recorded:
            notes.insert(0, "There is no GPU here, so nothing was timed on this machine.")
        if self.recorded and NAIVE in self.names:
            notes.append(f'"{NAIVE}" is a flat kernel, with copies by torch or a launch per input.')
            notes.append("It has 32-bit offsets and tests no indices, and the host's time is left out.")
        if self.untimed:
            notes.insert(1, f"Not timed: {', '.join(self.untimed)}.")
        if any((self.share(row, REFERENCE) or 0) > 1.03 for row in self.large):
            notes.append("Work that mostly writes can pass the ceiling.")
        if any(row.op == "take" for row in self.large):
            notes.append(
                "A gather fetches 32 bytes or more for each element, so it may be far below the ceiling."
            )
        return notes

    def tables(self) -> dict[str, list[list[str]]]:
        """Each table's cells by its caption, from the heading down to the geometric mean."""
        return {
            "Large inputs: microseconds on the GPU, and share of the ceiling": self._table(
                self.large, self.share, "{:.0%}"
            ),
            "Small inputs: microseconds per call, and calls per second against torch": self._table(
                self.small, self.rate, "{:.2f}x"
            ),
        }

    def _table(self, rows: list[Row], score: Any, form: str) -> list[list[str]]:
        def cell(row: Row, name: str) -> str:
            value = score(row, name)
            return f"{row.us[name]:,.1f}  {form.format(value):>5}" if value else str(row.us.get(name, ""))

        def mean(name: str) -> str:
            # A mean over only some of the rows could not be compared with its neighbours.
            scores = [score(row, name) for row in rows]
            return form.format(geometric_mean(scores)) if all(scores) else ""

        names = [name for name in self.names if any(name in row.us for row in rows)]
        body = [[f"{row.op} {row.family}", row.call, *(cell(row, name) for name in names)] for row in rows]
        return [["workload", "call", *names], *body, ["geometric mean", "", *map(mean, names)]]

    def plot(self) -> Any:
        """Each function's share of the ceiling on the large workloads, as a matplotlib figure."""
        from gemsedu.viz.bench import draw

        shares: dict[str, dict[str, list[float]]] = {}
        for row in self.large:
            family = shares.setdefault(f"{row.op} {row.family}", {name: [] for name in self.names})
            for name in self.names:
                family[name] += filter(None, [self.share(row, name)])
        return draw(self.title, shares)

    def __str__(self) -> str:
        parts = ["\n".join([self.title, *self.notes])]
        return "\n\n".join(parts + [f"{caption}\n{_text(table)}" for caption, table in self.tables().items()])

    def __repr__(self) -> str:
        return f"<Benchmark of {', '.join(dict.fromkeys(row.op for row in self.large))}>"

    def _repr_html_(self) -> str:
        picture = self.plot()
        source = f"data:image/png;base64,{base64.b64encode(picture.png).decode()}"
        parts = [
            f"<p><b>{html.escape(self.title)}</b> {html.escape(' '.join(self.notes))}</p>",
            f'<img src="{source}" width="{picture.width}" style="max-width:100%" alt="Speeds as bars">',
            *(_html(caption, table) for caption, table in self.tables().items()),
        ]
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _bundle(self) -> dict[str, str]:
        # The plain text holds no timings, so it is the same on every machine.
        return {"text/plain": repr(self), "text/html": self._repr_html_()}


def _text(table: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = (
        [
            cell.rjust(width) if i > 1 else cell.ljust(width)
            for i, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        for row in table
    )
    return "\n".join("   ".join(line).rstrip() for line in lines)


def _html(caption: str, table: list[list[str]]) -> str:
    def line(tag: str, cells: Iterable[str]) -> str:
        style = "white-space:pre;padding:0.15em 0.7em;text-align:"
        parts = (
            f'<{tag} style="{style}{"right" if i > 1 else "left"}">{html.escape(cell)}</{tag}>'
            for i, cell in enumerate(cells)
        )
        return f"<tr>{''.join(parts)}</tr>"

    rows = line("th", table[0]) + "".join(line("td", row) for row in table[1:])
    return f'<p>{caption}</p><div style="overflow-x:auto"><table style="margin-left:0">{rows}</table></div>'
