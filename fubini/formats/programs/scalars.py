"""Arithmetic and comparisons on single values, known or random."""

import math
import operator
from collections.abc import Callable, Sequence

from flint import fmpq

from fubini.errors import ModelError
from fubini.formats import operators
from fubini.formats.categories import same_text
from fubini.formats.programs.cases import by_cases, linearised, stepped, whole_values
from fubini.formats.programs.facts import Facts
from fubini.formats.programs.merging import merge
from fubini.formats.programs.values import (
    NOUGHT,
    UNIT,
    Maybe,
    Unusable,
    Value,
    as_formula,
    as_term,
    describe,
    is_infinity,
    is_numeric,
    is_text,
    is_truth,
    known,
    mismatch,
    split,
)
from fubini.model import arithmetic
from fubini.model.arithmetic import ZERO, constant, of_variables
from fubini.model.cases import Category
from fubini.model.comparisons import compare
from fubini.model.functions import EXP
from fubini.model.logic import conjoin, disjoin, iff, negate, truth, xor
from fubini.model.numbers import nearest_float, rational
from fubini.model.terms import Term
from fubini.model.trees import map_leaves

_HOLDS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq}
_HALF = fmpq(1, 2)


def total(values: Sequence[Value]) -> Value:
    """Return the sum of some numbers."""
    if all(type(value) is fmpq for value in values):
        return _checked(sum(values, NOUGHT))
    return known(arithmetic.add(map(as_term, values)))


def product(values: Sequence[Value]) -> Value:
    """Return the product of some numbers. A random truth among them switches the others on and off."""
    switches = [value for value in values if isinstance(value, Term) and value.is_formula]
    rest = [as_term(value) for value in values if not (isinstance(value, Term) and value.is_formula)]
    result = known(arithmetic.multiply(rest))
    return merge(conjoin(switches), result, NOUGHT) if switches else result


def _checked(number: fmpq) -> fmpq:
    if number.height_bits() > arithmetic.MAX_NUMBER_BITS:
        raise ModelError(f"a number is above the limit of {arithmetic.MAX_NUMBER_BITS:,} bits")
    return number


def negative(value: Value) -> Value:
    """Return `-value`."""
    return -value if type(value) in (fmpq, float) else known(arithmetic.scale(as_term(value), -UNIT))


def quotient(facts: Facts, left: Value, right: Value) -> Value:
    """Return `left / right`, for a divisor that is discrete."""
    return product([left, by_cases(facts, [as_term(right)], _reciprocal, "a divisor")])


def _reciprocal(number: fmpq) -> fmpq:
    if not number:
        raise ModelError("division by zero")
    return 1 / number


def power(facts: Facts, base: Value, exponent: Value) -> Value:
    """Return `base ** exponent`. The exponent is discrete, and so is the base unless the exponent is 0, 1, 2, ..."""

    def raised(exponent: fmpq) -> Value:
        if exponent.q == 1 and (exponent >= 0 or type(base) is fmpq):
            return known(arithmetic.power(as_term(base), exponent))
        return by_cases(facts, [as_term(base)], lambda b: _root(b, exponent), f"the base of the power {exponent}")

    return by_cases(facts, [as_term(exponent)], raised, "an exponent")


def _root(base: fmpq, exponent: fmpq) -> Value:
    if exponent.q == 1:
        return known(arithmetic.power(constant(base), exponent))
    return in_floats("a power", math.pow, base, exponent)


def in_floats(name: str, function: Callable[..., float], *numbers: fmpq) -> fmpq:
    """Return an irrational function's value, rounded to a float as in a simulation."""
    try:
        return rational(float(function(*map(nearest_float, numbers))))
    except (ValueError, ArithmeticError, ModelError):
        raise ModelError(f"{name} has no finite value at {', '.join(map(describe, numbers))}") from None


def exponential(facts: Facts, value: Value, *, is_weight: bool) -> Value:
    """Return `exp(value)`. That of a real can be only a factor of an expectation."""
    term = as_term(value)
    if not facts.kind(term).is_continuous:
        if not is_weight or facts.range(term)[1] - facts.range(term)[0] < 1000:
            return by_cases(facts, [term], lambda number: in_floats("exp", math.exp, number), "the argument of exp")
    elif not is_weight:
        raise ModelError(
            f"exp of a continuous expression{of_variables(term)} is not supported: "
            "for exp(normal(mean, sigma)), draw lognormal(mean, sigma)"
        )
    return EXP(term)


def floor(facts: Facts, value: Value) -> Value:
    """Return the greatest whole number that is not above a bounded value."""
    if type(value) is fmpq:
        return fmpq(value.floor())
    term = linearised(facts, as_term(value))
    kind = facts.kind(term)
    if kind.is_whole:
        return known(term)
    if kind.is_stepped:
        return known(map_leaves(term, lambda leaf: constant(known(leaf).floor())))
    return stepped(term, [(fmpq(k + 1), fmpq(k)) for k in whole_values(facts, term, "a value that is rounded")], "<")


def truncated(facts: Facts, value: Value) -> Value:
    """Return `int(value)`, which rounds towards zero."""
    term = linearised(facts, as_term(value))
    if facts.range(term)[0] >= 0 or facts.kind(term).is_whole:
        return floor(facts, known(term))
    return merge(compare(term, ">=", ZERO), floor(facts, value), negative(floor(facts, negative(value))))


def nearest(facts: Facts, value: Value) -> Value:
    """Return `round(value)`, which takes a half to the even neighbour."""
    term = linearised(facts, as_term(value))
    if facts.kind(term).is_whole:
        return known(term)
    steps = []
    for k in whole_values(facts, arithmetic.add([term, constant(_HALF)]), "a value that is rounded"):
        steps.append((k + _HALF, merge(compare(term, "<=", constant(k - _HALF)), fmpq(k - k % 2), fmpq(k))))
    return stepped(term, steps, "<")


def floor_quotient(facts: Facts, left: Value, right: Value) -> Value:
    """Return `left // right`."""
    return by_cases(facts, [as_term(right)], lambda d: floor(facts, product([left, _reciprocal(d)])), "a divisor")


def remainder(facts: Facts, left: Value, right: Value) -> Value:
    """Return `left % right`, which has the sign of `right`."""
    if not facts.kind(as_term(left)).is_continuous:
        return by_cases(facts, [as_term(right)], lambda d: _remainder_by(facts, left, d), "a divisor")
    return total([left, negative(product([right, floor_quotient(facts, left, right)]))])


def _remainder_by(facts: Facts, left: Value, divisor: fmpq) -> Value:
    inverse = _reciprocal(divisor)
    return by_cases(facts, [as_term(left)], lambda n: n - divisor * (n * inverse).floor(), "the left side of %")


def extreme(facts: Facts, values: Sequence[Value], *, is_max: bool) -> Value:
    """Return the greatest or the least of some numbers."""
    infinities = [value for value in values if is_infinity(value)]
    if infinities and (len(infinities) == len(values) or (math.inf if is_max else -math.inf) in infinities):
        return (max if is_max else min)(infinities)
    values = [value for value in values if not is_infinity(value)]
    if all(map(is_truth, values)):
        return known((disjoin if is_max else conjoin)(map(as_formula, values)))
    terms = [linearised(facts, as_term(value)) for value in values]
    return known((operators.MAX if is_max else operators.MIN).build(terms))


def absolute(facts: Facts, value: Value) -> Value:
    """Return `abs(value)`."""
    if type(value) in (fmpq, float):
        return abs(value)
    return known(operators.ABS.build([linearised(facts, as_term(value))]))


def condition(facts: Facts, value: Value) -> Term:
    """Return the formula under which a value counts as true."""
    if is_truth(value):
        return as_formula(value)
    if is_numeric(value) or is_text(value):
        return negate(relation(facts, value, "==", "" if is_text(value) else NOUGHT))
    if type(value) in (list, tuple, dict):
        return disjoin([split(item)[0] for item in (value.values() if type(value) is dict else value)])
    if value is None or type(value) is float:
        return truth(value is not None)
    if hasattr(value, "flat") and value.size == 1:
        return condition(facts, value.flat[0])
    raise mismatch("a condition (for an array, use any or all)" if hasattr(value, "flat") else "a condition", value)


def relation(facts: Facts, left: Value, sign: str, right: Value) -> Term:
    """Return the formula `left sign right`."""
    if sign == "!=":
        return negate(relation(facts, left, "==", right))
    if type(left) is type(right) and type(left) in (fmpq, str):
        return truth(_HOLDS[sign](left, right))
    if is_numeric(left) and is_numeric(right):
        return _numeric_relation(facts, left, sign, right)
    if all(is_numeric(side) or is_infinity(side) for side in (left, right)):
        return truth(_HOLDS[sign](*[side if is_infinity(side) else 0 for side in (left, right)]))
    if sign != "==" or {type(left), type(right)} & {Unusable, Maybe}:
        raise mismatch(f"numbers on both sides of {sign}", right if is_numeric(left) else left)
    if is_text(left) and is_text(right):
        return same_text(left, right)
    if type(left) is type(right) and type(left) in (list, tuple):
        facts.spend(len(left))
        pairs = [relation(facts, a, "==", b) for a, b in zip(left, right)]
        if any(type(item) is Maybe for item in [*left, *right]):
            raise ModelError("lists of random length cannot be compared: compare their len")
        return conjoin([truth(len(left) == len(right)), *pairs])
    if (is_numeric(left) and type(right) is Category) or (type(left) is Category and is_numeric(right)):
        raise ModelError("a random string is compared with a number: put the value in quotes")
    if left is None or right is None or is_text(left) or is_text(right):
        return truth(left is right)
    raise ModelError(f"{describe(left)} cannot be compared with {describe(right)}")


def _numeric_relation(facts: Facts, left: Value, sign: str, right: Value) -> Term:
    if sign == "==" and is_truth(left) and is_truth(right):
        return iff(as_formula(left), as_formula(right))
    first, second = linearised(facts, as_term(left)), linearised(facts, as_term(right))
    if first.args and not isinstance(right, Term) and facts.kind(first).is_stepped:
        return map_leaves(first, lambda leaf: compare(leaf, sign, second))
    return compare(first, "==", second) if sign == "==" else operators.ORDERINGS[sign].build([first, second])


def bitwise(symbol: str, left: Value, right: Value) -> Value:
    """Return `&`, `|` or `^` of two truths."""
    for side in left, right:
        if not is_truth(side):
            hint = "a power is **" if symbol == "^" else "it binds more tightly than a comparison, so add parentheses"
            raise mismatch(f"a formula on each side of {symbol} ({hint})", side)
    sides = as_formula(left), as_formula(right)
    return known(xor(*sides) if symbol == "^" else (conjoin if symbol == "&" else disjoin)(sides))
