"""Loading the compiled loops, which takes a third of a second, and some seconds more the first time ever."""

import importlib
import threading
import time
from types import ModuleType

from fubini.errors import BudgetError
from fubini.runtime.budget import reserve, tick

_BYTES = 2**29  # of address space that Numba may take as it compiles, of which it touches under half
_WATCH_EVERY = 0.005  # seconds

_outcome: list[ModuleType | Exception] = []


def loaded() -> ModuleType | None:
    """Return the module of the loops, or None if there is no room for Numba or it does not run here.

    Another thread imports it, while this one heeds signals and its budget. If either raises, the import goes on, so
    that no module is left half made and the next call finds the work done.
    """
    if not _outcome:
        try:
            reserve(_BYTES)
            threading.Thread(target=_load, daemon=True).start()
        except (BudgetError, RuntimeError):  # a timeout is raised again at the next step
            return None
    while not _outcome:
        time.sleep(_WATCH_EVERY)
        tick(0)  # no step, or a clock would decide how many there are
    if isinstance(result := _outcome[0], ImportError | OSError | MemoryError):
        return None
    if isinstance(result, Exception):
        raise result
    return result


def _load() -> None:
    try:
        _outcome.append(importlib.import_module(f"{__package__}.loops"))
    except Exception as error:
        _outcome.append(error)
