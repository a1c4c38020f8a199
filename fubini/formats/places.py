"""Where in its source an error lies."""

from collections.abc import Iterator
from contextlib import contextmanager

from fubini.errors import ModelError

MAX_NESTING = 1_000_000  # levels: no reader recurses, so this only bounds the memory of a file of open brackets


def too_deep() -> ModelError:
    """Return the error for a file with too many open parentheses."""
    return ModelError(f"the nesting is above the limit of {MAX_NESTING:,} levels")


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put a file's name or a key before the message of any `ModelError` from the block."""
    try:
        yield
    except ModelError as error:
        raise ModelError(f"{place}: {error}") from None


def line_and_column(text: str, offset: int) -> str:
    """Return the position of a character, counted from 1."""
    line, line_start = text.count("\n", 0, offset) + 1, text.rfind("\n", 0, offset) + 1
    return f"line {line}, column {offset - line_start + 1}"


def excerpt(text: str, length: int = 60) -> str:
    """Return the beginning of some source, on one line."""
    return " ".join(text[:length].split()) + ("..." if len(text) > length else "")
