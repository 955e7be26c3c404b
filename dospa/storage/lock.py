"""One writer for a folder at a time, on disks and on object storage.

A writer creates the file `.claim-N`, with N past every existing one, and rewrites it every second.
A lock is dead if its process is gone, or if it stops changing, unless it is suspended here.
"""

import contextlib
import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from dospa.errors import DospaError
from dospa.storage import outages
from dospa.storage.folder import LOCK_FILE, Folder

_BEAT_SECONDS = 1.0
_SILENCE_SECONDS = 10.0


class BusyError(DospaError):
    """A live process holds the lock."""


class Lock:
    def __init__(self, folder: Folder, number: int) -> None:
        self._folder, self._number = Folder(folder.url), number
        self.name = _name(number)
        self._token, self._beats = uuid.uuid4().hex, 0
        self.refusal: str | None = None  # why nothing can be written, in a read-only folder

    @property
    def folder(self) -> Folder:
        """The folder, and those below it, refuse every change once the lock is lost."""
        return self.guard(self._folder)

    def guard(self, folder: Folder) -> Folder:
        return _Fenced(folder.url, self)

    def content(self) -> bytes:
        self._beats += 1
        process = {"pid": os.getpid(), "started": psutil.Process().create_time()}
        signs = {"token": self._token, "beat": self._beats}
        return json.dumps({"machine": machine_name(), **process, **signs}).encode()

    def check(self, by_listing: bool = True) -> None:
        """Stop a writer that fell silent for so long that another took its place.

        The other removes this lock before it writes. Only a listing shows it sooner than that.
        """
        if self.refusal:
            raise DospaError(self.refusal)
        # Numbers start again once a folder is free, so the name alone proves nothing.
        is_ours = (_read(self._folder, self.name) or {}).get("token") == self._token
        if not is_ours or (by_listing and max(_numbers(self._folder), default=0) > self._number):
            raise DospaError(f"another dospa process has taken over {self._folder}")

    def beat(self, until: threading.Event) -> None:
        while not until.wait(_BEAT_SECONDS):
            # The writer will meet the same fault and say so.
            with contextlib.suppress(DospaError), outages.not_waited_out():
                self.folder.write(self.name, self.content())


@dataclass(frozen=True)
class _Fenced(Folder):
    lock: Lock

    def fence(self) -> None:
        self.lock.check(by_listing=self.is_local)  # by URL, the ETag covers the time between


@contextlib.contextmanager
def locked(folder: Folder, may_be_read_only: bool = False) -> Iterator[Lock]:
    """Hold the folder. If it is new and stays empty, it is removed again.

    A job that may have nothing to write passes `may_be_read_only`. If the lock cannot be written,
    the job goes on, and is refused only at its first change.
    """
    is_new = folder.is_local and not folder.exists()
    earlier = _numbers(folder)
    lock = Lock(folder, max(earlier, default=0) + 1)
    busy = BusyError(f"another dospa process is writing to {folder}; wait for it, or stop it")
    if earlier and _is_alive(folder, _name(max(earlier))):
        raise busy
    try:
        folder.create(lock.name, lock.content())
    except FileExistsError:
        raise busy from None
    except DospaError as error:
        if not may_be_read_only:
            raise
        lock.refusal = str(error)
    if lock.refusal:
        yield lock
        return
    released = threading.Event()
    heart = threading.Thread(target=lock.beat, args=(released,), daemon=True)
    heart.start()
    try:
        if earlier:  # a stalled writer must not find its partial files again
            lock.folder.remove_partial_files()
        for number in earlier:
            lock.folder.remove(_name(number))
        yield lock
    finally:
        released.set()
        heart.join()
        # A lock that is left behind falls silent, and is taken over.
        with contextlib.suppress(DospaError, OSError), outages.not_waited_out():
            lock.folder.remove(lock.name)
            if is_new:
                os.rmdir(folder.url)


def _name(number: int) -> str:
    return f".claim-{number}"


def _numbers(folder: Folder) -> list[int]:
    return [int(match[1]) for match in map(LOCK_FILE.fullmatch, folder.names()) if match]


def machine_name() -> str:
    # Containers, and machines made from one image, share a host name but not their processes.
    parts = [socket.gethostname()]
    with contextlib.suppress(OSError):
        parts.append(os.readlink("/proc/self/ns/pid"))
        parts.append(Path("/proc/sys/kernel/random/boot_id").read_text().strip())
    return " ".join(parts)


def _read(folder: Folder, name: str) -> dict[str, Any] | None:
    (text,) = folder.read_ranges([(name, 0, None)])  # s3fs takes two requests for a whole file
    if text is None:
        return None
    try:
        content = json.loads(text)
    except (json.JSONDecodeError, UnicodeDecodeError):  # being created, or its writer died then
        return {}
    return content if isinstance(content, dict) else {}


def _is_alive(folder: Folder, name: str) -> bool:
    first = _read(folder, name)
    if first and first.get("machine") == machine_name():
        try:
            process = psutil.Process(first["pid"])
            is_same, status = abs(process.create_time() - first["started"]) < 2, process.status()
        except psutil.NoSuchProcess:
            return False
        if not is_same or status == psutil.STATUS_ZOMBIE:
            return False
        if status == psutil.STATUS_STOPPED:
            return True
    # A process that runs, such as a notebook, may only have failed to remove its lock.
    deadline = time.monotonic() + _SILENCE_SECONDS
    while (latest := _read(folder, name)) == first is not None and time.monotonic() < deadline:
        time.sleep(_BEAT_SECONDS / 4)
    return latest is not None and latest != first
