"""Constructors of real expressions."""

import operator
from collections.abc import Iterable

from flint import fmpq

from fubini.errors import ModelError
from fubini.model.terms import Add, Monomial, Mul, Parameter, Polynomial, Power, Term, intern, shared, variables

MAX_POWER_DEGREE = 10_000  # of a power: a few characters could otherwise ask for a polynomial that no memory holds
MAX_DEGREE = 1_000_000  # of a product, which is left unexpanded, and so may be far higher
MAX_NUMBER_BITS = 1_000_000  # repeated squaring doubles them, and FLINT cannot be interrupted within one product

_UNIT, _NOTHING = fmpq(1), fmpq(0)


def constant(value: fmpq | int) -> Polynomial:
    """Return a number as a term."""
    return Polynomial({(): fmpq(value)} if value else {})


ZERO, ONE = shared(constant(0)), shared(constant(1))


def real(name: str) -> Polynomial:
    """Return the real variable of this name."""
    return Polynomial({((name, 1),): _UNIT})


def linear(form: Iterable[tuple[str, int | fmpq]], offset: fmpq = _NOTHING) -> Polynomial:
    """Return `form + offset`, for distinct names with non-zero coefficients."""
    coefficients: dict[Monomial, fmpq] = {((name, 1),): fmpq(a) for name, a in form}
    return Polynomial({**coefficients, (): offset} if offset else coefficients)


def parameter(name: str, number: int) -> Term:
    """Return a placeholder for a weight on one real."""
    return intern((Parameter, name, number), Parameter, name, number)


def as_number(term: Term) -> fmpq | None:
    """Return the value of a constant expression, and None for any other term."""
    if type(term) is not Polynomial or len(term.coefficients) > 1:
        return None
    return term.coefficients.get(()) if term.coefficients else _NOTHING


def add(terms: Iterable[Term]) -> Term:
    """Return the sum of any number of expressions."""
    total: dict[Monomial, fmpq] = {}
    rest = []
    for term in terms:
        if type(term) is Polynomial:
            _accumulate(total, term.coefficients.items())
        else:
            rest.append(term)
    if not rest:
        return Polynomial(total)
    args = (*rest, shared(Polynomial(total))) if total else tuple(rest)
    return args[0] if len(args) == 1 else intern((Add, args), Add, args, max([arg.degree for arg in args]))


def _accumulate(total: dict[Monomial, fmpq], summands: Iterable[tuple[Monomial, fmpq]]) -> None:
    for monomial, coefficient in summands:
        if monomial not in total:
            total[monomial] = coefficient
        elif merged := total[monomial] + coefficient:
            total[monomial] = merged
        else:
            del total[monomial]


def subtract(left: Term, right: Term) -> Term:
    """Return `left - right`."""
    if type(left) is Polynomial and type(right) is Polynomial:  # nearly every comparison comes this way
        total = left.coefficients.copy()
        _accumulate(total, zip(right.coefficients, map(operator.neg, right.coefficients.values())))
        return Polynomial(total)
    return add((left, scale(right, -_UNIT)))


def scale(term: Term, factor: fmpq) -> Term:
    """Return `factor * term`, for a factor that is not zero."""
    if type(term) is Polynomial:
        return Polynomial({monomial: factor * c for monomial, c in term.coefficients.items()})
    return multiply((constant(factor), term))


def multiply(terms: Iterable[Term]) -> Term:
    """Return the product of any number of expressions. Only numbers and monomials are multiplied out."""
    factor, powers = _UNIT, list[tuple[str, int]]()
    rest: list[Term] = []
    for term in terms:
        if type(term) is not Polynomial or len(term.coefficients) > 1:
            rest.append(term)
        elif not term.coefficients:
            return ZERO
        else:
            ((monomial, coefficient),) = term.coefficients.items()
            factor *= coefficient
            powers += monomial
    _check_size(factor.height_bits())
    head = Polynomial({_monomial(powers): factor})
    if not rest:
        return head
    if not powers and len(rest) == 1 and type(rest[0]) is Polynomial:
        return scale(rest[0], factor)
    args = tuple(map(shared, [head, *rest] if powers or factor != 1 else rest))
    if len(args) == 1:
        return args[0]
    if len(args) == 2 and args[0] is args[1]:
        return power(args[0], 2)
    degree = sum([arg.degree for arg in args])
    _check_degree(degree, MAX_DEGREE)
    return intern((Mul, args), Mul, args, degree)


def _monomial(powers: list[tuple[str, int]]) -> Monomial:
    if len(powers) < 2:
        return tuple(powers)
    exponents: dict[str, int] = {}
    for name, exponent in powers:
        exponents[name] = exponents.get(name, 0) + exponent
    _check_degree(max(exponents.values()), MAX_POWER_DEGREE)
    return tuple(sorted(exponents.items()))


def power(base: Term, exponent: int | fmpq) -> Term:
    """Return `base ** exponent`, for a whole exponent. Only a number may have a negative one."""
    number = as_number(base)
    if fmpq(exponent).q != 1 or (exponent < 0 and number is None):
        raise ModelError(
            f"the power {exponent}{of_variables(base)} is not a polynomial: exponents must be 0, 1, 2, ..."
        )
    exponent = int(exponent)
    if exponent < 0:
        return power(divide(ONE, base), -exponent)
    if exponent < 2:
        return base if exponent else ONE
    if number is None:
        _check_degree(max(base.degree, 1) * exponent, MAX_POWER_DEGREE)
    if type(base) is Polynomial and len(base.coefficients) < 2:
        _check_size(max([c.height_bits() for c in base.coefficients.values()], default=1) * exponent)
        items = base.coefficients.items()
        return Polynomial({tuple([(name, k * exponent) for name, k in m]): c**exponent for m, c in items})
    if type(base) is Power:
        return power(base.args[0], base.exponent * exponent)
    base = shared(base)
    return intern((Power, base, exponent), Power, base, exponent)


def divide(numerator: Term, denominator: Term) -> Term:
    """Return a quotient whose denominator is a number."""
    number = as_number(denominator)
    if number is None:
        raise ModelError(
            f"division by an expression{of_variables(denominator)} is not a polynomial: divide by numbers only"
        )
    if not number:
        raise ModelError("division by zero")
    return scale(numerator, 1 / number)


def of_variables(term: Term) -> str:
    """Return the part of a message that names a term's variables."""
    reals, booleans = variables(term)
    return f" of {', '.join((reals or booleans)[:8])}" if reals or booleans else ""


def _check_degree(degree: int, limit: int) -> None:
    if degree > limit:
        raise ModelError(f"a polynomial's degree is above the limit of {limit:,}")


def _check_size(bits: int) -> None:
    if bits > MAX_NUMBER_BITS:
        raise ModelError(f"a number is above the limit of {MAX_NUMBER_BITS:,} bits")
