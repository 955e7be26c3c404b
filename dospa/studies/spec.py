"""What a study is asked to do, and the runs that this makes."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Annotated, Any, Self

from pydantic import Field

from dospa.data.ingest.readers.listing import is_path
from dospa.data.sources import is_name
from dospa.errors import DospaError
from dospa.learners.registry import join_name, split_name
from dospa.runs.own_data import IMPORT_KEYS
from dospa.runs.spec import Learners, Spec
from dospa.settings import Location, PathLike, Settings, read_toml, suggest
from dospa.storage.folder import folder_and_name

MAX_RUNS = 100_000
_RUN_KEYS = (Spec.model_fields.keys() | IMPORT_KEYS) - {
    "data",
    "learners",
    "out",
    "workers",
    "cluster",
}


def _require_run_keys(keys: dict[str, Any]) -> None:
    for key in keys:
        if key in StudySpec.model_fields.keys() - {"name", "keys"}:
            raise DospaError(f"{key} belongs to the whole study, and not to one data set")
        if key.partition(".")[0] not in _RUN_KEYS:
            raise DospaError(f"unknown key {key!r}{suggest(key, sorted(_RUN_KEYS))}")


@dataclass(frozen=True)
class DataSet:
    name: str
    data: Any  # as for a run
    keys: dict[str, Any]  # for its runs alone

    @classmethod
    def of(cls, given: Any, number: int) -> Self:
        keys = dict(given) if isinstance(given, dict) else {"data": given}
        if (data := keys.pop("data", None)) is None:
            raise DospaError(f"data set {number} needs the key data")
        name = f"data {number}"
        if is_path(data):
            name = (
                data if is_name(str(data)) else folder_and_name(data)[1].partition(".")[0] or name
            )
        name = str(keys.pop("name", name))
        _require_run_keys(keys)
        return cls(name, data, keys)

    @property
    def folder_name(self) -> str:
        return re.sub(r"[^\w=-]+", "_", self.name)[:100].lower()


@dataclass(frozen=True)
class Method:
    """A learner with one value of each key that has a list."""

    learner: str
    keys: dict[str, Any]

    @property
    def name(self) -> str:
        settings = ", ".join(f"{key}={value}" for key, value in self.keys.items())
        return f"{self.learner} ({settings})" if settings else self.learner

    def repeat(self, number: int, seed: int) -> str:
        """The name of the learner, with a seed that counts up from its own or the run's."""
        kind, options = split_name(self.learner)
        own = options.get("seed", str(seed))  # the run refuses one that is no number
        seeded = {"seed": int(own) + number} if number and own.isdecimal() else {}
        return join_name(kind, options | seeded)


class StudySpec(Settings):
    name: Annotated[str | None, Field(max_length=200)] = None
    data: Any = None
    learners: Learners = Spec.model_fields["learners"].default
    repeats: Annotated[int, Field(ge=1, le=1000)] = 1
    out: Location = "runs/study"
    workers: int | None = None
    cluster: Location | None = None
    keys: dict[str, Any] = {}  # of runs and imports

    @classmethod
    def of(cls, file: PathLike | None, keys: dict[str, Any]) -> Self:
        """`keys` that are not None replace those of the file."""
        given = (read_toml(file) if file else {}) | {k: v for k, v in keys.items() if v is not None}
        own = {key: given.pop(key) for key in cls.model_fields.keys() - {"keys"} & given.keys()}
        _require_run_keys(given)
        spec = cls(**own, keys=given)
        sizes = len(spec.data_sets()), len(spec.learners), spec.repeats
        if (count := prod(sizes) * prod(map(len, spec.lists.values()))) > MAX_RUNS:
            raise DospaError(f"a study holds at most {MAX_RUNS:,} runs, and this has {count:,}")
        for key, values in spec.lists.items():
            if len(set(map(str, values))) < max(len(values), 1):
                raise DospaError(f"{key}: a list needs at least one value, and each only once")
        return spec

    @property
    def lists(self) -> dict[str, list[Any]]:
        """The spec keys that multiply the learners. `pairs` does so as a list of lists."""
        return {
            key: values
            for key, values in self.keys.items()
            if isinstance(values, list) and key not in IMPORT_KEYS
            if key != "pairs" or all(isinstance(value, list) for value in values)
        }

    def data_sets(self) -> list[DataSet]:
        listed = self.data if isinstance(self.data, list | tuple) else [self.data]
        if self.data is None or not listed:
            raise DospaError("name the data sets, as in --data a.csv --data b.csv")
        found = [DataSet.of(given, number) for number, given in enumerate(listed, 1)]
        name, count = Counter(data.folder_name for data in found).most_common(1)[0]
        if count > 1:
            raise DospaError(f"two data sets are called {name!r}; give each a name, in a table")
        for data in found:
            for key in data.keys.keys() & self.lists:
                raise DospaError(f"{data.name} sets {key}, for which the study has a list")
        return found

    def methods(self) -> Iterator[Method]:
        for learner, *values in product(self.learners, *self.lists.values()):
            yield Method(learner, dict(zip(self.lists, values, strict=True)))
