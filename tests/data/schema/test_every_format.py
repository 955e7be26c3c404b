"""A random frame gives one schema and the same predictions, however it is saved."""

import csv
import gzip

import arff
import numpy as np
import pandas as pd
import pytest

import dospa
from dospa.data.store.reader import Store
from tests.data.files import write
from tests.support import first_is_quick

N = 150
WORDS = ["café", "cat", "dog", "sat,", "ran;", '"on"', "it's", "a", "mat\n", "tree", "Ωμέγα", "7"]


def random_frame(random):
    def with_gaps(values):
        return pd.Series(values).mask(random.random(N) < random.choice([0, 0.1]))

    days = pd.Timestamp("2021-01-01") + pd.to_timedelta(random.integers(10**8, size=N), "s")
    kinds = {
        "size": lambda: with_gaps(random.normal(0, 10 ** random.uniform(0, 5), N).round(2)),
        "count": lambda: with_gaps(random.poisson(20, N)),
        "town": lambda: with_gaps(random.choice(["Åre", "St Ives, East", "O'Neil", "x;y"], N)),
        "zip": lambda: random.choice(["07307", "10001", "00501"], N),
        "owner": lambda: random.random(N) < 0.5,
        "joined": lambda: with_gaps(days),
        "review": lambda: [" ".join(random.choice(WORDS, 7)).strip() for _ in range(N)],
        "customer": lambda: [f"c{k}" for k in random.permutation(N)],
    }
    frame = pd.DataFrame({name: kinds[name]() for name in random.permutation(list(kinds))[:6]})
    classes = [["no", "yes", "may be"], [3, 10], [False, True]][random.integers(3)]
    frame.insert(random.integers(7), "outcome", random.permutation(np.resize(classes, N)))
    return frame


def as_arff(frame):
    kinds = [(name, "REAL" if frame[name].dtype.kind in "if" else "STRING") for name in frame]
    rows = frame.astype(object).where(frame.notna(), None).values.tolist()
    cells = [[c if isinstance(c, float | None) else str(c) for c in row] for row in rows]
    return arff.dumps({"relation": "r", "attributes": kinds, "data": cells}) + "\n"


def saved_in_every_way(frame, folder):
    texts = {
        "csv": frame.to_csv(index=False),
        "Windows": "\ufeff" + frame.to_csv(index=False, lineterminator="\r\n"),
        "R": frame.to_csv(index=False, na_rep="NA", quoting=csv.QUOTE_NONNUMERIC).replace(
            '"NA"', "NA"
        ),
        "German": frame.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y %T"),
        "tabs": frame.to_csv(index=False, sep="\t", date_format="%m/%d/%Y %T"),
        "bars": frame.to_csv(index=False, sep="|", quoting=csv.QUOTE_ALL),
        "gzip": gzip.compress(frame.to_csv(index=False).encode()),
        "JSON": frame.to_json(orient="records", lines=True, date_format="iso"),
        "ARFF": as_arff(frame),
        "Parquet": frame.to_parquet(),
    }
    frame.to_feather(folder / "Feather")
    frame.to_excel(folder / "Excel.xlsx", index=False)
    files = {name: write(folder / name, text) for name, text in texts.items()}
    return files | {"Feather": folder / "Feather", "Excel": folder / "Excel.xlsx"}


def meaning(info):
    """All but how the file wrote its dates and decimals."""
    schema = info.input_schema.model_dump(
        exclude={"columns": {"__all__": {"day_first"}}, "decimal": True}
    )
    return schema, info.classes, info.identity


@pytest.mark.parametrize("seed", first_is_quick(range(8)))
def test_one_schema_and_the_same_predictions(run, tmp_path, seed):
    frame = random_frame(np.random.default_rng(seed))
    info = Store.open(store := dospa.import_data(tmp_path / "frame", frame, label="outcome")).info
    folder = run(data=store, learners="dos-2", passes=3).attrs["folder"]
    expected = dospa.predict(folder, frame).tolist()
    assert len(set(expected)) > 1
    for name, file in saved_in_every_way(frame, tmp_path).items():
        found = Store.open(dospa.import_data(tmp_path / f"{name}.zarr", file, label="outcome")).info
        assert meaning(found) == meaning(info), name
        assert dospa.predict(folder, file).tolist() == expected, name
