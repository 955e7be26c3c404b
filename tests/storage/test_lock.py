import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from dospa import DospaError
from dospa.storage import lock
from dospa.storage.folder import Folder
from dospa.storage.lock import locked

BUSY = "another dospa process is writing"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "_BEAT_SECONDS", 0.02)
    monkeypatch.setattr(lock, "_SILENCE_SECONDS", 0.2)
    return Folder.at(tmp_path / "run")


def test_a_new_folder_that_stays_empty_is_removed(folder):
    with locked(folder):
        assert folder.names() == [".claim-1"]
    assert not folder.exists()


def test_one_of_many_rivals_wins(folder, monkeypatch):
    monkeypatch.setattr(lock, "_SILENCE_SECONDS", 60)
    together = threading.Barrier(8, timeout=60)

    def compete(_):
        together.wait()
        try:
            with locked(folder):
                together.wait()
                return "won"
        except DospaError as error:
            together.wait()
            return str(error)[: len(BUSY)]

    with ThreadPoolExecutor(8) as threads:
        assert sorted(threads.map(compete, range(8))) == [BUSY] * 7 + ["won"]


def test_a_dead_process_on_this_machine_blocks_nothing(folder, monkeypatch):
    monkeypatch.setattr(lock, "_SILENCE_SECONDS", 3600)
    script = (
        "import os, sys; from dospa.storage.lock import locked, Folder\n"
        "with locked(Folder.at(sys.argv[1])): os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script, folder.url], check=True)
    with locked(folder):
        assert [name for name in folder.names() if "claim" in name] == [".claim-2"]


@pytest.mark.parametrize(
    "content", [json.dumps({"machine": "far", "pid": 1, "beat": 7}).encode(), b"", b"\xff", b"[1]"]
)
def test_a_silent_or_torn_lock_is_taken_over(folder, content):
    folder.write(".claim-4", content)
    with locked(folder):
        assert [name for name in folder.names() if "claim" in name] == [".claim-5"]


def test_a_beating_lock_of_another_machine_holds(folder, monkeypatch):
    monkeypatch.setattr(lock, "_SILENCE_SECONDS", 60)
    machines = iter(range(10**9))
    monkeypatch.setattr(lock, "machine_name", lambda: f"machine {next(machines)}")
    with locked(folder), pytest.raises(DospaError, match=BUSY), locked(folder):
        pass


def test_a_writer_that_was_replaced_stops_even_if_its_number_is_used_again(folder, monkeypatch):
    monkeypatch.setattr(lock, "_BEAT_SECONDS", 3600)
    sleeper = locked(folder)
    old = sleeper.__enter__()
    folder.remove(old.name)  # as by a successor that has come and gone
    with locked(folder) as new:
        assert new.name == old.name
        with pytest.raises(DospaError, match="has taken over"):
            old.check()
        sleeper.__exit__(None, None, None)
        new.check()


def test_a_writer_that_was_replaced_changes_nothing(folder, monkeypatch):
    monkeypatch.setattr(lock.Lock, "beat", lambda *_: None)
    with locked(folder) as old, locked(folder) as new:
        (new.folder / "inner").write("file", b"new")
        inner = old.folder / "inner"
        for change in (inner.write, inner.create, lambda name, _: inner.remove(name)):
            with pytest.raises(DospaError, match="has taken over"):
                change("file", b"stale")
    assert (folder.files(), folder.read("inner/file")) == (["inner/file"], b"new")


def test_a_write_that_stalls_at_its_last_step_replaces_nothing(folder, monkeypatch):
    def stall(*paths):
        monkeypatch.setattr(os, "replace", replace)
        with locked(folder) as new:
            new.folder.write("file", b"new")
        replace(*paths)

    replace = os.replace
    monkeypatch.setattr(lock.Lock, "beat", lambda *_: None)
    with locked(folder) as old, pytest.raises(DospaError, match="has taken over"):
        monkeypatch.setattr(os, "replace", stall)
        old.folder.write("file", b"stale")
    assert folder.read("file") == b"new"


def test_a_suspended_process_on_this_machine_keeps_its_lock(folder):
    script = (
        "import os, signal, sys; from dospa.storage.lock import locked, Folder\n"
        "with locked(Folder.at(sys.argv[1])): os.kill(os.getpid(), signal.SIGSTOP)"
    )
    with subprocess.Popen([sys.executable, "-c", script, folder.url]) as holder:
        try:
            os.waitpid(holder.pid, os.WUNTRACED)
            with pytest.raises(DospaError, match=BUSY), locked(folder):
                pass
        finally:
            holder.send_signal(signal.SIGKILL)
