"""The errors of learners in training, for the progress display."""

from dospa.learners.registry import Entry
from dospa.learners.voting import is_vote, pair_sizes
from dospa.progress import Standing, TrainingEvent
from dospa.runs.output.history import History
from dospa.runs.plan import Plan


class Standings:
    def __init__(self, plan: Plan, entries: dict[str, Entry]) -> None:
        self._plan, self._entries, self._is_vote = plan, entries, is_vote(plan.pairs)
        self._decisions = 0  # that one model is scored on

    def event(self, position: int, histories: dict[str, History]) -> TrainingEvent:
        event = TrainingEvent("Training", position, self._plan.stream.length)
        event.scored_on = "validation" if self._plan.spec.validation else "test"
        event.standings = [self._standing(self._entries[n], own) for n, own in histories.items()]
        return event

    def _standing(self, entry: Entry, history: History) -> Standing:
        model, error = entry.models.index(entry.main_model), None
        if len(history.test_at) and len(history.labels):
            wrong = history.errors if self._is_vote else history.pair_errors
            error = float(wrong[-1, model].sum() / self._count_decisions(history))
        return Standing(entry.name, history.cumulative_error, entry.main_model, error)

    def _count_decisions(self, history: History) -> int:
        if self._is_vote:
            return len(history.labels)
        self._decisions = self._decisions or pair_sizes(self._plan.pairs, history.labels).sum()
        return self._decisions
