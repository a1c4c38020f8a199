"""The writes of a branch to frames, lists, dicts and arrays, kept so that they can be undone."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np

from fubini.errors import ModelError
from fubini.formats.programs.values import ABSENT, Value, array, values_within

Writes: TypeAlias = dict[int, tuple[Value, Value]]
"""By its identity, each container with a copy of its contents."""

_MUTABLE = (list, dict, np.ndarray)


class Journal:
    """For each open branch, what the containers that it has changed held before it.

    Attributes:
        roots: Returns the frames from which all that the program can still read is reached.
    """

    def __init__(self) -> None:
        self.roots: Callable[[], Iterable[Value]] = list
        self._pages: list[Writes] = []
        self._twins: dict[int, tuple[Value, list[Value]]] = {}

    def begin(self) -> None:
        """Open a branch."""
        self._pages.append({})

    def fresh(self, container: Value) -> Value:
        """Return a container that the present branch has made, so that there is nothing in it to undo."""
        if self._pages:
            self._pages[-1][id(container)] = container, None
        return container

    def touch(self, container: Value) -> None:
        """Note that a container is about to change."""
        if self._pages and id(container) not in self._pages[-1]:
            self._pages[-1][id(container)] = container, contents(container)

    def change(self, container: Value) -> None:
        """As `touch`, for a change that the program asks for."""
        container = _owner(container)
        if id(container) in self._twins:
            reached = {id(_owner(value)) for value in values_within(list(self.roots()))}
            if any(id(twin) in reached for twin in self._twins.pop(id(container))[1]):
                raise ModelError(
                    "a list, dict or array is changed while a random choice has made it, in some cases, the same as "
                    "another: change it within an if statement, or choose among copies"
                )
        self.touch(container)

    def undo(self) -> Writes:
        """Close a branch and take back its writes. Return what the containers held at its end."""
        writes = {}
        for key, (container, before) in self._pages.pop().items():
            if before is None:
                self.fresh(container)
            else:
                writes[key] = container, contents(container)
                restore(container, before)
        return writes

    def undo_all(self) -> None:
        """Close every branch."""
        while self._pages:
            self.undo()

    def note_copy(self, copy: Value, originals: Iterable[Value]) -> None:
        """Note that a container stands for one of some others, so that a change to any would have to show in both."""
        if type(copy) not in (*_MUTABLE, tuple):
            return
        originals = [original for original in originals if type(original) is type(copy)]
        if any(original is copy for original in originals):
            return
        for original in originals if type(copy) is not tuple else ():
            for one, other in (_owner(copy), _owner(original)), (_owner(original), _owner(copy)):
                self._twins.setdefault(id(one), (one, []))[1].append(other)
        if type(copy) is not np.ndarray:
            for key, item in copy.items() if type(copy) is dict else enumerate(copy):
                if type(item) in (*_MUTABLE, tuple):
                    self.note_copy(
                        item, [o[key] for o in originals if key in (o if type(o) is dict else range(len(o)))]
                    )


def _owner(container: Value) -> Value:
    return container.base if type(container) is np.ndarray and container.base is not None else container


def contents(container: Value) -> Value:
    """Return a copy of what a container holds, as a list or a dict."""
    return list(container.flat) if type(container) is np.ndarray else container.copy()


def restore(container: Value, state: Value) -> None:
    """Put some `contents` into a container."""
    if type(container) is dict:
        container.clear()
        container.update(state)
    elif type(container) is list:
        container[:] = [item for item in state if item is not ABSENT] if state and state[-1] is ABSENT else state
    else:
        container[...] = array(state, container.shape)
