"""Closed circuits that are a Gaussian tree in a box, as chains with floors or ceilings are."""

import math
from collections.abc import Callable
from typing import cast

from flint import fmpq

from fubini.circuits import nodes
from fubini.circuits.nodes import Node
from fubini.integration.functions.balls import Ball, Number, exponential
from fubini.integration.functions.smooth import affine
from fubini.integration.functions.smooth.integrals import ends_of
from fubini.integration.functions.smooth.orthants import Step, orthant
from fubini.integration.functions.smooth.products import Bounds, met, summands_in
from fubini.integration.functions.values import Value
from fubini.integration.upward import operands
from fubini.model.distributions import NORMAL
from fubini.model.functions import EXP
from fubini.model.numbers import EPSILON
from fubini.model.terms import Box
from fubini.runtime.walk import postorder

_MIN_BOUNDED = 3  # reals. With fewer, closed forms leave at most one message to tabulate


def may_be_gaussian(node: Node) -> bool:
    """Tell whether a node can be part of such a circuit."""
    if type(node) is nodes.Call:
        return node.term.function in (NORMAL, EXP)
    return len(node.scope) < 2 if type(node) is nodes.Integral else not node.integrated or type(node) is nodes.Product


def in_a_box(root: Node, value_of: Callable[[Node], Value], box: Box, tolerance: float) -> Number | None:
    """Return the value of a closed integral, or None if it is of another kind. `value_of` takes nodes without any."""
    order = list(postorder([root], lambda node: operands(node) if node.integrated else ()))
    ranges: Bounds = {((node.name, 1),): ends_of(box[node.name]) for node in order if type(node) is nodes.Integral}
    decisions = sum([type(node) is nodes.Decision for node in order])
    if decisions + sum([ends != (None, None) for ends in ranges.values()]) < _MIN_BOUNDED:
        return None
    leaves = {node: summands_in(value_of(node)) for node in order if not node.integrated}
    if any(len(summands) != 1 or summands[0].body.factors for summands in leaves.values()):
        return None
    bounds = met(ranges, [pair for (summand,) in leaves.values() for pair in summand.body.bounds.items()])
    if bounds is None or len(bounds) > len(ranges):  # some bound is on several reals
        return None
    exponents = {node: summand.body.exponent for node, (summand,) in leaves.items()}
    number, steps = cast(Number, fmpq(1)), list[Step]()
    for node in order:
        if node in leaves:
            continue
        exponent = affine.summed({}, [pair for part in operands(node) for pair in exponents[part].items()])
        number = math.prod([leaves[part][0].number for part in operands(node) if part in leaves], start=number)
        if type(node) is nodes.Integral:
            curvature, slope, rest = affine.parted(exponent, node.name)
            if curvature >= 0:
                return None
            mean, deviation, exponent = affine.completed(curvature, slope, rest)
            number *= Ball.around(size := deviation * math.sqrt(math.tau), 2 * EPSILON * size)
            steps.append(Step(node.name, mean, deviation, bounds[((node.name, 1),)]))
        exponents[node] = exponent
    chance = orthant(steps, tolerance)
    return chance and number * chance * exponential(exponents[root].get((), fmpq(0)))
