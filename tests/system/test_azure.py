"""A store and a run in Azure's blob storage, on Azurite."""

import base64
import sys

import pytest

from tests.cluster.harness import LONG, digests_in, needs_root, run_command, undisturbed
from tests.support import DOSPA
from tests.system.network import needs, network

pytestmark = [pytest.mark.system, needs_root, needs("ip", "azurite-blob")]
KEY = base64.b64encode(b"dummy-key-for-tests").decode()
ENV = {
    "AZURITE_ACCOUNTS": f"lab:{KEY}",
    "AZURE_STORAGE_CONNECTION_STRING": (
        f"AccountName=lab;AccountKey={KEY};BlobEndpoint=http://127.0.0.1:10000/lab"
    ),
    "no_proxy": "*",
}


def test_a_store_and_a_run_on_azure(start, client, tmp_path):
    pytest.importorskip("adlfs")
    with network(1) as (host,):

        def on_host(*command):
            return start(*host.enter, *command, env=ENV, cwd=tmp_path)

        def python(script):
            preamble = "import fsspec; az = fsspec.filesystem('az')"
            on_host(sys.executable, "-c", f"{preamble}; {script}; print(1)").result()

        flags = ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
        server = on_host("azurite-blob", *flags)
        server.until(lambda: "listens" in server.stdout, "Azurite")
        python("az.mkdir('data')")
        store, size = "az://data/digits.zarr", LONG["examples"]
        on_host(*DOSPA, "generate", "--out", store, "--examples", size, "--json").result()

        in_full = "abfs://data@lab.dfs.core.windows.net/digits.zarr"
        driver = on_host(*run_command(tmp_path, "--data", in_full, "--out", "az://data/run"))
        assert digests_in(driver.result()) == undisturbed(client)
        assert driver.messages == ["Report: az://data/run/report.html"]
        saved = on_host(*DOSPA, "inspect", "az://data/run", "--json").result()
        assert digests_in(saved) == undisturbed(client)

        shard = "data/digits.zarr/train/x/c/{}/0".format
        python(f"az.rm('{shard(1)}'); az.pipe('{shard(2)}', b'short')")
        verify = on_host(*DOSPA, "verify", store)
        assert verify.wait() == 1
        missing, short = verify.stdout.splitlines()
        assert "c/1/0 is missing" in missing and "c/2/0 is cut short" in short
