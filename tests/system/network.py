"""Hosts as network namespaces on a bridge of their own, with no route to anywhere else."""

import contextlib
import os
import shutil
import signal
import subprocess
import uuid
from dataclasses import dataclass

import pytest


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


def ip(*arguments):
    return subprocess.check_output(["ip", *arguments], text=True)


@dataclass(frozen=True)
class Host:
    namespace: str
    address: str

    @property
    def enter(self):
        return ["ip", "netns", "exec", self.namespace]

    def enter_alone(self, folder):
        """The start of a command that also finds an empty disk of its own at the folder."""
        script = 'mount -t tmpfs none "$0" && cd "$0" && exec "$@"'
        return [*self.enter, "sh", "-c", script, folder]

    def add_default_route(self):
        """Dask finds its own address by one. This one ends at the bridge."""
        ip("-n", self.namespace, "route", "add", "default", "dev", "eth0")

    def cut_off(self):
        ip("-n", self.namespace, "link", "set", "eth0", "down")


def _remove(namespace):
    for pid in ip("netns", "pids", namespace).split():  # daemons leave their process groups
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGKILL)
    ip("netns", "delete", namespace)


@contextlib.contextmanager
def network(size):
    hub, *names = (f"dospa-{uuid.uuid4().hex[:8]}" for _ in range(size + 1))
    with contextlib.ExitStack() as stack:
        for name in (hub, *names):
            ip("netns", "add", name)
            stack.callback(_remove, name)
        ip("-n", hub, "link", "add", "hub", "up", "type", "bridge")
        hosts = [Host(name, f"10.77.0.{number}") for number, name in enumerate(names, 1)]
        for number, host in enumerate(hosts):
            peer = ["peer", "name", "eth0", "netns", host.namespace]
            ip("-n", hub, "link", "add", f"to{number}", "type", "veth", *peer)
            ip("-n", hub, "link", "set", f"to{number}", "master", "hub", "up")
            ip("-n", host.namespace, "address", "add", f"{host.address}/24", "dev", "eth0")
            for link in ("lo", "eth0"):
                ip("-n", host.namespace, "link", "set", link, "up")
        yield hosts
