"""The temporary folder of an import, which its workers share."""

import contextlib
import hashlib
import tempfile
from collections.abc import Iterator

from dospa.errors import DospaError
from dospa.storage.folder import Folder


@contextlib.contextmanager
def scratch_folder(store: Folder, chosen: str | None, is_shared: bool) -> Iterator[Folder]:
    """Inside the store by default, since the system's temporary folder is often memory.

    Its name follows from the store, whose lock the caller holds. So the next import of that store
    removes what a killed one has left.
    """
    with contextlib.ExitStack() as stack:
        if chosen is None and not (store.is_local or is_shared):
            chosen = stack.enter_context(tempfile.TemporaryDirectory())
        parent = Folder.at(chosen) if chosen else store
        if parent.is_local and not parent.exists():
            raise DospaError(f"cannot keep a temporary copy in {parent}: it does not exist")
        scratch = parent / f".{hashlib.sha256(store.url.encode()).hexdigest()[:32]}.partial"
        scratch.remove_tree()
        stack.callback(scratch.remove_tree)
        yield scratch


def write_scratch(scratch: Folder, name: str, content: bytes) -> None:
    try:
        scratch.write(name, content)
    except DospaError as error:
        raise DospaError(f"cannot keep a temporary copy: {error}; see --scratch") from None
