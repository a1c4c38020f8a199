"""Limits on the time and memory of one call, and its progress.

Long loops call `tick`, which is nearly free. The budget in force is per thread.
"""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Self, TypeAlias

from fubini.errors import BudgetError

Progress: TypeAlias = Callable[[str, int, float], None]
"""Receives the stage, the steps done in it, and the seconds since the call began."""

GIB = 2**30
DEFAULT_MEMORY = 2 * GIB
_LOOK_EVERY = 0.1  # seconds between looks at the memory, and between reports


class Budget:
    """A context in which work stops after `timeout` seconds, or once the process has grown by `memory` bytes."""

    def __init__(
        self, timeout: float | None = None, memory: float = DEFAULT_MEMORY, progress: Progress | None = None
    ) -> None:
        self.timeout, self.memory, self.progress = timeout, memory, progress
        self.stage, self.steps = "working", 0
        self.baseline: int | None = None

    def __enter__(self) -> Self:
        self.start = time.monotonic()
        self.deadline = math.inf if self.timeout is None else self.start + self.timeout
        self.next_look = min(self.start + _LOOK_EVERY, self.deadline)
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)

    def look(self, needed: float = 0) -> None:
        """Raise if a limit is passed, or would be by `needed` more bytes."""
        import psutil

        now = time.monotonic()
        self.next_look = min(now + _LOOK_EVERY, self.deadline)
        if now >= self.deadline:
            raise BudgetError(f"stopped at the timeout of {self.timeout:g} s while {self.stage}")
        resident = psutil.Process().memory_info().rss
        self.baseline = self.baseline or resident
        if resident + needed - self.baseline > self.memory:
            raise BudgetError(f"stopped at the memory limit of {self.memory / GIB:.3g} GiB while {self.stage}")
        if self.progress:
            self.progress(self.stage, self.steps, now - self.start)


_current: ContextVar[Budget | None] = ContextVar("budget", default=None)


@contextlib.contextmanager
def effort(seconds: float) -> Iterator[None]:
    """Give up on a block, quietly, if it takes longer than so many seconds or runs out of memory."""
    with contextlib.suppress(BudgetError), Budget(min(seconds, seconds_left()), memory_limit()):
        yield
    tick()


def is_limited() -> bool:
    """Tell whether a budget is in force."""
    return _current.get() is not None


def tick() -> None:
    """Count one step of work, and raise `BudgetError` if the budget is spent."""
    if budget := _current.get():
        budget.steps += 1
        if time.monotonic() >= budget.next_look:
            budget.look()


def reserve(size: float) -> None:
    """Raise `BudgetError` before a single step that would allocate `size` bytes beyond the budget."""
    if size > 2**24 and (budget := _current.get()):
        budget.look(size)


def begin(stage: str) -> None:
    """Name the work that follows, for progress and for errors."""
    if (budget := _current.get()) and budget.stage != stage:
        budget.stage, budget.steps = stage, 0
        if budget.progress:
            budget.progress(stage, 0, time.monotonic() - budget.start)


def memory_limit() -> float:
    """Return the memory allowed to the present call, for work that runs in another process."""
    budget = _current.get()
    return budget.memory if budget else math.inf


def seconds_left() -> float:
    """Return the time until the deadline, for work that cannot call `tick`."""
    budget = _current.get()
    return max(budget.deadline - time.monotonic(), 0) if budget else math.inf
