"""Constraints that others imply. They change no integral, but would tie reals that need not meet.

Only literals that lie on cycles are tested, since no others add to the width, and the work is in proportion to their
number. Each is dropped on the strength of others that are still there, so two can never vouch for each other.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Container, Hashable, Iterator, Sequence
from typing import NamedTuple

from flint import fmpq

from fubini.compiler.prepare.intervals import Direction
from fubini.geometry.smt import Literal, Theory
from fubini.model.logic import signed
from fubini.model.terms import Atom, Box, Form, Term
from fubini.runtime.budget import tick

_FREE_STEPS = 5000  # along paths, which take some 20 ms, and which any model may spend
_STEPS_PER_LITERAL = 4  # more, which is little beside compiling it
_MAX_ON_SCOPE = 4  # literals. Where there are more, their reals stay tied whichever are dropped
_MAX_PREMISE_SIZE = 250  # coefficients, and 4 more for each literal, in one linear program
_PATIENCE, _REWARD = 12, 4  # linear programs that may fail, and so many more for each that does not
_MAX_BITS = 1024  # of the ends of a range that is worth a linear program


def without_implied(factors: Sequence[Term], box: Box, integers: Container[str] = ()) -> list[Term]:
    """Return normal factors without the literals that the others are cheaply shown to imply within the box."""
    literals: dict[Term, Literal] = {}
    for factor in factors:
        leaf, holds = signed(factor)
        if type(leaf) is Atom and all(name in box for name, _ in leaf.form):
            literals[factor] = leaf, holds
    kept = set(tightest := _tightest(list(literals.values())))
    if core := _on_cycles([literal for literal in tightest if len(literal[0].form) > 1]):
        kept -= _Paths([literal for literal in core if len(literal[0].form) == 2], box, integers).implied()
        kept -= _implied_by_neighbours([literal for literal in core if literal in kept], box)
    return [factor for factor in factors if factor not in literals or literals[factor] in kept]


def _tightest(literals: Sequence[Literal]) -> list[Literal]:
    """Return the tightest literal on each side of each form."""
    tightest: dict[tuple[Form, bool], Atom] = {}
    for leaf, holds in literals:
        if (leaf.bound < tightest.setdefault((leaf.form, holds), leaf).bound) == holds:
            tightest[leaf.form, holds] = leaf
    return [(leaf, holds) for (_, holds), leaf in tightest.items()]


def _scope(literal: Literal) -> tuple[str, ...]:
    return tuple([name for name, _ in literal[0].form])


def _on_cycles(literals: Sequence[Literal]) -> list[Literal]:
    """Return the literals that stay when those that hang on by one real are peeled off, again and again.

    A pair of reals counts once however many literals it has, since they add nothing to the width.
    """
    scopes = list(map(_scope, literals))
    links: list[Hashable] = [scope if len(scope) == 2 else leaf.form for scope, (leaf, _) in zip(scopes, literals)]
    reals = dict(zip(links, scopes))
    holders: defaultdict[str, set[Hashable]] = defaultdict(set)
    for link, names in reals.items():
        for name in names:
            holders[name].add(link)
    pending = list(reals)
    while pending:
        link = pending.pop()
        if link in reals and sum([len(holders[name]) > 1 for name in reals[link]]) < 2:
            for name in reals.pop(link):
                holders[name].discard(link)
                pending += holders[name] if len(holders[name]) == 1 else ()
    return [literal for literal, link in zip(literals, links) if link in reals]


class _Step(NamedTuple):
    """Says that a direction's value is at most `slope` times that of `end`, plus `offset`."""

    end: Direction
    slope: fmpq | int
    offset: fmpq


class _Paths:
    """The graph of the literals on two reals. Each makes two steps, which compose: u <= a v + b <= a (c w + d) + b."""

    def __init__(self, literals: Sequence[Literal], box: Box, integers: Container[str]) -> None:
        self.box, self.integers = box, integers
        self.allowance = _FREE_STEPS + _STEPS_PER_LITERAL * len(literals)
        self.steps: defaultdict[Direction, dict[Literal, _Step]] = defaultdict(dict)
        for literal in literals:
            for start, step in _steps(*literal, integers):
                self.steps[start][literal] = step

    def implied(self) -> set[Literal]:
        """Drop and return the literals that a path implies. Starts with few steps go first, and thin out the graph."""
        starts = sorted([start for start in self.steps if len(self.steps[start]) > 1], key=lambda s: len(self.steps[s]))
        dropped: set[Literal] = set()
        for start in starts:
            tick()
            allowance = self.allowance // len(starts) + _STEPS_PER_LITERAL * len(self.steps[start])
            for literal in self._implied_at(start, allowance) if len(self.steps[start]) > 1 else ():
                dropped.add(literal)
                for either, _ in _steps(*literal, self.integers):
                    del self.steps[either][literal]
        return dropped

    def _implied_at(self, start: Direction, allowance: int) -> set[Literal]:
        """Search from a direction, as Bellman and Ford do, for paths that imply its own steps."""
        own: dict[Direction, dict[Literal, _Step]] = {}
        for literal, step in self.steps[start].items():
            own.setdefault(step.end, {})[literal] = step
        least = {(step.end, _key(step.slope)): step.offset for step in self.steps[start].values()}
        firsts = sorted(self.steps[start].items(), key=lambda item: self._at_centre(item[1]))  # the tightest first
        queue = deque([(literal, *step) for literal, step in firsts])
        heirs: dict[Literal, Literal] = {}  # of each implied literal, the first on the path that implies it
        while queue and allowance > 0:
            first, here, slope, offset = queue.popleft()
            allowance -= len(onward := self.steps.get(here, {}))
            for end, factor, term in onward.values():
                if end[0] == start[0]:
                    continue
                path = _Step(end, slope * factor, offset + slope * term)
                for literal, step in list(own[end].items()) if own.get(end) else ():
                    if self._implies(path, step) and (first := _last_heir(first, heirs)) is not literal:
                        heirs[literal] = first
                        del own[end][literal]
                if (key := (end, _key(path.slope))) not in least or path.offset < least[key]:
                    least[key] = path.offset
                    queue.append((first, *path))
        return set(heirs)

    def _at_centre(self, step: _Step) -> fmpq:
        name, way = step.end
        return step.offset + step.slope * way * sum(self.box[name]) / fmpq(2)

    def _implies(self, path: _Step, step: _Step) -> bool:
        if path.slope == step.slope:
            return bool(path.offset <= step.offset)
        name, way = step.end
        return all((path.slope - step.slope) * way * end <= step.offset - path.offset for end in self.box[name])


def _steps(atom: Atom, holds: bool, integers: Container[str]) -> Iterator[tuple[Direction, _Step]]:
    """Solve a literal on two reals for each of them. On integers it loses its slack, which a path would add up."""
    sign = 1 if holds else -1
    bound = sign * atom.bound
    if all(name in integers for name, _ in atom.form):
        bound = fmpq(bound.floor())
    for (x, a), (y, b) in (atom.form, atom.form[::-1]):
        slope = 1 if abs(a) == abs(b) else abs(fmpq(b, a))
        yield (x, sign if a > 0 else -sign), _Step((y, -sign if b > 0 else sign), slope, bound / abs(a))


def _key(slope: fmpq | int) -> Hashable:
    """Return a stand-in that hashes many times faster than a rational."""
    return slope if isinstance(slope, int) else (slope.p, slope.q)


def _last_heir(literal: Literal, heirs: dict[Literal, Literal]) -> Literal:
    """Return the literal that stays and, with steps from elsewhere, implies this one. The way there is halved."""
    while literal in heirs:
        heir = heirs[literal]
        heirs[literal] = literal = heirs.get(heir, heir)
    return literal


def _implied_by_neighbours(literals: Sequence[Literal], box: Box) -> set[Literal]:
    """Return literals that leave no interior when they are negated among those that share their reals.

    The widest are tested first, since they tie most. Pairs of reals that meet only pairs are left to `_Paths`.
    """
    if all(len(leaf.form) == 2 for leaf, _ in literals):
        return set()
    scopes = {literal: _scope(literal) for literal in sorted(literals, key=lambda literal: -len(literal[0].form))}
    crowds, rank = Counter(scopes.values()), {literal: i for i, literal in enumerate(scopes)}
    holders: defaultdict[str, set[Literal]] = defaultdict(set)
    for literal, scope in scopes.items():
        for name in scope:
            holders[name].add(literal)
    if any(end.height_bits() > _MAX_BITS for name in holders for end in box[name]):
        return set()
    theory, patience, dropped = Theory(box), _PATIENCE, set[Literal]()
    for literal, scope in scopes.items():
        if not patience:
            break
        if crowds[scope] > _MAX_ON_SCOPE:
            continue
        shares = Counter([other for name in scope for other in holders[name] if other is not literal])
        premises = _affordable(sorted(shares, key=lambda other: (-shares[other], rank[other])))
        if theory.has_interior([(literal[0], not literal[1]), *premises]):
            patience -= 1
        else:
            patience += _REWARD
            dropped.add(literal)
            for name in scope:
                holders[name].remove(literal)
    return dropped


def _affordable(literals: Sequence[Literal]) -> Sequence[Literal]:
    """Return the first few literals, which make a small linear program."""
    size = 0
    for count, (leaf, _) in enumerate(literals):
        if size > _MAX_PREMISE_SIZE:
            return literals[:count]
        size += len(leaf.form) + 4
    return literals
