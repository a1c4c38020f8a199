"""Where the bands of a kernel meet the pieces of a curve. As in `bands`, x is integrated out and y is left.

On a band, the way from the lower side to the upper one is the rest of one piece, some whole pieces, and the start of
another. Which pieces those are changes only where a side crosses a breakpoint, and there the message has its own.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from flint import fmpq

from fubini.geometry.polytopes import Halfspace
from fubini.integration.functions.cells.bands import Band, Side
from fubini.integration.functions.curves.grids import overlay, place, ranges
from fubini.integration.functions.curves.series import Rule, evaluate
from fubini.model.numbers import Array, rounded
from fubini.model.terms import Interval
from fubini.runtime.budget import tick


class Outline:
    """Some bands, and the lines that bound them: first the sloped ones, then the level ones.

    Attributes:
        heights: The start and the end of each band, and then the bounds of y.
        sloped: Each sloped line, with the least and the greatest y at which it bounds a band.
        levels: The x of each level line.
        sides: The number of the lower line of each band, and of the upper one.
    """

    def __init__(self, bands: Sequence[Band], bounds: Interval, dtype: Any) -> None:
        self.bands, self.dtype = bands, dtype
        self.heights = np.fromiter([y for band in (*bands, bounds) for y in band[:2]], object)
        sloped: dict[Halfspace, tuple[Side, fmpq, fmpq]] = {}
        levels: dict[Halfspace, fmpq] = {}
        for start, end, *sides in bands:
            for side in sides:
                if not side.plane[1]:
                    levels[side.plane] = side.offset
                elif known := sloped.get(side.plane):
                    sloped[side.plane] = side, min(start, known[1]), max(end, known[2])
                else:
                    sloped[side.plane] = side, start, end
        self.sloped, self.levels = list(sloped.values()), list(levels.values())
        numbers = {plane: number for number, plane in enumerate([*sloped, *levels])}
        self.sides = np.array([[numbers[band[k].plane] for band in bands] for k in (2, 3)])  # type: ignore[union-attr]
        self.slopes = rounded([side.slope for side, _, _ in self.sloped], dtype)

    @property
    def corners(self) -> Array:
        """The exact x of each band's corners, by band, side and end."""
        return np.array([[side.ends(band) for side in band[2:]] for band in self.bands], object)

    def thicknesses(self, bands: Iterable[int]) -> Array:
        """Return the distance between the sides of some bands, by band and end."""
        chosen = map(self.bands.__getitem__, bands)
        return rounded([[band.thickness(band.start), band.thickness(band.end)] for band in chosen], self.dtype)


class Windows:
    """An outline laid over a curve's breakpoints, which include its levels. y has `extra` breakpoints too.

    A *crossing* is a line over one piece in y, or a whole level line. A *window* is a band over one piece in y.

    Attributes:
        points, widths: The pieces in y.
        crossed: The piece in x of each crossing. For a level line, it is the one that begins there.
        gaps: The distances in x from a crossing to that piece's start and to its end, by end, crossing and node.
        bands, pieces: The band of each window, and its piece in y. The windows of a band are in order.
        sides: The lower crossing of each window, and the upper one.
        whole: The first piece in x that lies wholly within each window, and the one after the last.
        thin: The windows that have both sides in one piece.
    """

    def __init__(self, outline: Outline, breakpoints: Array, extra: Array, nodes: Rule) -> None:
        self.outline, self.nodes = outline, nodes
        lines = [_meetings(breakpoints, *line) for line in outline.sloped]
        points, (heights, _, *ranks) = overlay(outline.heights, extra, *[meetings for meetings, _ in lines])
        widths = rounded(points[1:] - points[:-1], outline.dtype)
        levels = np.array([bisect_left(breakpoints, x) for x in outline.levels], np.intp)
        offsets = self._cross(points, widths, ranks, [pieces for _, pieces in lines], levels)
        low, high = heights[-2:].tolist()  # the first and last meetings of a line may lie beyond the bounds
        self.points, self.widths = points[low : high + 1], widths[low:high]
        self.starts, self.ends = (heights[:-2] - low).reshape(-1, 2).T
        self.bands, self.pieces = ranges(self.starts, self.ends)
        numbers = outline.sides.take(self.bands, 1)
        self.sloped = numbers < len(lines)
        self.sides = offsets[numbers] + self.sloped * (self.pieces + low)
        self.whole = self.crossed[self.sides]
        self.whole[0] += self.sloped[0]
        self.thin = (self.whole[0] > self.whole[1]).nonzero()[0]

    def _cross(self, points: Array, widths: Array, ranks: list[Array], pieces: list[Array], levels: Array) -> Array:
        """Find the crossings. Return for each line what takes a piece in y to its crossing, or its only one."""
        offsets, count = [], 0
        for own in ranks:
            offsets.append(count - own.item(0))
            count += own.item(-1) - own.item(0)
        self.crossed, self.gaps = levels, np.zeros((2, count + len(levels), len(self.nodes.nodes)), widths.dtype)
        if count:
            starts, ends = np.concatenate([own[:-1] for own in ranks]), np.concatenate([own[1:] for own in ranks])
            stretches, gaps = place(points, widths, starts, ends, self.nodes.fractions)
            self.crossed = np.concatenate([np.concatenate(pieces)[stretches], levels])
            for own, offset, slope in zip(ranks, offsets, self.outline.slopes):
                rows = slice(offset + own.item(0), offset + own.item(-1))
                np.multiply(gaps[:: 1 if slope > 0 else -1, rows], abs(slope), out=self.gaps[:, rows])
        self.local = np.zeros(self.gaps.shape[1:], widths.dtype)
        below, above = self.gaps[:, :count]
        np.divide(below - above, below + above, out=self.local[:count])
        return np.array([*offsets, *range(count, count + len(levels))])

    def parts(self, means: Array) -> tuple[Array, Array]:
        """Return the integrals over the rest of each window's first piece, and over the start of its last.

        `means` has series by piece, end, channel and term: of the mean between that end of the piece and a point.
        The results are by window, channel and node.
        """
        tick()
        pieces, _, channels, terms = means.shape
        series = means.reshape(pieces, -1, terms).take(self.crossed, 0, mode="clip")
        parts = evaluate(series, self.local).reshape(len(series), 2, channels, -1)
        parts *= self.gaps.transpose(1, 0, 2)[:, :, None]
        by_end, rows = parts.reshape(2 * len(series), channels, -1), 2 * self.sides
        return by_end.take(rows[0] + 1, 0), by_end.take(rows[1], 0)

    def between(self, series: Array, fractions: Array) -> Array:
        """Evaluate series at some fractions of the way across the thin windows: by window, channel, node and those."""
        tick()
        local = self.local[self.sides[:, self.thin]].transpose(1, 2, 0) @ np.array([1 - fractions, fractions])
        values = evaluate(series[self.whole[1, self.thin]], local.reshape(len(local), -1))
        return values.reshape(len(local), -1, *local.shape[1:])

    @cached_property
    def progress(self) -> Array:
        """The share of its band's length in y that is before each window's nodes, and the share that is after."""
        _, gaps = place(self.points, self.widths, self.starts, self.ends, self.nodes.fractions)
        return gaps / (gaps[0] + gaps[1])  # type: ignore[no-any-return]

    @cached_property
    def thickness(self) -> Array:
        """The distance between the sides of each thin window, at its nodes. Nothing is subtracted to find it."""
        bands, numbers = np.unique(self.bands[self.thin], return_inverse=True)
        ends, (before, after) = self.outline.thicknesses(bands)[numbers], self.progress[:, self.thin]
        return ends[:, :1] * after + ends[:, 1:] * before  # type: ignore[no-any-return]

    def reach(self, alive: Array) -> Array:
        """Tell for each piece in y whether a window on it meets one of the `alive` pieces in x."""
        before, reached = np.zeros(len(alive) + 1, np.intp), np.zeros(len(self.widths), bool)
        np.add.accumulate(alive, dtype=np.intp, out=before[1:])
        firsts, lasts = self.whole[0] - self.sloped[0], self.whole[1] + self.sloped[1]
        reached[self.pieces[before[lasts] > before[firsts]]] = True
        return reached

    def total(self, values: Array) -> Array:
        """Add up the values of the windows on each piece in y."""
        total, row = np.zeros((len(self.widths), *values.shape[1:]), values.dtype), 0
        for start, end in zip(self.starts.tolist(), self.ends.tolist()):
            total[start:end] += values[row : (row := row + end - start)]
        return total


def _meetings(breakpoints: Array, side: Side, start: fmpq, end: fmpq) -> tuple[Array, Array]:
    """Return the y at which a line meets the ends of the pieces that it runs through, and those pieces, as y grows."""
    order = 1 if side.plane[1] < 0 else -1
    low, high = (side.slope * start + side.offset, side.slope * end + side.offset)[::order]
    first, last = bisect_right(breakpoints, low) - 1, bisect_left(breakpoints, high)
    return ((breakpoints[first : last + 1] - side.offset) / side.slope)[::order], np.arange(first, last)[::order]
