"""The compiled circuit, and the queries that it answers."""

import contextlib
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from flint import fmpq

from fubini import plots, samples, storage
from fubini.answers import Answer, answer, positive, share
from fubini.balls import Number, centre, logarithm
from fubini.blocks import Lock
from fubini.budget import reserve, tick
from fubini.circuits.dot import to_dot
from fubini.circuits.nodes import Node
from fubini.circuits.statistics import Statistics, statistics
from fubini.compiler.equations import equalities
from fubini.contents import Compilation, Contents
from fubini.densities import DefinedDensity, Density
from fubini.errors import FubiniError, MassError, ModelError
from fubini.expectations import expectations
from fubini.files import FilePath
from fubini.integration.floating.series import Array
from fubini.marginals import Marginal
from fubini.model.arithmetic import constant, multiply, power, real
from fubini.model.formats.numbers import rational
from fubini.model.logic import boolean, conjoin, truth
from fubini.model.model import Model
from fubini.model.terms import TRUE, Atom, Term, shared
from fubini.recoin import Report
from fubini.settings import Settings, whole_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fubini.compiler.sdd import SupportSdd

_MAX_MOMENTS = 1_000_000


class Circuit:
    """A compiled model. Get one from `compile` or `load`. Any number of threads may query it.

    A query, an evidence or an expression is a string, a pysmt or sympy term, or one of `model.queries`. Answers are
    floats within 1e-9 of the truth, relative to themselves, or `Fraction`s if the circuit is `exact`.

    Attributes:
        width: The most reals that are free in the value of any integral.
        method: "exact", or "recoin" if `max_width` has made the answers approximate.
        exact: Whether answers are `Fraction`s.
    """

    def __init__(self, summary: storage.Summary, contents: Callable[[], Contents], settings: Settings) -> None:
        self._summary, self._open, self._settings = summary, contents, settings
        self.width, self.method, self.exact = summary.width, summary.method, summary.exact
        self._opened: Contents | None = None
        self._lock = Lock()

    @classmethod
    def of(cls, contents: Contents, total: Number, settings: Settings) -> "Circuit":
        """Return the circuit of contents that have just been built and integrated."""
        circuit = cls(storage.summarise(contents, total), lambda: contents, settings)
        circuit._opened = contents
        return circuit

    def _call(self) -> contextlib.AbstractContextManager[None]:
        return self._settings.call(lambda: self._opened.engine.width if self._opened else self.width, self._lock)

    @property
    def _contents(self) -> Contents:
        if self._opened is None:
            with self._call():
                self._opened = self._opened or self._open()
        return self._opened

    @property
    def model(self) -> Model:
        """The model that was compiled, with any evidence as part of its support."""
        return self._contents.model

    @property
    def root(self) -> Node:
        """The top node, from which the whole circuit can be inspected."""
        return self._contents.engine.root

    @property
    def report(self) -> Report | None:
        """What ReCoIn did, or None if the model was solved as it is."""
        return self._contents.fit.report if self._contents.fit else None

    def statistics(self) -> Statistics:
        """Return the numbers of variables, literals and nodes, and the width."""
        return statistics(self.root, self.model)

    def wmi(self, query: Any = None) -> Answer:
        """Return the weighted model integral of the support, or of its part where a query holds.

        Raises:
            MassError: If the value is outside the range of a float; `log_wmi` then gives it.
        """
        return answer(self._mass(query), self.exact, "the integral", "use log_wmi, or exact=True")

    def log_wmi(self, query: Any = None) -> float:
        """Return the natural logarithm of `wmi`, at any magnitude. It is -inf for zero.

        Raises:
            MassError: If the integral is negative.
        """
        mass = self._mass(query)
        if mass < 0:
            raise MassError("the integral is negative, so it has no logarithm: use wmi")
        return logarithm(mass)

    def _mass(self, query: Any) -> fmpq:
        if query is None:
            return centre(self._summary.total)
        with self._call():
            return centre(self._contents.corrected(self._masses([self.model.formula(query)])[0]))

    def _masses(self, formulas: Iterable[Term]) -> list[Number]:
        return self._contents.masses(formulas)

    def _normaliser(self) -> fmpq:
        """Return the engine's total mass, if the model has a distribution."""
        total, fit = positive(self._summary.total), self._contents.fit
        return total / centre(fit.correction) if fit else total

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
            formulas, whole = [self.model.formula(query) for query in queries], self._normaliser()
            if given is not None:
                evidence = self.model.formula(given)
                if self.method != "exact" or len(formulas) > 4:
                    return self.condition(evidence).probabilities(formulas)
                whole = positive(self._masses([evidence])[0], "the evidence", _advice_on(evidence))
                formulas = [conjoin((evidence, formula)) for formula in formulas]
            shares = [share(mass, whole, self.exact) for mass in self._masses(formulas)]
            return [answer(value, self.exact, "the probability", "use log_wmi of the query") for value in shares]

    def condition(self, evidence: Any = None, *, values: Mapping[str, Any] | None = None) -> "Circuit":
        """Return the circuit of the model given a formula, some observed values, or both.

        Its `wmi()` is the mass of the evidence or, with `values`, the unnormalised density of those values.

        Raises:
            MassError: If the evidence has probability zero, or the values have density zero.
        """
        compilation = Compilation(self._contents.options, self._settings.spread)
        with self._settings.call(compilation.width, self._lock):
            formula, observed = TRUE if evidence is None else self.model.formula(evidence), self._observations(values)
            positive(self._summary.total)
            for name in observed.keys() & self._contents.observed.keys():
                if observed[name] is not self._contents.observed[name]:
                    raise MassError(f"the evidence has probability zero: {name!r} was observed with another value")
            contents = compilation.condition(self._contents, formula, observed)
            total = contents.corrected(contents.engine.total())
            positive(total, "the evidence", _advice_on(formula))
            return Circuit.of(contents, total, self._settings)

    def _observations(self, values: Mapping[str, Any] | None) -> dict[str, Term]:
        if not isinstance(values, Mapping | None):
            raise FubiniError(f"values must be a dict from names to values, not {values!r:.60}")
        observed = {}
        for name, value in (values or {}).items():
            if self._is_boolean(name) and np.isscalar(value) and value in (0, 1):
                observed[name] = truth(bool(value))
            elif self._is_boolean(name) or isinstance(value, bool | np.bool_):
                raise ModelError(
                    f"{name!r} is a {'Boolean' if self._is_boolean(name) else 'real'}, so it cannot be {value!r:.60}"
                )
            else:
                observed[name] = shared(constant(rational(value)))
        return observed

    def _is_boolean(self, name: str) -> bool:
        """Tell whether a variable is a Boolean. Raise `ModelError` if the model has none of that name."""
        if not isinstance(name, str):
            raise ModelError(f"expected the name of a variable, not {name!r:.60}")
        if name not in self.model.bounds and name not in self.model.booleans:
            self.model.expression(real(name))
        return name not in self.model.bounds

    def marginal(self, name: str) -> Any:
        """Return the `Marginal` of a real, or the probability of a Boolean."""
        with self._call():
            if self._is_boolean(name):
                return self.probability(boolean(name))
            kind = DefinedDensity if name in self._contents.engine.problem.definitions else Density
            return Marginal(kind(self._contents, name, self._normaliser()), self._call)

    def expectation(self, expression: Any) -> Answer:
        """Return the expected value of anything that could be a weight."""
        with self._call():
            term, whole = self.model.expression(expression), self._normaliser()
            return answer(centre(self._contents.integral(term)) / whole, self.exact, "the expectation")

    def moments(self, variables: Iterable[str], degree: int) -> dict[tuple[int, ...], Answer]:
        """Return the expected value of every monomial of some reals up to a total degree, by its exponents."""
        names = list(variables) if isinstance(variables, Iterable) and not isinstance(variables, str) else [variables]
        degree = whole_number("degree", degree, 0)
        if math.comb(len(names) + degree, len(names)) > _MAX_MOMENTS:
            raise FubiniError(f"the table of moments would have more than {_MAX_MOMENTS:,} entries")
        with self._call():
            for name in filter(self._is_boolean, names):
                raise ModelError(f"{name!r} is a Boolean, and moments are of reals: use marginal or probability")
            whole = self._normaliser()
            reserve(8 * len(names) * math.comb(len(names) + degree, len(names)))
            table = list(_exponents(len(names), degree))
            monomials = [_monomial(names, exponents) for exponents in table]
            masses = expectations(self._contents.engine, self._contents.restate_together(monomials))
            answers = [answer(centre(mass) / whole, self.exact, "a moment") for mass in masses]
            answers[0] = answer(fmpq(1), self.exact, "a moment")
            return dict(zip(table, answers))

    def sample(self, n: int, seed: "int | np.random.Generator | None" = None) -> dict[str, Array]:
        """Return `n` independent draws from the model, as an array for each variable.

        Raises:
            MassError: If negative mass is met, or over a thousandth of the mass is in regions too thin for floats.
        """
        with self._call():
            self._normaliser()
            return samples.sample(self._contents, whole_number("n", n, 0), seed)

    def save(self, path: FilePath) -> None:
        """Write the circuit, with its model and its integrated values. A failure leaves any old file whole."""
        with self._call():
            storage.save(path, self._summary, self._contents)

    def plot(self, x: str, y: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw the marginal of a real, or the joint density of two, and return the axes. It needs the extra `plot`."""
        with self._call():
            for name in filter(self._is_boolean, [x] if y is None else [x, y]):
                raise ModelError(f"{name!r} is a Boolean, and pictures are of reals: ask for its probability")
            return Marginal.plot(self.marginal(x), ax) if y is None else plots.plot_joint(self, x, y, ax)

    def to_dot(self) -> str:
        """Return the circuit's graph in Graphviz's DOT language."""
        with self._call():
            return to_dot(self.root)

    def to_sdd(self) -> "SupportSdd":
        """Return the support as a theory-consistent SDD. It needs the extra `sdd`."""
        from fubini.compiler.sdd import to_sdd

        if self.method != "exact":
            raise FubiniError("max_width has relaxed this circuit, so its SDD would not be the support's: drop it")
        with self._call():
            return to_sdd(self._contents.engine.problem)

    def __repr__(self) -> str:
        mass = centre(self._summary.total)
        size = f"log_wmi={logarithm(mass):.6g}" if mass >= 0 else "negative mass"
        return f"<Circuit method={self.method!r} width={self.width} {size}{' exact' * self.exact}>"


def _advice_on(evidence: Term) -> str:
    """Return the way to say what an equality in some evidence was meant to say."""
    for equality in equalities(evidence):
        if type(equality) is Atom and len(equality.form) == 1:
            value = f"{{{equality.form[0][0]!r}: {constant(equality.bound)}}}"
            return f". To observe a value, use condition(values={value}), or give a narrow interval around it"
    return ""


def _exponents(reals: int, degree: int) -> Iterator[tuple[int, ...]]:
    """Yield the exponents of every monomial up to a total degree, by degree, with the first real's falling."""
    for total in range(degree + 1 if reals else 1):
        for pick in itertools.combinations_with_replacement(range(reals), total):
            tick()
            counts = Counter(pick)
            yield tuple([counts[axis] for axis in range(reals)])


def _monomial(names: Sequence[str], exponents: Sequence[int]) -> Term:
    tick()
    return multiply([power(real(name), k) for name, k in zip(names, exponents) if k])
