"""The variables of a run's results that come from testing on examples before training on them."""

from typing import Any

import numpy as np

from dospa.learners.problem import rate
from dospa.runs.output.history import MISTAKES, SEEN, History, count_unseen
from dospa.runs.output.learner_files import LearnerFile
from dospa.runs.output.manifest import RunManifest
from dospa.runs.prequential import ABSOLUTE, BASELINES, EXAMPLES, LOSS, N_SUMS, WINDOW_ENDS

_NOISE_DEVIATIONS = 5  # the highest of many windows lies some three above their mean by chance


def _sums_at(history: History, points: np.ndarray) -> np.ndarray:
    """The cumulative sums (point, sum), which are NaN where they were not kept."""
    kept, sums = np.append(0, history.losses_at), np.vstack([np.zeros(N_SUMS), history.losses])
    at = kept.searchsorted(points.clip(0)).clip(max=len(kept) - 1)
    return np.where((kept[at] == points.clip(0))[:, None], sums[at], np.nan)


def _was_tested_throughout(file: LearnerFile, manifest: RunManifest) -> bool:
    end = min(file.position, manifest.pass_length or file.position)
    return file.history.losses_at[-1:].tolist() == [end]


def _from_counts(file: LearnerFile, points: np.ndarray, manifest: RunManifest) -> np.ndarray:
    """The sums of a classifier with one part, from that part's count of mistakes."""
    history, sums = file.history, np.full((len(points), N_SUMS), np.nan)
    first, last = (
        file.entry.seen_before.get(manifest.data.identity, 0),
        manifest.pass_length or 2**62,
    )
    counts = count_unseen(history.counts[:, 0, [SEEN, MISTAKES]].T, history.count_at, first, last)
    sums[points.searchsorted(history.count_at), :2] = counts.T
    return np.where((points <= last)[:, None], sums, np.nan)


def _kappa(history: History) -> float:
    """Cohen's kappa: the accuracy beyond that of chance, with the same shares of classes."""
    (labels, predictions), (count, mistakes) = history.loss_classes, history.losses[-1, :2]
    by_chance = count**2 - labels.astype(float) @ predictions
    return float(1 - rate(count * mistakes, by_chance))


def recovery_time(errors: np.ndarray, ends: np.ndarray, at: int, window: int) -> float:
    """The examples from a change to the first window that has lost nine tenths of the error's rise.

    The rise is measured from the mean of the windows between `at / 2` and `at`. If their noise
    could explain it, the time is 0. If the error stays high, it is NaN.

    >>> recovery_time(np.array([0.1, 0.5, 0.3, 0.12]), np.array([100, 200, 300, 400]), 100, 100)
    200.0
    """
    errors, ends = errors[np.isfinite(errors)], ends[np.isfinite(errors)]
    before, rises = errors[(at / 2 < ends) & (ends <= at)], errors[ends > at]
    if not (len(before) and len(rises)):
        return np.nan
    rises, peak = rises - before.mean(), rises.argmax()
    if rises[peak] <= _NOISE_DEVIATIONS * before.std():
        return 0.0
    back = ends[ends > at][peak:][rises[peak:] <= 0.1 * rises[peak]]
    return float(max(back[0] - window - at, 0)) if len(back) else np.nan


def prequential_variables(
    manifest: RunManifest, files: dict[int, LearnerFile], points: np.ndarray
) -> dict[str, Any]:
    """`files` are by the numbers of their learners."""
    problem, spec, count = manifest.problem, manifest.spec, len(manifest.learners)
    tested = {
        k: file.history for k, file in files.items() if _was_tested_throughout(file, manifest)
    }
    if not (tested or len(problem) == 1 or spec.is_prequential):
        return {}
    sums, last = np.full((count, len(points), N_SUMS), np.nan), np.full((count, N_SUMS), np.nan)
    kappa = np.full(count, np.nan)
    for k, file in files.items():
        if history := tested.get(k):
            sums[k], last[k], kappa[k] = (
                _sums_at(history, points),
                history.losses[-1],
                _kappa(history),
            )
        elif len(problem) == 1 and manifest.data.classes:
            sums[k] = _from_counts(file, points, manifest)

    def errors(sums: np.ndarray, name: str, axis: str) -> dict[str, Any]:
        furthest = sums[np.isfinite(sums[..., -1]).sum(axis=1).argmax()].T
        return {
            f"{name}_error": (
                ("learner", axis),
                problem.error(sums[..., LOSS], sums[..., EXAMPLES]),
            ),
            f"baseline_{name}_error": (
                ("baseline", axis),
                problem.error(furthest[BASELINES], furthest[EXAMPLES]),
            ),
        }

    variables = {
        "baseline": np.array(problem.baselines, object),
        **errors(sums, "prequential", "point"),
    }
    variables["prequential_size"] = ("learner", "point"), sums[..., EXAMPLES]
    variables["prequential_loss"] = ("learner", "point"), sums[..., LOSS]
    if manifest.data.classes:
        variables["kappa"] = "learner", kappa
    else:
        variables["prequential_mae"] = "learner", rate(last[:, ABSOLUTE], last[:, EXAMPLES])
        variables["prequential_r2"] = "learner", 1 - rate(last[:, LOSS], last[:, BASELINES.start])
    if window := spec.window:
        delay = spec.delay or 0
        ends = np.fromiter(WINDOW_ENDS.between(0, manifest.length - delay + 1), np.int64)
        ends = ends[ends >= min(window, ends.max(initial=0))]
        within = np.full((count, len(ends), N_SUMS), np.nan)
        for k, history in tested.items():
            within[k] = _sums_at(history, ends) - _sums_at(history, ends - window)
        variables |= {"window_end": ends + delay, **errors(within, "window", "window_end")}
        change = spec.stream and spec.stream.change
        if at := change.at if change else manifest.data.change_at:
            curves = variables["window_error"][1]
            times = [recovery_time(curve, ends + delay, at, window) for curve in curves]
            variables["recovery_time"] = "learner", times, {"change_at": at}
    return variables
