"""Where the intervals of a grid go: to the points where messages are least smooth, and to where the mass is.

A threshold makes a jump, which has *order* 0. Where two lines meet, a message has a kink, of order 1. A line carries
a point of order k on one real to one of order k + 1 on the other. At a distance d from the nearest edge, such a point
costs about d**(k + 1), where a smooth function costs h**5 on an interval of length h.
"""

import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
from flint import fmpq

from fubini.integration.functions.tensors.axes import Axis
from fubini.integration.functions.tensors.projection import plane_of
from fubini.model.numbers import EPSILON, TINY, Array, binary_value
from fubini.model.terms import Atom, Box
from fubini.runtime.budget import tick
from fubini.runtime.walk import components

_MAX_ORDER = 3  # beyond it, a point costs no more than a smooth function does
_MAX_POINTS = 100  # of one order from one edge, which is more than any grid has room for
_COSTS = np.array([1.0, 0.3, 0.1, 0.03])  # the factors of those powers: each step smooths a jump about threefold
_SMOOTH_COST = 0.3
_SINGULAR_SHARE = 0.7  # of the edges at most. The rest are spread evenly, which moves them from grid to grid
_EVEN_SHARE = 0.15  # of the edges ignore the mass, so that every part of a range is refined in the end
_THIN = 0.01  # of a range: a band that is narrower passes a jump on nearly as it is
_CROWDED = 0.35  # of the intervals: mass that lies in fewer calls for a new mesh
_BULK = 0.999  # of the mass


class Mesh:
    """The singular points of some reals, in the coordinates of `Axis`, from the atoms on them."""

    def __init__(self, box: Box, atoms: Iterable[Atom]) -> None:
        self.box = box
        self._thresholds: dict[str, dict[float, fmpq]] = {name: {} for name in box}
        self._planes: dict[tuple[str, ...], list[list[float]]] = {}
        for atom in atoms:
            names = tuple([name for name, _ in atom.form])
            plane = plane_of(atom, names, box).tolist()
            if len(names) == 1:
                self._thresholds[names[0]][-plane[1]] = atom.bound
            else:
                self._planes.setdefault(names, []).append(plane)
        self._gaps = {names: float(_distances(np.array(planes)).min()) for names, planes in self._planes.items()}
        self._singular = self._singular_points()
        self._shares = dict.fromkeys(box, (np.array([0.0, 1.0]), np.array([0.0, 1.0])))  # of the edges, up to a point

    def _singular_points(self) -> dict[str, tuple[Array, Array]]:
        found = {name: dict.fromkeys(points, 0) for name, points in self._thresholds.items()}
        for order in range(1, _MAX_ORDER + 1):
            self._cross_bands(found, order - 1)
            before = {name: [p for p, k in points.items() if k == order - 1] for name, points in found.items()}
            for name, point in self._vertices() if order == 2 else ():
                found[name].setdefault(point, order)
            for names, planes in self._planes.items():
                tick()
                for place, name in enumerate(names):
                    points = _corners(planes, place) if order == len(names) - 1 else iter(())
                    for other in before[names[1 - place]] if len(names) == 2 else ():
                        points = itertools.chain(points, [-(p[1 - place] * other + p[2]) / p[place] for p in planes])
                    for point in itertools.islice((point for point in points if 0 < point < 1), _MAX_POINTS):
                        found[name].setdefault(point, order)
        return {x: (np.array(sorted(at)), np.array([at[p] for p in sorted(at)], int)) for x, at in found.items()}

    def _vertices(self) -> Iterator[tuple[str, float]]:
        """Yield the coordinates of the points where lines on all three sides of a triangle meet."""
        later: dict[str, list[str]] = {}
        for x, y in [names for names in self._planes if len(names) == 2]:
            later.setdefault(x, []).append(y)
        triangles = [(x, y, z) for x, ys in later.items() for y in ys for z in later.get(y, ()) if z in ys]
        for x, y, z in triangles:
            tick()
            sides = itertools.product(self._planes[x, y], self._planes[y, z], self._planes[x, z])
            for (a, b, p), (c, d, q), (e, f, r) in itertools.islice(sides, _MAX_POINTS):
                if determinant := a * c * f + b * d * e:
                    u = (b * (f * q - d * r) - c * f * p) / determinant
                    point = u, -(a * u + p) / b, -(e * u + r) / f
                    yield from zip((x, y, z), point) if 0 < min(point) <= max(point) < 1 else ()

    def _cross_bands(self, found: Mapping[str, dict[float, int]], order: int) -> None:
        """Carry the points of one order across each thin band, which does not smooth them."""
        bands = [names for names, gap in self._gaps.items() if len(names) == 2 and gap < _THIN]
        for names in [*bands, *reversed(bands)]:
            plane = _middle(np.array(self._planes[names]))
            for place in (0, 1):
                others = [point for point, k in found[names[1 - place]].items() if k == order]
                for point in [-(plane[1 - place] * other + plane[2]) / plane[place] for other in others[:_MAX_POINTS]]:
                    if 0 < point < 1:
                        found[names[place]].setdefault(point, order)

    def axis(self, name: str, intervals: int, size: int) -> Axis:
        """Return an axis with so many intervals: the costliest singular points, and even cuts between them."""
        tick()
        (points, orders), (places, shares) = self._singular[name], self._shares[name]
        even, chosen = np.interp(points, places, shares), list[int]()
        gaps, factors, powers = np.minimum(np.minimum(even, 1 - even), 1 / intervals), _COSTS[orders], orders + 1
        powers = np.where(orders, powers, 1e-3)  # a jump costs as much however near an edge it is
        costs = factors * gaps**powers
        starts, stops = even.searchsorted([even - 1 / intervals, even + 1 / intervals]).tolist()
        while len(chosen) < min(_SINGULAR_SHARE * (intervals - 1), len(points)):
            if costs[best := int(costs.argmax())] < _SMOOTH_COST / intervals**5:
                break
            chosen.append(best)
            near = slice(starts[best], stops[best])
            np.minimum(costs[near], factors[near] * abs(even[near] - even[best]) ** powers[near], out=costs[near])
        ends = np.sort([0, *even[chosen], 1])
        lengths = np.diff(ends)
        parts = 1 + (lengths * (intervals - len(lengths))).astype(int)
        for _ in range(intervals - parts.sum()):
            parts[(lengths / parts).argmax()] += 1
        cuts = [start + length * k / n for start, length, n in zip(ends, lengths, parts) for k in range(1, n)]
        edges = sorted({*points[chosen].tolist(), *np.interp(cuts, shares, places).tolist()} - {0, 1})
        (low, high), exact = self.box[name], self._thresholds[name]
        inner = [exact[u] if u in exact else low + (high - low) * binary_value(u) for u in edges]
        return Axis(name, np.array([low, *sorted(set(inner)), high], object), size)

    def follow(self, axis: Axis, masses: Array) -> bool:
        """If the mass of a real lies in a few intervals of an axis, move its later edges there, and tell so.

        An interval's share is the square root of its mass, which serves the tails too.
        """
        masses = np.maximum(abs(masses), np.convolve(abs(masses), [1e-3, 0, 1e-3])[1:-1])  # a coarse grid blurs its end
        held = np.sort(masses)[::-1].cumsum()
        if not held[-1] or held.searchsorted(_BULK * held[-1]) >= _CROWDED * len(masses):
            return False
        wanted = (masses / held[-1]) ** 0.5
        shares = (1 - _EVEN_SHARE) * wanted / wanted.sum() + _EVEN_SHARE * axis.widths
        self._shares[axis.name] = axis.edges, np.append(0, shares.cumsum()) / shares.sum()
        return True

    @cached_property
    def noise(self) -> float:
        """The relative error that rounding the planes may add: a unit in the last place over the narrowest feature."""
        depths = [
            abs(plane[-1] + sum([a for a in plane[:-1] if a * side > 0]))
            for planes in self._planes.values()
            for plane in planes
            for side in (1, -1)
        ]
        return EPSILON * len(self.box) + 4 * EPSILON / max(min([1.0, *depths, *self._gaps.values()]), TINY)

    def resolves(self, axes: Mapping[str, Axis]) -> bool:
        """Tell whether a grid sees every cycle. Bands far thinner than its cells make their reals one.

        That is harmless, unless another edge joins those reals: what happens inside a cell then decides the answer.
        """
        spacing = {name: np.median(axis.widths) for name, axis in axes.items()}
        thin = [names for names, gap in self._gaps.items() if 2 * gap < min([spacing[name] for name in names])]
        homes = components(thin)
        inside = [names for names in self._planes if len({homes.get(name, name) for name in names}) < len(names)]
        return sum([len(names) - 1 for names in inside]) <= len(homes) - len(set(homes.values()))


def _distances(planes: Array) -> Array:
    """Return how far apart each two planes get within the unit cube."""
    differences = planes[:, None] - planes
    slopes = differences[..., :-1] / 2
    distances = abs(slopes).sum(axis=2) + abs(slopes.sum(axis=2) + differences[..., -1])
    return np.where(np.eye(len(planes), dtype=bool), math.inf, distances)


def _middle(planes: Array) -> list[float]:
    """Return the plane between the two closest."""
    pair = np.unravel_index(_distances(planes).argmin(), (len(planes),) * 2)
    return planes[list(pair)].mean(axis=0).tolist()  # type: ignore[no-any-return]


def _corners(planes: Sequence[Sequence[float]], place: int) -> Iterator[float]:
    """Yield one coordinate of the points where a plane meets an edge of the unit cube, or two lines meet inside it."""
    for plane in planes:
        others = [*plane[:place], *plane[place + 1 : -1]]
        for corner in itertools.product((0, 1), repeat=len(others)):
            yield -(sum(map(operator.mul, others, corner)) + plane[-1]) / plane[place]
    for (a, b, c), (d, e, f) in itertools.combinations(planes, 2) if len(planes[0]) == 3 else ():
        if determinant := a * e - b * d:
            point = (b * f - c * e) / determinant, (c * d - a * f) / determinant
            if 0 < point[1 - place] < 1:
                yield point[place]
