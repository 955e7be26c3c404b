"""What `run.json` says of a run, and the rule for what may change when it is resumed."""

from typing import Any

import tomli_w

from dospa.data.infimnist import Generator, Infimnist
from dospa.data.source import DataInfo
from dospa.data.store import Store
from dospa.data.stream import Stream
from dospa.errors import DospaError
from dospa.experiment.plan import Plan
from dospa.experiment.spec import EXECUTION_KEYS
from dospa.learners.batch import Pair
from dospa.settings import Settings

RUN_VERSION = 1
# Keys that may differ on a resume, or that are compared in their resolved form instead.
_LOOSE_KEYS = {"name", "data", "generator", "examples", "learners", "pairs", "certificates"}


class Record(Settings):
    """What a run is, and what it has cost so far."""

    format: str = "dospa run"
    format_version: int = RUN_VERSION
    spec: dict[str, Any]
    data: DataInfo
    pairs: tuple[Pair, ...]
    pass_length: int | None  # of a store that is read more than once
    flags_suffice: bool  # whether the command line can say all that the spec does
    complete: bool = False
    versions: dict[str, str] = {}
    cpus: tuple[str, ...] = ()
    threads: int = 0
    seconds: float = 0.0  # on the wall, over all sittings
    stage_seconds: dict[str, float] = {}  # on the workers
    driver_bytes: int = 0

    @classmethod
    def of(cls, plan: Plan) -> "Record":
        spec = plan.spec.model_dump(mode="json", exclude=EXECUTION_KEYS, exclude_none=True)
        pass_length = plan.stream.source.length("train") if plan.spec.passes > 1 else None
        facts: dict[str, Any] = {
            "pass_length": pass_length,
            "flags_suffice": plan.spec.flags_suffice,
        }
        return cls(spec=spec, data=plan.info, pairs=plan.pairs, **facts)

    @property
    def spec_toml(self) -> str:
        return tomli_w.dumps(self.spec)

    def stream(self) -> Stream:
        """Generated data is made again, so that its store may be gone."""
        source: Infimnist | Store
        if self.data.generator:
            source = Infimnist(Generator.parse(self.data.generator))
        else:
            source = Store.open(self.spec["data"])
        if source.info.identity != self.data.identity:
            raise DospaError(f"the run's data has changed: it was {self.data.description}")
        return Stream(source, self.spec["examples"], self.spec.get("validation", 0))

    def differences(self, new: "Record") -> list[str]:
        """Why `new` is another experiment, and not this one continued."""
        found = [
            f"{key} was {self.spec.get(key, 'unset')} and is now {new.spec.get(key, 'unset')}"
            for key in sorted((self.spec.keys() | new.spec.keys()) - _LOOSE_KEYS)
            if self.spec.get(key) != new.spec.get(key)
        ]
        if self.data.identity != new.data.identity:
            found.append(f"the data was {self.data.description} and is now {new.data.description}")
        elif self.pairs != new.pairs:
            before, now = (",".join(r.spec.get("pairs", ["all"])) for r in (self, new))
            found.append(f"pairs was {before} and is now {now}")
        elif self.pass_length != new.pass_length and not found:
            found.append(f"the data had {self.pass_length} examples and now has {new.pass_length}")
        if new.spec["examples"] < self.spec["examples"]:
            found.append(f"examples was {self.spec['examples']} and can only grow")
        if gone := [name for name in self.spec["learners"] if name not in new.spec["learners"]]:
            found.append(f"learners can be added but not dropped, and {', '.join(gone)} is missing")
        return found
