"""Sources by name: a kind from the table, a user's `module:Class`, or the location of a store."""

import hashlib
import os
import re

from dospa.cluster.preflight import Check, can_import
from dospa.cluster.user_code import UserCode
from dospa.data.infimnist.generator import Generator, Infimnist
from dospa.data.source import MAX_CLASSES, MAX_FEATURES, DataInfo, Source
from dospa.data.store.reader import Store
from dospa.errors import DospaError
from dospa.naming import find_class, join_options, split_options
from dospa.settings import PathLike
from dospa.storage.urls import resolve

KINDS = {"infimnist": "dospa.data.infimnist.generator:Infimnist"}
KINDS |= {k.lower(): f"dospa.data.drift:{k}" for k in ("SEA", "Hyperplane", "RBF", "Agrawal")}
_NAME = re.compile(rf"({'|'.join(KINDS)}|[\w.]+:[\w.]+)(/\w+=.*)?")


def is_name(data: str) -> bool:
    return data == "infimnist" or bool(_NAME.fullmatch(data) and not os.path.exists(data))


def locate(data: str) -> str:
    """The form of `data` that means the same from every working directory."""
    return data if is_name(data) else resolve(data)


def open_source(data: PathLike, generator: Generator | None = None) -> Source:
    """`generator` gives the options of INFIMNIST. A store must have been made with them."""
    if not (isinstance(data, str) and is_name(data)):
        store = Store.open(data)
        if generator and Infimnist(**generator.model_dump()).info.identity != store.info.identity:
            raise DospaError(f"{store.folder} was not generated with these deformations")
        return store
    kind, options = split_options(data)
    UserCode.of(kind).load()
    options |= generator.model_dump(exclude_defaults=True) if generator else {}
    source = find_class(kind, KINDS, Source).parse(options, data)
    count = len(source.info.classes)
    is_valid = count != 1 and count <= MAX_CLASSES and source.length("test") is not None
    if not (is_valid and 1 <= source.info.n_features <= MAX_FEATURES):
        raise DospaError(
            f"{data} must have 2 to {MAX_CLASSES:,} classes or none, 1 to {MAX_FEATURES:,}"
            " features, and a test set that ends"
        )
    return source


def code_of_source(data: str | None) -> str | None:
    """A digest of the code and the options of a user's source. Other data has none."""
    kind, options = split_options(data) if data and is_name(data) else ("", {})
    if code := UserCode.of(kind).digest:
        return hashlib.sha256(join_options(code, options).encode()).hexdigest()[:16]
    return None


def reopen(info: DataInfo, data: str | None, code: str | None = None) -> Source:
    """The source of a run. Generated data is made again, so its store need not exist any more."""
    source = Infimnist.parse(info.generator) if info.generator else open_source(data or "")
    if not source.info.extends(info):
        raise DospaError(f"the data has changed: it was {info.description}")
    if isinstance(source, Store) and source.info.appends:
        source = source.as_of(len(info.appends)).with_info(period=info.period)
    if code and code != code_of_source(data):
        raise DospaError(f"the code of {data} has changed since the run; run it again first")
    return source


def checks_to_read(source: Source) -> list[Check]:
    """What a worker must be able to do before it reads the source."""
    return [can_import(f"the source {type(source).__name__}", source), source.worker_check()]
