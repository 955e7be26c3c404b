"""A table, and its forms as CSV, Markdown and LaTeX. Users' text stays text in each."""

import csv
import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from dospa.display import percent
from dospa.report.statistics import Estimate

_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break, these two would be read as its options
    "*": "{*}",
    "–": "--",
    "…": r"\ldots{}",
    "→": r"$\rightarrow$",
    "\n": " ",
    "\r": " ",
}


@dataclass(frozen=True)
class Column:
    key: str  # the CSV header
    title: str
    show: Callable[[Any], str] | None = None  # None for text


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    columns: list[Column]
    rows: list[list[Any]]
    rows_shown: int = 1000  # the rest is in the CSV file only, which keeps the page small

    def cells(self, limit: int | None = None) -> list[list[tuple[str, str]]]:
        """Each cell as its text and, for an estimate, its interval."""
        return [
            [_shown(c, value) for c, value in zip(self.columns, row, strict=True)]
            for row in self.rows[:limit]
        ]

    def _lines(self, escape: Callable[[str], str]) -> list[list[str]]:
        body = [[escape(" ".join(filter(None, cell))) for cell in row] for row in self.cells()]
        return [[escape(column.title) for column in self.columns], *body]

    def csv(self) -> str:
        """Unrounded, with errors as fractions and each interval as two more columns."""
        wide = [
            any(isinstance(row[k], Estimate) for row in self.rows) for k in range(len(self.columns))
        ]
        keys = [
            (c.key, f"{c.key}_low", f"{c.key}_high") if w else c.key
            for c, w in zip(self.columns, wide, strict=True)
        ]
        out = io.StringIO()
        writer = csv.writer(out)
        for row in (keys, *self.rows):
            parts = (
                (value or [None] * 3) if w else [value] for value, w in zip(row, wide, strict=True)
            )
            writer.writerow(spreadsheet_safe(value) for part in parts for value in part)
        return out.getvalue()

    def markdown(self) -> str:
        header, *body = self._lines(_escape_markdown)
        rule = ["---:" if column.show else "---" for column in self.columns]
        return "".join(f"| {' | '.join(line)} |\n" for line in (header, rule, *body))

    def latex(self) -> str:
        """A tabular that needs no package."""
        header, *body = (" & ".join(line) + r" \\" for line in self._lines(escape_latex))
        alignment = "".join("r" if column.show else "l" for column in self.columns)
        lines = [
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\hline",
            header,
            r"\hline",
            *body,
            r"\hline",
        ]
        return "\n".join([*lines, "\\end{tabular}\n"])


def _shown(column: Column, value: Any) -> tuple[str, str]:
    if value is None:
        return "–", ""
    if isinstance(value, Estimate):
        return percent(value.value), f"({100 * value.low:.2f}–{100 * value.high:.2f})"
    return (column.show or str)(value), ""


def spreadsheet_safe(value: Any) -> Any:
    """A value for a CSV file, with `'` before text that a spreadsheet would run as a formula.

    Args:
        value: Anything. Numbers, and text that is a plain number, stay as they are.
    """
    if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value):
        return value if re.fullmatch(r"[+-]\d+(\.\d+)?", value) else "'" + value
    return value


def frame_as_csv(frame: pd.DataFrame) -> str:
    texts = frame.select_dtypes(exclude="number")
    safe = frame.assign(**{str(name): texts[name].map(spreadsheet_safe) for name in texts})
    return safe.to_csv(index=False)


def escape_latex(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def _escape_markdown(text: str) -> str:
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[\\`*_\[\]|$~]", r"\\\g<0>", " ".join(text.split()))
