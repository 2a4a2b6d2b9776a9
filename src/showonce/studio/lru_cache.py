"""A least-recently-used cache with a cost budget."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")
_MIN_ENTRY_COUNT = 2


class LruCache(Generic[Value]):
    """Thread-safe. Each value costs 1 of the budget unless `cost` says otherwise."""

    def __init__(self, budget: int, cost: Callable[[Value], int] = lambda _: 1) -> None:
        self._budget, self._cost, self._total_cost = budget, cost, 0
        self._entries: dict[Hashable, Value] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Value | None:
        with self._lock:
            if key in self._entries:
                self._entries[key] = self._entries.pop(key)
            return self._entries.get(key)

    def put(self, key: Hashable, value: Value) -> Value:
        with self._lock:
            if key in self._entries:
                self._total_cost -= self._cost(self._entries.pop(key))
            self._entries[key] = value
            self._total_cost += self._cost(value)
            while self._total_cost > self._budget and len(self._entries) > _MIN_ENTRY_COUNT:
                self._total_cost -= self._cost(self._entries.pop(next(iter(self._entries))))
        return value

    def get_or_create(self, key: Hashable, create: Callable[[], Value]) -> Value:
        value = self.get(key)
        return self.put(key, create()) if value is None else value
