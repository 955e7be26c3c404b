"""A result belongs to its data, its settings and its code."""

import json
import shutil
import subprocess
import sys
import uuid

import numpy as np
import pytest

import dospa
from dospa.cluster import connect
from tests.support import ROOT, digests, dospa_command, files_of, interrupt_at

EXTENSIONS = ROOT / "tests/extensions"
SOURCE = "tests.extensions.clouds:Clouds"
PERCEPTRON = (EXTENSIONS / "perceptron.py").read_text()
WRONG_SIGN = PERCEPTRON.replace("w += y * z", "w -= y * z")


def error_of(results, learner=0):
    return float(results.test_error.sel(model="last")[learner, -1])


def add_to_path(folder):
    sys.path.insert(0, folder)


@pytest.fixture
def module(tmp_path, monkeypatch, client):
    """The file of a module with a new name, which the driver and the live workers can import."""
    monkeypatch.syspath_prepend(tmp_path)
    client.run(add_to_path, str(tmp_path))
    return tmp_path / f"mine_{uuid.uuid4().hex}.py"


def test_an_edited_learner_is_trained_again_on_live_workers(run, module, tmp_path):
    keys = {"data": SOURCE, "examples": 2000, "out": tmp_path / "run"}
    keys["learners"] = [f"{module.stem}:NoisyPerceptron", "linear"]
    module.write_text(WRONG_SIGN)
    wrong = run(**keys)
    module.write_text(PERCEPTRON)
    mended = run(**keys)
    assert error_of(wrong) > 0.5 and error_of(mended) < 0.1
    known = run(data=SOURCE, examples=2000, learners="tests.extensions.perceptron:NoisyPerceptron")
    assert mended.model_sha256[0].item() == known.model_sha256[0].item()
    assert mended.train_seconds[1].equals(wrong.train_seconds[1])  # linear was not trained again
    assert digests(dospa.load_results(tmp_path / "run")) == digests(mended)

    module.write_text(f"# A remark changes nothing.\n{PERCEPTRON}")
    events = []
    run(progress=events.append, **keys)
    assert [event.text for event in events] == ["This run is already complete"]


def test_the_modules_that_a_learner_imports_count_too(run, module, tmp_path):
    helper = module.with_stem(f"{module.stem}_sign")
    text = PERCEPTRON.replace("w += y", "w += SIGN * y")
    module.write_text(f"from {helper.stem} import SIGN\n{text}")
    keys = {"data": SOURCE, "examples": 2000, "learners": f"{module.stem}:NoisyPerceptron"}
    errors = []
    for sign in ("-1", "+1"):
        helper.write_text(f"SIGN = {sign}")
        errors.append(error_of(run(out=tmp_path / "run", **keys)))
    assert errors[0] > 0.5 and errors[1] < 0.1


def test_an_edit_does_not_resume_the_checkpoint_of_the_old_code(run, module, tmp_path):
    keys = {"data": SOURCE, "examples": 70_000, "pairs": "red-green", "checkpoint_seconds": 0}
    keys["learners"] = f"{module.stem}:NoisyPerceptron"
    module.write_text(WRONG_SIGN)
    with pytest.raises(KeyboardInterrupt):
        run(out=tmp_path / "run", progress=interrupt_at(16_384), **keys)
    module.write_text(PERCEPTRON)
    assert digests(run(out=tmp_path / "run", **keys)) == digests(run(**keys))


def test_an_edited_source_is_learned_again(run, module, tmp_path, client):
    clouds, out = (EXTENSIONS / "clouds.py").read_text(), tmp_path / "run"
    keys = {"data": f"{module.stem}:Clouds", "examples": 2000, "learners": "linear"}
    module.write_text(clouds.replace("np.eye(3)[label]", "0 * np.eye(3)[label]"))
    assert error_of(run(out=out, **keys)) > 0.5
    module.write_text(clouds)
    with pytest.raises(dospa.DospaError, match="has changed since the run"):
        dospa.regret(out, cluster=client)
    assert digests(run(out=out, **keys)) == digests(run(**keys | {"data": SOURCE}))


def test_workers_with_another_copy_stop_the_job(run, module, tmp_path, client):
    module.write_text(PERCEPTRON)
    (theirs := tmp_path / "theirs").mkdir()
    (theirs / module.name).write_text(WRONG_SIGN)
    client.run(add_to_path, str(theirs))
    with pytest.raises(dospa.DospaError, match=r"theirs.*differs from the driver's copy"):
        run(data=SOURCE, examples=2000, learners=f"{module.stem}:NoisyPerceptron")


NOTEBOOK = """
import dospa
from distributed import Client
keys = {{"data": "{source}", "examples": 2000, "out": "run", "report": False}}
with Client("{address}") as client:
    for cell in {cells!r}:
        exec(cell)
        results = dospa.run(learners="__main__:NoisyPerceptron", cluster=client, **keys)
        print(results.test_error.values[0, 0, -1], results.attrs["seconds"])
"""


def test_a_class_that_a_notebook_defines_again_is_trained_again(tmp_path, client, monkeypatch):
    cells, address = [WRONG_SIGN, PERCEPTRON, PERCEPTRON], client.scheduler.address
    code = NOTEBOOK.format(source=SOURCE, address=address, cells=cells)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    wrong, mended, repeated = np.loadtxt(done.stdout.splitlines())
    assert wrong[0] > 0.5 and mended[0] < 0.1 and np.array_equal(mended, repeated)


@pytest.mark.slow
def test_the_command_trains_an_edited_learner_again(tmp_path, monkeypatch):
    shutil.copy(EXTENSIONS / "clouds.py", tmp_path)
    arguments = "--data clouds:Clouds --examples 2000 --learners mine:NoisyPerceptron --out run"
    errors = []
    for text in (WRONG_SIGN, PERCEPTRON):
        (tmp_path / "mine.py").write_text(text)
        done = dospa_command("run", *arguments.split(), cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        errors.append(error_of(dospa.load_results(tmp_path / "run")))
    assert errors[0] > 0.5 and errors[1] < 0.1


@pytest.mark.slow
def test_an_edit_as_local_workers_start_stops_the_job(module, tmp_path, monkeypatch):
    module.write_text(PERCEPTRON)
    open_client = connect.open_client

    def edit_and_connect(*arguments):
        module.write_text(WRONG_SIGN)
        return open_client(*arguments)

    monkeypatch.setattr(connect, "open_client", edit_and_connect)
    keys = {"data": SOURCE, "examples": 2000, "learners": f"{module.stem}:NoisyPerceptron"}
    with pytest.raises(dospa.DospaError, match="differs from the driver's copy"):
        dospa.run(out=tmp_path / "run", workers=1, **keys)


KEYS = {"data": SOURCE, "examples": 66_000, "learners": "linear", "pairs": "red-green"}


@pytest.mark.parametrize(
    ("other", "what"),
    [
        ({"data": f"{SOURCE}/spread=2"}, "data"),
        ({"pairs": "red-blue"}, "pairs"),
        ({"seed": 1}, "seed"),
        ({"stream": {"label_noise": 0.4}}, "stream"),
        ({"features": "standard"}, "features"),
    ],
)
def test_the_files_of_another_run_are_refused(run, tmp_path, other, what):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    run(out=ours, **KEYS)
    run(out=theirs, **KEYS | other)
    (checkpoint,), (foreign,) = (
        json.loads((f / "run.json").read_text())["files"] for f in (ours, theirs)
    )
    model = "models/linear.safetensors"
    shutil.copy(theirs / foreign, ours / checkpoint)
    before = files_of(ours)
    with pytest.raises(dospa.DospaError, match=f"{checkpoint} is from another run.* {what}"):
        run(out=ours, **KEYS | {"examples": 67_000})
    assert files_of(ours) == before
    shutil.copy(theirs / model, ours / model)
    with pytest.raises(dospa.DospaError, match=f"{model} is from another run.* {what}"):
        dospa.predict(ours, np.eye(3))


def test_the_results_of_another_run_are_not_shown(run, tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    keys = KEYS | {"examples": 2000}
    expected = digests(run(out=ours, **keys))
    run(out=theirs, **keys | {"data": f"{SOURCE}/spread=2"})
    shutil.copytree(theirs / "results.zarr", ours / "results.zarr", dirs_exist_ok=True)
    shutil.copy(theirs / "summary.json", ours)
    assert digests(dospa.load_results(ours)) == expected
    assert dospa.list_runs(ours).model_sha256.tolist() == [expected["linear"]]
