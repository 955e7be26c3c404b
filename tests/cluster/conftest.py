import pytest
from distributed import LocalCluster

from tests.cluster.harness import processes


@pytest.fixture
def start():
    with processes() as start:
        yield start


@pytest.fixture
def threads():
    """Starts workers as threads of this process, which is cheap. They still talk over TCP."""
    options = {"processes": False, "protocol": "tcp://", "host": "127.0.0.1", "memory_limit": 0}
    options |= {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    return lambda workers, each: LocalCluster(
        n_workers=workers, threads_per_worker=each, silence_logs=50, **options
    )
