"""What the driver hears of its workers' waiting for storage. `task.guarded` sends the events."""

import uuid
from collections import deque

from distributed import Client

from dospa.storage import outages


class OutageWatch:
    def __init__(self, client: Client) -> None:
        self.topic = f"dospa-{uuid.uuid4().hex}"
        self._client, self._notices = client, deque[tuple[str, str]]()
        # The handler runs on Dask's thread, where a warning would not name the user's line.
        client.subscribe_topic(self.topic, lambda event: self._notices.append(event[1]))

    def announce(self) -> None:
        while self._notices:
            outages.announce(*self._notices.popleft())

    def close(self) -> None:
        self._client.unsubscribe_topic(self.topic)
