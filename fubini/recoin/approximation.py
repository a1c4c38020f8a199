"""From a problem that is too wide to the fitted circuit of a narrower one."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from flint import fmpq

from fubini.compiler.problem import Problem, prepare
from fubini.engine import Engine
from fubini.errors import ModelError
from fubini.integration.encoding import decode_value, encode_value
from fubini.integration.exact.lines import Line
from fubini.model.arithmetic import real
from fubini.model.formats.printing import show
from fubini.model.rewriting import rewrite, substitute
from fubini.model.terms import Term, own_reals, variables
from fubini.recoin.cuts import Edge, choose_cuts, edges_of, merge_triangles
from fubini.recoin.fitting import MAX_ITERATIONS, TOLERANCE, Loop
from fubini.recoin.report import ConvergenceError, Report
from fubini.recoin.rewrites import augment, model_of, relax
from fubini.workers import Spread

_SHOWN = 200


class Fit(NamedTuple):
    """What makes a relaxed circuit stand for the user's model.

    `renamings` gives, for the reals of each cut edge, the copies that the edge uses.
    """

    report: Report
    correction: fmpq
    renamings: dict[tuple[str, ...], dict[str, str]]
    relaxed_constraint: str | None

    def restate(self, term: Term, problem: Problem) -> Term:
        """Restate a query. An atom on a cut edge moves to the copies, which are where its reals still meet."""

        def on_copies(leaf: Term) -> Term:
            copies = self.renamings.get(tuple(sorted(own_reals(leaf))), {})
            return substitute([leaf], {name: real(copy) for name, copy in copies.items()})[0] if copies else leaf

        return rewrite([problem.restate(term)], on_copies)[0]


def approximate(problem: Problem, max_width: int, literals: int | None, spread: Spread) -> tuple[Engine, Fit | None]:
    """Cut, relax, compile and fit. There is no fit if another order alone makes the circuit narrow enough.

    Raises:
        ModelError: If one constraint or weight is too wide on its own.
        ConvergenceError: If the compensations find no fixed point.
    """
    model = model_of(problem.factors, problem.box, problem.booleans)
    # Factors that tie nothing are decided rather than cut, unless that leaves the circuit too wide.
    for every in (False, True):
        edges = edges_of(problem, every)
        chosen = choose_cuts(merge_triangles(edges) if max_width > 1 else edges)
        augmented, copies = augment(model, [cut for _, cuts in chosen for cut in cuts])
        relaxed = dataclasses.replace(prepare(relax(augmented, copies).model), definitions=problem.definitions)
        loop = Loop(relaxed, copies, spread)
        if _compiles_within(loop.engine, max_width):
            break
    else:
        raise _obstacle(edges, problem, max_width)
    if not copies:
        return loop.engine, None
    names = iter(copies)
    renamings = {}
    for edge, cuts in chosen:
        moved = {cut.variable: next(names) for cut in cuts}
        renamings |= dict.fromkeys(
            [tuple(sorted(reals)) for f in edge.factors if len(reals := variables(f)[0]) > 1], moved
        )
    described = [(c.variable, tuple([x for x in edge.reals if x != c.variable])) for edge, cuts in chosen for c in cuts]
    try:
        _, correction, report = loop.run(None, literals, TOLERANCE, MAX_ITERATIONS)
    except ConvergenceError as error:
        error.report = error.report._replace(cuts=described)
        raise
    constraints = (show(factor, _SHOWN) for edge, _ in chosen for factor in edge.factors if factor.is_formula)
    return loop.engine, Fit(report._replace(cuts=described), correction, renamings, next(constraints, None))


def _compiles_within(engine: Engine, max_width: int) -> bool:
    if not engine.compile_within(max_width):
        engine.narrow = True
        return engine.compile_within(max_width)
    return True


def _obstacle(edges: Sequence[Edge], problem: Problem, max_width: int) -> ModelError:
    """Return the error that names a factor too wide to stand alone, or else the edge with the most reals."""

    def fits(factors: Sequence[Term]) -> bool:
        reals, booleans = variables(*factors)
        alone = Problem(tuple(factors), {name: problem.box[name] for name in reals}, tuple(booleans), {})
        return _compiles_within(Engine(alone, False), max_width)

    widest = sorted(edges, key=lambda edge: -len(edge.reals))
    edge = next((edge for edge in widest if not fits(edge.factors)), widest[0])
    factor = next((factor for factor in edge.factors if not fits([factor])), edge.factors[0])
    return ModelError(
        f"no rewrite reaches max_width={max_width}: the {'constraint' if factor.is_formula else 'weight'} "
        f"{show(factor, _SHOWN)} holds {len(edge.reals)} reals together, and a cut cannot split it. Raise max_width"
    )


def encode_fit(fit: Fit, parameters: Mapping[int, Line]) -> dict[str, Any]:
    """Return a fit and its step functions as JSON data."""
    return {
        **fit.report._asdict(),
        "correction": encode_value(fit.correction),
        "renamings": list(fit.renamings.items()),
        "relaxed_constraint": fit.relaxed_constraint,
        "parameters": [encode_value(parameters[number]) for number in range(len(parameters))],
    }


def decode_fit(data: dict[str, Any]) -> tuple[Fit, dict[int, Line]]:
    """Return what `encode_fit` wrote."""
    correction, *lines = [decode_value(row, {}) for row in (data["correction"], *data["parameters"])]
    parameters = {number: line for number, line in enumerate(lines) if isinstance(line, Line)}
    if not isinstance(correction, fmpq) or len(parameters) < len(lines):
        raise ValueError("not a fit")
    cuts = [(variable, tuple(others)) for variable, others in data["cuts"]]
    report = Report(cuts, int(data["literals"]), list(map(float, data["history"])))
    renamings = {tuple(reals): dict(copies) for reals, copies in data["renamings"]}
    return Fit(report, correction, renamings, data["relaxed_constraint"]), parameters
