"""A run's settings as a few short values, for telling runs apart."""

from typing import Any

from dospa.data.infimnist.generator import Generator
from dospa.data.source import DataInfo
from dospa.learners.one_vs_one import Pairs
from dospa.learners.problems import make_problem
from dospa.runs.spec import Spec
from dospa.settings import Settings


def _changed(settings: Settings | None) -> list[str]:
    if settings is None:
        return []
    before = type(settings)().model_dump()
    return [f"{k}={value}" for k, value in settings.model_dump().items() if value != before[k]]


def settings_of(spec: Spec, data: DataInfo) -> dict[str, Any]:
    """Everything but the learners. Tables give only the options that are not at their defaults."""
    problem = make_problem(spec.multiclass, data.classes, spec.pairs)
    generator = Generator.parse(data.generator) if data.generator else None
    return {
        "data": (spec.data or "infimnist").rstrip("/").split("/")[-1],
        "generator": "/".join(_changed(generator)) or None,
        "examples": spec.examples,
        "passes": spec.passes,
        "features": "/".join([spec.features.kind, *_changed(spec.features)]),
        "task": data.task,
        "protocol": spec.protocol,
        "multiclass": problem.kind if data.classes else None,
        "pairs": ",".join(spec.pairs or ["all"]) if isinstance(problem, Pairs) else None,
        "class_weight": spec.class_weight and str(spec.class_weight),
        "delay": spec.delay,
        "seed": spec.seed,
        "validation": spec.validation,
        "stream": "/".join(_changed(spec.stream)) or None,
        "start_from": spec.start_from,
    }
