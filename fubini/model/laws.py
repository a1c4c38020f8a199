"""Operations on laws. The *law* of a variable is a call of a family or a table, or an if-then-else between laws."""

import functools
from typing import Any

import numpy as np
from flint import fmpq

from fubini.model import counts, distributions
from fubini.model.arithmetic import ZERO, add, constant, multiply, real, scale
from fubini.model.comparisons import compare
from fubini.model.counts import BERNOULLI
from fubini.model.distributions import UNIFORM, Family
from fubini.model.functions import Function, Table
from fubini.model.numbers import Array
from fubini.model.rewriting import substitute
from fubini.model.terms import Call, Term, variables
from fubini.model.trees import map_leaves

FAMILIES = {
    value.name: value
    for module in (distributions, counts)
    for value in vars(module).values()
    if isinstance(value, Family)
}


class Inverse(Function):
    """The quantile function of a law, which turns a uniform share into a draw."""

    name, degree = "quantile", 1

    def __init__(self, law: Family | Table) -> None:
        self.law = law

    def values(self, *args: Any) -> Array:
        return self.law.quantile(np.clip(args[0], 2.0**-54, 1 - 2.0**-53), *args[1:])


def lowered(term: Term) -> Term:
    """Return a call as a piecewise polynomial if it is better taken as one, and any other term as it is."""
    if type(term) is Call and isinstance(term.function, Family):
        return term.function.explicit(*term.args) or term
    return term


_inverse = functools.lru_cache(maxsize=2**10)(Inverse)


def by_share(name: str, law: Term) -> Term:
    """Return a draw from the law of a variable, in terms of a real of its name that is uniform from zero to one."""

    def drawn(call: Call) -> Term:
        value, *parameters = call.args
        if call.function is BERNOULLI and name in variables(value)[1]:
            return compare(_inverse(BERNOULLI)(real(name), *parameters), ">", constant(fmpq(1, 2)))
        location = location_of(name, call)
        if call.function is UNIFORM:
            return add([location, multiply([parameters[0], real(name)])])
        return add([location, _inverse(call.function)(real(name), *parameters)])

    return map_leaves(law, drawn)


def location_of(name: str, law: Call) -> Term:
    """Return what is added to a standard draw to give a variable."""
    return substitute([scale(law.args[0], fmpq(-1))], {name: ZERO})[0]
