import pytest

import dospa
from tests.report.support import HOSTILE


@pytest.fixture(scope="package")
def sweep(tmp_path_factory, client):
    """A finished run with its report."""
    out = tmp_path_factory.mktemp("report") / "sweep"
    dospa.run(
        name=HOSTILE,
        data="infimnist",
        examples=12_000,
        learners=["linear", "dos-1", {"kind": "dos", "rank": 2, "seed": [0, 1, 2]}],
        evaluation={"per_doubling": 1, "shortest": 4096},
        out=out,
        cluster=client,
    )
    return out
