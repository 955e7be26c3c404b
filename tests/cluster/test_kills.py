"""Whatever is killed, and whenever, the answer is that of an undisturbed run."""

import os
import random
import signal
import sys
import time

import dask
import pytest

import dospa
from dospa.data.source import BLOCK
from tests.cluster.harness import LONG, digests_in, run_command, summary_of, undisturbed, wait_until
from tests.support import ALTERED, ALTERNATIVES, digests

INTERRUPTED = "Interrupted. The same command goes on from what was saved."


def cases(victims, stages, always=()):
    """Every victim at every stage. All but a few are left to `--system`."""
    return [
        pytest.param(victim, stage, marks=() if (victim, stage) in always else pytest.mark.system)
        for victim in victims
        for stage in stages
    ]


def start_and_reach(start, folder, stage, chance):
    """Start a run, and return at a random moment of the stage."""
    out, blocks = folder / "run", chance.randint(1, 3)
    data = [] if stage == "generation" else ["--data", "infimnist"]
    driver = start(*run_command(folder, "--out", out, "--workers", 2, *data))
    reached = {
        "start": driver.workers,
        "generation": lambda: len(list(out.glob("data.zarr/receipts/train/c/*/0"))) >= blocks,
        "training": lambda: summary_of(out)["examples"] >= blocks * BLOCK,
    }
    driver.until(reached[stage], stage)
    time.sleep(chance.uniform(0, 0.05))
    return driver, out


def resume(run, out, stage):
    assert not summary_of(out)["complete"]
    events = []
    data = None if stage == "generation" else "infimnist"
    results = run(out=out, data=data, progress=events.append, **LONG)
    if stage == "training":
        assert next(event.done for event in events if event.text == "Training") >= BLOCK
    assert not [*out.rglob("*.partial"), *out.glob(".claim-*")]
    return digests(results)


@pytest.mark.parametrize(("count", "stage"), cases([1, 2], ["generation", "training"]))
def test_killed_workers_are_replaced(start, tmp_path, client, count, stage):
    chance = random.Random(f"{count} {stage}")
    driver, out = start_and_reach(start, tmp_path, stage, chance)
    for worker in chance.sample(driver.workers(), count):
        worker.kill()
    assert digests_in(driver.result()) == undisturbed(client)
    assert "Traceback" not in driver.stderr
    assert "Lost a worker" in driver.stderr
    if stage == "generation":
        assert dospa.verify(out / "data.zarr", cluster=client) == []


@pytest.mark.parametrize(
    ("kill", "stage"),
    cases([os.kill, os.killpg], ["generation", "training"], always=[(os.kill, "training")]),
)
def test_a_killed_driver_leaves_no_process_and_resumes(start, tmp_path, client, run, kill, stage):
    driver, out = start_and_reach(start, tmp_path, stage, random.Random(kill.__name__ + stage))
    kill(driver.pid, signal.SIGKILL)
    wait_until(lambda: not driver.group(), "the workers to end")
    assert list(out.glob(".claim-*"))
    if stage == "generation":
        with pytest.raises(dospa.DospaError, match="is unfinished"):
            run(data=out / "data.zarr")
    assert resume(run, out, stage) == undisturbed(client)


@pytest.mark.system
def test_the_alternatives_on_an_altered_stream_outlive_kills(start, tmp_path, run, store):
    spec = LONG | {"learners": ALTERNATIVES, "stream": ALTERED | {"reshuffle": True}}
    spec |= {"data": store, "passes": 12, "examples": 800_000, "keep_models": True}
    out = tmp_path / "run"
    driver = start(*run_command(tmp_path, "--out", out, "--workers", 2, spec=spec))
    driver.until(lambda: summary_of(out)["examples"], "a checkpoint")
    driver.workers()[0].kill()
    driver.until_it_says("Lost a worker")
    reached = summary_of(out)["examples"]
    driver.until(lambda: summary_of(out)["examples"] > reached, "another checkpoint")
    driver.kill()
    assert not summary_of(out)["complete"]
    resumed, straight = run(out=out, **spec), run(**spec)
    assert digests(resumed) == digests(straight) and resumed.hinge_loss.equals(straight.hinge_loss)
    kept = list(out.glob("kept_models/*.safetensors"))
    assert len(kept) == len(ALTERNATIVES) * straight.sizes["test_point"]


SIGNALS = {
    "ctrl-c": (os.killpg, signal.SIGINT),
    "term": (os.kill, signal.SIGTERM),
    "term-to-all": (os.killpg, signal.SIGTERM),
}


@pytest.mark.parametrize(
    ("how", "stage"),
    cases(SIGNALS, ["start", "generation", "training"], always=[("ctrl-c", "training")]),
)
@pytest.mark.slow
def test_an_interrupt_gives_one_message_and_resumes(start, tmp_path, client, run, how, stage):
    driver, out = start_and_reach(start, tmp_path, stage, random.Random(how + stage))
    send, number = SIGNALS[how]
    send(driver.pid, number)
    assert driver.wait() == 130, driver.stderr
    wait_until(lambda: not driver.group(), "the workers to end", 20)
    assert driver.messages == [INTERRUPTED]
    assert not list(out.glob(".claim-*"))
    assert resume(run, out, stage) == undisturbed(client)


def test_dask_never_gives_up_on_a_local_worker():
    impatient = dask.config.set({"distributed.deploy.lost-worker-timeout": "0s"})
    with impatient, dospa.connect(useful_workers=1) as client:
        ((address, pid),) = client.run(os.getpid).items()
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: client.nthreads().keys() - {address}, "a new worker", 60)


def test_an_interrupt_during_a_finaliser_is_not_lost(start):
    program = """
import signal, time
from dospa import cli
from dospa.cli.commands import dospa

class Interrupted:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

@dospa.command()
def wait():
    Interrupted()
    time.sleep(30)

cli.main()
"""
    driver = start(sys.executable, "-c", program, "wait")
    assert driver.wait() == 130 and driver.messages == [INTERRUPTED]
