"""Integers written in Booleans, for the search to decide where their tables would be too large or a grid is needed."""

import dataclasses
from collections.abc import Iterable

from fubini.compiler.prepare.problem import Problem, settled
from fubini.compiler.prepare.whole import value_names
from fubini.model.arithmetic import ONE, ZERO, add, constant
from fubini.model.comparisons import compare
from fubini.model.functions import DIRAC, Table
from fubini.model.logic import boolean, ite
from fubini.model.rewriting import substitute, transform
from fubini.model.terms import Call, Term
from fubini.model.variables import declare


def decided(problem: Problem, term: Term) -> tuple[Problem, Term]:
    """Return a problem without integers, and a term on it."""
    if not problem.integers:
        return problem, term
    variables = {name: variable for name, variable in problem.variables.items() if name not in problem.integers}
    images, ranges = dict[str, Term](), []
    for name in sorted(problem.integers):
        low, high = problem.box[name]
        digits = [f"{name} digit {place}" for place in range(int(high - low).bit_length())]
        values = [ite(boolean(digit), constant(2**place), ZERO) for place, digit in enumerate(digits)]
        images[name] = add([constant(low), *values[::-1]])
        variables |= declare({}, digits)
        ranges.append(compare(images[name], "<=", constant(high)))

    def rewritten(terms: Iterable[Term]) -> list[Term]:
        return substitute(transform(list(terms), lambda part: _spelt_out(part, problem.integers)), images)

    definitions = dict(zip(problem.definitions, rewritten(problem.definitions.values()))) | images
    result = settled([*ranges, *rewritten(problem.factors)], variables, definitions, cut=problem.cut)
    return dataclasses.replace(result, is_gridded=problem.is_gridded), result.restate(*rewritten([term]))


def _spelt_out(term: Term, integers: frozenset[str]) -> Term:
    if type(term) is Call and term.function is DIRAC and value_names(term) <= integers:
        return ite(compare(term.args[0], "==", ZERO), ONE, ZERO)
    return term.function.spelt_out(*term.args) if type(term) is Call and isinstance(term.function, Table) else term
