"""Trees of if-then-else, such as laws and choices among numbers."""

from collections.abc import Callable

from fubini.model.logic import ite
from fubini.model.terms import Ite, Term
from fubini.runtime.walk import postorder


def map_leaves(tree: Term, change: Callable[[Term], Term]) -> Term:
    """Return a tree with each of its alternatives changed."""
    image: dict[Term, Term] = {}
    for term in postorder([tree], lambda term: term.args[1:] if type(term) is Ite else ()):
        image[term] = ite(term.args[0], *[image[arg] for arg in term.args[1:]]) if type(term) is Ite else change(term)
    return image[tree]
