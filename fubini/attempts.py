"""Work that is given up if it takes too many steps. Unlike seconds, steps are the same on every machine."""

from collections.abc import Callable
from typing import TypeVar

from fubini.budget import Budget, memory_limit

T = TypeVar("T")


class _TooLongError(Exception):
    """An attempt has used up its steps."""


class _Allowance(Budget):
    def __init__(self, steps: int) -> None:
        super().__init__(None, memory_limit())
        self.allowed = steps

    def look(self, needed: float = 0) -> None:
        if self.outer:
            self.outer.look(needed)
        if self.steps > self.allowed:
            raise _TooLongError


def attempt(work: Callable[[], T], steps: int) -> T | None:
    """Return the result of some work, or None if it takes more than so many steps."""
    try:
        with _Allowance(steps) as allowance:
            result = work()
    except _TooLongError:
        return None
    return result if allowance.steps <= steps else None
