"""Files of each released format, which every later version must open. Never write them again.

Each test starts with what its file holds, and its answers come from closed forms or from the oracle.
"""

import json
import math
from fractions import Fraction
from pathlib import Path
from statistics import NormalDist

import pytest

import fubini
from tests import oracle
from tests.cases import close, cube, names

FIXTURES = Path(__file__).parent.parent / "fixtures" / "version-1"
CYCLE = " and ".join(f"x{i} + x{(i + 1) % 4} <= 1.5" for i in range(4))


def load(name):
    return fubini.load(FIXTURES / f"{name}.fubini")


def test_an_exact_circuit_with_queries():
    """The worked example of Zeng et al."""
    circuit = load("worked-example")
    assert (circuit.wmi(), circuit.exact, circuit.method) == (Fraction(11173, 480), True, "exact")
    assert circuit.probability(circuit.model.queries[0]) == Fraction(2, 3)


def test_curves():
    """The ordering x0 <= ... <= x3, times x0, with every line rounded."""
    circuit = load("curves")
    assert close(circuit.wmi(), Fraction(1, 120))
    assert close(circuit.marginal("x3").cdf(0.5), Fraction(1, 32))
    assert close(circuit.expectation("x1"), Fraction(1, 2))


def test_cells_and_enclosures():
    """A cycle of four with a leaf below each real, once exact and once with every line rounded."""
    whole, part = (oracle.wmi(f"{CYCLE} and {q}", "x0 * x1 * x2 * x3", cube(names(4))) for q in ("True", "x2 < 2 * x1"))
    assert load("cells").wmi("x2 < 2 * x1") == part
    assert close(load("enclosures").probability("x2 < 2 * x1"), part / whole)


def test_a_convolution():
    """The simplex x0 + ... + x4 <= 1."""
    circuit = load("convolution")
    assert close(circuit.wmi(), Fraction(1, 120))
    assert close(circuit.marginal("x2").cdf(0.5), Fraction(31, 32))


def test_a_weight_taken_term_by_term():
    """The weight x0 + ... + x7 on the unit cube."""
    assert close(load("sum").wmi("x7 < 0.5"), Fraction(15, 8))


def test_every_operator():
    """A model over x, y, a and b that the oracle can read as well."""
    support, weight = (
        "(a ^ b) or not (x < y and a)",
        "(x + (y if b else 2))**2 * (1 if (x if a else y) <= 0.5 else x + y)",
    )
    circuit = load("operators")
    assert circuit.wmi("x < 0.3 or b") == oracle.wmi(f"({support}) and (x < 0.3 or b)", weight, cube("xy"), "ab")


def test_defined_observed_and_conditioned():
    """h = max(x + y, 0) over x and y in [-1, 1], given x < 0.5 and y = 0.5."""
    circuit = load("conditioned")
    assert close(circuit.wmi(), Fraction(3, 2))
    assert close(circuit.probability("h == 0"), Fraction(1, 3)) and circuit.expectation("y") == 0.5


def test_recoin():
    """A cycle of four at width one, with three literals on its cut."""
    whole, part = (oracle.wmi(f"{CYCLE} and {query}", "1", cube(names(4))) for query in ("True", "x0 < 0.5"))
    circuit = load("recoin")
    assert (circuit.method, circuit.width, len(circuit.report.cuts)) == ("recoin", 1, 1)
    assert circuit.wmi() == pytest.approx(whole, rel=0.01)
    assert circuit.probability("x0 < 0.5") == pytest.approx(part / whole, abs=0.01)


@pytest.mark.parametrize(
    ("path", "method", "tolerance"),
    [
        ("version-1/recoin", "recoin", None),
        ("version-2/grid", "exact", 1e-6),
        ("version-2/recoin", "recoin", None),
        ("version-2/sampled", "sampling", 0.01),
    ],
)
def test_tolerances_and_errors(path, method, tolerance):
    """The same cycle by each method."""
    whole, part = (oracle.wmi(f"{CYCLE} and {query}", "1", cube(names(4))) for query in ("True", "x0 < 0.5"))
    circuit = fubini.load(FIXTURES.parent / f"{path}.fubini")
    assert (circuit.method, circuit.tolerance) == (method, tolerance)
    for found, truth in [(circuit.wmi(), whole), (circuit.probability("x0 < 0.5"), part / whole)]:
        assert abs(Fraction(found) - truth) <= found.error <= (tolerance or 0.05) * truth


def test_the_files_hold_every_kind_of_row():
    terms, nodes, values = set(), set(), set()
    for path in FIXTURES.glob("*.fubini"):
        summary, term_rows, _, _, node_rows, stored, _ = map(json.loads, path.read_bytes().splitlines()[1:])
        terms |= {row[0] for row in term_rows}
        nodes |= {row[0] for row in node_rows}
        values |= {summary["total"][0], *[row[0] for _, row in stored["rows"]]}
    assert (len(terms), len(nodes), len(values)) == (14, 8, 6)  # as docs/circuit-format.md lists them


def test_a_program():
    """Stops are Poisson with a mean of 3 or 1. A total with the prior N(30, 5) was read as 43, with a noise of 12."""
    circuit = fubini.load(FIXTURES.parent / "version-3/program.fubini")
    posterior = NormalDist(30 + 13 * 25 / 169, 60 / 13)
    assert circuit.model.query_texts == ("total > 32",)
    assert close(circuit.wmi(), NormalDist(30, 13).pdf(43))
    assert close(circuit.probability("legs[0] + legs[1] > 32"), 1 - posterior.cdf(32))
    assert close(circuit.expectation("fee(stops)", given="line == 'bus'"), 6)


def test_an_observed_sum():
    """Two uniforms whose total is 1/2, and a die."""
    circuit = fubini.load(FIXTURES.parent / "version-3/observed.fubini")
    assert (circuit.wmi(), circuit.expectation("a + die")) == (Fraction(1, 2), Fraction(15, 4))


def test_declared_integers():
    """The weight exp(-x) on [0, k] for k of 1 or 2, times 3 or 1 by a category."""
    circuit = fubini.load(FIXTURES.parent / "version-3/declared.fubini")
    assert close(circuit.wmi(), 4 * (2 - math.exp(-1) - math.exp(-2)))
    assert close(circuit.marginal("c")["a"], 0.75)
