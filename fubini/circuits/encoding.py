"""Terms and nodes as tables of JSON data. A row refers to earlier rows by their numbers."""

import math
from collections.abc import Container, Sequence
from typing import Any, TypeVar

from flint import fmpq, fmpz

from fubini.circuits import nodes
from fubini.circuits.builder import Builder
from fubini.model import arithmetic, comparisons, functions, logic, terms
from fubini.model.functions import Table
from fubini.model.laws import FAMILIES
from fubini.model.rewriting import CONSTRUCTORS
from fubini.runtime.budget import tick
from fubini.runtime.walk import postorder

Row = list[Any]
T = TypeVar("T")

_OPERATORS = {kind.__name__.lower(): kind for kind in CONSTRUCTORS}
_FUNCTIONS: dict[str, functions.Function] = {**FAMILIES, "exp": functions.EXP, "dirac": functions.DIRAC}


def require(condition: object, complaint: str) -> None:
    """Raise `ValueError`, as every decoder does for data that no encoder writes, unless a condition holds."""
    if not condition:
        raise ValueError(complaint)


def pick(table: Sequence[T], number: int) -> T:
    """Return the entry that a row refers to."""
    require(type(number) is int and 0 <= number < len(table), "a row refers to one that does not come before it")
    return table[number]


class TermTable:
    """Numbers terms as they are asked for."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self._numbers: dict[terms.Term, int] = {}

    def number(self, root: terms.Term) -> int:
        """Return the row of a term."""
        for term in postorder((root,), terms.arguments, self._numbers):
            tick()
            self._numbers[term] = len(self.rows)
            self.rows.append([*_term_head(term), *[self._numbers[arg] for arg in term.args]])
        return self._numbers[root]


def _term_head(term: terms.Term) -> Row:
    if type(term) is terms.Atom:
        return ["atom", encode_form(term.form), term.relation, str(term.bound)]
    if type(term) is terms.Polynomial:
        return ["polynomial", [[str(c), monomial] for monomial, c in term.coefficients.items()]]
    if type(term) is terms.Boolean:
        return ["boolean", term.name]
    if type(term) is terms.Truth:
        return ["truth", term.value]
    if type(term) is terms.Comparison:
        return ["comparison", term.relation]
    if type(term) is terms.Power:
        return ["power", term.exponent]
    if type(term) is terms.Call and isinstance(function := term.function, Table):
        return ["table", function.entries.shape, " ".join(map(str, function.entries.flat))]
    if type(term) is terms.Call:
        return ["call", term.function.name]
    return ["slot", term.name, term.number] if type(term) is terms.Parameter else [type(term).__name__.lower()]


def encode_form(form: terms.Form) -> Row:
    """Return a linear form with its coefficients as text, since JSON readers limit the length of an integer."""
    return [[name, str(fmpq(a))] for name, a in form]


def decode_form(row: Row) -> terms.Form:
    """Return the form that `encode_form` wrote."""
    form = _by_name([(name, int(fmpz(a))) for name, a in row])
    require(form[0][1] > 0 and math.gcd(*[a for _, a in form]) == 1, "a linear form is not normal")
    return form


def _by_name(pairs: Row) -> terms.Form:
    """Return a form or a monomial: distinct names in order, each with an integer that is not zero."""
    names = [name for name, number in pairs if type(name) is str and type(number) is int and number]
    require(len(names) == len(pairs) and names == sorted(set(names)), "names are missing or out of order")
    return tuple([(name, number) for name, number in pairs])


def _polynomial(monomials: Row) -> terms.Term:
    coefficients = {_by_name(monomial): fmpq(c) for c, monomial in monomials}
    require(all(coefficients.values()), "a coefficient is zero")
    require(all(0 < k <= arithmetic.MAX_POWER_DEGREE for m in coefficients for _, k in m), "a power is out of range")
    return terms.Polynomial(coefficients)


def _operation(kind: type, args: list[terms.Term]) -> terms.Term:
    formulas = [arg.is_formula for arg in args]
    if kind is terms.Ite:
        require(formulas in ([True, True, True], [True, False, False]), "an if-then-else has the wrong types")
    else:
        require(set(formulas) == {issubclass(kind, terms.Connective)}, "an operator has the wrong types")
    return CONSTRUCTORS[kind](args)


def decode_terms(rows: Sequence[Row]) -> list[terms.Term]:
    """Return the term of each row."""
    table: list[terms.Term] = []
    for tag, *fields in rows:
        tick()
        table.append(terms.shared(_term(tag, fields, table)))
    return table


def _term(tag: str, fields: Row, table: list[terms.Term]) -> terms.Term:
    match tag, fields:
        case "atom", [form, "<=" | "<" | "==" as relation, bound]:
            return comparisons.atom(decode_form(form), relation, fmpq(bound))
        case "polynomial", [monomials]:
            return _polynomial(monomials)
        case "boolean", [str(name)]:
            return logic.boolean(name)
        case "truth", [bool(value)]:
            return logic.truth(value)
        case "comparison", ["<=" | "<" | "==" as relation, difference] if not pick(table, difference).is_formula:
            return comparisons.sign_test(table[difference], relation)
        case "power", [int(exponent), base] if not pick(table, base).is_formula:
            return arithmetic.power(table[base], exponent)
        case "table", [list(shape), str(entries), *args] if len(args) == len(shape):
            return functions.table(map(fmpq, entries.split()), shape)(*_expressions(table, args))
        case "call", [str(name), *args]:
            return _FUNCTIONS[name](*_expressions(table, args))
        case "slot", [str(name), int(number)]:
            return arithmetic.parameter(name, number)
    return _operation(_OPERATORS[tag], [pick(table, number) for number in fields])


def _expressions(table: Sequence[terms.Term], numbers: Row) -> list[terms.Term]:
    args = [pick(table, number) for number in numbers]
    require(args and not any(arg.is_formula for arg in args), "a function has the wrong arguments")
    return args


def encode_nodes(
    root: nodes.Node, table: TermTable, known: Container[nodes.Node] = ()
) -> tuple[list[Row], list[nodes.Node]]:
    """Return the rows of a circuit, the root last, and the node of each. A node that is `known` is only named."""
    numbers: dict[nodes.Node, int] = {}
    rows: list[Row] = []
    for node in postorder((root,), lambda n: () if n in known else n.children):
        tick()
        numbers[node] = len(rows)
        if node in known:
            rows.append(["known", sorted(node.scope)])
        else:
            rows.append([*_node_head(node, table), *[numbers[child] for child in node.children]])
    return rows, list(numbers)


def _node_head(node: nodes.Node, table: TermTable) -> Row:
    if type(node) is nodes.Polynomial:
        return ["polynomial", table.number(node.term)]
    if type(node) is nodes.Call:
        return ["call", table.number(node.term)]
    if type(node) is nodes.Decision:
        return ["decision", table.number(node.atom)]
    if type(node) is nodes.Parameter:
        return ["parameter", *node.scope, node.number]
    if type(node) is nodes.Convolution:
        return ["convolution", node.name, encode_form(node.form)]
    if isinstance(node, nodes.Choice | nodes.Integral):
        return ["choice" if type(node) is nodes.Choice else "integral", node.name]
    return ["product" if type(node) is nodes.Product else "sum"]


def decode_nodes(rows: Sequence[Row], table: Sequence[terms.Term], builder: Builder) -> list[nodes.Node]:
    """Return the node of each row, made by a builder."""
    made: list[nodes.Node] = []
    for row in rows:
        tick()
        made.append(_node(row, table, builder, made))
    return made


def _node(row: Row, table: Sequence[terms.Term], builder: Builder, made: list[nodes.Node]) -> nodes.Node:
    def below(numbers: Sequence[int]) -> tuple[nodes.Node, ...]:
        return tuple([pick(made, number) for number in numbers])

    match row:
        case ["polynomial", term] if type(pick(table, term)) is terms.Polynomial:
            return builder.make(nodes.Polynomial, table[term])
        case ["call", term] if type(pick(table, term)) is terms.Call:
            return builder.make(nodes.Call, table[term])
        case ["decision", atom, then, otherwise] if type(pick(table, atom)) is terms.Atom:
            return builder.make(nodes.Decision, table[atom], below([then, otherwise]))
        case ["product" | "sum" as tag, *children] if children:
            return builder.make(nodes.Product if tag == "product" else nodes.Sum, below(children))
        case ["choice", str(name), then, otherwise]:
            return builder.make(nodes.Choice, name, below([then, otherwise]))
        case ["integral", str(name), body]:
            return builder.make(nodes.Integral, name, below([body]))
        case ["parameter", str(name), int(number)]:
            return builder.make(nodes.Parameter, name, number)
        case ["convolution", str(name), form, *children] if len(form) == len(children) > 1:
            builder.sums[decode_form(form)] = name
            return builder.make(nodes.Convolution, name, decode_form(form), below(children))
        case ["known", scope]:
            return nodes.Known(frozenset(scope))
    raise ValueError(f"not a node: {row!r:.80}")


def encode_box(box: dict[str, tuple[fmpq | None, fmpq | None]] | terms.Box) -> dict[str, Row]:
    """Return bounds as text, with None for an open end."""
    return {name: [None if end is None else str(end) for end in ends] for name, ends in box.items()}


def decode_box(data: dict[str, Row]) -> dict[str, Any]:
    """Return the bounds that `encode_box` wrote."""
    return {
        name: tuple([None if end is None else fmpq(end) for end in (low, high)]) for name, (low, high) in data.items()
    }
