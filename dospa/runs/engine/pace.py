"""How long the stream takes, which sets the length of segments and the time left."""

from dospa.runs.engine.outcome import Outcome
from dospa.runs.engine.placement import Placement
from dospa.runs.engine.training import Segment
from dospa.runs.plan import Plan

# Threads and tasks cost time at a segment's start, so segments lengthen with their numbers.
_SECONDS_PER_TASK = 0.01
_COPYING_SHARE = 0.1  # the most of a segment that copying the states may take


class Pace:
    """Estimates time per example and per test point, as tests grow rarer."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._stream = plan, plan.stream
        self._per_example = self._per_test = 0.0
        self.segment_seconds = 0.0  # until one has been timed, segments are as short as can be
        self.spent = 0.0

    def observe(self, segment: Segment, outcome: Outcome, placement: Placement) -> None:
        timings, limit = outcome.timings, self._plan.spec.checkpoint_seconds
        n_tasks = len(placement.assignments)
        turns = max(1, n_tasks / len(placement.threads))  # tasks of one thread, one after another
        in_stream = turns * max(timing.in_stream for timing in timings)
        in_tests = turns * max(timing.in_tests for timing in timings)
        self._per_example = in_stream / max(1, segment.stop - segment.start)
        self._per_test = in_tests / len(segment.tests) if segment.tests else self._per_test
        self.spent += in_stream + in_tests
        usual = 1 + len(timings) ** 0.5 + _SECONDS_PER_TASK * n_tasks
        seconds = max(usual, max(timing.in_copying for timing in timings) / _COPYING_SHARE)
        self.segment_seconds = seconds if limit is None else min(seconds, limit)

    def _tests(self, start: int, stop: int) -> list[int]:
        grid = self._plan.scoring_grid
        return [*grid.between(start, stop), *[stop] * (stop in grid or stop == self._stream.length)]

    def seconds(self, start: int, stop: int) -> float:
        tests = len(self._tests(start, stop)) * (start < stop)
        return (stop - start) * self._per_example + tests * self._per_test

    def next_segment(self, start: int, goal: int) -> Segment:
        """End it at the first block boundary or test point after `segment_seconds`."""
        plan, stream = self._plan, self._stream
        goal = min(goal, stream.settled) if start < stream.settled else goal
        stop, left = start, self.segment_seconds
        while stop < goal:
            reach = stop + int(left / max(self._per_example, 1e-12))
            end = min(stream.block_at(min(reach, goal))[2], plan.scoring_grid.after(stop), goal)
            left, stop = left - self.seconds(stop, end), end
            if left <= 0 or plan.spec.keep_models:
                break
        return Segment(start, stop, plan.counting_points(start, stop), self._tests(start, stop))
