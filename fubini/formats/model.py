"""The model as users make it: from strings, from other libraries or from a file."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from functools import cached_property
from typing import Any, Self

from flint import fmpq

from fubini.errors import ModelError
from fubini.formats.bounds import intersection, interval, whole_interval
from fubini.formats.categories import declared
from fubini.formats.files import read_model, write_model
from fubini.formats.integers import worked_out
from fubini.formats.places import located
from fubini.formats.programs.queries import QueryReader, random_columns
from fubini.formats.programs.reading import read_program
from fubini.formats.scope import Scope
from fubini.formats.signs import check_assumed, constraint
from fubini.formats.sources import convert, convert_together
from fubini.formats.writing import DomainSpelling
from fubini.model.arithmetic import ONE, ZERO, multiply
from fubini.model.cases import Category
from fubini.model.logic import conjoin, ite
from fubini.model.printing import show
from fubini.model.specification import Bounds, Specification
from fubini.model.terms import FALSE, Term, shared
from fubini.model.variables import declare
from fubini.runtime.collector import Building
from fubini.runtime.files import FilePath


class Model(Specification):
    """A support over Boolean, real and discrete variables, and a weight. Do not change one once made.

    Args:
        support: A formula as a string, from pysmt or sympy, or a bool. A list of them means their conjunction.
        weight: A real expression as a string, from pysmt or sympy, or a number. A list of them means their product.
        bounds: `{name: (low, high)}`. It declares reals and restricts the support. None or an infinity is no bound.
        booleans: Names to declare as Boolean. Any other variable is declared by its use in the support or the weight.
        integers: Names to declare as integers, which are summed over.
        categories: `{name: values}`, for variables that take one of some strings, or of some numbers.
        over: The reals to integrate, if not all. The support must define each other real by equalities.
        queries: Formulas over the model's variables, to keep with it.

    The sign that a sympy symbol in the support or the weight assumes, such as `positive=True`, is part of the support.

    Raises:
        ModelError: If a part is malformed or wrongly typed, a constraint is not linear, or a weight has anything but
            polynomials, cases and `exp`.
    """

    def __init__(
        self,
        support: Any = True,
        weight: Any = 1,
        *,
        bounds: Mapping[str, Any] | None = None,
        booleans: Iterable[str] | None = None,
        integers: Iterable[str] | None = None,
        categories: Mapping[str, Any] | None = None,
        over: Iterable[str] | None = None,
        queries: Iterable[Any] | None = None,
    ) -> None:
        scope = Scope(is_open=True)
        ranges = _declare(scope, {} if bounds is None else bounds, booleans, integers)
        ranges |= _declare_categories(scope, {} if categories is None else categories)
        sources = [(place, source, True) for place, source in _numbered("support", support)]
        terms = convert_together([*sources, *[(*item, False) for item in _numbered("weight", weight)]], scope)
        constraints, factors = terms[: len(sources)], terms[len(sources) :]
        scope.is_open = False
        self._scope = scope
        signs = [constraint(name, signs) for name, signs in scope.signs.items()]
        self.support, self.weight = conjoin(constraints + signs), shared(multiply(factors))
        self.variables = scope.variables(ranges)
        if scope.may_round:
            self.support, self.weight = worked_out([self.support, self.weight], self.support, self.variables)
        self.laws, self.definitions, self.names = {}, {}, dict(scope.categories)
        self.over = self._integrated(over)
        asked = [] if queries is None else _numbered("queries", queries)
        self.queries = tuple([self._query(*item) for item in asked])
        self.query_sources = tuple([source if isinstance(source, str) else None for _, source in asked])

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

    @property
    def query_texts(self) -> tuple[str, ...]:
        """The source of each query, or else its printed term."""
        sources = self.query_sources if len(self.query_sources) == len(self.queries) else [None] * len(self.queries)
        return tuple([source or show(query, 200) for query, source in zip(self.queries, sources)])

    def formula(self, source: Any) -> Term:
        """Return a query as a term. It may name only the model's variables, or the names that a program leaves."""
        if self._is_interpreted(source):
            return self._reader.formula(source)
        return self._convert(source, formula=True)

    def expression(self, source: Any) -> Term:
        """As `formula`, for a weight-like expression. A Boolean counts as 0 or 1."""
        if isinstance(value := self._value(source), Category):
            raise ModelError(f"{source!r:.60} is a string, which has no numeric value: compare it with one of its own")
        return shared(ite(value, ONE, ZERO)) if value.is_formula else value

    def value(self, source: Any) -> Term | Category:
        """Return what a name of any spelling, or else an expression or a formula, stands for."""
        if isinstance(source, str) and source in self.names:
            return self._reader.named(source)
        if isinstance(source, str) and source in self._scope.kinds:
            return shared(self._scope.variable(source))
        return self._value(source)

    def columns(self) -> dict[str, Any]:
        """Return the `Term` or the `Category` of each name that is random, and for a list of them a nested list."""
        own = [name for name in self.variables if name not in self.names and not (self.laws and "#" in name)]
        return {name: self.value(name) for name in own} | random_columns(self.names)

    def save(self, path: FilePath, *, domain: DomainSpelling = "wmpy") -> None:
        """Write the model as density JSON (`.json`, `.density`) or as SMT-LIB (`.smt2`, `.smt`), atomically.

        Neither holds a program, a network or categories. Those go to `.json` in a layout of Fubini's own.

        Args:
            path: The file, whose suffix picks the format.
            domain: Which tool's spelling of the domain a density file has, "wmpy" or "pywmi". `read` takes both.
        """
        write_model(path, self, domain)

    def __repr__(self) -> str:
        counts = {"reals": self.reals, "integers": self.integers, "booleans": self.booleans, "queries": self.queries}
        sizes = ", ".join(f"{label}={len(items)}" for label, items in counts.items() if items or label != "integers")
        return f"<Model {sizes}; support: {show(self.support, 80)}; weight: {show(self.weight, 80)}>"

    @cached_property
    def _scope(self) -> Scope:
        scope = Scope()
        scope.kinds = {name: "real" if name in self.bounds else "Boolean" for name in self.variables}
        scope.kinds.update(dict.fromkeys(self.definitions, "real"))
        scope.kinds.update(dict.fromkeys(self.integers, "integer"))
        scope.categories = {name: value for name, value in self.names.items() if isinstance(value, Term | Category)}
        return scope

    @cached_property
    def _reader(self) -> QueryReader:
        return QueryReader(self)

    def _is_interpreted(self, source: Any) -> bool:
        """Tell whether a query needs the language of programs, and not just the quicker reader of strings."""
        return isinstance(source, str) and bool(self.names or self.laws or self.integers)

    def _value(self, source: Any) -> Term | Category:
        if isinstance(source, Category):
            return source
        return self._reader.value(source) if self._is_interpreted(source) else self._convert(source, formula=None)

    def _convert(self, source: Any, *, formula: bool | None) -> Term:
        scope = self._scope.for_query()
        term = convert(source, scope, formula=formula)
        if scope.signs:
            check_assumed(
                scope.signs, [self.support, self.weight], self.bounds, self.reals if self.over is None else self.over
            )
        return worked_out([term], self.support, self.variables)[0] if scope.may_round else term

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
        for name, given in _declare(Scope(), bounds, None, None).items():
            with located("bounds"):
                self._scope.variable(name, "real")
                if self.laws or name in self.names:
                    raise ModelError("a draw or a category takes none: observe a formula, or condition on one")
            given = whole_interval(name, given) if name in self.integers else given
            low, high = ranges[name] = intersection(ranges[name], given)
            if low is not None and high is not None and low > high:  # crossed bounds could not be saved
                support, ranges[name] = FALSE, given
        return self.of(self, support=support, variables=self.variables | declare(ranges, (), self.integers))


def program(text: str, /, **data: Any) -> Model:
    """Return the model of a simulation that is written as for NumPy. The text is parsed, and never run.

    Args:
        text: The program, as docs/programs.md describes it.
        data: The values of some of its names: numbers, strings, lists, dicts, arrays, fitted scikit-learn estimators.

    Raises:
        ModelError: If the program is malformed, or does what is not supported. The message gives the line.
    """
    return Model.of(read_program(text, data))


def read(path: FilePath, over: Iterable[str] | None = None, *, bounds: Mapping[str, Any] | None = None) -> Model:
    """Return the model in a file: a program (`.ppl`), a network (`.bif`), density JSON, SMT-LIB, or pysmt's three.

    Args:
        path: The file. For pysmt's `.support`, `.weights` and `.query`, any one of them or their common prefix.
        over: The reals to integrate, as for `Model`.
        bounds: `{name: (low, high)}` for some of the file's reals. The file's own bounds and constraints hold as well.

    Raises:
        ModelError: If the file cannot be read or is not a valid model. The message gives the place in the file.
    """
    with Building():
        model = Model.of(read_model(path))
    model.over = model._integrated(model.over if over is None else over)
    return model if bounds is None else model._within(bounds)


def _declare(
    scope: Scope, bounds: Mapping[str, Any], booleans: Iterable[str] | None, integers: Iterable[str] | None
) -> Bounds:
    if not isinstance(bounds, Mapping):
        raise ModelError(f"bounds: expected a dict of name: (low, high), not {bounds!r:.60}")
    with located("integers"):
        whole = dict.fromkeys(() if integers is None else _names(integers))
    with located("bounds"):
        for name in bounds:
            scope.declare(name, "integer" if name in whole else "real")
    with located("integers"):
        for name in whole:
            scope.variable(name, "integer")
    with located("booleans"):
        for name in () if booleans is None else _names(booleans):
            scope.declare(name, "Boolean")
    return {name: interval(name, pair) for name, pair in bounds.items()}


def _declare_categories(scope: Scope, categories: Mapping[str, Any]) -> Bounds:
    bounds = Bounds()
    with located("categories"):
        if not isinstance(categories, Mapping):
            raise ModelError(f"expected a dict of name: values, not {categories!r:.60}")
        for name, values in categories.items():
            scope.declare(name, "integer")
            scope.categories[name], count = declared(name, values)
            bounds[name] = fmpq(0), fmpq(count - 1)
    return bounds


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
