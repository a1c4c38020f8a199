"""Smooth densities keep the promise of nine digits: in tails, at infinite ends, far from zero and after surprises."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import fubini

LAWS = {
    "normal(3, 2)": stats.norm(3, 2),
    "lognormal(1.5, 0.75)": stats.lognorm(0.75, scale=math.exp(1.5)),
    "exponential(2.5)": stats.expon(scale=2.5),
    "gamma(0.3, 2)": stats.gamma(0.3, scale=2),
    "gamma(7.25, 0.5)": stats.gamma(7.25, scale=0.5),
    "weibull(0.6)": stats.weibull_min(0.6),
    "laplace(-1, 0.5)": stats.laplace(-1, 0.5),
    "logistic(2, 3)": stats.logistic(2, 3),
}


def solve(text, tolerance=None, **data):
    return fubini.compile(fubini.program(text, **data), tolerance=tolerance)


def nine(truth):
    return pytest.approx(truth, rel=1e-9, abs=0)


@pytest.mark.parametrize("draw", LAWS)
def test_each_family_in_its_bulk_and_both_tails(draw):
    circuit, law = solve(f"x = {draw}"), LAWS[draw]
    for share in 1e-40, 1e-5, 0.3:
        low, high = float(law.ppf(share)), float(law.isf(share))
        assert circuit.probability(f"x < {low!r}") == nine(law.cdf(low))
        assert circuit.probability(f"x > {high!r}") == nine(law.sf(high))
    x = circuit.marginal("x")
    assert [x.mean, x.variance, x.quantile(0.9), x.pdf(1.5)] == nine([*law.stats(), law.ppf(0.9), law.pdf(1.5)])


def test_densities_that_are_infinite_at_an_end():
    circuit, total = solve("a = gamma(0.05, 2)\nb = gamma(0.3, 2)\ns = a + b"), stats.gamma(0.35, scale=2)
    assert circuit.probabilities(["s < 1e-30", "s > 200"]) == nine([total.cdf(1e-30), total.sf(200)])
    assert circuit.probability("a < b") == nine(stats.beta.cdf(0.5, 0.05, 0.3))
    assert circuit.condition(values={"s": 2}).expectation("a") == nine(2 / 7)
    assert solve("p = beta(0.5, 0.5)").probability("p > 0.999999999999") == nine(stats.beta.cdf(1e-12, 0.5, 0.5))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    mean=st.sampled_from([0.0, -3.7, 1e9 + 0.125]),
    spread=st.sampled_from([2.0**-10, 1.0, 3e4]),
    noise=st.sampled_from([1e-4, 0.37, 50.0]),
    surprise=st.integers(-30, 30),
)
def test_a_normal_observed_with_noise(mean, spread, noise, surprise):
    """The posterior is normal, also where the value is thirty deviations from what was expected."""
    noise, width = noise * spread, math.hypot(spread, noise * spread)
    gap = round(surprise * width * 1024) / 1024
    circuit = solve("x = normal(m, s)\nobserve(normal(x, n), m + gap)", m=mean, s=spread, n=noise, gap=gap)
    assert circuit.log_wmi() == pytest.approx(stats.norm.logpdf(gap, 0, width), abs=1e-9)
    assert circuit.marginal("x").variance == nine((spread * noise / width) ** 2)
    assert circuit.expectation("x - m + s") == nine(gap * (spread / width) ** 2 + spread)


def test_an_observation_that_closed_forms_do_not_cover():
    circuit = solve("x = logistic(0, 1)\nobserve(laplace(x, 0.01), 40)")

    def mass(low):
        parts = [(low, 40), (40, 41)]
        weight = lambda t: stats.logistic.pdf(t) * stats.laplace.pdf(40, t, 0.01)  # noqa: E731
        return sum(integrate.quad(weight, *ends, epsabs=0, epsrel=1e-12)[0] for ends in parts)

    assert circuit.wmi() == nine(mass(39))
    assert circuit.probability("x > 39.99") == nine(mass(39.99) / mass(39))


def test_a_filter_is_kalmans():
    readings = np.round(np.random.default_rng(0).normal(500, 1, 40), 3).tolist()
    circuit = solve(
        "x = normal(500, 2)\nfor y in ys:\n    x = normal(x, 0.3)\n    observe(normal(x, 0.7), y)", ys=readings
    )
    mean, variance, log_density = 500, 4, 0
    for reading in readings:
        variance += 0.09
        log_density += stats.norm.logpdf(reading, mean, math.sqrt(variance + 0.49))
        gain = variance / (variance + 0.49)
        mean, variance = mean + gain * (reading - mean), variance * (1 - gain)
    assert circuit.log_wmi() == pytest.approx(log_density, abs=1e-9)
    assert circuit.probability("x > 502") == nine(stats.norm.sf(502, mean, math.sqrt(variance)))


def test_millions_of_flips():
    circuit = solve("p = beta(2, 3)\nobserve(binomial(5000000, p), 1234567)")
    assert circuit.expectation("p") == nine(1234569 / 5000005)


@pytest.mark.parametrize("step", ["normal(0, 1)", "laplace(0, 1)"])
def test_a_symmetric_walk_stays_positive(step):
    """Sparre Andersen's theorem, whatever the steps."""
    circuit = solve(f"path = cumsum([{step} for _ in range(12)])")
    assert circuit.probability("all(x > 0 for x in path)") == nine(math.comb(24, 12) / 4**12)


def test_three_normals():
    circuit = solve("a, b, c = normal(0, 1, size=3)")
    assert circuit.probability("a < b < c") == nine(1 / 6)
    assert circuit.expectation("max(a, b, c)") == nine(1.5 / math.sqrt(math.pi))
    assert circuit.marginal("max(a, b) + c").variance == nine(2 - 1 / math.pi)
    assert circuit.expectation("exp(a - b)") == nine(math.e)


def test_an_exponential_weight_on_an_unbounded_range():
    circuit = fubini.compile(fubini.Model("x > 0 and y > 0", ["x * (1 + y**2)", "exp(-x - 2*y)"]))
    assert [circuit.wmi(), circuit.expectation("x")] == nine([0.75, 2])


@pytest.mark.parametrize(("support", "weight"), [("x > 0", "exp(x)"), ("x > y", "exp(-x**2)")])
def test_an_infinite_integral_is_refused(support, weight):
    with pytest.raises(fubini.ModelError, match=r"finite|bound"):
        fubini.compile(fubini.Model(support, weight))


def test_exact_refuses_a_smooth_density_by_name():
    with pytest.raises(fubini.ModelError, match="normal"):
        fubini.compile(fubini.program("x = normal(0, 1)\nquery(x > 1)"), exact=True)


@pytest.mark.parametrize("narrow", [1e-9, 0.01, 1])
@pytest.mark.parametrize("shape", [1, 3])
def test_a_sum_of_parts_of_very_different_widths(narrow, shape):
    """Noise of variance v adds v / 2 times the second derivative to a smooth tail, and so on."""
    circuit, law = solve(f"y = gamma({shape}, 1000) + normal(0, {narrow})"), stats.gamma(shape, scale=1000)
    points, weights = np.polynomial.hermite_e.hermegauss(20)
    assert circuit.probability("y > 2000") == nine(law.sf(2000 + narrow * points) @ weights / weights.sum())
    assert circuit.marginal("y").variance == nine(law.var() + narrow**2)


def test_a_heavy_tail_beside_a_narrow_part():
    assert solve("y = lognormal(0, 4) + normal(0, 1)").expectation("y**2") == nine(math.exp(32) + 1)


@pytest.mark.parametrize(
    ("draw", "mean"), [("lognormal(20, 1e-6)", math.exp(20) * math.exp(5e-13)), ("gamma(1e8, 0.3)", 3e7)]
)
def test_the_error_of_a_sharp_peak(draw, mean):
    found = solve(f"x = {draw}").expectation("x")
    assert abs(found - mean) <= found.error + 1e-15 * mean <= 1e-9 * mean


def test_quantiles_at_the_ends():
    assert solve("x = 2 + exponential(1)").marginal("x").quantile([0, 1]).tolist() == [2, math.inf]
    assert solve("x = normal(0, 1)").marginal("x").quantile(0) == -math.inf
    assert solve("x = gamma(0.01)").marginal("x").quantile(0.5) == nine(stats.gamma.ppf(0.5, 0.01))
    assert solve("y = normal(0, 1) + exponential(3)").marginal("y").quantile(1 - Fraction(1, 2**40)) == nine(
        120 * math.log(2) + 1 / 6
    )


@pytest.mark.parametrize("text", ["x = uniform(0, 4)\nobserve(x <= 2)", "x = exponential(1)\nobserve(x >= 4)"])
def test_there_is_no_density_where_an_observation_has_cut_it_off(text):
    x = solve(text).marginal("x")
    assert [x.pdf(3), *x.pdf(np.array([2.5, 3.5]))] == [0, 0, 0]


def test_a_comparison_far_in_a_steep_tail():
    assert solve("x = uniform(10, 12)\ny = weibull(3)").log_wmi("x < y") < -1000
    assert solve("x = uniform(0, 12)\ny = weibull(30)").probability("x < y") == nine(math.gamma(31 / 30) / 12)


def test_an_infinite_mean_is_refused():
    with pytest.raises(fubini.ModelError, match="not finite"):
        solve("x = normal(0, 1)").expectation("exp(0.5 * x**2)")


@pytest.mark.parametrize("shape", [0.05, 0.2])
def test_a_comparison_of_two_poles(shape):
    assert solve(f"x, y = gamma({shape}, [1, 2])").probability("x < y") == nine(stats.beta.cdf(2 / 3, shape, shape))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6), origin=st.sampled_from([0, 1e8]), floor=st.sampled_from([-1, 0, 6]))
def test_a_gaussian_tree_in_a_box(seed, origin, floor):
    """Against the same tree with a further factor that is all but flat, whose messages are tabulated."""
    rng, lines = np.random.default_rng(seed), [f"x0 = normal({origin}, 1)"]
    for i in range(1, 6):
        slope, spread, low = rng.uniform([-1.2, 0.1, floor - 1], [1.2, 2, floor]).round(3)
        lines.append(f"x{i} = normal({origin} + {slope} * (x{rng.integers(i)} - {origin}), {spread})")
        lines.append(f"observe({low} < x{i} - {origin} < {low + rng.choice([0.01, 2, 100]):.3f})")
    tabulated = solve("\n".join([*lines, f"observe(logistic(x0, 1e9), {origin})"]))
    expected = tabulated.log_wmi() + math.log(4e9)
    assert solve("\n".join(lines)).log_wmi() == pytest.approx(expected, abs=3e-9)


@pytest.mark.parametrize("slope", ["1e-5", "1e-14", "1e-30", "1e-150", "1e-175", "1e-400"])
def test_two_reals_that_are_all_but_independent(slope):
    """To first order, a correlation r adds r times the product of the two densities."""
    circuit = solve(f"x = normal(0.3, 1)\ny = normal({slope} * (x - 0.3) + 0.7, 1)")
    expected = stats.norm.cdf(0.3) * stats.norm.cdf(0.7) + float(slope) * stats.norm.pdf(0.3) * stats.norm.pdf(0.7)
    assert circuit.probability("x > 0 and y > 0") == nine(expected)


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        ("gamma(0.1)", stats.gamma(0.1)),
        ("gamma(5e4)", stats.gamma(5e4)),
        ("beta(0.5, 2)", stats.beta(0.5, 2)),
        ("beta(900, 7)", stats.beta(900, 7)),
    ],
)
def test_many_draws_are_the_quantiles_of_their_shares(draw, law):
    shares = np.random.default_rng(0).random(5000)
    assert law.cdf(solve(f"x = {draw}").sample(5000, seed=0)["x"]) == pytest.approx(shares, abs=1e-8)
