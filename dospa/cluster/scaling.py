"""Bringing a cluster to its size, and keeping it there.

Dask's own `adapt` does not serve. It sizes a cluster by its queue, and dospa queues only what its
workers can take. Held at one size, it counts a job that has ended as still there, and it cancels
the whole of a job that has more processes than were asked for.
"""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import SpecCluster, Status

_POLL_SECONDS = 0.5


def scale(cluster: Any, workers: int) -> None:
    """Ask for workers, and raise if the request is refused, as by a queue that does not exist."""
    if isinstance(cluster, SpecCluster):
        cluster.sync(_request, cluster, workers)
    else:
        cluster.scale(workers)


@contextlib.contextmanager
def kept_at(cluster: Any, workers: int) -> Iterator[None]:
    """Scale, and replace the jobs or machines that end."""
    scale(cluster, workers)
    if not isinstance(cluster, SpecCluster):
        cluster.adapt(minimum=workers, maximum=workers)
        yield
        return
    loop: Any = cluster.loop
    keeping = asyncio.run_coroutine_threadsafe(_replace_ended(cluster, workers), loop.asyncio_loop)
    try:
        yield
    finally:
        keeping.cancel()


async def _request(cluster: SpecCluster, workers: int) -> None:
    cluster.scale(workers)
    try:
        await cluster
    finally:
        for job in cluster.workers.values():
            if job.status == Status.created:  # Dask cannot close a cluster that has such a job
                job.status = Status.failed


async def _replace_ended(cluster: SpecCluster, workers: int) -> None:
    # A worker that is only restarting comes back under its name within this time.
    patience = parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))
    last_seen: dict[Any, float] = {}
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        now, present = time.monotonic(), set(map(str, cluster.observed))
        for job, spec in cluster.worker_spec.items():
            if any(f"{job}{suffix}" in present for suffix in spec.get("group", [""])):
                last_seen[job] = now
            elif job not in cluster.workers or cluster.workers[job].status != Status.running:
                last_seen.setdefault(job, now)  # refused, or over before it was seen
        if ended := [job for job, seen in last_seen.items() if now - seen > patience]:
            for job in ended:
                del last_seen[job]
            # Shielded, so that a shutdown waits for a job on its way to the queue and cancels it.
            await asyncio.shield(_replace(cluster, ended, workers))


async def _replace(cluster: SpecCluster, ended: list[Any], workers: int) -> None:
    with contextlib.suppress(Exception):  # each manager has its own; Dask logs the cause
        await cluster.scale_down(ended)
    with contextlib.suppress(Exception):
        await _request(cluster, workers)
