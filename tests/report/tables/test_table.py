import csv

from dospa.report.results.statistics import wilson
from dospa.report.tables.table import ReportTable


def test_names_stay_text_in_every_format():
    names = ["<script>x</script>", "=1+1", "50%_a&b", "-3", "[a|b]"]
    made = ReportTable("t", "", [{"=<i>_": name} for name in names], {"=<i>_": "<i>_{}"})
    assert made.csv().split() == ["'=<i>_", names[0], "'=1+1", "50%_a&b", "-3", "[a|b]"]
    assert r"50\%\_a\&b \\" in made.latex() and r"{[}a\textbar{}b] \\" in made.latex()
    assert r"\textless{}i\textgreater{}\_\{\} \\" in made.latex()
    assert "&lt;script&gt;" in made.markdown() and r"| \[a\|b\] |" in made.markdown()
    assert "<td>&lt;script&gt;x" in made.html() and "<th>&lt;i&gt;_{}</th>" in made.html()


def test_gaps_leave_counts_whole_and_intervals_in_their_columns():
    error = wilson(1, 3)
    records = [{"name": "a", "count": 2**53 + 1, "error": error}, {"name": "b", "error": None}]
    made = ReportTable("t", "", records)
    assert list(csv.reader(made.csv().splitlines())) == [
        ["name", "count", "error", "error_low", "error_high"],
        ["a", str(2**53 + 1), *map(str, error)],
        ["b", "", "", "", ""],
    ]
    assert made.markdown().splitlines()[1:] == [
        "| --- | ---: | ---: |",
        "| a | 9,007,199,254,740,993 | 33.33% (6.15–79.23) |",
        "| b | – | – |",
    ]
    assert "toprule" not in made.latex()  # which would need a package


def test_a_column_of_gaps_and_intervals_may_begin_with_a_gap():
    made = ReportTable("t", "", [{"error": None}] * 3 + [{"error": wilson(0, 5)}], rows_shown=2)
    assert made.csv().splitlines()[-1].startswith("0.0,0.0,0.43")
    assert made.html().count("<td>") == 2
