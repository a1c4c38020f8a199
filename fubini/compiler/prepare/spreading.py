"""Comparisons that are better made with each alternative of an expression, which ties it to none of the others."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import cast

from fubini.compiler.prepare.extremes import Lattice, extreme, extreme_of, name_of, summands_of
from fubini.compiler.prepare.measure import difference
from fubini.model.arithmetic import add, constant, scale
from fubini.model.comparisons import compare
from fubini.model.logic import boolean, iff, ite
from fubini.model.rewriting import rebuild
from fubini.model.terms import Atom, Comparison, Ite, Term, own_reals, variables
from fubini.runtime.budget import tick
from fubini.runtime.walk import postorder

_MANY = 4  # variables among the branches of an if-then-else


def distributed(roots: Sequence[Term], definitions: Mapping[str, Term], flags: dict[str, Term]) -> list[Term]:
    """Compare each operand of a maximum or a minimum on its own, and each branch of a long if-then-else.

    `flags` gains any new Booleans, each with the constraint that defines it.
    """
    images, kind_of = dict[Term, Term](), functools.cache(extreme_of)
    for term in postorder(roots, lambda term: term.args[1:] if kind_of(term) else term.args):
        tick()
        operands = term.args[1:] if (kind := kind_of(term)) else term.args
        args = tuple([images[arg] for arg in operands])
        image = term if args == operands else extreme(kind, *args) if kind else rebuild(term, args)
        is_open = type(image) is Comparison or (
            type(image) is Atom and not definitions.keys().isdisjoint(own_reals(image))
        )
        images[term] = _spread(cast(Atom | Comparison, image), definitions, flags) if is_open else image
    return [images[root] for root in roots]


def _spread(constraint: Atom | Comparison, definitions: Mapping[str, Term], flags: dict[str, Term]) -> Term:
    parts, number = summands_of(difference(constraint))
    whole = next((part for part in parts if type(definitions.get(name_of(part) or "", part)) is Ite), None)
    if whole is None or len(parts) > 2:
        return constraint
    slope = parts.pop(whole)
    level = scale(add([constant(number), *[scale(part, c) for part, c in parts.items()]]), -1 / slope)
    relation = constraint.relation if slope > 0 else constraint.relation.replace("<", ">")
    if len((lattice := Lattice(whole, definitions)).leaves) < 2:
        return _by_branch(whole, definitions, lambda leaf: compare(leaf, relation, level), flags) or constraint
    if relation == "==":
        return lattice.at(level)
    return lattice.compared(relation, lambda leaf: compare(leaf, relation, level))


def _by_branch(
    whole: Term, definitions: Mapping[str, Term], of_leaf: Callable[[Term], Term], flags: dict[str, Term]
) -> Term | None:
    """Return a formula on each branch, as for the state in which a loop stops, unless they build on one another."""

    def choice(term: Term) -> Ite | None:
        term = definitions.get(name_of(term) or "", term)
        return term if type(term) is Ite and not extreme_of(term) else None

    order = list(postorder([whole], lambda term: found.args[1:] if (found := choice(term)) else ()))
    leaves = [term for term in order if not choice(term)]
    names = variables(*leaves)[0]
    used = variables(*leaves, *[definitions[name] for name in names if name in definitions])[0]
    if 0 < len(names) < _MANY or not {name_of(term) for term in order if choice(term)}.isdisjoint(used):
        return None
    formulas = {leaf: of_leaf(leaf) for leaf in leaves}
    for term in order:
        if found := choice(term):
            formula = ite(found.args[0], formulas[found.args[1]], formulas[found.args[2]])
            is_link = sum([choice(branch) is None for branch in found.args[1:]]) == 1  # of a chain, not of a tree
            formulas[term] = flagged(formula, flags) if is_link and type(formula) is Ite and names else formula
    return formulas[whole]


def flagged(formula: Term, flags: dict[str, Term]) -> Term:
    """Return a new Boolean for a formula, so that one which grows at each step of a loop ties only that step."""
    name = f"\0flag {len(flags) + 1}"
    flags[name] = iff(boolean(name), formula)
    return boolean(name)
