"""The command that repeats a run."""

import json
import shlex
from typing import Any

from dospa.runs.spec import Spec

_FLAGS = ("data", "examples", "learners", "seed", "multiclass", "pairs", "delay", "window")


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
