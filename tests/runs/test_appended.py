"""Runs on a store that grows."""

import contextlib
import signal
import subprocess
import time
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import dospa
from dospa import DospaError, LearnerError
from dospa.data.source import BLOCK
from dospa.runs.engine.driver import Driver
from dospa.runs.session import RunSession
from tests.support import DOSPA, digests, first_is_quick, interrupt_at

STREAM = {"protocol": "prequential"}
ENDS = [0, 300, 301, 700, 1500, 1550, 2400]


def table(rows, seed=0):
    """Classes come in as the rows go on: two at first, and five by the end."""
    random = np.random.RandomState(seed)
    label = random.randint(2 + 4 * np.arange(rows) // rows)
    a, b = random.normal(size=(2, rows)) + 3 * np.array(
        [np.cos(1.25 * label), np.sin(1.25 * label)]
    )
    columns = {"a": a, "b": b, "town": random.choice(["Ayr", "Ely"], rows)}
    return pd.DataFrame(columns | {"label": [f"class {4 - k}" for k in label]})


def texts(rows):
    """Only a word tells the class, and every 400 rows those words are new."""
    frame, random = table(rows), np.random.RandomState(1)
    noise = (" ".join(f"word{k}" for k in random.randint(80, size=3)) for _ in range(rows))
    signs = (f"sign{label[-1]}x{k // 400}" for k, label in enumerate(frame.label))
    return frame[["label"]].assign(text=list(map("{} {}".format, noise, signs)))


def add(store, frame, start, stop, **keys):
    return dospa.import_data(store, frame[start:stop], append=start > 0, label="label", **keys)


def noting(positions, until):
    def progress(event):
        positions.extend([event.done] * (event.text == "Training"))
        interrupt_at(until)(event)

    return progress


CASES = {
    "default": (table, {}),
    "words": (texts, {"learners": "linear,dos-2/variant=pa1"}),
    "joint": (table, {"multiclass": "joint", "learners": "linear,dos-2/variant=softmax"}),
    "ovr": (texts, {"multiclass": "ovr", "learners": "linear,arow,fm-2,perceptron"}),
    "delay": (table, {"delay": 70, "class_weight": {"class 4": 0.5}}),
    "both": (lambda n: texts(n).assign(a=table(n).a), {"multiclass": "joint", "delay": 3}),
    "kernel": (table, {"multiclass": "joint", "learners": "linear,kernel-pa/budget=32"}),
    "regression": (lambda n: table(n).assign(label=table(n).a * table(n).b), {}),
    "users": (
        table,
        {"multiclass": "joint", "learners": "tests.extensions.supervised:JointPerceptron"},
    ),
}


@pytest.mark.parametrize("case", first_is_quick(list(CASES)))
def test_a_run_after_each_append_equals_one_run_over_all(tmp_path, run, case):
    (make, keys), store = CASES[case], tmp_path / "store"
    frame, keys = make(ENDS[-1]), keys | STREAM | {"data": store}
    for start, stop in pairwise(ENDS):
        add(store, frame, start, stop, **STREAM)
        positions = []
        with contextlib.suppress(KeyboardInterrupt):
            run(**keys, out=tmp_path / "each", progress=noting(positions, until=start + 60))
        assert keys.get("delay") or positions[0] == start or start == 700
        if stop != 700:  # this one stays unfinished
            each = run(**keys, out=tmp_path / "each")
    once = run(**keys, out=tmp_path / "once", pairs_per_task=2)
    assert digests(each) == digests(once)
    for name in ("prequential_error", "window_error", "seen"):
        np.testing.assert_array_equal(each[name], once[name])
    assert (each.prequential_size.isel(point=-1) == len(frame) - 1 - keys.get("delay", 0)).all()
    if case != "regression":
        shares = (dospa.predict(r.folder, frame, probabilities=True) for r in (each, once))
        pd.testing.assert_frame_equal(*shares)
        # The latest class and the latest words have been learned.
        latest = frame[-400:][frame.label[-400:] == "class 0"]
        assert np.mean(dospa.predict(each.folder, latest) == "class 0") > 0.5


def test_a_holdout_run_goes_on_with_the_new_rows_once(tmp_path, run, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = table(2400)
    frame = pd.concat([frame[:1000], frame[1000:].sample(frac=1, random_state=0)])
    store = add(tmp_path / "store", frame, 0, 1000)
    first = run(data=store, out=None, learners="linear,dos-2/order=1")
    add(store, frame, 1000, 1900)
    add(store, frame, 1900, 2400)
    assert dospa.regret(first.folder, save=False, workers=1).point[-1] == first.attrs["examples"]
    later = run(data=store, out=None, learners="linear,dos-2/order=1", report=True)
    assert later.folder == first.folder and later.sizes["class"] == 5
    assert later.attrs["spec"] == first.attrs["spec"] | {"examples": 30 * 800 + 1400}
    assert (later.seen[..., -1] - first.seen[..., -1] == 1400).all()
    assert dospa.regret(later.folder, save=False, workers=1).point[-1] == later.attrs["examples"]
    assert set(dospa.load_estimator(later.folder).predict(frame)) == set(frame.label)
    anew = run(data=store, learners="linear")
    assert anew.attrs["pass_length"] == 2200


def test_a_run_ends_on_the_store_that_it_began_with(tmp_path, run):
    frame, keys = table(3 * BLOCK // 2), STREAM | {"learners": "linear"}
    store = add(tmp_path / "store", frame, 0, BLOCK + 500, **STREAM)
    before = run(data=store, **keys)

    def append_meanwhile(event):
        if event.text == "Training" and not event.done:
            add(store, frame, BLOCK + 500, len(frame))

    assert digests(run(data=store, **keys, progress=append_meanwhile)) == digests(before)
    assert digests(run(data=store, **keys, examples=BLOCK + 500)) == digests(before)


def test_a_store_with_other_appends_is_other_data(tmp_path, run):
    frame, keys = table(900), STREAM | {"out": tmp_path / "run"}
    for name, stop in ("one", 600), ("other", 700):
        add(tmp_path / name, frame, 0, 300, **STREAM)
        add(tmp_path / name, frame, 300, stop)
    run(data=tmp_path / "one", **keys)
    with pytest.raises(DospaError, match="the store has had other appends"):
        run(data=tmp_path / "other", **keys)


def test_a_learner_that_cannot_add_a_class_is_named(tmp_path, run):
    frame, name = table(900), "tests.extensions.supervised:FlatPerceptron"
    add(store := tmp_path / "store", frame, 0, 200, **STREAM)
    add(store, frame, 200, 400)
    with pytest.raises(LearnerError, match=f"{name} cannot add the class 'class 2'") as failure:
        run(data=store, learners=["linear", name], multiclass="joint", report=True, **STREAM)
    assert digests(failure.value.results)["linear"]


def test_another_librarys_model_starts_again_with_all_classes(tmp_path, run):
    frame, keys = table(900), {"learners": "linear,sklearn.linear_model:Perceptron"} | STREAM
    for start, stop in (0, 200), (200, 500):
        store = add(tmp_path / "store", frame, start, stop, **STREAM)
        results = run(data=store, out=tmp_path / "run", multiclass="joint", **keys)
    assert (results.prequential_size.isel(point=-1) == 499).all()
    assert digests(results) == digests(run(data=store, multiclass="joint", **keys))


def test_a_restart_at_a_rung_where_a_class_comes_changes_nothing(tmp_path, run, monkeypatch):
    frame = table(900)
    for start, stop in (0, 100), (100, 900):
        store = add(tmp_path / "store", frame, start, stop, **STREAM)
    sweep = [{"kind": "linear/variant=pa1", "c": [0.001, 0.01, 0.1, 1]}]
    keys = {"data": store, "learners": sweep, "halving": 3} | STREAM

    def press_ctrl_c(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Driver, "_is_checkpoint_due", lambda *_: True)
        patch.setattr(RunSession, "_halve", press_ctrl_c)
        run(**keys, out=tmp_path / "again")
    assert digests(run(**keys, out=tmp_path / "again")) == digests(run(**keys))


@pytest.mark.slow
def test_thirty_files_with_real_kills(tmp_path):
    frame, random = texts(90_000).assign(a=table(90_000).a), np.random.RandomState(0)
    store, keys = tmp_path / "store", STREAM | {"learners": "linear,dos-2", "report": False}

    def kill(*arguments, once):
        """Kill the command soon after it has taken its lock."""
        process = subprocess.Popen([*DOSPA, *map(str, arguments)], stderr=subprocess.DEVNULL)
        while process.poll() is None and not any(once.glob(".claim-*")):
            time.sleep(0.01)
        time.sleep(random.uniform(0, 1))
        process.kill()
        return process.wait() == -signal.SIGKILL

    kills, out = 0, tmp_path / "each"
    for k in range(30):
        frame[3000 * k : 3000 * (k + 1)].to_csv(file := tmp_path / f"day{k}.csv", index=False)
        if k % 7 == 3:
            kills += kill("import", "--out", store, "--append", "--train", file, once=store)
        dospa.import_data(store, file, append=k > 0, **STREAM)
        if k % 7 == 5:
            flags = "--protocol=prequential", "--learners=linear,dos-2", "--out", out
            kills += kill("run", "--data", store, *flags, once=out)
        each = dospa.run(data=store, out=out, **keys)
    assert kills >= 4 and dospa.verify(store) == []
    assert each.attrs["examples"] == len(frame)
    assert digests(each) == digests(dospa.run(data=store, out=tmp_path / "once", **keys))
