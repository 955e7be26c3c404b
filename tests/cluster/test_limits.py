"""Limits on memory and open files, of workers and of the driver's own machine."""

import resource

import pytest
from distributed import Client

import dospa
from dospa.cluster import local
from tests.cluster.harness import TINY, run_command


@pytest.mark.parametrize(
    ("cgroups", "file"),
    [
        ("0::/slurm/job/step\n", "slurm/job/memory.max"),
        ("5:cpu,cpuacct:/other\n4:memory:/slurm/job\n", "memory/slurm/memory.limit_in_bytes"),
        ("4:memory:/as/the/host/sees/it\n", "memory/memory.limit_in_bytes"),
    ],
)
def test_a_local_run_keeps_to_its_cgroup(tmp_path, monkeypatch, cgroups, file):
    texts = {"own": cgroups, file: "200000000\n", "slurm/job/step/memory.max": "max\n"}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(local, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(local, "_CGROUP_ROOT", tmp_path)
    with pytest.raises(dospa.DospaError, match=r"may use 0\.2 GB here"):
        dospa.run(out=tmp_path / "run", **TINY)


def test_a_workers_memory_limit_is_compared_with_the_plan(threads, run, tmp_path):
    with threads(1, 1) as cluster, Client(cluster, set_as_default=False) as client:
        (worker,) = cluster.scheduler.workers.values()
        worker.memory_limit = 100_000_000
        refusal = (
            rf"{worker.address} has a memory limit of 100 MB, and this run needs at least 3\d\d"
        )
        with pytest.raises(dospa.DospaError, match=refusal):
            run(cluster=client, **TINY)
        assert not list(tmp_path.iterdir())
        worker.memory_limit = 380_000_000
        with pytest.warns(dospa.DospaWarning, match="380 MB, and may pause"):
            run(cluster=client, **TINY)


@pytest.mark.parametrize(("hard", "status"), [(40, 1), (1024, 0)])
@pytest.mark.slow
def test_few_open_files_are_raised_or_else_one_message(start, tmp_path, hard, status):
    assert resource.getrlimit(resource.RLIMIT_NOFILE)[1] >= hard
    limit = ["sh", "-c", f'ulimit -S -n 30 && ulimit -H -n {hard} && exec "$@"', "sh"]
    arguments = ["--out", tmp_path / "run", "--workers", 2, "--data", "infimnist"]
    driver = start(*limit, *run_command(tmp_path, *arguments, spec=TINY))
    assert driver.wait() == status, driver.stderr
    (message,) = driver.messages
    assert ("ulimit -n" if status else "Report: ") in message
