"""Construction of circuits, such that equal nodes are one object."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, cast

from fubini.circuits import nodes
from fubini.circuits.nodes import HIGH_DEGREE, ONE, ZERO, Node
from fubini.model import arithmetic, terms
from fubini.model.ranges import form_range
from fubini.model.variables import Real, Variables
from fubini.runtime.walk import in_groups

# Of products of numbers, which are cheaper than their nodes, and of functions of one real, which are dearer.
_FAN_IN = (8, 2)


class Builder:
    """The table of the nodes made so far, and their variables.

    A query compiled with the same builder gets the very nodes of the model wherever it changes nothing, and so
    their integrated values too.
    """

    def __init__(self, variables: Variables) -> None:
        self.variables = dict(variables)
        self.box = cast(terms.Box, self.variables)  # a real is the pair of its ends
        self.sums: dict[terms.Form, str] = {}
        self.table: dict[Hashable, Node] = {
            (nodes.Polynomial, arithmetic.ZERO): ZERO,
            (nodes.Polynomial, arithmetic.ONE): ONE,
        }

    def copy(self) -> "Builder":
        """Return a builder that has these nodes, and whose further ones are its own."""
        builder = Builder(self.variables)
        builder.sums, builder.table = dict(self.sums), dict(self.table)
        return builder

    def extended(self, variables: Variables) -> "Builder":
        """Return a builder for other variables. It has these nodes, unless a name has another domain there."""
        shared = variables.keys() & self.variables.keys()
        if any(variables[name] != self.variables[name] or name in self.sums.values() for name in shared):
            return Builder(variables)
        builder = self.copy()
        builder.variables |= variables
        return builder

    def restore(self, earlier: "Builder") -> None:
        """Drop the nodes made since a copy was taken."""
        for name in self.box.keys() - earlier.box.keys():
            del self.box[name]
        self.sums, self.table = dict(earlier.sums), dict(earlier.table)

    def make(self, kind: Callable[..., Node], *fields: Any) -> Node:
        """Return the one node `kind(*fields)`, without simplifying."""
        key = (kind, *fields)
        node = self.table.get(key)
        if node is None:
            node = self.table[key] = kind(*fields)
        return node

    def polynomial(self, term: terms.Polynomial) -> Node:
        """Return a polynomial leaf."""
        return self.make(nodes.Polynomial, terms.shared(term))

    def call(self, term: terms.Call) -> Node:
        """Return the leaf for a call without conditions."""
        return self.make(nodes.Call, term)

    def parameter(self, term: terms.Parameter) -> Node:
        """Return the leaf for a weight that is given later."""
        return self.make(nodes.Parameter, term.name, term.number)

    def decision(self, atom: terms.Atom, then: Node, otherwise: Node) -> Node:
        """Return `then` where the atom holds and `otherwise` elsewhere."""
        return then if then is otherwise else self.make(nodes.Decision, atom, (then, otherwise))

    def choice(self, name: str, then: Node, otherwise: Node) -> Node:
        """Return the sum over a Boolean."""
        return ZERO if then is ZERO and otherwise is ZERO else self.make(nodes.Choice, name, (then, otherwise))

    def sum(self, summands: Iterable[Node]) -> Node:
        """Return the sum of any number of nodes."""
        children = tuple([node for node in summands if node is not ZERO]) or (ZERO,)
        return children[0] if len(children) == 1 else self.make(nodes.Sum, children)

    def product(self, factors: Iterable[Node]) -> Node:
        """Return the product of any number of nodes, grouped by scope.

        A large group is a balanced tree, so a change to one factor, or the product of all the others, costs a
        logarithm. Explicit factors of several reals form one group, whose cells are enumerated together.
        """
        children = [node for node in factors if node is not ONE]
        if len(children) < 2 or ZERO in children:
            return ZERO if ZERO in children else children[0] if children else ONE
        groups: dict[Hashable, list[Node]] = {}
        for node in _flatten(children):
            groups.setdefault(node.scope if len(node.scope) < 2 else node.explicit or node, []).append(node)
        return self._product([self._balanced(group) for group in groups.values()])

    def power(self, base: Node, exponent: int) -> Node:
        """Return a positive power of an explicit node, by repeated squaring."""
        result = base
        for digit in f"{exponent:b}"[1:]:
            result = self._product([result, result, base] if digit == "1" else [result, result])
        return result

    def _product(self, children: Sequence[Node]) -> Node:
        return children[0] if len(children) == 1 else self.make(nodes.Product, tuple(children))

    def _balanced(self, group: list[Node]) -> Node:
        if len(group[0].scope) > 1:
            return self._product(group)
        if sum([node.degree for node in group if node.explicit]) > HIGH_DEGREE:  # these are rounded together
            group = [self._product([n for n in group if n.explicit]), *[n for n in group if not n.explicit]]
        return in_groups(group, self._product, _FAN_IN[len(group[0].scope)])

    def integral(self, name: str, factors: Iterable[Node]) -> Node:
        """Return the integral of a product over one real. Factors that do not mention it stay outside."""
        inside, outside = list[Node](), list[Node]()
        for node in _flatten(factors):
            (inside if name in node.scope else outside).append(node)
        return self.product([self.make(nodes.Integral, name, (self.product(inside),)), *outside])

    def sum_variable(self, form: terms.Form) -> str:
        """Return the name of a real that stands for a linear form, and give it bounds."""
        if form not in self.sums:
            name = f"sum {len(self.sums) + 1}"
            while name in self.box:
                name += "'"
            self.sums[form] = name
            self.box[name] = Real(*form_range(form, self.box))
        return self.sums[form]

    def convolution(self, form: terms.Form, densities: Sequence[Node]) -> Node:
        """Return the density of a linear form in independent reals."""
        return (
            ZERO if ZERO in densities else self.make(nodes.Convolution, self.sum_variable(form), form, tuple(densities))
        )


def _flatten(factors: Iterable[Node]) -> list[Node]:
    """Open the products of mixed scopes, which stand for nothing but their groups."""
    flat: list[Node] = []
    for node in factors:
        if type(node) is nodes.Product and node.scope and not node.explicit and _is_mixed(node):
            flat += node.children
        else:
            flat.append(node)
    return flat


def _is_mixed(node: Node) -> bool:
    return len(node.scope) > 1 or not all(child.scope for child in node.children)
