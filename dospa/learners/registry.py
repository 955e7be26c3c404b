"""Learners by name: `linear`, `dos-8`, `dos-8/seed=1/variant=pa1`, or `module:Class`."""

import pkgutil
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from pydantic import TypeAdapter, ValidationError

from dospa.errors import DospaError
from dospa.learners.protocol import Learner
from dospa.settings import Seed, suggest

KINDS = {
    "linear": "dospa.learners.linear:Linear",
    "dos": "dospa.learners.dos:DoS",
    "svm": "dospa.learners.svm.streaming:SVM",
}
# Options that repeat an experiment rather than change it.
REPEATS = ("seed", "order")


@dataclass(frozen=True)
class Entry:
    """A learner in a run. `order` seeds a shuffle of the data; None keeps the stream's order."""

    name: str
    learner: Learner
    order: int | None


def split_name(name: str) -> tuple[str, dict[str, str]]:
    """The kind and the options that a name spells out."""
    head, *settings = name.strip().split("/")
    options = {}
    if ranked := re.fullmatch(r"dos-(.+)", head):
        head, options["rank"] = "dos", ranked[1]
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals or key in options:
            raise DospaError(f"learner {name!r}: write each option once, as in dos-8/seed=1")
        options[key] = value
    return head, options


def join_name(kind: str, options: dict[str, Any]) -> str:
    options = dict(options)
    head = f"dos-{options.pop('rank', 8)}" if kind == "dos" else kind
    return "/".join([head, *(f"{key}={value}" for key, value in sorted(options.items()))])


def family_of(name: str) -> str:
    """The name without its seeds: what the repeats of one experiment share."""
    kind, options = split_name(name)
    return join_name(kind, {key: value for key, value in options.items() if key not in REPEATS})


def expand(sweep: str | dict[str, Any]) -> Iterator[str]:
    """The names in a sweep. Every list of values multiplies it.

    >>> list(expand({"kind": "dos", "rank": [2, 4], "seed": 1}))
    ['dos-2/seed=1', 'dos-4/seed=1']
    """
    table = dict(sweep) if isinstance(sweep, dict) else {"kind": sweep}
    if not isinstance(table.get("kind"), str):
        raise DospaError('a learner is a name, or a table with a kind such as kind = "dos"')
    kind, options = split_name(table.pop("kind"))
    axes = {key: v if isinstance(v, list) else [v] for key, v in (options | table).items()}
    if not all(axes.values()):
        raise DospaError(f"learner {kind!r}: a list of values is empty")
    for values in product(*axes.values()):
        yield join_name(kind, dict(zip(axes, values, strict=True)))


def make_entry(name: str, seed: int = 0) -> Entry:
    """Build a learner. `seed` serves unless the name gives its own."""
    kind, options = split_name(name)
    try:
        order = (
            TypeAdapter(Seed).validate_python(options.pop("order")) if "order" in options else None
        )
    except ValidationError:
        raise DospaError(f"learner {name!r}: order must be a whole number from 0 up") from None
    return Entry(name, _find(kind).parse({"seed": seed} | options, f"learner {name!r}"), order)


def _find(kind: str) -> type[Learner]:
    if kind not in KINDS and ":" not in kind:
        examples = [join_name(known, {}) for known in KINDS]
        raise DospaError(f"unknown learner {kind!r}{suggest(kind, examples)}")
    try:
        found = pkgutil.resolve_name(KINDS.get(kind, kind))
    except (ImportError, AttributeError, ValueError) as error:
        raise DospaError(f"cannot import the learner {kind!r}: {error}") from None
    if not (isinstance(found, type) and issubclass(found, Learner)):
        raise DospaError(f"the learner {kind!r} is not a subclass of dospa.Learner")
    if missing := sorted(found.__abstractmethods__):
        raise DospaError(f"the learner {kind!r} does not define {', '.join(missing)}")
    return found
