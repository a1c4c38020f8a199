"""The support of a problem as a sentential decision diagram, through the optional PySDD.

PySDD answers a bad file or an empty vtree by ending the process, so it only sees files in a folder made here.
"""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import and_, or_
from pathlib import Path
from typing import Any

from fubini.compiler.prepare.equations import unfold
from fubini.compiler.prepare.problem import Problem
from fubini.compiler.sdd.consistency import Sdd, consistent_part
from fubini.compiler.sdd.vtrees import Shape, shape_of
from fubini.errors import FubiniError
from fubini.model.logic import boolean
from fubini.model.printing import show
from fubini.model.rewriting import rebuild
from fubini.model.terms import TRUE, And, Atom, Comparison, Not, Or, Term, Truth, Xor, subterms
from fubini.runtime.budget import begin, tick
from fubini.runtime.files import FilePath, as_path, write_atomically
from fubini.runtime.walk import in_groups, postorder


@dataclass(frozen=True, repr=False)
class SupportSdd:
    """An SDD whose models are the assignments to Booleans and atoms that satisfy a support on a cell with an interior.

    Attributes:
        node: The root, a `pysdd.sdd.SddNode`.
        manager: Its `SddManager`.
        vtree: Its `Vtree`.
        literals: What each variable of the SDD stands for, by its number. A vtree cannot be empty, so a support with
            no atom and no Boolean gets the one variable `True`.
    """

    node: Sdd
    manager: Any
    vtree: Any
    literals: dict[int, str]

    def save(self, path: FilePath) -> tuple[Path, Path]:
        """Write `path.sdd` and `path.vtree`, and return their paths. A `path` with either ending stands for both."""
        stem = as_path(path)
        if stem.suffix in (".sdd", ".vtree"):
            stem = stem.with_suffix("")
        targets = Path(f"{stem}.sdd"), Path(f"{stem}.vtree")
        with tempfile.TemporaryDirectory() as folder:
            draft = Path(folder, "draft")
            for target, part in zip(targets, (self.node, self.manager.vtree())):
                part.save(os.fsencode(draft))
                write_atomically(target, draft.read_bytes())
        return targets

    def __repr__(self) -> str:
        return f"<SupportSdd variables={len(self.literals)}, nodes={self.node.count()}, size={self.node.size()}>"


def to_sdd(problem: Problem) -> SupportSdd:
    """Return the theory-consistent SDD of a problem's formulas, inside its box.

    The formulas include the guard `c` of any factor `w if c else 0` of the weight, which restricts the model just as
    the support does. The rest of the weight plays no part, even where it is zero. Bounds are in the box, not the SDD.

    Raises `FubiniError` if PySDD is not installed.
    """
    begin("building the SDD")
    formulas = _without_comparisons([factor for factor in problem.factors if factor.is_formula], problem)
    atoms = [term for term in subterms(*formulas) if type(term) is Atom]
    shape, order = shape_of([*atoms, *map(boolean, problem.booleans)] or [TRUE], formulas)
    manager, literals = manager_of(shape)
    support = conjunction([TRUE, *formulas], literals, manager)
    node = consistent_part(support, {atom: literals[atom] for atom in atoms}, problem.box, order)
    return SupportSdd(node, manager, manager.vtree_copy(), dict(enumerate(map(show, literals), 1)))


def import_pysdd() -> tuple[Any, Any]:
    """Return PySDD's classes `SddManager` and `Vtree`, or raise `FubiniError` if it is not installed."""
    try:
        from pysdd.sdd import SddManager, Vtree
    except ImportError:
        raise FubiniError("an SDD needs PySDD, which is in the extra `sdd`: pip install '.[sdd]'") from None
    return SddManager, Vtree


def manager_of(shape: Shape) -> tuple[Any, dict[Term, Sdd]]:
    """Return an `SddManager` with this vtree, and the positive literal of each leaf, from left to right."""
    manager_class, vtree_class = import_pysdd()
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "draft")).write_text(shape.text())
        manager = manager_class.from_vtree(vtree_class.from_file(os.fsencode(path)))
    return manager, {leaf: manager.literal(number) for number, leaf in enumerate(shape.leaves(), 1)}


def _without_comparisons(formulas: Sequence[Term], problem: Problem) -> list[Term]:
    """Return equivalent formulas whose only constraints are atoms."""
    unfolded: dict[Term, Term] = {}

    def parts(term: Term) -> Sequence[Term]:
        if type(term) is Comparison and term not in unfolded:
            unfolded[term] = problem.restate(unfold(term))
        return (unfolded[term],) if term in unfolded else term.args

    image: dict[Term, Term] = {}
    for term in postorder(formulas, parts):
        tick()
        args = [image[part] for part in parts(term)]
        image[term] = args[0] if term in unfolded else rebuild(term, args) if args else term
    return [image[formula] for formula in formulas]


def conjunction(formulas: Sequence[Term], literals: Mapping[Term, Sdd], manager: Any) -> Sdd:
    """Return the SDD of a conjunction, in which atoms are independent variables."""
    nodes = dict(literals)
    for term in postorder(formulas, lambda term: term.args, literals):
        tick()
        args = [nodes[arg] for arg in term.args]
        if type(term) is Truth:
            nodes[term] = manager.true() if term.value else manager.false()
        elif type(term) is Not:
            nodes[term] = ~args[0]
        elif isinstance(term, And | Or):
            nodes[term] = _fold(and_ if type(term) is And else or_, args)
        else:
            nodes[term] = (args[0] & (~args[1] if type(term) is Xor else args[1])) | (~args[0] & args[-1])
    return _fold(and_, [nodes[formula] for formula in formulas])


def _fold(operator: Any, nodes: list[Sdd]) -> Sdd:
    """Combine nodes in pairs, neighbours in the vtree first, which keeps the partial results small."""
    nodes = sorted(nodes, key=lambda node: -1 if node.is_true() or node.is_false() else node.vtree().position())

    def join(pair: list[Sdd]) -> Sdd:
        tick()
        return operator(*pair)

    return in_groups(nodes, join)
