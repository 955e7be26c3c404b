import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import dospa
from dospa.cli.commands import dospa as commands
from dospa.data.infimnist import mnist
from tests.data.files import blobs, idx, libsvm, write

X, Y = mnist.images("test")[:50], mnist.labels("test")[:50]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, client):
    keys = {"examples": 3000, "learners": "linear,dos-2", "cluster": client, "report": False}
    results = dospa.run(data="infimnist", out=tmp_path_factory.mktemp("predict") / "run", **keys)
    return Path(results.attrs["folder"])


@pytest.mark.parametrize(("learner", "model"), [("linear", "last"), ("dos-2", None)])
def test_predictions_make_the_errors_that_the_run_reports(folder, learner, model):
    names = dospa.predict(folder, mnist.images("test"), learner=learner, model=model)
    reported = dospa.inspect(folder)["learners"][learner]["test_error"][model or "average"]
    assert np.mean(names.astype(int) != mnist.labels("test")) == reported


def test_files_are_read_with_or_without_labels(folder, tmp_path):
    frame = pd.DataFrame(X).add_prefix("p")
    expected = dospa.predict(folder, X, learner="dos-2").tolist()
    for content in [
        idx(X.reshape(-1, 28, 28)),
        libsvm(X, Y),  # narrower than the model
        libsvm(X, [""] * len(X)),
        frame.to_csv(),
        frame.assign(label="?").to_csv(index=False),
        pd.DataFrame(np.column_stack([Y, X])).to_csv(index=False, header=False),
        frame.to_parquet(),
    ]:
        file = write(tmp_path / "file", content)
        assert dospa.predict(folder / "models/dos-2.safetensors", file).tolist() == expected


@pytest.mark.parametrize(
    ("content", "keys", "cause"),
    [
        ("1 0:1\n", {}, "line 1: '0:1' has the index 0.*--zero-based"),
        ("5,6,7\n", {}, "3 features, but 784"),
        ("".join(f"{k},{'0,' * 783}1\n" for k in (50, 60)), {}, "785 features, but 784.*--label"),
        ("1 1:1\n", {"learner": "dos-8"}, "no learner 'dos-8'"),
        ("1 1:1\n", {"model": "best"}, "no model 'best'"),
    ],
    ids=["index 0", "narrow", "label last", "learner", "model"],
)
def test_what_does_not_fit_is_refused(folder, tmp_path, content, keys, cause):
    with pytest.raises(dospa.DospaError, match=cause):
        dospa.predict(folder, write(tmp_path / "file", content), **keys)


def test_the_commands_import_export_and_predict(tmp_path, monkeypatch, run):
    def command(line):
        return CliRunner().invoke(commands, line.split(), catch_exceptions=False).stdout

    monkeypatch.chdir(tmp_path)
    x, y = blobs(["cat", "dog", "eel"])
    pd.DataFrame(x).assign(pet=y).to_csv("pets.csv", sep=";", decimal=",")
    facts = json.loads(command("import --out pets --train pets.csv --label pet --decimal , --json"))
    assert (facts["examples"], facts["test_examples"], facts["features"]) == (72, 18, 12)
    run(data="pets", learners="linear", out="run")
    assert command("predict run pets.csv --decimal ,").splitlines() == y.tolist()
    command("export pets --format svm --group test --out test.svm")
    text = command("export pets --format svm --group test --out -")
    assert text == Path("test.svm").read_text()
    names = [line.split()[0] for line in text.splitlines()]
    assert json.loads(command("predict run test.svm --json")) == {"predictions": names}


def test_a_merged_model_predicts(tmp_path, run, client):
    x, y = blobs(["cat", "dog", "eel"])
    store = dospa.import_data(tmp_path / "pets", x, y)
    runs = [run(data=store, learners="dos-2", seed=seed).attrs["folder"] for seed in (0, 1)]
    dospa.merge(runs, out=tmp_path / "merged.safetensors", cluster=client)
    assert np.mean(dospa.predict(tmp_path / "merged.safetensors", x) == y) > 0.9
