"""The error bounds of rounded values hold, and the engine climbs to the accuracy that an answer needs."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest
from flint import fmpq

import fubini
from fubini.errors import Imprecise
from fubini.integration.algebras.pieces import Pieces
from fubini.integration.functions.balls import centre, radius
from tests.cases import solved

WEIGHTS = {
    "positive": "1 + 2*{x}*{y}",
    "vanishing": "{x}*{y}",
    "even": "{x}**2 * {y}**4",
    "cancelling": "({x} - {y})**2",
    "signed": "{x} - 2*{y} + 0.3",
}


def random_tree(seed, weight, low, size=4):
    generator = random.Random(seed)
    support, weights = [], []
    for child in range(1, size):
        x, y = f"(x{generator.randrange(child)} - {low})", f"(x{child} - {low})"
        slope, offset = generator.choice([0.7, 1, 1.3, 900]), generator.choice([0, 0.1, 0.45])
        support.append(f"({y} <= {slope}*{x} + {offset} or {x} + {y} >= 1.6)")
        weights.append(f"({WEIGHTS[weight].format(x=x, y=y)} if {x} <= {y} + 0.25 else {offset})")
    return fubini.Model(support, "*".join(weights), bounds={f"x{i}": (low, low + 1) for i in range(size)})


@pytest.mark.parametrize("low", [0, -0.5, 1_700_000_000])
@pytest.mark.parametrize("weight", WEIGHTS)
def test_the_truth_is_within_the_error_bound_at_every_level(weight, low, monkeypatch):
    monkeypatch.setattr(Pieces, "is_heavy", lambda *_: True)
    checked = 0
    for seed in range(3):
        model = random_tree(seed, weight, low)
        engine, exact = solved(model).engine, fubini.compile(model, exact=True)
        for query in ["True", f"x1 - {low} <= 1e-12", f"x2 - {low} <= 1e-5", f"x0 - {low} >= 0.999", "x0 <= x1"]:
            truth = exact.wmi(query)
            _, compute = engine.combination([(fmpq(1), engine.problem.restate(model.formula(query)))])
            for level in (0, 1, 3):
                try:
                    number = compute(engine.levels[level])
                except Imprecise:
                    continue
                assert abs(centre(number) - fmpq(truth.numerator, truth.denominator)) <= radius(number)
                checked += 1
    assert checked > 30


def test_messages_that_pull_apart(monkeypatch):
    model = fubini.Model(
        [f"abs(x{i} - x{i + 1}) <= 0.03" for i in range(6)],
        "x0**40 * (1 - x6)**35",
        bounds={f"x{i}": (0, 1) for i in range(7)},
    )
    truth = fubini.compile(model, exact=True)
    monkeypatch.setattr(Pieces, "is_heavy", lambda *_: True)
    circuit = fubini.compile(model)
    for query in (None, "x0 <= 0.1", "x3 >= 0.9"):
        assert circuit.wmi(query) == pytest.approx(float(truth.wmi(query)), rel=1e-9, abs=0)


def test_a_long_sum_of_incommensurable_terms():
    generator = random.Random(0)
    sizes = [generator.uniform(0.5, 1.5) for _ in range(40)]
    total = " + ".join(f"{size} * x{i}" for i, size in enumerate(sizes))
    circuit = fubini.compile(fubini.Model(f"{total} <= 30", bounds={f"x{i}": (0, 1) for i in range(40)}))
    half = sum(Fraction(repr(size)) for size in sizes) / 2
    assert circuit.width == 1
    assert circuit.wmi(f"{total} <= {half.numerator} / {half.denominator}") == pytest.approx(0.5, rel=1e-9)
    corner = 0.4**40 / math.factorial(40) / math.prod(sizes)
    assert circuit.wmi(f"{total} <= 0.4") == pytest.approx(corner, rel=1e-9, abs=0)


def test_a_mean_that_cancels_comes_back_from_a_model_with_no_exact_pass():
    generator = random.Random(1)
    support = [f"abs(x{i} - {generator.uniform(0.6, 1.4):.3f} * x{i + 1}) <= 0.7" for i in range(24)]
    circuit = fubini.compile(fubini.Model(support, bounds={f"x{i}": (-1, 1) for i in range(25)}))
    assert circuit.marginal("x3").mean == 0  # by symmetry
    assert circuit.expectation("x3 + 1e-5") == pytest.approx(1e-5, rel=1e-9)


def test_a_weight_of_high_degree_on_a_simplex():
    weight = "(1 + x + 0.1*y)**40 * (2 - z + 0.3*x*y)**20"
    model = fubini.Model("x + y + z <= 1", weight, bounds=dict.fromkeys("xyz", (0, 1)))
    assert fubini.compile(model).wmi() == pytest.approx(float(fubini.compile(model, exact=True).wmi()), rel=1e-9)
    dirichlet = fubini.Model("x + y + z <= 1", "(1 - x - y - z)**6 * (x + y)**40", bounds=model.bounds)
    truth = Fraction(math.factorial(6) * math.factorial(41), math.factorial(49))
    assert fubini.compile(dirichlet).wmi() == pytest.approx(float(truth), rel=1e-9)


def beta_cdf(heads, tails, t):
    """The posterior probability that a coin's bias is below t, as a binomial tail."""
    n, (a, b) = heads + tails + 1, Fraction(str(t)).as_integer_ratio()
    return 1 - Fraction(sum(math.comb(n, k) * a**k * (b - a) ** (n - k) for k in range(heads + 1)), b**n)


@pytest.mark.parametrize(("heads", "tails"), [(100, 100), (50, 450), (0, 2000), (500, 4500)])
def test_the_posterior_of_a_coin(heads, tails):
    circuit = fubini.compile(fubini.Model(weight=f"p**{heads} * (1 - p)**{tails}", bounds={"p": (0, 1)}))
    p, mean = circuit.marginal("p"), (heads + 1) / (heads + tails + 2)
    assert circuit.log_wmi() == pytest.approx(
        -math.log((heads + tails + 1) * math.comb(heads + tails, heads)), abs=1e-9
    )
    points = [round(mean * k, 4) for k in (0.5, 1, 1.1)]
    shares = [float(beta_cdf(heads, tails, t)) for t in points]
    assert p.cdf(points) == pytest.approx(shares, rel=1e-9, abs=0)
    assert p.quantile(shares) == pytest.approx(points, rel=1e-9)
    assert p.variance == pytest.approx(mean * (1 - mean) / (heads + tails + 3), rel=1e-9)
    assert p.pdf(np.linspace(0, 1, 20_001)).mean() == pytest.approx(1, rel=0.06)
    assert circuit.sample(1000, 0)["p"].mean() == pytest.approx(mean, abs=0.15 * p.variance**0.5)


def test_two_coins_with_thousands_of_tosses():
    """Pr(q > p) is a finite sum of beta functions."""
    (a, b), (c, d) = (301, 2701), (341, 2661)
    weight = f"p**{a - 1} * (1 - p)**{b - 1} * q**{c - 1} * (1 - q)**{d - 1}"

    def beta(m, n):
        return Fraction(m + n, m * n * math.comb(m + n, m))

    truth = sum(beta(a + i, b + d) / ((d + i) * beta(1 + i, d)) for i in range(c)) / beta(a, b)
    circuit = fubini.compile(fubini.Model(weight=weight, bounds=dict.fromkeys("pq", (0, 1))))
    assert circuit.probability("q > p") == pytest.approx(float(truth), rel=1e-9)


def test_levels_in_extended_floats_are_skipped_where_those_are_doubles(monkeypatch):
    def floats_tried():
        engine = solved(random_tree(0, "positive", 0, size=6)).engine
        return {
            accuracy.dtype for _, accuracy in engine.levels.attempts(lambda level: level.algebra.accuracy) if accuracy
        }

    assert ("longdouble" in floats_tried()) == (np.finfo(np.longdouble).eps < np.finfo(float).eps)
    monkeypatch.setattr(np, "longdouble", np.float64)
    assert floats_tried() == {"float64"}


def test_a_coin_that_always_fell_heads():
    p = fubini.compile(fubini.Model(weight="p**3000", bounds={"p": (0, 1)})).marginal("p")
    assert p.quantile([0.01, 0.5]) == pytest.approx(np.array([0.01, 0.5]) ** (1 / 3001), rel=1e-12)
