"""Building terms from a source that shares subterms, as SMT-LIB and pysmt do.

Such a source can square a number or a degree at each step, so sizes are checked. It also spells a long sum as a chain
of short ones, which would take quadratic time to build link by link, so sums and products are put off.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeAlias, TypeVar

from fubini.errors import ModelError
from fubini.formats.operators import ADD, MINUS, MULTIPLY, Operator, Step, apply
from fubini.model.arithmetic import MAX_DEGREE, MAX_NUMBER_BITS
from fubini.model.terms import Mul, Polynomial, Power, Term, subterms
from fubini.runtime.walk import postorder

Source = TypeVar("Source", bound=Hashable)


class _Deferred:
    """A sum or a product that is not built yet. The first larger one that uses it takes over its operands."""

    is_formula = False

    def __init__(self, operator: Operator, operands: list["Operand"]) -> None:
        self.operator, self.operands = operator, operands
        self.is_taken = False
        self.term: Term | None = None


Operand: TypeAlias = Term | _Deferred


def combine(operator: Operator, spelling: str, values: Sequence[Operand]) -> Operand:
    """Apply an operator, now or later."""
    if operator is MINUS and len(values) > 1:
        operator, values = ADD, [values[0], *[combine(MINUS, spelling, [value]) for value in values[1:]]]
    if (operator is not ADD and operator is not MULTIPLY) or any(value.is_formula for value in values):
        return _small(apply(operator, spelling, [settle(value) for value in values]))
    operands: list[Operand] = []
    for value in values:
        if isinstance(value, _Deferred) and value.operator is operator and not value.is_taken:
            value.is_taken = True
            operands.append(value)
        else:
            operands.append(settle(value))
    return _Deferred(operator, operands)


def settle(value: Operand) -> Term:
    """Return a value as a term."""
    if isinstance(value, Term):
        return value
    if value.term is None:
        terms, pending = [], value.operands[::-1]
        while pending:
            operand = pending.pop()
            if isinstance(operand, _Deferred) and operand.term is None:
                pending += operand.operands[::-1]
            else:
                terms.append(settle(operand))
        value.term, value.operands = _small(value.operator.build(terms)), []
    return value.term


def fold(root: Source, step_of: Callable[[Source], Step[Source] | Term]) -> Term:
    """Return the term for another library's DAG, given each node as an operation or as a finished term."""
    steps: dict[Source, Step[Source] | Term] = {}

    def operands(node: Source) -> Sequence[Source]:
        step = steps[node] = step_of(node)
        return () if isinstance(step, Term) else step.operands

    values: dict[Source, Operand] = {}
    for node in postorder([root], operands):
        step = steps[node]
        if isinstance(step, Term):
            values[node] = step
        else:
            values[node] = combine(step.operator, step.spelling, [values[operand] for operand in step.operands])
    term = settle(values[root])
    check_factors(term)
    return term


def check_factors(*terms: Term) -> None:
    """Refuse a product of too many factors. The limit on degree misses those that are piecewise constant."""
    factors: dict[Term, int] = {}
    for term in subterms(*terms):
        counts = [factors[arg] for arg in term.args]
        count = sum(counts) if type(term) is Mul else max(counts, default=1)
        factors[term] = 1 if term.is_formula else count * term.exponent if type(term) is Power else count
        if factors[term] > MAX_DEGREE:
            raise ModelError(f"written out, a product is above the limit of {MAX_DEGREE:,} factors")


def _small(term: Term) -> Term:
    for part in (term, *term.args):
        if type(part) is Polynomial and any(c.height_bits() > MAX_NUMBER_BITS for c in part.coefficients.values()):
            raise ModelError(f"a number is above the limit of {MAX_NUMBER_BITS:,} bits")
    return term
