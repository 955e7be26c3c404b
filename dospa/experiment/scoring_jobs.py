"""Jobs on the saved models of finished runs: evaluating, merging, and checking certificates."""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from dospa.cluster.connect import Cluster, Target
from dospa.cluster.pool import Pool, open_pool
from dospa.data.infimnist import Generator, Infimnist
from dospa.data.source import GROUPS, Group, count_blocks
from dospa.data.store import Store
from dospa.data.stream import Stream
from dospa.errors import DospaError
from dospa.experiment import certificates, checks
from dospa.experiment.evaluation import Exam, sit
from dospa.experiment.merging import METHODS, can_merge, merge_models
from dospa.experiment.results import text
from dospa.experiment.run_folder import Record, RunFolder, load_models
from dospa.experiment.saved import Saved
from dospa.folder import Folder, resolve
from dospa.learners.registry import family_of
from dospa.progress import Progress, ignore

Path = str | os.PathLike[str]


def as_paths(runs: Path | Iterable[Path]) -> list[Path]:
    paths = [runs] if isinstance(runs, str | os.PathLike) else list(runs)
    if not paths:
        raise DospaError("name at least one run")
    return paths


def _stream_of(record: Record) -> Stream:
    """Generated data is made again, so that its store may be gone."""
    source: Infimnist | Store
    if record.data.generator:
        source = Infimnist(Generator.parse(record.data.generator))
    else:
        source = Store.open(record.spec["data"])
    if source.info.identity != record.data.identity:
        raise DospaError(f"the run's data has changed: it was {record.data.description}")
    return Stream(source, record.spec["examples"], record.spec.get("validation", 0))


def _own_exam(learners: Sequence[Saved], stream: Stream) -> Exam:
    read = partial(stream.scored, classes=np.unique(learners[0].pairs))
    return Exam(learners, stream.source.info, read, stream.scored_blocks)


def evaluate(
    runs: Path | Iterable[Path],
    data: Path,
    *,
    group: Group = "test",
    learners: Sequence[str] | None = None,
    cluster: Cluster = None,
    workers: int | None = None,
    progress: Progress = ignore,
) -> xr.Dataset:
    """Score the saved models of runs, or model files, on the "test" or "train" group of a store.

    Returns `error` and `mistakes` by learner and model, and the `size` that they are out of.
    With several runs, a learner's label starts with its run.
    """
    if group not in GROUPS:
        raise DospaError(f"a store has the groups train and test, not {group!r}")
    paths, store = as_paths(runs), Store.open(data)
    found = {
        f"{path}: {saved.name}" if len(paths) > 1 else saved.name: saved
        for path in paths
        for saved in load_models(path, learners)
    }
    exam = Exam(
        list(found.values()),
        store.info,
        partial(store.read, group),
        count_blocks(store.length(group)),
    )
    needs = partial(checks.to_read, store)
    with open_pool(Target(cluster, workers), exam.blocks * len(found), needs, progress) as pool:
        return sit(exam, pool, list(found)).assign_attrs(group=group, source=store.info.description)


def merge(
    runs: Path | Iterable[Path],
    *,
    learners: Sequence[str] | None = None,
    model: str = "average",
    out: Path | None = None,
    cluster: Cluster = None,
    workers: int | None = None,
    progress: Progress = ignore,
) -> xr.Dataset:
    """Merge the learners of these runs that differ only in their seeds, in each of four ways.

    Returns the merged models' errors on the first run's test set, as `evaluate` does. With `out`,
    the merged models are saved there as a file that `evaluate` and `predict` accept.
    """
    paths = as_paths(runs)
    records = [RunFolder.open(path)[1] for path in paths]
    if len({record.spec.get("validation") for record in records}) > 1:
        raise DospaError("the runs hold out different examples, so no set is new to all of them")
    families = _families(saved for path in paths for saved in load_models(path, learners))
    if not families:
        raise DospaError(
            "nothing to merge: that takes two linear or DoS learners that differ only in seeds"
        )
    if out is not None:
        parent, name = resolve(out).rsplit("/", 1)
        if len(families) > 1:
            raise DospaError(
                f"a file holds one merge; choose one of {', '.join(families)} with --learners"
            )
        if Folder(parent).exists(name):
            raise DospaError(f"{out} already exists")
    merged = [merge_models(members, model) for members in families.values()]
    stream = _stream_of(records[0])
    needs = partial(checks.to_read, stream.source)
    with open_pool(Target(cluster, workers), len(merged), needs, progress) as pool:
        scores = sit(_own_exam(merged, stream), pool, list(families))
    if out is not None:
        Folder(parent).write(name, merged[0].encode("model"), durable=True)
    return scores.assign(merged=("learner", [len(members) for members in families.values()]))


def _families(learners: Iterable[Saved]) -> dict[str, list[Saved]]:
    families: dict[str, list[Saved]] = {}
    for saved in filter(can_merge, learners):
        families.setdefault(family_of(saved.name), []).append(saved)
    return {name: members for name, members in families.items() if len(members) > 1}


def merge_variables(learners: list[Saved], stream: Stream, pool: Pool) -> dict[str, Any]:
    """For the results of a run that has several seeds of a learner."""
    families = _families(learners)
    if not families:
        return {}
    scores = sit(
        _own_exam([merge_models(m) for m in families.values()], stream), pool, list(families)
    )
    return {
        "merge_family": text(families),
        "merge_method": text(METHODS),
        "merge_mistakes": (("merge_family", "merge_method"), scores.mistakes.values),
    }


def check_certificates(run: Path) -> dict[str, bool]:
    """Check each certificate that a run found, again from the data. Maps pairs to the verdicts."""
    folder, record = RunFolder.open(run)
    if not record.spec["certificates"]:
        raise DospaError(
            f"{folder.folder} has no certificates to check; run it with --certificates"
        )
    source, classes = _stream_of(record).source, record.data.classes
    found = {pair: c for pair, c in certificates.load(folder.folder).items() if c.positions}
    return {
        f"{classes[i]}-{classes[j]}": certificates.holds(source, c) for (i, j), c in found.items()
    }
