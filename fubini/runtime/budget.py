"""Limits on the time and memory of one call, and its progress.

Long loops call `tick`, which is nearly free. The budget in force is per thread.
"""

import functools
import math
import time
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, Self, TypeAlias, TypeVar

from fubini.errors import BudgetError
from fubini.runtime.blocks import Block
from fubini.runtime.memory import Room, Usage, gibibytes, rooms, usage

Progress: TypeAlias = Callable[[str, int, float], None]
"""Receives the stage, the steps done in it, and the seconds since the call began."""

DEFAULT_MEMORY = 2 * 2**30
T = TypeVar("T")

_LOOK_EVERY = 0.004  # seconds: a look takes microseconds, and a process grows by about 8 MB at most in between
_BASELINE_AGE = 0.001  # seconds for which calls share a reading of their baseline, so that tiny ones pay nothing
_REPORT_EVERY = 0.1  # seconds, as fast as anyone reads
STEPS_PER_SECOND = 40_000  # of exact work on a typical machine, to weigh it against predicted seconds
_SYSTEM_EVERY = 2**22  # bytes of growth between readings of the system's limits, which take 50 times a look
_SYSTEM_SECONDS = 0.25  # between them otherwise, as other processes take from the same limits
_HEADROOM = 2**25  # bytes left free under those limits, for the growth between readings and for raising the error
_STEP_SHARE = 0.25  # of the growth so far is left free as well, since larger values make larger single steps


class Budget(Block):
    """A context in which work stops after `timeout` seconds, or once the process has grown by `memory` bytes.

    It also stops short of the system's limits on memory, at which GMP would abort the process or the kernel kill it.
    """

    def __init__(
        self, timeout: float | None = None, memory: float = DEFAULT_MEMORY, progress: Progress | None = None
    ) -> None:
        self.timeout, self.memory, self.progress = timeout, memory, progress
        self.stage, self.steps, self.stage_began = "working", 0, 0
        self.attempts: list[_TooLongError] = []
        self.allowed: float = math.inf  # steps, after which one of those asks for more
        self.outer = _in_force()
        self.notes: dict[str, Any] = self.outer.notes if self.outer else {}

    def __enter__(self) -> Self:
        self.start = now = time.monotonic()
        self.deadline = math.inf if self.timeout is None else now + self.timeout
        self.next_look, self.next_report = min(now + _LOOK_EVERY, self.deadline), now + _REPORT_EVERY
        self.baseline = _recent_usage(now // _BASELINE_AGE).resident
        _current.set(self)
        return self

    def leave(self, kind: object, error: BaseException | None, traceback: object) -> None:
        _current.set(self.outer)

    def extend(self) -> None:
        """Give each attempt that is out of steps its next allowance, or end it."""
        self.allowed = math.inf  # finding an allowance may take steps too
        for each in self.attempts:
            if self.steps > each.allowed:
                each.allowed = math.inf
                if (steps := next(each.more, None)) is None:
                    raise each
                each.allowed = self.steps + steps
        self.allowed = min([each.allowed for each in self.attempts], default=math.inf)

    def look(self, needed: float = 0) -> None:
        """Raise if a limit is passed, or would be by `needed` more bytes."""
        now = time.monotonic()
        self.next_look = min(now + _LOOK_EVERY, self.deadline)
        if now >= self.deadline:
            raise BudgetError(f"stopped at the timeout of {self.timeout:g} s while {self.stage}")
        used = usage()
        grown = used.resident - self.baseline
        if grown + needed > self.memory:
            raise BudgetError(f"stopped at the memory limit of {gibibytes(self.memory)} while {self.stage}")
        room = _least_room(sum(used) // _SYSTEM_EVERY, now // _SYSTEM_SECONDS)
        if room and room.free - needed < _HEADROOM + _STEP_SHARE * grown:
            raise BudgetError(f"stopped short of {room.limit} while {self.stage}")
        if self.progress and now >= self.next_report:
            self.next_report = now + _REPORT_EVERY
            self.progress(self.stage, self.steps - self.stage_began, now - self.start)


@functools.lru_cache(maxsize=1)
def _recent_usage(_period: float) -> Usage:
    """Return the usage, read once for all the tiny calls of a period."""
    return usage()


@functools.lru_cache(maxsize=64)
def _least_room(_size: int, _period: float) -> Room | None:
    """Return the room under the system's tightest limit, read again for each new size and period."""
    return min(rooms(), default=None)


_current: ContextVar[Budget | None] = ContextVar("budget", default=None)


def _in_force() -> Budget | None:
    """Return the present budget, after dropping any that Ctrl-C kept from leaving."""
    budget = _current.get()
    while budget and not budget.running():
        _current.set(budget := budget.outer)
    return budget


def tick(steps: int = 1) -> None:
    """Count some steps of work, and raise `BudgetError` if the budget is spent."""
    if budget := _current.get():
        budget.steps += steps
        if budget.steps > budget.allowed:
            budget.extend()
        if time.monotonic() >= budget.next_look and budget is _in_force():
            budget.look()


def reserve(size: float) -> None:
    """Raise `BudgetError` before a single step that would allocate `size` bytes beyond the budget."""
    if size > 2**24 and (budget := _in_force()):
        budget.look(size)


def begin(stage: str) -> None:
    """Name the work that follows, for progress and for errors."""
    if (budget := _in_force()) and budget.stage != stage:
        budget.stage, budget.stage_began = stage, budget.steps
        if budget.progress:
            budget.progress(stage, 0, time.monotonic() - budget.start)


def current_stage() -> str:
    """Return the name of the present work."""
    budget = _in_force()
    return budget.stage if budget else ""


def note(**facts: Any) -> None:
    """Record what makes the present work costly, for the error that would end it."""
    if budget := _in_force():
        budget.notes.update(facts)


def memory_limit() -> float:
    """Return the memory allowed to the present call, for work that runs in another process."""
    budget = _in_force()
    return budget.memory if budget else math.inf


def seconds_left() -> float:
    """Return the time until the deadline, for work that cannot call `tick`."""
    budget = _in_force()
    return max(budget.deadline - time.monotonic(), 0) if budget else math.inf


class _TooLongError(Exception):
    """An attempt, which is raised when it has used up its steps."""

    def __init__(self, allowances: Iterable[float]) -> None:
        self.allowed, self.more = -math.inf, iter(allowances)


def attempt(work: Callable[[], T], allowances: Iterable[float]) -> T | None:
    """Return the result of some work, or None if it takes too many steps, which unlike seconds never vary.

    Each allowance is asked for only when those before it are used up. Attempts may be nested.
    """
    budget, ours = _in_force() or Budget(), _TooLongError(allowances)
    outer = budget.attempts
    try:
        budget.attempts = [*outer, ours]
        budget.extend()
        return work()
    except _TooLongError as ended:
        if ended is not ours:
            raise
        return None
    finally:
        budget.attempts, budget.allowed = outer, min([each.allowed for each in outer], default=math.inf)


def is_out_of_time() -> bool:
    """Tell whether the deadline has passed."""
    return not seconds_left()


def is_counting() -> bool:
    """Tell whether steps decide what the present call does."""
    budget = _in_force()
    return bool(budget and budget.allowed < math.inf)


def spend(seconds: float) -> None:
    """Count work that takes few steps by the time that is predicted for it, before it is done."""
    tick(int(seconds * STEPS_PER_SECOND))
