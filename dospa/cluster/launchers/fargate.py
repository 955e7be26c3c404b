"""A cluster on AWS Fargate.

`FargateCluster` sets up the account and starts the scheduler. But it gives up if one worker is
refused, and tries to clean up only as Python exits. So dospa starts the workers itself, and deletes
each resource that AWS reports as created.
"""

import contextlib
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import botocore.session
import dask
from botocore.exceptions import BotoCoreError, ClientError
from dask_cloudprovider.aws import FargateCluster
from dask_cloudprovider.aws.helper import dict_to_aws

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
from dospa.progress import Event, Progress

_RETRY_SECONDS = 15.0
_LOOKS_FOR_MISSING = 24  # five minutes, with the pauses between them
_MAX_STARTED, _MAX_DESCRIBED = 10, 100  # in one request
_CONNECTION = ("aws_access_key_id", "aws_secret_access_key", "region_name")


def _setting(options: dict[str, Any], key: str) -> Any:
    return dask.config.get(f"cloudprovider.ecs.{key}", None, override_with=options.get(key))


def _in_batches(arns: list[str]) -> Iterator[list[str]]:
    return (arns[k : k + _MAX_DESCRIBED] for k in range(0, len(arns), _MAX_DESCRIBED))


def _pause_while_missing(response: Any, attempts: int, **_: Any) -> float | None:
    """Seconds after which botocore repeats a `DescribeTasks`, or None if its answer stands.

    ECS is eventually consistent: for up to five minutes, it may not know a task that it started.
    """
    failures = response[1].get("failures", []) if response else []
    is_missing = any(failure.get("reason") == "MISSING" for failure in failures)
    return min(2 ** (attempts - 1), 15) if is_missing and attempts < _LOOKS_FOR_MISSING else None


class _Account:
    """Records each resource that is created in the AWS account, as a step that deletes it."""

    def __init__(self, options: dict[str, Any], undo: contextlib.ExitStack) -> None:
        session = botocore.session.get_session()
        session.register("needs-retry.ecs.DescribeTasks", _pause_while_missing)
        keys = {key: _setting(options, key) for key in _CONNECTION}
        self.ecs, self._iam, self._ec2, self._logs = (
            session.create_client(service, **keys) for service in ("ecs", "iam", "ec2", "logs")
        )
        self._undo = undo

    def note(self, model: Any, parsed: dict[str, Any], **_: Any) -> None:
        """botocore's `after-call` hook, for every response that `FargateCluster` gets."""
        match model.name, parsed:
            case "CreateCluster", {"cluster": {"clusterArn": arn}}:
                self._undo.callback(self.ecs.delete_cluster, cluster=arn)
            case "CreateRole", {"Role": {"RoleName": name}}:
                self._undo.callback(self._delete_role, name)
            case "CreateSecurityGroup", {"GroupId": group}:
                self._undo.callback(self._ec2.delete_security_group, GroupId=group)
            case "RegisterTaskDefinition", {"taskDefinition": {"taskDefinitionArn": arn}}:
                self._undo.callback(self.ecs.delete_task_definitions, taskDefinitions=[arn])
                self._undo.callback(self.ecs.deregister_task_definition, taskDefinition=arn)
            case "RunTask", {"tasks": [{"clusterArn": cluster, "taskArn": arn}]}:
                self._undo.callback(self.stop_tasks, cluster, [arn])
            case "DescribeTasks", {"failures": [{"arn": arn, "reason": reason}]}:
                raise DospaError(f"ECS reports its task {arn} as {reason}")

    def make_log_group(self, name: str) -> str:
        self._logs.create_log_group(logGroupName=name)
        self._undo.callback(self._logs.delete_log_group, logGroupName=name)
        return name

    def _delete_role(self, name: str) -> None:
        for policy in self._iam.list_attached_role_policies(RoleName=name)["AttachedPolicies"]:
            self._iam.detach_role_policy(RoleName=name, PolicyArn=policy["PolicyArn"])
        self._iam.delete_role(RoleName=name)

    def stop_tasks(self, cluster: str, arns: list[str]) -> None:
        """Returns when they have stopped, as a cluster cannot be deleted while it has tasks."""
        known = []
        for batch in _in_batches(arns):  # ECS cannot stop a task that it does not know yet
            for task in self.ecs.describe_tasks(cluster=cluster, tasks=batch)["tasks"]:
                self.ecs.stop_task(cluster=cluster, task=task["taskArn"])
                known.append(task["taskArn"])
        for batch in _in_batches(known):
            waiter = self.ecs.get_waiter("tasks_stopped")
            patience = {"Delay": 2, "MaxAttempts": 150}
            waiter.wait(cluster=cluster, tasks=batch, WaiterConfig=patience)


class _SchedulerOnly(FargateCluster):
    def __init__(self, account: _Account, **options: Any) -> None:
        self._account = account
        super().__init__(**options)

    async def _start(self) -> None:
        self.session.register("after-call", self._account.note)
        self.session.register("needs-retry.ecs.DescribeTasks", _pause_while_missing)
        try:
            await super()._start()
        except RuntimeError as error:
            task = getattr(self.scheduler, "task", None) or {}
            if task.get("stopCode") not in (None, "UserInitiated"):
                raise DospaError(f"its scheduler stopped: {task['stoppedReason']}") from error
            if isinstance(error.__cause__, OSError):
                advice = "the driver must be in the scheduler's VPC and security group"
                raise DospaError(f"{error.__cause__}; {advice}") from error
            raise
        finally:
            for reference in weakref.getweakrefs(self):  # cancel the library's cleanup at exit
                if isinstance(reference.__callback__, weakref.finalize):
                    reference.__callback__.detach()

    def worker_request(self) -> dict[str, Any]:
        """The arguments of `run_task` for workers, from the library's resolved options."""
        options = self.new_spec["options"]
        command = ["dask-worker", self.scheduler.address, "--death-timeout", "60"]
        command += ["--nthreads", str(options["nthreads"] or max(options["cpu"] // 1024, 1))]
        command += ["--memory-limit", f"{options['mem']}MiB", *(options["extra_args"] or [])]
        environment = dict_to_aws(options["environment"] or {}, key_string="name")
        container = {"name": "dask-worker", "command": command, "environment": environment}
        network = {"subnets": options["vpc_subnets"], "securityGroups": options["security_groups"]}
        network["assignPublicIp"] = "DISABLED" if options["fargate_use_private_ip"] else "ENABLED"
        provider = options["fargate_capacity_provider"] or "FARGATE"
        return (options["task_kwargs"] or {}) | {
            "cluster": options["cluster_arn"],
            "taskDefinition": options["task_definition_arn"],
            "overrides": {"containerOverrides": [container]},
            "networkConfiguration": {"awsvpcConfiguration": network},
            "platformVersion": options["platform_version"] or "LATEST",
            "tags": dict_to_aws(options["tags"]),
            **(
                {"launchType": provider}
                if provider == "FARGATE"
                else {"capacityProviderStrategy": [{"capacityProvider": provider}]}
            ),
        }


class _Workers:
    """Keeps as many of the wanted tasks running as the account allows."""

    def __init__(self, account: _Account, request: dict[str, Any], wanted: int) -> None:
        self._account, self._request, self._wanted = account, request, wanted
        self._arns: list[str] = []
        self._is_over = threading.Event()
        self._keeper = threading.Thread(target=self._keep, daemon=True)
        self.why_missing: str | None = None

    def start(self) -> None:
        try:
            self._top_up()
        finally:
            self._keeper.start()
        if self._wanted and not self._arns:
            raise DospaError(f"no worker could be started: {self.why_missing}")

    def stop(self) -> None:
        self._is_over.set()
        self._keeper.join()
        self._account.stop_tasks(self._request["cluster"], self._arns)

    def _keep(self) -> None:
        while not self._is_over.wait(_RETRY_SECONDS):
            self._top_up()

    def _top_up(self) -> None:
        try:
            self._forget_stopped()
            while (missing := self._wanted - len(self._arns)) and not self._is_over.is_set():
                count = min(missing, _MAX_STARTED)
                answer = self._account.ecs.run_task(count=count, **self._request)
                self._arns += [task["taskArn"] for task in answer["tasks"]]
                if answer["failures"]:
                    self.why_missing = answer["failures"][0]["reason"]
                    return
        except (BotoCoreError, ClientError) as error:
            self.why_missing = str(error)

    def _forget_stopped(self) -> None:
        for batch in list(_in_batches(self._arns)):
            answer = self._account.ecs.describe_tasks(cluster=self._request["cluster"], tasks=batch)
            for task in answer["tasks"]:
                if task["lastStatus"] == "STOPPED":
                    self._arns.remove(task["taskArn"])
                    self.why_missing = f"one stopped: {task.get('stoppedReason')}"


@contextlib.contextmanager
def launch(profile: Profile, workers: int | None, progress: Progress) -> Iterator[Launch]:
    options: dict[str, Any] = {"fargate_use_private_ip": True} | profile.options
    if not (options["fargate_use_private_ip"] or _setting(options, "security_groups")):
        raise DospaError("public addresses need security_groups: the default admits everyone")
    workers = workers or _setting(options, "n_workers")
    name = unique_name(options.get("name", "dospa"))
    options |= {"name": name, "cluster_name_template": "dask-{name}", "n_workers": 0}
    options |= {"skip_cleanup": True, "shutdown_on_close": False, "shutdown_scheduler": False}
    with removing(profile.manager, f"look for what is named dask-{name}") as undo:
        with interrupts_deferred(), starting(profile.manager):
            progress(Event(f"Starting dask-{name} on Fargate"))
            account = _Account(options, undo)
            if not _setting(options, "cloudwatch_logs_group"):
                options["cloudwatch_logs_group"] = account.make_log_group(f"dask-{name}")
            cluster = _SchedulerOnly(account, **options)
            tasks = _Workers(account, cluster.worker_request(), workers)
            undo.callback(cluster.close)
            undo.callback(tasks.stop)
            tasks.start()
        undo.callback(progress, Event(f"Removing dask-{name} from Fargate"))
        yield Launch(cluster, workers, lambda: tasks.why_missing, CLOUD_PATIENCE_SECONDS)
