"""Random things happen to one run folder. What had finished stays usable, and the end is right."""

import contextlib
import functools
import random

import numpy as np
import pytest

import dospa
from dospa.models.select import select
from dospa.storage.folder import Folder
from tests.support import PLAIN, digests

ROWS = 300  # a pass; each one ends in a checkpoint
X = np.random.default_rng(0).normal(size=(ROWS, 4)).astype(np.float32)
Y = X[:, :3].argmax(axis=1)
SOUND = ["linear", "dos-2", "dos-02", "dos-2/seed=1", "linear/order=1", "svm/basis=4/eta0=0.01"]
DIVERGING = "svm/basis=4/batch_size=200/eta0=1e9"  # in its second pass, or later
COMPARED = ["seen", "mistakes", "updates", "test_mistakes", "prediction", "model_sha256"]


class Killed(BaseException):
    """Stands for SIGKILL: from now on nothing is written."""


@contextlib.contextmanager
def disturbed(chance, monkeypatch):
    """A progress callback that presses Ctrl-C at a random event, or a kill at a random write."""
    events, writes = iter(range(chance.randint(1, 6))), iter(range(chance.randint(1, 90)))
    real = Folder.write

    def press(event):
        if next(events, None) is None:
            raise KeyboardInterrupt

    def write(folder, name, *arguments, **options):
        if not name.startswith(".claim") and next(writes, None) is None:
            raise Killed
        real(folder, name, *arguments, **options)

    with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt, Killed):
        if chance.random() < 0.5:
            yield press
        else:
            patch.setattr(Folder, "write", write)
            yield lambda event: None


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.slow
def test_any_sequence_of_commands(run, tmp_path, monkeypatch, seed):
    chance, out = random.Random(seed), tmp_path / "run"
    keys = {"data": dospa.import_data(tmp_path / "store", X, Y, X, Y), **PLAIN, "passes": 100}
    keys |= {
        "multiclass": "ovo",
        "checkpoint_seconds": 0,
        "evaluation": {"per_doubling": 1, "shortest": 512},
    }
    learners, length, reached, finished = ["linear"], 250, {}, None

    @functools.cache
    def alone(name, examples):
        """The digest of a fresh, undisturbed run of one learner."""
        return run(**keys | {"learners": name, "examples": examples}).model_sha256.item()

    actions = ["run", "extend", "interrupt", "add", "fail", "drop"] * 2
    chance.shuffle(actions)

    for action in ["run", *actions]:
        asked = list(learners)
        if action in ("add", "interrupt"):
            asked += chance.sample([name for name in SOUND if name not in asked], 1)
        elif action == "drop" and len(asked) > 1:
            asked.remove(chance.choice(asked))
        elif action == "fail":
            asked.append(DIVERGING)
        longer = length + chance.choice([50, 300, 700]) * (
            action in ("extend", "interrupt", "fail")
        )
        request = keys | {"learners": asked, "examples": longer, "out": out}
        if action == "interrupt":
            with disturbed(chance, monkeypatch) as progress:
                run(progress=progress, **request)
        else:
            with contextlib.suppress(dospa.LearnerError):
                run(**request)

        results = dospa.load_results(out)
        assert set(results.attrs["failures"]) <= {DIVERGING}
        if (results.attrs["examples"], list(results.learner.values)) == (longer, asked):
            learners, length = [name for name in asked if name != DIVERGING], longer
            reached |= {name: {length} for name in learners}
        else:
            assert action == "interrupt" and results[COMPARED].equals(finished[COMPARED])
            for name in reached.keys() & set(asked):
                reached[name].add(longer)  # it may have finished before the interrupt
        finished = results
        assert all(digests(results)[name] == alone(name, length) for name in learners)
        for name, lengths in reached.items():  # those that were dropped too
            model, _ = select(out, name, None)
            assert model.name == name
            assert model.position in ({length} if name in learners else lengths)
            assert model.sha256() == alone(name, model.position)

    request = keys | {"learners": learners, "examples": length}
    assert run(out=out, **request)[COMPARED].equals(run(**request)[COMPARED])
    assert dospa.load_results(out).attrs["complete"]
