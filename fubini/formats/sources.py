"""Terms from whatever a user passes: strings, numbers, pysmt formulas, sympy expressions, or terms."""

import sys
from collections.abc import Container, Sequence

from fubini.errors import ModelError
from fubini.formats.from_pysmt import from_pysmt
from fubini.formats.from_sympy import from_sympy
from fubini.formats.operators import expect
from fubini.formats.places import located
from fubini.formats.python import Expression, infer_booleans
from fubini.formats.scope import Scope
from fubini.formats.sympy_symbols import evidence
from fubini.model.arithmetic import constant
from fubini.model.logic import truth
from fubini.model.numbers import rational
from fubini.model.terms import Term, shared, variables


def convert(source: object, scope: Scope, *, formula: bool | None, booleans: Container[object] = ()) -> Term:
    """Return a source over the variables of a scope: a formula, a real expression, or for None either."""
    if isinstance(source, str):
        source = Expression(source)
    if isinstance(source, Expression):
        term = source.build(scope, booleans)
    elif isinstance(source, Term):
        term = _checked(source, scope)
    elif isinstance(source, bool) or _is_instance(source, "numpy", "bool_"):
        term = truth(bool(source))
    elif _is_instance(source, "pysmt.fnode", "FNode"):
        term = from_pysmt(source, scope)
    elif _is_instance(source, "sympy", "Basic"):
        term = from_sympy(source, scope, formula=bool(formula), booleans=booleans)
    elif formula:
        raise ModelError(f"expected a formula, as a string or from pysmt, not {source!r:.60}")
    else:
        term = constant(rational(source))
    return shared(term if formula is None else expect(term, formula=formula))


def convert_together(sources: Sequence[tuple[str, object, bool]], scope: Scope) -> list[Term]:
    """Convert the sources that declare a model's variables by using them.

    Each comes with its place, for errors, and whether it is a formula. One source may settle a name's type in another.
    """
    parsed = []
    for place, source, formula in sources:
        with located(place):
            parsed.append((Expression(source) if isinstance(source, str) else source, formula))
    strings = [(source, formula) for source, formula in parsed if isinstance(source, Expression)]
    conditions, links = evidence([item for item in parsed if _is_instance(item[0], "sympy", "Basic")])
    booleans = infer_booleans(strings, [*scope.names("Boolean"), *conditions], links)
    terms = []
    for (place, _, _), (source, formula) in zip(sources, parsed):
        with located(place):
            terms.append(convert(source, scope, formula=formula, booleans=booleans))
    return terms


def _checked(term: Term, scope: Scope) -> Term:
    reals, booleans = variables(term)
    for name in reals:
        scope.variable(name, "real")
    for name in booleans:
        scope.variable(name, "Boolean")
    return term


def _is_instance(source: object, module: str, name: str) -> bool:
    """Test for a library's class without importing it: if it is not loaded, nothing is of that class."""
    return isinstance(source, getattr(sys.modules.get(module), name, ()))
