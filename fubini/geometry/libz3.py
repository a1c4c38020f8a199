"""Z3's C library, kept apart from any use that the host makes of Z3.

Z3's Python module is not imported. Its classes are slow, and its bindings turn a Ctrl-C into an `ArgumentError`.
"""

import contextlib
import ctypes
import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fubini.errors import FubiniError

_OUT_OF_MEMORY = 7  # Z3_MEMOUT_FAIL


class Pointer(ctypes.c_void_p):
    """An object of Z3's. ctypes would make a plain pointer an int, and cut that to 32 bits on its way back."""


_RESULTS = {  # of the functions that return neither a pointer nor nothing
    "get_error_code": ctypes.c_int,
    "get_error_msg": ctypes.c_char_p,
    "get_numeral_string": ctypes.c_char_p,
    "solver_check": ctypes.c_int,
    "solver_check_assumptions": ctypes.c_int,
    "solver_get_reason_unknown": ctypes.c_char_p,
}


class Library:
    """The functions of the C interface, without their prefix `Z3_`."""

    def __init__(self, path: str) -> None:
        self._library = ctypes.CDLL(path)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = vars(self)[name] = self._library[f"Z3_{name}"]
        function.restype = _RESULTS.get(name, Pointer)
        return function


def library() -> Library:
    """Return the installed library, or a copy of it once the host has imported Z3.

    What `z3.set_param` sets holds for a whole library, and a context cannot override all of it: not the verbosity, nor
    the limits on memory, one of which ends the process. Windows could not delete the copy, so it gets none.
    """
    return _load("z3" in sys.modules and os.name == "posix")


@functools.cache
def _load(as_copy: bool) -> Library:
    import shutil
    import tempfile

    if as_copy:
        with contextlib.suppress(OSError), tempfile.TemporaryDirectory() as folder:  # it may be full, or run no code
            return Library(shutil.copy(_path(), folder))
    try:
        return Library(_path())
    except OSError as error:
        raise FubiniError(f"cannot load Z3, from the package z3-solver: {error}") from None


def _path() -> str:
    """Find the library inside the package, as pip installs it, or else where conda or the system does."""
    from ctypes.util import find_library
    from importlib.util import find_spec

    name = "libz3." + {"win32": "dll", "darwin": "dylib"}.get(sys.platform, "so")
    package = find_spec("z3")
    for home in [*(package.submodule_search_locations or () if package else ()), sys.prefix]:
        for path in sorted(Path(home, "lib").glob(f"{name}*")):
            return str(path)
    return find_library("z3") or name


class Calls:
    """A context of Z3's. Its methods are the library's functions, with the context given and errors raised."""

    ref: Pointer | None = None

    def __init__(self) -> None:
        self.library = z3 = library()
        config = z3.mk_config()
        z3.set_param_value(config, b"proof", b"false")
        self.ref = z3.mk_context(config)
        z3.del_config(config)
        if not self.ref:
            raise MemoryError
        z3.set_error_handler(self.ref, None)  # the default one exits

    def __del__(self) -> None:
        if self.ref:
            self.library.del_context(self.ref)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        z3, ref = self.library, self.ref
        function, error_code = getattr(z3, name), z3.get_error_code

        def call(*args: object) -> Any:
            result = function(ref, *args)
            if code := error_code(ref):
                message = z3.get_error_msg(ref, code).decode()
                raise MemoryError if code == _OUT_OF_MEMORY else FubiniError(f"Z3 failed: {message}")
            return result

        vars(self)[name] = call
        return call
