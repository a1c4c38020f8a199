"""Components: the independent subproblems of the search.

Splitting a large model again at every step would be quadratic. So a factor stays *sealed* in the elimination tree,
at its highest variable, until the search gets there; a sealed subtree is handled as if it were one variable.
"""

import itertools
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from fubini.compiler.residuals import Residuals
from fubini.model.arithmetic import add
from fubini.model.terms import Add, Term, shared
from fubini.runtime.walk import in_groups

LONG_SUM = 32  # terms of a sum that are worth grouping


class Component(NamedTuple):
    """The integral over the `free` variables of the factors, and of those still sealed at the variables `sealed`."""

    factors: Sequence[Term]
    free: int
    sealed: int

    @property
    def top(self) -> int:
        """The position of the variable that comes first in the order."""
        return self.free.bit_length() - 1

    @property
    def key(self) -> Hashable:
        """What the cache knows it by. The masks are shifted, since in a large model they are mostly low zeros."""
        factors, free, sealed = self
        low = (free ^ free - 1).bit_length() - 1
        return (low, free >> low, sealed >> low, *sorted(factors, key=id))


class Forest:
    """The elimination tree, with the factors sealed in it."""

    def __init__(self, residuals: Residuals, first: Sequence[int], factors: Iterable[Term]) -> None:
        self.residuals, self.first = residuals, first
        self.sealed_at: list[list[Term]] = [[] for _ in first]
        everything = (1 << len(first)) - 1
        unsealed: list[Term] = []
        for factor in factors:
            mask = residuals[factor]
            (self.sealed_at[mask.bit_length() - 1] if 0 < mask <= everything else unsealed).append(factor)
        self.whole = Component(unsealed, everything, everything)

    def unseal(self, sealed: int, variables: int) -> tuple[list[Term], int]:
        """Open some variables and all their ancestors. Return the factors at them, and what is still sealed."""
        released, ahead = [], sealed
        while variables & ahead:
            top = ahead.bit_length() - 1
            if (variables & ahead) >> self.first[top]:
                released += self.sealed_at[top]
                sealed ^= 1 << top
                ahead ^= 1 << top
            else:
                ahead &= (1 << self.first[top]) - 1
        return released, sealed

    def nested(self, factor: Term) -> Term:
        """Group the terms of a long sum by subtree, so that the search carries each only to where it belongs."""
        if type(factor) is not Add or len(factor.args) < LONG_SUM:
            return factor
        at: dict[int, list[Term]] = {}
        for term in factor.args:
            at.setdefault(self.residuals[term].bit_length() - 1, []).append(term)
        tops, sums = list[int](), list[Term]()  # of the subtrees whose parents are yet to come
        for position, first in enumerate(self.first):
            start = bisect_left(tops, first)
            if terms := at.pop(position, []) + ([in_groups(sums[start:], add)] if sums[start:] else []):
                tops[start:], sums[start:] = [position], [add(terms)]
        return shared(add([*sums, *itertools.chain(*at.values())]))

    def split(self, component: Component) -> tuple[list[Term], list[Component]]:
        """Return the factors without a free variable, and the parts that share none."""
        factors, free, sealed = component
        starts, blocks = self._blocks(free, sealed)
        if len(blocks) < 2:  # as at most steps
            inside = [factor for factor in factors if self.residuals[factor] & free]
            settled = [factor for factor in factors if not self.residuals[factor] & free]
            return settled, [Component(inside, free, free & sealed)] if free else []
        leader = list(range(len(blocks)))
        settled, placed = [], []
        for factor in factors:
            mask = self.residuals[factor] & free
            if not mask:
                settled.append(factor)
                continue
            home = -1
            while mask:
                block = bisect_right(starts, mask.bit_length() - 1) - 1
                mask &= (1 << starts[block]) - 1
                while leader[block] != block:
                    leader[block] = leader[leader[block]]
                    block = leader[block]
                if home < 0:
                    home = block
                leader[block] = home
            placed.append((factor, home))
        members: dict[int, list[Term]] = {}
        masks: dict[int, int] = {}
        for block, mask in enumerate(blocks):
            home = block
            while leader[home] != home:
                home = leader[home]
            leader[block] = home
            masks[home] = masks.get(home, 0) | mask
            members[home] = []
        for factor, home in placed:
            members[leader[home]].append(factor)
        return settled, [Component(members[home], mask, mask & sealed) for home, mask in masks.items()]

    def _blocks(self, free: int, sealed: int) -> tuple[list[int], list[int]]:
        """Return the first position and the mask of each sealed subtree and of each other free variable."""
        starts, blocks = [], []
        while free:
            top = free.bit_length() - 1
            start = self.first[top] if sealed >> top & 1 else top
            starts.append(start)
            blocks.append(free >> start << start)
            free ^= blocks[-1]
        return starts[::-1], blocks[::-1]
