import fcntl
import os
import pickle
import resource
import signal
import subprocess
import sys

import pytest

import dospa
from dospa.cluster import ring as ring_module
from dospa.cluster.ring import CAN_SHARE, Ring

pytestmark = pytest.mark.skipif(not CAN_SHARE, reason="needs Linux")


def test_one_makes_a_block_and_none_replaces_it_while_it_is_held(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)  # as in conda-forge's Pythons
    monkeypatch.delattr(fcntl, "F_OFD_SETLK", raising=False)  # as in those of uv
    ring = Ring.create(slots=2, slot_bytes=100, readers=2, first_block=0)
    other = pickle.loads(pickle.dumps(ring))
    with ring.opened() as maker, other.opened() as reader:
        assert maker.claim(0) and not reader.claim(0) and not reader.hold(0)
        ring.memory(0)[:] = 7
        maker.publish(0)
        assert not reader.claim(0) and reader.hold(0) and other.memory(0)[99] == 7
        assert ring.is_still_needed(2) and not maker.claim(2)
        reader.release(0)
        assert maker.claim(2) and other.is_overwritten(0) and not reader.hold(0)


def test_a_block_whose_maker_was_killed_is_open_again():
    ring = Ring.create(slots=2, slot_bytes=100, readers=1, first_block=0)
    script = (
        "import os, pickle, sys\n"
        "with pickle.load(sys.stdin.buffer).opened() as locks:\n"
        "    os.kill(os.getpid(), 9 * locks.claim(1))"
    )
    done = subprocess.run([sys.executable, "-c", script], input=pickle.dumps(ring))
    assert done.returncode == -signal.SIGKILL and ring.tags.tolist() == [0, -2]
    with ring.opened() as locks:
        assert not locks.hold(1) and locks.claim(1)


def test_a_ring_that_is_gone_is_not_mistaken_for_another_file():
    ring = Ring.create(slots=2, slot_bytes=100, readers=1, first_block=0)
    path, sent = ring.path, pickle.dumps(ring)
    del ring
    assert not os.path.exists(path)
    with open(__file__):
        assert pickle.loads(sent) is None


def test_a_worker_under_a_limit_on_file_size_makes_no_ring():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**30, before[1]))
    try:
        assert Ring.create(slots=2, slot_bytes=2**30, readers=1, first_block=0) is None
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_the_plan_counts_no_ring_where_there_is_none(monkeypatch):
    shared = dospa.dry_run(data="infimnist", workers=2)
    monkeypatch.setattr(ring_module, "CAN_SHARE", False)
    alone = dospa.dry_run(data="infimnist", workers=2)
    assert shared["shared_memory_bytes"] > 0 and alone["shared_memory_bytes"] == 0
    assert alone == dospa.dry_run(data="infimnist", workers=2, shared_memory=0)
    assert alone["worker_memory_bytes"] > shared["worker_memory_bytes"]
