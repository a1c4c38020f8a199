"""The writes of a branch to frames, lists, dicts and arrays, kept so that they can be undone."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np

from fubini.errors import ModelError
from fubini.formats.programs.values import Maybe, Value, array, split, values_within
from fubini.runtime.walk import postorder

Writes: TypeAlias = dict[int, tuple[Value, Value]]
"""By its identity, each container with a copy of its contents."""

_SHORT = 50
_MUTABLE = (list, dict, np.ndarray)


class Journal:
    """For each open branch, what the containers that it has changed held before it.

    Attributes:
        roots: Returns the frames from which all that the program can still read is reached.
    """

    def __init__(self) -> None:
        self.roots: Callable[[], Iterable[Value]] = list
        self._pages: list[Writes] = []
        self._originals: dict[int, list[int]] = {}
        self._copies: dict[int, list[int]] = {}
        self._kept: dict[int, Value] = {}  # so that no identity above comes to mean something else
        self._solid: dict[int, Value] = {}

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
        if id(container) in self._kept:
            originals = list(postorder([id(container)], lambda key: self._originals.get(key, ())))
            twins = set(postorder(originals, lambda key: self._copies.get(key, ()))) - {id(container)}
            reached = {id(_owner(value)) for value in values_within(list(self.roots()))}
            if twins & reached:
                raise ModelError(
                    "a list, dict or array is changed while a random choice has made it, in some cases, the same as "
                    "another: change it within an if statement, or choose among copies"
                )
            if not self._pages:  # those out of reach then stay so
                self._forget(id(container))
        self.touch(container)

    def _forget(self, key: int) -> None:
        del self._kept[key]
        for links, back in (self._originals, self._copies), (self._copies, self._originals):
            for other in links.pop(key, ()):
                back[other].remove(key)

    def has_gaps(self, sequence: Value) -> bool:
        """Tell whether some element exists only in some cases. A long list is looked through once."""
        if id(sequence) in self._solid:
            return False
        if Maybe in map(type, sequence):
            return True
        if len(sequence) > _SHORT:
            self._solid[id(sequence)] = sequence
        return False

    def expect_gaps(self, sequence: Value) -> None:
        """Note that a list may be given elements that exist only in some cases."""
        self._solid.pop(id(sequence), None)

    def restore(self, container: Value, state: Value) -> None:
        """Put some `contents` into a container."""
        if type(container) is dict:
            container.clear()
            container.update(state)
        elif type(container) is list:
            self.expect_gaps(container)
            container[:] = state
        else:
            container[...] = array(state, container.shape)

    def undo(self) -> Writes:
        """Close a branch and take back its writes. Return what the containers held at its end."""
        writes = {}
        for key, (container, before) in self._pages.pop().items():
            if before is None:
                self.fresh(container)
            else:
                writes[key] = container, contents(container)
                self.restore(container, before)
        return writes

    def undo_all(self) -> None:
        """Close every branch."""
        while self._pages:
            self.undo()

    def note_copy(self, copy: Value, originals: Iterable[Value]) -> None:
        """Note that a container stands for one of some others, so that a change to any would have to show in both."""
        if type(copy) not in (*_MUTABLE, tuple) or id(_owner(copy)) in self._originals:
            return
        originals = [value for _, value in map(split, originals) if type(value) is type(copy)]
        if any(original is copy for original in originals):
            return
        for original in originals if type(copy) is not tuple else ():
            new, old = _owner(copy), _owner(original)
            self._kept |= {id(new): new, id(old): old}
            self._originals.setdefault(id(new), []).append(id(old))
            self._copies.setdefault(id(old), []).append(id(new))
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
