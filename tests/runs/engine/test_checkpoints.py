"""Who writes a checkpoint, and what makes it count."""

import json
import os
import threading
from unittest.mock import Mock

import pytest
from distributed import Client

import dospa
from dospa.cluster.dask_pool import DaskPool
from dospa.data.source import BLOCK
from dospa.models.select import load_models
from dospa.report.of_run import RunReport
from dospa.runs.engine.placement import Placer
from dospa.runs.output.folder import RunFolder
from dospa.runs.output.pieces import Piece
from dospa.runs.output.results_file import results_so_far
from dospa.runs.session import RunSession
from tests.cluster import saboteurs
from tests.support import digests, files_of, interrupt_at

LEARNER = saboteurs.name(saboteurs.Linear)
KEYS = {
    "examples": 4 * BLOCK + 1,
    "learners": [LEARNER],
    "pairs": "4-9,3-5",
    "checkpoint_seconds": 0,
}


@pytest.fixture
def written_here(monkeypatch):
    """The pieces that the driver writes itself."""
    names, write = [], Piece.written
    monkeypatch.setattr(Piece, "written", lambda *args: names.append(args[-1]) or write(*args))
    return names


def test_workers_write_the_pieces_and_only_the_last_checkpoint_stays(run, tmp_path, written_here):
    run(out=tmp_path / "run", **KEYS)
    (name,) = json.loads((tmp_path / "run/run.json").read_text())["files"]
    stem = name.removesuffix(".safetensors")
    expected = {tmp_path / f"run/{stem}{piece}.safetensors" for piece in ("", ".0", ".1")}
    assert set(tmp_path.glob("run/checkpoints/*")) == expected
    assert f"@{4 * BLOCK}-" in name and not written_here


def test_the_driver_stands_in_where_workers_cannot_write(run, tmp_path, monkeypatch, written_here):
    expected, out = digests(run(**KEYS)), tmp_path / "run"
    run(out=out, **KEYS | {"examples": BLOCK})
    monkeypatch.setattr(DaskPool, "can_write", lambda *_: False)
    events = []
    assert digests(run(out=out, progress=events.append, **KEYS)) == expected
    assert events[0].text == "Resuming from example 65,536" and len(written_here) == 2 * 3


def test_no_file_of_a_checkpoint_or_model_ever_changes(run, tmp_path):
    out, seen = tmp_path / "run", {}

    def watch(event):
        for path in [*out.glob("checkpoints/*.safetensors"), *out.glob("models/*")]:
            try:
                content = path.read_bytes()
            except FileNotFoundError:
                continue
            assert seen.setdefault(path, content) == content

    run(out=out, progress=watch, **KEYS)
    run(out=out, progress=watch, **KEYS | {"examples": 6 * BLOCK})
    assert len(seen) >= 3 * 4
    assert [path.name.count("@") for path in out.glob("models/*")] == [0]
    assert load_models(next(out.glob("models/*")))[0].position == 6 * BLOCK


def test_a_driver_that_has_lost_its_lock_replaces_nothing(run, tmp_path):
    out, after_takeover = tmp_path / "run", {}

    def take_over(event):
        if event.done >= 2 * BLOCK and not after_takeover:
            for claim in out.glob(".claim-*"):
                claim.unlink()
            run(out=out, **KEYS)
            after_takeover.update(files_of(out))

    with pytest.raises(dospa.DospaError, match="has taken over"):
        run(out=out, progress=take_over, **KEYS)
    assert after_takeover.items() <= files_of(out).items()
    longer = KEYS | {"examples": 5 * BLOCK}
    assert digests(run(out=out, **longer)) == digests(run(**longer))
    assert len(list(out.glob("checkpoints/*"))) == 3


def test_a_kill_before_the_models_are_published_is_made_good(run, tmp_path, monkeypatch):
    keys, out = KEYS | {"learners": "linear"}, tmp_path / "run"
    run(out=out, **keys | {"examples": 2000})
    replace = os.replace

    def die_at_the_model(source, target):
        if str(target).endswith("models/linear.safetensors"):
            raise KeyboardInterrupt
        replace(source, target)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(os, "replace", die_at_the_model)
        run(out=out, **keys)
    assert load_models(out)[0].position == keys["examples"]
    run(out=out, **keys)
    assert load_models(out / "models/linear.safetensors")[0].position == keys["examples"]


def test_a_small_job_starts_no_cluster_and_gives_the_same_bits(run, tmp_path, monkeypatch):
    keys = KEYS | {"learners": "linear,dos-2", "pairs": "4-9,3-5,3-8"}
    expected = run(**keys)
    monkeypatch.setattr(Client, "__init__", None)
    keys |= {"cluster": None, "data": None, "out": tmp_path / "here"}
    with pytest.raises(KeyboardInterrupt):
        run(progress=interrupt_at(3 * BLOCK), **keys)
    here = run(**keys)
    assert digests(here) == digests(expected) and here.prediction.equals(expected.prediction)
    assert dospa.evaluate(tmp_path / "here", "infimnist").error.max() < 0.1


def test_training_goes_on_while_the_report_is_drawn(run, monkeypatch):
    has_ended, waited = threading.Event(), []

    def draw(report, results, is_running=False):
        waited.append(has_ended.wait(100))

    def watch(event):
        if event.done == KEYS["examples"]:
            has_ended.set()

    monkeypatch.setattr(RunReport, "_write", draw)
    run(report=True, report_seconds=0, progress=watch, **KEYS)
    assert len(waited) > 1 and all(waited)


def test_a_run_shorter_than_a_block_moves_without_starting_again(run, tmp_path, monkeypatch):
    keys, events = KEYS | {"examples": 20_000}, []
    expected = digests(run(**keys))
    monkeypatch.setattr(Placer, "is_outdated", lambda _: True)
    assert digests(run(out=tmp_path / "run", progress=events.append, **keys)) == expected
    starts = [event.done for event in events if event.text == "Training" and not event.standings]
    assert starts[:2] == [0, 4096] and not list(tmp_path.glob("run/checkpoints/*"))


def test_a_reader_finds_the_checkpoint_that_replaced_the_one_it_knew(run, tmp_path):
    out, seen = tmp_path / "run", []
    for position in (BLOCK, 3 * BLOCK):
        with pytest.raises(KeyboardInterrupt):
            run(out=out, progress=interrupt_at(position + 1), **KEYS | {"examples": "2M"})
        seen.append(RunFolder.open(out))
    assert not (out / seen[0][1].files[0]).exists()
    assert results_so_far(*seen[0]).seen.equals(results_so_far(*seen[1]).seen)


def test_asking_for_less_keeps_the_models_of_an_unfinished_longer_request(run, tmp_path):
    out, shorter = tmp_path / "run", KEYS | {"examples": 2000}
    run(out=out, **shorter)
    with pytest.MonkeyPatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(RunSession, "_publish", Mock(side_effect=KeyboardInterrupt))
        run(out=out, **KEYS)
    (longer,) = out.glob("models/*@*")
    run(out=out, **shorter)
    assert longer.exists()
