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
_DEPTH = 45  # nats, below which the values of a count without bounds are left out


def frequencies(solution: Solution, value: Term | Category) -> dict[Any, Finding] | None:
    """Return the share of each value that is possible, or None if an expression is not discrete with few of them."""
    term, model = value.code if isinstance(value, Category) else value, solution.task.model
    if (
        values := list(map(fmpq, range(len(value.labels)))) if isinstance(value, Category) else _values(solution, term)
    ) is None:
        return None
    shares = solution.frequencies(term, values)
    if isinstance(value, Category):
        return dict(zip(value.labels, shares))
    kind = int if is_whole(term, model) else float
    return {kind(key): share for key, share in zip(values, shares) if share.number}


def _values(solution: Solution, term: Term) -> list[fmpq] | None:
    model = solution.task.model
    if (step := step_of(term, model)) is None:
        return None
    statement = solution.task.statement().relevant(names_in(term))
    low, high = wide_range(term, statement.box)
    if is_infinite(high - low):
        likely = _DEPTH + max(-logarithm(centre(solution.total().number)), 0)
        low, high = wide_range(term, truncated(statement, likely, reals_too=False).box)
    cases = branches(substitute([term], statement.inlined())[0] if high - low > 100 * step else term, _MAX_VALUES // 10)
    if cases and None not in (numbers := [as_number(case) for _, case in cases]):
        return sorted(set(cast(list[fmpq], numbers)))
    if high - low > _MAX_VALUES * step:
        return None
    return [step * k for k in range(int((low / step).ceil()), int((high / step).floor()) + 1)]
