"""A table of a report, as HTML, CSV, Markdown and LaTeX."""

import html
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from dospa.display import percent
from dospa.report.escaping import escape_latex, escape_markdown, frame_as_csv
from dospa.report.results.statistics import Estimate, Spread

_SUFFIXES = {Estimate: ("", "_low", "_high"), Spread: ("", "_deviation")}


@dataclass(frozen=True)
class ReportTable:
    """The keys of `records` head the CSV file. Floats are errors, unless in `formats`."""

    name: str
    caption: str
    records: list[dict[str, Any]] | pd.DataFrame
    titles: Mapping[str, str] = field(default_factory=dict)  # where a key does not read well
    formats: Mapping[str, Callable[[Any], str]] = field(default_factory=dict)
    rows_shown: int = 1000  # the rest is in the CSV file only, which keeps the page small
    show_error: Callable[[float], str] = percent

    @cached_property
    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.records, dtype=object)  # whole numbers stay so beside a gap

    def _holds(self, key: str, kind: type) -> bool:
        return any(isinstance(value, kind) for value in self.frame[key].values)

    def _show(self, key: str, value: Any, escape: Callable[[str], str], interval: str) -> str:
        if isinstance(value, Estimate):
            low, high = (self.show_error(end).removesuffix("%") for end in value[1:])
            ends = interval.format(escape(f"({low}–{high})"))
            return f"{escape(self.show_error(value.value))} {ends}"
        if isinstance(value, Spread):
            parts = (self.formats[key](part) for part in value if not pd.isna(part))
            return escape(" ± ".join(parts) or "–")
        usual = {int: "{:,}".format, float: self.show_error}.get(type(value), str)
        text = "–" if pd.isna(value) else self.formats.get(key, usual)(value)
        return escape(" ".join(text.split()))

    def _text(
        self, escape: Callable[[str], str], interval: str = "{}", number: str = "{}"
    ) -> pd.DataFrame:
        """The titles and the cells as text. `interval` and `number` are markup to put them in."""
        columns = []
        for key, values in self.frame.head(self.rows_shown).items():
            title = self.titles.get(key, key.replace("_", " ").capitalize())
            cells = [self._show(key, value, escape, interval) for value in values]
            markup = "{}" if self._holds(key, str) else number
            title = markup.format(escape(" ".join(title.split())))
            columns.append(pd.Series(map(markup.format, cells), name=title))
        return pd.concat(columns, axis=1)

    def lines(self) -> list[list[str]]:
        text = self._text(str)
        return [list(text.columns), *text.values.tolist()]

    def html(self) -> str:
        text = self._text(html.escape, "<small>{}</small>", '<div class="number">{}</div>')
        return text.to_html(escape=False, index=False, border=0, justify="left", table_id=self.name)

    def csv(self) -> str:
        """Unrounded, with errors as fractions and intervals and deviations in more columns."""
        columns = {}
        for key, values in self.frame.items():
            columns[key] = values
            for kind, suffixes in _SUFFIXES.items():
                for k, suffix in enumerate(suffixes if self._holds(key, kind) else ()):
                    columns[key + suffix] = values.str[k]
        return frame_as_csv(pd.DataFrame(columns))

    def markdown(self) -> str:
        """`DataFrame.to_markdown` would need another package."""
        text = self._text(escape_markdown)
        rule = ["---" if self._holds(key, str) else "---:" for key in self.frame]
        return "".join(f"| {' | '.join(line)} |\n" for line in (text.columns, rule, *text.values))

    def latex(self) -> str:
        r"""A tabular that needs no package, as `\hline` stands in for the rules of booktabs."""
        rules = [{"selector": f"{at}rule", "props": ":hline;"} for at in ("top", "mid", "bottom")]
        style = self._text(escape_latex).style.hide(axis="index").set_table_styles(rules)
        alignment = "".join("l" if self._holds(key, str) else "r" for key in self.frame)
        return style.to_latex(column_format=alignment)
