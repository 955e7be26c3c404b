import logging
import shutil

import pytest
from distributed import Client, LocalCluster

import dospa

# A block and a bit: it ends inside a block, inside a chunk, and past the undeformed digits.
STORE_EXAMPLES = 70_001


def pytest_addoption(parser):
    parser.addoption(
        "--system", action="store_true", help="also run those marked `slow` or `system`"
    )


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--system"):
        skip = pytest.mark.skip(reason="slow, or needs root, a server or an index: pass --system")
        for item in items:
            if item.get_closest_marker("system") or item.get_closest_marker("slow"):
                item.add_marker(skip)


@pytest.fixture(scope="session")
def client():
    """Two real worker processes, shared by the tests that leave them alive."""
    options = {"dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="session")
def store(tmp_path_factory, client):
    """A generated store that no test may change."""
    out = tmp_path_factory.mktemp("shared") / "digits.zarr"
    return dospa.generate(out, STORE_EXAMPLES, cluster=client)


@pytest.fixture
def small_disk(monkeypatch):
    """At most 10 GB are free, so that no machine begins a store that must be refused."""
    real = shutil.disk_usage
    monkeypatch.setattr(shutil, "disk_usage", lambda path: real(path)._replace(free=10**10))


@pytest.fixture
def run(tmp_path, client):
    """`dospa.run` on the shared workers, with no report, in a new folder unless `out` is given."""
    folders = (tmp_path / f"run{number}" for number in range(1000))

    def run(**keys):
        defaults = {"data": "infimnist", "out": next(folders), "cluster": client, "report": False}
        return dospa.run(**defaults | keys)

    return run
