"""Helpers that several test files share."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# For a run on imported data: one pass over all its rows as they are.
PLAIN = {"features": "pixels", "passes": 1, "validation": 0}
DOSPA = [sys.executable, "-m", "dospa"]
ALTERNATIVES = ["perceptron", "arow", "fm-2", "kernel-pa/budget=32"]
ALTERNATIVES += [f"dos-2/variant={rule}" for rule in ("sgd", "polyak", "flow")]
# Every stream option that an endless source can take.
ALTERED = {"label_noise": 0.05, "class_shares": {"4": 0.3}, "seed": 2}
ALTERED["change"] = {"at": 100_001, "relabel": {"3": "5", "5": "3"}, "permute_features": True}


def dospa_command(*arguments, **options):
    """Run the real command line in a new process."""
    command = [*DOSPA, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def digests(results):
    return dict(zip(results.learner.values, results.model_sha256.values, strict=True))


def files_of(folder):
    """Every file below a folder with its content, to show that nothing changed."""
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def interrupt_at(position):
    """A `progress` that presses Ctrl-C once training has come this far."""

    def progress(event):
        if event.text == "Training" and event.done >= position:
            raise KeyboardInterrupt

    return progress


def first_is_quick(cases):
    """Parameters of a test, with all but the first marked as slow."""
    return [cases[0], *(pytest.param(case, marks=pytest.mark.slow) for case in cases[1:])]
