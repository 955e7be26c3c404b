"""A run on a file or a frame, with no flag but the label."""

import html
import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.inspection import permutation_importance

import dospa
from dospa.cli.commands import dospa as commands
from dospa.data.source import BLOCK
from tests.support import digests, files_of


def people(count, seed):
    """Rich are the middle-aged, and those who work for the state unless their hours are unknown."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"id": [f"p{seed}-{k}" for k in range(count)]})
    frame["age"], frame["savings"] = random.integers(18, 80, count), random.lognormal(9, 2, count)
    frame["work"] = random.choice(["State", "Private", "Self"], count)
    frame["hours"] = np.where(random.random(count) < 0.3, np.nan, random.normal(40, 9, count))
    is_rich = frame.age.between(40, 55) | ((frame.work == "State") & frame.hours.notna())
    return frame.assign(rich=is_rich)


PEOPLE, NEW = people(3000, 0), people(1000, 1)


def best_error(results):
    summary = dospa.summarize(results)
    return summary["learners"][summary["best"]["learner"]]["test_error"][summary["best"]["model"]]


@pytest.fixture(scope="module")
def results(tmp_path_factory, client):
    out = tmp_path_factory.mktemp("people") / "run"
    return dospa.run(
        data=PEOPLE.sort_values("rich"), label="rich", test=NEW, out=out, cluster=client
    )


def test_a_table_is_learned_about_as_well_as_by_boosted_trees(results):
    x, new = (
        rows.drop(columns=["id", "rich"]).astype({"work": "category"}) for rows in (PEOPLE, NEW)
    )
    trees = HistGradientBoostingClassifier().fit(x, PEOPLE.rich)
    assert best_error(results) < 1 - trees.score(new, NEW.rich) + 0.02
    found = dospa.predict(results.attrs["folder"], NEW)
    assert np.mean(found != NEW.rich.astype(str)) == best_error(results)


def test_the_model_is_chosen_on_rows_that_training_never_saw(results):
    summary, spec = dospa.summarize(results), results.attrs["spec"]
    errors = {name: facts["validation_error"] for name, facts in summary["learners"].items()}
    best = errors[summary["best"]["learner"]][summary["best"]["model"]]
    assert best == min(error for by_model in errors.values() for error in by_model.values())
    assert results.seen[0, 0, -1] == (3000 - spec["validation"]) * spec["passes"] == 81_000
    changed = results.assign(test_error=results.test_error * 0 + results["rank"] + 0.5)
    assert dospa.summarize(changed)["best"] == summary["best"]


def test_the_spec_records_every_choice(results, run):
    file = Path(results.attrs["folder"], "spec.toml")
    assert {"features", "learners", "passes", "stream", "validation"} <= {
        *tomllib.loads(file.read_text())
    }
    assert digests(run(spec=file, data=None)) == digests(results)


def test_any_choice_can_be_overridden(run):
    keys = {"features": "standard", "learners": "linear", "passes": 2, "validation": 0}
    spec = run(data=PEOPLE, label="rich", stream={"reshuffle": False}, **keys).attrs["spec"]
    assert (spec["features"]["kind"], spec["learners"], spec["passes"]) == (
        "standard",
        ["linear"],
        2,
    )
    assert "validation" not in spec and not spec["stream"]["reshuffle"]


def test_a_loaded_estimator_takes_the_frame_and_gives_labels_of_their_type(results, tmp_path):
    model = dospa.load_estimator(results.attrs["folder"])
    model.save(tmp_path / "saved")
    x = NEW.drop(columns="rich")
    assert model.predict(x).dtype == bool
    assert 1 - model.score(x, NEW.rich) == pytest.approx(best_error(results))
    for other in (NEW, x.to_numpy(), x.rename(columns=str.upper).iloc[:, ::-1]):
        assert np.array_equal(
            dospa.load_estimator(tmp_path / "saved").predict(other), model.predict(x)
        )
    rises = permutation_importance(model, x, NEW.rich, random_state=0).importances_mean
    ours = results.column_importance.to_series()
    assert ours.to_dict() == pytest.approx(
        dict(zip(x.columns[1:], rises[1:], strict=True)), abs=0.03
    )
    assert model.partial_fit(x, NEW.rich).score(x, NEW.rich) > 0.95


def test_the_report_names_the_columns_that_matter(results):
    folder = Path(results.attrs["folder"])
    table = pd.read_csv(folder / "report_files/column_importance.csv")
    assert table.column.tolist() == ["age", "work", "hours", "savings"]
    page = (folder / "report.html").read_text()
    assert "validation examples, which were held out" in page and "<h1>3 learners on " in page


def test_text_is_learned_and_the_report_names_its_words(run, tmp_path):
    random, filler = np.random.default_rng(0), [f"w{k}" for k in range(200)]
    tone = random.choice(["glad", "sad", "<b>"], 900)
    marks = {"glad": "Wonderful!", "sad": "dreadful", "<b>": "so-so"}
    texts = [" ".join(random.permutation([*random.choice(filler, 8), marks[t]])) for t in tone]
    results = run(data=pd.DataFrame({"review": texts, "tone": tone}), report=True)
    assert best_error(results) < 0.02
    (tmp_path / "new.csv").write_text("review\nso dreadful a day\nwonderful w1 w2\n")
    for new in (tmp_path / "new.csv", pd.Series(["a dreadful day", "WONDERFUL"])):
        assert dospa.predict(results.attrs["folder"], new).tolist()[1:] == ["glad"]
    first = {name: words.split(", ")[0] for name, words in results.words.to_series().items()}
    assert first == {"<b>": "so", "glad": "wonderful", "sad": "dreadful"}
    page = Path(results.attrs["folder"], "report.html").read_text()
    assert "<td>wonderful, " in page and html.escape("<b>") in page and "<td><b>" not in page


@pytest.mark.slow
def test_a_large_sorted_file_gives_the_result_of_a_shuffled_one(run):
    frame = people(6 * BLOCK, 2).drop(columns="id")
    errors = [
        best_error(run(data=rows, label="rich", test=NEW))
        for rows in (frame, frame.sort_values("rich"))
    ]
    assert errors[1] == pytest.approx(errors[0], abs=0.005) and max(errors) < 0.01


def test_a_rare_class_is_flagged_about_as_often_as_it_occurs(run):
    random = np.random.default_rng(0)
    is_fraud = random.random(4000) < 0.015
    x = pd.DataFrame(random.normal(size=(4000, 6)) + 2.5 * is_fraud[:, None]).add_prefix("v")
    folder = run(data=x[:3000], train_labels=is_fraud[:3000]).attrs["folder"]
    assert np.sum(dospa.load_estimator(folder).predict(x[3000:]) != is_fraud[3000:]) <= 3


def test_the_default_folder_follows_the_content(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keys = {"data": "people.csv", "label": "rich", "out": None, "learners": "linear", "passes": 1}
    folders, events = [], []
    for frame in (PEOPLE, PEOPLE, PEOPLE.assign(age=PEOPLE.age + 1)):
        frame.to_csv("people.csv", index=False)
        folders.append(Path(run(progress=events.append, **keys).attrs["folder"]))
    assert folders[0] == folders[1] != folders[2] and folders[0].name.startswith("people-")
    assert sorted(Path("runs").absolute().iterdir()) == sorted(set(folders))
    assert [event.text for event in events].count("This run is already complete") == 1


@pytest.mark.parametrize("out", [None, "deep/run"])
def test_a_refused_run_leaves_nothing(run, tmp_path, monkeypatch, out):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(dospa.DospaError, match=r"--label.*'rich'.*'work'"):
        run(data=PEOPLE, out=out)
    with pytest.raises(dospa.DospaError, match="unknown learner"):
        run(data=PEOPLE, label="rich", out=out, learners="liner")
    with pytest.raises(dospa.DospaError, match="absent does not exist"):
        run(data=PEOPLE, label="rich", out=out, start_from="absent")
    assert dospa.dry_run(data=PEOPLE, label="rich", out=out)["features"] == "hats"
    assert not list(tmp_path.iterdir())


def test_a_refusal_leaves_the_store_of_an_existing_run(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keys = {"data": PEOPLE, "label": "rich", "out": None, "learners": "linear", "passes": 1}
    run(**keys)
    before = files_of(tmp_path)
    with pytest.raises(dospa.DospaError, match="not both"):
        run(workers=1, **keys)
    assert files_of(tmp_path) == before


def test_other_folders_and_slips_are_refused(run, tmp_path):
    (tmp_path / "empty.toml").write_text("# to do\n")
    before = files_of(tmp_path)
    for keys, cause in [
        ({"data": PEOPLE, "label": "rich", "out": tmp_path}, "is not a dospa run"),
        ({"label": "rich"}, "label says how to import a file"),
        ({"spec": tmp_path / "empty.toml"}, "is empty"),
        ({"data": tmp_path / "absent.csv"}, "no such file"),
    ]:
        with pytest.raises(dospa.DospaError, match=cause):
            run(**keys)
    assert files_of(tmp_path) == before


def test_the_command_prints_the_schema_and_a_spec_file_can_say_the_same(
    tmp_path, monkeypatch, client, run
):
    monkeypatch.chdir(tmp_path)
    PEOPLE.to_csv("people.csv", index=False)
    line = f"run --data people.csv --label rich --json --cluster {client.scheduler.address}"
    done = CliRunner().invoke(commands, line.split(), catch_exceptions=False)
    assert "categories  work (3)\nleft out    id (an ID)" in done.stderr
    Path("spec.toml").write_text('data = "people.csv"\nlabel = "rich"')
    expected = {
        name: facts["model_sha256"] for name, facts in json.loads(done.stdout)["learners"].items()
    }
    assert digests(run(spec="spec.toml", data=None)) == expected


def test_a_run_may_lie_in_the_folder_of_its_data(run, tmp_path):
    PEOPLE.to_csv(tmp_path / "people.csv", index=False)
    keys = {"data": tmp_path, "label": "rich", "out": tmp_path / "run", "learners": "linear"}
    assert run(**keys).equals(run(**keys))


def test_an_array_that_could_be_columns_or_features_is_refused(run):
    frame = PEOPLE[["age", "hours"]].assign(id=np.arange(3000))
    folder = run(data=frame, train_labels=PEOPLE.rich, learners="linear").attrs["folder"]
    with pytest.raises(dospa.DospaError, match="columns or its features"):
        dospa.predict(folder, frame.to_numpy())
