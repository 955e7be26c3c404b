"""Bringing a cluster to its size, and keeping it there.

Dask's `adapt` is not used. It sizes a cluster by its queue, and dospa queues only what its workers
can take. With equal bounds, it still counts a job that has ended, and it cancels a whole job that
has more processes than were asked for.
"""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from typing import Any

from distributed import SpecCluster, Status

from dospa.errors import DospaError

_POLL_SECONDS = 0.5


class Scaler:
    def __init__(self, cluster: Any, workers: int, patience: float) -> None:
        self._cluster, self._workers = cluster, workers
        # A worker that is only restarting comes back under its name within this time.
        self._patience = patience
        self.refusal: str | None = None  # why the last request was not met in full

    def scale(self) -> None:
        """Ask for the workers. Raises if all are refused, as by a queue that does not exist."""
        cluster = self._cluster
        if not isinstance(cluster, SpecCluster):
            cluster.scale(self._workers)
            return
        cluster.sync(self._request)
        if self.refusal and all(job.status == Status.failed for job in cluster.workers.values()):
            raise DospaError(self.refusal)

    @contextlib.contextmanager
    def replacing(self) -> Iterator[None]:
        """Replace the jobs or machines that end, and ask again for those that were refused."""
        if not isinstance(self._cluster, SpecCluster):
            self._cluster.adapt(minimum=self._workers, maximum=self._workers)
            yield
            return
        loop: Any = self._cluster.loop
        keeping = asyncio.run_coroutine_threadsafe(self._replace_ended(), loop.asyncio_loop)
        try:
            yield
        finally:
            keeping.cancel()

    async def _request(self) -> None:
        self._cluster.scale(self._workers)
        self.refusal = None
        try:
            await self._cluster
        except Exception as error:  # each manager has its own exceptions
            self.refusal = " ".join(str(error).split())
        for job in self._cluster.workers.values():
            if job.status == Status.created:  # Dask cannot close a cluster that has such a job
                job.status = Status.failed

    async def _replace_ended(self) -> None:
        cluster, patience = self._cluster, self._patience
        last_seen: dict[Any, float] = {}
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            now, present = time.monotonic(), set(map(str, cluster.observed))
            for job, spec in cluster.worker_spec.items():
                if any(f"{job}{suffix}" in present for suffix in spec.get("group", [""])):
                    last_seen[job] = now
                elif job not in cluster.workers or cluster.workers[job].status != Status.running:
                    last_seen.setdefault(job, now)  # it was refused, or ended before it joined
            if ended := [job for job, seen in last_seen.items() if now - seen > patience]:
                for job in ended:
                    del last_seen[job]
                # Shielded, so that a shutdown waits for a job being submitted, and cancels it.
                await asyncio.shield(self._replace(ended))

    async def _replace(self, ended: list[Any]) -> None:
        with contextlib.suppress(Exception):  # Dask logs the cause
            await self._cluster.scale_down(ended)
        await self._request()
