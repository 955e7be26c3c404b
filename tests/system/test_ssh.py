"""cluster/ssh.toml against an sshd on a host of the test's own."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import tomli_w
from dask.config import deserialize

from dospa.settings import read_toml
from tests.cluster.harness import TINY, digests_in, needs_root, run_command, wait_until
from tests.cluster.stranger import HOLD, pythons_on, ways_in_on
from tests.support import ROOT, digests
from tests.system.network import ip, needs, network

pytestmark = [pytest.mark.system, needs_root, needs("ip", "/usr/sbin/sshd", "ssh-keygen")]


@pytest.fixture
def host(start, tmp_path):
    """A host with an sshd, for which ssh.toml in the test's folder is the profile."""
    pytest.importorskip("asyncssh")
    key = tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (tmp_path / "known").write_text(f"127.0.0.1 {key.with_suffix('.pub').read_text()}")
    Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)

    profile = read_toml(ROOT / "cluster/ssh.toml")
    options = profile["options"]
    options |= {"hosts": ["127.0.0.1"] * 2, "remote_python": sys.executable}
    options["connect_options"] = {"client_keys": [str(key)], "known_hosts": f"{tmp_path}/known"}
    options["connect_options"] |= {"agent_path": "", "config": []}
    options["scheduler_options"] |= {"host": "127.0.0.1"}
    options["worker_options"] |= {"host": "127.0.0.1", "n_workers": 2}
    (tmp_path / "ssh.toml").write_text(tomli_w.dumps(profile))

    settings = f"ListenAddress=127.0.0.1 AuthorizedKeysFile={key}.pub StrictModes=no PidFile=none"
    flags = ["-D", "-e", "-f", "/dev/null", "-h", key, *(f"-o{s}" for s in settings.split())]
    with network(1) as (host,):
        server = start(*host.enter, "/usr/sbin/sshd", *flags, "-oPasswordAuthentication=no")
        server.until_it_says("Server listening")
        yield host
        alone = [str(server.pid)]
        wait_until(lambda: ip("netns", "pids", host.namespace).split() == alone, "an end", 30)


def test_the_ssh_profile_runs_and_leaves_nothing_behind(host, start, run, tmp_path):
    arguments = ["--out", tmp_path / "run", "--cluster", tmp_path / "ssh.toml"]
    driver = start(*host.enter, *run_command(tmp_path, *arguments, spec=TINY))
    assert digests_in(driver.result()) == digests(run(**TINY))


def test_the_cluster_admits_no_stranger_and_shows_no_key(host, start, tmp_path):
    profile = read_toml(tmp_path / "ssh.toml")  # an address alone would ask for a dashboard
    profile["options"]["scheduler_options"] |= {"dashboard": False, "dashboard_address": ":0"}
    (tmp_path / "ssh.toml").write_text(tomli_w.dumps(profile))
    driver = start(*host.enter, sys.executable, "-c", HOLD, tmp_path / "ssh.toml", 2)
    secret = driver.until(lambda: driver.stdout, "two workers").splitlines()[1]
    assert ways_in_on(host, start) == [[]] * 5  # the scheduler, and each worker and its nanny
    for process in pythons_on(host):
        inherited = process.environ().get("DASK_INTERNAL_INHERIT_CONFIG")
        assert secret not in str([process.cmdline(), inherited and deserialize(inherited)])
    os.kill(driver.pid, signal.SIGINT)
    assert driver.wait() == 0


def test_a_host_without_dospa_is_one_message(host, start, tmp_path):
    profile = read_toml(tmp_path / "ssh.toml")
    profile["options"]["remote_python"] += " -S"
    (tmp_path / "ssh.toml").write_text(tomli_w.dumps(profile))
    arguments = ["--out", tmp_path / "run", "--cluster", tmp_path / "ssh.toml"]
    driver = start(*host.enter, *run_command(tmp_path, *arguments, spec=TINY))
    assert driver.wait() == 1
    (message,) = driver.messages
    assert "on 127.0.0.1: ModuleNotFoundError" in message and "remote_python" in message
