"""Answers that are slow to make, shared among all viewers.

The console shares a process with ingestion. So an answer is kept for longer the more it cost and
the more answers are in demand, which bounds the console's share of a core however many watch.
"""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")
_IN_DEMAND_SECONDS = 15.0


@dataclass(slots=True)
class _Kept:
    asked: float = 0.0
    made: float = float("-inf")
    cost: float = 0.0
    version: Hashable = None
    value: Any = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class Cache:
    """Refreshing takes about `share` of the time, yet no answer is older than `longest` seconds."""

    def __init__(self, share: float, longest: float, size: int = 32) -> None:
        self._share, self._longest, self._size = share, longest, size
        self._kept: dict[Hashable, _Kept] = {}  # the least recently asked for first
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], T], version: Hashable = None) -> T:
        """An answer with the same `version` is up to date, whatever its age."""
        now = time.monotonic()
        with self._lock:
            kept = self._kept[key] = self._kept.pop(key, _Kept())
            kept.asked = now
            if len(self._kept) > self._size:
                del self._kept[next(iter(self._kept))]
            rivals = sum(now - it.asked < _IN_DEMAND_SECONDS for it in self._kept.values())
        with kept.lock:
            unchanged = version is not None and version == kept.version
            lifetime = min(kept.cost * rivals / self._share, self._longest)
            if not unchanged and now - kept.made > lifetime:
                kept.value, kept.cost = self._timed(make)
                kept.made, kept.version = time.monotonic(), version
            value: T = kept.value
            return value

    def clear(self) -> None:
        with self._lock:
            self._kept.clear()

    def _timed(self, make: Callable[[], T]) -> tuple[T, float]:
        began = time.thread_time()  # what ingestion goes without
        return make(), time.thread_time() - began


class SerialCache(Cache):
    """Makes its answers on one thread.

    More threads would each take a turn at the GIL from ingestion, and keep a heap of their own.
    """

    def __init__(self, share: float, longest: float) -> None:
        super().__init__(share, longest)
        self._maker = ThreadPoolExecutor(1, "console")

    def _timed(self, make: Callable[[], T]) -> tuple[T, float]:
        return self._maker.submit(super()._timed, make).result()
