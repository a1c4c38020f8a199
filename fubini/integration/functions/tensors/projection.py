"""The L2 projection of a factor of the model on the polynomials of some axes.

Its value at a node is the mean of the factor against that node's Lagrange polynomial. In a cell that no plane cuts,
Gauss's rule makes that the factor's own value there. The few cells that a plane cuts are split into simplices.
Point values alone would be off by the first power of the spacing.
"""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from flint import fmpq

from fubini.circuits import nodes
from fubini.circuits.nodes import Node
from fubini.integration.functions.curves.series import gauss, powers
from fubini.integration.functions.tensors import simplices
from fubini.integration.functions.tensors.axes import Axis, to_lagrange
from fubini.integration.functions.tensors.dense import Dense
from fubini.model.functions import called
from fubini.model.numbers import Array, rounded
from fubini.model.polynomials import expanded, from_term, in_floats, moved
from fubini.model.terms import Atom, Box
from fubini.runtime.budget import reserve, tick

_GRAZE = 1e-14  # of a plane's terms: a cut this shallow is only the rounding of a breakpoint that lies on the plane
_POINTS_AT_ONCE = 2**16  # of a quadrature, so that its arrays stay in the cache
_PLAIN_DEGREE = 16  # up to which a product of scaled leaves cannot underflow

Scaled: TypeAlias = tuple[Any, int]
"""Values, and the power of two that multiplies them."""


class Cuts(NamedTuple):
    """Some cells that planes cut, and the projection in each: `blocks * 2**exponent`."""

    cells: Array
    blocks: Array
    exponent: int
    is_signed: bool


class Explicit:
    """A product of explicit nodes, in floats and in the coordinates of `Axis`.

    Attributes:
        planes: A row (*a, c) for each atom, which holds where a . u + c <= 0.
    """

    def __init__(self, factors: Sequence[Node], box: Box) -> None:
        self.root = factors[0] if len(factors) == 1 else nodes.Product(tuple(factors))
        self.names, self._order = sorted(self.root.scope), list(nodes.nodes(self.root))
        placements = [(box[name][0], box[name][1] - box[name][0]) for name in self.names]
        self._arguments = {
            node: [nodes.Polynomial(expanded(arg)) for arg in node.term.args]
            for node in self._order
            if type(node) is nodes.Call
        }
        leaves = [node for node in self._order if type(node) is nodes.Polynomial]
        leaves += [leaf for args in self._arguments.values() for leaf in args]
        polynomials = [moved(from_term(leaf.term, self.names), placements) for leaf in leaves]
        owners, exponents, coefficients, scales = in_floats(polynomials, len(self.names))
        self._terms: dict[Node, list[tuple[float, list[int]]]] = {leaf: [] for leaf in leaves}
        for owner, coefficient, monomial in zip(owners.tolist(), coefficients.tolist(), exponents.tolist()):
            self._terms[leaves[owner]].append((coefficient, monomial))
        self._scales: dict[Node, int] = dict(zip(leaves, scales))
        atoms = dict.fromkeys([node.atom for node in self._order if type(node) is nodes.Decision])
        self._planes = {atom: plane_of(atom, self.names, box) for atom in atoms}
        self.planes = np.array(list(self._planes.values())).reshape(-1, len(self.names) + 1)

    def __call__(self, point: Sequence[Any], side: Sequence[Any] | None = None) -> Scaled:
        """Return the values at some points, of the pieces that hold the points `side`, or else themselves."""
        holds = {atom: _holds(plane, side or point) for atom, plane in self._planes.items()}
        values: dict[Node, Scaled] = {}
        for node in self._order:
            tick()
            below = [values[child] for child in node.children]
            if type(node) is nodes.Polynomial:
                values[node] = self._polynomial(node, point)
            elif type(node) is nodes.Call:
                args = [
                    np.ldexp(*self._polynomial(leaf, point)) if self._terms[leaf] else 0.0
                    for leaf in self._arguments[node]
                ]
                values[node] = called(node.term.function, args)
            elif type(node) is nodes.Product:
                values[node] = _product(below, node.degree > _PLAIN_DEGREE)
            else:
                top = max([exponent for _, exponent in below])
                aligned = [value * 2.0 ** (exponent - top) if exponent < top else value for value, exponent in below]
                value = np.where(holds[node.atom], *aligned) if type(node) is nodes.Decision else sum(aligned)
                values[node] = value, top
        return values[self.root]

    def _polynomial(self, leaf: Node, point: Sequence[Any]) -> Scaled:
        terms = (math.prod([u**k for u, k in zip(point, m) if k], start=c) for c, m in self._terms[leaf])
        return sum(terms, 0.0), self._scales[leaf] if self._terms[leaf] else -(2**60)

    def project(self, axes: Sequence[Axis], parts: Sequence[Cuts]) -> Dense:
        """Return the projection on the axes of `names`, given its `cuts`."""
        shape = [n for axis in axes for n in (len(axis.widths), axis.size)]
        reserve(8 * math.prod(shape) * min(len(self._order), 8))
        values, exponent = self(*_nodes_and_middles(axes))
        top, array = max([exponent, *[part.exponent for part in parts]]), np.empty(shape)
        array.reshape(*shape[:-2], -1)[...] = values * 2.0 ** (exponent - top) if top > exponent else values
        for part in parts:
            places = tuple([index for column in part.cells for index in (column, slice(None))])
            array[places] = part.blocks * 2.0 ** (part.exponent - top)
        is_signed = bool(np.min(values) < 0) or any(part.is_signed for part in parts)
        array = array.reshape([len(axis.nodes) for axis in axes])
        return Dense(tuple(axes), array, max(top, -(2**40)), is_signed).normalised()

    def cuts(self, axes: Sequence[Axis]) -> list[Cuts]:
        """Return the projection in the cells that planes cut, which is most of its cost and little of its size."""
        middles = np.ix_(*[axis.edges[:-1] + axis.widths / 2 for axis in axes])
        halves = np.ix_(*[axis.widths / 2 for axis in axes])
        is_cut = np.zeros([len(axis.widths) for axis in axes], bool)
        for plane in self.planes:
            is_cut |= abs(_heights(plane, middles)) < _heights([*abs(plane[:-1]), -_GRAZE], halves)
        cells = np.array(is_cut.nonzero())
        step = max(_POINTS_AT_ONCE // (3 * math.factorial(len(axes)) * axes[0].size ** len(axes)), 1)
        return [self._blocks(axes, cells[:, start : start + step]) for start in range(0, cells.shape[1], step)]

    def _blocks(self, axes: Sequence[Axis], cells: Array) -> Cuts:
        lows, widths = np.array([(axis.edges[i], axis.widths[i]) for axis, i in zip(axes, cells)]).transpose(1, 2, 0)
        parts, owners = _split(self.planes, lows, widths)
        barycentric, weights = simplices.quadrature(len(axes), size := axes[0].size)
        local = [parts[:, :, i] @ barycentric.T for i in range(len(axes))]
        low, width = lows[owners].T[:, :, None], widths[owners].T[:, :, None]
        side = list(low + width * parts.mean(axis=1).T[:, :, None])
        values, exponent = self([start + length * u for start, length, u in zip(low, width, local)], side)
        masses = values * simplices.volumes(parts)[:, None] * weights
        blocks, live = np.zeros((len(lows), size ** len(axes))), masses.any(axis=1).nonzero()[0]
        if len(live):
            starts = np.flatnonzero(np.diff(owners[live], prepend=-1))
            moments = np.add.reduceat(_moments([u[live] for u in local], masses[live], size), starts)
            blocks[owners[live[starts]]] = moments @ _to_values(len(axes), size)
        return Cuts(cells, blocks.reshape(-1, *[size] * len(axes)), exponent, bool(masses.min() < 0))


def _moments(points: Sequence[Array], masses: Array, size: int) -> Array:
    """Return the sums of each row of masses times each product of powers, about the middle of a cell."""
    first, *others = [powers(u - 0.5, size) for u in points]
    outer = functools.reduce(lambda left, right: (left[:, None] * right).reshape(-1, *right.shape[1:]), others)
    moments: Array = (first * masses).transpose(1, 0, 2) @ outer.transpose(1, 2, 0)
    return moments.reshape(len(masses), -1)


def plane_of(atom: Atom, names: Sequence[str], box: Box) -> Array:
    """Return (*a, c), with a greatest |a| of one, such that an atom holds where a . u + c <= 0."""
    row = dict.fromkeys(names, fmpq(0)) | {name: a * (box[name][1] - box[name][0]) for name, a in atom.form}
    unit, constant = max(map(abs, row.values())), sum([a * box[name][0] for name, a in atom.form]) - atom.bound
    return rounded([a / unit for a in (*row.values(), constant)])


def _nodes_and_middles(axes: Sequence[Axis]) -> tuple[list[Array], list[Array]]:
    """Return a grid's nodes and the middles of their cells, shaped so that atoms are tested once for many nodes.

    Each real but the last has two dimensions, for intervals and for nodes. A short last one would slow NumPy down.
    """
    nodes = [axis.nodes.reshape(-1, axis.size, *[1] * (2 * (len(axes) - i) - 3)) for i, axis in enumerate(axes[:-1])]
    middles, size = [each.mean(axis=1, keepdims=True) for each in nodes], axes[-1].size
    return [*nodes, axes[-1].nodes], [*middles, axes[-1].nodes.reshape(-1, size).mean(axis=1).repeat(size)]


def _heights(plane: Any, point: Sequence[Any]) -> Any:
    return sum([a * u for a, u in zip(plane, point) if a], plane[-1])


def _holds(plane: Array, point: Sequence[Any]) -> Any:
    """Tell where a height is not positive. On a grid, only the comparison is as large as the result."""
    last = plane[:-1].nonzero()[0][-1]
    return _heights(plane, point[:last]) <= -plane[last] * point[last]


def _product(factors: Sequence[Scaled], rescale: bool) -> Scaled:
    value = functools.reduce(operator.mul, sorted([value for value, _ in factors], key=np.size))
    exponent = sum([exponent for _, exponent in factors])
    shift = math.frexp(np.max(abs(value)))[1] if rescale else 0
    return np.ldexp(value, -shift) if shift else value, exponent + shift


def _split(planes: Array, lows: Array, widths: Array) -> tuple[Array, Array]:
    """Return simplices that no plane cuts, in the coordinates of their cells, and those cells in ascending order."""
    cube = simplices.of_cube(lows.shape[1])
    parts, owners = np.tile(cube, (len(lows), 1, 1)), np.arange(len(lows)).repeat(len(cube))
    for plane in planes:
        tick()
        slopes, offsets = widths * plane[:-1], lows @ plane[:-1] + plane[-1]
        is_cut = (abs(offsets + slopes.sum(axis=1) / 2) < abs(slopes).sum(axis=1) / 2 - _GRAZE)[owners]
        cut, cells = parts[is_cut], owners[is_cut]
        pieces, sources = simplices.bisect(cut, np.einsum("sva,sa->sv", cut, slopes[cells]) + offsets[cells, None])
        parts, owners = np.concatenate([parts[~is_cut], pieces]), np.concatenate([owners[~is_cut], cells[sources]])
    order = owners.argsort(kind="stable")
    return parts[order], owners[order]


@functools.cache
def _to_values(dimension: int, size: int) -> Array:
    """Return the matrix from the moments of a cell against powers to the values at its nodes."""
    matrix: Array = to_lagrange(size) / gauss(size)[1]
    return functools.reduce(np.kron, [matrix] * dimension)
