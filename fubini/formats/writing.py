"""The writers of density JSON and SMT-LIB. They keep to the operators that pywmi, wmpy and pysmt read."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, TypeAlias

from flint import fmpq

from fubini.errors import ModelError
from fubini.formats.prefix import DensityNotation, Notation, SmtNotation, smt_symbol
from fubini.model.arithmetic import constant, real
from fubini.model.comparisons import compare
from fubini.model.logic import conjoin
from fubini.model.numbers import decimal_text
from fubini.model.printing import Layout, spell
from fubini.model.specification import Bounds, Specification
from fubini.model.terms import And, Boolean, Term, subterms
from fubini.runtime.files import MAX_TEXT_BYTES

DomainSpelling: TypeAlias = Literal["wmpy", "pywmi"]

_BOUND_SCALE = 10**17  # a bound with no exact decimal is rounded outward to 17 places, as many as a double has digits
_SHARE_ABOVE = 2**21  # characters; a shorter script has no `define-fun`, which pywmi cannot read


def write_density(model: Specification, domain: DomainSpelling) -> str:
    """Return the text of a density file."""
    for name in (*model.bounds, *model.booleans):
        if re.search(r"[\s()]", name):
            raise ModelError(f"density JSON cannot spell the name {name!r}: save as .smt2, or rename the variable")
    terms = [conjoin(_constraints(model)), model.weight, *model.queries]
    layouts = _layouts(terms, DensityNotation(model.integers))
    if _length(terms, layouts) > MAX_TEXT_BYTES:
        raise ModelError(
            f"with its shared subterms written out, the file would be above the limit of {MAX_TEXT_BYTES >> 20} MiB: "
            "save as .smt2, which can share them"
        )
    formula, weights, *queries = ["".join(spell([term], layouts.__getitem__)) for term in terms]
    fields = {"domain": _domain(model, domain), "formula": json.dumps(formula), "weights": json.dumps(weights)}
    fields["queries"] = json.dumps(queries)
    if model.over is not None:
        fields["over"] = json.dumps(model.over)
    return "{\n" + ",\n".join([f'  "{key}": {text}' for key, text in fields.items()]) + "\n}\n"


def write_smtlib(model: Specification) -> str:
    """Return the text of an SMT-LIB script."""
    sorts = dict.fromkeys(model.bounds, "Real") | dict.fromkeys(model.integers, "Int")
    lines = [f"(declare-fun {smt_symbol(name)} () {sort})" for name, sort in sorts.items()]
    lines += [f"(declare-fun {smt_symbol(name)} () Bool)" for name in model.booleans]
    integrated = model.bounds.keys() if model.over is None else set(model.over)
    lines += [f"(set-info :defined {smt_symbol(name)})" for name in model.reals if name not in integrated]
    commands = [("assert", term) for term in _constraints(model)]
    commands += [("weight", model.weight), *[("query", query) for query in model.queries]]
    terms = [term for _, term in commands]
    layouts = _layouts(terms, SmtNotation(model.integers))
    if _length(terms, layouts) > _SHARE_ABOVE:
        prefix = _unused_prefix([*model.bounds, *model.booleans])
        for number, term in enumerate(_repeated(terms, layouts)):
            body = "".join(spell([term], layouts.__getitem__))
            layouts[term] = [f"{prefix}{number}"]
            lines.append(f"(define-fun {prefix}{number} () {'Bool' if term.is_formula else 'Real'} {body})")
    lines += ["".join(spell([f"({command} ", term, ")"], layouts.__getitem__)) for command, term in commands]
    return "\n".join(lines) + "\n"


def _constraints(model: Specification) -> list[Term]:
    """Return the bounds and the support as conjuncts. Not every reader counts a domain's bounds as constraints."""
    constraints = [
        compare(real(name), relation, constant(bound))
        for name, pair in model.bounds.items()
        for relation, bound in zip((">=", "<="), pair)
        if bound is not None
    ]
    constraints += model.support.args if type(model.support) is And else [model.support]
    return list(dict.fromkeys(constraints))


def _layouts(terms: Sequence[Term], notation: Notation) -> dict[Term, Layout]:
    return {term: notation.layout(term) for term in subterms(*terms)}


def _length(terms: Sequence[Term], layouts: dict[Term, Layout]) -> int:
    """Return the length of some terms with nothing shared, or any length beyond the limit on files."""
    lengths: dict[Term, int] = {}
    for term, layout in layouts.items():
        length = sum([len(piece) if isinstance(piece, str) else lengths[piece] for piece in layout])
        lengths[term] = min(length, MAX_TEXT_BYTES + 1)
    return sum([lengths[term] for term in terms])


def _domain(model: Specification, spelling: DomainSpelling) -> str:
    types = {**dict.fromkeys(model.bounds, "real"), **dict.fromkeys(model.booleans, "bool")}
    types |= dict.fromkeys(model.integers, "int")
    ranges = _ranges(model.bounds)
    if spelling == "wmpy":
        rows = [f'[{json.dumps(name)}, "{kind}", {ranges.get(name, "null")}]' for name, kind in types.items()]
        return f"[{', '.join(rows)}]"
    entries = ", ".join([f"{json.dumps(name)}: {pair}" for name, pair in ranges.items()])
    return f'{{"variables": {json.dumps(list(types))}, "var_types": {json.dumps(types)}, "var_domains": {{{entries}}}}}'


def _ranges(bounds: Bounds) -> dict[str, str]:
    return {name: f"[{_bound(low, False)}, {_bound(high, True)}]" for name, (low, high) in bounds.items()}


def _bound(value: fmpq | None, upper: bool) -> str:
    """Return a JSON number. One with no exact decimal is rounded outward, and the formula holds its exact value."""
    if value is None:
        return "null"
    scaled = value * _BOUND_SCALE
    return decimal_text(value) or str(decimal_text(fmpq(scaled.ceil() if upper else scaled.floor(), _BOUND_SCALE)))


def _repeated(terms: Sequence[Term], layouts: dict[Term, Layout]) -> list[Term]:
    """Return the subterms with several uses, variables aside, each after its own subterms."""
    uses = Counter([*terms, *[piece for layout in layouts.values() for piece in layout if isinstance(piece, Term)]])
    return [term for term in layouts if uses[term] > 1 and type(term) is not Boolean]


def _unused_prefix(names: Sequence[str]) -> str:
    prefix = "term_"
    while any(name.startswith(prefix) for name in names):
        prefix += "_"
    return prefix
