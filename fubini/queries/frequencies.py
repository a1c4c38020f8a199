"""The distribution of an integer or a category: the probability of each value."""

from typing import Any, cast

from flint import fmpq

from fubini.compiler.prepare.statement import names_in
from fubini.compiler.prepare.tails import truncated
from fubini.compiler.prepare.whole import is_whole, step_of
from fubini.inference.solution import Finding, Solution
from fubini.integration.functions.balls import centre
from fubini.model.arithmetic import as_number
from fubini.model.cases import Category, branches
from fubini.model.numbers import logarithm
from fubini.model.ranges import wide_range
from fubini.model.rewriting import substitute
from fubini.model.terms import Term
from fubini.model.variables import is_infinite

_MAX_VALUES = 100_000
_DENSE = 100  # steps in a range, beyond which its definitions are searched for the few values that it has
_DEPTH = 45  # nats, below which the values of a count without bounds are left out


def frequencies(solution: Solution, value: Term | Category) -> dict[Any, Finding] | None:
    """Return the share of each value that is possible, or None if an expression is not discrete with few of them."""
    if isinstance(value, Category):
        codes = list(map(fmpq, range(len(value.labels))))
        return dict(zip(value.labels, solution.frequencies(value.code, codes)))
    if (values := _values(solution, value)) is None:
        return None
    kind = int if is_whole(value, solution.task.model) else float
    return {kind(key): share for key, share in zip(values, solution.frequencies(value, values)) if share.number}


def _values(solution: Solution, term: Term) -> list[fmpq] | None:
    """Return some values that include all those of an expression, if it is discrete and they are not too many."""
    model = solution.task.model
    if (step := step_of(term, model)) is None:
        return None
    statement = solution.task.statement().relevant(names_in(term))
    low, high = wide_range(term, statement.box)
    if is_infinite(high - low):
        likely = _DEPTH + max(-logarithm(centre(solution.total().number)), 0)
        low, high = wide_range(term, truncated(statement, likely, reals_too=False).box)
    if high - low > _DENSE * step:
        (term,) = substitute([term], statement.inlined())
    cases = branches(term, _MAX_VALUES // 10)
    if cases and None not in (numbers := [as_number(case) for _, case in cases]):
        return sorted(set(cast(list[fmpq], numbers)))
    if high - low > _MAX_VALUES * step:
        return None
    return [step * k for k in range(int((low / step).ceil()), int((high / step).floor()) + 1)]
