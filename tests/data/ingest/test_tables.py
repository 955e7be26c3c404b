"""Tables with words, gaps and named columns, from the import to predictions."""

import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import dospa
from tests.data.files import idx, stored, stored_sparse, write

RANDOM = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "age": RANDOM.integers(18, 80, 400),
        "work": RANDOM.choice(["State", "Private, large", "?"], 400),
        "income": RANDOM.normal(50_000, 9000, 400).round(),
        "owner": RANDOM.random(400) < 0.5,
        "town": RANDOM.choice(["Åre", "Ely"], 400),
    }
)
PEOPLE["rich"] = np.where((PEOPLE.age > 50) | (PEOPLE.work == "State"), ">50K", "<=50K")
NUMBERS = pd.get_dummies(PEOPLE.drop(columns="rich")).to_numpy(np.float32)


@pytest.fixture
def imported(tmp_path):
    """The store of one file, which is both its training and its test set."""
    names = iter(range(100))

    def imported(content, test=None, **keys):
        name = next(names)
        files = [
            write(tmp_path / f"{name}.{k}", text or content) for k, text in enumerate((None, test))
        ]
        return dospa.import_data(tmp_path / f"{name}", files[0], test=files[1], **keys)

    return imported


def test_words_become_the_indicators_that_pandas_makes(imported):
    census = PEOPLE.to_csv(index=False, header=False, sep="|").replace("|", " | ")
    for content in (
        PEOPLE.to_csv(index=False),
        PEOPLE.to_csv(index=False, quoting=2).replace(',"', ', "'),
        census,
        PEOPLE.to_parquet(),
        PEOPLE.astype({"work": "category"}).to_parquet(),
    ):
        x, names = stored(imported(content, label="last"))
        np.testing.assert_array_equal(x, NUMBERS)
        assert names == PEOPLE.rich.tolist()


@pytest.mark.parametrize("header", [True, False])
def test_a_table_of_words_alone_has_an_evident_header(imported, header):
    store = imported(PEOPLE[["rich", "work", "town"]].to_csv(index=False, header=header), label="1")
    np.testing.assert_array_equal(stored(store)[0], NUMBERS[:, 3:])


def test_codes_are_words_if_asked_and_new_words_have_no_feature(imported):
    store = imported(
        "label,zip,n\na,07,1\nb,7,2\na,,3\n", "label,n,zip\na,4,7\nb,5,99\n", words="zip"
    )
    assert stored(store)[0].tolist() == [[1, 0, 1, 0], [2, 0, 0, 1], [3, 1, 0, 0]]
    assert stored(store, "test")[0].tolist() == [[4, 0, 0, 1], [5, 0, 0, 0]]


def test_many_categories_are_hashed_in_a_sparse_store(imported):
    store = imported("label,user\n" + "".join(f"{k % 2},u{k // 2}\n" for k in range(4000)))
    x = stored_sparse(store)[0]
    assert dospa.inspect(store)["columns"]["categories"] == ["user (hashed)"]
    assert np.array_equal(x.indices[::2], x.indices[1::2]) and len(set(x.indices)) > 1980


@pytest.mark.parametrize(("missing", "fill"), [("mean", [2, 20]), ("zero", [0, 0])])
def test_missing_values_are_filled_from_the_training_files(imported, run, tmp_path, missing, fill):
    train, test = "label,a,b\nx,1,NA\ny,,10\nx,3,30\ny,?,null\n", "label,a,b\nx,100,\n"
    store = imported(train, test, missing=missing)
    assert stored(store)[0].tolist() == [[1, fill[1]], [fill[0], 10], [3, 30], fill]
    assert stored(store, "test")[0].tolist() == [[100, fill[1]]]
    folder = run(data=store, learners="linear", passes=9).attrs["folder"]
    gaps = np.array([[np.nan, k] for k in range(-9, 9)] + [[k, np.nan] for k in range(-9, 9)])
    expected = dospa.predict(folder, np.where(np.isnan(gaps), fill, gaps))
    assert dospa.predict(folder, gaps).tolist() == expected.tolist() and len(set(expected)) == 2


def test_predictions_match_columns_by_name(imported, run, tmp_path, client):
    store = imported(PEOPLE.to_csv(index=False), label="rich")
    results = run(data=store, learners="dos-4", features="standard", passes=10)
    folder, expected = (
        results.attrs["folder"],
        dospa.predict(results.attrs["folder"], NUMBERS).tolist(),
    )
    assert np.mean(PEOPLE.rich == expected) > 0.97
    turned = PEOPLE[PEOPLE.columns[::-1]]
    for content in (
        turned.to_csv(),
        turned.drop(columns="rich").assign(note="new").to_csv(index=False),
        turned.to_parquet(),
        PEOPLE.to_csv(index=False, header=False),
        PEOPLE.drop(columns="rich").to_csv(index=False, header=False),
    ):
        assert dospa.predict(folder, write(tmp_path / "new", content)).tolist() == expected
    one = PEOPLE[:1].drop(columns="rich")
    for header in (True, False):
        assert (
            dospa.predict(
                folder, write(tmp_path / "new", one.to_csv(index=False, header=header))
            ).tolist()
            == expected[:1]
        )
    with pytest.raises(dospa.DospaError, match="no column 'age'"):
        dospa.predict(folder, turned.drop(columns="age"))
    with pytest.raises(dospa.DospaError, match="columns in another order"):
        dospa.evaluate(folder, imported(turned.to_parquet(), label="rich"), cluster=client)


def test_a_loaded_estimator_matches_columns_by_name(imported, run):
    frame = PEOPLE[["age", "income", "rich"]].assign(income=PEOPLE.income / 1000)
    model = dospa.load_estimator(
        run(data=imported(frame.to_csv(), label="rich"), learners="linear").attrs["folder"]
    )
    expected = model.decision_function(frame[["age", "income"]].to_numpy())
    np.testing.assert_array_equal(model.decision_function(frame[["income", "age"]]), expected)


def test_test_classes_that_training_lacks_are_named_with_their_twins(imported):
    with pytest.warns(dospa.DospaWarning, match=r"'<=50K\.' \(probably '<=50K'\), '>50K\.' \(prob"):
        imported(PEOPLE.to_csv(), PEOPLE.assign(rich=PEOPLE.rich + ".").to_csv(), label="rich")


def test_two_spellings_of_a_fraction_in_one_file_are_two_classes(imported):
    both = imported("label,a\n250.1,1\n250.10,2\n3.0,3\n3,4\n")
    assert dospa.inspect(both)["classes"] == ["3", "250.1", "250.10"]
    apart = imported("label,a\n0.5,1\n1.5,2\n", "label,a\n0.50,1\n")
    assert dospa.inspect(apart)["classes"] == ["0.5", "1.5"]


@pytest.mark.parametrize("shape", [(3, 5), (3, 5, 3)])
def test_images_in_parquet(imported, shape):
    images, files = np.random.default_rng(0).integers(0, 256, (6, *shape), np.uint8), []
    for image in images:
        Image.fromarray(image).save(buffer := io.BytesIO(), "PNG")
        files.append({"bytes": buffer.getvalue(), "path": None})
    store = imported(pd.DataFrame({"image": files, "digit": [0, 1] * 3}).to_parquet())
    np.testing.assert_array_equal(stored(store)[0], images.reshape(6, -1))
    assert dospa.inspect(store)["image_shape"] == (shape if len(shape) == 2 else None)
    with pytest.raises(dospa.DospaError, match="example 2 has no PNG"):
        imported(pd.DataFrame({"image": [files[0], {"bytes": b"x"}], "label": [0, 1]}).to_parquet())


def test_one_column_of_a_label_file_is_chosen(tmp_path):
    about = write(tmp_path / "about", idx(np.int16([[0, 7], [1, 8], [0, 9]])))
    store = dospa.import_data(tmp_path / "store", NUMBERS[:3], about, NUMBERS[:3], about, label=1)
    assert stored(store)[1] == ["0", "1", "0"]


def test_marks_in_labels_stay(imported):
    store = imported('label,a\n12",1\n12,2\n# 1,3\n#f00,4\n' + "7,5\n" * 2)
    assert stored(store)[1] == ['12"', "12", "# 1", "#f00", "7", "7"]


def test_predict_gives_one_answer_for_each_row(imported, run, tmp_path):
    frame = pd.DataFrame(
        {"400": [1, 9] * 9, "410": [9, 1] * 9, "zip": [1, 2] * 9, "label": [*"ab"] * 9}
    )
    new = write(tmp_path / "new", "400,410,zip\n1,9,1\n,,\n9,1,3\n")
    with_gaps = run(data=imported(frame.to_csv(index=False) + "1,,1,a\n"), learners="linear")
    with pytest.warns(dospa.DospaWarning, match="'zip' has new words"):
        found = dospa.predict(with_gaps.attrs["folder"], new)
    assert len(found) == 3 and found[[0, 2]].tolist() == ["a", "b"]
    without = run(data=imported(frame.to_csv(index=False)), learners="linear").attrs["folder"]
    with pytest.warns(dospa.DospaWarning, match="line 3 is empty, and gets no answer"):
        assert dospa.predict(without, new).tolist() == ["a", "b"]
    assert dospa.predict(without, np.array([[np.nan, 1, 0, 1]])).tolist() == ["b"]


def test_the_numbers_that_pandas_gives_columns_are_no_names(run, tmp_path):
    x, y = NUMBERS[:, 2:], (NUMBERS[:, 2] > 0).astype(int)
    store = dospa.import_data(tmp_path / "store", pd.DataFrame(x), y)
    folder = run(data=store, learners="linear").attrs["folder"]
    for frame in (pd.DataFrame(np.c_[y, x]), pd.DataFrame(x).iloc[:, ::-1]):
        assert dospa.predict(folder, frame).tolist() == dospa.predict(folder, x).tolist()
