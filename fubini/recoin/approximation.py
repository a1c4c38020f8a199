"""From a problem that is too wide to the fitted circuit of a narrower one."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence

from fubini.compiler.compilation import Compilation
from fubini.compiler.prepare.problem import Problem, prepare
from fubini.errors import MassError
from fubini.inference.engine import Engine
from fubini.integration.precision import TOLERANCE
from fubini.model.arithmetic import ONE
from fubini.model.specification import Specification
from fubini.model.terms import FALSE, TRUE, variables
from fubini.recoin.cuts import Edge, choose_cuts, edges_of, merge_nested
from fubini.recoin.fit import Fit
from fubini.recoin.fitting import Loop
from fubini.recoin.passes import parametric
from fubini.recoin.report import Report
from fubini.recoin.rewrites import Cut, augment, relax, with_factors
from fubini.runtime.budget import note
from fubini.runtime.workers import Spread

Cuts = Sequence[tuple[Edge, Cut]]


def approximate(
    problem: Problem, max_width: int, literals: int | None, spread: Spread
) -> tuple[Engine, Fit | None] | None:
    """Cut, relax, compile and fit. There is no fit if the model is empty, or if another order makes it narrow enough.

    There is nothing at all if one constraint or weight is too wide on its own.

    Raises:
        MassError: If the weight is seen to be negative.
        ConvergenceError: If the compensations find no fixed point.
    """
    note(width=None)  # the model's own is no longer what the work costs
    if not problem.has_mass():  # a cut may give mass to a cycle that has none
        return Engine(Compilation.of(dataclasses.replace(problem, factors=(FALSE,))), TOLERANCE, spread), None
    if not (narrowed := _narrowed(problem, max_width)):
        return None
    compilation, cuts, copies = narrowed
    if not cuts:
        return Engine(compilation, TOLERANCE, spread), None
    loop = Loop(compilation, copies, literals)
    state = loop.run()
    _, correction, report = loop.fitted(state)
    fit = Fit(_described(report, cuts), correction, _renamings(cuts, copies))
    return loop.passes.engine(state.compensations, spread), fit


def _narrowed(problem: Problem, max_width: int) -> tuple[Compilation, Cuts, dict[str, str]] | None:
    """Return the circuit of a relaxed problem, with its cuts and, in the same order, their copies."""
    model = with_factors(Specification(TRUE, ONE, problem.variables), problem.factors)
    for edges, cuts in _plans(problem):
        augmented, copies = augment(model, [cut for _, cut in cuts])
        relaxed = dataclasses.replace(prepare(relax(augmented, copies).model), definitions=problem.definitions)
        if compilation := _compiled(parametric(relaxed, copies), max_width):
            _check_signs(edges if cuts else ())
            return compilation, cuts, copies
    return None


def _plans(problem: Problem) -> Iterator[tuple[list[Edge], Cuts]]:
    """Yield edges and their cuts, from the most faithful to the narrowest."""
    # Factors that tie nothing are decided rather than cut, unless that leaves the circuit too wide.
    for every in (False, True):
        edges = edges_of(problem, every)
        if len(together := merge_nested(edges)) < len(edges):
            yield edges, choose_cuts(together)
        yield edges, choose_cuts(edges)


def _check_signs(edges: Iterable[Edge]) -> None:
    for edge in edges:
        if edge.is_signed:
            names = ", ".join(map(repr, edge.reals))
            raise MassError(f"the weight is negative in places around {names}, and max_width needs a distribution")


def _described(report: Report, cuts: Cuts) -> Report:
    return report._replace(cuts=[(c.variable, tuple([x for x in edge.reals if x != c.variable])) for edge, c in cuts])


def _renamings(cuts: Cuts, copies: Mapping[str, str]) -> dict[tuple[str, ...], dict[str, str]]:
    moved: dict[Edge, dict[str, str]] = {}
    for (edge, cut), copy in zip(cuts, copies):
        moved.setdefault(edge, {})[cut.variable] = copy
    scopes = {tuple(sorted(variables(factor)[0])): names for edge, names in moved.items() for factor in edge.factors}
    return {reals: names for reals, names in scopes.items() if len(reals) > 1}


def _compiled(problem: Problem, max_width: int) -> Compilation | None:
    return Compilation.within(max_width, problem) or Compilation.within(max_width, problem, narrow=True)
