import pytest

from tests.cluster.harness import processes


@pytest.fixture
def start():
    with processes() as start:
        yield start
