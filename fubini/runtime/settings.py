"""How a circuit's calls are run: their limits, their progress and their workers."""

import math
import numbers
from contextlib import AbstractContextManager
from typing import Any, Self

from fubini.errors import BudgetError, FubiniError
from fubini.runtime.advice import advice
from fubini.runtime.blocks import Lock
from fubini.runtime.budget import DEFAULT_MEMORY, Budget, Progress, tick
from fubini.runtime.collector import defer_full_collections
from fubini.runtime.progress import TerminalProgress
from fubini.runtime.workers import Executor, on_executor


def whole_number(name: str, value: object, least: int) -> int:
    """Return an argument that must be an integer."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise FubiniError(f"{name} must be a whole number of at least {least}, not {value!r:.60}")
    return int(value)


def _limit(name: str, value: object, default: float) -> float:
    if value is None:
        return default
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or value <= 0 or value != value:
        raise FubiniError(f"{name} must be a positive number, not {value!r:.60}")
    return float(value) if value < 10**300 else math.inf


class Settings:
    """The options that belong to a process rather than to a circuit, and so are not saved with it."""

    def __init__(
        self,
        timeout: float | None,
        memory_limit: float | None,
        executor: "Executor | None",
        progress: Progress | bool | None,
    ) -> None:
        self.timeout = _limit("timeout", timeout, math.inf)
        self.memory = _limit("memory_limit", memory_limit, DEFAULT_MEMORY)
        self.spread = on_executor(executor)
        if not (progress is None or isinstance(progress, bool) or callable(progress)):
            raise FubiniError(f"progress must be True, False or a function, not {progress!r:.60}")
        self.progress = TerminalProgress() if progress is True else progress or None

    def call(self, lock: Lock | None = None, **notes: Any) -> AbstractContextManager[Any]:
        """Run one public call under its budget and a circuit's lock. A call within a call shares the outer budget.

        Give the result straight to a `with` statement: inside a generator, Ctrl-C could leave it open.
        """
        return _Call(self, lock, notes)


class _Call(Budget):
    """The budget of a public call, which also holds the lock and adds advice to its errors."""

    def __init__(self, settings: Settings, lock: Lock | None, notes: dict[str, Any]) -> None:
        super().__init__(settings.timeout, settings.memory, settings.progress)
        self.lock = lock
        self.notes = self.notes or notes

    def __enter__(self) -> Self:
        if not self.outer:
            super().__enter__()
            defer_full_collections(self)
        try:
            if self.lock:
                self.lock.take(self, tick)
        except BaseException as error:
            self.leave(None, error, None)
            raise
        return self

    def leave(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self.outer:
            return
        super().leave(kind, error, traceback)
        if isinstance(self.progress, TerminalProgress):
            self.progress.wipe()
        if error is not None and isinstance(error, BudgetError | MemoryError):
            cause = str(error) if isinstance(error, BudgetError) else "stopped for lack of memory"
            raise BudgetError(cause + advice(self.stage, **self.notes)) from None
