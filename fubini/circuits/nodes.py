"""The nodes of a circuit. Each stands for a function of the reals in its `scope`, on the box of those reals.

Circuits are *smooth* and *decomposable*: the branches of a sum or a decision integrate the same reals and choose the
same Booleans (unless one is `ZERO`), and the factors of a product integrate and choose different ones.
"""

import functools
from collections.abc import Callable, Collection, Iterator
from operator import attrgetter

from fubini.model import arithmetic, terms
from fubini.runtime.walk import postorder

HIGH_DEGREE = 256  # from which a product on one real is quicker to round than to multiply out

_NO_REALS: frozenset[str] = frozenset()


class Node:
    """A function of `scope`.

    `integrated` counts the reals integrated at or below the node, and `width` is the largest scope of an integral
    among them. An *explicit* node is made of polynomials and decisions alone. A *plain* one has no decisions either.
    `degree` bounds that of the polynomials which the leaves multiply out to.
    """

    __slots__ = ("children", "degree", "explicit", "integrated", "plain", "scope", "width")
    children: tuple["Node", ...]
    scope: frozenset[str]
    explicit: bool
    plain: bool
    degree: int
    integrated: int
    width: int

    def __init__(self, children: tuple["Node", ...], scope: frozenset[str] = _NO_REALS) -> None:
        self.children = children
        explicit = plain = True
        width = integrated = degree = 0
        for child in children:
            if not child.scope <= scope:
                scope = child.scope if scope <= child.scope else scope | child.scope
            if child.degree:
                degree = degree + child.degree if type(self) is Product else max(degree, child.degree)
            if not child.plain:
                plain = False
                if not child.explicit:
                    explicit = False
                    width = max(width, child.width)
                    integrated = integrated + child.integrated if type(self) is Product else child.integrated
        self.scope, self.explicit, self.plain, self.width, self.integrated = scope, explicit, plain, width, integrated
        self.degree = degree

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.children)} over ({', '.join(sorted(self.scope))})>"


class Polynomial(Node):
    """A polynomial."""

    __slots__ = ("term",)

    def __init__(self, term: terms.Polynomial) -> None:
        super().__init__((), frozenset(terms.own_reals(term)))
        self.term, self.degree = term, term.degree


class Call(Node):
    """A density, a table or a point mass, at some polynomials."""

    __slots__ = ("term",)

    def __init__(self, term: terms.Call) -> None:
        super().__init__((), frozenset(terms.variables(term)[0]))
        self.term = term


class Parameter(Node):
    """A weight on one real, which is given when the circuit is integrated."""

    __slots__ = ("number",)

    def __init__(self, name: str, number: int) -> None:
        super().__init__((), frozenset([name]))
        self.number, self.explicit, self.plain = number, False, False


class Known(Node):
    """Stands for a node whose value is known, in a part of a circuit that is sent to another process."""

    __slots__ = ()

    def __init__(self, scope: frozenset[str]) -> None:
        super().__init__((), scope)
        self.explicit = self.plain = False


class Decision(Node):
    """The first child where a linear literal holds, and the second elsewhere."""

    __slots__ = ("atom",)

    def __init__(self, atom: terms.Atom, children: tuple[Node, ...]) -> None:
        super().__init__(children, frozenset([name for name, _ in atom.form]))
        self.atom, self.plain = atom, False


class Product(Node):
    """The product of its children."""

    __slots__ = ()


class Sum(Node):
    """The sum of its children."""

    __slots__ = ()


class Choice(Sum):
    """The decision on a Boolean, which is summed over: its first child is for true, and its second for false."""

    __slots__ = ("name",)

    def __init__(self, name: str, children: tuple[Node, ...]) -> None:
        super().__init__(children)
        self.name = name


class Integral(Node):
    """The integral of its one child over the bounds of the real `name`."""

    __slots__ = ("name",)

    def __init__(self, name: str, children: tuple[Node, ...]) -> None:
        super().__init__(children)
        self.name, self.scope, self.explicit, self.plain = name, self.scope - {name}, False, False
        self.width, self.integrated = max(self.width, len(self.scope)), self.integrated + 1


class Convolution(Node):
    """The density of the sum `name = form`, where each real of the form has the matching child as its density."""

    __slots__ = ("form", "name")

    def __init__(self, name: str, form: terms.Form, children: tuple[Node, ...]) -> None:
        super().__init__(children)
        self.name, self.form, self.scope, self.explicit, self.plain = name, form, frozenset([name]), False, False
        self.width = max(self.width, 1)
        self.integrated = sum([child.integrated for child in children]) + len(children) - 1


ZERO: Node = Polynomial(arithmetic.ZERO)  # type: ignore[arg-type]
ONE: Node = Polynomial(arithmetic.ONE)  # type: ignore[arg-type]

children_of: Callable[[Node], tuple[Node, ...]] = attrgetter("children")


def nodes(*roots: Node) -> Iterator[Node]:
    """Yield each node of a circuit once, after its children."""
    return postorder(roots, children_of)


def holds_below(root: Node, test: Callable[[Node], bool], known: dict[Node, bool]) -> bool:
    """Tell whether a node and all below it pass a test. `known` holds earlier answers, and gains more."""
    for node in postorder((root,), lambda node: node.children if test(node) else (), known):
        known[node] = test(node) and all(map(known.__getitem__, node.children))
    return known[root]


def real_width(root: Node, integers: Collection[str]) -> int:
    """Return the width of a circuit without its integers."""
    if not integers:
        return root.width
    return max([len(node.scope.difference(integers)) for node in nodes(root) if type(node) is Integral], default=0)


@functools.lru_cache(maxsize=2**10)
def indicator(atom: terms.Atom, holds: bool) -> Node:
    """Return the node that is one where a literal holds, apart from any circuit."""
    return Decision(atom, (ONE, ZERO) if holds else (ZERO, ONE))


def wide_reals(root: Node) -> set[str]:
    """Return the reals that meet two others in an integral, or are summed."""
    found: set[str] = set()
    for node in postorder((root,), lambda node: node.children if node.width else ()):
        if type(node) is Integral and len(node.scope) > 1:
            found |= {node.name, *node.scope}
        elif type(node) is Convolution:
            found |= {node.name, *[name for name, _ in node.form]}
    return found


def factors_of(node: Node) -> tuple[Node, ...]:
    """Return the factors that an integral takes one by one, so that their product need never be formed."""
    is_fused = node.explicit and node.degree <= HIGH_DEGREE
    return node.children if type(node) is Product and len(node.scope) > 1 and not is_fused else (node,)
