"""Reading and writing whole files, with failures reported as Fubini's errors."""

import contextlib
import os
import re
import sys
from pathlib import Path
from typing import TypeAlias

from fubini.errors import FubiniError, ModelError

FilePath: TypeAlias = str | os.PathLike[str]

MAX_TEXT_BYTES = 2**28  # a model takes many times its text in memory, and a device may never end

_DESCRIPTOR = re.compile(r"(?:/dev|/proc/(?P<process>\d+)(?:/task/\d+)?)/fd/(?P<number>\d{1,9})", re.ASCII)
_MAX_LINKS = 40  # as many as Linux follows


def as_path(path: FilePath) -> Path:
    """Return a user's path as a `Path`."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise ModelError(f"expected the path of a file, not {path!r:.80}")
    return Path(path)


def read_text(path: Path) -> str:
    """Return the text of a UTF-8 file."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            data = b"" if size > MAX_TEXT_BYTES else file.read(size or MAX_TEXT_BYTES + 1)  # a pipe has no size
        if max(size, len(data)) > MAX_TEXT_BYTES:
            raise ModelError(f"the file is above the limit of {MAX_TEXT_BYTES >> 20} MiB")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise ModelError(f"cannot read the file: {error.strerror}") from None
    except UnicodeError:
        raise ModelError("the file is not UTF-8 text: save it with that encoding") from None


def is_stream(path: FilePath) -> bool:
    """Tell whether a path names a pipe, a device, or a file that is already open, as `/dev/stdout` does."""
    return bool(_descriptor(path)) or (os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path))


def write_atomically(path: FilePath, data: bytes) -> None:
    """Create or replace a file. If that fails, the old file is left whole. A stream is written to, never replaced."""
    try:
        (_send if is_stream(path) else _replace)(as_path(path), data)
    except BrokenPipeError:  # the reader has had enough, which the command does not report as a failure
        raise
    except OSError as error:
        raise FubiniError(f"cannot write {path}: {error.strerror}") from None


def _descriptor(path: FilePath) -> re.Match[str] | None:
    """Follow a path's links as far as a file descriptor. `realpath` would go on to the file that is open there."""
    link = as_path(path)
    for _ in range(_MAX_LINKS):
        link = Path(os.path.realpath(link.parent), link.name)
        if (match := _DESCRIPTOR.fullmatch(str(link))) or not os.path.islink(link):
            return match
        link = link.parent / link.readlink()
    return None


def _send(path: Path, data: bytes) -> None:
    """Write through the process's own descriptor: a second opening would not share its position in the file."""
    match = _descriptor(path)
    own = int(match["number"]) if match and match["process"] in (None, str(os.getpid())) else None
    if printed := {1: sys.stdout, 2: sys.stderr}.get(own or 0):
        printed.flush()
    with open(path, "ab") if own is None else open(own, "wb", closefd=False) as stream:
        stream.write(data)


def _replace(path: Path, data: bytes) -> None:
    target = Path(os.path.realpath(path))  # write through a symbolic link, not over it
    draft = target.parent / f".fubini-{os.urandom(8).hex()}.tmp"
    try:
        with draft.open("xb") as file:
            with contextlib.suppress(FileNotFoundError):
                draft.chmod(target.stat().st_mode & 0o777)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
