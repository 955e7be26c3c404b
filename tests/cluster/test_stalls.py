"""A worker that is paused, frozen or retiring is named, and the run finishes on the others."""

import os
import signal
import time
from itertools import pairwise
from types import SimpleNamespace

import distributed
import numpy as np
import psutil
import pytest
from distributed import Client

from dospa.cluster import health
from tests.cluster import saboteurs
from tests.cluster.harness import start_scheduler, start_worker
from tests.support import ROOT, digests

LEARNER = f"{saboteurs.name(saboteurs.Sleepy)}/seconds=6"
KEYS = {"examples": 1_000_001, "pairs": ["4-9", "3-5", "3-8"], "checkpoint_seconds": 0}
LIMIT = 1_500_000_000


def fill_memory(dask_worker):
    dask_worker.ballast = np.ones(int(0.9 * LIMIT) - psutil.Process().memory_info().rss, np.uint8)


def pause(client, worker):
    client.run(fill_memory, workers=[worker])


def freeze(client, worker):
    os.kill(client.run(os.getpid, workers=[worker])[worker], signal.SIGSTOP)


def retire(client, worker):
    client.retire_workers([worker])


@pytest.fixture
def three_workers(start, tmp_path):
    def connect(*arguments):
        _, _, address = start_scheduler(start, tmp_path)
        for _ in range(3):
            start_worker(start, address, *arguments, cwd=ROOT)
        client = Client(address, set_as_default=False)
        client.wait_for_workers(3, timeout=120)
        return client

    return connect


def assert_little_was_lost(events):
    """With a checkpoint after every segment, a run never goes back by more than one."""
    positions = [event.done for event in events if event.text == "Training"]
    reached = sorted(set(positions))
    assert all(reached.index(new) >= reached.index(old) - 1 for old, new in pairwise(positions))


@pytest.mark.system
@pytest.mark.parametrize(
    ("disturb", "words"),
    [(pause, ["is paused"]), (freeze, ["stopped answering"]), (retire, ["is retiring", "Lost a"])],
)
def test_the_run_names_the_worker_and_goes_on(three_workers, run, disturb, words):
    events, times = [], {}
    with three_workers("--memory-limit", LIMIT) as client:
        victim = min(client.nthreads())

        def watch(event):
            events.append(event)
            if event.done > 150_000 and not times:
                times["disturbed"] = time.monotonic()
                disturb(client, victim)
            if victim in event.text and any(word in event.text for word in words):
                times.setdefault("named", time.monotonic())

        results = run(cluster=client, learners=[LEARNER], progress=watch, **KEYS)
    assert times["named"] - times["disturbed"] < 15
    assert_little_was_lost(events)
    assert digests(results)[LEARNER] == digests(run(learners=["linear"], **KEYS))["linear"]


@pytest.mark.system
def test_workers_that_restart_at_the_end_of_their_lifetime(three_workers, run):
    events, keys = [], KEYS | {"examples": 2_500_000}
    lifetime = ["--nanny", "--lifetime", "15s", "--lifetime-stagger", "3s", "--lifetime-restart"]
    with three_workers(*lifetime) as client:
        first = set(client.nthreads())
        results = run(cluster=client, learners=[LEARNER], progress=events.append, **keys)
        assert not first & set(client.nthreads())
    assert any(event.text.endswith("going on from the last checkpoint") for event in events)
    assert_little_was_lost(events)
    assert digests(results)[LEARNER] == digests(run(learners=["linear"], **keys))["linear"]


@pytest.mark.system
def test_a_worker_that_is_frozen_as_the_work_moves_does_not_hang_the_run(three_workers, run):
    with three_workers() as client:
        pids = list(client.run(os.getpid).values())

        def watch(event):
            if (event.done > 150_000 and len(pids) == 3) or ("Moving" in event.text and pids[1:]):
                os.kill(pids.pop(), signal.SIGSTOP)

        keys = KEYS | {"examples": 600_001}
        results = run(cluster=client, learners=[LEARNER], progress=watch, **keys)
    assert len(pids) == 1
    assert digests(results)[LEARNER] == digests(run(learners=["linear"], **keys))["linear"]


def test_a_worker_with_someone_elses_long_task_is_left_to_it(threads, run, monkeypatch):
    monkeypatch.setattr(health, "_BUSY_SECONDS", 1)
    events, keys = [], KEYS | {"examples": 2000, "learners": ["linear"]}
    with threads(2, 1) as cluster, Client(cluster, set_as_default=False) as client:
        end, busy = distributed.Event(client=client), min(client.nthreads())
        theirs = client.submit(end.wait, workers=[busy])
        results = run(cluster=client, progress=events.append, **keys)
        assert not theirs.done()
        end.set()
    assert any(event.text.startswith(f"The worker {busy} is busy") for event in events)
    assert digests(results) == digests(run(**keys))


def test_a_silence_that_ended_is_waited_out_next_time(monkeypatch):
    """As that of a task that holds the GIL for 20 seconds."""
    clock, events = SimpleNamespace(now=0.0), []
    monkeypatch.setattr(health, "time", SimpleNamespace(monotonic=lambda: clock.now))
    report = {"name": 0, "status": "running", "nthreads": 1, "memory_limit": 0}
    watch = health.WorkerHealth(None, events.append)
    watch.ask = lambda _: {"workers": {"tcp://a": report | {"last_seen": clock.now // 20}}}
    for clock.now in range(20, 100):
        watch.refresh()
    assert [event.text for event in events] == ["The worker tcp://a has stopped answering"]
