"""The value of a term at a point, by definition, to compare readers with plain Python functions."""

import operator
from fractions import Fraction
from itertools import product
from math import prod

from fubini.model import terms

RELATIONS = {"<=": operator.le, "<": operator.lt, "==": operator.eq}
GRID = [Fraction(-1), Fraction(0), Fraction(1, 3), Fraction(1), Fraction(5, 2)]
POINTS = [dict(zip("xyab", values)) for values in product(GRID, GRID, [False, True], [False, True])]


def fraction(number):
    return Fraction(int(number.p), int(number.q))


def value_at(root, point):
    values = {}
    for term in terms.subterms(root):
        values[term] = _own_value(term, [values[arg] for arg in term.args], point)
    return values[root]


def _own_value(term, args, point):
    match term:
        case terms.Truth():
            return term.value
        case terms.Boolean():
            return point[term.name]
        case terms.Atom():
            return RELATIONS[term.relation](sum(a * point[name] for name, a in term.form), fraction(term.bound))
        case terms.Comparison():
            return RELATIONS[term.relation](args[0], 0)
        case terms.Polynomial():
            return sum(fraction(c) * prod(point[name] ** k for name, k in m) for m, c in term.coefficients.items())
        case terms.Power():
            return args[0] ** term.exponent
        case terms.Ite():
            return args[1] if args[0] else args[2]
        case terms.Not():
            return not args[0]
        case terms.Xor():
            return args[0] != args[1]
    return {terms.And: all, terms.Or: any, terms.Add: sum, terms.Mul: prod}[type(term)](args)


def table(term):
    """A term over the reals x, y and the Booleans a, b, at every point of a grid that has ties."""
    return [value_at(term, point) for point in POINTS]


def tabulate(function):
    return [function(**point) for point in POINTS]
