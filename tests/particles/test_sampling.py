"""Models and queries that are too wide for a circuit, under a loose tolerance, against closed forms."""

import json
import math
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from scipy import stats

import fubini
from fubini.cli import main
from tests.cases import cube, names

N, TOLERANCE = 16, 0.01
X = names(N)


def wide_simplex(origin=0, weight="1", **more):
    """The simplex of N reals. Some planes that are spelt as a choice cut it in parts, so that no circuit sees that."""
    u = [f"({x} - {origin})" for x in X]
    planes = [" + ".join(f"{(i * k) % 17 - 8.1} * {x}" for i, x in enumerate(u)) + " <= 0" for k in range(2, 10)]
    same = f"(1 if ({') ^ ('.join(planes)}) else (1 + {u[1]}) * (1 - {u[1]}) + {u[1]}**2)"
    return fubini.Model(f"{' + '.join(u)} <= 1", f"{same} * {weight}", bounds=cube(X, origin, origin + 1), **more)


def holds(estimate, truth, tolerance=TOLERANCE):
    return abs(estimate - truth) <= estimate.error <= tolerance * abs(truth) * 1.02


@pytest.fixture(scope="module")
def simplex():
    return fubini.compile(wide_simplex(), tolerance=TOLERANCE)


@pytest.fixture(scope="module")
def slowest():
    """The greatest of 40 uniform reals, whose cdf is t**40, and how far it is above 0.97."""
    support = [f"top == max({', '.join(names(40))})", "late == max(0, top - 0.97)"]
    return fubini.compile(fubini.Model(support, bounds=cube(names(40)), over=names(40)), tolerance=TOLERANCE)


def test_a_tiny_region_is_reached(simplex):
    assert (simplex.method, simplex.width, simplex.wmi().method) == ("sampling", None, "sampling")
    assert holds(simplex.wmi(), 1 / math.factorial(N))


@pytest.mark.parametrize(
    ("ask", "truth"),
    [
        (lambda c: c.probability("x0 <= 0.05"), 1 - 0.95**N),
        (lambda c: c.probability("x0 >= 0.8"), 0.2**N),
        (lambda c: c.wmi("x0 >= 0.1"), 0.9**N / math.factorial(N)),
        (lambda c: c.probability("x0 >= 0.55", given="x0 >= 0.5"), 0.9**N),
        (lambda c: c.expectation("x0 + x1"), 2 / (N + 1)),
        (lambda c: c.expectation("max(0, x0 - 0.7)"), 0.3 ** (N + 1) / (N + 1)),
        (lambda c: c.moments(["x0", "x1"], 1)[0, 1], 1 / (N + 1)),
        (lambda c: c.marginal("x2").cdf(0.1), 1 - 0.9**N),
        (lambda c: c.marginal("x2").pdf(0.1), N * 0.9 ** (N - 1)),
        (lambda c: c.marginal("x2").quantile(0.7), stats.beta(1, N).ppf(0.7)),
        (lambda c: c.marginal("x2").variance, stats.beta(1, N).var()),
        (lambda c: c.condition(values={"x0": 0.5}).expectation("x1"), 0.5 / N),
    ],
)
def test_every_verb_meets_the_tolerance(simplex, ask, truth):
    assert holds(ask(simplex), truth)


def test_an_impossible_event_is_zero_only_by_proof(simplex):
    found = simplex.probability("x0 + x1 > 0.6 and x2 + x3 > 0.6")
    assert (found, found.error) == (0, 0)
    assert simplex.probability("x0 <= 0.9").error > 0


def test_far_from_zero_with_a_boolean():
    circuit = fubini.compile(wide_simplex(10**9, "(3 if b else 1)"), tolerance=0.02)
    assert holds(circuit.wmi(), 4 / math.factorial(N), 0.02) and holds(circuit.probability("b"), 0.75, 0.02)


def test_samples(simplex):
    draws = np.array(list(simplex.sample(2000, seed=0).values()))
    assert (draws.sum(axis=0) <= 1).all() and stats.kstest(draws[3], stats.beta(1, N).cdf).pvalue > 1e-3
    assert (simplex.sample(5, seed=1)["x0"] == simplex.sample(5, seed=1)["x0"]).all() and not len(
        simplex.sample(0)["x0"]
    )


def test_one_circuit_answers_some_queries_each_way(slowest):
    zigzags = [" + ".join(f"abs(x{i} - x{(i + 7) % 20 + i // 20 * 20})" for i in range(k, k + 20)) for k in (0, 20)]
    easy, hard = slowest.probabilities(["x0 <= 0.3", " < ".join(zigzags)])
    assert (slowest.method, easy.method, easy, hard.method) == ("exact", "exact", 0.3, "sampling") and holds(hard, 0.5)
    assert holds(slowest.expectation("top"), 40 / 41)


def test_a_defined_real_with_a_point_mass(slowest):
    late = slowest.marginal("late")
    assert late.cdf(0) == pytest.approx(0.97**40) and late.quantile(0.2) == 0 and not late.is_continuous
    with pytest.raises(fubini.FubiniError, match="no density"):
        late.pdf(0.01)


def test_workers_give_the_same_answers(simplex):
    with ProcessPoolExecutor(2) as executor:
        circuit = fubini.compile(wide_simplex(), tolerance=TOLERANCE, executor=executor)
        assert (circuit.wmi(), circuit.expectation("x3")) == (simplex.wmi(), simplex.expectation("x3"))


def test_saving_and_the_command_line(simplex, tmp_path, capsys):
    simplex.save(path := tmp_path / "simplex.fubini")
    loaded = fubini.load(path)
    assert (loaded.wmi(), loaded.wmi().error, loaded.tolerance) == (simplex.wmi(), simplex.wmi().error, TOLERANCE)
    assert main(["query", str(path), "-q", "x0 <= 0.05", "--json"]) == 0
    (reply,) = json.loads(capsys.readouterr().out)["queries"]
    assert reply["method"] == "sampling" and abs(reply["probability"] - 1 + 0.95**N) <= reply["probability_error"]
    assert main(["query", str(path), "--tolerance", "0.1"]) == 0 and "(sampling)" in capsys.readouterr().out
    assert main(["sample", str(path), "-n", "3"]) == 0 and "approximate" in capsys.readouterr().err
    assert main(["query", str(path), "--tolerance", "1e-4"]) == 2 and "contradicts" in capsys.readouterr().err


def test_what_needs_a_circuit_says_so(simplex):
    for call in (simplex.to_dot, simplex.statistics, simplex.marginal("x0").to_sympy):
        with pytest.raises(fubini.FubiniError, match="sampling"):
            call()


def test_progress_shows_the_error_so_far():
    stages = []
    fubini.compile(wide_simplex(), tolerance=TOLERANCE, progress=lambda stage, *_: stages.append(stage))
    assert any("relative error of" in stage for stage in stages)


def test_a_tolerance_out_of_reach_names_one_that_was_reached():
    with pytest.raises(fubini.BudgetError, match=r"sampling would take too long.*tolerance=0\.0"):
        fubini.compile(wide_simplex(), tolerance=1e-8, max_width=1)


def test_a_tight_tolerance_never_samples():
    with pytest.raises(fubini.BudgetError, match="looser tolerance"):
        fubini.compile(wide_simplex(), tolerance=9e-6, timeout=0.3)
