"""cluster/slurm.toml, unchanged, on a real Slurm of one node."""

import os
import signal
import socket
import sys

import pytest

from tests.cluster.harness import (
    LONG,
    digests_in,
    needs_root,
    run_command,
    summary_of,
    undisturbed,
    wait_until,
)
from tests.cluster.stranger import HOLD, ways_in_on
from tests.support import ROOT
from tests.system.network import needs, network

pytestmark = [pytest.mark.system, needs_root, needs("ip", "munged", "slurmctld", "slurmd")]
CONFIGURATION = """
ClusterName=test
SlurmctldHost={name}({address})
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName={name} NodeAddr={address} CPUs=5 RealMemory=12000
PartitionName=batch Nodes=ALL Default=YES
"""


@pytest.fixture
def node(start, tmp_path):
    """The node, and a function that starts a command on it."""
    pytest.importorskip("dask_jobqueue")
    with network(1) as (node,):
        name = socket.gethostname().split(".")[0]
        settings = CONFIGURATION.format(name=name, address=node.address, folder=tmp_path)
        (tmp_path / "slurm.conf").write_text(settings)
        # Nothing here uses cgroups, but Slurm will not start if it has to guess their version.
        (tmp_path / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (tmp_path / "spool").mkdir()
        (tmp_path / "munge.key").write_bytes(os.urandom(128))
        env = {
            "SLURM_CONF": tmp_path / "slurm.conf",
            "DASK_JOBQUEUE__SLURM__INTERFACE": "eth0",
            "DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT": "3s",
        }

        (tmp_path / "my work").mkdir()

        def on_node(*command):
            return start(*node.enter, *command, env=env, cwd=tmp_path / "my work")

        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        options = [f"--{option}={tmp_path}/munge.{ending}" for option, ending in files.items()]
        munge = on_node("munged", "--foreground", "--force", *options)
        munge.until((tmp_path / "munge.socket").exists, "munge")
        on_node("slurmctld", "-D").until_it_says("Running as primary")
        on_node("slurmd", "-D").until(lambda: "idle" in output(on_node("sinfo")), "an idle node")
        yield node, on_node


def output(command):
    command.wait()
    return command.stdout


def test_a_run_outlives_its_job_and_leaves_the_queue_empty(node, tmp_path, client):
    _, slurm = node
    out, profile = tmp_path / "run", ROOT / "cluster/slurm.toml"
    arguments = ["--out", out, "--data", "infimnist", "--cluster", profile]
    driver = slurm(*run_command(tmp_path, *arguments, spec=LONG | {"learners": ["linear"]}))
    driver.until(lambda: summary_of(out)["examples"], "a checkpoint")
    os.kill(driver.pid, signal.SIGSTOP)  # so that the run cannot end before its job does
    assert slurm("scancel", "--name=dask-worker").wait() == 0
    wait_until(lambda: not output(slurm("squeue", "--noheader")), "the job to end")
    os.kill(driver.pid, signal.SIGCONT)

    assert digests_in(driver.result()) == {"linear": undisturbed(client)["linear"]}
    assert "Lost a worker" in driver.stderr
    assert "Traceback" not in driver.stderr
    assert len(list(tmp_path.glob("*/slurm-logs/*.err"))) == 2
    wait_until(lambda: not output(slurm("squeue", "--noheader")), "an empty queue", 40)


def test_the_cluster_admits_no_stranger_and_leaves_no_key(node, start, tmp_path):
    host, slurm = node
    driver = slurm(sys.executable, "-c", HOLD, ROOT / "cluster/slurm.toml", 5)
    driver.until(lambda: driver.stdout, "five workers")
    assert ways_in_on(host, start) == [[]] * 11  # the scheduler, and each worker and its nanny

    (key,) = tmp_path.glob("*/slurm-logs/*/key.pem")
    job = output(slurm("squeue", "--noheader", "--format=%i")).strip()
    script = output(slurm("scontrol", "write", "batch_script", job, "-"))
    assert str(key) in script and key.read_text().splitlines()[1] not in script
    os.kill(driver.pid, signal.SIGINT)
    assert driver.wait() == 0 and not key.parent.exists()
