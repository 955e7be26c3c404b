"""cluster/kubernetes.toml, from a driver that can reach only the API server."""

import json
import os
import re
import signal

import pytest

from tests.cluster.harness import (
    LONG,
    TINY,
    digests_in,
    needs_root,
    run_command,
    summary_of,
    undisturbed,
    wait_until,
)
from tests.support import ROOT, digests
from tests.system.image import needs_image
from tests.system.kubernetes import kubernetes
from tests.system.network import needs

pytestmark = [pytest.mark.system, needs_root, needs_image, needs("kube-apiserver", "etcd")]
PROFILE = ROOT / "cluster/kubernetes.toml"
KINDS = "daskclusters,daskworkergroups,daskautoscalers,deployments,replicasets,services,pods"
# Without this, the library looks for the scheduler's name for 20 s before it forwards a port.
FORWARD_AT_ONCE = {"DASK_KUBERNETES__PORT_FORWARD_CLUSTER_IP": True}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, image):
    make_cluster_spec = pytest.importorskip("dask_kubernetes.operator").make_cluster_spec
    with kubernetes(tmp_path_factory.mktemp("kubernetes"), image) as cluster:
        theirs = make_cluster_spec("dospa", image="theirs", n_workers=0)
        cluster.kubectl("create", "-f", "-", input=json.dumps(theirs))
        wait_until(lambda: len(contents(cluster)) == 6, "someone else's cluster of that name")
        yield cluster


def contents(cluster):
    return sorted(cluster.kubectl("get", KINDS, "-o", "name").split())


@pytest.fixture
def launch(cluster, tmp_path):
    """Starts a run. Afterwards, the namespace must be as it was."""
    before = contents(cluster)

    def launch(name, spec, text=None, env=FORWARD_AT_ONCE):
        (folder := tmp_path / name).mkdir()
        (profile := folder / "profile.toml").write_text(text or PROFILE.read_text())
        arguments = ["--out", folder / "run", "--data", "infimnist", "--cluster", profile]
        return cluster.on_laptop(*run_command(folder, *arguments, spec=spec), **env)

    launch.is_clean = lambda: contents(cluster) == before
    yield launch
    assert contents(cluster) == before


def test_a_run_takes_the_pods_that_fit_and_outlives_their_deletion(
    cluster, launch, client, tmp_path
):
    driver = launch("a", LONG, env={})
    driver.until(lambda: summary_of(tmp_path / "a/run")["examples"], "a checkpoint")
    os.kill(driver.pid, signal.SIGSTOP)  # so that the run cannot end before its pods do
    running = ["--field-selector=status.phase=Running", "-l", "dask.org/component=worker"]
    assert cluster.kubectl("delete", "pods", *running).count("deleted") == 3
    os.kill(driver.pid, signal.SIGCONT)
    assert digests_in(driver.result()) == undisturbed(client)
    assert re.search(r"of 8 workers have joined so far.*Insufficient cpu", driver.stderr)
    assert "Lost a worker" in driver.stderr and "Traceback" not in driver.stderr


def test_two_jobs_run_at_once_with_the_documented_credentials(cluster, launch, run):
    cluster.kubectl("create", "serviceaccount", "dospa")
    values = ["--from-literal=id=dummy-id", "--from-literal=secret=dummy-secret"]
    cluster.kubectl("create", "secret", "generic", "storage", *values)
    text, examples = PROFILE.read_text().split("from a secret:\n")
    text += "\n" + re.sub(r"(?m)^# ", "", examples)
    drivers = [launch(name, TINY, text) for name in "ab"]

    def worker_pods():
        listed = cluster.kubectl("get", "pods", "-l", "dask.org/component=worker", "-o", "json")
        return len(pods := json.loads(listed)["items"]) == 2 and pods

    for pod in wait_until(worker_pods, "a worker of each job"):
        assert pod["spec"]["serviceAccountName"] == "dospa"
        assert "dummy" not in json.dumps(pod) and "AWS_SECRET_ACCESS_KEY" in json.dumps(pod)
    assert [digests_in(driver.result()) for driver in drivers] == [digests(run(**TINY))] * 2


def test_a_bad_image_is_one_message_and_ctrl_c_does_not_wait_for_it(launch):
    text = PROFILE.read_text().replace("dospa:0.1.0", "dospa:typo")
    failing, stopped = launch("a", TINY, text + "resource_timeout = 8"), launch("b", TINY, text)
    stopped.until_it_says("Starting the DaskCluster")
    os.killpg(stopped.pid, signal.SIGINT)
    assert (stopped.wait(), failing.wait()) == (130, 1)
    _, message = failing.messages
    assert "ImagePullBackOff: no image dospa:typo" in message


def test_the_cluster_of_a_killed_driver_goes_when_idle(cluster, launch, tmp_path):
    text = PROFILE.read_text().replace("idle_timeout = 300", "idle_timeout = 15")
    driver = launch("a", LONG | {"examples": "1G", "pairs": ["4-9"]}, text)
    driver.until(lambda: summary_of(tmp_path / "a/run")["examples"], "a checkpoint")
    driver.kill()
    assert not launch.is_clean()
    wait_until(launch.is_clean, "the operator to delete the cluster")
    logs = [log.read_text() for log in cluster.folder.glob("*-scheduler-*.log")]
    assert logs and not any("idle_since_func" in log for log in logs)  # the operator sent no code
