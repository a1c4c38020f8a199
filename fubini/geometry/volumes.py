"""The volume of a simple polytope from its vertices alone, by Lawrence's formula.

Write a direction c as the sum of `g[j] * a[j]` over the normals a[j] of the planes through a vertex v. Then

    volume = sum over the vertices of (-c . v)**d / (d! * |det a| * product of g[j]).

The terms cancel, so they are exact. All that is costly in them depends only on the directions of the planes, the
vertex's *basis*. A box with a few cuts has many vertices to each basis, and many faces to each vertex.
"""

import itertools
import math
import random
from collections import defaultdict
from collections.abc import Sequence
from operator import mul

import numpy as np
from flint import fmpz_mat

from fubini.geometry.polytopes import Polytope, coprime, opposite
from fubini.runtime.budget import tick

_BITS = 64  # of the volume that are right
_DIRECTION_BITS = 40  # enough that an edge is hardly ever level
_AT_ONCE = 2**10  # vertices between looks at the budget


class Bases:
    """The bases of the vertices of a box that has been cut. Its walls come first, so normal i is that of axis i."""

    def __init__(self, polytope: Polytope) -> None:
        self.vertices, masks = polytope.vertices, np.array(polytope.masks, np.int64)
        numbers: dict[tuple[int, ...], int] = {}
        self.masks, self.is_odd = np.zeros_like(masks), np.zeros_like(masks)  # in the count of reversed normals
        for j, halfspace in enumerate(polytope.halfspaces):
            normal = coprime(halfspace[:-1])
            is_tight, forward = masks >> j & 1, max(normal, opposite(normal))
            self.masks |= is_tight << numbers.setdefault(forward, len(numbers))
            self.is_odd ^= is_tight * (forward != normal)
        self.normals = list(numbers)

    def __len__(self) -> int:
        return len(np.unique(self.masks))

    def volume(self) -> tuple[int, int, int]:
        """Return integers such that the volume is within `error * 2**exponent` of `digits * 2**exponent`."""
        for seed in itertools.count():
            generator = random.Random(seed)
            terms = self._terms([generator.getrandbits(_DIRECTION_BITS) for _ in self.vertices[0][:-1]])
            if all(q for _, q in terms):
                break
        shift = 2 * _BITS
        while (digits := sum([(p << shift) // q for p, q in terms])) < len(terms) << _BITS:
            tick(len(terms))
            shift *= 2
        return digits, len(terms), -shift

    def _terms(self, direction: Sequence[int]) -> list[tuple[int, int]]:
        """Return the numerator and the denominator of the sum over each basis."""
        size, sums = len(direction), defaultdict[tuple[int, int], int](int)
        rows = zip(self.vertices, self.masks.tolist(), (1 - 2 * self.is_odd).tolist())
        while some := list(itertools.islice(rows, _AT_ONCE)):
            tick(len(some) // 10)
            for vertex, basis, sign in some:
                sums[basis, vertex[-1]] += sign * sum(map(mul, direction, vertex)) ** size
        factors = {basis: self._factor(basis, direction) for basis in {basis for basis, _ in sums}}
        scale = (-1) ** size * math.factorial(size)
        return [(p * factors[basis][0], scale * w**size * factors[basis][1]) for (basis, w), p in sums.items()]

    def _factor(self, basis: int, direction: Sequence[int]) -> tuple[int, int]:
        """Return `1 / (|det a| * product of g[j])` as a ratio. Only the axes that no wall fixes need be solved for."""
        tick()
        size = len(direction)
        cuts = [normal for j, normal in enumerate(self.normals[size:], size) if basis >> j & 1]
        free = [i for i in range(size) if not basis >> i & 1]
        if not cuts:
            return 1, math.prod(direction)
        matrix = fmpz_mat([[normal[i] for normal in cuts] for i in free])
        determinant = abs(matrix.det())
        solution = matrix.solve(fmpz_mat([[direction[i]] for i in free]))
        on_cuts = [int((g * determinant).p) for g in solution.entries()]
        columns = zip(direction, zip(*cuts), [basis >> i & 1 for i in range(size)])
        whole = int(determinant)
        on_walls = [whole * c - sum(map(mul, on_cuts, column)) for c, column, is_fixed in columns if is_fixed]
        return whole ** (size - 1), math.prod(on_cuts) * math.prod(on_walls)
