"""Dask's `SSHCluster`, admitting only its own driver and workers.

`SSHCluster` puts every option on a command line, where all users of the host would see the key.
Here the same processes read their options from standard input.
"""

import json
import sys
import warnings
from typing import Any

import dask
from distributed import Security, SpecCluster
from distributed.deploy.ssh import Process

from dospa.cluster.security import Options, new_credentials, private, routes_as_asked
from dospa.errors import DospaError

_PROGRAM = (
    "import json, os; config, arguments = json.loads(input());"
    " os.environ['DASK_INTERNAL_INHERIT_CONFIG'] = config;"
    " from distributed.cli.dask_spec import main; main(arguments)"
)


class _Host(Process):
    """The scheduler on one host or, given the scheduler's address, the workers on one host."""

    def __init__(
        self,
        scheduler: str | None = None,
        *,
        host: str,
        connect_options: Options,
        python: str,
        servers: list[Options],
        name: Any = None,
    ) -> None:
        super().__init__()
        self._host, self._connect_options, self._python = host, connect_options, python
        self._scheduler, self._servers, self.name = scheduler, servers, name

    async def start(self) -> None:
        with warnings.catch_warnings(action="ignore"):  # of old ciphers that asyncssh offers
            import asyncssh  # it comes with an extra

        arguments = ["--spec", json.dumps(dict(enumerate(self._servers)))]
        arguments += [self._scheduler] if self._scheduler else []
        given = json.dumps([dask.config.serialize(dask.config.global_config), arguments])
        self.connection = await asyncssh.connect(self._host, **self._connect_options)
        command = f'{self._python} -c "{_PROGRAM}"'
        self.proc = await self.connection.create_process(command, input=given + "\n")
        marker = "Start worker at:" if self._scheduler else "Scheduler at:"
        for _ in self._servers:
            self.address = await self._text_after(marker)
        await super().start()

    async def _text_after(self, marker: str) -> str:
        last = "its Python ended"
        while line := await self.proc.stderr.readline():
            if marker in line:
                return line.partition(marker)[2].strip()
            last = line.strip() or last
        await self.close()
        if "No module named" in last:
            last += "; remote_python must have the driver's dospa"
        raise DospaError(f"on {self._host}: {last}")


def ssh_cluster(
    hosts: list[str] | None = None,
    connect_options: Options | list[Options] | None = None,
    worker_options: Options | None = None,
    scheduler_options: Options | None = None,
    worker_class: str = "distributed.Nanny",
    remote_python: str | list[str] | None = None,
    **options: Any,
) -> SpecCluster:
    """Takes the arguments of `SSHCluster`."""
    if not hosts:
        raise DospaError("hosts must name the scheduler's machine, and then those of the workers")

    def for_each_host(key: str, value: Any) -> list[Any]:
        if isinstance(value, list) and len(value) != len(hosts):
            raise DospaError(f"{key} has {len(value)} entries for {len(hosts)} hosts")
        return value if isinstance(value, list) else [value] * len(hosts)

    credentials = new_credentials()
    scheduler = private("scheduler", scheduler_options or {}, credentials)
    worker = private("worker", worker_options or {}, credentials)
    workers = worker.pop("n_workers", 1) * [{"cls": worker_class, "opts": worker}]
    servers = [[{"cls": "distributed.Scheduler", "opts": scheduler}], *[workers] * len(hosts[1:])]
    each = {
        "host": hosts,
        "connect_options": for_each_host("connect_options", connect_options or {}),
        "python": for_each_host("remote_python", remote_python or sys.executable),
        "servers": servers,
    }
    first, *others = (
        {"cls": _Host, "options": {key: values[k] for key, values in each.items()}}
        for k in range(len(hosts))
    )
    options |= {"security": Security(**credentials)}
    with routes_as_asked(scheduler):
        return SpecCluster(dict(enumerate(others)), first, name="SSHCluster", **options)
