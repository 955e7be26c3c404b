"""moto's server, with what it lacks for Fargate: tasks that run, a quota, new tasks that are
missing at first, and the rule that a cluster with tasks cannot be deleted.

Each task's command runs in dospa's image, on a host of its own. Run as
`python -m tests.system.aws_mock SETTINGS.json`.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from moto.core.exceptions import JsonRESTError
from moto.core.responses import ActionResult
from moto.ecs import models
from moto.ecs.responses import EC2ContainerServiceResponse as Responses
from moto.server import ThreadedMotoServer

from tests.system.image import NAME, Image
from tests.system.network import Host

REFUSAL = "You've reached the limit on the number of vCPUs you can run concurrently"
settings = json.loads(Path(sys.argv[1]).read_text())
image, free = Image(**settings["image"]), [Host(**host) for host in settings["hosts"]]
running, lock = {}, threading.Lock()  # a task's host and process. There is a host for each vCPU.
unseen = set()  # the ARNs of the tasks that nobody has asked about yet
moto_describe_tasks = Responses.describe_tasks
moto_run_task, moto_delete_cluster = Responses.run_task, Responses.delete_cluster


def stopped(task, code, reason):
    task.last_status = task.desired_status = "STOPPED"
    task.stop_code, task.stopped_reason = code, task.stopped_reason or reason


def start(task, host, backend):
    print(json.dumps(task.network_configuration), flush=True)
    (definition,) = backend.describe_task_definition(task.task_definition_arn).container_definitions
    if definition["image"] != NAME:
        return stopped(task, "TaskFailedToStart", "CannotPullContainerError")
    (override,) = task.overrides["containerOverrides"]
    env = [f"{item['name']}={item['value']}" for item in override["environment"]]
    command = image.command(host, *override["command"], env=env)
    free.remove(host)
    running[task] = host, subprocess.Popen(command, stdout=sys.stderr, start_new_session=True)


def run_task(self):
    count, tasks = self._get_int_param("count", 1), []
    self._get_int_param = lambda *_: 1
    with lock:
        while free and len(tasks) < count:
            models.random_private_ip = lambda: free[0].address
            tasks += moto_run_task(self).result["tasks"]
            unseen.add(tasks[-1].task_arn)
            start(tasks[-1], free[0], self.ecs_backend)
    return ActionResult({"tasks": tasks, "failures": [{"reason": REFUSAL}] * (count - len(tasks))})


def describe_tasks(self):
    missing = unseen.intersection(self._get_param("tasks"))
    unseen.difference_update(missing)
    tasks = [t for t in moto_describe_tasks(self).result["tasks"] if t.task_arn not in missing]
    failures = [{"arn": arn, "reason": "MISSING"} for arn in missing]
    return ActionResult({"tasks": tasks, "failures": failures})


def delete_cluster(self):
    if any(task.cluster_arn == self._get_param("cluster") for task in list(running)):
        raise JsonRESTError("ClusterContainsTasksException", "The cluster has active tasks.")
    return moto_delete_cluster(self)


def stop_task(self):
    (task,) = self.ecs_backend.describe_tasks(self._get_param("cluster"), [self._get_param("task")])
    if task.task_arn in unseen:
        raise JsonRESTError("InvalidParameterException", "The referenced task was not found.")
    task.desired_status = "STOPPED"
    return ActionResult({"task": task})


def reap():
    for task, (host, process) in list(running.items()):
        is_asked = task.desired_status == "STOPPED"
        if is_asked or process.poll() is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            del running[task]
            free.append(host)
            stopped(task, "UserInitiated" if is_asked else "EssentialContainerExited", "It ended")


models.Task.advance = lambda task: None  # moto would move a task towards its end at each look
Responses.run_task, Responses.stop_task = run_task, stop_task
Responses.describe_tasks, Responses.delete_cluster = describe_tasks, delete_cluster
ThreadedMotoServer(settings["address"], 5000, verbose=False).start()
print("The mock is ready", file=sys.stderr, flush=True)
while True:
    time.sleep(0.5)
    with lock:
        reap()
