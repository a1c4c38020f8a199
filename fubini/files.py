"""Reading and writing whole files, with failures reported as Fubini's errors."""

import contextlib
import os
from pathlib import Path
from typing import TypeAlias

from fubini.errors import FubiniError, ModelError

FilePath: TypeAlias = str | os.PathLike[str]

MAX_TEXT_BYTES = 2**28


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


def write_atomically(path: FilePath, data: bytes) -> None:
    """Create or replace a file. If that fails, the old file is left whole."""
    target = Path(os.path.realpath(as_path(path)))  # write through a symbolic link, not over it
    draft = target.parent / f".fubini-{os.urandom(8).hex()}.tmp"
    try:
        if target.exists() and not target.is_file():  # a pipe or a device is written to, never replaced
            target.write_bytes(data)
            return
        with draft.open("xb") as file:
            with contextlib.suppress(FileNotFoundError):
                draft.chmod(target.stat().st_mode & 0o777)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise FubiniError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
