"""Integrating independent parts of circuits in other processes."""

from collections.abc import Iterable
from typing import Any

from fubini.circuits.builder import Builder
from fubini.circuits.encoding import TermTable, decode_box, decode_nodes, decode_terms, encode_box, encode_nodes
from fubini.circuits.nodes import Integral, Node, Parameter
from fubini.integration.algebra import Algebra
from fubini.integration.encoding import decode_value, encode_value, is_portable
from fubini.integration.floating.accuracy import Accuracy
from fubini.integration.integrator import Integrator
from fubini.walk import postorder
from fubini.workers import serial

_MIN_COST = 16  # in integrals of width one; less is done sooner than it is sent


class _Known:
    """The nodes that a worker need not integrate."""

    def __init__(self, integrator: Integrator) -> None:
        self.values = integrator.values

    def __contains__(self, node: object) -> bool:
        return type(node) is Parameter or (type(node) is Integral and node in self.values)


def integrate_apart(roots: Iterable[Node], integrator: Integrator) -> None:
    """Have workers integrate the closed parts of some circuits. A closed region spreads its own cells instead."""
    accuracy = integrator.algebra.accuracy
    if integrator.spread is serial or (accuracy and accuracy.dtype != "float64"):
        return
    closed = postorder(roots, lambda n: () if type(n) is Integral or n.explicit else n.children, integrator.values)
    parts = [node for node in closed if type(node) is Integral and not integrator.is_region(node)]
    parts = [node for node in parts if _cost(node, integrator) >= _MIN_COST]
    if len(parts) < 2:
        return
    tasks = [_task(part, integrator) for part in parts]
    for (_, members), values in zip(tasks, integrator.spread(_integrate, [task for task, _ in tasks])):
        for number, row in values.items():
            integrator.values[members[number]] = decode_value(row, integrator.algebra.box)


def _cost(root: Node, integrator: Integrator) -> int:
    unknown = postorder((root,), integrator.needs, integrator.values)
    return sum([8 ** max(len(node.scope) - 1, 0) for node in unknown if type(node) is Integral])


def _task(root: Node, integrator: Integrator) -> tuple[tuple[Any, ...], list[Node]]:
    table, known, algebra = TermTable(), _Known(integrator), integrator.algebra
    rows, members = encode_nodes(root, table, known)
    values = {number: encode_value(integrator.value(node)) for number, node in enumerate(members) if node in known}
    names = {name for node in members for name in (*node.scope, getattr(node, "name", None)) if name in algebra.box}
    names.update([name for node in members for name, _ in getattr(node, "form", ())])
    box = encode_box({name: algebra.box[name] for name in names})
    return (table.rows, rows, values, box, algebra.accuracy, names.intersection(algebra.wide)), members


def _integrate(
    terms: list[Any], rows: list[Any], known: dict[int, Any], box: Any, accuracy: Accuracy | None, wide: set[str]
) -> dict[int, Any]:
    """Return the values of all the integrals in a circuit, which a later downward pass will want."""
    builder = Builder(decode_box(box))
    members = decode_nodes(rows, decode_terms(terms), builder)
    integrator = Integrator(Algebra(builder.box, accuracy, wide))
    integrator.values.update({members[number]: decode_value(row, builder.box) for number, row in known.items()})
    integrator.value(members[-1])
    values = {i: integrator.values.get(node) for i, node in enumerate(members) if type(node) is Integral}
    return {i: encode_value(value) for i, value in values.items() if value is not None and is_portable(value)}
