"""Names that stand for a class and its options: `svm/basis=20`, or `module:Class/key=value`."""

import pkgutil
import re
from typing import Any

from dospa.errors import DospaError
from dospa.settings import suggest

# A slash starts an option only where a key follows, so a value may be a path.
_BEFORE_KEY = r"(?=\w+=)"


def split_names(text: str) -> list[str]:
    """At the commas that are not in brackets.

    >>> split_names("linear,my:Net/sizes=(4,4)")
    ['linear', 'my:Net/sizes=(4,4)']
    """
    return re.split(r",(?![^(\[]*[)\]])", text)


def split_options(name: str) -> tuple[str, dict[str, str]]:
    """The kind and the options that a name spells out.

    >>> split_options("my:Learner/start=data/w.npy/seed=1")
    ('my:Learner', {'start': 'data/w.npy', 'seed': '1'})
    """
    kind, *settings = re.split("/" + _BEFORE_KEY, name.strip())
    options = dict(re.sub("%2F" + _BEFORE_KEY, "/", text).split("=", 1) for text in settings)
    if "/" in kind or len(options) < len(settings):
        raise DospaError(f"{name!r}: write each option once, as in dos-8/seed=1")
    return kind, options


def join_options(kind: str, options: dict[str, Any]) -> str:
    settings = (f"{key}={value}" for key, value in sorted(options.items()))
    return "/".join([kind, *(re.sub("/" + _BEFORE_KEY, "%2F", text) for text in settings)])


def find_class(kind: str, table: dict[str, str], base: Any) -> Any:
    """The subclass of `base` that the table lists for the kind, or that `module:Class` names."""
    noun = base.__name__.lower()
    if kind not in table and ":" not in kind:
        raise DospaError(f"unknown {noun} {kind!r}{suggest(kind, list(table))}")
    try:
        found = pkgutil.resolve_name(table.get(kind, kind))
    except Exception as error:  # importing runs the user's module
        raise DospaError(f"cannot import the {noun} {kind!r}: {error}") from None
    if not (isinstance(found, type) and issubclass(found, base)):
        more = ", and has no partial_fit or learn_one" * (noun == "learner")
        raise DospaError(f"the {noun} {kind!r} is not a subclass of dospa.{base.__name__}{more}")
    if missing := sorted(getattr(found, "__abstractmethods__", ())):
        raise DospaError(f"the {noun} {kind!r} does not define {', '.join(missing)}")
    return found
