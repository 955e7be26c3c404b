"""The spec of a run: what the user asks for. docs/runs.md describes every key."""

import hashlib
import json
import re
from collections import Counter
from itertools import chain, islice
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, SerializeAsAny

from dospa.data.features import Features, Pixels, parse_features
from dospa.data.infimnist import Generator
from dospa.errors import DospaError
from dospa.learners.registry import expand
from dospa.settings import Count, Location, Seed, Settings

ON_THE_FLY = "infimnist"
DEFAULT_EXAMPLES = 2_000_000
MOST_LEARNERS = 1000
# Keys that say where and how a run executes, and leave its results alone.
EXECUTION_KEYS = {"out", "workers", "cluster", "pairs_per_task", "checkpoint_seconds"}


def _as_list(value: Any) -> list[Any]:
    items = value.split(",") if isinstance(value, str) else value
    if not isinstance(items, list | tuple) or not items:
        raise DospaError("expected a list with at least one item")
    return list(items)


def _learner_names(value: Any) -> list[str]:
    names = list(islice(chain.from_iterable(map(expand, _as_list(value))), MOST_LEARNERS + 1))
    if len(names) > MOST_LEARNERS:
        raise DospaError(f"a run holds at most {MOST_LEARNERS} learners")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise DospaError(f"{name} is listed twice")
    return names


def _power_of_two(number: int) -> int:
    if number & (number - 1):
        raise DospaError(f"{number} is not a power of two")
    return number


class Evaluation(Settings):
    """When the models are scored: on a geometric grid, and at the end."""

    per_doubling: Literal[1, 2, 4, 8, 16] = 4
    shortest: Annotated[Count, AfterValidator(_power_of_two)] | None = None


class Spec(Settings):
    name: Annotated[str, Field(max_length=200)] | None = None
    data: Location | None = None
    generator: Generator | None = None
    examples: Count | None = None
    passes: Annotated[int, Field(ge=1, le=10**6)] = 1
    learners: Annotated[tuple[str, ...], BeforeValidator(_learner_names)] = (
        "linear",
        "dos-2",
        "dos-4",
        "dos-8",
    )
    features: Annotated[SerializeAsAny[Features], BeforeValidator(parse_features)] = Pixels()
    seed: Seed = 0
    pairs: Annotated[tuple[str, ...], BeforeValidator(_as_list)] | None = None
    validation: Count | None = None
    evaluation: Evaluation = Evaluation()
    certificates: bool = False

    out: Location | None = None
    workers: int | None = None
    cluster: Location | None = None
    pairs_per_task: Annotated[int, Field(ge=1)] | None = None
    checkpoint_seconds: Annotated[float, Field(ge=0)] | None = None

    @property
    def default_out(self) -> str:
        """A folder named from everything but the length, so that a longer run continues there."""
        keys = self.model_dump(exclude_defaults=True, exclude={"examples", *EXECUTION_KEYS})
        keys["features"] = self.features.model_dump(exclude_defaults=True) | {
            "kind": self.features.kind
        }
        digest = hashlib.sha256(json.dumps(keys, sort_keys=True).encode()).hexdigest()
        words = re.sub(r"[^\w-]+", "_", self.name or "_".join(self.learners), flags=re.ASCII)
        return f"runs/{words[:40].strip('_-') or 'run'}-{digest[:8]}"

    @property
    def flags_suffice(self) -> bool:
        """Whether the flags of `dospa run` can say everything here that changes results."""
        plain = Spec(features=parse_features(self.features.kind))
        keys = ("generator", "passes", "features", "validation", "evaluation")
        return all(getattr(self, key) == getattr(plain, key) for key in keys)
