"""Calls of distributions, which draw from them or observe them, once or for a whole array."""

import inspect
from collections.abc import Callable
from functools import cache

from flint import fmpq

from fubini.errors import ModelError
from fubini.formats.programs import scalars
from fubini.formats.programs.arrays import as_array, as_shape, each
from fubini.formats.programs.cases import whole_values
from fubini.formats.programs.choices import Choice, choice
from fubini.formats.programs.distributions import DISTRIBUTIONS, Distribution, likelihood
from fubini.formats.programs.record import Record
from fubini.formats.programs.values import SEQUENCES, Frame, Value, array, as_term, known, maybe
from fubini.model.arithmetic import ONE, ZERO, of_variables, subtract
from fubini.model.functions import DIRAC, on_domain
from fubini.model.logic import conjoin, ite, negate
from fubini.model.rewriting import substitute, transform
from fubini.model.terms import FALSE, TRUE, Polynomial, Term, own_reals
from fubini.model.variables import Real

DRAWS = frozenset([*DISTRIBUTIONS, "choice"])
CONTINUOUS = DRAWS - {"bernoulli", "binomial", "poisson", "integers", "randint", "choice"}


@cache
def _parameters(name: str) -> tuple[list[str], Frame]:
    """Return the names that a distribution takes in order, and the default of each that has one."""
    if name == "choice":
        return ["a", "size", "replace", "p"], {"size": None, "replace": True, "p": None}
    _, *parameters = inspect.signature(DISTRIBUTIONS[name]).parameters.values()
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    return [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY] + ["size"], defaults | {"size": None}


def bind(name: str, order: list[str], defaults: Frame, args: list[Value], keywords: Frame) -> Frame:
    """Return the value of each parameter of a function."""
    if len(args) > len(order):
        raise ModelError(f"{name} takes at most {len(order)} arguments ({', '.join(order)}), not {len(args)}")
    given = dict(zip(order, args))
    for word in keywords:
        if word in given:
            raise ModelError(f"{name} is given {word} twice")
        if word not in order and word not in defaults:
            raise ModelError(
                f"{name} has no parameter {word!r}: it takes {', '.join({**dict.fromkeys(order), **defaults})}"
            )
    given = defaults | given | keywords
    if missing := [word for word in order if word not in given]:
        raise ModelError(f"{name} needs a value for {' and '.join(missing)}")
    return given


def _prepared(
    record: Record, name: str, args: list[Value], keywords: Frame
) -> tuple[Callable[..., Distribution | Choice], list[Value], Value]:
    """Return a function from single parameters to a distribution, the parameters, and the size."""
    record.require_open(name)
    given = bind(name, *_parameters(name), args, keywords)
    size = given.pop("size")
    if name != "choice":
        return lambda *values: DISTRIBUTIONS[name](record, **dict(zip(given, values))), list(given.values()), size
    if given["replace"] is not True and size is not None:
        raise ModelError("choice without replacement is not supported: draw with it, and observe that the draws differ")
    options = choice(record, given["a"], given["p"])
    return lambda: options, [], size


def draw(record: Record, name: str, args: list[Value], keywords: Frame) -> Value:
    """Return the value of a call of a distribution."""
    distribution, parameters, size = _prepared(record, name, args, keywords)

    def one(*values: Value) -> Value:
        return _drawn(record, distribution(*values))

    if size is not None or any(type(parameter) in SEQUENCES for parameter in parameters):
        record.bare_name = None
    if isinstance(size, Term):
        most = whole_values(record, as_term(size), "a random size")[-1]
        values = each(record, one, *parameters, shape=as_shape(record, fmpq(most)))
        return array([maybe(scalars.relation(record, size, ">", fmpq(k)), value) for k, value in enumerate(values)])
    result = each(record, one, *parameters, shape=None if size is None else as_shape(record, size))
    record.bare_name = None
    return as_array(record, result.tolist()) if name == "choice" and size is not None and size != () else result


def _drawn(record: Record, distribution: Distribution | Choice) -> Value:
    if isinstance(distribution, Choice):
        return distribution.draw(record)
    name, sort, ends, law, collapses, point = distribution
    if collapses is TRUE:
        return known(point)
    variable = record.draw(sort, ends, law, name)
    return variable if collapses is FALSE else ite(collapses, point, variable)


def observe_draw(record: Record, name: str, args: list[Value], keywords: Frame, value: Value) -> None:
    """Weigh the run by the likelihood of a value, or of each in an array, under a call of a distribution."""
    distribution, parameters, size = _prepared(record, name, args, keywords)

    def one(observed: Value, *values: Value) -> None:
        made = distribution(*values)
        weight = made.likelihood(record, observed) if isinstance(made, Choice) else likelihood(record, made, observed)
        record.weigh(weight)
        _note(record, None if not isinstance(made, Choice) and made.sort is Real else weight)

    each(record, one, value, *parameters, shape=None if size is None else as_shape(record, size))


def observe_value(record: Record, drawn: Value, value: Value) -> None:
    """Condition on the value of something that has been drawn already."""
    if not isinstance(drawn, Term) or drawn.is_formula or not record.kind(drawn).is_continuous:
        record.observe(event := scalars.relation(record, drawn, "==", value))
        _note(record, ite(event, ONE, ZERO))
    elif has_density(record, difference := subtract(drawn, as_term(value))):
        record.weigh(DIRAC(difference))
        _note(record, None)
    else:
        raise ModelError(
            f"this observed expression{of_variables(drawn)} may have no density: "
            "observe a call of a distribution, as in observe(normal(x, 0.1), 3)"
        )


def _note(record: Record, probability: Term | None) -> None:
    record.readings.setdefault(conjoin(record.path), []).append(probability)


def prefer_masses(record: Record) -> None:
    """End an observation. If one of its branches gives a value a probability, those that give it a density drop out."""
    readings, record.readings = record.readings, {}
    for row in zip(*readings.values()) if len(readings) > 1 else ():
        if any(each is not ZERO for each in transform([each for each in row if each is not None], on_domain)):
            record.observed += [negate(path) for path, each in zip(readings, row) if each is None]


def has_density(record: Record, expression: Term) -> bool:
    """Tell whether an expression is linear, with a continuous draw that nothing else in it can cancel."""
    while type(expression) is Polynomial and expression.degree == 1:
        names = list(own_reals(expression))
        defined = [name for name in names if name in record.definitions and record.kinds[name].is_continuous]
        if not defined:
            return any(record.kinds[name].is_continuous for name in names)
        expression = substitute([expression], {name: record.definitions[name] for name in defined})[0]
    return False
