"""A cluster of the Dask operator.

`KubeCluster` adopts any cluster that has its name, and waits for ever for a pod that cannot start.
So dospa makes, watches and deletes the `DaskCluster` itself, and `KubeCluster` only connects to it.
"""

import asyncio
import contextlib
import getpass
import json
import os
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import dask
import kr8s
import yaml
from dask_kubernetes.operator import KubeCluster, make_cluster_spec
from dask_kubernetes.operator.kubecluster.kubecluster import CreateMode
from dask_kubernetes.operator.validation import validate_cluster_name
from kr8s.objects import Deployment, Pod, Service, new_class

from dospa.cluster.interrupts import interrupts_deferred
from dospa.cluster.launchers.base import (
    CLOUD_PATIENCE_SECONDS,
    Launch,
    removing,
    starting,
    unique_name,
)
from dospa.cluster.profile import Profile
from dospa.errors import DospaError
from dospa.progress import Event, Progress, warn

LABEL = "dospa-launch"  # the operator copies it to all that it makes for the cluster
IDLE_SECONDS = 300
_POLL_SECONDS, _CONNECTION_SECONDS, _SHUTDOWN_SECONDS = 0.5, 120.0, 180.0
_SPEC_OPTIONS = ("image", "resources", "env", "worker_command", "scheduler_service_type")
_STILL_STARTING = ("ContainerCreating", "PodInitializing")
# Without this API, the operator asks whether a scheduler is idle by sending it bytecode, which can
# crash another version of Python.
_ROUTES = [*dask.config.get("distributed.scheduler.http.routes"), "distributed.http.scheduler.api"]
_WITH_API = {"name": "DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES", "value": json.dumps(_ROUTES)}

DaskCluster, DaskWorkerGroup = (
    new_class(kind, "kubernetes.dask.org/v1", asyncio=False)
    for kind in ("DaskCluster", "DaskWorkerGroup")
)


class Obstacle(NamedTuple):
    text: str
    is_temporary: bool = False  # as when nodes are being added


class _Objects:
    """The Kubernetes objects that carry one launch's label."""

    def __init__(self, namespace: str) -> None:
        self.namespace, self.label = namespace, {LABEL: unique_name("id")}

    def find(self, kind: Any, component: str | None = None) -> list[Any]:
        selector = self.label | ({"dask.org/component": component} if component else {})
        return list(kind.list(namespace=self.namespace, label_selector=selector))

    def obstacle(self, component: str) -> Obstacle | None:
        """What keeps a pod of the scheduler or of the workers from running."""
        if not (deployments := self.find(Deployment, component)):
            return Obstacle("the Dask operator has made nothing; is it running?")
        statuses = [x.raw.get("status", {}) for x in deployments + self.find(Pod, component)]
        for status in statuses:
            for container in status.get("containerStatuses", []):
                waiting = container["state"].get("waiting")
                if waiting and waiting.get("reason") not in _STILL_STARTING:
                    return Obstacle(f"{waiting.get('reason')}: {waiting.get('message', '')}")
        for condition in (c for status in statuses for c in status.get("conditions", [])):
            if condition["type"] == "ReplicaFailure":
                return Obstacle(condition["message"])
            if condition.get("reason") == "Unschedulable":
                return Obstacle(condition["message"], is_temporary=True)
        return None

    def why_workers_are_missing(self) -> str | None:
        with contextlib.suppress(Exception):  # a hiccup of the API server must not end the run
            if self.find(Deployment, "worker") and (obstacle := self.obstacle("worker")):
                return obstacle.text
        return None

    def wait_for_scheduler(self, patience_seconds: float, progress: Progress) -> None:
        started, has_warned = time.monotonic(), False
        while not any(pod.ready() for pod in self.find(Pod, "scheduler")):
            text, is_temporary = self.obstacle("scheduler") or Obstacle("it is not ready", True)
            waited = time.monotonic() - started
            if waited > (CLOUD_PATIENCE_SECONDS if is_temporary else patience_seconds):
                raise DospaError(f"its scheduler did not start in {waited:.0f} s: {text}")
            if waited > patience_seconds and not has_warned:
                progress(Event(f"Waiting for the scheduler's pod: {text}"))
                has_warned = True
            time.sleep(_POLL_SECONDS)

    def delete(self) -> None:
        """Delete them all, and retry after errors of the API server."""
        deadline = time.monotonic() + _SHUTDOWN_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(Exception):
                if not self._delete_once():
                    return
            time.sleep(_POLL_SECONDS)
        for item in self._delete_once():
            if "deletionTimestamp" not in item.metadata:
                raise TimeoutError(f"the {item.kind} {item.name} is still there")
            warn(f"the {item.kind} {item.name} is deleted, but has not gone yet")

    def _delete_once(self) -> list[Any]:
        """Returns what was there. Kubernetes deletes what the first two kinds own."""
        found = []
        # The operator ties a worker group to its cluster only some time after it has made it.
        for kind in (DaskCluster, DaskWorkerGroup):
            for item in self.find(kind):
                found.append(item)
                with contextlib.suppress(kr8s.NotFoundError):
                    item.delete()
        return found + [item for kind in (Deployment, Service, Pod) for item in self.find(kind)]


class _Connection(KubeCluster):
    async def _start(self) -> None:
        try:
            await asyncio.wait_for(super()._start(), _CONNECTION_SECONDS)
        except TimeoutError:
            raise DospaError(
                "its scheduler runs, but cannot be reached; check the permission for"
                " pods/portforward, any proxy's support for websockets, and the network policies"
            ) from None


def _take(options: dict[str, Any], key: str) -> Any:
    """Remove an option, whose default is in Dask's configuration as it is for `KubeCluster`."""
    return dask.config.get(f"kubernetes.{key}", None, override_with=options.pop(key, None))


def _cluster_spec(options: dict[str, Any]) -> dict[str, Any]:
    """Removes from `options` those that describe the cluster. The rest are for connecting."""
    words = {"user": getpass.getuser(), "uuid": uuid.uuid4().hex[:8], **os.environ}
    name = unique_name(options.pop("name", "dospa").format_map(words))
    given = {key: _take(options, key) for key in _SPEC_OPTIONS}
    spec = _take(options, "custom_cluster_spec") or make_cluster_spec(
        name,
        n_workers=options.get("n_workers", dask.config.get("kubernetes.count.start")),
        jupyter=options.pop("jupyter", False),
        **given,
    )
    spec = yaml.safe_load(Path(spec).read_bytes()) if isinstance(spec, str) else spec
    validate_cluster_name(spec["metadata"]["name"])
    body, extra = spec["spec"], options.pop("pod", {})
    body["idleTimeout"] = _take(options, "idle_timeout") or body.get("idleTimeout") or IDLE_SECONDS
    for role in ("scheduler", "worker"):
        body[role]["spec"] |= extra
    scheduler = body["scheduler"]["spec"]["containers"][0]
    scheduler["env"] = [_WITH_API, *(scheduler.get("env") or [])]
    return spec


@contextlib.contextmanager
def launch(profile: Profile, workers: int | None, progress: Progress) -> Iterator[Launch]:
    options = profile.options | {"shutdown_on_close": False, "quiet": True}
    is_existing = options.get("create_mode") == CreateMode.CONNECT_ONLY.value
    options["create_mode"] = CreateMode.CONNECT_ONLY
    advice = f"look for it with `kubectl get daskclusters,pods -l {LABEL}` in its namespace"
    with removing(profile.manager, advice) as undo:
        with starting(profile.manager):
            if is_existing:
                launched = Launch(undo.enter_context(_Connection(**options)), None, lambda: None)
            else:
                launched = _create(options, workers, undo, progress)
        yield launched


def _create(
    options: dict[str, Any], workers: int | None, undo: contextlib.ExitStack, progress: Progress
) -> Launch:
    spec = _cluster_spec(options)
    made = _Objects(_take(options, "namespace") or kr8s.api().namespace)
    name, group = spec["metadata"]["name"], spec["spec"]["worker"]
    spec["metadata"].setdefault("labels", {}).update(made.label)
    # The scheduler goes first, or the workers might take all the room.
    workers, group["replicas"] = workers or group.get("replicas", 1), 0

    try:
        made.find(DaskCluster)  # a lack of permission shows here, while there is nothing to remove
    except kr8s.ServerError as error:
        if error.response is None or error.response.status_code != 404:
            raise
        raise DospaError("the Dask operator is not installed on this Kubernetes cluster") from None
    with interrupts_deferred():
        undo.callback(made.delete)
        DaskCluster(spec, namespace=made.namespace).create()
    progress(Event(f"Starting the DaskCluster {name} in the namespace {made.namespace}"))
    made.wait_for_scheduler(_take(options, "resource_timeout"), progress)
    cluster = undo.enter_context(_Connection(name=name, namespace=made.namespace, **options))
    cluster.scale(workers)
    undo.callback(progress, Event(f"Deleting the DaskCluster {name}"))
    return Launch(cluster, workers, made.why_workers_are_missing, CLOUD_PATIENCE_SECONDS)
