import time
from types import SimpleNamespace

import pytest

from dospa.storage import outages


@pytest.fixture(autouse=True)
def new_process(monkeypatch):
    """No service is known from an earlier test."""
    for name, empty in (("_answered", set()), ("_given_up", {}), ("_announced", {})):
        monkeypatch.setattr(outages, name, empty)


@pytest.fixture
def clock(monkeypatch):
    """The clock of the waits. A pause passes at once, counts `step` seconds more, and is noted."""
    clock = SimpleNamespace(now=0.0, step=0.0, pauses=[], after_pause=lambda: None)

    def sleep(seconds):
        clock.now += seconds + clock.step
        clock.pauses.append(seconds)
        clock.after_pause()

    fake = SimpleNamespace(sleep=sleep, monotonic=lambda: clock.now, strftime=time.strftime)
    monkeypatch.setattr(outages, "time", fake)
    return clock
