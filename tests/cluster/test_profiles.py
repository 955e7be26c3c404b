"""Profiles, and the files in cluster/. tests/system runs those that need a server."""

import inspect
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import dask
import pytest
import yaml
from distributed import LocalCluster, Nanny, Scheduler, Status, Worker
from distributed.cli import dask_scheduler, dask_worker

import dospa
from dospa.cli.commands import dospa as commands
from dospa.cluster.launchers.base import Launch
from dospa.cluster.profile import Profile
from dospa.settings import read_toml
from tests.cluster import saboteurs
from tests.cluster.harness import TINY, run_command, summary_of, wait_until
from tests.support import ROOT, digests

CLUSTER = ROOT / "cluster"
PROJECT = read_toml(ROOT / "pyproject.toml")


def keywords(function):
    parameters = inspect.signature(function).parameters.values()
    return {p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}


def shipped(name):
    profile = Profile.load(CLUSTER / f"{name}.toml")
    pytest.importorskip(profile.manager.split(".")[0])
    return profile


def parse(command, arguments):
    """Have a real command line check its arguments, without running it."""
    return command.make_context("check", list(arguments)).params


@pytest.mark.parametrize("name", sorted(path.stem for path in CLUSTER.glob("*.toml")))
def test_every_option_is_a_keyword_of_the_real_class(name):
    profile = shipped(name)
    manager = profile.find_manager()
    takers = [*getattr(manager, "__mro__", [manager]), getattr(manager, "job_cls", object)]
    takers += getattr(takers[-1], "__mro__", [])
    known = set().union(*(keywords(t.__init__ if isinstance(t, type) else t) for t in takers))
    assert profile.options.keys() <= known
    assert profile.options.get("scheduler_options", {}).keys() <= keywords(Scheduler)
    assert profile.options.get("worker_options", {}).keys() <= keywords(Nanny) | {"n_workers"}
    assert profile.extra in {None, *PROJECT["project"]["optional-dependencies"]}


def test_the_compose_file_has_commands_that_parse_and_publishes_no_port():
    services = yaml.safe_load((CLUSTER / "compose.yaml").read_text())["services"]
    programs = {"scheduler": dask_scheduler.main, "worker": dask_worker.main, **commands.commands}
    for service in services.values():
        _, name, *arguments = service["command"]
        assert parse(programs[name], arguments)
        assert "ports" not in service


@pytest.mark.system
@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose")
def test_compose_accepts_the_compose_file():
    command = ["docker-compose", "-f", CLUSTER / "compose.yaml", "config", "--format", "json"]
    build = json.loads(subprocess.check_output(command))["services"]["scheduler"]["build"]
    assert Path(build["context"], build["dockerfile"]).samefile(CLUSTER / "Dockerfile")


class Recorded(LocalCluster):
    """Workers as threads, in a cluster that the test can look at afterwards."""

    made = []

    def __init__(self, interrupt=False):
        self.made.append(self)
        where = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        quiet = {"silence_logs": 50, "scheduler_kwargs": {"dashboard": False}}
        super().__init__(n_workers=0, threads_per_worker=1, processes=False, **where, **quiet)
        if interrupt:
            signal.raise_signal(signal.SIGINT)


@pytest.fixture
def profile(tmp_path):
    def write(text, manager=f"{__name__}:Recorded"):
        (tmp_path / "profile.toml").write_text(f'class = "{manager}"\n{text}')
        return tmp_path / "profile.toml"

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    Recorded.made.clear()
    yield write
    signal.signal(signal.SIGINT, usual)
    assert all(cluster.status == Status.closed for cluster in Recorded.made)


def test_generate_verify_and_run_take_a_profile(run, profile, tmp_path):
    cluster = profile("workers = 2")
    store = dospa.generate(tmp_path / "store", 2000, cluster=cluster)
    assert dospa.verify(store, cluster=cluster) == []
    assert digests(run(data=store, cluster=cluster, **TINY)) == digests(run(**TINY))
    assert len(Recorded.made) == 3


def test_a_profile_is_shut_down_after_an_error(run, profile):
    keys = TINY | {"examples": 200_000, "learners": [saboteurs.name(saboteurs.Failing)]}
    with pytest.raises(dospa.DospaError, match="no such luck"):
        run(cluster=profile("workers = 1"), **keys)
    assert Recorded.made[0].status == Status.closed


def test_a_profile_is_shut_down_after_an_interrupt_while_it_starts(run, profile):
    with pytest.raises(KeyboardInterrupt):
        run(cluster=profile("workers = 1\noptions = { interrupt = true }"), **TINY)
    assert Recorded.made[0].status == Status.closed


def test_a_failed_shutdown_is_reported(profile, monkeypatch):
    def refuse(cluster, *_):
        cluster.close()
        raise RuntimeError("the token has expired")

    monkeypatch.setattr(Recorded, "__exit__", refuse)
    failure = pytest.raises(dospa.DospaError, match=r"cannot shut down .* the token has expired")
    with failure, dospa.connect(profile("")):
        pass


def test_an_adaptive_profile_has_the_useful_workers_and_replaces_one_that_ends(profile):
    patience = dask.config.set({"distributed.deploy.lost-worker-timeout": "10ms"})
    with patience, dospa.connect(profile("[adapt]\nmaximum = 9"), useful_workers=2) as client:
        (cluster,), first = Recorded.made, set(client.nthreads())
        assert len(first) == 2
        cluster.sync(cluster.workers[0].close)
        wait_until(lambda: set(client.nthreads()) - first, "a new worker", 30)
        assert len(client.nthreads()) == 2


@pytest.mark.parametrize(
    ("manager", "text", "message"),
    [
        ("absent.Cluster", 'extra = "slurm"', r"install dospa with the extra \[slurm\]"),
        ("distributed.SSHCluster", "", "cannot start distributed.SSHCluster"),
        ("distributed.LocalCluster", "worker = 1", "did you mean 'workers'"),
        ("distributed.LocalCluster", "workers = 1\n[adapt]\nmaximum = 2", "not both"),
    ],
)
def test_a_bad_profile_is_one_message(run, profile, manager, text, message):
    with pytest.raises(dospa.DospaError, match=message):
        run(cluster=profile(text, manager), **TINY)


def test_a_job_that_the_queue_refuses_is_an_error_and_not_a_wait(
    run, profile, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    jobs = pytest.importorskip("dask_jobqueue.slurm")
    monkeypatch.setattr(jobs.SLURMJob, "submit_command", "false")
    text = (CLUSTER / "slurm.toml").read_text().partition("\nextra")[2]
    text = "extra" + text.replace("log_directory", "# ") + 'interface = "lo"\n'
    refusing = profile(text, "dask_jobqueue.SLURMCluster")
    with pytest.raises(dospa.DospaError, match=r"cannot start dask_jobqueue.SLURMCluster: Command"):
        run(cluster=refusing, **TINY)
    assert not list(tmp_path.rglob("*key*"))


def test_a_run_starts_with_the_jobs_that_the_queue_accepts(run, profile, monkeypatch):
    start = Worker.start_unsafe

    async def only_the_first(worker):
        if worker.name != 0:
            raise RuntimeError("QOSMaxSubmitJobPerUserLimit")
        return await start(worker)

    monkeypatch.setattr(Worker, "start_unsafe", only_the_first)
    events = []
    results = run(cluster=profile("workers = 3"), progress=events.append, **TINY)
    assert digests(results) == digests(run(**TINY))
    assert events[0].text.startswith("1 of 3 workers have joined so far. The others: ")


def test_a_cluster_is_not_idle_while_its_driver_lives(profile):
    with dospa.connect(profile("workers = 1")):
        scheduler = Recorded.made[0].scheduler
        wait_until(lambda: scheduler.tasks, "the driver's task")
        assert [scheduler.check_idle() for _ in range(3)] == [None] * 3


def test_paid_machines_do_not_wait_for_ever_for_a_worker():
    launch = Launch(None, 3, lambda: "no quota", patience_seconds=0.5)
    assert launch.shortfall(0) == "0 of 3 workers have joined so far. The others: no quota"
    with pytest.raises(dospa.DospaError, match=r"no usable worker .*: no quota"):
        wait_until(lambda: launch.shortfall(0), "the end of its patience", 20)


@pytest.mark.system
def test_ctrl_c_shuts_down_a_profile(start, profile, tmp_path):
    cluster = profile("workers = 2", "distributed.LocalCluster")
    arguments = ["--data", "infimnist", "--examples", "1G", "--cluster", cluster]
    driver = start(*run_command(tmp_path, "--out", tmp_path / "run", *arguments))
    driver.until(lambda: summary_of(tmp_path / "run")["examples"], "a checkpoint")
    os.killpg(driver.pid, signal.SIGINT)
    assert driver.wait() == 130
    assert len(driver.messages) == 1, driver.stderr
    wait_until(lambda: not driver.group(), "the workers to end", 20)


@pytest.mark.system
def test_the_launcher_runs_specs_on_the_local_profile(start, tmp_path):
    for name in ("linear", "dos-2"):
        spec = f'learners = ["{name}"]\npairs = ["4-9"]\ndata = "infimnist"\nout = "{name}"'
        (tmp_path / f"{name}.toml").write_text(spec)
    arguments = [CLUSTER / "local.toml", "linear.toml", "dos-2.toml", "--examples", "2k"]
    launcher = start(sys.executable, CLUSTER / "launch.py", *arguments, cwd=tmp_path)
    assert launcher.wait() == 0, launcher.stderr
    assert "dos-2" in Path(launcher.stdout.strip()).read_text()
    assert summary_of(tmp_path / "linear")["examples"] == 2000


def test_a_local_profile_replaces_a_worker_that_has_retired(profile):
    patience = dask.config.set({"distributed.deploy.lost-worker-timeout": "10ms"})
    local = profile("[adapt]\nmaximum = 1", "distributed.LocalCluster")
    with patience, dospa.connect(local) as client:
        client.wait_for_workers(1)
        first = set(client.nthreads())
        client.retire_workers(list(first))
        wait_until(lambda: set(client.nthreads()) - first, "a new worker", 60)
