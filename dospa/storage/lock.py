"""One writer for a folder at a time, on disks and on object storage.

A writer creates the file `.claim-N`, with N past every existing one, and rewrites it every second.
A lock is dead if its process is gone or, seen from another machine, if it stops changing.
"""

import contextlib
import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from dospa.errors import DospaError
from dospa.storage.folder import LOCK_FILE, Folder

_BEAT_SECONDS = 1.0
_SILENCE_SECONDS = 10.0


class Lock:
    def __init__(self, folder: Folder, number: int) -> None:
        self.folder, self._number = folder, number
        self.name = _name(number)
        self._token, self._beats = uuid.uuid4().hex, 0

    def content(self) -> bytes:
        self._beats += 1
        process = {"pid": os.getpid(), "started": psutil.Process().create_time()}
        signs = {"token": self._token, "beat": self._beats}
        return json.dumps({"machine": machine_name(), **process, **signs}).encode()

    def is_ours(self) -> bool:
        """Numbers start again once a folder is free, so the name alone proves nothing."""
        return (_read(self.folder, self.name) or {}).get("token") == self._token

    def check(self) -> None:
        """Stop a writer that fell silent for so long that another took its place."""
        if max(_numbers(self.folder), default=None) != self._number or not self.is_ours():
            raise DospaError(f"another dospa process has taken over {self.folder}")

    def beat(self, until: threading.Event) -> None:
        while not until.wait(_BEAT_SECONDS):
            with contextlib.suppress(DospaError):  # the writer will meet the same fault and say so
                self.check()
                self.folder.write(self.name, self.content())


@contextlib.contextmanager
def locked(folder: Folder) -> Iterator[Lock]:
    """Hold the folder. If it is new and stays empty, it is removed again."""
    is_new = folder.is_local and not folder.exists()
    earlier = _numbers(folder)
    lock = Lock(folder, max(earlier, default=0) + 1)
    busy = DospaError(f"another dospa process is writing to {folder}; wait for it, or stop it")
    if earlier and _is_alive(folder, _name(max(earlier))):
        raise busy
    try:
        folder.create(lock.name, lock.content())
    except FileExistsError:
        raise busy from None
    released = threading.Event()
    heart = threading.Thread(target=lock.beat, args=(released,), daemon=True)
    heart.start()
    try:
        for number in earlier:
            folder.remove(_name(number))
        yield lock
    finally:
        released.set()
        heart.join()
        with contextlib.suppress(DospaError, OSError):
            if lock.is_ours():
                folder.remove(lock.name)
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
    try:
        content = json.loads(folder.read(name))
    except FileNotFoundError:
        return None
    except (json.JSONDecodeError, UnicodeDecodeError):  # being created, or its writer died then
        return {}
    return content if isinstance(content, dict) else {}


def _is_alive(folder: Folder, name: str) -> bool:
    first = _read(folder, name)
    if first and first.get("machine") == machine_name():
        try:
            process = psutil.Process(first["pid"])
            same = abs(process.create_time() - first["started"]) < 2
            return same and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False
    deadline = time.monotonic() + _SILENCE_SECONDS
    while (latest := _read(folder, name)) == first is not None and time.monotonic() < deadline:
        time.sleep(_BEAT_SECONDS / 4)
    return latest is not None and latest != first
