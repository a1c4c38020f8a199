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


def components(groups: Iterable[Iterable[T]]) -> dict[T, int]:
    """Number the connected components, where the vertices of each group are connected. Return that of each vertex."""
    neighbours: dict[T, list[T]] = {}
    for group in map(list, groups):
        for vertex in group:
            neighbours.setdefault(vertex, []).append(group[0])
            neighbours[group[0]].append(vertex)
    found: dict[T, int] = {}
    for number, vertex in enumerate(neighbours):
        found.update(dict.fromkeys(postorder([vertex], neighbours.__getitem__, found), number))
    return found


def in_groups(items: list[R], join: Callable[[list[R]], R], size: int = 2) -> R:
    """Join one or more items as a balanced tree, in groups of neighbours."""
    while len(items) > 1:
        items = [join(group) if len(group := items[i : i + size]) > 1 else group[0] for i in range(0, len(items), size)]
    return items[0]
