"""Drawing from a closed region.

The face recursion writes the moment of a monomial as a sum of positive terms, so it can be walked at random. Each step
goes down to a facet, or spends one power of a variable on the present apex. The apexes met span a simplex, and the
powers spent are the parameters of a Dirichlet distribution on it. Negative terms of a polynomial are met by rejection.
"""

import math
from collections.abc import Iterator

import numpy as np
from flint import fmpq_mpoly

from fubini.errors import Imprecise
from fubini.geometry.polytopes import Polytope
from fubini.integration.choices import NegativeMass, choose
from fubini.integration.functions.cells.patches import planes_of
from fubini.integration.functions.regions.faces import Integrand, moments
from fubini.integration.functions.regions.lattices import Frames, RoundedLattice, Stratum
from fubini.integration.functions.regions.region import Region
from fubini.model.numbers import TINY, Array, Random, magnitude, rounded
from fubini.model.polynomials import framed
from fubini.runtime.budget import tick

_MAX_PROPOSALS = 200_000  # at a time, which bounds the memory when few are accepted
_BLOCK = 2**22  # values of monomials in one array, which is 32 MiB
_MIN_ACCEPTANCE, _MIN_ACCEPTANCE_IF_WIDE = 1e-2, 1e-5  # below which one real at a time is quicker
_WIDE = 5  # reals, from which drawing one at a time needs so many cells that far more rejections are worth it


class _Cell:
    """A polynomial p on a polytope, in frames that start at the cell's least corner, so no monomial is negative.

    Points are proposed from q, the sum of the terms with positive coefficients, and kept with probability p / q.
    `log_mass` is the logarithm of the integral of q, and `acceptance` the ratio of the two integrals.
    """

    def __init__(self, polytope: Polytope, polynomial: fmpq_mpoly) -> None:
        extents = [polytope.extent(axis) for axis in range(len(polytope.vertices[0]) - 1)]
        self.frames: Frames = [(low, magnitude(high - low)) for low, high in extents]
        self.lattice = RoundedLattice([polytope], self.frames)
        self.integrand = Integrand([framed(polynomial, self.frames)], len(extents))
        self.planes = planes_of(polytope)
        tops = np.concatenate([levels[-1][:, 0] for levels in self._moments()])
        _, self.places, self.coefficients = self.integrand.terms
        if not np.isfinite(tops).all() or tops.min() < TINY:
            raise Imprecise
        masses = self.coefficients * tops[self.places]
        self.proposed = masses.clip(0)
        if masses.sum() < -1e-9 * self.proposed.sum():
            raise NegativeMass
        scale = (self.lattice.exponent + self.integrand.exponents[0]) * math.log(2)
        self.log_mass, self.acceptance = np.log(self.proposed.sum()) + scale, masses.sum() / self.proposed.sum()

    def _moments(self) -> Iterator[list[Array]]:
        return moments(self.lattice, self.integrand.axes, self.integrand.slices)

    def draw(self, count: int, generator: Random) -> Array:
        """Return the accepted ones of some proposals, with NaN for any that rounding has moved out of the cell."""
        points = self._propose(count, generator)
        monomials = np.concatenate([each.exponents for each in self.integrand.slices], axis=1)[:, self.places]
        accepted = []
        for block in np.array_split(points, count * len(self.places) // _BLOCK + 1):
            tick()
            terms = np.exp(np.log(block[:, self.integrand.axes].clip(1e-300)) @ monomials)
            values, envelope = terms @ self.coefficients, terms @ self.coefficients.clip(0)
            if (values < -1e-9 * envelope).any():
                raise NegativeMass
            accepted.append(block[generator.random(len(block)) * envelope < values])
        origins, units = zip(*self.frames)
        points = np.ldexp(np.concatenate(accepted), units) + rounded(origins)
        return np.where((points @ self.planes[:, :-1].T + self.planes[:, -1] > 0).all(axis=1)[:, None], points, np.nan)

    def _propose(self, count: int, generator: Random) -> Array:
        """Draw from the positive terms.

        A point is the sum of `b[k] * apex[k]`, where b is Dirichlet with parameters one more than the powers spent.
        """
        lattice, slices, top = self.lattice, self.integrand.slices, len(self.frames)
        by_degree, levels = list(self._moments()), lattice.levels[::-1]
        starts = np.cumsum([0] + [each.exponents.shape[1] for each in slices])
        place = generator.choice(self.places, count, p=self.proposed / self.proposed.sum())
        degree = starts.searchsorted(place, side="right") - 1
        monomial, dimension, face = place - starts[degree], np.full(count, top), np.zeros(count, np.intp)
        apexes, spent = np.zeros((count, top + 1), np.intp), np.zeros((count, top + 1))
        for d in reversed(range(len(slices))):
            for k in reversed(range(top + 1)):
                tick()
                rows = ((degree == d) & (dimension == k)).nonzero()[0]
                apexes[rows, k] = levels[k].apexes[face[rows]]
                if not len(rows) or not d + k:
                    continue
                exponents, reduced = (table[:, monomial[rows]].T for table in slices[d])
                on_axes = exponents * lattice.vertices[apexes[rows, k]][:, self.integrand.axes]
                on_axes = on_axes * by_degree[d - 1][k][reduced, face[rows, None]] if d else on_axes
                facets, heights = _facets(levels[k], face[rows])
                on_facets = heights * by_degree[d][k - 1][monomial[rows, None], facets]
                step = choose(np.concatenate([on_facets, on_axes], axis=1), generator)
                down = step < facets.shape[1]
                face[rows[down]], dimension[rows[down]] = facets[down, step[down]], k - 1
                stay = rows[~down]
                monomial[stay], degree[stay] = reduced[~down, step[~down] - facets.shape[1]], d - 1
                spent[stay, k] += 1
        weights = generator.gamma(spent + 1)
        return np.einsum("rk,rka->ra", weights / weights.sum(axis=1, keepdims=True), lattice.vertices[apexes])  # type: ignore[no-any-return]


def _facets(level: Stratum, faces: Array) -> tuple[Array, Array]:
    """Return the facets of some faces and their heights, padded with heights of zero."""
    counts = np.diff(level.starts, append=len(level.facets))[faces] if len(level.starts) else np.zeros_like(faces)
    columns = np.arange(counts.max())
    listed = columns < counts[:, None]
    edges = (level.starts[faces, None] + columns) * listed if len(columns) else listed.astype(np.intp)
    return level.facets[edges], level.heights[edges] * listed


class RegionSampler:
    """Draws all the reals of a closed region at once."""

    def __init__(self, region: Region, sign: int) -> None:
        polynomials = [(polytope, region.space.polynomial(plain)) for polytope, plain in region.cells(disjoint=True)]
        self.cells = [_Cell(polytope, sign * polynomial) for polytope, polynomial in polynomials if polynomial]
        logs = np.array([cell.log_mass for cell in self.cells])
        self.shares = np.exp(logs - logs.max()) / np.exp(logs - logs.max()).sum()
        self.acceptance = float(self.shares @ [cell.acceptance for cell in self.cells])

    def draw(self, count: int, generator: Random) -> Array:
        """Return points, one in each row."""
        blocks: list[Array] = []
        while (missing := count - sum(map(len, blocks))) > 0:
            proposals = int(min(1.1 * missing / self.acceptance + 16, _MAX_PROPOSALS))
            counts = generator.multinomial(proposals, self.shares)
            blocks += [cell.draw(int(n), generator) for cell, n in zip(self.cells, counts) if n]
        return generator.permutation(np.concatenate(blocks))[:count]


def region_sampler(region: Region, sign: int) -> RegionSampler | None:
    """Return the sampler of a region whose mass has some sign, or None if the terms of its weight cancel too much."""
    try:
        sampler = RegionSampler(region, sign)
    except Imprecise:
        return None
    least = _MIN_ACCEPTANCE if len(region.space.names) < _WIDE else _MIN_ACCEPTANCE_IF_WIDE
    return sampler if sampler.acceptance >= least else None
