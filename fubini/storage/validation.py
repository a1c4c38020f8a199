"""Checks that the parts of a file fit together, so that the engine may trust them. Each raises `ValueError`.

The checksum finds damage. These find a file that was written wrongly, but cannot tell if its numbers are right.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

from fubini.circuits.encoding import require
from fubini.circuits.nodes import ZERO, Choice, Convolution, Decision, Integral, Known, Node, Parameter, Sum
from fubini.compiler.prepare.problem import Problem
from fubini.inference.solution import Task
from fubini.integration.functions import Univariate, Value, is_exact, names_of
from fubini.integration.precision import Accuracy
from fubini.model import terms
from fubini.model.arithmetic import as_number
from fubini.model.ranges import form_range
from fubini.model.terms import Atom, Box, Term, Truth, subterms, variables
from fubini.recoin.fit import Fit
from fubini.runtime.budget import tick


def check_values(values: Mapping[Node, Value], accuracy: Accuracy | None) -> None:
    """Check the values that are stored for some nodes."""
    for node, value in values.items():
        require(isinstance(node, Integral | Convolution), "a value is not an integral's")
        require(node.scope.issuperset(names_of(value)), "a value has reals that its node has not")
        require(accuracy or is_exact(value), "a value is not exact")


def _check_terms(parts: Iterable[Term], reals: Collection[str], booleans: Collection[str]) -> None:
    used_reals, used_booleans = variables(*parts)
    require(set(used_reals) <= set(reals) and set(used_booleans) <= set(booleans), "a variable is not declared")


def check_task(task: Task) -> None:
    """Check that what is observed fits a model."""
    model = task.model
    parts = [model.support, model.weight, *model.queries]
    require(terms.Parameter not in map(type, subterms(*parts)), "the weight is not an expression")
    _check_terms([term for term, _ in task.slices], [*model.bounds, *model.definitions], model.booleans)
    for value in [*task.observed.values(), *[value for _, value in task.slices]]:
        require(type(value) is Truth or as_number(value) is not None, "an observed value is not a constant")


def check_model(task: Task, problem: Problem, fit: Fit | None) -> None:
    """Check that a model has the variables of its problem."""
    model = task.model
    for name, value in task.observed.items():
        require(problem.definitions.get(name) is value, "an observed value is not the variable's definition")
    reals = [*problem.box, *[name for name, term in problem.definitions.items() if not term.is_formula]]
    booleans = [*problem.booleans, *[name for name, term in problem.definitions.items() if term.is_formula]]
    copies = set(reals) - set(model.bounds) if fit else set()
    require(sorted(reals) == sorted([*model.bounds, *copies]), "the problem's reals are not the model's")
    require(sorted(booleans) == sorted(model.booleans), "the problem's Booleans are not the model's")
    for renaming in fit.renamings.values() if fit else ():
        require(set(renaming.values()) <= copies, "a copy is not declared")
    require(not fit or fit.correction > 0, "the correction is not positive")


def _check_problem(problem: Problem, parameters: Mapping[int, Univariate]) -> None:
    require(all(low < high for low, high in problem.box.values()), "a real has no range")
    _check_terms([*problem.factors, *problem.definitions.values()], problem.box, problem.booleans)
    for term in subterms(*problem.factors):
        if type(term) is Atom:
            require(term.relation == "<=" and _cuts(term, problem.box), "an atom is not normal")
        elif type(term) is terms.Parameter:
            require(parameters[term.number].name == term.name, "a parameter is on another real")
    for term in subterms(*problem.definitions.values()):
        require(type(term) is not terms.Parameter, "a definition has a parameter")


def _cuts(atom: Atom, box: Box) -> bool:
    least, greatest = form_range(atom.form, box)
    return bool(least < atom.bound < greatest)


def check_circuit(problem: Problem, box: Box, members: Sequence[Node], parameters: Mapping[int, Univariate]) -> None:
    """Check that the circuit is closed and smooth, and takes each variable once."""
    _check_problem(problem, parameters)
    require(Known not in map(type, members), "a node is missing")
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
            require(node.scope == {parameters[node.number].name}, "a parameter is on another real")
        taken[node] = sum(below)
    every = sum(map(hash, [*problem.box, *booleans]))
    require(not members[-1].scope and (members[-1] is ZERO or taken[members[-1]] == every), "the circuit is not closed")
