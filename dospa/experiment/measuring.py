"""The tasks that turn the shares' states into one small result for the driver."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dospa.experiment.grouping import Share
from dospa.experiment.history import Scores
from dospa.experiment.job import Job
from dospa.experiment.scoring import Ballot, cast_ballot, count_ballots, join_pairs, pieces
from dospa.experiment.training import Advance, Usage, naming_the_pair
from dospa.kernels.rows import Rows
from dospa.learners.batch import Pairs
from dospa.learners.protocol import Arrays


@dataclass(frozen=True)
class Measurement:
    """Of one share."""

    share: Share
    counts: dict[str, np.ndarray]
    seconds: dict[str, np.ndarray]
    ballots: dict[str, Ballot]
    usage: Usage


@dataclass(frozen=True)
class Outcome:
    """Of one segment, over all pairs."""

    counts: dict[str, np.ndarray]
    seconds: dict[str, np.ndarray]
    scores: dict[str, Scores]
    usage: Usage
    longest_task_seconds: float


def _snapshot(job: Job, share: Share, name: str, state: Arrays, position: int) -> Arrays:
    learner = job.entries[name].learner
    models = learner.snapshot(job.setups[name], state, Pairs(share.pairs), position)
    learner.check_finite(*models.values())
    return {model: models[model] for model in learner.models}


def snapshots(job: Job, share: Share, reached: Advance, position: int) -> dict[str, Arrays]:
    return {n: _snapshot(job, share, n, state, position) for n, state in reached.states.items()}


def scored_rows(job: Job) -> Iterator[tuple[Rows, np.ndarray]]:
    """The examples that the run is scored on. A set of one block is packed once and kept."""
    classes = np.unique(job.pairs)
    if job.stream.scored_blocks == 1:
        if "scored" not in job.cache:
            examples = job.stream.scored(0, classes)
            job.cache["scored"] = list(pieces(examples, lambda x, rows: job.packer()(x, rows)))
        yield from job.cache["scored"]
    else:
        for block in range(job.stream.scored_blocks):
            yield from pieces(job.stream.scored(block, classes), job.packer())


def measure(job: Job, share: Share, reached: Advance, position: int, score: bool) -> Measurement:
    usage, ballots = Usage(), {}
    usage.add(reached.usage)
    for name, state in reached.states.items():
        learner, setup = job.entries[name].learner, job.setups[name]
        with naming_the_pair(job, share, name), usage.timing("evaluate"):
            learner.check_finite(*state.values())  # before it can reach a checkpoint
            if score:
                models = _snapshot(job, share, name, state, position)
                ballots[name] = cast_ballot(learner, setup, models, share.pairs, scored_rows(job))
    return Measurement(share, reached.counts, reached.seconds, ballots, usage)


def merge(job: Job, *measurements: Measurement) -> Outcome:
    trained = [m.usage.seconds.total() - m.usage.seconds["evaluate"] for m in measurements]
    outcome = Outcome({}, {}, {}, Usage(), max(trained))
    for measurement in measurements:
        outcome.usage.add(measurement.usage)
    for name in {name for m in measurements for name in m.share.learners}:
        own = [m for m in measurements if name in m.share.learners]
        outcome.counts[name] = join_pairs([(m.share.pairs, m.counts[name]) for m in own], axis=1)
        outcome.seconds[name] = np.sum([m.seconds[name] for m in own], axis=0)
        if own[0].ballots:
            outcome.scores[name] = count_ballots([m.ballots[name] for m in own], job.pairs)
    return outcome
