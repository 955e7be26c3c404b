"""In Jupyter: a bar while a run works, and its results as a table."""

import html
import sys
import time
from typing import Any

from dospa.display import sections
from dospa.progress import Event
from dospa.watching import Watch

_REDRAW_SECONDS = 0.5
_MAX_NOTICES = 20


def kernel_shell() -> Any:
    """The IPython shell of a notebook, or None anywhere else."""
    shell = sys.modules["IPython"].get_ipython() if "ipykernel" in sys.modules else None
    return shell if hasattr(shell, "kernel") else None


def _as_html(lines: list[list[str]]) -> str:
    import pandas as pd  # too slow for `import dospa`

    table = pd.DataFrame(lines[1:], columns=lines[0])
    # The class keeps MathJax from reading dollar signs in names.
    return table.to_html(index=False, border=0, classes="tex2jax_ignore")


class NotebookProgress:
    """A `Progress` that redraws one output. It needs no widgets, so a saved notebook keeps it."""

    def __init__(self) -> None:
        self._watch, self._due = Watch(), 0.0
        self._notices: list[str] = []
        self._output: Any = None

    def __call__(self, event: Event) -> None:
        self._watch(event)
        if event.is_notice:
            self._notices.append(event.text)
        if event.is_notice or event.done in (0, event.total) or time.monotonic() > self._due:
            self._redraw()
            self._due = time.monotonic() + _REDRAW_SECONDS

    def _redraw(self) -> None:
        from IPython.display import DisplayHandle

        parts = [f"<div>{html.escape(notice)}</div>" for notice in self._notices[-_MAX_NOTICES:]]
        texts = [f"{name}: {stage}" for name, stage in self._watch.stages.items()]
        for text, stage in zip(texts, self._watch.stages.values(), strict=True):
            bar = f'<progress value="{stage.done}" max="{stage.total}"></progress>'
            parts.append(f"<div>{bar} {html.escape(text)}</div>")
        if self._watch.is_training and (table := self._watch.table()):
            parts.append(_as_html(table))
        content = {"text/html": "".join(parts), "text/plain": "\n".join(texts)}
        if self._output is None:
            self._output = DisplayHandle()
            self._output.display(content, raw=True)
        else:
            self._output.update(content, raw=True)


def _dataset_as_html(dataset: Any) -> str:
    from dospa.runs.output.results import are_whole_results
    from dospa.runs.output.summary import summarize

    if not are_whole_results(dataset):
        return dataset._repr_html_()
    parts = (
        f"<p>{html.escape(text)}</p>{_as_html(table) if table else ''}"
        for text, table in sections(summarize(dataset))
    )
    rest = f"<details><summary>All variables</summary>{dataset._repr_html_()}</details>"
    return "".join(parts) + rest


def show_results_as_tables() -> None:
    """Results stay plain xarray Datasets, so the notebook is told how to show them."""
    if shell := kernel_shell():
        formatter = shell.display_formatter.formatters["text/html"]
        formatter.for_type("xarray.core.dataset.Dataset", _dataset_as_html)
