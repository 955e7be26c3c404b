"""Online passive-aggressive learning experiments on data larger than memory."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that `import dospa` and `dospa --help` start at once.
_HOMES = {
    "DoSModel": "learners.dos_model",
    "DospaError": "errors",
    "Learner": "learners.protocol",
    "Recipe": "experiment.generation",
    "Spec": "experiment.spec",
    "average": "learners.dos_model",
    "check_certificates": "experiment.scoring_jobs",
    "connect": "cluster.connect",
    "dry_run": "api",
    "evaluate": "experiment.scoring_jobs",
    "generate": "experiment.generation",
    "init": "starter",
    "inspect": "experiment.inspection",
    "load_results": "experiment.results",
    "mean_form": "learners.dos_model",
    "merge": "experiment.scoring_jobs",
    "run": "api",
    "spreadsheet_safe": "report.table",
    "summarize": "experiment.summary",
    "verify": "experiment.generation",
    "write_report": "api",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dospa' has no attribute {name!r}")
    return getattr(importlib.import_module(f"dospa.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
