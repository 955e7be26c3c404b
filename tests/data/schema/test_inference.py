"""What each column is taken for, in tables as people really have them."""

import json
import uuid

import numpy as np
import pandas as pd
import pytest

import dospa
from dospa.data.ingest.readers.input_file import InputFile
from dospa.data.store.reader import Store
from tests.data.files import stored, write

N = 600
RANDOM = np.random.default_rng(0)
LABEL, AMOUNT = RANDOM.integers(2, size=N), RANDOM.uniform(1, 5000, N).round(2)
DAYS = pd.Timestamp("2023-01-01") + pd.to_timedelta(RANDOM.integers(700, size=N), "D")
WORDS = ["the", "cat", "dog", "sat", "ran", "on", "under", "a", "mat", "tree", "red", "blue"]


def drawn(*values):
    return RANDOM.choice(values, N)


@pytest.fixture
def imported(tmp_path):
    """Its training set is the whole table."""
    names = iter(range(100))

    def imported(content, test=None, **keys):
        name = next(names)
        if isinstance(content, dict):
            content = pd.DataFrame(content | {"label": LABEL}).to_csv(index=False)
        files = [
            write(tmp_path / f"{name}.{k}", text or content) for k, text in enumerate((None, test))
        ]
        return dospa.import_data(tmp_path / f"{name}", files[0], test=files[1], **keys)

    return imported


def schema_of(store):
    return Store.open(store).info.input_schema


ROLES = {
    "postcodes": ("where", drawn("07307", "10001", "94110"), "category"),
    "codes by name": ("store_id", RANDOM.integers(50, size=N), "category"),
    "a late word": ("holiday", ["0"] * (N - 9) + list("abc") * 3, "category"),
    "late words after gaps": ("tail", [""] * 300 + [*drawn("N1AA", "N3CC")[:300]], "category"),
    "hex codes": ("c", drawn("68123e05", "05337217", "f70bacbe", "5337e438"), "category"),
    "ranges": ("age", drawn("30-39", "40-49"), "category"),
    "phrases": ("plan", drawn("Month to month", "One year"), "category"),
    "words, then numbers": ("delay", ["unknown"] * 250 + [*AMOUNT[250:]], "number"),
    "another word for a gap": ("delay", ["not known"] * 400 + [*AMOUNT[400:]], "number"),
    "a space among numbers": ("total", [" ", *AMOUNT[1:]], "number"),
    "cards": ("card", drawn(*range(2, 11), *"JQKA"), "category"),
    "words for nothing": ("allergy", drawn("None", "Unknown"), "category"),
    "a quantity named like a code": ("lines_of_code", RANDOM.integers(10**6, size=N), "number"),
    "long IDs": (
        "hash",
        [f"1{k:033}"[::-1].replace("0", "7") for k in RANDOM.integers(10**15, size=N)],
        "ignored",
    ),
    "months": ("month", DAYS.strftime("%Y-%m"), "time"),
    "a web server's times": ("at", DAYS.strftime("%d/%b/%Y:%T +0000"), "time"),
    "lists": ("chosen", drawn("1,4", "2,5"), "category"),
    "salaries": ("pay", RANDOM.integers(20_000, 900_000, N), "number"),
    "truths": ("owner", drawn("TRUE", "False"), "number"),
    "dates": ("joined", DAYS, "time"),
    "times of day": ("at", [f"{k % 24}:{k % 60:02}" for k in range(N)], "time"),
    "sentences": ("review", [" ".join(RANDOM.choice(WORDS, 6)) for _ in range(N)], "text"),
    "Chinese": (
        "review",
        ["".join(RANDOM.choice([*"猫狗坐跑在下垫树红"], 6)) for _ in range(N)],
        "text",
    ),
    "IDs of letters": ("customer", [f"{k:04}-DJAGJ" for k in range(N)], "ignored"),
    "IDs by name": ("PassengerId", RANDOM.integers(10**7, size=N), "ignored"),
    "row numbers": ("n", np.arange(N), "ignored"),
    "nothing": ("note", [""] * N, "ignored"),
}


@pytest.mark.parametrize("case", ROLES)
def test_a_column_needs_no_flag(imported, case):
    name, cells, role = ROLES[case]
    assert schema_of(imported({name: cells, "amount": AMOUNT})).columns[0].role == role


def test_roles_come_from_the_whole_training_set(imported, monkeypatch):
    monkeypatch.setattr(InputFile.blocks, "__defaults__", (500,))
    columns = {name: ROLES[name][1] for name in ("a late word", "words, then numbers")}
    first, second, _ = schema_of(imported(columns)).columns
    assert (first.values, second.note) == (("0", "a", "b", "c"), "250 gaps, such as 'unknown'")


def test_flags_correct_a_role(imported):
    columns = {"n": np.arange(N), "size": drawn(1, 2), "url": [f"a.org/{k}" for k in range(N)]}
    schema = schema_of(imported(columns, numbers="n", words="size", text="url"))
    assert [column.role for column in schema.used] == ["number", "category", "text"]
    assert len(schema_of(imported(columns, ignore_columns="")).used) == 3


def test_an_id_without_a_name_is_left_out_in_a_notice(imported):
    table, events = pd.DataFrame([RANDOM.integers(10**6, 10**7, N), drawn(1, 5, 9), LABEL]).T, []
    store = imported(table.to_csv(header=False, index=False), label="last", progress=events.append)
    assert stored(store)[0][:, 0].tolist() == table[1].tolist()
    assert "Leaving out column 1 (an ID)" in [event.text for event in events]


def test_a_gap_gets_the_mean_and_an_indicator(imported):
    events, train = [], "label,a,b\nx,1,Infinity\ny,,10\nx,3,30\ny,2,20\n"
    store = imported(train, "label,b,a\nx,NA,100\n", progress=events.append)
    assert stored(store)[0].tolist() == [[1, 20, 0, 1], [2, 10, 1, 0], [3, 30, 0, 0], [2, 20, 0, 0]]
    assert stored(store, "test")[0].tolist() == [[100, 20, 0, 1]]
    assert "Filling gaps in a (1 gap), b (1 gap, such as 'Infinity')" in [e.text for e in events]


def test_a_stray_word_is_a_gap_but_another_column_is_refused(imported):
    with pytest.warns(dospa.DospaWarning, match="line 3, column 'a': 'about 5' is not a number"):
        imported({"a": [1, "about 5", *AMOUNT[2:]]})
    with pytest.raises(dospa.DospaError, match="line 2, column 'a': 'red' is not a number"):
        imported({"a": AMOUNT}, "a,label\nred,0\nblue,1\n")


@pytest.mark.parametrize(
    ("spell", "delimiter"),
    [
        ("{:,.2f}".format, ","),
        ("${:,.2f}".format, "\t"),
        ("{:e}".format, ";"),
        (lambda x: f"{x:,.2f}".translate({44: ".", 46: ","}), ";"),
        (lambda x: f"{x:,.2f}".translate({44: "\xa0", 46: ","}), ";"),
    ],
)
def test_numbers_in_any_notation(imported, spell, delimiter):
    table = pd.DataFrame({"a": map(spell, AMOUNT), "label": LABEL})
    x = stored(imported(table.to_csv(index=False, sep=delimiter)))[0]
    np.testing.assert_array_equal(x[:, 0], AMOUNT.astype(np.float32))


@pytest.mark.parametrize(
    "form", ["%F %T", "%FT%TZ", "%d/%m/%Y %R", "%m/%d/%y %I:%M %p", "%d.%m.%Y %R", "%d %b %Y %R"]
)
def test_dates_in_any_notation(imported, form):
    times = DAYS + pd.to_timedelta(np.arange(N) % 48 * 30, "min")
    days = (times - pd.Timestamp(0)) / pd.Timedelta(days=1)
    expected = np.column_stack(
        [days, times.month, times.day_of_week, times.hour + times.minute / 60]
    )
    np.testing.assert_allclose(
        stored(imported({"at": times.strftime(form)}))[0], expected, atol=2e-3
    )


def test_the_order_of_day_and_month_is_kept_or_asked_for(imported):
    early = DAYS[DAYS.day <= 12].strftime("%d/%m/%Y")
    unclear = pd.DataFrame({"at": early, "label": LABEL[: len(early)]}).to_csv(index=False)
    months = DAYS[DAYS.day <= 12].month.tolist()
    assert stored(imported(unclear, day_first=True))[0][:, 1].tolist() == months
    store = imported({"at": DAYS.strftime("%d/%m/%Y")}, unclear)
    assert stored(store, "test")[0][:, 1].tolist() == months
    store = imported({"at": DAYS}, "at,label\n01/02/2024,0\n31/12/2024,1\n")
    assert stored(store, "test")[0][:, 1].tolist() == [2, 12]
    with pytest.raises(dospa.DospaError, match="'12/31/2024' is not a date with the day first"):
        imported({"at": DAYS.strftime("%d/%m/%Y")}, "at,label\n01/02/2024,0\n12/31/2024,1\n")


@pytest.mark.parametrize(
    ("train", "test", "classes", "kind"),
    [
        ("01 001 010 10", "10", ["10", "001", "01", "010"], "str"),
        ("True False", "TRUE FALSE", ["False", "True"], "bool"),
        ("Cat Dog", "CAT dog", ["Cat", "Dog"], "str"),
        ("a A", "a", ["A", "a"], "str"),
        ("1 2.0", "+1 2", ["1", "2"], "int"),
        ("'1' '-1'", "1", ["-1", "1"], "int"),
    ],
)
def test_classes(imported, train, test, classes, kind):
    store = imported(
        *(
            "a,label\n" + "".join(f"1,{name}\n" for name in names.split() * 2)
            for names in (train, test)
        )
    )
    assert (dospa.inspect(store)["classes"], schema_of(store).label_type) == (classes, kind)


def test_many_numbers_are_classes_if_the_task_says_so(imported):
    text = "label,a\n" + "".join(f"{k % 150},1\n" for k in range(N))
    with pytest.raises(dospa.DospaError, match="--task classification"):
        imported(text)
    assert len(dospa.inspect(imported(text, task="classification"))["classes"]) == 150


def test_one_base_serves_a_whole_import(imported, run, tmp_path):
    train = "# Column indices are zero-based\n" + "a 1:1\nb 2:1\n" * 5
    store = imported(train, "a 1:1\nb 2:1\n")
    assert stored(store, "test")[0].tolist() == [[0, 1, 0], [0, 0, 1]]
    folder = run(data=store, learners="linear").attrs["folder"]
    assert dospa.predict(folder, write(tmp_path / "new", "1:1\n2:1\n")).tolist() == ["a", "b"]


def test_folders_of_tables(tmp_path):
    frame = pd.DataFrame({"a": AMOUNT, "year": drawn(2020, 2022, None), "label": LABEL})
    frame.astype({"year": "Int64"}).to_parquet(tmp_path / "hive", partition_cols=["year"])
    store = dospa.import_data(tmp_path / "store", tmp_path / "hive")
    assert dospa.inspect(store)["columns"]["numbers"][1] == f"year ({frame.year.isna().sum()} gaps)"
    (tmp_path / "hive/_delta_log").mkdir()
    with pytest.raises(dospa.DospaError, match="is a Delta Lake table"):
        dospa.import_data(tmp_path / "other", tmp_path / "hive")


def test_a_file_that_does_not_show_its_decimal_mark_has_that_of_training(imported):
    german = imported("c;label\n1.500;a\n12,5;b\n", "c;label\n1.500;a\n")
    english = imported("c;label\n1,500;a\n12.5;b\n", "c;label\n1,500;a\n")
    assert [stored(store, "test")[0].item() for store in (german, english)] == [1500, 1500]


def test_categories_are_found_as_pandas_reads_them(imported, tmp_path):
    columns = {"zip": drawn("02134", "00501"), "plan": drawn("None", "Gold")}
    store = imported(columns | {"item_id": drawn(12345678901, 12345678902)})
    frame = pd.read_csv(tmp_path / "0.0", dtype={"item_id": float})
    again = dospa.import_data(tmp_path / "again", tmp_path / "0.0", test=frame)
    np.testing.assert_array_equal(stored(again, "test")[0], stored(store)[0])


def test_odd_types_of_a_frame(tmp_path):
    frame = pd.DataFrame({"wait": pd.to_timedelta(AMOUNT, "s"), "band": pd.cut(AMOUNT, 4)})
    frame["key"], frame["label"] = [uuid.UUID(int=k) for k in range(N)], LABEL
    store = dospa.import_data(tmp_path / "store", frame, test=frame)
    assert [c.role for c in schema_of(store).columns[:3]] == ["number", "category", "ignored"]
    np.testing.assert_allclose(stored(store)[0][:, 0], AMOUNT, rtol=1e-6)
    numbered = pd.DataFrame({0: AMOUNT, 1: drawn(5, 6), 2: LABEL})
    assert dospa.inspect(dospa.import_data(tmp_path / "2", numbered, label=2))["classes"] == [*"01"]


def test_one_word_leaves_a_nested_record_its_columns(imported):
    rows = (
        {"u": {"a": a if k else "unknown", "b": 1}, "label": k % 2} for k, a in enumerate(AMOUNT)
    )
    store = imported("".join(json.dumps(row) + "\n" for row in rows))
    assert dospa.inspect(store)["columns"]["numbers"] == ["u.a (1 gap, such as 'unknown')", "u.b"]
