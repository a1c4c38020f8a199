"""A model as JSON data, with every field. Circuit files hold this layout, and so do models that no other format can."""

import ast
import json
from typing import Any

import numpy as np
from flint import fmpq

from fubini.circuits.encoding import Row, TermTable, decode_box, decode_terms, encode_box, pick, require
from fubini.errors import ModelError
from fubini.formats.programs.estimators import checked
from fubini.formats.programs.merging import key_of
from fubini.formats.programs.methods import METHODS, is_builtin
from fubini.formats.programs.syntax import parse
from fubini.formats.programs.values import (
    ABSENT,
    UNASSIGNED,
    Builtin,
    Estimator,
    Frame,
    Function,
    Maybe,
    Method,
    Unusable,
    Value,
    array,
    parts_of,
    terms_within,
)
from fubini.model.cases import Category
from fubini.model.specification import Specification
from fubini.model.terms import Boolean, Term, arguments, own_reals, shared
from fubini.model.variables import declare
from fubini.runtime.budget import tick
from fubini.runtime.walk import postorder

FORMAT, VERSION = "fubini-model", 1

_MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, RecursionError, ModelError)
_CONTAINERS = (list, dict, np.ndarray)


def encode_model(model: Specification, table: TermTable) -> dict[str, Any]:
    """Return a model as data whose terms are rows of a table. An optional key that would be empty is left out."""
    data = {
        "support": table.number(model.support),
        "weight": table.number(model.weight),
        "bounds": encode_box(model.bounds),
        "booleans": model.booleans,
        "over": model.over,
        "queries": list(map(table.number, model.queries)),
    }
    optional = {
        "integers": model.integers,
        "order": list(model.variables) if list(model.variables) != [*model.bounds, *model.booleans] else None,
        "laws": [[name, table.number(law)] for name, law in model.laws.items()],
        "definitions": [[name, table.number(shared(term))] for name, term in model.definitions.items()],
        "names": _encode_names(model.names, table) if model.names else None,
        "query_sources": model.query_sources if any(model.query_sources) else None,
    }
    return data | {key: value for key, value in optional.items() if value}


def decode_model(data: dict[str, Any], terms: list[Term]) -> Specification:
    """Return the model that `encode_model` wrote. Raise `ValueError` for any other data."""
    try:
        return _decode_model(data, terms)
    except _MALFORMED as error:
        raise ValueError(f"the model is malformed ({type(error).__name__}: {error!s:.200})") from None


def _decode_model(data: dict[str, Any], terms: list[Term]) -> Specification:
    support, weight, *queries = [pick(terms, number) for number in (data["support"], data["weight"], *data["queries"])]
    box, booleans, integers = decode_box(data["bounds"]), data["booleans"], set(data.get("integers", ()))
    variables = declare(box, booleans, integers)
    require(len(variables) == len(box) + len(booleans), "a name is not unique")
    require(all(type(name) is str for name in variables) and integers <= box.keys(), "a variable has no name")
    require(all(end is None or end.q == 1 for x in integers for end in box[x]), "an integer's bound is not whole")
    require(sorted(order := data.get("order", variables)) == sorted(variables), "the order lacks a variable")
    laws, definitions = ({x: pick(terms, row) for x, row in data.get(key, ())} for key in ("laws", "definitions"))
    model = Specification(
        support,
        weight,
        {name: variables[name] for name in order},
        None if data["over"] is None else tuple(data["over"]),
        tuple(queries),
        laws,
        definitions,
        _decode_names(data["names"], terms) if "names" in data else {},
        tuple(data.get("query_sources", ())),
    )
    _check(model)
    return model


def _check(model: Specification) -> None:
    """Require that each term is of its kind, and names only what comes before it."""
    expressions = [model.weight, *model.laws.values(), *model.definitions.values()]
    require(all(term.is_formula for term in (model.support, *model.queries)), "a constraint is not a formula")
    require(not any(term.is_formula for term in expressions), "a weight, a law or a definition is a formula")
    require(model.laws.keys() <= model.variables.keys(), "a law has no variable")
    require(all(name in model.bounds for name in model.over or ()), "a name to integrate over is no real")
    require(all(source is None or type(source) is str for source in model.query_sources), "a query's source is no text")
    numbers, booleans, seen = set(model.bounds), set(model.booleans), set[Term]()
    roots = [model.support, *expressions, *model.queries, *terms_within(model.names)]
    for name, group in [*[(name, [term]) for name, term in model.definitions.items()], (None, roots)]:
        for term in postorder(group, arguments, seen):
            seen.add(term)
            is_known = term.name in booleans if type(term) is Boolean else numbers.issuperset(own_reals(term))
            require(is_known, "a term names an unknown variable")
        if group is not roots:
            require(type(name) is str and name not in model.variables, "a definition's name is not unique")
            numbers.add(str(name))


def _encode_names(names: Frame, table: TermTable) -> list[Row]:
    """Return a row for each value. Lists, dicts and arrays may refer to later rows, since they can form cycles."""
    values: dict[int, Value] = {id(names): names}

    def parts(key: int) -> list[int]:
        found = parts_of(values[key])
        values.update({id(part): part for part in found})
        return list(map(id, found))

    containers = [key for key in postorder([id(names)], parts) if type(values[key]) in _CONTAINERS][::-1]
    first = set(containers)
    order = containers + list(postorder(list(values), parts, first))
    numbers = {key: number for number, key in enumerate(order)}
    return [[*_head(values[key], table), [numbers[part] for part in parts(key)]] for key in order]


def _head(value: Value, table: TermTable) -> Row:
    tick()
    match value:
        case Term():
            return ["term", table.number(shared(value))]
        case fmpq() | float():
            return ["number", str(value)]
        case None | bool() | str():
            return ["constant", value]
        case Category():
            return ["category", value.labels]
        case np.ndarray():
            return ["array", value.shape]
        case Function():
            return ["function", ast.unparse(value.node)]
        case Builtin() | Method():
            return [type(value).__name__.lower(), value.name]
        case Unusable():
            return ["unusable", value.reason]
        case Estimator():
            return ["estimator", value.data]
    if value is ABSENT or value is UNASSIGNED:
        return ["absent" if value is ABSENT else "unassigned"]
    return [type(value).__name__.lower()]


def _decode_names(rows: list[Row], terms: list[Term]) -> Frame:
    values: list[Value] = []
    for tag, *fields, parts in rows:
        tick()
        if tag in ("list", "dict"):
            values.append([] if tag == "list" else {})
        elif tag == "array":
            values.append(array([None] * len(parts), *fields))
        else:
            values.append(_value(tag, fields, [pick(values, part) for part in parts], terms))
    for value, (*_, parts) in zip(values, rows):
        if type(value) is list:
            value += [pick(values, part) for part in parts]
        elif type(value) is dict:
            items = [pick(values, part) for part in parts]
            value.update(zip(map(key_of, items[: len(items) // 2]), items[len(items) // 2 :], strict=True))
            require(None not in value, "a dict has a key that is not known")
        elif type(value) is np.ndarray:
            value[...] = array([pick(values, part) for part in parts], value.shape)
    names: Frame = values[0]
    require(type(names) is dict and all(type(name) is str for name in names), "the names are no dict")
    return names


def _value(tag: str, fields: Row, parts: list[Value], terms: list[Term]) -> Value:
    match tag, fields, parts:
        case "term", [number], []:
            return pick(terms, number)
        case "number", [str(text)], []:
            return float(text) if text in ("inf", "-inf") else fmpq(text)
        case "constant", [None | bool() | str() as constant], []:
            return constant
        case "category", [[*labels]], [Term(is_formula=False) as code] if set(map(type, labels)) == {str}:
            return Category(code, tuple(labels))
        case "tuple" | "slice", [], _:
            return tuple(parts) if tag == "tuple" else slice(*parts)
        case "maybe", [], [Term(is_formula=True) as present, value]:
            return Maybe(present, value)
        case "absent" | "unassigned", [], _:
            return ABSENT if tag == "absent" else UNASSIGNED
        case "function", [str(text)], [*frames, defaults] if set(map(type, parts)) == {dict}:
            match parse(text).body:
                case [ast.FunctionDef() as node] | [ast.Expr(value=ast.Lambda() as node)]:
                    return Function(node, tuple(frames), defaults)
        case "builtin", [str(name)], [] if is_builtin(name):
            return Builtin(name)
        case "method", [str(name)], [owner] if type(owner) is Estimator or name in METHODS[type(owner)]:
            return Method(owner, name)
        case "unusable", [str(reason)], []:
            return Unusable(reason)
        case "estimator", [dict(data)], []:
            return checked(data)
    raise ValueError(f"not a value: {[tag, *fields]!r:.80}")


def write_native(model: Specification) -> str:
    """Return the text of a model file."""
    table = TermTable()
    data = encode_model(model, table)
    return json.dumps({FORMAT: VERSION, "model": data, "terms": table.rows}, separators=(",", ":")) + "\n"


def is_native(text: str) -> bool:
    """Tell whether a text may be what `write_native` wrote, even if its keys have been put in order since."""
    return f'"{FORMAT}"' in text[:100]


def read_native(text: str) -> Specification:
    """Return the model in the text of a model file."""
    try:
        document = json.loads(text)
        require(document[FORMAT] == VERSION, "it was written by a later version of Fubini")
        return decode_model(document["model"], decode_terms(document["terms"]))
    except (ValueError, *_MALFORMED) as error:
        raise ModelError(f"not a valid model file: {error!s:.300}") from None
