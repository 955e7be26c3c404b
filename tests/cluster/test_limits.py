"""Limits on cores, memory and files, of workers and of the driver's own machine."""

import resource
import sys

import pytest
from distributed import Client

import dospa
from dospa.cluster import machine
from tests.cluster.harness import TINY, digests_in, run_command
from tests.support import digests


@pytest.fixture
def cgroup_files(tmp_path, monkeypatch):
    """Writes the tree that dospa reads. The file "own" stands for /proc/self/cgroup."""
    monkeypatch.setattr(machine, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "_CGROUP_ROOT", tmp_path)

    def write(texts):
        for name, text in texts.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    return write


def quota_v1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": str(quota), f"{folder}/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("own", "files", "workers"),
    [
        ("0::/user/login", {"user/cpu.max": "250000 100000", "user/login/cpu.max": "max 1000"}, 3),
        ("0::/user/login", {"cpu.max": "8000 1000", "user/login/cpu.max": "10000 100000"}, 1),
        ("0::/user/login", {"user/cpu.max": "max 100000", "other/cpu.max": "1000 1000"}, 64),
        (
            "5:cpuset:/other\n4:cpu,cpuacct:/user/login\n0::/",
            quota_v1("cpu,cpuacct/user", 400_000) | quota_v1("cpu,cpuacct/user/login", -1),
            4,
        ),
        ("4:cpu:/as/the/host/sees/it", quota_v1("cpu", 200_000), 2),
    ],
)
def test_the_workers_keep_to_the_least_quota(cgroup_files, monkeypatch, own, files, workers):
    cgroup_files({"own": own} | files)
    monkeypatch.setattr(machine, "CPU_COUNT", 64)
    assert dospa.dry_run(data="infimnist")["workers"] == workers


@pytest.mark.parametrize(
    ("cgroups", "file"),
    [
        ("0::/slurm/job/step\n", "slurm/job/memory.max"),
        ("5:cpu,cpuacct:/other\n4:memory:/slurm/job\n", "memory/slurm/memory.limit_in_bytes"),
        ("4:memory:/as/the/host/sees/it\n", "memory/memory.limit_in_bytes"),
    ],
)
def test_a_local_run_keeps_to_its_cgroup(tmp_path, cgroup_files, cgroups, file):
    cgroup_files({"own": cgroups.strip(), file: "200000000", "slurm/job/step/memory.max": "max"})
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
        worker.memory_limit = 450_000_000
        with pytest.warns(dospa.DospaWarning, match="450 MB, and may pause"):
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


def limited(start, limit, folder, *arguments, spec=TINY):
    where = ["--out", folder / "run", "--workers", 2, "--data", "infimnist"]
    return start("prlimit", limit, *run_command(folder, *where, *arguments, spec=spec))


@pytest.mark.parametrize(
    ("limit", "learner", "need"),
    [(300_000_000, "linear", "dospa needs"), (1_500_000_000, "dos-64", "the run needs")],
)
def test_too_little_address_space_is_one_message(start, tmp_path, limit, learner, need):
    spec = {"examples": 2000, "learners": [f"{learner}/order={k}" for k in range(1, 21)]}
    driver = limited(start, f"--as={limit}", tmp_path, spec=spec)
    assert driver.wait() == 1
    (message,) = driver.messages
    assert need in message and f"`ulimit -v` allows {limit / 1e9} GB" in message
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "greed",
    [
        "bytearray(2**31)",
        "import mmap; mmap.mmap(-1, 2**31)",
        "import threading as t; t.stack_size(2**31); t.Thread().start()",
    ],
)
def test_running_out_of_address_space_all_the_same_is_one_message(start, greed):
    script = (
        "import dospa.cli, dospa.cli.commands\n"
        f"dospa.cli.commands.dospa.main = lambda **_: exec({greed!r})\n"
        "dospa.cli.main()"
    )
    command = start("prlimit", "--as=2000000000", sys.executable, "-c", script)
    assert command.wait() == 1
    (message,) = command.messages
    assert message.startswith("Error: out of memory (") and "allows 2.0 GB" in message


@pytest.mark.parametrize(("limit", "blocks"), [("--as=1200000000", 2), ("--fsize=50000000", 4)])
@pytest.mark.slow
def test_a_run_shares_only_what_a_limit_allows(start, run, tmp_path, limit, blocks):
    plan = limited(start, limit, tmp_path, "--dry-run", "--examples=1M").result()
    assert round(plan["shared_memory_bytes"] / 105e6) == blocks and "warning" not in plan
    driver = limited(start, limit, tmp_path)
    assert digests_in(driver.result()) == digests(run(**TINY))
    assert driver.messages == [f"Report: {tmp_path}/run/report.html"]
