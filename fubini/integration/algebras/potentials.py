"""The algebra in which each integer is an axis with no error, and is summed out as a real is integrated."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import numpy as np
from flint import fmpq

from fubini.circuits import nodes
from fubini.circuits.nodes import Node
from fubini.integration.algebras.interface import Algebra, Fusion
from fubini.integration.algebras.wrapper import Wrapper
from fubini.integration.choices import choose_by_log
from fubini.integration.functions.floats import Floats
from fubini.integration.functions.potentials import Potential, arranged, boxed, groups, objects
from fubini.integration.functions.values import Value, is_zero, logs_at, names_of
from fubini.model.arithmetic import constant, linear
from fubini.model.comparisons import atom as atom_of
from fubini.model.comparisons import sign_test
from fubini.model.functions import Table
from fubini.model.logic import signed
from fubini.model.numbers import EPSILON, Array, Columns, Random
from fubini.model.polynomials import expanded
from fubini.model.ranges import form_range
from fubini.model.rewriting import substitute
from fubini.model.terms import Atom, Call, Polynomial, Term, own_reals, variables
from fubini.model.variables import integers_of
from fubini.runtime.budget import reserve, spend, tick
from fubini.runtime.walk import postorder

_SECONDS_PER_ENTRY = 3e-9
_DRAWN_AT_ONCE = 2**21  # weights of values


class Potentials(Wrapper):
    """The operations on potentials. Numbers are rounded together unless the inner algebra is exact."""

    def __init__(self, inner: Algebra) -> None:
        super().__init__(inner)
        self.lows = {name: int(self.box[name][0]) for name in integers_of(self.variables)}
        self.sizes = {name: int(self.variables[name].mass) for name in self.lows}
        self._tables: dict[Node, bool] = {}

    def is_own(self, node: Node) -> bool:
        return not node.scope.isdisjoint(self.lows) or (type(node) is nodes.Integral and node.name in self.lows)

    def fuse(self, node: Node) -> Fusion | None:
        """A diagram on integers alone is a table of its leaves."""
        if not self._picks(node) or not nodes.holds_below(node, self._may_be_in_table, self._tables):
            return super().fuse(node)
        order = list(postorder([node], lambda part: part.children if self._picks(part) else ()))
        leaves = [part for part in order if not self._picks(part)]
        return Fusion(leaves, lambda value: self._table(order, leaves, list(map(value, leaves))))

    def _picks(self, node: Node) -> bool:
        return type(node) is nodes.Decision and all(name in self.lows for name, _ in node.atom.form)

    def _may_be_in_table(self, node: Node) -> bool:
        return not self.is_own(node) or self._picks(node)

    def _table(self, order: Sequence[Node], leaves: Sequence[Node], values: Sequence[Value]) -> Value:
        axes = self._axes(order[-1].scope)
        places: dict[Node, Any] = {leaf: number for number, leaf in enumerate(leaves)}
        for node in order:
            if node not in places:
                tick()
                holds = self._holds(cast(nodes.Decision, node).atom, axes)
                places[node] = np.where(holds, *map(places.get, node.children))
        entries = np.empty(len(values), object)
        entries[:] = values
        numbers = Floats.of_numbers(entries) if self.accuracy and not any(map(names_of, values)) else entries
        indices = np.broadcast_to(places[order[-1]], [self.sizes[name] for name in axes])
        return self._value(axes, arranged(numbers, lambda array: array[indices]))

    def _holds(self, atom: Atom, axes: Sequence[str]) -> Array:
        if len(atom.form) > 1:
            return self._whole(linear(atom.form, -atom.bound), axes)[0] <= 0
        ((name, _),) = atom.form
        holds = np.arange(self.sizes[name]) <= int(atom.bound.floor()) - self.lows[name]
        return holds.reshape([-1 if axis == name else 1 for axis in axes])

    def _axes(self, names: Iterable[str]) -> tuple[str, ...]:
        """Return the integers among some names, if there is room for an array on them."""
        axes = tuple(sorted(self.lows.keys() & names))
        if (entries := math.prod([self.sizes[name] for name in axes])) > 10**4:
            reserve(32 * entries)
            spend(_SECONDS_PER_ENTRY * entries)
        return axes

    def _grid(self, axes: Sequence[str]) -> dict[str, Array]:
        """Return the index along each axis."""
        return dict(zip(axes, np.ix_(*[np.arange(self.sizes[name]) for name in axes])))

    def _whole(self, term: Polynomial, axes: Sequence[str]) -> tuple[Array, int]:
        """Return a polynomial in integers at each entry exactly, as numerators and a denominator."""
        unit = math.lcm(*[int(c.q) for c in term.coefficients.values()])
        reach = {name: max(abs(self.lows[name]), self.lows[name] + self.sizes[name]) for name in axes}
        terms = [(int(c * unit), m) for m, c in term.coefficients.items()]
        is_short = unit + sum([abs(c) * math.prod([reach[x] ** k for x, k in m]) for c, m in terms]) < 2**53
        grid = {
            x: index.astype(np.int64 if is_short else object) + self.lows[x] for x, index in self._grid(axes).items()
        }
        products: list[Any] = [math.prod([grid[x] ** k for x, k in m], start=c) for c, m in terms]
        return sum(products, np.zeros([1] * len(axes), int)), unit

    def _value(self, axes: tuple[str, ...], entries: Floats | Array) -> Value:
        if not axes:
            return cast(Value, objects(entries).item())
        if not isinstance(entries, Floats) and all(map(is_zero, entries.flat)):
            return fmpq(0)  # which must be known as such, since it has lost the densities of its reals
        potential = Potential(axes, self.lows, entries)
        if self.accuracy and not isinstance(entries, Floats) and potential.names == axes:
            potential.entries = Floats.of_numbers(entries)
        return potential

    def _entries(self, value: Value, axes: Sequence[str]) -> Floats | Array:
        if isinstance(value, Potential):
            return value.along(axes)
        array = boxed(value).reshape([1] * len(axes))
        return Floats.of_numbers(array) if self.accuracy and not names_of(value) else array

    def _each(self, operation: Callable[..., Value], values: Sequence[Value], more: Iterable[str] = ()) -> Value:
        """Apply an operation entry by entry. It also gets the values of `more` integers, as a mapping."""
        own = self._axes(more)
        axes = self._axes([*own, *[name for value in values for name in names_of(value)]])
        arrays = [objects(v.along(axes)) if isinstance(v, Potential) else boxed(v) for v in values]
        grid, known = self._grid(axes), dict[tuple[int, ...], Value]()

        def apply(*args: Any) -> Value:
            tick()
            entries, indices = args[: len(arrays)], args[len(arrays) :]
            if own:
                return operation({x: constant(self.lows[x] + i) for x, i in zip(own, indices)}, *entries)
            if (key := tuple(map(id, entries))) not in known:
                known[key] = operation(*entries)
            return known[key]

        return self._value(axes, np.frompyfunc(apply, len(arrays) + len(own), 1)(*arrays, *[grid[x] for x in own]))

    def _combined(self, left: Value, right: Value, in_floats: Callable[..., Floats], operation: Any) -> Value:
        if not isinstance(left, Potential) and not isinstance(right, Potential):
            return cast(Value, operation(left, right))
        axes = self._axes([*names_of(left), *names_of(right)])
        ours, theirs = self._entries(left, axes), self._entries(right, axes)
        if isinstance(ours, Floats) and isinstance(theirs, Floats):
            return Potential(axes, self.lows, in_floats(ours, theirs))
        return self._each(operation, [left, right])

    def multiply(self, left: Value, right: Value) -> Value:
        for one, other in ((left, right), (right, left)):
            if type(one) is fmpq and one in (0, 1):
                return other if one else one
        return self._combined(left, right, Floats.times, self.inner.multiply)

    def add(self, left: Value, right: Value) -> Value:
        if is_zero(left) or is_zero(right):
            return right if is_zero(left) else left
        return self._combined(left, right, Floats.plus, self.inner.add)

    def _mask(self, axes: tuple[str, ...], holds: Array) -> Value:
        holds = np.broadcast_to(holds.astype(bool), [self.sizes[name] for name in axes])
        return self._value(axes, Floats(holds * 1.0) if self.accuracy else np.array([fmpq(0), fmpq(1)])[holds * 1])

    def leaf(self, term: Polynomial) -> Value:
        if not (axes := self._axes(names := list(own_reals(term)))):
            return self.inner.leaf(term)
        if len(axes) == len(names) and self.accuracy:
            numerators, unit = self._whole(term, axes)
            if numerators.dtype != object:
                return Potential(axes, self.lows, Floats.of_doubles(numerators / unit))
        return self._each(lambda values: self.inner.leaf(_at(term, values)), [], axes)

    def call(self, term: Call) -> Value:
        if not (axes := self._axes(names := variables(term)[0])):
            return self.inner.call(term)
        if len(axes) < len(names) or not self.accuracy:
            return self._each(lambda values: self._leaf_or_call(substitute([term], values)[0]), [], axes)
        if isinstance(table := term.function, Table) and (entries := self._aligned(table, term.args, axes)) is not None:
            return Potential(axes, self.lows, Floats.of_doubles(entries))
        args = [np.asarray(n / unit, float) for n, unit in (self._whole(_at(arg, {}), axes) for arg in term.args)]
        shape = [self.sizes[name] for name in axes]
        with np.errstate(all="ignore"):
            logs = np.broadcast_to(term.function.logs(*args), shape)
        if np.isnan(logs).any() or logs.max() == np.inf:
            return self._each(lambda values: self._leaf_or_call(substitute([term], values)[0]), [], axes)
        return Potential(axes, self.lows, Floats.of_logs(logs, 4 * EPSILON * (10 + abs(args[0]).max() ** 0.5)))

    def _aligned(self, table: Table, args: Sequence[Term], axes: Sequence[str]) -> Array | None:
        """Return the entries of a table on the axes, if its arguments are just those."""
        names = [
            name for arg in args for name in own_reals(arg) if cast(Polynomial, arg).coefficients == {((name, 1),): 1}
        ]
        if not len(args) == len(names) == len(axes):
            return None
        entries = table.floats[tuple([slice(self.lows[x], self.lows[x] + self.sizes[x]) for x in names])]
        if entries.shape != tuple(map(self.sizes.get, names)):
            return None
        return entries.transpose(list(map(names.index, axes)))

    def _leaf_or_call(self, term: Term) -> Value:
        return self.inner.call(term) if type(term) is Call else self.inner.leaf(_at(term, {}))

    def select(self, atom: Atom, then: Value, otherwise: Value) -> Value:
        axes = self._axes([name for name, _ in atom.form])
        if len(axes) == len(atom.form):
            holds = self._holds(atom, axes)
            return self.add(
                self.multiply(self._mask(axes, holds), then), self.multiply(self._mask(axes, ~holds), otherwise)
            )
        if axes:
            return self._each(lambda values, *sides: self._select_at(atom, values, sides), [then, otherwise], axes)
        if isinstance(then, Potential) or isinstance(otherwise, Potential):
            return self._each(functools.partial(self.inner.select, atom), [then, otherwise])
        return self.inner.select(atom, then, otherwise)

    def _select_at(self, atom: Atom, values: dict[str, Term], sides: Sequence[Value]) -> Value:
        leaf, holds = signed(sign_test(_at(linear(atom.form, -atom.bound), values), "<="))
        below, above = sides if holds else sides[::-1]
        form, bound = cast(Atom, leaf).form, cast(Atom, leaf).bound
        least, greatest = form_range(form, self.box)
        if not least < bound < greatest:
            return above if bound <= least else below
        return self.inner.select(atom_of(form, "<=", bound), below, above)

    def integrate(self, factors: list[Value], name: str) -> Value:
        if name not in self.lows:
            if not any(isinstance(factor, Potential) for factor in factors):
                return self.inner.integrate(factors, name)
            return self._each(
                lambda *parts: fmpq(0) if any(map(is_zero, parts)) else self.inner.eliminate(parts, [name]), factors
            )
        product = self.product(sorted(factors, key=lambda factor: len(names_of(factor))))
        if not isinstance(product, Potential):
            return self.multiply(product, self.variables[name].mass)
        axis, rest = product.axes.index(name), tuple([other for other in product.axes if other != name])
        if isinstance(product.entries, Floats):
            return self._value(rest, product.entries.summed(axis))
        rows = np.moveaxis(product.entries, axis, -1)
        sums = np.empty(rows.shape[:-1], object)
        for place in np.ndindex(sums.shape):
            tick()
            sums[place] = self.inner.sum([entry for entry in rows[place] if not is_zero(entry)])
        return self._value(rest, sums)

    def lightened(self, value: Value) -> Value:
        if not isinstance(value, Potential):
            return self.inner.lightened(value)
        return value if value.names == value.axes else self._each(self.inner.lightened, [value])

    def univariate(self, value: Value, name: str) -> Any:
        if name not in self.lows:
            return self.inner.univariate(value, name)
        if isinstance(value, Potential):
            return value
        return self._combined(self._mask((name,), np.ones(1)), value, Floats.times, self.inner.multiply)

    def substituted(self, value: Value, name: str, image: Polynomial) -> Value:
        moving = self._axes(own_reals(image))
        if name not in self.lows and moving:
            return self._each(
                lambda values, entry: self.inner.substituted(entry, name, _at(image, values)), [value], moving
            )
        if name not in self.lows:
            move = functools.partial(self.inner.substituted, name=name, image=image)
            return self._each(move, [value]) if isinstance(value, Potential) else move(value)
        own = value.axes if isinstance(value, Potential) else ()
        numerators, unit = self._whole(image, moving)
        indices = numerators // unit - self.lows[name]
        is_inside = (numerators % unit == 0) & (indices >= 0) & (indices < self.sizes[name])
        if name in own:
            axes = self._axes([*moving, *[other for other in own if other != name]])
            along = [slice(None) if x in moving else None for x in axes]
            moved = np.where(is_inside, indices, 0).astype(np.intp)[(*along, ...)]
            places = tuple(map((self._grid(axes) | {name: moved}).get, own))
            value = self._value(axes, arranged(cast(Potential, value).entries, lambda array: array[(*places, ...)]))
        return value if is_inside.all() else self.multiply(value, self._mask(moving, is_inside))

    def draw(self, factors: Sequence[Value], name: str, given: Columns, count: int, generator: Random) -> Array:
        if name in self.lows:
            return self._draw_integer(factors, name, given, count, generator)
        if not (axes := self._axes([other for factor in factors for other in names_of(factor)])):
            return self.inner.draw(factors, name, given, count, generator)
        drawn = np.full(count, np.nan)
        for place, rows in groups([given[other].astype(np.int64) for other in axes]):
            indices = {other: value - self.lows[other] for other, value in zip(axes, place)}
            parts: list[Any] = [
                objects(f.entries)[tuple(map(indices.get, f.axes))] if isinstance(f, Potential) else f for f in factors
            ]
            if not any(map(is_zero, parts)):
                drawn[rows] = self.inner.draw(parts, name, {x: given[x][rows] for x in given}, len(rows), generator)
        return drawn

    def _draw_integer(
        self, factors: Sequence[Value], name: str, given: Columns, count: int, generator: Random
    ) -> Array:
        values, drawn = self.lows[name] + np.arange(self.sizes[name]), np.empty(count)
        for start in range(0, count, step := max(_DRAWN_AT_ONCE // len(values), 1)):
            tick()
            size = min(step, count - start)
            columns = {x: np.tile(given[x][start : start + size], len(values)) for x in given}
            columns[name] = values.repeat(size)
            logs = sum([logs_at(factor, columns) for factor in factors], np.zeros(size * len(values), complex))
            picks = choose_by_log(list(logs.reshape(len(values), size)), generator)
            drawn[start : start + size] = np.where(picks < 0, np.nan, values[picks])
        return drawn


def _at(term: Term, values: dict[str, Term]) -> Polynomial:
    return expanded(substitute([term], values)[0] if values else term)
