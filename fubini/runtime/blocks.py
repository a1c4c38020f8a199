"""`with` blocks, and a lock, that Ctrl-C cannot leave open.

Python can raise KeyboardInterrupt at the end of an `__enter__` or the start of an `__exit__`, so no Python code is sure
to run when a block ends. But the `with` statement holds the `__exit__` that it has looked up for exactly as long as
the block runs, however it ends. So each block hands out an object that nothing else holds, not even a traceback, and
CPython clears a weak reference to it at once.
"""

import functools
import threading
import time
import weakref
from collections.abc import Callable

_LONGEST_NAP = 0.02  # seconds, which is how late a waiting thread may notice that its budget is spent


class Block:
    """A context manager for a `with` statement (an `ExitStack` will not do) that knows if its block still runs."""

    running: Callable[[], object]
    """Returns an object that lives as long as the block runs, and None afterwards. Never put that in a variable."""

    @property
    def __exit__(self) -> Callable[..., None]:
        leave = functools.partial(self.leave)
        self.running = weakref.ref(leave)
        return leave

    def leave(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Do what `__exit__` would. Ctrl-C may prevent it."""


class Lock:
    """A re-entrant lock that serves threads in turn, and is released by the end of the block that took it."""

    def __init__(self) -> None:
        self._claims: dict[object, int] = {}  # the thread of each block that holds or awaits the lock, oldest first

    def take(self, block: Block, while_waiting: Callable[[], None]) -> None:
        """Wait for the lock. Both making the claim and dropping it are single steps of C, which no signal can split."""
        thread, start = threading.get_ident(), time.monotonic()
        self._claims[weakref.ref(block.running(), self._claims.pop)] = thread
        while [*self._claims.values()][0] != thread:  # noqa: RUF015, as another thread could upset an iterator
            time.sleep(min((time.monotonic() - start) / 10, _LONGEST_NAP))  # so naps add a tenth to a wait at most
            while_waiting()
