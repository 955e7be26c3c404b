"""The loss of workers, which whoever has a checkpoint recovers from."""

from collections.abc import Iterable

MAX_LOSSES = 6  # in a row, with no progress between them
LOSS_CAUSE = (
    f"its worker died or paused {MAX_LOSSES} times in a row; it may be out of memory, or the"
    " network may be dropping connections"
)


class WorkersLostError(Exception):
    """Workers with tasks or state went away, or stalled. Dask may not have said which."""

    def __init__(
        self, gone: Iterable[str] = (), stalled: Iterable[str] = (), paused: Iterable[str] = ()
    ) -> None:
        self._gone, self._stalled = sorted(gone), sorted(stalled)
        # The workers that their own tasks may have brought down, as by using too much memory.
        self.victims = [*self._gone, *paused]
        self.may_be_a_tasks_fault = bool(self.victims) or not self._stalled

    def __str__(self) -> str:
        if self._stalled and not self._gone:
            return f"Moving the work of {', '.join(self._stalled)}"
        if not self._gone and isinstance(self.__cause__, OSError):
            return "Lost a worker, or a connection to the cluster"
        return ", ".join(["Lost a worker", *self._gone[:3]])
