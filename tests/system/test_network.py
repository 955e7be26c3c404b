"""A scheduler, two workers, a driver and an S3 server, each on its own host with its own disk."""

import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

import dospa
from tests.cluster.harness import (
    DASK,
    LONG,
    digests_in,
    needs_root,
    processes,
    run_command,
    undisturbed,
)
from tests.data.files import documents
from tests.support import DOSPA, ROOT, digests
from tests.system.network import needs, network

pytestmark = [pytest.mark.system, needs_root, needs("ip", "weed")]
KEY, SECRET = "dummy-key-for-tests", "dummy-secret-for-tests"
STORE = "s3://lab/digits.zarr"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    pytest.importorskip("s3fs")
    folder = tmp_path_factory.mktemp("lab")
    (disk := folder / "disk").mkdir()
    with network(5) as (storage, scheduler, driver, *workers), processes() as start:
        env = {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_ENDPOINT_URL": f"http://{storage.address}:8333",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_CONFIG_FILE": folder / "none",
            "AWS_SHARED_CREDENTIALS_FILE": folder / "none",
            "no_proxy": "*",
            "NO_PROXY": "*",
        }

        def on(host, *command, **changes):
            return start(*host.enter_alone(disk), *command, env=env | changes)

        def python(script):
            preamble = (
                "import json, os, time, s3fs; s3 = s3fs.S3FileSystem(use_listings_cache=False)"
            )
            return on(driver, sys.executable, "-c", f"{preamble}\n{script}")

        credentials = [{"accessKey": KEY, "secretKey": SECRET}]
        user = {"name": "lab", "credentials": credentials, "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        weed = f"weed server -dir=. -ip={storage.address} -ip.bind={storage.address}"
        weed += " -master.telemetry=false -master.volumeSizeLimitMB=256 -volume.max=30"
        weed += f" -s3 -s3.config={folder}/s3.json -s3.port.iceberg=0"
        weed += " -filer.localSocket=filer.sock -s3.localSocket=s3.sock"
        server = on(storage, *weed.split())
        address = f"tcp://{scheduler.address}:8786"
        quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        on(scheduler, *DASK, "scheduler", "--host", scheduler.address, *quiet)
        for worker in workers:
            how = ["--host", worker.address, "--nthreads", 1, *quiet]
            on(worker, *DASK, "worker", address, *how).until_it_says("Registered to")
        server.until_it_says("Start Seaweed S3 API Server")
        assert python("s3.mkdir('lab'); s3.pipe('lab/ready', b'1'); print(1)").result()

        def dospa(*command, **changes):
            return on(driver, *command, "--cluster", address, **changes)

        length = ["--examples", LONG["examples"], "--json"]
        dospa(*DOSPA, "generate", "--out", STORE, *length).result()
        hosts = {"storage": storage, "driver": driver, "workers": workers}
        yield SimpleNamespace(dospa=dospa, python=python, on=on, folder=folder, **hosts)


def test_a_folder_that_workers_cannot_see_is_refused(lab):
    driver = lab.dospa(*run_command(lab.folder, "--out", "run"))
    assert driver.wait() == 1
    (message,) = driver.messages
    assert "cannot see" in message
    assert "s3://bucket/name, or --data infimnist" in message


def test_wrong_credentials_are_one_message_that_keeps_them_secret(lab):
    command = lab.dospa(*DOSPA, "verify", STORE, AWS_SECRET_ACCESS_KEY="dummy-but-wrong")
    assert command.wait() == 1
    (message,) = command.messages
    assert STORE in message
    assert "dummy" not in message


def test_damage_on_s3_is_found_and_repaired(lab):
    script = f"""
s3.rm('{STORE}/train/label/c/1')
s3.pipe('{STORE}/train/x/c/2/0', b'')
s3.pipe('{STORE}/train/x/c/3/0', s3.cat('{STORE}/train/x/c/3/0')[:5000])
print(1)"""
    lab.python(script).result()
    verify = lab.dospa(*DOSPA, "verify", STORE)
    assert verify.wait() == 1
    assert [line[:13] for line in verify.stdout.splitlines()] == [
        f"train block {block}" for block in (1, 2, 3)
    ], verify.stderr
    repair = lab.dospa(*DOSPA, "generate", "--out", STORE, "--json")
    repair.result()
    assert repair.messages == ["Wrote 3 of 11 blocks; the rest were sound"]


def test_files_on_s3_are_imported_by_the_workers(lab, tmp_path, run):
    x, y = documents(70_000)
    for k, own in enumerate(np.array_split(np.arange(len(y)), 3)):
        dump_svmlight_file(x[own], y[own], str(lab.folder / f"{k}.svm"), zero_based=False)
    lab.python(f"s3.put('{lab.folder}/*.svm', 'lab/text/'); print(1)").result()
    flags = "--train", "s3://lab/text/*.svm", "--out", "s3://lab/text.zarr", "--shuffle", "--json"
    local = dospa.import_data(tmp_path / "store", lab.folder / "*.svm", shuffle=True)
    assert lab.dospa(*DOSPA, "import", *flags).result()["source"] == dospa.inspect(local)["source"]
    names = lab.python("print(json.dumps(s3.find('lab/text.zarr')))").result()
    assert not [name for name in names if "/." in name]
    flags = "--data", "s3://lab/text.zarr", "--out", "s3://lab/text-run", "--learners", "linear"
    found = lab.dospa(*DOSPA, "run", *flags, "--json").result()
    assert digests_in(found) == digests(run(data=local, learners="linear"))


def test_a_run_on_s3_outlasts_answers_of_503(lab, client):
    host, script = lab.storage.address, ROOT / "tests/system/busy_proxy.py"
    proxy = lab.on(lab.storage, sys.executable, "-P", script, host, 9000, f"http://{host}:8333")
    proxy.until_it_says("Running on")
    command = run_command(
        lab.folder, "--out", "s3://lab/busy", spec=LONG | {"checkpoint_seconds": 5}
    )
    driver = lab.on(lab.driver, *command, AWS_ENDPOINT_URL=f"http://{host}:9000")
    assert digests_in(driver.result()) == undisturbed(client)
    assert {"GET", "PUT"} <= set(proxy.stdout.split())


def test_a_run_on_s3_survives_a_worker_that_is_cut_off(lab, client):
    watch = """
name = 'lab/run/summary.json'
while not (s3.exists(name) and json.loads(s3.cat(name))['examples']): time.sleep(0.02)
os._exit(0)"""
    watcher = lab.python(watch)
    command = run_command(lab.folder, "--data", STORE, "--out", "s3://lab/run")
    driver = lab.dospa(*command)
    assert watcher.wait() == 0, watcher.stderr
    lab.workers[0].cut_off()
    rival = lab.dospa(*command)
    assert rival.wait() == 1
    assert "another dospa process is writing" in rival.stderr
    assert digests_in(driver.result()) == undisturbed(client)
    assert "has stopped answering" in driver.stderr
    assert "dummy" not in driver.stdout + driver.stderr

    search = "print(json.dumps({n: b'-for-tests' in s3.cat(n) for n in s3.find('lab')}))"
    holds_secret = lab.python(search).result()
    assert "lab/run/report.html" in holds_secret
    assert not any(holds_secret.values())
