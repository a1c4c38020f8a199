"""Expressions that choose among a few alternatives."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from fubini.model.arithmetic import constant
from fubini.model.comparisons import compare
from fubini.model.logic import conjoin, ite, negate
from fubini.model.rewriting import factorize, rebuild
from fubini.model.terms import FALSE, TRUE, Ite, Term, value_arguments
from fubini.runtime.walk import in_groups, postorder

T = TypeVar("T")


class Category(NamedTuple):
    """A random string: the one of `labels` that an integer expression points to, counted from zero."""

    code: Term
    labels: tuple[str, ...]


def indexed(index: Term, items: Sequence[Term]) -> Term:
    """Return `items[index]` as a balanced tree of thresholds, for an integer expression in that range."""
    return by_thresholds(index, list(enumerate(items)), ite)


def by_thresholds(
    expression: Term, steps: list[tuple[Any, T]], choose: Callable[[Term, T, T], T], relation: str = "<="
) -> T:
    """Return the value of the first step whose end an expression does not pass, or else that of the last.

    `choose` is the if-then-else of such values, and joins them as a balanced tree.
    """

    def join(pair: list[tuple[Any, T]]) -> tuple[Any, T]:
        (last, below), (end, above) = pair
        return end, choose(compare(expression, relation, constant(last)), below, above)

    return in_groups(steps, join)[1]


def branches(expression: Term, limit: int) -> list[tuple[Term, Term]] | None:
    """Return the disjoint conditions of an expression, each with its value there, or None if they exceed a limit."""
    found: dict[Term, list[tuple[Term, Term]]] = {}
    for term in postorder([expression], value_arguments):
        parts = [found[arg] for arg in value_arguments(term)]
        if (sum if type(term) is Ite else math.prod)(map(len, parts)) > limit:
            return None
        if type(term) is Ite:
            sides = zip((term.args[0], negate(term.args[0])), parts)
            cases = [((side, guard), value) for side, part in sides for guard, value in part]
        else:
            choices = [tuple(zip(*choice)) for choice in itertools.product(*parts)] if parts else []
            cases = [(guards, rebuild(term, values)) for guards, values in choices] or [((TRUE,), term)]
        guarded = [(conjoin(factorize(guards)), value) for guards, value in cases]
        found[term] = [(guard, value) for guard, value in guarded if guard is not FALSE]
    return found[expression]
