"""What a run asks of its workers, and what it leaves on them."""

import os
import subprocess
import sys
import threading
import warnings

import dask
import psutil
import pytest
from distributed import Client

import dospa
from dospa.data.source import BLOCK
from tests.cluster import saboteurs
from tests.cluster.harness import TINY, wait_until
from tests.support import digests


@pytest.mark.system
def test_ninety_threads_all_get_work_on_a_sweep(run, threads):
    with threads(9, 10) as cluster, Client(cluster, set_as_default=False) as client:
        # No task goes on until ninety are running.
        saboteurs.roll_call = threading.Barrier(90, timeout=120)
        learners = [f"{saboteurs.name(saboteurs.Waiting)}/seed={seed}" for seed in (1, 2)]
        results = run(cluster=client, examples=1000, learners=learners)
    assert len(saboteurs.answered) == 90
    plain = run(examples=1000, learners=["linear/seed=1", "linear/seed=2"])
    assert [*digests(results).values()] == [*digests(plain).values()]


def test_a_wave_of_preemptions_is_not_blamed_on_a_task(run, threads):
    keys = {"examples": 1000, "learners": [saboteurs.name(saboteurs.Linear)]}
    with threads(10, 1) as cluster, Client(cluster, set_as_default=False) as client:
        doomed = list(cluster.workers.values())[:7]

        def preempt(event):
            if event.text == "Training" and doomed:
                cluster.sync(doomed.pop().close)

        results = run(cluster=client, progress=preempt, **keys)
    assert not doomed
    assert digests(results) == digests(run(**keys))


def test_a_task_has_one_blas_thread(run, threads):
    import scipy.linalg  # noqa: F401, or numba may load its BLAS in the middle of the task

    saboteurs.take_notes()
    with threads(1, 2) as cluster, Client(cluster, set_as_default=False) as client:
        run(cluster=client, **TINY | {"learners": [saboteurs.name(saboteurs.Watched)]})
    assert saboteurs.take_notes()[1] == {1}


def test_a_blas_that_is_loaded_during_one_task_is_limited_for_the_next():
    script = """
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info
from dospa.cluster.blas import one_blas_thread
def task():
    with one_blas_thread():
        print({library["num_threads"] for library in threadpool_info()})
with one_blas_thread():
    import scipy.linalg
    ThreadPoolExecutor(1).submit(task).result()"""
    env = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    assert subprocess.check_output([sys.executable, "-c", script], text=True, env=env) == "{1}\n"


@pytest.mark.slow
def test_what_the_cluster_holds_does_not_grow_with_the_run(run, client):
    held, memory = {}, {}

    def count_tasks():
        return client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))

    def watch(event):
        held[event.done // BLOCK] = count_tasks()
        sizes = client.run(lambda: psutil.Process().memory_info().rss)
        memory[event.done // BLOCK] = sum(sizes.values())

    run(progress=watch, checkpoint_seconds=0, **TINY | {"examples": 60 * BLOCK})
    assert max(held[block] for block in range(40, 60)) <= 2 * max(held[b] for b in range(1, 20))
    assert memory[59] < memory[20] + 50e6  # the 39 blocks between hold 400 MB for this pair
    wait_until(lambda: count_tasks() == 0, "the scheduler to forget the run", 20)


def test_large_state_stays_out_of_the_graph(run, tmp_path):
    keys = {"learners": ["dos-64"], "pairs": ["0-1", "2-3", "4-9"], "out": tmp_path / "run"}
    run(examples=BLOCK, **keys)
    size = sum(file.stat().st_size for file in tmp_path.glob("run/checkpoints/*"))
    limit = {"distributed.admin.large-graph-warning-threshold": 50_000}
    with dask.config.set(limit), warnings.catch_warnings():
        warnings.filterwarnings("error", "Sending large graph")
        assert run(examples=BLOCK + 100, **keys).attrs["complete"]
    assert size > 1e6


def test_a_local_cluster_listens_on_loopback_only(tmp_path):
    (tmp_path / "local.toml").write_text(
        'class = "distributed.LocalCluster"\nworkers = 1\n[options]\ndashboard_address = ":0"'
    )
    me = psutil.Process()

    def listening():
        sockets = [c for p in (me, *me.children(True)) for c in p.net_connections("inet")]
        return {socket.laddr for socket in sockets if socket.status == psutil.CONN_LISTEN}

    for cluster in (None, tmp_path / "local.toml"):
        before = listening()
        with dospa.connect(cluster, 1) as client:
            client.wait_for_workers(1)
            opened = listening() - before
        assert len(opened) == (4 if cluster else 3)  # the fourth is the dashboard
        assert {address.ip for address in opened} == {"127.0.0.1"}


def test_local_workers_hold_apples_accelerate_to_one_thread(monkeypatch):
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    with dospa.connect(None, 1) as client:
        assert client.submit(os.getenv, "VECLIB_MAXIMUM_THREADS").result() == "1"
