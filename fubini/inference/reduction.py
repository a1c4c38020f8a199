"""Integrating the narrow parts of a smooth statement first, so that grids or particles get only its core.

A real goes if its integral is a Gaussian or a function of one form, and ties at most two others. What it leaves are
calls of the shapes that were found.
"""

import dataclasses
from collections import defaultdict, deque
from collections.abc import Container, Sequence

from fubini.compiler.diagrams import compile_explicit
from fubini.compiler.prepare.statement import Statement, names_in
from fubini.integration.algebras.pieces import Pieces
from fubini.integration.algebras.smooth import Smooths
from fubini.integration.functions.balls import centre
from fubini.integration.functions.smooth.factors import Ridge
from fubini.integration.functions.smooth.products import summands_in
from fubini.integration.functions.smooth.shapes import Shaped, Step
from fubini.integration.functions.smooth.tabulation import Resolution
from fubini.integration.upward import Upward
from fubini.model.arithmetic import ONE, ZERO, add, constant, multiply, power, real, scale
from fubini.model.comparisons import compare
from fubini.model.functions import EXP
from fubini.model.laws import lowered
from fubini.model.logic import conjoin, ite
from fubini.model.rewriting import factorize, transform
from fubini.model.terms import Term
from fubini.model.variables import Real

_SMOOTH_ENOUGH = 4  # the order of a singularity
_RESOLUTION = Resolution(1e-12, 700, 12)  # far finer and deeper than anything that a grid or a particle can tell


def reduced(statement: Statement, kept: Container[str]) -> Statement:
    """Return a statement with the same marginal on the variables that are `kept`, and on whichever others it has."""
    variables, laws = dict(statement.variables), dict(statement.laws)
    factors: dict[object, Term] = dict([*enumerate(factorize(statement.factors)), *laws.items()])
    mentions: defaultdict[str, dict[object, None]] = defaultdict(dict)
    for key, factor in factors.items():
        for name in names_in(factor):
            mentions[name][key] = None
    fixed = {*names_in(*statement.definitions.values()), *statement.definitions}
    algebra, pending = Smooths(Pieces(variables, None), _RESOLUTION), deque(reversed(variables))
    while pending:
        if (name := pending.popleft()) in kept or name in fixed or type(variables.get(name)) is not Real:
            continue
        keys = [key for key in mentions[name] if key in factors]
        if any(key in laws and key != name for key in keys):  # another real would be left without a law
            continue
        terms = factorize(transform([factors[key] for key in keys], lowered))
        others = [other for other in names_in(*terms) if other != name]
        if len(others) > 2 or any(type(variables.get(other)) is not Real for other in others):
            continue
        if (result := _integral(algebra, terms, name, [name, *others])) is not None:
            for key in keys:
                del factors[key]
                laws.pop(key, None)  # type: ignore[call-overload]
            del variables[name]
            factors[key := object()] = result
            for other in others:
                mentions[other][key] = None
            pending += others
    rest = [factor for key, factor in factors.items() if key not in laws]
    return dataclasses.replace(statement, factors=rest, variables=variables, laws=laws)


def _integral(algebra: Smooths, terms: Sequence[Term], name: str, names: Sequence[str]) -> Term | None:
    """Return the integral of a product over a real as a term, unless it is nested or has kinks along a slope."""
    upward, box = Upward(algebra), {other: algebra.box[other] for other in names}
    values, products = [upward.value(compile_explicit(term, box)) for term in terms], []
    for number, body in summands_in(algebra.lightened(algebra.eliminate(values, [name]))):
        (size, powers), parts = body.flat, list[Term]([constant(centre(number))])
        for factor, exponent in powers.items():
            if type(factor) is not Ridge:
                return None
            argument, shape = (
                add([*[scale(real(x), a) for x, a in factor.argument.form], constant(factor.argument.offset)]),
                factor.shape,
            )
            if type(shape) is Step:
                sides = [
                    compare(argument, op, constant(end)) for op, end in zip((">=", "<="), shape.ends) if end is not None
                ]
                parts.append(ite(conjoin(sides), ONE, ZERO))
            elif len(factor.names) > 1 and any(mark.order < _SMOOTH_ENOUGH for mark in shape.marks[1:-1]):
                return None
            else:
                parts.append(power(Shaped(shape)(argument), exponent))
        products.append(multiply([*parts, EXP(constant(size))]))
    return add(products)
