"""Integrating independent parts of circuits in other processes."""

from collections.abc import Iterable
from typing import Any

from fubini.circuits.builder import Builder
from fubini.circuits.encoding import TermTable, decode_box, decode_nodes, decode_terms, encode_box, encode_nodes
from fubini.circuits.nodes import Integral, Node, Parameter, nodes, wide_reals
from fubini.integration.algebras.pieces import Pieces
from fubini.integration.functions.values import decode_value, encode_value
from fubini.integration.precision import Accuracy
from fubini.integration.upward import Upward
from fubini.model.variables import Real, declare
from fubini.runtime.walk import postorder
from fubini.runtime.workers import serial

_MIN_COST = 16  # in integrals of width one; less is done sooner than it is sent


def integrate_apart(roots: Iterable[Node], upward: Upward) -> None:
    """Have workers integrate the closed parts of some circuits. A closed region spreads its own cells instead."""
    accuracy = upward.algebra.accuracy
    if upward.algebra.spread is serial or (accuracy and accuracy.dtype != "float64"):
        return
    closed = postorder(roots, lambda n: () if type(n) is Integral or n.explicit else n.children, upward.values)
    parts = [node for node in closed if type(node) is Integral and not upward.algebra.region(node)]
    parts = [node for node in parts if _cost(node, upward) >= _MIN_COST]
    if len(parts) < 2:
        return
    tasks = [_task(part, upward) for part in parts]
    for (_, members), values in zip(tasks, upward.algebra.spread(_integrate, [task for task, _ in tasks])):
        for number, row in values.items():
            upward.values[members[number]] = decode_value(row, upward.algebra.box)


def _cost(root: Node, upward: Upward) -> int:
    unknown = upward.missing(root, {})
    return sum([8 ** max(len(node.scope) - 1, 0) for node in unknown if type(node) is Integral])


def _task(root: Node, upward: Upward) -> tuple[tuple[Any, ...], list[Node]]:
    table, algebra = TermTable(), upward.algebra
    known = {
        node for node in nodes(root) if type(node) is Parameter or (type(node) is Integral and node in upward.values)
    }
    rows, members = encode_nodes(root, table, known)
    values = {number: encode_value(upward.value(node)) for number, node in enumerate(members) if node in known}
    names = {
        name
        for node in members
        for name in (*node.scope, getattr(node, "name", None))
        if name in algebra.box and type(algebra.variables[name]) is Real
    }
    names.update([name for node in members for name, _ in getattr(node, "form", ())])
    box = encode_box({name: algebra.box[name] for name in names})
    return (table.rows, rows, values, box, algebra.accuracy, wide_reals(root)), members


def _integrate(
    terms: list[Any], rows: list[Any], known: dict[int, Any], box: Any, accuracy: Accuracy | None, wide: set[str]
) -> dict[int, Any]:
    """Return the values of all the integrals in a circuit, which a later downward pass will want."""
    builder = Builder(declare(decode_box(box)))
    members = decode_nodes(rows, decode_terms(terms), builder)
    values = {members[number]: decode_value(row, builder.box) for number, row in known.items()}
    upward = Upward(Pieces(builder.variables, accuracy, wide=wide), known=values)
    upward.value(members[-1])
    integrals = [(i, node) for i, node in enumerate(members) if type(node) is Integral and node in upward.values]
    return {i: row for i, node in integrals if (row := encode_value(upward.values[node]))}
