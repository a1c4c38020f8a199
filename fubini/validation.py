"""Checks that the parts of a file fit together, so that the engine may trust them. Each raises `ValueError`.

The checksum finds damage. These find a file that was written wrongly, but cannot tell if its numbers are right.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

from flint import fmpq

from fubini.budget import tick
from fubini.circuits.encoding import require
from fubini.circuits.nodes import ZERO, Choice, Convolution, Decision, Integral, Node, Parameter, Sum
from fubini.compiler.problem import Problem
from fubini.contents import Contents
from fubini.engine import Engine
from fubini.integration.algebra import Value, names_of
from fubini.integration.exact.cells import Cells
from fubini.integration.exact.lines import Line
from fubini.integration.floating.curves import Curve
from fubini.model.arithmetic import as_number, form_range
from fubini.model.terms import Atom, Box, Slot, Term, Truth, subterms, variables


def check_contents(contents: Contents, members: Sequence[Node], values: Mapping[Node, Value]) -> None:
    """Check a decoded circuit, whose nodes are `members`, and the values stored for some of them."""
    engine = contents.engine
    _check_model(contents)
    _check_problem(engine.problem, engine.parameters)
    _check_nodes(engine, members)
    for node, value in values.items():
        require(node.scope.issuperset(names_of(value)), "a value has reals that its node has not")
        require(
            engine.accuracies[engine.level] is not None or isinstance(value, fmpq | Line | Cells),
            "a value is not exact",
        )
        _check_bounds(value, engine.builder.box)
    for line in engine.parameters.values():
        _check_bounds(line, engine.builder.box)


def _check_terms(terms: Iterable[Term], reals: Collection[str], booleans: Collection[str]) -> None:
    used_reals, used_booleans = variables(*terms)
    require(set(used_reals) <= set(reals) and set(used_booleans) <= set(booleans), "a variable is not declared")


def _check_model(contents: Contents) -> None:
    model, problem = contents.model, contents.engine.problem
    names, terms = [*model.bounds, *model.booleans], [model.support, model.weight, *model.queries]
    require(len(set(names)) == len(names) and all(type(name) is str for name in names), "a name is not unique")
    require(set(model.over or ()) <= set(model.bounds), "a variable is not declared")
    require(all(term.is_formula for term in (model.support, *model.queries)), "a constraint is not a formula")
    require(not model.weight.is_formula and Slot not in map(type, subterms(*terms)), "the weight is not an expression")
    _check_terms(terms, model.bounds, model.booleans)
    for name, value in contents.observed.items():
        require(type(value) is Truth or as_number(value) is not None, "an observed value is not a constant")
        require(problem.definitions.get(name) is value, "an observed value is not the variable's definition")
    reals = [*problem.box, *[name for name, term in problem.definitions.items() if not term.is_formula]]
    booleans = [*problem.booleans, *[name for name, term in problem.definitions.items() if term.is_formula]]
    copies = set(reals) - set(model.bounds) if contents.fit else set()
    require(sorted(reals) == sorted([*model.bounds, *copies]), "the problem's reals are not the model's")
    require(sorted(booleans) == sorted(model.booleans), "the problem's Booleans are not the model's")
    for renaming in contents.fit.renamings.values() if contents.fit else ():
        require(set(renaming.values()) <= copies, "a copy is not declared")
    require(not contents.fit or contents.fit.correction > 0, "the correction is not positive")


def _check_problem(problem: Problem, parameters: Mapping[int, Line]) -> None:
    require(all(low < high for low, high in problem.box.values()), "a real has no range")
    _check_terms([*problem.factors, *problem.definitions.values()], problem.box, problem.booleans)
    for term in subterms(*problem.factors):
        if type(term) is Atom:
            require(term.relation == "<=" and _cuts(term, problem.box), "an atom is not normal")
        elif type(term) is Slot:
            require(parameters[term.number].name == term.name, "a parameter is on another real")
    for term in subterms(*problem.definitions.values()):
        require(type(term) is not Slot, "a definition has a parameter")


def _cuts(atom: Atom, box: Box) -> bool:
    least, greatest = form_range(atom.form, box)
    return bool(least < atom.bound < greatest)


def _check_nodes(engine: Engine, members: Sequence[Node]) -> None:
    """Check that the circuit is closed and smooth, and takes each variable once."""
    problem, box = engine.problem, engine.builder.box
    # A sum of hashes stands for the multiset of variables taken, which keeps the cost linear.
    taken: dict[Node, int] = {}
    booleans = set(problem.booleans)
    for node in members:
        tick()
        require(all(name in box for name in node.scope), "a node has an unknown real")
        below = [taken[child] for child in node.children if child is not ZERO]
        if isinstance(node, Sum | Decision):
            require(len(set(below)) < 2, "the circuit is not smooth")
            below = below[:1]
        if isinstance(node, Integral | Choice):
            require(node.name in (box if type(node) is Integral else booleans), "a node takes an unknown variable")
            below.append(hash(node.name))
        elif type(node) is Convolution:
            require(box[node.name] == form_range(node.form, box), "a sum has the wrong range")
            require(all(c.scope <= {x} for c, (x, _) in zip(node.children, node.form)), "summands are not apart")
            below += [-hash(node.name), *[hash(name) for name, _ in node.form]]
        elif type(node) is Decision:
            require(node.atom.relation != "==", "a decision is on an equality")
            require(len(node.atom.form) > 1 or _cuts(node.atom, box), "a threshold is outside its real's range")
        elif type(node) is Parameter:
            require(node.scope == {engine.parameters[node.number].name}, "a parameter is on another real")
        taken[node] = sum(below)
    every = sum(map(hash, [*problem.box, *booleans]))
    require(not engine.root.scope and (engine.root is ZERO or taken[engine.root] == every), "the circuit is not closed")


def _check_bounds(value: Value, box: Box) -> None:
    if isinstance(value, Line | Curve):
        require(value.bounds == box[value.name], "a function does not span its real's range")
