"""What the driver hears of its workers' compiling. `task.guarded` sends the events."""

import uuid
from collections import Counter
from typing import Any

from distributed import Client

from dospa.progress import Event, Progress


class CompileWatch:
    def __init__(self, client: Client) -> None:
        self.topic = f"dospa-{uuid.uuid4().hex}"
        self._client, self._seconds = client, Counter[str]()
        self._has_begun = self._is_announced = False
        client.subscribe_topic(self.topic, self._hear)

    def _hear(self, event: tuple[float, Any]) -> None:
        """Runs on Dask's thread, which must not call the user's `progress`."""
        if event[1] is None:
            self._has_begun = True
        else:
            thread, seconds = event[1]
            self._seconds[thread] += seconds

    def announce(self, progress: Progress) -> None:
        """Say once that a worker has begun to compile."""
        if self._has_begun and not self._is_announced:
            self._is_announced = True
            progress(Event("Compiling kernels for this processor; later runs reuse them"))

    @property
    def seconds(self) -> float:
        """The longest that any thread has spent on compiling and loading kernels."""
        return max(self._seconds.copy().values(), default=0.0)

    def close(self) -> None:
        self._client.unsubscribe_topic(self.topic)
