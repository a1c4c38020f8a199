"""The values of nodes at the rows drawn so far, as signed logarithms, which no magnitude overflows."""

import math
from collections.abc import Mapping

import numpy as np
from flint import fmpq

from fubini.balls import Ball, centre, logarithm
from fubini.budget import tick
from fubini.circuits.nodes import Decision, Node, Product
from fubini.integration.algebra import Value
from fubini.integration.enclosures import Enclosure
from fubini.integration.exact.cells import Cells
from fubini.integration.exact.lines import Line
from fubini.integration.floating.curves import Curve
from fubini.integration.floating.grids import rational
from fubini.integration.floating.series import Array
from fubini.integration.floating.tables import TINY
from fubini.integration.integrator import Integrator
from fubini.integration.sampling.choices import TOLERANCE, log_sum, signed_log
from fubini.integration.sampling.conditionals import tables
from fubini.integration.sampling.patches import patches_of
from fubini.model.evaluation import evaluate
from fubini.walk import postorder

_MANY_ROWS = 1000  # to evaluate exactly, rather than make a finer table


def centre_of(value: Value) -> fmpq | Ball | Line | Curve | Cells:
    """Return a value without the upper bound that an enclosure carries."""
    return value.centre if isinstance(value, Enclosure) else value


def is_composed(node: Node) -> bool:
    """Tell whether a node is weighed from its children, because its cells may be very many."""
    return node.explicit and len(node.scope) > 1 and bool(node.children)


def weigh(
    root: Node, columns: Mapping[str, Array], count: int, integrator: Integrator, known: dict[Node, Array]
) -> Array:
    """Return the value of a node at some rows. `known` holds those of other nodes at the same rows, and gains more."""
    for node in postorder((root,), lambda n: n.children if is_composed(n) else (), known):
        tick()
        if not is_composed(node):
            known[node] = np.broadcast_to(_logs(centre_of(integrator.value(node)), columns), count)
        elif type(node) is Decision:
            known[node] = np.where(evaluate([node.atom], columns)[0], *[known[child] for child in node.children])
        else:
            below = [known[child] for child in node.children]
            known[node] = np.sum(below, axis=0) if type(node) is Product else log_sum(below)
    return known[root]


def _logs(value: fmpq | Ball | Line | Curve | Cells, columns: Mapping[str, Array]) -> Array:
    if isinstance(value, Cells):
        return _cell_logs(value, np.array([columns[name] for name in value.names]))
    if isinstance(value, Line | Curve):
        return _line_logs(value, columns[value.name])
    return np.array(_log(centre(value)))


def _log(number: fmpq) -> complex:
    tick()
    return complex(logarithm(abs(number)), math.pi * (number < 0))


def _line_logs(function: Line | Curve, points: Array) -> Array:
    for table in tables(function):
        values, errors = table.density(points)
        unsure = (errors > TOLERANCE * abs(values)).nonzero()[0]
        if len(unsure) < _MANY_ROWS:
            break
    logs = signed_log(table.sign * np.where(abs(values) > errors, values, 0)) + table.exponent * math.log(2)
    if isinstance(function, Line):
        logs[unsure] = [_log(function(rational(point))) for point in points[unsure]]
    return logs


def _cell_logs(cells: Cells, points: Array) -> Array:
    logs = np.full(points.shape[1], -np.inf, complex)
    for patch in patches_of(cells):
        tick()
        rows = patch.holds(points).nonzero()[0]
        (values,), errors = patch.along(points[:, rows], None)
        logs[rows] = signed_log(values) + patch.log_scale
        unsure = rows[errors + TINY > TOLERANCE * abs(values)]
        logs[unsure] = [_log(patch.polynomial(*map(rational, point))) for point in points[:, unsure].T]
    return logs
