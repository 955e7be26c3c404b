"""A preload for schedulers and workers. It closes the HTTP port that Dask opens in any case.

It imports nothing of dospa, so that a copy serves a worker whose dospa has yet to be checked.
"""

from typing import Any


def dask_setup(server: Any) -> None:
    server.services.pop("dashboard").stop()
