"""cluster/ssh.toml against an sshd on a host of the test's own."""

import subprocess
import sys
from pathlib import Path

import pytest
import tomli_w

from dospa.settings import read_toml
from tests.cluster.harness import TINY, digests_in, needs_root, run_command, wait_until
from tests.support import ROOT, digests
from tests.system.network import ip, needs, network

pytestmark = [pytest.mark.system, needs_root, needs("ip", "/usr/sbin/sshd", "ssh-keygen")]


def test_the_ssh_profile_runs_and_leaves_nothing_behind(start, run, tmp_path):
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
        arguments = ["--out", tmp_path / "run", "--cluster", tmp_path / "ssh.toml"]
        driver = start(*host.enter, *run_command(tmp_path, *arguments, spec=TINY))
        assert digests_in(driver.result()) == digests(run(**TINY))
        alone = [str(server.pid)]
        wait_until(lambda: ip("netns", "pids", host.namespace).split() == alone, "an end", 30)
