"""From a problem that is too wide to the fitted circuit of a narrower one."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence

from fubini.compiler.compilation import Compilation
from fubini.compiler.prepare.measure import between, has_measure, nonzero
from fubini.compiler.prepare.problem import Problem, prepare
from fubini.errors import MassError, ModelError
from fubini.inference.engine import Engine
from fubini.integration.precision import TOLERANCE
from fubini.model.arithmetic import ONE
from fubini.model.logic import negate
from fubini.model.printing import show
from fubini.model.specification import Specification
from fubini.model.terms import FALSE, TRUE, Term, variables
from fubini.recoin.cuts import Edge, choose_cuts, edges_of, merge_nested, merge_triangles
from fubini.recoin.fit import Fit
from fubini.recoin.fitting import Loop
from fubini.recoin.passes import State, parametric
from fubini.recoin.report import ConvergenceError, Report
from fubini.recoin.rewrites import Cut, augment, relax, with_factors
from fubini.runtime.budget import note
from fubini.runtime.workers import Spread

_SHOWN = 200
_SUSPECT_STRENGTH = 0.3  # nats; a cut edge is the weakest of its cycle, and `x < y` has 0.19
_MAX_SUSPECTS = 3  # each costs a pass
_MAX_DEPENDENCE = 0.25

Cuts = Sequence[tuple[Edge, Cut]]


def approximate(problem: Problem, max_width: int, literals: int | None, spread: Spread) -> tuple[Engine, Fit | None]:
    """Cut, relax, compile and fit. There is no fit if the model is empty, or if another order makes it narrow enough.

    Raises:
        ModelError: If one constraint or weight is too wide on its own.
        MassError: If the weight is seen to be negative.
        ConvergenceError: If the compensations find no fixed point, or one that is far from the truth.
    """
    note(width=None)  # the model's own is no longer what the work costs
    if _is_empty(problem):  # a cut may give mass to a cycle that has none
        return Engine(Compilation.of(dataclasses.replace(problem, factors=(FALSE,))), TOLERANCE, spread), None
    compilation, cuts, copies = _narrowed(problem, max_width)
    if not cuts:
        return Engine(compilation, TOLERANCE, spread), None
    loop = Loop(compilation, copies, literals)
    try:
        state = loop.run()
        _check_cycles(loop, state, cuts)
    except ConvergenceError as error:
        error.report = _described(error.report, cuts)
        raise
    _, correction, report = loop.fitted(state)
    constraints = (show(factor, _SHOWN) for _, cut in cuts for factor in cut.factors if _forbids(factor))
    return loop.passes.engine(state.compensations, spread), Fit(
        _described(report, cuts), correction, _renamings(cuts, copies), next(constraints, None)
    )


def _is_empty(problem: Problem) -> bool:
    region = [formula for formula in map(nonzero, problem.factors) if formula is not TRUE]
    bounds = [literal for name in variables(*region)[0] for literal in between(name, *problem.box[name])]
    return not has_measure([*region, *bounds])


def _forbids(factor: Term) -> bool:
    """Tell whether a factor is a constraint, or a weight that is zero on some region."""
    return factor.is_formula or ((region := nonzero(factor)) is not TRUE and has_measure([negate(region)]))


def _narrowed(problem: Problem, max_width: int) -> tuple[Compilation, Cuts, dict[str, str]]:
    """Return the circuit of a relaxed problem, with its cuts and, in the same order, their copies."""
    model = with_factors(Specification(TRUE, ONE, problem.variables), problem.factors)
    for edges, cuts in _plans(problem, max_width):
        augmented, copies = augment(model, [cut for _, cut in cuts])
        relaxed = dataclasses.replace(prepare(relax(augmented, copies).model), definitions=problem.definitions)
        if compilation := _compiled(parametric(relaxed, copies), max_width):
            _check_signs(edges if cuts else ())
            return compilation, cuts, copies
    raise _obstacle(edges, problem, max_width)


def _plans(problem: Problem, max_width: int) -> Iterator[tuple[list[Edge], Cuts]]:
    """Yield edges and their cuts, from the most faithful to the narrowest."""
    # Factors that tie nothing are decided rather than cut, unless that leaves the circuit too wide.
    for every in (False, True):
        edges = edges_of(problem, every)
        apart = merge_triangles(edges) if max_width > 1 else edges
        if len(together := merge_nested(apart)) < len(apart):
            yield edges, choose_cuts(together)
        yield edges, choose_cuts(apart)


def _check_signs(edges: Iterable[Edge]) -> None:
    for edge in edges:
        if edge.is_signed:
            names = ", ".join(map(repr, edge.reals))
            raise MassError(f"the weight is negative in places around {names}, and max_width needs a distribution")


def _check_cycles(loop: Loop, state: State, cuts: Cuts) -> None:
    """Refuse a fixed point at which a variable still feels its copy, since evidence then goes round and round."""
    suspects = [index for index, (edge, _) in enumerate(cuts) if edge.strength > _SUSPECT_STRENGTH]
    for index in suspects[:_MAX_SUSPECTS]:
        if abs(dependence := loop.dependence(state, index)) > _MAX_DEPENDENCE:
            raise ConvergenceError(
                f"ReCoIn would be far from the truth: the cycle through {', '.join(map(repr, cuts[index][0].reals))} "
                f"is too tight to cut, with a correlation of {dependence:.2f} all the way round. Raise max_width",
                loop.fitted(state).report,
                state.compensations,
            )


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


def _obstacle(edges: Sequence[Edge], problem: Problem, max_width: int) -> ModelError:
    """Return the error that names a factor too wide to stand alone, or else the edge with the most reals."""

    def fits(factors: Sequence[Term]) -> bool:
        reals, booleans = variables(*factors)
        alone = Problem(tuple(factors), {name: problem.variables[name] for name in [*reals, *booleans]})
        return bool(_compiled(alone, max_width))

    widest = sorted(edges, key=lambda edge: -len(edge.reals))
    edge = next((edge for edge in widest if not fits(edge.factors)), widest[0])
    factor = next((factor for factor in edge.factors if not fits([factor])), edge.factors[0])
    return ModelError(
        f"no rewrite reaches max_width={max_width}: the {'constraint' if factor.is_formula else 'weight'} "
        f"{show(factor, _SHOWN)} holds {len(edge.reals)} reals together, and a cut cannot split it. Raise max_width"
    )
