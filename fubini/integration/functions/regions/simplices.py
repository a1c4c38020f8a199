"""Products of powers of affine functions on a simplex, in closed form and without multiplying them out.

A function that is zero at all vertices but the i-th is a barycentric coordinate, and adds its power to a[i]. With the
others f[k] at the powers m[k], and n = dimension + |a| + |m|, Dirichlet's integral gives

    dimension! * volume * a! * m! / n! * coefficient of t**m in
        product over the vertices v[i] of (1 - sum of t[k] * f[k](v[i])) ** -(a[i] + 1).
"""

import itertools
import math
from collections import Counter
from collections.abc import Sequence

from flint import fmpq, fmpz_mat

from fubini.circuits import nodes
from fubini.circuits.nodes import Node
from fubini.geometry.polytopes import Vertex
from fubini.model.terms import Monomial
from fubini.runtime.budget import tick

_MAX_WORK = 3 * 10**6  # products of rationals in the series, which take a few seconds

Affine = Sequence[tuple[Monomial, fmpq]]


def integrate_on_simplex(corners: Sequence[Vertex], names: Sequence[str], plain: Node) -> fmpq | None:
    """Return the integral of a plain node, or None unless it is a product of powers of a few affine functions."""
    if (factors := _factors(plain)) is None:
        return None
    scale = fmpq(abs(fmpz_mat(corners).det()), math.prod([vertex[-1] for vertex in corners]))
    points: list[dict[Monomial, fmpq]]
    points = [{(): fmpq(1)} | {((x, 1),): fmpq(p, w) for x, p in zip(names, ps)} for *ps, w in corners]
    spent, rows, powers = [0] * len(points), [], []
    for function, power in factors:
        values = [sum([c * point[monomial] for monomial, c in function], fmpq(0)) for point in points]
        nonzero = [i for i, value in enumerate(values) if value]
        if len(nonzero) == 1:
            spent[nonzero[0]] += power
            scale *= values[nonzero[0]] ** power
        elif all(value == values[0] for value in values):
            scale *= values[0] ** power
        else:
            rows.append(values)
            powers.append(power)
    if math.prod([m + 1 for m in powers]) * len(powers) * (len(points) + sum(spent)) > _MAX_WORK:
        return None
    columns = [column for column, a in zip(zip(*rows), spent) for _ in range(a + 1)]
    scale *= fmpq(math.prod(map(math.factorial, spent + powers)), math.factorial(len(names) + sum(spent + powers)))
    return scale * _coefficient(columns, powers)


def _factors(plain: Node) -> list[tuple[Affine, int]] | None:
    """Return the affine factors of a node, with their powers."""
    powers, factors = Counter({plain: 1}), list[tuple[Affine, int]]()
    for node in reversed(list(nodes.nodes(plain))):
        if type(node) is nodes.Product:
            for child in node.children:
                powers[child] += powers[node]
        elif type(node) is not nodes.Polynomial or (node.degree > 1 and len(node.term.coefficients) > 1):
            return None
        elif node.degree > 1:
            [(monomial, c)] = node.term.coefficients.items()
            factors.append(([((), c)], powers[node]))
            factors += [([(((name, 1),), fmpq(1))], k * powers[node]) for name, k in monomial]
        else:
            factors.append((list(node.term.coefficients.items()), powers[node]))
    return factors


def _coefficient(columns: Sequence[Sequence[fmpq]], powers: Sequence[int]) -> fmpq:
    """Return the coefficient of `t**powers` in the product of `1 / (1 - t . column)`.

    Dividing a series h by one of those factors is `h[m] += sum of column[k] * h[m - e[k]]`, in ascending order of m.
    """
    strides = [math.prod([m + 1 for m in powers[k + 1 :]]) for k in range(len(powers))]
    indices = itertools.product(*[range(m + 1) for m in powers])
    steps = [(i, k, i - strides[k]) for i, index in enumerate(indices) for k, m in enumerate(index) if m]
    series = [fmpq(1)] + [fmpq(0)] * (math.prod([m + 1 for m in powers]) - 1)
    for column in columns:
        for i, k, lower in steps:
            tick()
            series[i] += column[k] * series[lower]
    return series[-1]
