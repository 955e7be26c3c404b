"""The state of a job, from its events: each stage's progress and time left, and the errors."""

import time
from collections import deque
from collections.abc import Callable, Sequence

from dospa.display import error_format, percent
from dospa.progress import Event, Standing

# The pace is that of the latest seconds, since a run starts slowly and speeds up.
_PACE_SECONDS = 20.0
_MAX_STANDINGS = 16


def format_duration(seconds: float) -> str:
    """A rounded form for people.

    >>> [format_duration(seconds) for seconds in (4.2, 200, 7300)]
    ['4 s', '3 min', '2 h 2 min']
    """
    hours, minutes = divmod(round(seconds / 60), 60)
    if seconds < 100:
        return f"{max(1, round(seconds))} s"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


class Stage:
    def __init__(self) -> None:
        self.done = self.total = 0
        self._work_left = 0.0
        self._marks: deque[tuple[float, float]] = deque()  # times, and the work done by then

    def advance(self, event: Event, now: float) -> None:
        # Measure the pace afresh after lost work, and after the first step, which may compile.
        if event.done < self.done or (event.done and not self.done):
            self._marks.clear()
        self.done, self.total = event.done, event.total or 0
        work, all_work = event.work or (self.done, self.total)
        self._work_left = all_work - work
        self._marks.append((now, work))
        while len(self._marks) > 2 and self._marks[1][0] < now - _PACE_SECONDS:
            self._marks.popleft()

    @property
    def seconds_left(self) -> float | None:
        """None when the stage is over, or its pace is not known yet."""
        (began, before), (now, work) = self._marks[0], self._marks[-1]
        is_known = before < work and self._work_left > 0 and now - began >= 1
        return self._work_left * (now - began) / (work - before) if is_known else None

    def __str__(self) -> str:
        count, seconds = f"{self.done:,} of {self.total:,}", self.seconds_left
        return count if seconds is None else f"{count}, about {format_duration(seconds)} left"


class Watch:
    """A `Progress` that records events, for the displays of a terminal, a log and a notebook."""

    def __init__(self) -> None:
        self.stages: dict[str, Stage] = {}
        self._standings: Sequence[Standing] = ()
        self._scored_on = "test"
        self._show: Callable[[float | None], str] = percent

    def __call__(self, event: Event) -> None:
        if event.total is not None:
            stage = self.stages.setdefault(event.text, Stage())
            stage.advance(event, time.monotonic())
        if event.standings:
            self._standings, self._scored_on = event.standings, event.scored_on
            self._show = error_format(event.task)

    @property
    def is_training(self) -> bool:
        training = self.stages.get("Training")
        return training is not None and training.done < training.total

    def table(self) -> list[list[str]]:
        """A header and a line for each learner, or for those with the lowest cumulative error."""
        shown, header = self._standings, ["learner", "cumulative", self._scored_on, "model"]
        if len(shown) > _MAX_STANDINGS:
            header[0] = f"best {_MAX_STANDINGS} of {len(shown):,} learners"
            shown = sorted(shown, key=lambda s: (s.cumulative_error is None, s.cumulative_error))
        lines = [
            [s.learner, *map(self._show, (s.cumulative_error, s.error)), s.model] for s in shown
        ]
        return [header, *lines[:_MAX_STANDINGS]] if lines else []
