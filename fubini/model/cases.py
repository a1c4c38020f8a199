"""Expressions that choose among a few alternatives."""

from collections.abc import Sequence
from typing import NamedTuple

from fubini.model.arithmetic import constant
from fubini.model.comparisons import compare
from fubini.model.logic import ite
from fubini.model.terms import Term
from fubini.runtime.walk import in_groups


class Category(NamedTuple):
    """A random string: the one of `labels` that an integer expression points to, counted from zero."""

    code: Term
    labels: tuple[str, ...]


def indexed(index: Term, items: Sequence[Term], first: int = 0) -> Term:
    """Return `items[index - first]` as a balanced tree of thresholds, for an integer expression in that range."""

    def join(pair: list[tuple[int, Term]]) -> tuple[int, Term]:
        (last, below), (end, above) = pair
        return end, ite(compare(index, "<=", constant(last)), below, above)

    return in_groups(list(enumerate(items, first)), join)[1]
