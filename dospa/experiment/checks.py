"""What a worker must be able to do before it gets any work."""

import hashlib
from functools import partial

import numpy as np
from distributed.protocol import pickle

from dospa.claim import Claim
from dospa.cluster.pool import Check
from dospa.data.infimnist import Infimnist
from dospa.data.source import Source
from dospa.data.store import Store
from dospa.errors import DospaError
from dospa.folder import Folder
from dospa.learners.registry import Entry

_ADVICE = "use a shared folder, a store URL such as s3://bucket/name, or --data infimnist"


def to_read(source: Source) -> list[Check]:
    if isinstance(source, Infimnist):
        return [partial(_makes_same_digits, source, _sample_digest(source))]
    assert isinstance(source, Store)
    return [partial(_sees_store, source)]


def to_generate(source: Infimnist, claim: Claim) -> list[Check]:
    # The claim file proves that a worker's folder is the driver's, and not just one of that name.
    return [partial(_sees_file, claim.folder, claim.name), *to_read(source)]


def to_train(entries: dict[str, Entry]) -> list[Check]:
    # Sent as bytes: a worker that cannot unpickle a message just drops the connection.
    one_of_each_class = {type(entry.learner): entry for entry in entries.values()}
    return [partial(_loads_learners, {e.name: pickle.dumps(e) for e in one_of_each_class.values()})]


def _loads_learners(pickled: dict[str, bytes]) -> None:
    for name, content in pickled.items():
        try:
            pickle.loads(content)
        except (ImportError, AttributeError) as error:
            raise DospaError(f"it cannot import the learner {name}: {error}") from None


def _sample_digest(source: Infimnist) -> str:
    return hashlib.sha256(source.digits(np.arange(0, 10**8, 99_991)).data).hexdigest()


def _makes_same_digits(source: Infimnist, expected: str) -> None:
    if _sample_digest(source) != expected:
        raise DospaError("it generates other digits than the driver does")


def _sees_store(store: Store) -> None:
    found = Store.find(store.folder)
    if found is None or found.info.identity != store.info.identity:
        raise DospaError(f"it cannot see the store {store.folder}; {_ADVICE}")


def _sees_file(folder: Folder, name: str) -> None:
    if not folder.exists(name):
        raise DospaError(f"it cannot see {folder}; {_ADVICE}")
