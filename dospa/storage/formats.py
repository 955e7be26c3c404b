"""The version of every stored format, and the way from each old version to the current one."""

from collections.abc import Callable
from typing import Any

from dospa.errors import DospaError
from dospa.storage import estimator_from_v2, from_v1, from_v2

# For each format, the functions that turn version 1 into 2, 2 into 3, and so on.
_MIGRATIONS: dict[str, list[Callable[..., Any]]] = {
    "store": [from_v1.store, from_v2.store],
    "run": [from_v1.run, from_v2.run],
    "checkpoint": [from_v1.checkpoint, from_v2.learner_file],
    "model": [from_v1.model, from_v2.learner_file],
    "estimator": [from_v1.estimator, estimator_from_v2.estimator],  # to version 3 of a model
    "results": [from_v1.results, from_v2.results],
    "state": [],
    "certificates": [],
    "regret": [],
    "summary": [],
    "report": [],
}
VERSIONS = {kind: len(steps) + 1 for kind, steps in _MIGRATIONS.items()}


def stamp(kind: str) -> dict[str, Any]:
    """The two keys that say what a file is."""
    return {"format": f"dospa {kind}", "format_version": VERSIONS[kind]}


def migrations(kind: str, version: object, where: object) -> list[Callable[..., Any]]:
    """What a file of this version must go through. A newer or unknown version is refused."""
    number = int(str(version)) if str(version).isdecimal() else 0
    if number > VERSIONS[kind]:
        raise DospaError(f"{where} was written by a newer dospa; upgrade to read it")
    if number < 1:
        raise DospaError(f"{where} is damaged: {version!r} is not a format version")
    return _MIGRATIONS[kind][number - 1 :]


def upgrade(kind: str, version: object, where: object, content: Any, *context: Any) -> Any:
    """The content as the current version has it. The file itself is left as it is."""
    for migrate in migrations(kind, version, where):
        content = migrate(content, *context)
    return content
