"""dospa's errors and warnings."""

from typing import Any


class DospaError(ValueError):
    """A problem that the user can mend, such as a bad option or a damaged file.

    Its message names the cause. The command line shows it without a traceback.
    """

    @classmethod
    def of_all(cls, problems: list[str]) -> "DospaError":
        """One error that lists all the problems."""
        if len(problems := list(dict.fromkeys(problems))) == 1:
            return cls(problems[0])
        shown = problems[:20] + [f"and {len(problems) - 20:,} more"] * (len(problems) > 20)
        return cls("\n- ".join([f"there are {len(problems):,} problems:", *shown]))


class LearnerError(DospaError):
    """Some learners of a run failed.

    Attributes:
        failures: A message with the cause for each failed learner, by the learner's name.
        advice: What to do next. It ends the error's message, and may be empty.
        results: The run's results if the other learners finished, and otherwise None.
    """

    results: Any = None

    def __init__(self, failures: dict[str, str], advice: str = "") -> None:
        super().__init__(failures, advice)
        self.failures, self.advice = failures, advice

    def __str__(self) -> str:
        return ". ".join(filter(None, [*self.failures.values(), self.advice]))


class DospaWarning(UserWarning):
    """A warning that the job goes on, but that its result may not be what was meant."""
