"""The compiled loops. Importing this module loads Numba, and compiles them if they are not in its cache.

A function is an array of `edges` within [-1, 1], and one of Chebyshev series by piece, channel and term. The channels
are the value and a bound on its error. Each series has room for `SIZE` terms, since loops of a known length unroll.
Nothing here is imported from the package, whose changes Numba's cache would not notice.
"""

import math
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
F = TypeVar("F", bound=Callable[..., Any])

SIZE = 16
_EPS, _TINY = sys.float_info.epsilon, 1024 * sys.float_info.min  # which covers underflow
_TYPES = {"V": "f8[::1]", "M": "f8[:, ::1]", "T": "f8[:, :, ::1]", "f": "f8", "i": "i8"}
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}
_INNER: dict[str, Any] = {"no_cpython_wrapper": True, "forceinline": True}


def _compiled(arguments: str) -> Callable[[F], F]:
    """Compile now, for vectors (V), matrices (M), arrays of three axes (T), floats (f) and integers (i)."""
    signature = "(" + "".join([_TYPES[letter] + ", " for letter in arguments]) + ")"

    def decorate(function: F) -> F:
        try:
            return cast(F, numba.njit(signature, cache=True, **_OPTIONS)(function))
        except (RuntimeError, OSError):  # there is nowhere to write the cache
            return cast(F, numba.njit(signature, **_OPTIONS)(function))

    return decorate


def _inner(function: F) -> F:
    """Compile as a part of the callers, with which it is cached."""
    return cast(F, numba.njit(**_OPTIONS, **_INNER)(function))


@_inner
def _evaluate(series: Array, start: float, end: float, low: float, high: float, nodes: Array, values: Array) -> None:
    """Evaluate the series of a piece at the nodes of [low, high]. Those beyond an end get the value there.

    By Clenshaw's recurrence `b[k] = c[k] + 2 t b[k + 1] - b[k + 2]`, after which it is `c[0] + t b[1] - b[2]`.
    """
    middle, half = ((low - start) + (high - end)) / (end - start), (high - low) / (end - start)
    for q in range(len(nodes)):
        t = middle + half * nodes[q]
        t = -1.0 if t < -1 else 1.0 if t > 1 else t
        last = before = 0.0
        for k in range(SIZE - 1, 0, -1):
            last, before = 2 * t * last + (series[k] - before), last
        values[q] = t * last + (series[0] - before)


@_inner
def _size(series: Array) -> float:
    """Return a bound on a series, since `|T[k]| <= 1`."""
    total = 0.0
    for k in range(SIZE):
        total += abs(series[k])
    return total


@_inner
def _piece(edges: Array, point: float, piece: int) -> int:
    """Return the piece that holds a point, or the nearest, by walking from another."""
    while piece < len(edges) - 2 and edges[piece + 1] <= point:
        piece += 1
    while piece > 0 and edges[piece] > point:
        piece -= 1
    return piece


@_compiled("VTi")
def primitives(edges: Array, series: Array, powers: int) -> tuple[Array, Array, float]:
    """Return the integrals of `u**j * f(u)` from the first edge, by piece and then by j and channel.

    Return too the size of each piece, and a bound on the variation of f, which is the sum of its jumps and of
    `2 k |c[k]|`. Products follow from `2 t T[k] = T[k - 1] + T[k + 1]`, and term k of an integral is
    `(c[k - 1] - c[k + 1]) / (2 k)`, with c[0] doubled in both. The pieces before are added by Kahan's summation.
    """
    count = len(series)
    result, sizes, c = np.empty((count, 2 * powers, SIZE)), np.empty(count), np.empty(SIZE + 1)
    before, lost = np.zeros(2 * powers), np.zeros(2 * powers)
    variation = last = c[SIZE] = 0.0
    for i in range(count):
        middle, half = (edges[i] + edges[i + 1]) / 2, (edges[i + 1] - edges[i]) / 2
        sizes[i], left, right = _size(series[i, 0]) + _size(series[i, 1]), 0.0, 0.0
        for k in range(SIZE):
            left, right = left + series[i, 0, k] * (1 - 2 * (k & 1)), right + series[i, 0, k]
            variation += 2 * k * abs(series[i, 0, k])
        variation, last = variation + abs(left - last), right
        for channel in range(2):
            for k in range(SIZE):
                c[k] = series[i, channel, k]
            c[0] *= 2
            for row in range(channel, 2 * powers, 2):
                even = odd = 0.0
                previous, c[0] = c[0], middle * c[0] + half * c[1]
                for k in range(1, SIZE):
                    term = result[i, row, k] = (previous - c[k + 1]) * (0.5 / k) * half
                    even, odd = (even, odd + term) if k & 1 else (even + term, odd)
                    previous, c[k] = c[k], middle * c[k] + half / 2 * (previous + c[k + 1])
                result[i, row, 0], mass = before[row] + (odd - even), 2 * odd - lost[row]
                before[row], lost[row] = before[row] + mass, (before[row] + mass) - before[row] - mass
    return result, sizes, variation + abs(last)


@_compiled("VMV")
def crossings(edges: Array, sides: Array, heights: Array) -> Array:
    """Return some heights, and those at which sides cross edges. A side is `(u, v)` at its start and at its end."""
    found, count = np.empty(len(heights) + len(sides) * len(edges)), 0
    for v in heights:
        found[count], count = v, count + 1
    for s in range(len(sides)):
        (u0, v0), (u1, v1) = (sides[s, 0], sides[s, 1]), (sides[s, 2], sides[s, 3])
        if u1 < u0:  # so that the two cells along a side find the same heights
            u0, v0, u1, v1 = u1, v1, u0, v0
        for u in edges:
            if u0 < u < u1:
                found[count] = min(max(v0 + (u - u0) / (u1 - u0) * (v1 - v0), min(v0, v1)), max(v0, v1))
                count += 1
    return found[:count]


@_compiled("VTVfMTVV")
def around(
    edges: Array,
    moments: Array,
    sizes: Array,
    variation: float,
    sides: Array,
    weights: Array,
    ends: Array,
    nodes: Array,
) -> tuple[Array, Array]:
    """Return a message at the nodes of the pieces between `ends`, by piece, channel and node; and its rounding.

    With the `primitives` F[j], a side adds the sum of `weights[side, j, k] * v**k * F[j](u(v))` if it rises, and takes
    it away if it falls. That rounds by a share of the integral of |f|. Its place u is off by about `eps * (1 + slope)`,
    which counts with the size of f there, and each edge by `eps / 4`, which counts with the variation.
    """
    count, size = len(ends) - 1, len(nodes)
    values, noise = np.zeros((count, 2, size)), np.zeros(count)
    v, weight, moment, masses = np.empty(size), np.empty(size), np.empty(size), np.empty(len(sizes))
    mass, i, first = 0.0, 0, 0
    for k in range(len(sizes)):
        masses[k] = mass = mass + sizes[k] * (edges[k + 1] - edges[k])
    for s in range(len(sides)):
        u0, v0, u1, v1 = sides[s, 0], sides[s, 1], sides[s, 2], sides[s, 3]
        if v0 == v1 or u0 == u1 == edges[0]:
            continue
        slope, sign, first = (u1 - u0) / (v1 - v0), 1.0 if v1 > v0 else -1.0, _piece(ends, min(v0, v1), first)
        for p in range(first, _piece(ends, max(v0, v1), first) + (max(v0, v1) == ends[count])):
            low, high = u0 + (ends[p] - v0) * slope, u0 + (ends[p + 1] - v0) * slope
            i, reach, greatest = _piece(edges, (low + high) / 2, i), max(-ends[p], ends[p + 1]), 0.0
            for q in range(size):
                v[q] = (ends[p] + ends[p + 1]) / 2 + (ends[p + 1] - ends[p]) / 2 * nodes[q]
            for j in range(weights.shape[1]):
                bound = 0.0
                for k in range(weights.shape[2] - 1, -1, -1):
                    term, bound = sign * weights[s, j, k], bound * reach + abs(weights[s, j, k])
                    for q in range(size):
                        weight[q] = term if k == weights.shape[2] - 1 else weight[q] * v[q] + term
                for channel in range(2 if bound else 0):
                    _evaluate(moments[i, 2 * j + channel], edges[i], edges[i + 1], low, high, nodes, moment)
                    for q in range(size):
                        values[p, channel, q] += weight[q] * moment[q]
                greatest += bound
            near = max(sizes[max(i - 1, 0)], sizes[i], sizes[min(i + 1, len(sizes) - 1)]) if slope else 0.0
            noise[p] += _EPS * greatest * (2 * masses[i] + (1 + abs(slope)) * near + variation / 4) + _TINY
    return values, noise


@_inner
def _wobble(series: Array, width: float) -> float:
    """Return the rounding of a series, when the ends of its piece are rounded too. T[k] has slopes up to `k**2`."""
    total, shift = 0.0, _EPS * (1 + 1 / width)
    for k in range(SIZE):
        total += abs(series[k]) * (2 * _EPS + min(k * k * shift, 2.0))
    return total


@_compiled("VTVTVV")
def times(edges: Array, f: Array, others: Array, g: Array, ends: Array, nodes: Array) -> tuple[Array, Array]:
    """Return a product as `around` does a message. Its error is `(|f| + df) * dg + df * |g|`."""
    count, size = len(ends) - 1, len(nodes)
    values, noise, both = np.empty((count, 2, size)), np.empty(count), np.empty((4, size))
    i = j = 0
    for p in range(count):
        i, j = _piece(edges, ends[p], i), _piece(others, ends[p], j)
        for channel in range(2):
            _evaluate(f[i, channel], edges[i], edges[i + 1], ends[p], ends[p + 1], nodes, both[channel])
            _evaluate(g[j, channel], others[j], others[j + 1], ends[p], ends[p + 1], nodes, both[2 + channel])
        for q in range(size):
            values[p, 0, q] = both[0, q] * both[2, q]
            values[p, 1, q] = (abs(both[0, q]) + both[1, q]) * both[3, q] + both[1, q] * abs(both[2, q])
        noise[p] = _wobble(f[i, 0], edges[i + 1] - edges[i]) * (_size(g[j, 0]) + _size(g[j, 1]))
        noise[p] += _wobble(g[j, 0], others[j + 1] - others[j]) * (_size(f[i, 0]) + _size(f[i, 1]))
        noise[p] += _TINY if f[i, 1, 0] > 0 and g[j, 1, 0] > 0 else 0.0
    return values, noise


@_inner
def _join(
    left: Array, right: Array, ends: tuple[float, float, float], nodes: Array, to_series: Array, work: Array
) -> tuple[float, float]:
    """Put in `work[0]` one series for two pieces, from their values at its nodes. Return a bound on each misfit."""
    start, middle, end = ends
    joined, ours, theirs, residual = work[0], work[1], work[2], work[3]
    _evaluate(left, start, middle, start, end, nodes, ours)
    _evaluate(right, middle, end, start, end, nodes, theirs)
    for q in range(len(nodes)):
        ours[q] = ours[q] if (end - start) * (1 + nodes[q]) < 2 * (middle - start) else theirs[q]
    _transform(ours, to_series, joined)
    misfit = first = 0.0
    for side in range(2):
        _evaluate(joined, start, end, ends[side], ends[side + 1], nodes, ours)
        _transform(ours, to_series, residual)
        first, misfit, part = misfit, 0.0, right if side else left
        for k in range(SIZE):
            misfit += abs(residual[k] - part[k])
    return first, misfit


@_inner
def _transform(values: Array, matrix: Array, series: Array) -> None:
    for k in range(len(series)):
        total = 0.0
        for q in range(SIZE):
            total += values[q] * matrix[q, k]
        series[k] = total


@_compiled("VTVifVM")
def swept(
    ends: Array, drafts: Array, noise: Array, terms: int, tolerance: float, nodes: Array, to_series: Array
) -> tuple[Array, Array, Array]:
    """Cut series to so many terms, and let each piece take in the next for as long as one series fits both.

    Return the edges, the series, and the error that each piece has gained. That is its noise, the terms that were cut,
    and the misfits, which must be within `tolerance` of the size of each part, or within its noise.
    """
    count, n = len(drafts), 0
    edges, series, added = np.empty(count + 1), np.zeros((count, 2, SIZE)), np.zeros(count)
    work, room, edges[0] = np.empty((2, 4, SIZE)), 0.0, ends[0]
    for p in range(count):
        added[n], edges[n + 1] = noise[p], ends[p + 1]
        for channel in range(2):
            for k in range(terms):
                series[n, channel, k] = drafts[p, channel, k]
            for k in range(terms, drafts.shape[2]):
                added[n] += abs(drafts[p, channel, k])
        allowed = max(tolerance * _size(series[n, 0]), noise[p])
        fits, ours, theirs = n > 0 and tolerance > 0 and (added[n] > 0) == (added[n - 1] > 0), 0.0, 0.0
        for channel in range(2):
            if fits:
                span = edges[n - 1], edges[n], edges[n + 1]
                a, b = _join(series[n - 1, channel], series[n, channel], span, nodes, to_series, work[channel])
                ours, theirs = ours + a, theirs + b
                fits = ours <= room and theirs <= allowed
        joined = max(added[n - 1] + ours, added[n] + theirs)
        if fits and joined <= 4 * (min(added[n - 1], added[n]) + min(room, allowed)):  # or it would spread an error
            for k in range(SIZE):
                series[n - 1, 0, k], series[n - 1, 1, k] = work[0, 0, k], work[1, 0, k]
            added[n - 1], edges[n], room = joined, edges[n + 1], min(room, allowed)
        else:
            n, room = n + 1, allowed
    return edges[: n + 1], series[:n], added[:n]


@_compiled("VTVVf")
def finished(
    edges: Array, series: Array, added: Array, rounding: Array, rough: float
) -> tuple[Array, int, float, float]:
    """Put the `added` errors into some series, with the `rounding` of each term, and scale their peak to about one.

    Return them, the power of two that they now lack, the mean of those errors over that of the sizes, and the share of
    the range on which they are above `rough` times the size.
    """
    peak = mass = error = lost = 0.0
    for p in range(len(series)):
        size, width = _size(series[p, 0]), edges[p + 1] - edges[p]
        for k in range(SIZE):
            added[p] += abs(series[p, 0, k]) * rounding[k]
        peak, mass, error = max(peak, size), mass + size * width, error + added[p] * width
        lost += width if added[p] > rough * size else 0.0
    shift, result = math.frexp(peak)[1], np.empty(series.shape)
    factor = math.ldexp(1.0, -shift)
    for p in range(len(series)):
        for k in range(SIZE):
            result[p, 0, k], result[p, 1, k] = series[p, 0, k] * factor, series[p, 1, k] * factor
        result[p, 1, 0] += added[p] * factor + (_TINY if added[p] > 0 else 0.0)
    return result, shift, error / mass, lost / (edges[-1] - edges[0])
