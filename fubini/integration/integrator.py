"""The upward pass: one memoised fold that gives each node its value."""

from collections.abc import Container, Mapping, Sequence

from flint import fmpq, fmpq_poly

from fubini.budget import tick
from fubini.circuits.nodes import (
    HIGH_DEGREE,
    ONE,
    ZERO,
    Convolution,
    Decision,
    Integral,
    Node,
    Parameter,
    Polynomial,
    Product,
    factors_of,
)
from fubini.integration.algebra import Algebra, Value
from fubini.integration.convolution import Summand, as_density, convolve, integrate_sum
from fubini.integration.exact.explicit import explicit_cells
from fubini.integration.exact.lines import Line
from fubini.integration.powers import bases, high_product
from fubini.integration.regions import Region, is_region
from fubini.model.terms import Atom
from fubini.walk import postorder
from fubini.workers import Spread, serial


def operands(node: Node) -> tuple[Node, ...]:
    """Return the nodes from whose values a node's own is made."""
    return factors_of(node.children[0]) if type(node) is Integral else node.children


def weighted_sum(node: Node) -> tuple[Convolution, list[Node]] | None:
    """If a node integrates a convolution against explicit weights on the sum alone, return it and them."""
    if type(node) is Integral and not node.scope:
        body = node.children[0]
        first, *weights = body.children if type(body) is Product else (body,)
        if type(first) is Convolution and all(weight.explicit for weight in weights):
            return first, weights
    return None


class Integrator:
    """The values of nodes at one accuracy. `parameters` gives those of the `Parameter` leaves."""

    def __init__(self, algebra: Algebra, parameters: Mapping[int, Line] | None = None, spread: Spread = serial) -> None:
        self.algebra, self.parameters, self.spread = algebra, parameters or {}, spread
        self.values: dict[Node, Value] = {ZERO: fmpq(0), ONE: fmpq(1)}

    def value(self, root: Node) -> Value:
        """Return the value of a node, computing only what is not known yet."""
        values = self.values
        if root not in values:
            for node in postorder((root,), self.needs, values):
                tick()
                values[node] = self._compute(node)
        return values[root]

    def keep(self, wanted: Container[Node]) -> None:
        """Drop the values of all other nodes."""
        self.values = {node: value for node, value in self.values.items() if node in wanted}

    def with_parameters(self, parameters: Mapping[int, Line], fixed: Container[Node]) -> "Integrator":
        """Return the pass for other parameters, which keeps the values of the nodes that depend on none."""
        integrator = Integrator(self.algebra, parameters, self.spread)
        integrator.values.update({node: value for node, value in self.values.items() if node in fixed})
        return integrator

    def indicator(self, atom: Atom, holds: bool) -> Value:
        """Return the function that is one where a literal holds."""
        return self._compute(Decision(atom, (ONE, ZERO) if holds else (ZERO, ONE)))

    def summands(self, node: Convolution) -> list[Summand]:
        """Return the terms of a sum, with their densities."""
        pairs = zip(node.form, node.children)
        return [(a, as_density(self.algebra, self.value(child), name)) for (name, a), child in pairs]

    def is_region(self, node: Node) -> bool:
        """Tell whether a node is integrated in one step, over all its reals at once."""
        return self.algebra.accuracy is not None and self.algebra.accuracy.is_first and is_region(node)

    def _is_high_product(self, node: Node) -> bool:
        """Tell whether an explicit node is a product on one real that is best rounded as it is formed."""
        is_high = node.degree > HIGH_DEGREE and type(node) is Product and len(node.scope) == 1
        return is_high and self.algebra.accuracy is not None and node.scope.isdisjoint(self.algebra.wide)

    def needs(self, node: Node) -> Sequence[Node]:
        """Return the nodes whose values must be known before that of a node."""
        if node.explicit:
            if self._is_high_product(node):
                return list(bases(node))
            return node.children if len(node.scope) < 2 else ()
        if type(node) is not Integral:
            return node.children
        if node.scope:
            return factors_of(node.children[0])
        if found := weighted_sum(node):
            return [*found[0].children, *found[1]]
        return () if self.is_region(node) else node.children

    def _compute(self, node: Node) -> Value:
        algebra = self.algebra
        if node.explicit and len(node.scope) > 1:
            return explicit_cells(node, algebra.box)
        if node.explicit and self._is_high_product(node):
            return self._high_product(node)
        if type(node) is Integral:
            return self._integral(node)
        if type(node) is Polynomial:
            return self._polynomial(node)
        if type(node) is Parameter:
            return self.parameters[node.number]
        if type(node) is Convolution:
            return convolve(algebra, self.summands(node), node.name)
        values = [self.values[child] for child in node.children]
        if type(node) is Decision:
            return self._decision(node, values)
        value = algebra.product(values) if type(node) is Product else algebra.sum(values)
        return value if node.explicit or not node.scope else algebra.lightened(value)

    def _high_product(self, node: Node) -> Value:
        return high_product(self.algebra, min(node.scope), [(self.values[base], k) for base, k in bases(node).items()])

    def _polynomial(self, node: Polynomial) -> Value:
        coefficients = node.term.coefficients
        if not node.scope:
            return coefficients.get((), fmpq(0))
        (name,) = node.scope
        dense = [fmpq(0)] * (node.term.degree + 1)
        for monomial, coefficient in coefficients.items():
            dense[monomial[0][1] if monomial else 0] = coefficient
        return Line(name, list(self.algebra.box[name]), [fmpq_poly(dense)])

    def _decision(self, node: Decision, values: list[Value]) -> Value:
        algebra, name = self.algebra, node.atom.form[0][0]
        if len(node.scope) == 1 and all(isinstance(value, fmpq | Line) for value in values):
            below, above = [as_density(algebra, value, name) for value in values]
            return below.spliced(node.atom.bound, above)  # type: ignore[union-attr, arg-type]
        sides = [algebra.multiply(self.indicator(node.atom, not i), value) for i, value in enumerate(values)]
        return algebra.sum(sides)

    def _integral(self, node: Integral) -> Value:
        algebra = self.algebra
        if not node.scope:
            if found := weighted_sum(node):
                weight = as_density(algebra, algebra.product([self.values[w] for w in found[1]]), node.name)
                if (total := integrate_sum(algebra, self.summands(found[0]), weight)) is not None:
                    return total
            elif self.is_region(node):
                return Region(node, algebra.box).integrate(spread=self.spread)[0]
        return algebra.lightened(algebra.contract([self.value(factor) for factor in operands(node)], (node.name,)))
