"""Integers, categories and point masses beside densities, and the structure that the compiler must find itself."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

import fubini
from tests.queries.test_smooth import nine, solve

CLAIMS = "total = 0\nfor _ in range(12):\n    if bernoulli(0.2):\n        total += gamma(2, 50)"
SCHOOLS = """
school = choice(["north", "south"], p=[0.4, 0.6])
absent = poisson(2 if school == "north" else 5)
mark = normal(70 - 2 * absent, 8)
"""


def test_counts():
    circuit = solve("k = poisson(4.3)\nm = poisson(20.5)\nt = k + m")
    assert circuit.probabilities(["t > 90", "k > 150"]) == nine(
        [stats.poisson.sf(90, 24.8), stats.poisson.sf(150, 4.3)]
    )
    assert circuit.probabilities(["k == 2.5", "k < 0"]) == [0, 0]
    assert circuit.expectation("k", given="t == 30") == nine(30 * 4.3 / 24.8)
    assert circuit.condition(values={"k": 500}).log_wmi() == pytest.approx(stats.poisson.logpmf(500, 4.3), abs=1e-9)
    assert circuit.marginal("t")[20] == nine(stats.poisson.pmf(20, 24.8))


def test_a_thinned_count():
    circuit = solve("n = poisson(20)\nk = binomial(n, 0.3)\nobserve(normal(k, 1), 9.2)")
    assert circuit.wmi() == nine(sum(stats.poisson.pmf(k, 6) * stats.norm.pdf(9.2, k) for k in range(60)))


def test_a_count_of_many_events():
    assert solve("n = sum(bernoulli(0.3) for _ in range(200))").probability("n == 70") == nine(
        stats.binom.pmf(70, 200, 0.3)
    )


def test_a_walk_on_the_integers():
    circuit = solve("path = cumsum([choice([-1, 1]) for _ in range(30)])")
    assert circuit.probability("all(x > 0 for x in path)") == nine(math.comb(30, 15) / 2**31)
    assert circuit.expectation("abs(path[-1])") == nine(30 * math.comb(30, 15) / 2**30)


def test_a_loop_that_stops():
    """The uniforms that it takes to pass 1 number more than n with probability 1 / n!."""
    circuit = solve("s = n = 0\nfor _ in range(12):\n    s += random()\n    n += 1\n    if s > 1:\n        break")
    assert circuit.probability("n > 4") == nine(1 / 24)
    assert circuit.expectation("n") == nine(sum(1 / math.factorial(k) for k in range(12)))


def test_a_program_in_fractions():
    text = "a, b = integers(1, 7, size=2)\nu = uniform(0, a)\ny = u if bernoulli(0.3) else 0"
    circuit, harmonic = fubini.compile(fubini.program(text), exact=True), sum(Fraction(1, k) for k in range(1, 7))
    assert circuit.marginal("a + b") == {k: Fraction(6 - abs(k - 7), 36) for k in range(2, 13)}
    assert (circuit.probability("y == 0"), circuit.expectation("y")) == (Fraction(7, 10), Fraction(21, 40))
    assert circuit.marginal("y").cdf(1) == Fraction(7, 10) + harmonic / 20


def test_a_point_mass_beside_a_density():
    circuit = solve(CLAIMS)
    total, counts = circuit.marginal("total"), np.arange(1, 13)
    shares = stats.binom.pmf(counts, 12, 0.2)
    assert (total.is_continuous, total.quantile(0.01)) == (False, 0)
    assert total.cdf(300) == nine(0.8**12 + shares @ stats.gamma.cdf(300, 2 * counts, scale=50))
    assert circuit.condition(values={"total": 0}).wmi() == nine(0.8**12)
    assert circuit.condition(values={"total": 300}).wmi() == nine(shares @ stats.gamma.pdf(300, 2 * counts, scale=50))


def test_an_observed_maximum():
    circuit = solve("x = [exponential(1), exponential(2), exponential(3)]\nm = max(x)").condition(values={"m": 2})
    laws = [stats.expon(scale=scale) for scale in (1, 2, 3)]
    parts = [law.pdf(2) / law.cdf(2) * math.prod(each.cdf(2) for each in laws) for law in laws]
    assert [circuit.wmi(), circuit.probability("x[0] == 2")] == nine([sum(parts), parts[0] / sum(parts)])


@pytest.mark.parametrize(
    ("support", "bounds"),
    [("(loss == 0) if not claim else (0 <= loss <= 100)", {}), ("k == 1 or k == 2", {"k": (0, 3)})],
)
def test_an_equality_that_removes_a_case_is_refused(support, bounds):
    with pytest.raises(fubini.ModelError, match=r"integers|program|over"):
        fubini.compile(fubini.Model(support, bounds=bounds))


def test_declared_integers_and_categories():
    model = fubini.Model(
        "(k == 1 or k == 2) and 0 <= x <= k", "3 if c == 'a' else 1", integers=["k"], categories={"c": ["a", "b"]}
    )
    circuit = fubini.compile(model, exact=True)
    assert (circuit.wmi(), circuit.marginal("c")) == (12, {"a": Fraction(3, 4), "b": Fraction(1, 4)})
    assert circuit.marginal("k") == {1: Fraction(1, 3), 2: Fraction(2, 3)}


def test_a_plan_in_durations_stays_narrow():
    """Each stage is the later of two uniforms, whose mean is 2/3."""
    circuit = solve("done = 0\nfor _ in range(8):\n    done = max(done + random(), done + random())")
    assert circuit.expectation("done") == nine(16 / 3)
    assert circuit.probability("done < 1") == nine(2**8 / math.factorial(16))


def test_a_sum_of_absolute_values():
    circuit = solve("s = sum(abs(laplace(0, 1)) for _ in range(15))")
    assert circuit.probability("s > 30") == nine(stats.gamma.sf(30, 15))


def test_samples_have_strings_and_integers_and_heed_the_evidence():
    circuit = solve(SCHOOLS)
    for evidence in "absent > 3", "absent > 12":  # common enough to reject runs, and too rare
        draws = circuit.sample(4000, seed=0, given=evidence)
        assert draws["absent"].dtype.kind == "i"
        assert set(draws["school"]) <= {"north", "south"}
        assert draws["absent"].min() > int(evidence.split()[-1])
        assert np.mean(draws["school"] == "north") == pytest.approx(
            circuit.marginal("school", given=evidence)["north"], abs=0.03
        )
        assert np.std(draws["mark"] + 2 * draws["absent"]) == pytest.approx(8, rel=0.05)


@pytest.mark.parametrize("text", [SCHOOLS + "query(mark > 60)", CLAIMS + "\nquery(total > 300)"])
def test_a_saved_program_answers_the_same(text, tmp_path):
    (circuit := solve(text)).save(tmp_path / "program.fubini")
    loaded = fubini.load(tmp_path / "program.fubini")
    assert loaded.model.query_texts == circuit.model.query_texts
    assert loaded.probabilities(loaded.model.query_texts) == nine(circuit.probabilities(circuit.model.queries))
    assert list(loaded.sample(2, seed=0)) == list(circuit.sample(2, seed=0))


def test_the_cut_of_a_count_follows_every_verb():
    circuit, counts = solve("k = poisson(3)\nobserve(k > 36)\nx = normal(k, 1)"), np.arange(37, 99)
    shares = stats.poisson.pmf(counts, 3) / stats.poisson.sf(36, 3)
    x = circuit.marginal("x")
    assert x.cdf(37) == nine(shares @ stats.norm.cdf(37, counts))
    assert x.variance == nine(1 + shares @ (counts - shares @ counts) ** 2)
    assert circuit.sample(20_000, seed=0)["k"].mean() == pytest.approx(shares @ counts, abs=0.01)


def test_the_cut_of_a_count_follows_a_growing_term():
    circuit = solve("k = poisson(3)\nx = normal(k, 1)")
    assert circuit.expectation("exp(3 * k)") == nine(math.exp(3 * math.expm1(3)))
    assert circuit.expectation("exp(2 * x)") == nine(math.exp(2 + 3 * math.expm1(2)))
    assert circuit.expectation("k**30") == nine(sum(stats.poisson.pmf(k, 3) * k**30 for k in range(200)))
    assert circuit.log_wmi("k == 1000") == pytest.approx(stats.poisson.logpmf(1000, 3), abs=1e-9)


def test_a_count_beside_a_real():
    circuit = solve("k = poisson(1)\nx = uniform(0, 4)\nobserve(1 < x < 3)\nobserve(x + k > 2)")
    assert circuit.marginal("x").quantile([0, 1]).tolist() == [1, 3]
    circuit = solve("v = max(poisson(1), random())")
    assert circuit.condition(values={"v": 0.77}).wmi() == nine(1 / math.e)
    assert solve("v = 4 + poisson(1) + random()").marginal("v").variance == nine(13 / 12)


def test_a_value_too_rare_for_floats_leaves_the_others():
    shares = solve("k = poisson(3)\nobserve(normal(k, 1), 50)").marginal("k")
    assert (shares[0], sum(shares.values())) == (0, nine(1))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("x = min(2, exponential(1) + 3)", {}),
        ("x = normal(0, 1)", {"x": 0.77}),
        ("y = random()\nx = max(2 * y, y)", {"x": 0.77}),
    ],
)
def test_a_constant_has_no_variance(text, values):
    assert solve(text).condition(values=values).marginal("x").variance == 0


def test_an_observed_value_prefers_a_probability_to_a_density():
    text = "wet = bernoulli(0.5)\nobserve(exponential(2) if wet else 0, rain)"
    assert [solve(text, rain=rain).probability("wet") for rain in (0, 1.5)] == [0, 1]
    assert solve("b = bernoulli(0.5)\nobserve(normal(0, 1) if b else poisson(1), -1)").probability("b") == 1


def test_values_whose_order_would_matter_are_refused():
    circuit = solve("b = bernoulli(0.5)\nx = normal(0, 1) if b else 0\ny = 0 if b else normal(0, 2)")
    with pytest.raises(fubini.MassError, match="one after another"):
        circuit.condition(values={"x": 0, "y": 0})


def test_many_observed_sums():
    circuit = solve("x = normal(0, 1)\nz = [x + exponential(1) for _ in range(40)]")
    circuit = circuit.condition(values={f"z[{i}]": 50 + i for i in range(40)})
    assert circuit.expectation("x") == nine(stats.truncnorm.mean(-np.inf, 10, 40))


@pytest.mark.parametrize("options", [{}, {"max_width": 0}])
def test_an_observed_maximum_of_unbounded_draws(options):
    model = fubini.program(
        "k = binomial(3, 0.3)\nx = normal(0.5, 1)\ny = normal(x, 1)\nd = abs(max(y, x))\nm = min(6, abs(d))"
    )
    found = fubini.compile(model, **options).condition(values={"m": 0.77}).probability("d + k > 3")
    assert abs(found - 0.027) <= found.error + 1e-15 < 0.01


def test_a_binomial_that_is_decided():
    """With k = 0, 1, 2 or 3, the event has the probabilities that the same model gives without it."""
    text = "x, y, z = uniform(-1, 3, size=3)\nd = z / 2 if z > k else x"
    parts = [solve(text, k=k).probability("max(x, d) <= y") for k in range(4)]
    whole = solve("k = binomial(3, 0.3)\n" + text).probability("max(x, d) <= y")
    assert whole == nine(stats.binom.pmf(range(4), 3, 0.3) @ parts)


def test_integers_with_very_many_values():
    circuit = fubini.compile(fubini.program("a, b = integers(0, 10**9, size=2)"), exact=True)
    assert circuit.probabilities(["a < 5", "a < b"]) == [Fraction(5, 10**9), Fraction(10**9 - 1, 2 * 10**9)]
    assert circuit.expectation("a") == Fraction(10**9 - 1, 2)


def test_samples_keep_a_tie_between_defined_values():
    text = "v = 4.5 - 2 * uniform(-1, 1)\nb = bernoulli(0.5)\nw = 4.5 if b else v\nless = w < v\nrows = [[v, 1], [w]]"
    draws = solve(text).sample(500, seed=0)
    assert not draws["less"][~draws["b"]].any()
    assert solve(text).sample(500, seed=0, given="w < v")["b"].all()


@pytest.mark.parametrize("count", [4, 5])
def test_order_statistics_given_the_least(count):
    """Exponentials forget: the gaps above the least have the means 1 / (count - 1), ..., 1."""
    circuit = solve(f"s = sorted(exponential(1, size={count}))").condition(values={"s[0]": 1})
    assert circuit.expectation("s[2]") == nine(1 + 1 / (count - 1) + 1 / (count - 2))


@pytest.mark.parametrize(
    ("support", "count"),
    [
        ("abs(k) == 2 and abs(m) <= 0", 2),
        ("abs(k) + abs(m) == 2", 8),
        ("max(k, m) == 3 and k >= 0 and m >= 0", 7),
        ("m == 0 and 0 <= x <= 1 and (k if x < 0.5 else 3 + x + abs(k)) <= 2 and k >= 2", 0.5),
    ],
)
def test_equalities_bound_integers(support, count):
    assert (
        fubini.compile(
            fubini.Model(support, integers=["k", "m"], bounds={"x": (0, 1)} if "x <" in support else {})
        ).wmi()
        == count
    )


def test_a_long_sum_of_rare_claims():
    counts = np.arange(1, 121)
    tail = stats.binom.pmf(counts, 120, 0.4) @ stats.gamma.sf(6000, counts, scale=94)
    total = solve("total = sum(exponential(94) if bernoulli(0.4) else 0 for _ in range(120))").marginal("total")
    assert total.quantile(1 - tail) == nine(6000)


@pytest.mark.parametrize("noise", ["uniform(0, 1) - uniform(0, 1)", "laplace(0, 1 / 3)"])
def test_a_point_mass_on_a_kink_counts_once(noise):
    """The maximum is a + max(0, noise), and either noise has a mean of 1/6 above zero."""
    circuit = solve(f"a = abs(random() - random())\ny = a + {noise}\nd = max(y, a)")
    assert circuit.expectation("d") == nine(1 / 2)
    assert sum(circuit.probabilities(["d >= 0.5", "d < 0.5"])) == nine(1)


def test_the_place_of_the_least_of_many():
    """Each of some exponentials comes first in proportion to its rate."""
    circuit = solve("times = exponential([1 / rate for rate in range(1, 11)])\nfirst = argmin(times)")
    assert circuit.marginal("first") == nine({place: (place + 1) / 55 for place in range(10)})
    draws = circuit.sample(100, seed=0)
    assert (draws["times"].argmin(axis=1) == draws["first"]).all()
    assert solve("first = argmax(integers(0, 2, size=5))").marginal("first")[0] == nine(17 / 32)


def test_a_tie_is_seen_whatever_was_asked_before():
    circuit = solve("a = max(random(), random())\nd = a + (random() if bernoulli(0.5) else 0)")
    assert circuit.probabilities(["d > 0.5", "d == a", "d <= a"]) == nine([41 / 48, 0.5, 0.5])


def test_a_constant_operand_does_not_take_the_density_at_its_value():
    circuit = solve("x, z = uniform(0, 3, size=2)\ny = max(min(x, 1), z, x)")
    assert circuit.condition(values={"y": 1}).wmi() == nine(2 / 9)


def test_a_mean_that_is_zero_in_every_run():
    assert solve("x, z = normal(0, 1, size=2)\nm = max(x, z)").expectation("m - x", given="x > z") == 0


def test_an_observed_sum_of_minima():
    text = "x = normal(1, 1)\nu = random() if {} else 1\nd = min(u, 0.5) + min(x, 1)"
    coin, race = (
        solve(text.format(each)).condition(values={"d": 1.27}) for each in ("bernoulli(0.5)", "normal() > normal()")
    )
    assert race.probability("u > x") == nine(coin.probability("u > x"))


def test_a_place_among_sorted_draws():
    """The k-th of n exponentials is a sum of gaps with the means 1 / n, 1 / (n - 1), ..."""
    circuit, gaps = solve("t = sort(exponential(1, size=9))[3] - 1"), 1 / np.arange(9, 5, -1)
    assert circuit.probability("t > 0") == nine(stats.binom.cdf(3, 9, 1 - 1 / math.e))
    assert circuit.expectation("t") == nine(gaps.sum() - 1)
    circuit = solve("t = sort(exponential(1, size=9))[3]")
    t = circuit.marginal("t")
    assert [t.variance, t.pdf(1)] == nine([gaps @ gaps, stats.beta.pdf(1 - 1 / math.e, 4, 6) / math.e])
    assert t.quantile(0.3) == nine(-math.log1p(-stats.beta.ppf(0.3, 4, 6)))


def test_the_median_of_dice_and_of_uniforms_in_fractions():
    circuit = fubini.compile(fubini.program("m = median(integers(0, 2, size=7))\nu = sorted(random(7))[1]"), exact=True)
    assert (circuit.marginal("m")[1], circuit.expectation("u")) == (Fraction(1, 2), Fraction(1, 4))


@pytest.mark.parametrize(
    "text",
    [
        "peak = max(0, max(cumsum(normal(0, 1, size=20))))",
        "x = peak = 0\nfor _ in range(20):\n    x += normal()\n    peak = max(peak, x)",
    ],
)
def test_the_running_maximum_of_a_walk(text):
    """By Spitzer's identity, its mean is the sum of E[max(x, 0)] / k over the steps k."""
    circuit = solve(text)
    assert circuit.expectation("peak") == nine(sum(1 / math.sqrt(math.tau * k) for k in range(1, 21)))
    assert circuit.marginal("peak").cdf(0) == nine(math.comb(40, 20) / 4**20)


def test_a_window_over_a_table_with_a_short_range():
    """Given y, the two events are one."""
    circuit = solve("a = max(abs(random() - random()), random())\ny = a + exponential(1) - random()")
    given = circuit.condition(values={"y": 0.77})
    assert given.probability("y < a") == nine(circuit.condition(values={"y": 0.77}).probability("a > 0.77"))
