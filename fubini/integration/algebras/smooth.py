"""The algebra of smooth functions, whose every value carries its relative error and may have no bounds."""

import itertools
import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any, cast

import numpy as np
from flint import fmpq

from fubini.circuits import nodes
from fubini.circuits.nodes import Node
from fubini.integration.algebras.gaussians import in_a_box, may_be_gaussian
from fubini.integration.algebras.interface import Algebra, Fusion
from fubini.integration.choices import choose_by_log
from fubini.integration.functions.balls import ENDLESS, Ball, Number
from fubini.integration.functions.smooth import affine, draws
from fubini.integration.functions.smooth.affine import Affine
from fubini.integration.functions.smooth.factors import Curved, Factor, Ridge
from fubini.integration.functions.smooth.integrals import Integrator, ends_of, is_one_form
from fubini.integration.functions.smooth.products import (
    UNIT,
    Body,
    Smooth,
    Summand,
    hull,
    limited,
    limits_of,
    mixed,
    number_of,
    summands_in,
    value_of,
)
from fubini.integration.functions.smooth.profiles import Profile
from fubini.integration.functions.smooth.shapes import Density, Ends, Shape, Shaped, Size, Trials
from fubini.integration.functions.smooth.tabulation import Resolution
from fubini.integration.functions.values import Value, logs_at, names_of
from fubini.integration.upward import Upward
from fubini.model.arithmetic import as_number
from fubini.model.counts import BINOMIAL
from fubini.model.distributions import NORMAL
from fubini.model.functions import EXP
from fubini.model.numbers import EPSILON, Array, Columns, Random
from fubini.model.polynomials import expand
from fubini.model.ranges import value_range
from fubini.model.special import log_binomial
from fubini.model.terms import Atom, Call, Polynomial, own_reals
from fubini.model.variables import is_infinite
from fubini.runtime.budget import tick

_MAX_SUMMANDS = 16  # of a product of sums that is multiplied out, and of a message that is left in closed form
_HEAVY = 12  # closed forms, which a tabulated shape is worth replacing


class Smooths(Algebra):
    """The operations on numbers and on sums of smooth products. `base` takes closed parts that are polynomial."""

    dead_ends = 1e-3

    def __init__(self, base: Algebra, resolution: Resolution) -> None:
        self.variables, self.box, self.accuracy, self.spread = base.variables, base.box, base.accuracy, base.spread
        self.integrator, self._base, self._explicit = Integrator(self.box, resolution), Upward(base), Upward(self)
        self._plain, self._gaussian = dict[Node, bool](), dict[Node, bool]()

    def fuse(self, node: Node) -> Fusion | None:
        if type(node) is not nodes.Integral or node.scope:
            return None
        if nodes.holds_below(node, self._is_polynomial, self._plain):
            return Fusion((), lambda _: self._base.value(node))
        if not nodes.holds_below(node, may_be_gaussian, self._gaussian):
            return None
        number = in_a_box(node, self._explicit.value, self.box, self.integrator.resolution.tolerance * node.integrated)
        return None if number is None else Fusion((), lambda _: number)

    def _is_polynomial(self, node: Node) -> bool:
        return type(node) is not nodes.Call and not (
            type(node) is nodes.Integral and any(map(is_infinite, self.box[node.name]))
        )

    def leaf(self, term: Polynomial) -> Value:
        """A polynomial of unknown sign is a sum of monomials, and a linear one the difference of its two sides."""
        if not term.degree:
            return term.coefficients.get((), fmpq(0))
        low, high = value_range(term, self.box)
        if term.degree == 1:
            size = {Ridge(Size(), line := Affine.of(term)): 1}
            sides = [fmpq(sign) for sign, end in ((1, high), (-1, low)) if sign * end > 0]
            return value_of([Summand(s, Body({}, limited({}, [line.scaled(s)]) or {}, size)) for s in sides])  # type: ignore[arg-type]
        if (low >= 0 or high <= 0) and len(term.coefficients) > 1:
            return _of_factor(_curved(lambda values: np.log(abs(values)), term), fmpq(1 if low >= 0 else -1))
        powers = [(c, [self._power(*pair) for pair in monomial]) for monomial, c in term.coefficients.items()]
        return self.sum([self.product([c, *factors]) for c, factors in powers])

    def _power(self, name: str, exponent: int) -> Value:
        sides = summands_in(self.leaf(Polynomial({((name, 1),): fmpq(1)})))
        return value_of(
            [
                Summand(cast(fmpq, n) ** exponent, Body({}, b.bounds, dict.fromkeys(b.factors, exponent)))
                for n, b in sides
            ]
        )

    def call(self, term: Call) -> Value:
        family, args = term.function, list(map(_polynomial, term.args))
        numbers = cast(list[fmpq], list(map(as_number, args)))
        if family is EXP:
            return value_of([Summand(fmpq(1), Body(affine.quadratic_of(args[0])))])
        if family is NORMAL:
            exponent = affine.summed({}, affine.product(z := Affine.of(args[0]), z, -1 / (2 * numbers[1] ** 2)))
            return value_of([Summand(Ball.around(math.tau**-0.5, EPSILON / 2) * (1 / numbers[1]), Body(exponent))])
        if None not in numbers:
            return number_of(term)
        if isinstance(family, Shaped):
            return _of_factor(Ridge(family.shape, Affine.of(args[0])))
        if family is BINOMIAL:
            return self._trials(numbers[0], numbers[1], args[2])
        low, high = (end and as_number(end) for end in family.ends(*args[1:]))
        z = Affine.of(args[0])
        return _ridge(Density(family, tuple(numbers[1:])), z, (low, high))

    def _trials(self, hits: fmpq, trials: fmpq, p: Polynomial) -> Value:
        if hits.q != 1 or not 0 <= hits <= trials:
            return fmpq(0)
        counts = int(hits), int(trials - hits)
        if p.degree == 1:
            return _ridge(Trials(*counts), Affine.of(p), (fmpq(0), fmpq(1)))
        return _of_factor(_curved(lambda values: log_binomial(*counts, abs(values), abs(1 - values)), p))

    def select(self, atom: Atom, then: Value, otherwise: Value) -> Value:
        sides = [Smooth([Summand(fmpq(1), Body({}, {atom.form: e}))]) for e in ((None, atom.bound), (atom.bound, None))]
        return self.add(self.multiply(sides[0], then), self.multiply(sides[1], otherwise))

    def add(self, left: Value, right: Value) -> Value:
        return self.sum([left, right])

    def sum(self, values: Sequence[Value]) -> Value:
        total: list[Summand] = []
        for number, body in itertools.chain(*map(summands_in, values)):
            twin = next((i for i, other in enumerate(total[:_MAX_SUMMANDS]) if body.is_like(other.body)), None)
            total.append(Summand(number if twin is None else number + total.pop(twin).number, body))
        return value_of(total)

    def multiply(self, left: Value, right: Value) -> Value:
        ours, theirs = summands_in(left), summands_in(right)
        repeated = (len(theirs) > 1) * _cost(left) + (len(ours) > 1) * _cost(right)  # in each term of the product
        if repeated > 2 * _HEAVY or min(len(ours), len(theirs)) > 1 < len(ours) * len(theirs) / _MAX_SUMMANDS:
            ours, theirs = _mixtures(ours), _mixtures(theirs)
        products = []
        for (a, one), (b, other) in itertools.product(ours, theirs):
            tick()
            if body := other if one is UNIT else one if other is UNIT else one.times(other):
                products.append(Summand(a * b, body))
        return value_of(products)

    def product(self, values: Sequence[Value]) -> Value:
        lengths = [len(summands_in(value)) for value in values]
        if math.prod(lengths) > max(_MAX_SUMMANDS, *lengths, 0):
            values = [value_of(_mixtures(summands_in(value))) for value in values]
        return super().product(values)

    def eliminate(self, values: Iterable[Value], names: Collection[str]) -> Value:
        factors = list(values)
        unused = set(names).difference(*map(names_of, factors))
        endless = {name for name in unused if is_infinite(self.variables[name].mass)}
        return super().eliminate([*factors, *[ENDLESS] * len(endless)], set(names) - endless)

    def integrate(self, factors: list[Value], name: str) -> Value:
        if any(len(cast(Smooth, factor).names) > 1 for factor in factors):
            factors = [self._tabulated(factor) if _cost(factor) > _HEAVY else factor for factor in factors]
        integrals = []
        for number, body in summands_in(self.product(factors)):
            tick()
            if found := self.integrator.integral(body, name):
                integrals.append(value_of([Summand(number * found.number, found.body)]))
        return self.sum(integrals)

    def lightened(self, value: Value) -> Value:
        """A message stays a sum while its terms are few and have closed forms, since a chain doubles them."""
        summands = summands_in(value)
        is_numeric = any(factor.cost > 1 for _, body in summands for factor in body.factors)
        return self._tabulated(value) if len(summands) > (1 if is_numeric else _MAX_SUMMANDS) else value

    def _tabulated(self, value: Value) -> Value:
        """Return a function of one form as a tabulated shape for each sign, and any other with fewer terms."""
        summands, found = summands_in(value), []
        for number, body in _mixtures(summands):
            arguments = [argument for factor in body.factors for argument in factor.arguments]
            if not is_one_form(arguments):
                return value if len(summands) <= _MAX_SUMMANDS else value_of(_mixtures(summands))
            if ridge := self.integrator.collapsed(body.factors, body.bounds):
                found.append(Summand(number * ridge.number, Body(body.exponent, body.bounds, ridge.body.factors)))
        return value_of(found)

    def substituted(self, value: Value, name: str, image: Polynomial) -> Value:
        line, inside = Affine.of(image), Body({}, {((name, 1),): ends_of(self.box[name])})
        bodies = [(number, body.times(inside)) for number, body in summands_in(value)]
        moved = [(number, body and body.substituted(name, line)) for number, body in bodies]
        return value_of([Summand(number, body) for number, body in moved if body])

    def univariate(self, value: Value, name: str) -> Any:
        return Profile(self.integrator, name, summands_in(value))

    def draw(self, factors: Sequence[Value], name: str, given: Columns, count: int, generator: Random) -> Array:
        summands, drawn = summands_in(self.product(factors)), np.full(count, np.nan)
        picks = np.zeros(count, int)
        if len(summands) > 1:
            masses = [logs_at(self.integrate([Smooth([summand])], name), given) for summand in summands]
            picks = choose_by_log([np.broadcast_to(logs, count) for logs in masses], generator)
        for index, (_, body) in enumerate(summands):
            if len(rows := (picks == index).nonzero()[0]):
                drawn[rows] = draws.draw(body, name, self.box, {x: given[x][rows] for x in given}, len(rows), generator)
        return drawn


def _polynomial(term: Any) -> Polynomial:
    return cast(Polynomial, expand(term, math.inf))


def _of_factor(factor: Factor, number: Number = fmpq(1)) -> Value:  # noqa: B008
    return Smooth([Summand(number, Body({}, {}, {factor: 1}))])


def _ridge(shape: Shape, argument: Affine, ends: Ends) -> Value:
    limits = [limit.substituted("", argument) for limit in limits_of({(("", 1),): ends})]
    return Smooth([Summand(fmpq(1), Body({}, limited({}, limits) or {}, {Ridge(shape, argument): 1}))])


def _curved(function: Any, term: Polynomial) -> Curved:
    names = sorted(own_reals(term))
    monomials = {tuple([names.index(x) for x, k in m for _ in range(k)]): c for m, c in term.coefficients.items()}
    return Curved(function, monomials, list(map(Affine.variable, names)))


def _cost(value: Value) -> int:
    return sum([factor.cost for _, body in summands_in(value) for factor in body.factors])


def _mixtures(summands: Sequence[Summand]) -> list[Summand]:
    """Return a sum as one product for each sign."""
    found = []
    for group in ([each for each in summands if each.is_negative == sign] for sign in (False, True)):
        if len(group) > 1:
            number, mixture = mixed(group)
            group = [Summand(number, Body({}, hull(group), {mixture: 1}))]
        found += group
    return found
