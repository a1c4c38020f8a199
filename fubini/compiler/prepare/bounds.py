"""A finite box outside which a product of factors is zero almost everywhere, by the cheapest means that finds one."""

import shlex
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence

from flint import fmpq

from fubini.compiler.prepare.intervals import Direction, Limits, Propagator
from fubini.compiler.prepare.measure import along_a_ray, between, has_measure, in_general_position, nonzero, twin
from fubini.errors import ModelError
from fubini.geometry.polytopes import few_vertices, halfspace_of
from fubini.geometry.smt import Literal, Solver
from fubini.geometry.vertices import Cone, cone_of, enclosing_cone
from fubini.model.arithmetic import constant, linear, real
from fubini.model.comparisons import atom, compare
from fubini.model.logic import signed
from fubini.model.numbers import magnitude
from fubini.model.specification import Bounds
from fubini.model.terms import Atom, Box, Term, own_reals, variables
from fubini.runtime.walk import components

_LOOSE = 4  # times its need that a range must be to be narrowed, and the square for there to be a look
_PRECISION = 8  # bits, of a bound that is found, relative to the range of its real
_MAX_DIMENSION, _MAX_VERTICES = 40, 4096  # of a polyhedron whose vertices are quicker to find than Z3's bounds


class _EmptyError(Exception):
    """The factors are zero almost everywhere."""


def find_box(factors: Sequence[Term], declared: Bounds) -> Box | None:
    """Return a box for the `declared` reals, or None if the search for it shows that the product has no mass.

    Raises `ModelError` if the product is non-zero on an unbounded region.
    """
    bounds = _with_unit_bounds(factors, declared)
    if any(low is not None and high is not None and low >= high for low, high in bounds.values()):
        return None
    box = {name: (low, high) for name, (low, high) in bounds.items() if low is not None and high is not None}
    if len(box) < len(bounds):
        try:
            box = _Search([nonzero(factor) for factor in factors], bounds).box()
        except _EmptyError:
            return None
        if any(low >= high for low, high in box.values()):
            return None
    widths = [high - low for low, high in box.values()]
    return tightened(factors, box) if box and max(widths) > _LOOSE**2 * min(widths) else box


def tightened(factors: Sequence[Term], box: Box) -> Box | None:
    """Narrow the ranges that propagation shows to be far too wide, since they waste digits. None is no mass."""
    limits = {(name, way): way * end for name, ends in box.items() for way, end in zip((-1, 1), ends)}
    if not Propagator(list(map(nonzero, factors)), limits, keep=False).propagate(range(len(factors))):
        return None
    box = dict(box)
    for name, (low, high) in box.items():
        if (width := limits[name, 1] + limits[name, -1]) <= 0:
            return None
        if _LOOSE * width < high - low:
            below, above = (_short(limits[name, way], width) for way in (-1, 1))
            box[name] = max(low, -below), min(high, above)
    return box


def _short(limit: fmpq, width: fmpq) -> fmpq:
    """Round a limit up to a short binary fraction, by a small share of its real's range."""
    unit: fmpq = fmpq(2) ** (magnitude(width) - _PRECISION)
    return (limit / unit).ceil() * unit


def _with_unit_bounds(factors: Sequence[Term], declared: Bounds) -> Bounds:
    bounds = dict(declared)
    for leaf, holds in map(signed, factors):
        if type(leaf) is Atom and len(leaf.form) == 1 and leaf.relation != "==":
            low, high = bounds[name := leaf.form[0][0]]
            if holds and (high is None or leaf.bound < high):
                bounds[name] = low, leaf.bound
            elif not holds and (low is None or leaf.bound > low):
                bounds[name] = leaf.bound, high
    return bounds


class _Search:
    """Limits the open sides: by propagation, by vertices, by Z3 near each real, and by Z3 on all that it is tied to."""

    def __init__(self, formulas: Sequence[Term], bounds: Bounds) -> None:
        self.names = list(bounds)
        self.limits: Limits = {
            (name, way): way * end for name in bounds for way, end in zip((-1, 1), bounds[name]) if end is not None
        }
        self.propagator = Propagator(formulas, self.limits)

    def box(self) -> Box:
        self._propagate(range(len(self.propagator.formulas)))
        if self._open_sides(self.names):
            self._limit_by_vertices()
        self._limit_locally()
        for name in self.names:
            if self._open_sides([name]):
                names, indices = self._component(name)
                if unbounded := self._limit(names, indices):
                    raise self._explain(unbounded)
        return {name: (-self.limits[name, -1], self.limits[name, 1]) for name in self.names}

    def _open_sides(self, names: Iterable[str]) -> list[Direction]:
        return [(name, way) for name in names for way in (-1, 1) if (name, way) not in self.limits]

    def _propagate(self, indices: Iterable[int]) -> None:
        if not self.propagator.propagate(indices):
            raise _EmptyError

    def _limit_by_vertices(self) -> None:
        """Limit reals by the polyhedra that the literals among the formulas make."""
        pairs = map(signed, self.propagator.formulas)
        literals = [(leaf, holds) for leaf, holds in pairs if type(leaf) is Atom and leaf.relation != "=="]
        home = components([own_reals(leaf) for leaf, _ in literals])
        groups: defaultdict[int, list[Literal]] = defaultdict(list)
        for leaf, holds in literals:
            groups[home[leaf.form[0][0]]].append((leaf, holds))
        for group in groups.values():
            names = sorted({name for leaf, _ in group for name in own_reals(leaf)})
            if 1 < len(names) <= _MAX_DIMENSION and self._open_sides(names):
                for side, limit in self._ranges(names, group).items():
                    self.limits.setdefault(side, limit)
        self._propagate([index for index, term in enumerate(self.propagator.formulas) if signed(term)[0].args])

    def _ranges(self, names: Sequence[str], literals: Sequence[Literal]) -> Limits:
        """Return limits of the reals that a polyhedron bounds. If its vertices are many, some of its planes will do."""
        planes = [halfspace_of(leaf, names, holds) for leaf, holds in literals if len(leaf.form) > 1]
        known = [(name, way) for name in names for way in (-1, 1) if (name, way) in self.limits]
        ends = [halfspace_of(atom(((x, 1),), "<=", way * self.limits[x, way]), names, way > 0) for x, way in known]
        cone = cone_of([*planes, *ends], len(names), min(few_vertices(len(names), len(planes)), _MAX_VERTICES))
        if cone == "large":
            cone = enclosing_cone([*planes, *ends], len(names), _MAX_VERTICES)
        if cone == "flat":
            raise _EmptyError
        limits: Limits = {}
        for axis, name in enumerate(names):
            if isinstance(cone, Cone) and (extent := cone.extent(axis)):
                low, high = extent
                limits[name, -1], limits[name, 1] = _short(-low, high - low), _short(high, high - low)
        return limits

    def _limit_locally(self) -> None:
        pending = deque(self.names)
        while pending:
            name = pending.popleft()
            if (before := self._open_sides([name])) and (indices := self.propagator.mentions[name]):
                self._limit([name], indices)
                if self._open_sides([name]) != before:  # which may help the neighbours that were tried already
                    pending += {other: None for index in indices for other in self.propagator.reals[index]}

    def _component(self, name: str) -> tuple[list[str], list[int]]:
        """Return the reals and the formulas that are connected to a real."""
        scopes = [[*reals, *booleans] for reals, booleans in map(variables, self.propagator.formulas)]
        home = components([[name], *scopes])
        indices = [index for index, scope in enumerate(scopes) if scope and home[scope[0]] == home[name]]
        return [other for other in self.names if home.get(other) == home[name]], indices

    def _region(self, indices: Iterable[int]) -> list[Term]:
        """Return some of the formulas, and the known limits of their reals."""
        formulas = [self.propagator.formulas[index] for index in indices]
        for name in variables(*formulas)[0]:
            below = self.limits.get((name, -1))
            formulas += between(name, None if below is None else -below, self.limits.get((name, 1)))
        return formulas

    def _limit(self, names: Sequence[str], indices: Sequence[int]) -> Direction | None:
        """Limit the open sides of some reals by some of the formulas. Return a side that they leave unbounded."""
        formulas = self._region(indices)
        region = in_general_position(formulas)
        solver, rays = Solver(*region), Solver(*region, *along_a_ray(formulas))
        for name in names:
            for _, way in (sides := self._open_sides([name])):
                if not rays.allows(compare(twin(name), ">" if way > 0 else "<", real(name))):
                    self.limits[name, way] = _supremum(solver, name, way)
            if self._open_sides([name]) != sides:
                self._propagate(self.propagator.mentions[name])
            if unbounded := self._open_sides([name]):
                return unbounded[0]
        return None

    def _explain(self, side: Direction) -> Exception:
        if not has_measure(self._region(range(len(self.propagator.formulas)))):
            return _EmptyError()
        name, way = side
        option = f"--bounds{'=' if name.startswith('-') else ' '}{shlex.quote(f'{name}=LOW:HIGH')}"
        return ModelError(
            f"{name!r} is unbounded {'above' if way > 0 else 'below'} where the weight is not zero: "
            f"constrain it in the support, or give it a range with bounds={{{name!r}: (low, high)}} in Model or read, "
            f"or with {option} on the command line"
        )


def _supremum(solver: Solver, name: str, way: int) -> fmpq:
    """Return a short binary fraction at or just above the supremum of `way * real` on an open, bounded region."""
    witness = solver.witness(name)
    if witness is None:
        raise _EmptyError
    inside = way * witness

    def is_limit(value: fmpq) -> bool:
        return not solver.allows(compare(linear([(name, way)]), ">", constant(value)))

    step: fmpq = fmpq(2) ** (_least(lambda exponent: is_limit(inside + fmpq(2) ** exponent)) - _PRECISION)
    start = (inside / step).floor() + 2**_PRECISION
    return fmpq(start + _least(lambda steps: is_limit((start + steps) * step))) * step


def _least(holds: Callable[[int], bool]) -> int:
    """Return the least integer with a property that all greater ones have too."""
    low, high = -1, 0
    while not holds(high):
        low, high = high, 2 * high + 1
    while high <= 0 and holds(low):
        low, high = 2 * low, low
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
