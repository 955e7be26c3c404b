"""Where a report's numbers come from, and the command that repeats them."""

import json
import shlex
from typing import Any

from dospa.report.study import Run
from dospa.runs.spec import Spec

_FLAGS = ("data", "examples", "learners", "seed", "pairs")


def _as_toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {_as_toml(v)}" for k, v in value.items()) + "}"
    return json.dumps(value)


def repeat_command(spec: dict[str, Any]) -> str:
    """Flags for the keys that have one, and `--set` for any other that is not at its default."""
    kind = spec["features"]["kind"]
    defaults, words = Spec(features=kind).stored_keys(), ["dospa", "run", "--features", kind]
    for key, value in spec.items():
        items = value if isinstance(value, list) else [value]
        if key in _FLAGS and not (isinstance(value, list) and "," in "".join(items)):
            words += [f"--{key}", ",".join(map(str, items))]
        elif isinstance(value, dict) and value != defaults.get(key):
            words += [w for k, v in value.items() for w in ("--set", f"{key}.{k}={_as_toml(v)}")]
        elif value != defaults.get(key) and key != "name":
            words += ["--set", f"{key}={json.dumps(value)}"]
    return shlex.join(words)


def provenance(run: Run) -> dict[str, Any]:
    about = run.results.attrs
    cpus = ", ".join(about["cpus"]) or "processor not yet recorded"
    facts = {
        "Data": about["data"]["description"],
        "Examples": f"{about['examples']:,}",
        "Hardware": f"{about['threads']} worker threads; {cpus}",
        "Wall time": f"{about['seconds']:,.0f} s",
        "Versions": ", ".join(f"{name} {version}" for name, version in about["versions"].items()),
    }
    digests = {
        str(n): d
        for n, d in zip(run.results.learner.values, run.results.model_sha256.values, strict=True)
        if d
    }
    return {
        "title": run.title,
        "facts": facts,
        "digests": digests,
        "command": repeat_command(about["spec"]),
        "spec": about["spec_toml"],
        "uses_mnist": about["data"]["generator"] is not None,
    }
