"""cluster/Dockerfile, built by buildah with no network, and commands inside the result."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.system.network import network

NAME = "dospa:0.1.0"
BASE = os.environ.get("DOSPA_BASE_IMAGE")
needs_image = pytest.mark.skipif(
    not (BASE and shutil.which("buildah") and shutil.which("uv")),
    reason="needs buildah, uv and the base image of .ci/install-system",
)
_ENTER = """
root=$0 hosts=$1; shift
mount -t proc none "$root/proc" && mount -t sysfs -o ro none "$root/sys" &&
mount --rbind /dev "$root/dev" && mount --bind "$hosts" "$root/etc/hosts" && exec "$@"
"""


@dataclass(frozen=True)
class Image:
    root: str
    env: list
    user: str
    folder: str

    def command(self, host, *arguments, env=(), hosts=None):
        """Runs on that host as a container would: with the image's files, user and variables."""
        # A machine that picks the BLAS kernels by hand must pick the same ones inside.
        blas = [f"{key}={value}" for key, value in os.environ.items() if key.startswith("OPENBLAS")]
        variables = [*self.env, *blas, f"HOME=/home/{self.user}", *env]
        inside = ["/usr/bin/env", "-i", "-C", self.folder, *variables, *arguments]
        chroot = ["chroot", f"--userspec={self.user}:{self.user}", self.root]
        mounts = ["unshare", "--mount", "sh", "-c", _ENTER, self.root]
        return [*host.enter, *mounts, str(hosts or f"{self.root}/etc/hosts"), *chroot, *inside]


def build(folder):
    """The locked wheels come from this machine's uv cache."""
    cache = subprocess.check_output(["uv", "cache", "dir", "--color=never"], text=True).strip()
    (policy := folder / "policy.json").write_text(
        '{"default": [{"type": "insecureAcceptAnything"}]}'
    )
    storage = ["--storage-driver=vfs", f"--root={folder}/storage", f"--runroot={folder}/run"]
    with network(1) as (host,):

        def buildah(verb, *arguments):
            trust = [f"--signature-policy={policy}"] * (verb in ("from", "commit", "build"))
            command = [*host.enter, "buildah", *storage, verb, *trust, *map(str, arguments)]
            done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout.strip()

        base = buildah("from", "scratch")
        buildah("copy", base, BASE, "/")
        offline = ["UV_OFFLINE=1", "UV_CACHE_DIR=/wheels", "PATH=/usr/local/bin:/usr/bin:/usr/sbin"]
        buildah("config", *(f"--env={setting}" for setting in offline), base)
        buildah("commit", "--rm", base, "localhost/base")
        how = ["--isolation=chroot", "--pull=never", f"--volume={cache}:/wheels"]
        # By default buildah asks for higher limits than some machines give.
        how += ["--ulimit=nproc=4096:4096", "--ulimit=nofile=4096:4096"]
        buildah("build", *how, "--from=localhost/base", "-f", "cluster/Dockerfile", "-t", NAME, ".")
        container = buildah("from", "--pull=never", NAME)
        config = json.loads(buildah("inspect", container))["OCIv1"]["config"]
        root = buildah("mount", container)
    Path(root, "etc/hosts").write_text("127.0.0.1 localhost\n")
    Path(root, "etc/resolv.conf").write_text("")
    return Image(root, config["Env"], config["User"], config["WorkingDir"])
