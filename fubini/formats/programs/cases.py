"""Functions of discrete values, worked out for each value that they can have."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from flint import fmpq

from fubini.errors import ModelError
from fubini.formats.programs.facts import Facts
from fubini.formats.programs.merging import merge
from fubini.formats.programs.values import Value, as_term, known
from fubini.model.arithmetic import as_number, constant, of_variables, real
from fubini.model.cases import by_thresholds
from fubini.model.comparisons import compare
from fubini.model.logic import disjoin, ite, negate
from fubini.model.rewriting import map_values, rebuild, substitute
from fubini.model.terms import FALSE, TRUE, Ite, Polynomial, Term, own_reals, shared, value_arguments
from fubini.model.variables import is_infinite
from fubini.runtime.walk import Recursion, postorder, run

MAX_CASES = 20_000
_FEW = 1_000  # whole values, which are all tried even if most cannot arise

_Terms = tuple[Term, ...]


class _Outcome(NamedTuple):
    """A value, the formula under which there is none, and the reason."""

    value: Value
    fails: Term = FALSE
    error: ModelError | None = None


def by_cases(
    facts: Facts, terms: Sequence[Term], function: Callable[..., Value], what: str, *, may_cancel: bool = False
) -> Value:
    """Return a function of some numbers at some discrete expressions, which `what` names in errors.

    The function may raise `ModelError` for numbers that cannot arise. Those get the value of a neighbouring case.
    An expression may have reals only if it `may_cancel`, and then they must cancel in every case.
    """
    numbers = list(map(as_number, terms))
    if all(number is not None for number in numbers):
        return function(*numbers)
    for term in () if may_cancel else terms:
        if facts.kind(term).is_continuous:
            raise not_discrete(what, term)
    outcome = run(_Splitter(facts, function, what).outcome(tuple(map(shared, terms))))
    if outcome.error and (outcome.fails is TRUE or facts.can_hold(outcome.fails)):
        raise outcome.error
    return outcome.value


class _Splitter:
    """Shannon's expansion, on conditions and on integers, which meets each residual once."""

    def __init__(self, facts: Facts, function: Callable[..., Value], what: str) -> None:
        self.facts, self.function, self.what = facts, function, what
        self.done: dict[_Terms, _Outcome] = {}

    def outcome(self, terms: _Terms) -> Recursion[_Outcome]:
        if terms not in self.done:
            self.facts.spend()
            if len(self.done) > MAX_CASES:
                raise _too_many(self.what)
            self.done[terms] = yield self._expanded(terms)
        return self.done[terms]

    def _expanded(self, terms: _Terms) -> Recursion[Any]:
        random = [term for term in terms if as_number(term) is None]
        if not random:
            try:
                return _Outcome(self.function(*map(as_number, terms)))
            except ModelError as error:
                return _Outcome(None, TRUE, error)
        first, kinds = random[0], self.facts.kinds
        if len(random) == 1 and self.facts.kind(first).is_whole and not _only_chooses(self.facts, first):
            return (yield self._each_value(first, lambda value: tuple([value if t is first else t for t in terms])))
        parts = list(postorder([first], lambda term: () if type(term) is Ite else term.args))
        if conditions := [part.args[0] for part in parts if type(part) is Ite]:
            then = yield self.outcome(tuple([_assumed(term, conditions[0], 1) for term in terms]))
            otherwise = yield self.outcome(tuple([_assumed(term, conditions[0], 2) for term in terms]))
            return _joined(conditions[0], then, otherwise)
        names = [name for part in parts for name in own_reals(part)]
        definitions = self.facts.definitions
        if defined := {x: definitions[x] for x in names if x in definitions and not kinds[x].is_whole}:
            return (yield self.outcome(tuple(substitute(terms, defined))))
        if not names or any(kinds[name].is_continuous for name in names):
            raise not_discrete(self.what, first)
        return (yield self._each_value(real(names[0]), lambda value: tuple(substitute(terms, {names[0]: value}))))

    def _each_value(self, integer: Term, residual: Callable[[Term], _Terms]) -> Recursion[_Outcome]:
        outcomes: list[tuple[int, _Outcome]] = []
        for value in whole_values(self.facts, integer, self.what):
            outcomes.append((value, (yield self.outcome(residual(shared(constant(value)))))))
        return by_thresholds(integer, outcomes, _joined)


def _only_chooses(facts: Facts, term: Term) -> bool:
    """Tell whether an expression has few values for its range, as a choice among numbers or a multiple has."""
    if type(term) is Polynomial:
        return len(list(own_reals(term))) == 1 and (term.degree > 1 or list(term.coefficients.values()) != [1])
    low, high = facts.range(term)
    return facts.kind(term).is_stepped or bool(_FEW < high - low < MAX_CASES**2)


def _joined(condition: Term, then: _Outcome, otherwise: _Outcome) -> _Outcome:
    if then.fails is TRUE or otherwise.fails is TRUE:
        value = otherwise.value if then.fails is TRUE else then.value
    else:
        value = merge(condition, then.value, otherwise.value)
    return _Outcome(value, ite(condition, then.fails, otherwise.fails), then.error or otherwise.error)


def _assumed(expression: Term, condition: Term, branch: int) -> Term:
    """Return an expression in which each choice on a condition takes one of its branches."""

    def image(term: Term, args: list[Term]) -> Term:
        if type(term) is Ite and args[0] is condition:
            return args[branch]
        return term if tuple(args) == term.args else rebuild(term, args)

    return map_values(expression, image)


def whole_values(facts: Facts, expression: Term, what: str) -> range:
    """Return the whole numbers from the floor of an expression's least value to that of its greatest.

    Where interval arithmetic gives too many, only those that the present path and the observations allow are left.
    """
    low, high = facts.range(expression)
    first, last = int(low.floor()), int(high.floor())
    if last - first <= MAX_CASES:
        return range(min(first, last), last + 1)

    def below(k: int) -> Term:
        return compare(expression, "<", constant(k))

    anchor = next((end for end, bound in ((first, low), (last, high)) if not is_infinite(bound)), 0)
    values = range(max(first, anchor - MAX_CASES), min(last, anchor + MAX_CASES) + 1)
    if facts.can_hold(disjoin([below(values.start), negate(below(values.stop))])):
        if is_infinite(low) or is_infinite(high):
            raise ModelError(
                f"{what} must be bounded, unlike this one{of_variables(expression)}: limit it by min or clip"
            )
        raise _too_many(what)
    first = values.start + bisect_left(values, True, key=lambda k: facts.can_hold(below(k + 1)))
    last = values.start + bisect_left(values, True, key=lambda k: not facts.can_hold(negate(below(k + 1))))
    return range(min(first, last), last + 1)


def _too_many(what: str) -> ModelError:
    return ModelError(f"{what} has more than the limit of {MAX_CASES:,} cases")


def not_discrete(what: str, term: Term) -> ModelError:
    """Return the error for a real in a place that takes none."""
    return ModelError(
        f"{what} is a continuous expression{of_variables(term)}: "
        "it may depend only on conditions and discrete variables"
    )


def linearised(facts: Facts, expression: Term) -> Term:
    """Return an expression with its products by bounded integers as choices among linear expressions, if it has any."""
    return expression if expression.degree < 2 else run(_linearised(facts, shared(expression), {}))


def _linearised(facts: Facts, expression: Term, done: dict[Term, Term]) -> Recursion[Term]:
    if expression.degree < 2 or expression in done:
        return done.get(expression, expression)
    facts.spend()
    names = [name for name in _multiplied(expression) if facts.kinds[name].is_whole]
    if not names:
        return expression
    if len(done) > MAX_CASES:
        raise _too_many("a product of discrete values")
    name = min(names, key=lambda name: facts.box[name][1] - facts.box[name][0])
    cases = []
    for value in whole_values(facts, real(name), "a discrete factor"):
        cases.append((value, (yield _linearised(facts, substitute([expression], {name: constant(value)})[0], done))))
    done[expression] = shared(as_term(stepped(real(name), [(fmpq(value), known(term)) for value, term in cases])))
    return done[expression]


def _multiplied(expression: Term) -> list[str]:
    """Return the names within the non-linear parts of an expression."""
    names: list[str] = []
    for term in postorder([expression], lambda term: value_arguments(term) if term.degree > 1 else ()):
        if type(term) is Polynomial:
            names += [name for m in term.coefficients if sum([k for _, k in m]) > 1 for name, _ in m]
        elif term.degree > max([arg.degree for arg in value_arguments(term)]):
            names += [name for part in postorder([term], value_arguments) for name in own_reals(part)]
    return names


def stepped(expression: Term, steps: list[tuple[fmpq, Value]], relation: str = "<=") -> Value:
    """Return the value of the first step whose end the expression does not pass, or else that of the last."""
    return by_thresholds(expression, steps, merge, relation)
