import shutil

import pytest

from tests.cluster.harness import processes
from tests.system.image import build

# These are programs, which the search for doctests would start by importing them.
collect_ignore = ["aws_mock.py", "busy_proxy.py"]


@pytest.fixture
def start():
    with processes() as start:
        yield start


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    yield build(folder)
    shutil.rmtree(folder)
