"""The compiled circuit, and the queries that it answers."""

import contextlib
import numbers
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from flint import fmpq

from fubini import plots
from fubini.circuits.dot import to_dot
from fubini.circuits.nodes import Node
from fubini.circuits.statistics import Statistics, statistics
from fubini.compiler.prepare.statement import is_plain
from fubini.compiler.prepare.whole import step_of
from fubini.errors import FubiniError, MassError, ModelError
from fubini.formats.model import Model
from fubini.inference.solution import UNCHECKED, Finding, Solution, root_of
from fubini.integration.functions import centre
from fubini.integration.functions.balls import quotient
from fubini.model.cases import Category
from fubini.model.logic import conjoin
from fubini.model.numbers import Array, binary_value, logarithm
from fubini.model.terms import TRUE, Term
from fubini.particles.solution import WithParticles
from fubini.plots.figures import Axes
from fubini.queries import samples
from fubini.queries.answers import Answer, Answers, Estimate, positive, probability
from fubini.queries.estimated import EstimatedMarginal
from fubini.queries.evidence import conditioned, observations, positive_mass
from fubini.queries.frequencies import frequencies
from fubini.queries.marginals import Marginal
from fubini.queries.moments import monomials
from fubini.recoin import Report
from fubini.runtime.blocks import Lock
from fubini.runtime.files import FilePath
from fubini.runtime.settings import Settings, whole_number
from fubini.storage import file as storage

if TYPE_CHECKING:
    from fubini.compiler.sdd.support import SupportSdd

_FEW_QUERIES = 4  # that are each compiled with their evidence. For more, it pays to compile the evidence once


class Circuit:
    """A compiled model. Get one from `compile` or `load`. Any number of threads may query it.

    A query, an evidence or an expression is a string, a pysmt or sympy term, or one of `model.queries`. Answers are
    `Estimate`s within the tolerance of the truth, relative to themselves, or `Fraction`s if the circuit is `exact`.
    Under `max_width` with no tolerance, only their `error` is promised.

    Attributes:
        width: The most reals that are free in the value of any integral, or None if there is no circuit.
        method: "exact" for the model's own circuit, "recoin" for a relaxed one, or "sampling".
        exact: Whether answers are `Fraction`s.
        max_width: As `compile` got it.
        tolerance: The relative error allowed to an answer, or None if they are exact or none is promised.
    """

    def __init__(self, summary: storage.Summary, solution: Callable[[], Solution], settings: Settings) -> None:
        self._summary, self._open, self._settings = summary, solution, settings
        self.width, self.method, self.exact = summary.width, summary.method, summary.options.exact
        self.tolerance = summary.options.target if self.method == "exact" else summary.options.tolerance
        self._answers = Answers(self.exact, self.method)
        self.max_width = summary.options.max_width
        self._opened: Solution | None = None
        self._lock = Lock()

    @classmethod
    def of(cls, solution: Solution, total: Finding, settings: Settings) -> "Circuit":
        """Return the circuit of a solution that has just been built and integrated."""
        circuit = cls(storage.summarise(solution, total), lambda: solution, settings)
        circuit._opened = solution
        return circuit

    def _call(self) -> contextlib.AbstractContextManager[None]:
        return self._settings.call(self._lock, width=self.width, options=self._summary.options)

    @property
    def _solution(self) -> Solution:
        if self._opened is None:
            with self._call():
                self._opened = self._opened or self._open()
        return self._opened

    @property
    def model(self) -> Model:
        """The model that was compiled, with any evidence as part of its support."""
        return self._solution.task.model

    @property
    def root(self) -> Node:
        """The top node, from which the whole circuit can be inspected."""
        return root_of(self._solution)

    @property
    def report(self) -> Report | None:
        """What ReCoIn did, or None if the model was solved as it is."""
        return cast(Report | None, self._solution.report)

    def statistics(self) -> Statistics:
        """Return the numbers of variables, literals and nodes, and the width."""
        return statistics(self.root, self.model)

    def wmi(self, query: Any = None) -> Answer:
        """Return the weighted model integral of the support, or of its part where a query holds.

        Raises:
            MassError: If the value is outside the range of a float; `log_wmi` then gives it.
        """
        return self._answers.found(self._mass(query), "the integral", "use log_wmi, or exact=True")

    def log_wmi(self, query: Any = None) -> Estimate:
        """Return the natural logarithm of `wmi`, at any magnitude. It is -inf for zero.

        Raises:
            MassError: If the integral is negative.
        """
        mass = self._mass(query)
        if centre(mass.number) < 0:
            raise MassError("the integral is negative, so it has no logarithm: use wmi")
        return self._answers.logarithm(mass)

    def _mass(self, query: Any) -> Finding:
        if query is None:
            return self._summary.total
        with self._call():
            return self._solution.masses([self.model.formula(query)])[0]

    def probability(self, query: Any, given: Any = None) -> Answer:
        """Return Pr(query | given) = WMI(query and given) / WMI(given).

        Raises:
            MassError: If the evidence has no mass, or the total mass or the query's is negative.
        """
        return self.probabilities([query], given)[0]

    def probabilities(self, queries: Iterable[Any], given: Any = None) -> list[Answer]:
        """Return the `probability` of each query. With an executor, the queries run in parallel."""
        if isinstance(queries, str | Term) or not isinstance(queries, Iterable):
            raise FubiniError("probabilities takes a list of queries; for a single one, use probability")
        with self._call():
            formulas = [self.model.formula(query) for query in queries]
            solution = self._distribution()
            if given is None:
                shares = solution.shares(formulas)
            elif self.method != "exact" or self._summary.options.is_loose or len(formulas) > _FEW_QUERIES:
                return self.condition(given).probabilities(formulas)
            else:
                evidence = self.model.formula(given)
                whole = positive_mass(solution.masses([evidence])[0].number, evidence, self.model)
                masses = solution.masses([conjoin((evidence, formula)) for formula in formulas])
                shares = [Finding(quotient(mass, whole), method) for mass, method in masses]
            return list(map(self._probability, shares))

    def condition(self, evidence: Any = None, *, values: Mapping[str, Any] | None = None) -> "Circuit":
        """Return the circuit of the model given a formula, some observed values, or both.

        Its `wmi()` is the mass of the evidence or, with `values`, the unnormalised density of those values.

        Raises:
            MassError: If the evidence has probability zero, or the values have density zero.
        """
        with self._call():
            formula = TRUE if evidence is None else self.model.formula(evidence)
            observed = observations(self.model, values)
            solution = conditioned(self._distribution(), formula, observed)
            total = solution.total()
            positive_mass(total.number, formula, self.model)
            return Circuit.of(solution, total, self._settings)

    def _distribution(self, given: Any = None) -> Solution:
        """Return the solution under any evidence, if it has a positive mass to divide by."""
        if given is not None:
            return self.condition(given)._solution
        positive(self._summary.total.number)
        return self._solution

    def marginal(self, expression: Any, given: Any = None) -> Any:
        """Return the distribution of a variable or of a piecewise-linear expression.

        That is a `Marginal`, or for an integer or a category a dict of probabilities. A formula gives its probability.
        """
        with self._call():
            value, name = self.model.value(expression), str(expression)
            if isinstance(expression, numbers.Number):
                raise ModelError(f"expected a variable or an expression, not {expression!r:.60}")
            if given is not None:
                return self.condition(given).marginal(expression)
            if isinstance(value, Term) and value.is_formula:
                return self.probability(value)
            if (shares := frequencies(self._distribution(), value)) is not None:
                return {key: self._frequency(share) for key, share in shares.items()}
            if (term := cast(Term, value)).degree > 1:
                raise ModelError(
                    f"{name!r:.60} is not piecewise linear, so it has no marginal: use expectation or sample"
                )
            method = self._summary.total.method
            if (density := self._solution.density(name, term)) and method in ("exact", UNCHECKED):
                return Marginal(density, self._answers._replace(method=method), self._call)
            return EstimatedMarginal(cast(WithParticles, self._solution), name, term, density, self._call)

    def _probability(self, share: Finding) -> Answer:
        finding = Finding(probability(share.number), share.method)
        return self._answers.found(finding, "the probability", "use log_wmi of the query")

    def _frequency(self, share: Finding) -> Answer:
        """One value that is too rare for a float must not cost all the others."""
        if not self.exact and 0 < centre(share.number) < binary_value(sys.float_info.min):
            return Estimate(0.0, 2 * sys.float_info.min, share.method)
        return self._probability(share)

    def expectation(self, expression: Any, given: Any = None) -> Answer:
        """Return the expected value of anything that could be a weight."""
        with self._call():
            term = self.model.expression(expression)
            return self._answers.found(self._distribution(given).means([term])[0], "the expectation")

    def _numeric(self, source: Any, use: str) -> Term:
        if not isinstance(source, str):
            raise ModelError(f"expected the name of a variable, not {source!r:.60}")
        if isinstance(value := self.model.value(source), Category) or value.is_formula:
            kind = "category" if isinstance(value, Category) else "Boolean"
            raise ModelError(f"{source!r} is a {kind}, and {use} are of reals: use marginal or probability")
        return value

    def moments(self, variables: Iterable[str], degree: int) -> dict[tuple[int, ...], Answer]:
        """Return the expected value of every monomial of some reals up to a total degree, by its exponents."""
        names = list(variables) if isinstance(variables, Iterable) and not isinstance(variables, str) else [variables]
        degree = whole_number("degree", degree, 0)
        with self._call():
            table = monomials([self._numeric(name, "moments") for name in names], degree)
            means = self._distribution().means(list(table.values()))
            answers = [self._answers.found(mean, "a moment") for mean in means]
            answers[0] = self._answers.number(fmpq(1), "a moment")
            return dict(zip(table, answers))

    def sample(self, n: int, seed: "int | np.random.Generator | None" = None, given: Any = None) -> dict[str, Array]:
        """Return `n` independent draws from the model, as an array for each variable. A list has a row for each draw.

        Unless `method` is "exact" they come from particles, and are nearly independent and nearly of that distribution.

        Raises:
            MassError: If negative mass is met, or over a thousandth of the mass is in regions too thin for floats.
        """
        with self._call():
            return samples.sample(self._distribution(given), whole_number("n", n, 0), seed)

    def save(self, path: FilePath) -> None:
        """Write the circuit, with its model and its integrated values. A failure leaves any old file whole."""
        with self._call():
            storage.save(path, self._summary, self._solution)

    def plot(self, x: str, y: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw a marginal, or the joint density of two reals, and return the axes. It needs the extra `plot`."""
        with self._call():
            if y is None:
                if not isinstance(self.model.value(x), Category):
                    self._numeric(x, "pictures")
                if isinstance(marginal := self.marginal(x), dict):
                    return plots.plot_frequencies(x, marginal, ax)
                return Marginal.plot(marginal, ax)
            for name in (x, y):
                if step_of(self._numeric(name, "pictures"), self.model) is not None:
                    raise ModelError(f"{name!r} is discrete, so it has no joint density: plot it alone")
            return plots.plot_joint(self, x, y, ax)

    def to_dot(self) -> str:
        """Return the circuit's graph in Graphviz's DOT language."""
        with self._call():
            return to_dot(self.root)

    def to_sdd(self) -> "SupportSdd":
        """Return the support as a theory-consistent SDD. It needs the extra `sdd`."""
        from fubini.compiler.sdd.support import to_sdd

        if self.method != "exact":
            raise FubiniError("an SDD of the support needs the model's own circuit: drop max_width and tolerance")
        if not is_plain(self.model):
            raise FubiniError("an SDD of the support needs a model of reals and Booleans with a polynomial weight")
        with self._call():
            return to_sdd(self._solution.problem)

    def __repr__(self) -> str:
        mass = centre(self._summary.total.number)
        size = f"log_wmi={logarithm(mass):.6g}" if mass >= 0 else "negative mass"
        return f"<Circuit method={self.method!r} width={self.width} {size}{' exact' * self.exact}>"
