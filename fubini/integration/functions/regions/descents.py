"""Which faces the recursion of `faces` reaches. A face is the set of its vertices, as bits, and its apex is the first.

Both descents go one dimension at a time, and take all the faces of that dimension in the same few array operations.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fubini.geometry.vertices import integers
from fubini.model.numbers import Array
from fubini.runtime.budget import reserve, tick

_CHUNK = 2**20  # words in one array of pairs of facets
_WORDS_AT_ONCE = 2**14  # that are intersected, which stay in the cache
_NO_LINKS = np.empty(0, np.intp)
_PER_STEP = 2000  # entries of arrays, which take about as long as a step of the budget


class Tier(NamedTuple):
    """The faces of one dimension, and *links* to those of their facets that miss the apex, sorted by face.

    A link has a face, a plane that cuts the facet out of it, and the facet's number in the next tier. Its height is
    the plane's slack at the apex. Any `scales` are a numerator and a denominator that make it a length, and its axis.
    """

    apexes: Array
    faces: Array
    planes: Array
    facets: Array
    scales: tuple[Array, Array, Array] | None = None


def words_of(masks: Sequence[int], size: int) -> Array:
    """Return some sets of up to `size` bits as rows of words."""
    if size <= 64:
        return np.array(masks, "<u8")[:, None]
    count = -(-size // 64)
    return np.frombuffer(b"".join([mask.to_bytes(8 * count, "little") for mask in masks]), "<u8").reshape(-1, count)


def unpacked(words: Array, size: int) -> Array:
    """Return rows of words as rows of so many truth values."""
    return np.unpackbits(words.view(np.uint8), axis=1, count=size, bitorder="little").view(bool)


def _packed(truths: Array, count: int = 0) -> Array:
    words = np.zeros((len(truths), 8 * (count or -(-truths.shape[1] // 64))), np.uint8)
    words[:, : -(-truths.shape[1] // 8)] = np.packbits(truths, axis=1, bitorder="little")
    return words.view("<u8")


def _lowest_bits(words: Array) -> Array:
    return np.bitwise_count((words - np.uint64(1)) & ~words)  # type: ignore[no-any-return]


def _grouped(rows: Array) -> tuple[Array, Array, Array]:
    """Sort rows of words. Return the order, where in it each run of equal ones starts, and the run of each row."""
    order = rows[:, 0].argsort() if rows.shape[1] == 1 else np.lexsort(rows.T)
    rows, is_new, runs = rows[order], np.ones(len(order), bool), np.empty(len(order), np.intp)
    is_new[1:] = (rows[1:] != rows[:-1]).any(axis=1)
    runs[order] = is_new.cumsum() - 1
    return order, is_new.nonzero()[0], runs


def _ranges(starts: Array, counts: Array) -> tuple[Array, Array]:
    """Return some ranges of indices end to end, and where each ends."""
    ends = counts.cumsum()
    total = int(ends[-1]) if len(ends) else 0
    tick(1 + total // _PER_STEP)
    reserve(48 * total)
    return np.arange(total) + (starts - ends + counts).repeat(counts), ends


class _Sets(NamedTuple):
    """Sparse sets of vertices. Set i has the `words` from `ends[i]` to `ends[i + 1]`, at their `places`, and zeros."""

    words: Array
    places: Array
    ends: Array

    @classmethod
    def of(cls, owners: Array) -> "_Sets":
        """Return the runs of vertices that have one owner."""
        numbers = np.arange(len(owners))
        starts = np.flatnonzero((numbers % 64 == 0) | (np.diff(owners, prepend=-1) > 0))
        words = np.bitwise_or.reduceat(np.uint64(1) << (numbers % 64).astype(np.uint64), starts)
        return cls(words, (starts // 64).astype(np.int32), owners[starts].searchsorted(np.arange(owners[-1] + 2)))

    def firsts(self) -> Array:
        starts = self.ends[:-1]
        return 64 * self.places[starts].astype(np.intp) + _lowest_bits(self.words[starts])

    def on(self, on_plane: Array, sets: Array, planes: Array) -> tuple["_Sets", Array]:
        """Intersect pairs of a set and a plane. Return the results that are not empty, and which those are."""
        starts, rows = self.ends[sets], planes * on_plane.shape[1]
        counts, sizes = self.ends[sets + 1] - starts, np.empty(len(sets), np.intp)
        totals = counts.cumsum()
        reserve(16 * int(totals[-1]))
        stops = np.unique(totals.searchsorted(np.arange(0, totals[-1], _WORDS_AT_ONCE))).tolist()
        words, places, used = np.empty(totals[-1], np.uint64), np.empty(totals[-1], np.int32), 0
        for part in map(slice, stops, [*stops[1:], None]):
            entries, ends = _ranges(starts[part], counts[part])
            at = self.places.take(entries)
            common = self.words.take(entries) & on_plane.take(rows[part].repeat(counts[part]) + at)
            kept = (common != 0).nonzero()[0]
            words[used : used + len(kept)], places[used : used + len(kept)] = common.take(kept), at.take(kept)
            sizes[part] = used + kept.searchsorted(ends)
            used += len(kept)
        exists = np.diff(sizes, prepend=0) > 0
        return _Sets(words[:used], places[:used], np.concatenate([[0], sizes[exists]])), exists


def by_busy_planes(tight: Array, owners: Array) -> Array:
    """Sort the vertices of each polytope so that those on the planes with most vertices come first.

    Apexes then lie on large facets, which are skipped, and the vertices of a face lie close together.
    """
    return np.lexsort((*(~_packed(tight[:, tight.sum(axis=0).argsort(kind="stable")])).T, owners))


def descend_simple(masks: Array, owners: Array, size: int, dimension: int) -> Iterator[Tier]:
    """Yield the tiers of several simple polytopes, given the planes through each vertex, and its polytope's number.

    Any plane that meets a face cuts out a facet, and a face is known by its planes. Its polytope's number is stored in
    the bits above those `size` planes.
    """
    tight, width = unpacked(masks, size), masks.shape[1]
    on_plane, bits = _packed(tight.T), _packed(np.eye(size, dtype=bool), width)
    meeting = _packed((counted := tight.astype(np.float32)).T @ counted > 0, width)
    sets, count = _Sets.of(owners), int(owners[-1]) + 1
    apexes = sets.firsts()
    keys, possible = words_of([k << size for k in range(count)], 64 * width), np.bitwise_or.reduceat(masks, apexes)
    for _ in range(dimension):
        at_apex = masks[apexes]
        faces, planes = np.divmod(np.flatnonzero(unpacked(possible & ~at_apex, size)), size)
        keys = keys[faces] | bits[planes]
        order, starts, facets = _grouped(keys)
        parents, cuts = faces[firsts := order[starts]], planes[firsts]
        sets, exists = sets.on(on_plane, parents, cuts)
        is_link = exists[facets]
        tier = Tier(apexes, faces[is_link], planes[is_link], (exists.cumsum() - 1)[facets[is_link]])
        yield tier
        # A plane can meet a facet only if it meets each face above it, and the facet's own plane.
        met = np.bitwise_or.reduceat(bits[tier.planes], tier.faces.searchsorted(np.arange(len(apexes)))) | at_apex
        possible = (np.bitwise_and.reduceat(met[faces[order]], starts) & meeting[cuts])[exists]
        keys, apexes = keys[firsts[exists]], sets.firsts()
    yield Tier(apexes, _NO_LINKS, _NO_LINKS, _NO_LINKS)


def descend(tight: Array, normals: Array) -> Iterator[Tier]:
    """Yield the tiers of one polytope that need not be simple, given the planes through each vertex.

    A face has many bases of planes, so it is measured by its projection on its *free* axes: those that Gaussian
    elimination of any basis leaves. Each of its directions d moves one free axis by its determinant, and no other.
    A plane with the slopes r along them binds the first axis i where r is not zero, so the height is
    `slack * determinant / r[i]`. By Bareiss's rule, the facet has the determinant r[i], and the directions
    `(r[i] * d[j] - r[j] * d[i]) / determinant`.
    """
    dimension, on_plane, normals = normals.shape[1], _packed(tight.T), integers(normals)
    sets = _packed(np.ones((1, len(tight)), bool))
    possible, apexes = np.ones((1, len(normals)), bool), np.zeros(1, np.intp)
    directions, determinants = np.eye(dimension, dtype=np.int64)[None], np.ones(1, np.int64)
    free = np.arange(dimension)[None]
    for k in range(dimension, 0, -1):
        faces, planes, sets = _facets(sets, on_plane, possible, ~tight[apexes], k)
        order, starts, facets = _grouped(sets)
        reserve(32 * len(faces) * k * dimension)
        tick(1 + len(faces) * k * dimension // _PER_STEP)
        slopes = np.matmul(directions[faces], normals[planes, :, None])[:, :, 0]
        bound = (slopes != 0).argmax(axis=1)
        pivots = slopes[np.arange(len(faces)), bound]
        yield Tier(apexes, faces, planes, facets, (abs(determinants[faces]), abs(pivots), free[faces, bound]))
        parents = faces[firsts := order[starts]]
        others = np.arange(k - 1) + (np.arange(k - 1) >= bound[firsts, None])
        moved = pivots[firsts, None, None] * directions[parents[:, None], others]
        moved -= slopes[firsts[:, None], others, None] * directions[parents, bound[firsts]][:, None]
        directions, determinants = integers(moved // determinants[parents, None, None]), integers(pivots[firsts])
        sets, possible, free = sets[firsts], possible[parents], free[parents[:, None], others]
        places = (sets != 0).argmax(axis=1)
        apexes = 64 * places + _lowest_bits(sets[np.arange(len(sets)), places])
    yield Tier(apexes, _NO_LINKS, _NO_LINKS, _NO_LINKS)


def _facets(sets: Array, on_plane: Array, possible: Array, wanted: Array, dimension: int) -> tuple[Array, Array, Array]:
    """Return the face, a plane and the vertices of each `wanted` facet. Strike useless planes from `possible`.

    The facets are the greatest proper parts of a face on a plane. Of planes with the same part, the first counts.
    """
    faces, planes = possible.nonzero()
    reserve(24 * len(faces) * sets.shape[1])
    parts = sets[faces] & on_plane[planes]
    sizes = np.bitwise_count(parts).sum(axis=1)
    stays = (sizes >= dimension) & (sizes < np.bitwise_count(sets).sum(axis=1)[faces])
    possible[faces, planes] = stays
    faces, planes, parts, sizes = faces[stays], planes[stays], parts[stays], sizes[stays]
    starts, links = faces.searchsorted(np.arange(len(sets) + 1)), wanted[faces, planes].nonzero()[0]
    counts, is_facet = np.diff(starts), np.empty(len(links), bool)
    step = max(_CHUNK // (int(counts.max()) * sets.shape[1]), 1)
    for start in range(0, len(links), step):
        some = links[start : start + step]
        rivals, ends = _ranges(starts[faces[some]], counts[faces[some]])
        own = some.repeat(counts[faces[some]])
        ahead = (sizes[rivals] > sizes[own]) | (rivals < own)
        covers = ahead & ~(parts[own] & ~parts[rivals]).any(axis=1)
        is_facet[start : start + step] = ~np.logical_or.reduceat(covers, ends - counts[faces[some]])
    possible[faces[links], planes[links]] = is_facet
    links = links[is_facet]
    return faces[links], planes[links], parts[links]
