"""The model as users make it: from strings, from other libraries or from a file."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from functools import cached_property
from typing import Any, Self

from fubini.errors import ModelError
from fubini.formats.bounds import intersection, interval
from fubini.formats.files import read_model, write_model
from fubini.formats.places import located
from fubini.formats.scope import Scope
from fubini.formats.signs import check_assumed, constraint
from fubini.formats.sources import convert, convert_together
from fubini.formats.writing import DomainSpelling
from fubini.model.arithmetic import multiply
from fubini.model.logic import conjoin
from fubini.model.printing import show
from fubini.model.specification import Bounds, Specification
from fubini.model.terms import FALSE, Term, shared
from fubini.model.variables import declare
from fubini.runtime.files import FilePath


class Model(Specification):
    """A support over Boolean and real variables, and a piecewise-polynomial weight. Do not change one once made.

    Args:
        support: A formula as a string, from pysmt or sympy, or a bool. A list of them means their conjunction.
        weight: A real expression as a string, from pysmt or sympy, or a number.
        bounds: `{name: (low, high)}`. It declares reals and restricts the support. None or an infinity is no bound.
        booleans: Names to declare as Boolean. Any other variable is declared by its use in the support or the weight.
        over: The reals to integrate, if not all. The support must define each other real by equalities.
        queries: Formulas over the model's variables, to keep with it.

    The sign that a sympy symbol in the support or the weight assumes, such as `positive=True`, is part of the support.

    Raises:
        ModelError: If a part is malformed or wrongly typed, a constraint is not linear, or a weight not polynomial.
    """

    def __init__(
        self,
        support: Any = True,
        weight: Any = 1,
        *,
        bounds: Mapping[str, Any] | None = None,
        booleans: Iterable[str] | None = None,
        over: Iterable[str] | None = None,
        queries: Iterable[Any] | None = None,
    ) -> None:
        scope = Scope(is_open=True)
        declared = _declare(scope, {} if bounds is None else bounds, booleans)
        sources = [(place, source, True) for place, source in _numbered("support", support)]
        *constraints, self.weight = convert_together([*sources, ("weight", weight, False)], scope)
        scope.is_open = False
        self._scope = scope
        self.support = conjoin(constraints + [constraint(name, signs) for name, signs in scope.signs.items()])
        self.variables = declare(
            {x: declared.get(x, (None, None)) for x in scope.names("real")}, scope.names("Boolean")
        )
        self.over = self._integrated(over)
        self.queries = () if queries is None else tuple([self._query(*item) for item in _numbered("queries", queries)])

    @classmethod
    def of(cls, specification: Specification, **changes: Any) -> Self:
        """Return the model of a specification, with some of its fields changed. Nothing is checked."""
        model = cls.__new__(cls)
        vars(model).update({field.name: getattr(specification, field.name) for field in fields(cls)}, **changes)
        model.weight = shared(model.weight)
        return model

    def times(self, factor: Term) -> Self:
        """Return the model with one more constraint or weight."""
        if factor.is_formula:
            return self.of(self, support=conjoin((self.support, factor)))
        return self.of(self, weight=multiply((self.weight, factor)))

    def formula(self, source: Any) -> Term:
        """Return a query as a term. It may name only the model's variables."""
        return self._convert(source, formula=True)

    def expression(self, source: Any) -> Term:
        """Return a weight-like expression as a term. It may name only the model's variables."""
        return self._convert(source, formula=False)

    def save(self, path: FilePath, *, domain: DomainSpelling = "wmpy") -> None:
        """Write the model as density JSON (`.json`, `.density`) or as SMT-LIB (`.smt2`, `.smt`), atomically.

        Args:
            path: The file, whose suffix picks the format.
            domain: Which tool's spelling of the domain a density file has, "wmpy" or "pywmi". `read` takes both.
        """
        write_model(path, self, domain)

    def __repr__(self) -> str:
        counts = {"reals": self.bounds, "booleans": self.booleans, "queries": self.queries}
        sizes = ", ".join(f"{label}={len(items)}" for label, items in counts.items())
        return f"<Model {sizes}; support: {show(self.support, 80)}; weight: {show(self.weight, 80)}>"

    @cached_property
    def _scope(self) -> Scope:
        scope = Scope()
        scope.kinds = {name: "real" if name in self.bounds else "Boolean" for name in self.variables}
        return scope

    def _convert(self, source: Any, *, formula: bool) -> Term:
        scope = self._scope.for_query()
        term = convert(source, scope, formula=formula)
        if scope.signs:
            check_assumed(scope.signs, [self.support, self.weight], self.bounds, self.over)
        return term

    def _query(self, place: str, source: object) -> Term:
        with located(place):
            return self.formula(source)

    def _integrated(self, over: Iterable[str] | None) -> tuple[str, ...] | None:
        if over is None:
            return None
        with located("over"):
            names = _names(over)
            for name in names:
                self._scope.variable(name, "real")
        return tuple(dict.fromkeys(names))

    def _within(self, bounds: Mapping[str, Any]) -> Self:
        ranges, support = dict(self.bounds), self.support
        for name, given in _declare(Scope(), bounds, None).items():
            with located("bounds"):
                self._scope.variable(name, "real")
            low, high = ranges[name] = intersection(ranges[name], given)
            if low is not None and high is not None and low > high:  # crossed bounds could not be saved
                support, ranges[name] = FALSE, given
        return self.of(self, support=support, variables=self.variables | declare(ranges))


def read(path: FilePath, over: Iterable[str] | None = None, *, bounds: Mapping[str, Any] | None = None) -> Model:
    """Return the model in a density JSON or SMT-LIB file, or in pysmt's `.support`, `.weights` and `.query` files.

    Args:
        path: The file. For pysmt's files, any one of them or their common prefix.
        over: The reals to integrate, as for `Model`.
        bounds: `{name: (low, high)}` for some of the file's reals. The file's own bounds and constraints hold as well.

    Raises:
        ModelError: If the file cannot be read or is not a valid model. The message gives the place in the file.
    """
    model = Model.of(read_model(path))
    model.over = model._integrated(model.over if over is None else over)
    return model if bounds is None else model._within(bounds)


def _declare(scope: Scope, bounds: Mapping[str, Any], booleans: Iterable[str] | None) -> Bounds:
    if not isinstance(bounds, Mapping):
        raise ModelError(f"bounds: expected a dict of name: (low, high), not {bounds!r:.60}")
    with located("bounds"):
        for name in bounds:
            scope.declare(name, "real")
    with located("booleans"):
        for name in () if booleans is None else _names(booleans):
            scope.declare(name, "Boolean")
    return {name: interval(name, pair) for name, pair in bounds.items()}


def _names(names: Iterable[str]) -> list[str]:
    items = [name for _, name in _numbered("", names)]
    for name in items:
        if not isinstance(name, str):
            raise ModelError(f"expected the names of variables, not {name!r:.60}")
    return items


def _numbered(place: str, value: Any) -> list[tuple[str, Any]]:
    """Return the items of a collection, or a lone item, each with its place."""
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        return [(place, value)]
    return [(f"{place}[{index}]", item) for index, item in enumerate(value)]
