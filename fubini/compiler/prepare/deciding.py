"""Integers written in Booleans, for the search to decide where their tables would be too large or a grid is needed."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import cast

from flint import fmpq

from fubini.compiler.prepare.problem import Problem, settled
from fubini.compiler.prepare.whole import value_names
from fubini.model.arithmetic import ONE, ZERO, add, constant, real
from fubini.model.comparisons import compare
from fubini.model.functions import DIRAC, Table
from fubini.model.logic import boolean, ite
from fubini.model.rewriting import substitute, transform
from fubini.model.terms import Atom, Boolean, Box, Call, Term
from fubini.model.variables import declare
from fubini.runtime.budget import tick
from fubini.runtime.walk import Recursion, run

_FEW_DIGITS = 10  # of an integer whose comparisons may be left as sums


def decided(problem: Problem, term: Term) -> tuple[Problem, Term]:
    """Return a problem without integers, and a term on it."""
    if not problem.integers:
        return problem, term
    variables = {name: variable for name, variable in problem.variables.items() if name not in problem.integers}
    digits = {name: _digits(name, *problem.box[name]) for name in sorted(problem.integers)}
    images, ranges = dict[str, Term](), []
    for name, own in digits.items():
        low, high = problem.box[name]
        values = [ite(digit, constant(2**place), ZERO) for place, digit in enumerate(own)]
        images[name] = add([constant(low), *values[::-1]])
        variables |= declare({}, [digit.name for digit in own])
        ranges.append(compare(real(name), "<=", constant(high)))

    def spelt_out(term: Term) -> Term:
        if type(term) is Atom and all(name in digits for name, _ in term.form):
            is_long = max([len(digits[name]) for name, _ in term.form]) > _FEW_DIGITS
            return _by_digits(term, digits, problem.box) if is_long else term
        return _without_call(term, problem.integers)

    def rewritten(terms: Iterable[Term]) -> list[Term]:
        return substitute(transform(list(terms), spelt_out), images)

    definitions = dict(zip(problem.definitions, rewritten(problem.definitions.values()))) | images
    result = settled(rewritten([*ranges, *problem.factors]), variables, definitions, cut=problem.cut)
    return dataclasses.replace(result, is_gridded=problem.is_gridded), result.restate(*rewritten([term]))


def _digits(name: str, low: fmpq, high: fmpq) -> list[Boolean]:
    return [cast(Boolean, boolean(f"{name} digit {place}")) for place in range(int(high - low).bit_length())]


def _by_digits(literal: Atom, digits: Mapping[str, Sequence[Term]], box: Box) -> Term:
    """Return a comparison as a decision diagram from the highest digits down, which leave few cases open."""
    steps = [(a * 2**place, digit) for name, a in literal.form for place, digit in enumerate(digits[name])]
    steps.sort(key=lambda step: -abs(step[0]))
    known: dict[tuple[int, fmpq], Term] = {}

    def diagram(index: int, room: fmpq) -> Recursion[Term]:
        """The steps from one on must add up to `room`, or stay below it."""
        if (index, room) not in known:
            tick()
            least, most = (sum([side(size, 0) for size, _ in steps[index:]]) for side in (min, max))
            if least == most or not least <= room <= most:
                known[index, room] = compare(constant(least), literal.relation, constant(room))
            else:
                size, digit = steps[index]
                then = yield diagram(index + 1, room - size)
                known[index, room] = ite(digit, then, (yield diagram(index + 1, room)))
        return known[index, room]

    return run(diagram(0, literal.bound - sum([a * box[name][0] for name, a in literal.form])))


def _without_call(term: Term, integers: frozenset[str]) -> Term:
    if type(term) is Call and term.function is DIRAC and value_names(term) <= integers:
        return ite(compare(term.args[0], "==", ZERO), ONE, ZERO)
    return term.function.spelt_out(*term.args) if type(term) is Call and isinstance(term.function, Table) else term
