"""Trees of if-then-else, such as laws and choices among numbers."""

from collections.abc import Callable
from typing import Any

from fubini.model.logic import ite
from fubini.model.terms import Ite, Term
from fubini.runtime.walk import postorder


def choices_of(tree: Term) -> tuple[Term, ...]:
    """Return the two trees that one chooses between, or none if it is a leaf."""
    return tree.args[1:] if type(tree) is Ite else ()


def map_leaves(tree: Term, change: Callable[[Any], Term]) -> Term:
    """Return a tree with each of its alternatives changed."""
    image: dict[Term, Term] = {}
    for term in postorder([tree], choices_of):
        image[term] = ite(term.args[0], *[image[arg] for arg in term.args[1:]]) if type(term) is Ite else change(term)
    return image[tree]
