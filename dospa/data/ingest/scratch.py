"""The temporary folder of an import, which its workers share."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterator

from dospa.errors import DospaError
from dospa.storage.folder import Folder
from dospa.storage.lock import Lock
from dospa.storage.outages import request


@contextlib.contextmanager
def scratch_folder(lock: Lock, chosen: str | None, is_shared: bool) -> Iterator[Folder]:
    """Inside the locked store by default, since the system's temporary folder is often memory.

    The name is derived from the store's, so the next import can remove what a killed one has left.
    """
    store = lock.folder
    is_private = chosen is None and bool(lock.refusal or not (store.is_local or is_shared))
    parent = Folder.at(chosen or tempfile.gettempdir()) if chosen or is_private else store
    if parent.is_local and not parent.exists():
        raise DospaError(f"cannot keep a temporary copy in {parent}: it does not exist")
    # All users share the system's temporary folder, so there the name depends on the user too.
    owner = store.url + os.path.expanduser("~") * is_private
    scratch = parent / f".{hashlib.sha256(owner.encode()).hexdigest()[:32]}.partial"
    scratch = scratch if lock.refusal else lock.guard(scratch)
    scratch.remove_tree()
    if is_private:
        request("create", scratch.url, lambda: os.mkdir(scratch.url, 0o700))
    try:
        yield scratch
    except BaseException:
        with contextlib.suppress(DospaError):  # keep the first cause
            scratch.remove_tree()
        raise
    scratch.remove_tree()


def write_scratch(scratch: Folder, name: str, content: bytes) -> None:
    try:
        scratch.write(name, content)
    except DospaError as error:
        raise DospaError(f"cannot keep a temporary copy: {error}; see --scratch") from None
