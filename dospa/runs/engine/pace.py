"""How long the stream takes, which sets the length of segments and the time left."""

from dospa.runs.engine.outcome import Outcome
from dospa.runs.engine.placement import Placement
from dospa.runs.engine.training import Segment
from dospa.runs.plan import Plan

# Threads and tasks cost time at a segment's start, so segments lengthen with their numbers.
_SECONDS_PER_TASK = 0.01
_COPYING_SHARE = 0.1  # the most of a segment that copying the states may take
_TALLY_BYTES = 2**27  # the most that a task sends of its tested examples, beyond one block's


class Pace:
    """Estimates time per example and per test point, as tests grow rarer."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._per_example = self._per_test = 0.0
        self.segment_seconds = 0.0  # until one has been timed, segments are as short as can be
        self.spent = 0.0

    def observe(self, segment: Segment, outcome: Outcome, placement: Placement) -> None:
        timings, limit = outcome.timings, self.plan.spec.checkpoint_seconds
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

    def seconds(self, start: int, stop: int) -> float:
        tests = len(self.plan.test_points(start, stop)) * (start < stop)
        return (stop - start) * self._per_example + tests * self._per_test

    def next_segment(self, start: int, goal: int) -> Segment:
        """End it at the first block boundary or test point after `segment_seconds`."""
        plan, stream = self.plan, self.plan.stream
        ends = stream.settled, plan.calibration_rows.start
        goal = min([goal, *(end for end in ends if end > start)])
        if plan.tested and len(plan.problem) > 1 and start < stream.first_pass:
            each = len(plan.tested) * plan.problem.empty_tally(1, 1).nbytes
            goal = min(goal, stream.block_at(start + _TALLY_BYTES // each)[2])
        stop, left = start, self.segment_seconds
        while stop < goal:
            reach = stop + int(left / max(self._per_example, 1e-12))
            end = min(stream.block_at(min(reach, goal))[2], plan.scoring_grid.after(stop), goal)
            left, stop = left - self.seconds(stop, end), end
            if left <= 0 or plan.spec.keep_models:
                break
        points = plan.counting_points(start, stop), plan.test_points(start, stop)
        return Segment(start, stop, *points, plan.loss_points(start, stop))
