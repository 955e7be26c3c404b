"""Work goes to the workers that are free and fast."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Client

from dospa.cluster import leases
from dospa.cluster.health import WorkerHealth
from dospa.cluster.leases import Leases
from dospa.progress import ignore
from tests.cluster import saboteurs
from tests.cluster.harness import wait_until
from tests.support import digests

SLEEPY = saboteurs.name(saboteurs.Sleepy)


@pytest.fixture
def three(threads):
    saboteurs.pairs_by_worker.clear()
    with threads(3, 1) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.mark.slow
def test_a_slow_worker_gets_fewer_pairs(three, run):
    learner, keys = f"{SLEEPY}/seconds=0.4/slow=1", {"examples": 800_000, "shared_memory": 0}
    results = run(cluster=three, learners=[learner], **keys)
    notes = saboteurs.pairs_by_worker[0]
    first, last = dict(reversed(notes)), dict(notes)
    assert first == {"0": 15, "1": 15, "2": 15} and last["1"] <= 8
    assert digests(results)[learner] == digests(run(learners=["linear"], **keys))["linear"]


@pytest.mark.system
def test_a_run_makes_room_for_a_second_and_takes_it_back(three, run):
    second_has_ended, notes = threading.Event(), saboteurs.pairs_by_worker

    def until_three_again(event):
        if second_has_ended.is_set() and notes[0][-1][1] == 2:
            raise KeyboardInterrupt

    def first():
        keys = {
            "pairs": "0-1,0-2,0-3,1-2,1-3,2-3",
            "examples": "50M",
            "progress": until_three_again,
        }
        with pytest.raises(KeyboardInterrupt):
            run(cluster=three, learners=[f"{SLEEPY}/seconds=2"], **keys)

    with ThreadPoolExecutor() as background:
        running = background.submit(first)
        wait_until(lambda: notes.get(0), "the first run to train")
        try:
            run(cluster=three, learners=[f"{SLEEPY}/seconds=4/seed=1"], pairs="4-9", examples="1M")
        finally:
            second_has_ended.set()
        running.result()
    (seconds_worker,) = {worker for worker, _ in notes[1]}
    halves = {worker for worker, pairs in notes[0] if pairs == 3}
    assert len(halves) == 2 and seconds_worker not in halves
    assert three.get_metadata("dospa-leases") == {}


def test_runs_that_start_together_separate_and_a_dead_one_is_forgotten(three, monkeypatch):
    monkeypatch.setattr(leases, "POLL_SECONDS", -1)
    monkeypatch.setattr(leases, "_LEASE_SECONDS", 3)
    health = WorkerHealth(three, ignore)
    health.refresh()

    def choose(run, wanted):
        return run.choose(run.fair_share(wanted), {})[0]

    runs = [Leases(health), Leases(health)]
    for run, threads in zip(runs, [choose(run, 1) for run in runs], strict=True):
        run.hold(threads)
    (a,), (b,) = (choose(run, 1) for run in runs)
    assert a != b

    def third_gets_all():
        health.refresh()
        return len(choose(Leases(health), 45)) == 3

    assert not third_gets_all()
    wait_until(third_gets_all, "the leases to end", 20)
