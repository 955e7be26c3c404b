"""cluster/aws.toml against a mock of AWS, whose quota allows the scheduler and two workers."""

import json
import os
import signal
import sys
from dataclasses import asdict
from types import SimpleNamespace

import pytest

from tests.cluster.harness import (
    LONG,
    TINY,
    digests_in,
    needs_root,
    processes,
    run_command,
    summary_of,
    undisturbed,
    wait_until,
)
from tests.support import ROOT
from tests.system.image import needs_image
from tests.system.network import ip, network

pytestmark = [pytest.mark.system, needs_root, needs_image]
CLIENTS = """
import boto3, json
ecs, iam, ec2, logs = map(boto3.client, ("ecs", "iam", "ec2", "logs"))
"""
SET_UP = """
ecs.put_account_setting(name="taskLongArnFormat", value="enabled")
# Someone else's, which the library would sweep away as idle.
ecs.create_cluster(clusterName="theirs", tags=[{"key": "createdBy", "value": "dask-cloudprovider"}])
print(json.dumps(ec2.create_security_group(GroupName="dask", Description="dask")["GroupId"]))
"""
CONTENTS = """
clusters = ecs.describe_clusters(clusters=ecs.list_clusters()["clusterArns"])["clusters"]
names = [cluster["clusterName"] for cluster in clusters if cluster["status"] == "ACTIVE"]
for status in ("ACTIVE", "INACTIVE"):
    names += ecs.list_task_definitions(status=status)["taskDefinitionArns"]
names += [role["RoleName"] for role in iam.list_roles()["Roles"]]
names += [group["GroupName"] for group in ec2.describe_security_groups()["SecurityGroups"]]
names += [group["logGroupName"] for group in logs.describe_log_groups()["logGroups"]]
print(json.dumps(sorted(names)))
"""


@pytest.fixture(scope="module")
def aws(tmp_path_factory, image):
    for module in ("moto", "dask_cloudprovider"):
        pytest.importorskip(module)
    folder = tmp_path_factory.mktemp("aws")
    with network(5) as (api, driver, *tasks), processes() as start:
        for host in tasks:
            host.add_default_route()
        env = {
            "AWS_ACCESS_KEY_ID": "dummy-key",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_ENDPOINT_URL": f"http://{api.address}:5000",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_CONFIG_FILE": folder / "none",
            "AWS_SHARED_CREDENTIALS_FILE": folder / "none",
            "MOTO_IAM_LOAD_MANAGED_POLICIES": "true",
            "no_proxy": "*",
        }
        settings = {"address": api.address, "image": asdict(image), "hosts": [*map(asdict, tasks)]}
        (folder / "mock.json").write_text(json.dumps(settings))
        command = [sys.executable, "-m", "tests.system.aws_mock", folder / "mock.json"]
        mock = start(*api.enter, *command, env=env, cwd=ROOT)
        mock.until_it_says("The mock is ready")

        def on_driver(*command):
            return start(*driver.enter, *command, env=env)

        def ask(script):
            return on_driver(sys.executable, "-c", CLIENTS + script).result()

        def has_tasks():
            return any(ip("netns", "pids", host.namespace) for host in tasks)

        profile = (ROOT / "cluster/aws.toml").read_text().replace("sg-replace-me", ask(SET_UP))
        yield SimpleNamespace(**locals())


@pytest.fixture
def launch(aws, tmp_path):
    def launch(spec, text=aws.profile):
        (tmp_path / "aws.toml").write_text(text)
        where = ["--out", tmp_path / "run", "--cluster", tmp_path / "aws.toml"]
        return aws.on_driver(*run_command(tmp_path, *where, "--data", "infimnist", spec=spec))

    return launch


@pytest.fixture
def leaves_nothing(aws):
    before = aws.ask(CONTENTS)
    yield
    assert aws.ask(CONTENTS) == before and "theirs" in before
    assert not aws.has_tasks()


def test_a_run_takes_the_tasks_that_the_quota_allows(aws, launch, leaves_nothing, client):
    driver = launch(LONG)
    assert digests_in(driver.result()) == undisturbed(client)
    assert "of 8 workers have joined so far. The others: You've reached the limit" in driver.stderr
    assert "Traceback" not in driver.stderr and "Warning" not in driver.stderr
    networks = [json.loads(line)["awsvpcConfiguration"] for line in aws.mock.stdout.splitlines()]
    assert [own["assignPublicIp"] for own in networks] == ["DISABLED"] * 3


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("dospa:0.1.0", "dospa:typo", "its scheduler stopped: CannotPullContainerError"),
        ("policies = []", 'policies = ["arn:aws:iam::123456789012:policy/typo"]', "policy/typo"),
    ],
)
def test_a_failed_start_is_one_message(aws, launch, leaves_nothing, old, new, cause):
    driver = launch(TINY, aws.profile.replace(old, new))
    assert driver.wait() == 1
    _, message = driver.messages
    assert message.startswith("Error: cannot start") and cause in message


def test_ctrl_c_removes_everything(launch, leaves_nothing, tmp_path):
    driver = launch(LONG | {"examples": "1G"})
    driver.until(lambda: summary_of(tmp_path / "run")["examples"], "a checkpoint")
    os.killpg(driver.pid, signal.SIGINT)
    assert driver.wait() == 130 and "Traceback" not in driver.stderr


def test_the_tasks_of_a_killed_driver_stop_when_idle(aws, launch, tmp_path):
    driver = launch(LONG | {"examples": "1G"}, aws.profile.replace("5 minutes", "10 seconds"))
    driver.until(lambda: summary_of(tmp_path / "run")["examples"], "a checkpoint")
    driver.kill()
    assert aws.has_tasks()
    wait_until(lambda: not aws.has_tasks(), "the tasks to stop")
