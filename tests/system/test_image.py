"""The image of cluster/Dockerfile, with a driver in this checkout and with one of its own."""

import pytest

from tests.cluster.harness import LONG, TINY, digests_in, needs_root, run_command, undisturbed
from tests.support import digests
from tests.system.image import needs_image
from tests.system.network import network

pytestmark = [pytest.mark.system, needs_root, needs_image]


def test_a_driver_in_a_clone_runs_on_workers_from_the_image(image, start, client, tmp_path):
    with network(4) as (driver, scheduler, *workers):
        address = f"tcp://{scheduler.address}:8786"
        start(*image.command(scheduler, "dask-scheduler", "--host", scheduler.address))
        for host in workers:
            worker = start(*image.command(host, "dask-worker", address, "--nthreads", "1"))
            worker.until_it_says("Registered to")
        arguments = ["--out", tmp_path / "run", "--data", "infimnist", "--cluster", address]
        summary = start(*driver.enter, *run_command(tmp_path, *arguments, spec=LONG)).result()
    assert digests_in(summary) == undisturbed(client)


def test_a_user_who_cannot_write_to_the_install_or_a_home_gets_a_report(image, start, run):
    script = (
        'test "$(id -u)" != 0 && ! touch /opt/dospa/.venv/lib/python3*/site-packages/dospa/api.py'
        " && dospa run --examples 2000 --learners linear --set pairs=4-9 --workers 1 --out run"
        " --json && test -s run/report.html"
    )
    with network(1) as (host,):
        command = start(*image.command(host, "sh", "-c", script, env=["HOME=/opt/dospa"]))
        assert digests_in(command.result()) == digests(run(**TINY))
