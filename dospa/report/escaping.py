"""Keeping users' text as text in CSV, Markdown and LaTeX."""

import html
import re
from typing import Any

import pandas as pd

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
# The escaping of pandas misses < > | [ and *.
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
    "±": r"$\pm$",
    "…": r"\ldots{}",
    "→": r"$\rightarrow$",
    "\n": " ",
    "\r": " ",
}


def spreadsheet_safe(value: Any) -> Any:
    """A value for a CSV file, with `'` before text that a spreadsheet would run as a formula.

    Args:
        value: Anything. Numbers, and text that is a plain number, stay as they are.
    """
    if isinstance(value, str) and _FORMULA.match(value):
        return value if re.fullmatch(r"[+-]\d+(\.\d+)?", value) else "'" + value
    return value


def frame_as_csv(frame: pd.DataFrame) -> str:
    texts = frame.select_dtypes(exclude="number")
    # Series.map would turn whole numbers into floats in a column that has gaps.
    safe = {key: pd.array([*map(spreadsheet_safe, texts[key].tolist())], object) for key in texts}
    return frame.assign(**safe).to_csv(index=False, header=[*map(spreadsheet_safe, frame)])


def escape_latex(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]|$~]", r"\\\g<0>", html.escape(text, quote=False))
