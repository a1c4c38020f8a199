"""A program as a model."""

import ast
import re
import textwrap
from collections import Counter
from collections.abc import Mapping
from typing import Any

from fubini.errors import ModelError
from fubini.formats.places import excerpt, located
from fubini.formats.programs.data import as_value
from fubini.formats.programs.record import Record
from fubini.formats.programs.statements import Interpreter
from fubini.formats.programs.syntax import assigned_names, cause_of, parse
from fubini.formats.programs.values import Frame, terms_within
from fubini.model.logic import conjoin
from fubini.model.specification import Specification
from fubini.model.terms import Term, own_reals
from fubini.runtime.files import MAX_TEXT_BYTES
from fubini.runtime.walk import postorder, run


def read_program(text: str, data: Mapping[str, Any]) -> Specification:
    """Return the model of a program, in which some names have values from the start."""
    if not isinstance(text, str):
        raise ModelError(f"expected the text of a program, not {text!r:.60}: fubini.read takes a file")
    if len(text) > MAX_TEXT_BYTES:
        raise ModelError(f"a program is above the limit of {MAX_TEXT_BYTES >> 20} MiB")
    text = textwrap.dedent(re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")))
    statements, lines = parse(text).body, text.split("\n")
    record, names = Record(), {}
    for name, value in data.items():
        with located(name):
            names[name] = as_value(value)
    interpreter = Interpreter(record, names)
    interpreter.source_of = lambda node: None if interpreter.frames or _is_in_loop(names) else _text(node, lines)
    counts = Counter([*data, *assigned_names(statements)])
    try:
        for statement in statements:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)]) if counts[name] == 1:
                    interpreter.bare = statement.value, name
            run(interpreter.block([statement]))
        return _specification(record, {name: value for name, value in names.items() if "#" not in name})
    except (ModelError, RecursionError) as error:
        calls = "".join([f", called from line {line}" for _, line, _ in interpreter.callers[::-1][:3]])
        cause = cause_of(error)
        shown = excerpt(lines[interpreter.line - 1].strip())
        raise ModelError(f"line {interpreter.line}{calls}: {cause}, in: {shown}") from None


def _is_in_loop(names: Frame) -> bool:
    return "#broken" in names


def _text(node: ast.expr, lines: list[str]) -> str:
    if node.lineno != node.end_lineno:
        return ast.unparse(node)
    return lines[node.lineno - 1].encode()[node.col_offset : node.end_col_offset].decode()


def _specification(record: Record, names: Frame) -> Specification:
    support, weight = conjoin(record.observed), record.weight()
    queries = tuple([query for query, _ in record.queries])
    definitions = record.definitions
    if definitions:

        def below(term: Term) -> list[Term]:
            return [*term.args, *[definitions[name] for name in own_reals(term) if name in definitions]]

        roots = [support, weight, *queries, *record.laws.values(), *terms_within(names)]
        used = {name for term in postorder(roots, below) for name in own_reals(term)}
        definitions = {name: term for name, term in definitions.items() if name in used}
    variables = {name: record.variables[name] for name in record.laws}
    texts = tuple([text for _, text in record.queries])
    return Specification(support, weight, variables, None, queries, record.laws, definitions, names, texts)
