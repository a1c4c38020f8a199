"""Graph traversals that keep their own stack, so that depth is limited only by memory."""

from collections.abc import Callable, Container, Generator, Hashable, Iterable, Iterator
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T", bound=Hashable)
R = TypeVar("R")

Recursion: TypeAlias = Generator[Any, Any, R]
"""A recursive function written as a generator: `result = yield call(...)` stands for `result = call(...)`."""


def postorder(roots: Iterable[T], children: Callable[[T], Iterable[T]], done: Container[T] = ()) -> Iterator[T]:
    """Yield each vertex of a DAG once, after its children, without entering those that are `done`."""
    seen: set[T] = set()
    path: list[T] = []
    pending = [iter(roots)]
    while pending:
        for vertex in pending[-1]:
            if vertex not in seen and vertex not in done:
                seen.add(vertex)
                if below := children(vertex):
                    path.append(vertex)
                    pending.append(iter(below))
                    break
                yield vertex
        else:
            pending.pop()
            if path:
                yield path.pop()


def run(call: Recursion[R]) -> R:
    """Return the result of a `Recursion`."""
    stack: list[Recursion[Any]] = [call]
    result: Any = None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as stop:
            stack.pop()
            result = stop.value
    return result  # type: ignore[no-any-return]
