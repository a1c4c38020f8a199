"""The reader of density JSON, the format of pywmi and wmpy."""

import json
from collections import Counter
from collections.abc import Collection
from typing import Any

from fubini.errors import ModelError
from fubini.formats.bounds import interval
from fubini.formats.density_terms import KINDS, TermReader
from fubini.formats.operators import expect
from fubini.formats.places import located
from fubini.formats.scope import Scope, suggestion, unsupported_type
from fubini.model.arithmetic import ONE
from fubini.model.specification import Bounds, Specification
from fubini.model.terms import Term

_KEYS = ("domain", "formula", "weights", "queries", "over")
_DOMAIN_KEYS = ("variables", "var_types", "var_domains")


class _Numeral(str):
    """A JSON number, kept as its text so that it stays exact."""

    __repr__ = str.__str__


def read_density(text: str) -> Specification:
    """Return the model in the text of a density file."""
    document = _object(_parse_json(text), _KEYS, required=("domain", "formula"))
    with located("domain"):
        scope, bounds = _domain(document["domain"])
    reader = TermReader(scope)

    def term(place: str, source: object, formula: bool) -> Term:
        with located(place):
            return expect(reader.read(_typed(source, str, "an expression in a string")), formula=formula)

    support = term("formula", document["formula"], True)
    weight = ONE if document.get("weights") is None else term("weights", document["weights"], False)
    with located("queries"):
        sources = [] if document.get("queries") is None else _typed(document["queries"], list, "a list")
    queries = tuple([term(f"queries[{index}]", source, True) for index, source in enumerate(sources)])
    with located("over"):
        over = None if document.get("over") is None else tuple(_names(document["over"]))
    return Specification(support, weight, scope.variables(bounds), over, queries)


def _parse_json(text: str) -> object:
    try:
        return json.loads(
            text, parse_float=_Numeral, parse_int=_Numeral, parse_constant=_Numeral, object_pairs_hook=_unique_keys
        )
    except json.JSONDecodeError as error:
        raise ModelError(f"line {error.lineno}, column {error.colno}: malformed JSON: {error.msg}") from None
    except RecursionError:
        raise ModelError("the JSON is nested too deeply to be a density file") from None


def _unique_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise ModelError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r:.60} occurs twice")
    return mapping


def _typed(value: object, kind: type, description: str) -> Any:
    if type(value) is not kind:
        found = {list: "a list", dict: "an object", type(None): "null"}.get(type(value)) or repr(value)
        raise ModelError(f"expected {description}, not {found:.60}")
    return value


def _names(value: object) -> list[str]:
    return [_typed(name, str, "a name") for name in _typed(value, list, "a list of names")]


def _object(value: object, keys: Collection[str], required: Collection[str]) -> dict[str, Any]:
    mapping: dict[str, Any] = _typed(value, dict, f"an object with the keys {' and '.join(required)}")
    for key in mapping:
        if key not in keys:
            raise ModelError(f"unknown key {key!r:.60}{suggestion(key, keys) or ': the keys are ' + ', '.join(keys)}")
    for key in required:
        if key not in mapping:
            raise ModelError(f"the key {key!r} is missing")
    return mapping


def _domain(domain: object) -> tuple[Scope, Bounds]:
    scope, bounds = Scope(), Bounds()
    for row in _rows(domain) if type(domain) is dict else _typed(domain, list, "a list or an object"):
        if type(row) is not list or len(row) not in (2, 3):
            raise ModelError(f"entry {len(scope.kinds)} must be a list [name, type, bounds]")
        name, spelling = _typed(row[0], str, "a name"), _typed(row[1], str, "a type")
        if spelling not in KINDS:
            raise unsupported_type(name, spelling)
        scope.declare(name, KINDS[spelling])
        if spelling != "bool":
            bounds[name] = interval(name, row[2] if len(row) == 3 else None)
    return scope, bounds


def _rows(domain: object) -> list[list[object]]:
    """Turn pywmi's spelling of a domain into wmpy's."""
    fields = _object(domain, _DOMAIN_KEYS, required=("variables", "var_types"))
    names = _names(fields["variables"])
    types = _typed(fields["var_types"], dict, "an object in var_types")
    ranges = _typed(fields.get("var_domains", {}), dict, "an object in var_domains")
    listed = set(names)
    for key, mapping in ("var_types", types), ("var_domains", ranges):
        for name in mapping:
            if name not in listed:
                raise ModelError(f"{key} has {name!r}, which is not among the variables{suggestion(name, listed)}")
    for name in names:
        if name not in types:
            raise ModelError(f"the variable {name!r} is missing from var_types")
    return [[name, types[name], ranges.get(name)] for name in names]
