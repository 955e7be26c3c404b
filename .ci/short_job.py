"""A short job that touches every dependency, through the command line and the public names only.

It writes to the working folder. `.ci/other-versions` runs it in an empty one.
"""

import json
import os
import pty
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_digits

import dospa

COMMAND = Path(sys.executable).with_name("dospa")
STORE = "digits.zarr"


def command(line: str) -> Any:
    """What a dospa command prints as JSON."""
    print(f"dospa {line}", flush=True)
    return json.loads(subprocess.check_output([COMMAND, *line.split(), "--json"]))


def train(flags: str, bounds: dict[str, float]) -> dict[str, Any]:
    """Run these learners, and hold the test error of each one's best model below its bound."""
    summary = command(f"run --workers 1 --learners {','.join(bounds)} {flags}")
    assert summary["complete"]
    for name, bound in bounds.items():
        error = min(summary["learners"][name]["test_error"].values())
        print(f"{name}: test error {error:.2%}", flush=True)
        assert error < bound, f"{name} should stay below {bound:.2%}"
    return summary


def check_generated_store() -> None:
    Path("recipe.toml").write_text('compression = "lz4"')
    command(f"generate recipe.toml --out {STORE} --examples 140k --workers 1")
    stored = xr.open_zarr(STORE, group="train")
    assert stored.x.shape == (140_000, 784)
    first = stored.isel(example=np.argsort(stored.position.values)[:5])
    assert first.label.values.tolist() == [5, 0, 4, 1, 9]  # as MNIST begins
    assert first.x.values[0].sum() == 27_525


def check_run_and_resume() -> None:
    flags = f"--data {STORE} --pairs 4-9,3-5"
    bounds = {"linear": 0.04, "dos-4": 0.04, "svm": 0.02}  # measured: at most 3.2%, 3.6%, 1.6%
    train(f"{flags} --out resumed --examples 70k", bounds)
    resumed = train(f"{flags} --out resumed --examples 140k", bounds)
    straight = train(f"{flags} --out straight --examples 140k", bounds)
    assert resumed["examples"] == 140_000
    for name in bounds:
        ours, theirs = (run["learners"][name]["model_sha256"] for run in (resumed, straight))
        assert ours and ours == theirs, f"resuming changed {name}"

    page = Path("resumed/report.html").read_text()
    assert all(name in page for name in bounds)
    assert list(Path("resumed/report_files").glob("*.svg"))
    assert tomllib.loads(Path("resumed/spec.toml").read_text())["examples"] == 140_000
    assert dospa.load_results("resumed").learner.values.tolist() == list(bounds)


def check_workers() -> None:
    """Workers give the bits of the caller's own process, however this Python was built."""
    keys = {"data": STORE, "learners": "linear", "pairs": "4-9,3-5"}
    here = dospa.run(out="here", report=False, **keys)
    there = dospa.run(out="there", workers=2, report=False, **keys)
    assert here.model_sha256.item() == there.model_sha256.item()
    assert dospa.dry_run(out="there", workers=2, **keys)["shared_memory_bytes"] > 0


def check_own_data() -> None:
    x, y = load_digits(return_X_y=True)
    table = pd.DataFrame(x).add_prefix("pixel").assign(label=y)
    table.to_csv("own.csv", index=False)
    table.to_parquet("own.parquet")
    for kind in ("csv", "parquet"):
        command(f"import --train own.{kind} --out {kind}.zarr --shuffle")
    from_csv, from_parquet = (xr.open_zarr(f"{k}.zarr", group="train") for k in ("csv", "parquet"))
    xr.testing.assert_equal(from_csv, from_parquet)
    assert from_csv.class_name.values.tolist() == list("0123456789")

    train("--data csv.zarr --features pca --out own", {"linear": 0.1})
    predictions = command("predict own own.parquet")["predictions"]
    assert np.mean(np.array(predictions, int) == y) > 0.9
    assert dospa.predict("own", table).tolist() == predictions


def check_sparse_data_and_words() -> None:
    x, y = load_digits(return_X_y=True)
    wide = sparse.csr_matrix(x) @ sparse.eye(64, 2**20, k=99_999)
    dump_svmlight_file(wide, y, "wide.svm", zero_based=False)
    assert command("import --train wide.svm --out wide.zarr --shuffle")["layout"] == "sparse"
    train("--data wide.zarr --out wide", {"linear": 0.1, "dos-2": 0.1})
    assert np.mean(np.array(command("predict wide wide.svm")["predictions"], int) == y) > 0.9

    table = pd.DataFrame({"size": np.where(y, x[:, 20], np.nan), "word": [f"w{k}" for k in y]})
    table.assign(label=y).to_csv("words.csv", index=False)
    assert command("run --data words.csv --out words --workers 1")["complete"]
    assert np.mean(dospa.predict("words", table[["word", "size"]]).astype(int) == y) > 0.99


def check_formats() -> None:
    """The libraries that read formats give the rows that CSV gave."""
    table = pd.read_csv("words.csv")
    table.to_json("words.jsonl", orient="records", lines=True)
    table.to_feather("words.feather")
    table.to_excel("words.xlsx", index=False)
    header = "@relation r\n@attribute size real\n@attribute word string\n@attribute label real\n"
    rows = table.to_csv(index=False, header=False, na_rep="?")
    Path("words.arff").write_text(f"{header}@data\n{rows}")
    expected = dospa.predict("words", "words.csv").tolist()
    for kind in ("jsonl", "feather", "xlsx", "arff"):
        assert dospa.predict("words", f"words.{kind}").tolist() == expected


def check_progress_bars() -> None:
    """Bars are drawn on a terminal only."""
    screen, terminal = pty.openpty()
    subprocess.run(
        [COMMAND, "import", "--train", "own.csv", "--out", "bars.zarr", "--shuffle"],
        stdout=subprocess.DEVNULL,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
        check=True,
    )
    assert b"\x1b[" in os.read(screen, 4096)


def check_estimators() -> None:
    x, y = load_digits(return_X_y=True)
    for model in (dospa.LinearPAClassifier(), dospa.DoSClassifier(), dospa.KernelSVC()):
        name = type(model).__name__
        score = model.fit(x[::2], y[::2]).score(x[1::2], y[1::2])
        print(f"{name}: test error {1 - score:.2%}", flush=True)
        assert score > 0.85
        model.save(f"{name}.safetensors")
        loaded = dospa.load_estimator(f"{name}.safetensors")
        assert np.array_equal(loaded.decision_function(x), model.decision_function(x))


if __name__ == "__main__":
    for public_name in dospa.__all__:
        getattr(dospa, public_name)
    check_generated_store()
    check_run_and_resume()
    check_workers()
    check_own_data()
    check_sparse_data_and_words()
    check_formats()
    check_progress_bars()
    check_estimators()
    print(f"The short job passed on Python {sys.version.split()[0]}.")
