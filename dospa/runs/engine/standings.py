"""What the progress display is told of training: the learners' errors, and the work left."""

from dospa.learners.registry import Entry
from dospa.learners.voting import is_vote, pair_sizes
from dospa.progress import Event, Standing
from dospa.runs.engine.evaluating import SegmentResult
from dospa.runs.output.history import History
from dospa.runs.plan import Plan


class Standings:
    def __init__(self, plan: Plan, entries: dict[str, Entry]) -> None:
        self._plan, self._entries, self._is_vote = plan, entries, is_vote(plan.pairs)
        self._decisions = 0  # that one model is scored on
        self._seconds = self._seconds_per_test = 0.0  # on the workers

    def starting(self, position: int) -> Event:
        return Event("Training", position, self._plan.stream.length, work=(self._seconds,) * 2)

    def event(
        self, start: int, stop: int, result: SegmentResult, histories: dict[str, History]
    ) -> Event:
        """Test points thin out as a run goes on, so their time is counted apart."""
        length, seconds = self._plan.stream.length, result.usage.seconds
        scoring = seconds["evaluate"] if result.scores else 0.0
        self._seconds += seconds.total()
        self._seconds_per_test = scoring or self._seconds_per_test
        tests = len([*self._plan.scoring_grid.between(stop, length)]) + (stop < length)
        left = (seconds.total() - scoring) * (length - stop) / max(1, stop - start)
        return Event(
            "Training",
            stop,
            length,
            work=(self._seconds, self._seconds + left + tests * self._seconds_per_test),
            scored_on=self._plan.spec.scored_set,
            standings=[self._standing(self._entries[n], own) for n, own in histories.items()],
        )

    def _standing(self, entry: Entry, history: History) -> Standing:
        model, error = entry.models.index(entry.main_model), None
        if len(history.test_at) and len(history.labels):
            wrong = history.errors if self._is_vote else history.pair_errors
            error = float(wrong[-1, model].sum() / self._count_decisions(history))
        first = entry.seen_before.get(self._plan.info.identity, 0)
        online = history.cumulative_error(first, self._plan.stream.source_length)
        return Standing(entry.name, online, entry.main_model, error)

    def _count_decisions(self, history: History) -> int:
        if self._is_vote:
            return len(history.labels)
        self._decisions = self._decisions or pair_sizes(self._plan.pairs, history.labels).sum()
        return self._decisions
