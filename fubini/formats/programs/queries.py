"""Expressions over the names that a program leaves, read by the same interpreter."""

from collections.abc import Callable
from typing import Any, TypeVar

from fubini.errors import ModelError
from fubini.formats.categories import as_category
from fubini.formats.places import excerpt
from fubini.formats.programs.indexing import usable
from fubini.formats.programs.record import Record
from fubini.formats.programs.statements import Interpreter
from fubini.formats.programs.syntax import cause_of
from fubini.formats.programs.values import (
    MAX_DIMENSIONS,
    SEQUENCES,
    Frame,
    Value,
    as_formula,
    as_term,
    is_numeric,
    is_text,
    is_truth,
    mismatch,
    shape_of,
    terms_within,
)
from fubini.formats.python_syntax import Syntax
from fubini.model.cases import Category
from fubini.model.specification import Specification
from fubini.model.terms import Term, shared
from fubini.runtime.walk import run

T = TypeVar("T")


class QueryReader:
    """Reads the queries of one model. None leaves a trace for the next."""

    def __init__(self, model: Specification) -> None:
        self._names = model.names
        self._record = Record()
        for name, variable in model.variables.items():
            self._record.add_variable(name, variable)
        for name, term in model.definitions.items():
            self._record.add_definition(name, term)
        self._record.latest_laws, self._record.observed = model.laws, [model.support]

    def named(self, name: str) -> Term | Category:
        """Return the value of one of the names."""
        return _single(usable(self._record.for_query(), self._names[name], repr(name)))

    def value(self, source: str) -> Term | Category:
        """Return the value of an expression."""
        return self._read(source, _single)

    def formula(self, source: str) -> Term:
        """Return the value of an expression that must be a truth."""
        return self._read(source, as_formula)

    def _read(self, source: str, finish: Callable[[Value], T]) -> T:
        root, record = Syntax(source).root, self._record.for_query()
        record.journal.begin()
        try:
            return finish(run(Interpreter(record, self._names).evaluate(root)))
        except (ModelError, RecursionError) as error:
            raise ModelError(f"{cause_of(error)}, in: {excerpt(source)}") from None
        finally:
            record.journal.undo_all()


def _single(value: Value) -> Term | Category:
    if is_text(value):
        return as_category(value)
    if not is_numeric(value):
        raise mismatch("a single number, truth or string", value)
    return as_formula(value) if is_truth(value) else shared(as_term(value))


def random_columns(names: Frame) -> dict[str, Any]:
    """Return each name whose value is random and is the same in shape in every run, with lists for its sequences."""
    done: dict[int, Any] = {}
    columns = {name: _column(value, done, 0) for name, value in names.items() if name != "_" and terms_within(value)}
    return {name: column for name, column in columns.items() if column is not None}


def _column(value: Value, done: dict[int, Any], depth: int) -> Any:
    if is_numeric(value) or is_text(value):
        return _single(value)
    if type(value) not in SEQUENCES or depth == MAX_DIMENSIONS:
        return None
    if id(value) not in done:
        done[id(value)] = None, value  # which is what a list that holds itself finds
        items = [_column(item, done, depth + 1) for item in value]
        is_ragged = len(set(map(shape_of, items))) > 1 or any(item is None for item in items)
        done[id(value)] = None if is_ragged else items, value
    return done[id(value)][0]
