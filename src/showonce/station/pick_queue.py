"""The picks of the latest frame that a client has not taken yet."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from showonce.station.reasons import Outcome, Reason
from showonce.station.results import FindResult, Pick


class PickQueue:
    """One table has one queue, shared by all links. A `client` is any object that identifies one connection.

    Only the client whose find filled the queue can take from it. In place of a pick, a method returns the reason why
    there is none; Reason.NONE means that no part is left.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._owner: object = None
        self._picks: deque[Pick] = deque()
        self._reason_when_empty = Reason.NO_QUEUE

    def find_first_pick(self, client: object, find: Callable[[], FindResult]) -> Pick | Reason:
        """Replace the queue with the picks of `find()`, and take the first."""
        with self.discard_picks():
            result = find()
            if result.outcome is not Outcome.OK:
                return result.reason
            self._owner, self._picks = client, deque(result.picks)
            # A client must not conclude that the table is empty while refused parts lie on it.
            self._reason_when_empty = result.refusals[0].reason if result.refusals else Reason.NONE
            return self._pop_pick()

    def take_next_pick(self, client: object) -> Pick | Reason:
        with self._lock:
            return self._pop_pick() if client is self._owner else Reason.NO_QUEUE

    @contextmanager
    def discard_picks(self) -> Iterator[None]:
        """Empty the queue, and block other clients' use of it until the request in the block has finished."""
        with self._lock:
            self._owner = None
            self._picks.clear()
            self._reason_when_empty = Reason.NO_QUEUE
            yield

    def _pop_pick(self) -> Pick | Reason:
        return self._picks.popleft() if self._picks else self._reason_when_empty
