"""The `fubini` command. See docs/command-line.md."""

import contextlib
import io
import os
import sys
from collections.abc import Sequence
from typing import Any

from fubini.cli.arguments import parse
from fubini.errors import FubiniError

# The last two are what a shell reports for a process that SIGINT or SIGPIPE has ended.
_BAD_INPUT, _INTERRUPTED, _CLOSED_PIPE = 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if sys.stdout is None:
        return _fail("standard output is closed")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # as model files are, in any locale
    try:
        return _run(argv)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        _discard_output()
        return _CLOSED_PIPE
    except OSError as error:  # such as a full disk
        _discard_output()
        return _fail(error.strerror or error)
    except FubiniError as error:
        return _fail(error)
    except MemoryError:
        return _fail("stopped for lack of memory")


def _run(argv: Sequence[str] | None) -> int:
    try:
        arguments = parse(argv)
        with _workers(arguments.jobs) as arguments.executor:
            arguments.run(arguments)
    finally:
        sys.stdout.flush()  # here a closed pipe can still be caught
    return 0


def _workers(jobs: int) -> contextlib.AbstractContextManager[Any]:
    if jobs == 1:
        return contextlib.nullcontext()
    from fubini.cli.pool import Pool

    return Pool(jobs)


def _fail(reason: object) -> int:
    print(f"fubini: error: {reason}", file=sys.stderr)
    return _BAD_INPUT


def _discard_output() -> None:
    """Keep the interpreter from failing again when it flushes standard output on its way out."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
