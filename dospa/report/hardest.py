"""For a run of too many classes to show them all: the pairs and the classes that go wrong most."""

import numpy as np

from dospa.display import percent
from dospa.report.statistics import wilson
from dospa.report.study import Row
from dospa.report.table import Column, Table
from dospa.runs.output.results import last_value

ROWS_SHOWN = 15


def hardest_pairs(row: Row, model: str) -> np.ndarray:
    """The numbers of all pairs, the hardest first.

    A pair has few examples to be scored on, so the order is that of the intervals' lower ends:
    10 mistakes in 30 say more than 1 in 2. Mistakes in training break the many ties.
    """
    mistakes = row.by_pair("pair_test_mistakes", model).tolist()
    sizes = row.run.results.pair_test_size.values.tolist()
    at_least = [wilson(m, n).low if m else 0.0 for m, n in zip(mistakes, sizes, strict=True)]
    return np.lexsort((-row["mistakes"].max(axis=1), -np.array(at_least)))


def pairs_table(row: Row, model: str) -> Table:
    results, mistakes = row.run.results, row.by_pair("pair_test_mistakes", model)
    scored_on, online, rows = results.attrs["scored_on"], row.pair_cumulative_error, []
    for pair in hardest_pairs(row, model)[:ROWS_SHOWN]:
        size = int(results.pair_test_size.values[pair])
        error = wilson(int(mistakes[pair]), size) if size else None
        rows.append([*row.run.classes_of(pair), error, size, last_value(online[pair])])
    columns = [
        Column("first_class", "Class"),
        Column("second_class", "Against"),
        Column("error", "Error", percent),
        Column("examples", "Examples", "{:,}".format),
        Column("cumulative_error", "Cumulative", percent),
    ]
    caption = (
        f"The {scored_on} error of {row.label_of(model)} on each pair's own two classes, in the"
        f" order of the intervals' lower ends. pairs.csv has all {results.sizes['pair']:,} pairs"
        " for every learner."
    )
    return Table("hardest_pairs", caption, columns, rows)


def classes_table(row: Row, model: str) -> Table | None:
    if row.wrong(model) is None:
        return None
    results, confusion = row.run.results, row.confusion(model)
    names, sizes = results["class"].values, confusion.sum(axis=1)
    np.fill_diagonal(confusion, 0)
    errors = {c: wilson(int(confusion[c].sum()), int(sizes[c])) for c in np.flatnonzero(sizes)}
    rows = []
    for label in sorted(errors, key=lambda label: -errors[label].low):
        times = int(confusion[label].max())
        taken_for = str(names[confusion[label].argmax()]) if times else None
        rows.append([str(names[label]), errors[label], taken_for, times, int(sizes[label])])
    columns = [
        Column("class", "Class"),
        Column("error", "Error", percent),
        Column("most_taken_for", "Most taken for"),
        Column("times", "Times", "{:,}".format),
        Column("examples", "Examples", "{:,}".format),
    ]
    caption = (
        f"The share of each class's {results.attrs['scored_on']} examples that the vote of"
        f" {row.label_of(model)} gets wrong, in the order of the intervals' lower ends."
    )
    return Table("classes", caption, columns, rows, rows_shown=ROWS_SHOWN)
