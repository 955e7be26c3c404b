"""Joining a cluster that is already there, and the checks that come before any write."""

import os
import re
import shutil
import socket
import sys
from pathlib import Path

import pytest
from distributed import Client, Security

import dospa
from dospa.cluster.preflight import driver_software
from tests.cluster import saboteurs
from tests.cluster.harness import (
    LONG,
    ON_LOOPBACK,
    TINY,
    digests_in,
    free_port,
    run_command,
    start_scheduler,
    start_worker,
    summary_of,
    undisturbed,
)
from tests.support import DOSPA, ROOT, digests

SHORT_WAIT = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"}


def test_an_address_and_a_scheduler_file_are_joined_and_left_running(run, client, tmp_path):
    client.write_scheduler_file(tmp_path / "scheduler.json")
    expected = digests(run(**TINY))
    for cluster in (client.scheduler.address, tmp_path / "scheduler.json"):
        assert digests(run(cluster=cluster, **TINY)) == expected
    assert len(client.nthreads()) == 2


@pytest.mark.parametrize(
    ("cluster", "message"),
    [
        ("gone.json", "does not exist"),
        ("other.json", "is not a scheduler file"),
        ("gone.toml", "cannot read"),
        ("tcp://me:hunter2@127.0.0.1:1", "must not carry credentials$"),
        ("nonsense://127.0.0.1:1", "cannot connect"),
    ],
)
def test_a_bad_cluster_is_one_message(run, tmp_path, monkeypatch, cluster, message):
    monkeypatch.chdir(tmp_path)
    Path("other.json").write_text("[]")
    with pytest.raises(dospa.DospaError, match=message):
        run(cluster=cluster, out="run", **TINY)
    assert not Path("run").exists()


def test_an_unreachable_scheduler_is_one_message(start, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        arguments = ["--out", tmp_path / "store", "--examples", 10, "--cluster", address]
        command = start(*DOSPA, "generate", *arguments, env=SHORT_WAIT)
        assert command.wait() == 1
    (message,) = command.messages
    assert message.startswith(f"Error: cannot connect to the cluster {address}")
    assert not (tmp_path / "store").exists()


def test_relative_paths_are_the_drivers(run, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dospa.generate("store", 2000, cluster=client)
    expected = digests(run(**TINY))
    assert digests(run(data="store", out="a", **TINY)) == expected
    assert digests(run(data=f"file://{tmp_path}/store", out=f"file://{tmp_path}/b", **TINY)) == (
        expected
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b", "run0", "store"]


def test_a_learner_that_workers_cannot_import_is_named(run, tmp_path, monkeypatch):
    source = "from dospa.learners.pa.linear import Linear\nclass Mine(Linear): pass"
    (tmp_path / "only_here.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(dospa.DospaError, match="cannot import the learner only_here:Mine"):
        run(out=tmp_path / "run", **TINY | {"learners": ["only_here:Mine"]})
    assert not (tmp_path / "run").exists()


def test_a_worker_with_another_version_is_refused_before_any_write(run, client, tmp_path):
    def claim_version(version):
        dospa.__version__ = version

    worker = max(client.nthreads())
    client.run(claim_version, "0.0.1", workers=[worker])
    both = f"{worker} has dospa 0.0.1, but the driver has dospa {dospa.__version__}"
    try:
        with pytest.raises(dospa.DospaError, match=both):
            run(out=tmp_path / "run", **TINY)
        with pytest.raises(dospa.DospaError, match=both):
            dospa.generate(tmp_path / "store", 10, cluster=client)
    finally:
        client.run(claim_version, dospa.__version__)
    assert not list(tmp_path.iterdir())


def test_a_worker_that_makes_other_digits_is_refused(run, client, tmp_path):
    def flip_fields():
        from dospa.data.infimnist.generator import Infimnist, deformations

        fields = deformations(Infimnist())[0]
        fields.flags.writeable = True
        fields *= -1
        fields.flags.writeable = False

    worker = max(client.nthreads())
    client.run(flip_fields, workers=[worker])
    try:
        with pytest.raises(dospa.DospaError, match=f"{worker} cannot take part: it generates"):
            run(**TINY)
    finally:
        client.run(flip_fields, workers=[worker])
    assert not list(tmp_path.iterdir())


@pytest.mark.system
def test_a_worker_with_edited_source_is_refused(start, run, tmp_path):
    shutil.copytree(ROOT / "dospa", tmp_path / "edited/dospa")
    (tmp_path / "edited/dospa/extra.py").write_text("EDITED = True\n")
    _, _, address = start_scheduler(start, tmp_path)
    start_worker(start, address, cwd=tmp_path / "edited")
    with pytest.raises(dospa.DospaError, match=r"has dospa source \w+, but the driver has"):
        run(cluster=address, **TINY)


@pytest.mark.system
def test_a_scheduler_whose_dospa_cannot_load_is_one_message(start, run, tmp_path):
    (tmp_path / "numba.py").write_text("raise OSError('libstdc++.so.6 is missing')")
    _, _, address = start_scheduler(start, tmp_path, cwd=tmp_path)
    with pytest.raises(dospa.DospaError, match=r"scheduler has no working dospa \(libstdc\+\+"):
        run(cluster=address, **TINY)


def test_how_dospa_was_installed_does_not_change_its_fingerprint(start, tmp_path):
    shutil.copytree(ROOT / "dospa", copy := tmp_path / "dospa")
    shutil.copytree(ROOT / "pipelines", copy / "starter_files/pipelines")
    (copy / "api.py").write_bytes((copy / "api.py").read_bytes().replace(b"\n", b"\r\n"))
    (copy / ".ipynb_checkpoints").mkdir()
    (copy / ".ipynb_checkpoints/api-checkpoint.py").write_text("A = 1")
    script = (
        "import json, dospa.cluster.preflight as p; print(json.dumps([p.__file__, p.software()]))"
    )
    file, theirs = start(sys.executable, "-c", script, cwd=tmp_path).result()
    assert Path(file).is_relative_to(copy) and theirs == driver_software()


@pytest.mark.system
@pytest.mark.skipif("DOSPA_OTHER_PYTHON" not in os.environ, reason="needs .ci/install-system")
@pytest.mark.parametrize("role", ["scheduler", "worker"])
def test_another_python_is_one_message_and_lives(start, tmp_path, role):
    other = [os.environ["DOSPA_OTHER_PYTHON"], "-m", "dask", role, *ON_LOOPBACK]
    if role == "scheduler":
        address = f"tcp://127.0.0.1:{(port := free_port())}"
        process = start(*other, "--port", port, cwd=tmp_path)
    else:
        _, _, address = start_scheduler(start, tmp_path)
        process = start(*other, address, "--no-nanny", cwd=tmp_path)
    process.until_it_says("Scheduler at" if role == "scheduler" else "Registered to")
    arguments = ["--out", tmp_path / "run", "--data", "infimnist", "--cluster", address]
    for _ in range(2):
        driver = start(*run_command(tmp_path, *arguments, spec=TINY))
        assert driver.wait() == 1
        (message,) = driver.messages
        assert re.match(rf"Error: the {role} .*has python 3\.14.*`pip install \. dask==", message)
    assert process.group() and "Traceback" not in process.stderr


@pytest.mark.system
def test_a_run_waits_for_workers_and_uses_late_ones(start, run, client, tmp_path):
    _, file, address = start_scheduler(start, tmp_path)
    learner, events = saboteurs.name(saboteurs.Watched), []
    with Client(address, set_as_default=False) as watcher:

        def add_workers(event):
            events.append(event)
            if event.text.startswith("Waiting") or (event.done and len(watcher.nthreads()) == 1):
                count = len(watcher.nthreads())
                start_worker(start, address, cwd=ROOT)
                watcher.wait_for_workers(count + 1, timeout=120)

        keys = LONG | {"learners": [learner], "examples": 4_000_000}
        results = run(cluster=file, progress=add_workers, **keys)
        notes = watcher.run(saboteurs.take_notes).values()
    assert events[0].text == "Waiting for workers to join the cluster"
    assert [bool(starts) for starts, _ in notes] == [True, True]
    assert digests(results) == digests(run(**keys))


@pytest.mark.system
def test_a_dead_scheduler_is_one_message_and_the_run_resumes(start, run, client, tmp_path):
    scheduler, _, address = start_scheduler(start, tmp_path)
    start_worker(start, address)
    out, arguments = tmp_path / "run", ["--data", "infimnist", "--cluster", address]
    env = dict.fromkeys(SHORT_WAIT, "5s")
    driver = start(*run_command(tmp_path, "--out", out, *arguments), env=env)
    driver.until(lambda: summary_of(out)["examples"], "a checkpoint")
    scheduler.kill()
    assert driver.wait() == 1
    (message,) = driver.messages
    assert message.startswith("Error: lost the connection to the scheduler")
    assert digests(run(out=out, **LONG)) == undisturbed(client)


@pytest.mark.system
def test_tls(start, run, tmp_path):
    security, env = Security.temporary(), {"DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": True}
    (tmp_path / "cert.pem").write_text(security.tls_ca_file)
    (tmp_path / "key.pem").write_text(security.tls_client_key)
    prefix = "DASK_DISTRIBUTED__COMM__TLS__"
    env[f"{prefix}CA_FILE"] = tmp_path / "cert.pem"
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        env[f"{prefix}{role}__CERT"] = tmp_path / "cert.pem"
        env[f"{prefix}{role}__KEY"] = tmp_path / "key.pem"
    _, _, address = start_scheduler(start, tmp_path, "--protocol", "tls", env=env)
    assert address.startswith("tls://")
    start_worker(start, address, "--protocol", "tls", env=env)
    arguments = ["--out", tmp_path / "run", "--data", "infimnist", "--cluster", address]
    command = run_command(tmp_path, *arguments, spec=TINY)
    with pytest.raises(dospa.DospaError, match="cannot connect"):
        run(cluster=address, **TINY)
    assert digests_in(start(*command, env=env).result()) == digests(run(**TINY))
