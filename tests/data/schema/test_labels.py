"""Labels with thousands of values: which are classes, and which are quantities or IDs."""

import io

import numpy as np
import pandas as pd
import pytest

import dospa
from dospa.data.alterations import StreamOptions
from dospa.data.source import DataInfo, Source
from dospa.data.sources import open_source
from dospa.data.store.reader import Store
from dospa.data.stream import Stream
from tests.data.files import libsvm, stored, write

N = 20_000


def shuffled(classes, each=6):
    return np.random.default_rng(0).permutation(np.arange(classes).repeat(each))


def named(form, numbers):
    return np.array([form.format(number) for number in numbers])


def draw():
    return np.random.default_rng(1)


def table(label, **columns):
    return pd.DataFrame({"size": draw().normal(size=len(label)), **columns, "product": label})


@pytest.mark.parametrize("classes", [2000, 10_000])
def test_a_last_column_of_many_names_is_the_label(tmp_path, classes):
    names = named("product {}", shuffled(classes))
    file = write(tmp_path / "table.csv", table(names).to_csv(index=False))
    store = dospa.import_data(tmp_path / "store", file, test=file)
    assert dospa.inspect(store)["classes"] == sorted(set(names))
    assert stored(store)[1] == names.tolist()


def test_many_names_do_not_compete_with_a_few_for_the_label(tmp_path):
    many, few = named("shop {}", shuffled(500)), named("kind {}", shuffled(3, 1000))
    store = dospa.import_data(tmp_path / "few", table(few, shop=many))
    assert len(dospa.inspect(store)["classes"]) == 3
    with pytest.raises(dospa.DospaError, match=r"Likely are 'product' \(500 values\), 'kind'"):
        dospa.import_data(tmp_path / "many", table(many, kind=few))
    store = dospa.import_data(tmp_path / "many", table(many, kind=few), label="product")
    assert len(dospa.inspect(store)["classes"]) == 500


@pytest.mark.parametrize(
    "last",
    [shuffled(500), named("user {}", range(3000)), np.datetime64("2020-01-01") + shuffled(500)],
    ids=["numbers", "ID", "dates"],
)
def test_other_columns_of_many_values_are_not_guessed(tmp_path, last):
    with pytest.raises(dospa.DospaError, match="say which column is the label"):
        dospa.import_data(tmp_path / "store", table(last))


def test_class_numbers_come_back_from_an_export(tmp_path):
    label = shuffled(10_000)
    x = (1 + label[:, None] % [7, 11]).astype(np.uint8)
    store = dospa.import_data(tmp_path / "arrays", x, label, x[:99], label[:99])
    dospa.export(store, text := io.BytesIO(), "svm")
    assert text.getvalue() == libsvm(x, label)
    train = write(tmp_path / "train", text.getvalue())
    test = write(tmp_path / "test", libsvm(x[:99], label[:99]))
    again = dospa.import_data(tmp_path / "text", train, test=test)
    assert Store.open(again).info.identity == Store.open(store).info.identity
    dospa.export(store, numbers := io.BytesIO(), "lab")
    assert np.array_equal(np.frombuffer(numbers.getvalue(), ">i4", offset=8), label)


def test_classes_may_have_a_long_tail(tmp_path):
    label = draw().permutation(np.arange(1000).repeat(1000 // np.arange(1, 1001)))
    for name, y in {"numbers": label, "names": named("product {}", label)}.items():
        store = dospa.import_data(tmp_path / name, np.ones((len(y), 1)), y)
        assert len(dospa.inspect(store)["classes"]) == 1000


QUANTITIES = {
    "measurements": draw().normal(size=N),
    "rounded measurements": shuffled(1000) / 10,
    "sevenths": shuffled(30) / 7,
    "counts": draw().exponential(80, N).astype(int),
    "prices": named("${:,}.99", shuffled(2000)),
}


@pytest.mark.parametrize("label", QUANTITIES.values(), ids=QUANTITIES)
def test_what_is_plainly_a_quantity_is_regressed_on(tmp_path, label):
    stores = (
        dospa.import_data(tmp_path / "array", np.ones((len(label), 1)), label),
        dospa.import_data(tmp_path / "table", table(label), label="product"),
    )
    assert [dospa.dry_run(data=store)["task"] for store in stores] == ["regression"] * 2


NOT_CLASSES = {
    "years": (1500 + shuffled(500), "quantity"),
    "row numbers": (np.arange(3000), "as an ID has"),
    "IDs": (named("user {}", range(3000)), "as an ID has"),
    "endless IDs": (named("user {}", range(50_000)), "as an ID has"),
    "repeated IDs": (named("user {}", shuffled(3000, 3)), "as an ID has"),
    "IDs among a default": (named("user {}", np.maximum(np.arange(N), N - 500)), "as an ID has"),
    "too many": (shuffled(10_001), "makes over 10,000 classes"),
}


@pytest.mark.parametrize(("label", "message"), NOT_CLASSES.values(), ids=NOT_CLASSES)
def test_what_is_not_classes_is_refused(tmp_path, label, message):
    with pytest.raises(dospa.DospaError, match=message):
        dospa.import_data(tmp_path / "array", np.ones((len(label), 1)), label)
    with pytest.raises(dospa.DospaError, match=f"{message}|quantity"):
        dospa.import_data(tmp_path / "table", table(label), label="product")


def test_the_task_overrules_the_guess_but_not_the_limit(tmp_path):
    keys = {"label": "product", "task": "classification"}
    store = dospa.import_data(tmp_path / "store", table(7 * shuffled(3000, 2)), **keys)
    assert len(dospa.inspect(store)["classes"]) == 3000
    with pytest.raises(dospa.DospaError, match="makes over 10,000 classes"):
        dospa.import_data(tmp_path / "more", table(named("p{}", shuffled(10_001))), **keys)


class Numbered(Source):
    classes: int = 10_000

    @property
    def info(self):
        names = tuple(map(str, range(self.classes)))
        return DataInfo(identity="n", description="n", classes=names, n_features=1, dtype="uint8")

    def length(self, group):
        return self.classes

    def examples(self, group, start, stop):
        return np.ones((stop - start, 1)), np.arange(start, stop)


def test_a_source_may_have_as_many_classes_as_a_store():
    name = "tests.data.schema.test_labels:Numbered"
    stream = Stream(open_source(name), 10_000, options=StreamOptions(relabel={"9999": "9998"}))
    assert stream.fetch(0, 10_000, np.array([9998])).position.tolist() == [9998, 9999]
    with pytest.raises(dospa.DospaError, match=r"no class 'cat'; known: 0, 1, .{,300}$"):
        StreamOptions(relabel={"cat": "1"}).require_classes(stream.source.info.classes)
    with pytest.raises(dospa.DospaError, match="2 to 10,000 classes"):
        open_source(f"{name}/classes=10001")
