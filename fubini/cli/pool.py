"""The worker processes of `--jobs`, which never outlive the command."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from concurrent.futures import Executor


@contextlib.contextmanager
def workers(jobs: int) -> Iterator["Executor | None"]:
    """Provide a process pool, or None for one job. Leaving the block ends the workers, even in the middle of a task."""
    if jobs == 1:
        yield None
        return
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    class Pool(ProcessPoolExecutor):
        def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            with _interrupts_held():  # workers start here and inherit this, so they are quiet during their imports too
                return super().submit(function, *args, **kwargs)

    others = set(multiprocessing.active_children())
    pool = Pool(jobs, multiprocessing.get_context("spawn"), _serve)  # forking would copy locks that threads hold
    try:
        yield pool
    finally:
        with _interrupts_held():
            pool.shutdown(wait=False, cancel_futures=True)
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()


@contextlib.contextmanager
def _interrupts_held() -> Iterator[None]:
    """Put off Ctrl-C until the end of the block, where the system can."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _serve() -> None:
    """Make a worker leave Ctrl-C to the command, and end if the command is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
