"""Drawing one real from a smooth product, given the others."""

from collections.abc import Mapping

import numpy as np

from fubini.integration.choices import choose
from fubini.integration.functions.curves.series import rule
from fubini.integration.functions.curves.tables import invert
from fubini.integration.functions.smooth.factors import Point, Ridge
from fubini.integration.functions.smooth.integrals import inner_part, lone_bell
from fubini.integration.functions.smooth.nested import integrand_of
from fubini.integration.functions.smooth.products import Body
from fubini.integration.functions.smooth.quadrature import NODES, Integrand
from fubini.integration.precision import DRAW_TOLERANCE
from fubini.model.numbers import Array, Columns, Random
from fubini.model.terms import Box

_ROWS_AT_ONCE = 1000


def draw(body: Body, name: str, box: Box, given: Columns, count: int, generator: Random) -> Array:
    """Draw a real for each of some values of the others. NaN marks a row that has no mass."""
    if not (parts := inner_part(body, name, box)):
        return np.full(count, np.nan)
    powers, limits, _ = parts
    used = {other for factor in powers for other in factor.names} | {other for x in limits for other, _ in x.form}
    anchors = {other: given[other] + 0j for other in used - {name}}
    if not limits and (bell := lone_bell(powers, name)):
        (ridge,) = [factor for factor in powers if isinstance(factor, Ridge)]
        means, _ = Point(anchors or {name: np.zeros(1)}).value(ridge.argument.root(name))
        return means.real + (means.imag + bell.deviation * generator.standard_normal(count))  # type: ignore[no-any-return]
    integrand = integrand_of(name, powers, limits)
    if not anchors:
        return _by_panels(integrand, {}, np.zeros(count, int), generator)
    blocks = [
        {x: c[start : start + _ROWS_AT_ONCE] for x, c in anchors.items()} for start in range(0, count, _ROWS_AT_ONCE)
    ]
    return np.concatenate([_by_panels(integrand, b, np.arange(len(next(iter(b.values())))), generator) for b in blocks])


def _by_panels(integrand: Integrand, anchors: Mapping[str, Array], rows: Array, generator: Random) -> Array:
    """Pick a panel of each row by its mass, and invert the integral of the polynomial through its nodes."""
    stretches, panels = integrand.panels(anchors, DRAW_TOLERANCE**1.5)
    if not len(panels.tops):
        return np.full(len(rows), np.nan)
    owners = stretches.rows[panels.stretches]
    order, counts = owners.argsort(kind="stable"), np.bincount(owners, minlength=rows.max() + 1)
    places = (counts.cumsum() - counts)[:, None] + np.arange(counts.max())
    table = order[places.clip(0, len(order) - 1)]
    logs = np.where(np.arange(counts.max()) < counts[:, None], (panels.tops + np.log(panels.masses))[table], -np.inf)
    tops = logs.max(axis=1, keepdims=True)
    picks = table[rows, choose(np.exp(logs - tops.clip(-1e290))[rows], generator)]
    shares = invert((panels.values @ rule(NODES, "float64").to_series)[picks].T, generator.random(len(rows)))
    which = panels.stretches[picks]
    offsets = stretches.offsets(which, (panels.starts[picks] + shares * panels.lengths[picks])[:, None])[0][:, 0]
    ends = stretches.anchors[which]
    return np.where(tops[rows, 0] > -1e290, ends.real + (ends.imag + offsets), np.nan)
