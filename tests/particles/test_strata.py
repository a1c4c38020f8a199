"""Small cases that one run of particles would miss, against exact arithmetic."""

import math

import pytest

import fubini
from tests.cases import cube

TRIANGLE = "x + y <= 1 and y + z <= 1 and x + z <= 1"


def sampled(model, **options):
    circuit = fubini.compile(model, max_width=0, **options)
    assert circuit.method == "sampling"
    return circuit


@pytest.mark.parametrize("options", [{}, {"tolerance": 0.02}], ids=["max_width", "tolerance"])
@pytest.mark.parametrize(
    ("support", "weight", "ask"),
    [
        (TRIANGLE, "1", lambda c: c.probability("x > 0.99 or y < 1e-7")),
        (TRIANGLE, "1", lambda c: c.probability("x > 0.99 or x + y + z > 1.49")),
        (TRIANGLE, "1", lambda c: c.probability("max(x, y - 0.004) > 0.99")),
        (TRIANGLE, "1", lambda c: c.expectation("x + (1e7 if x + y + z > 1.49 else 0)")),
        (TRIANGLE, "1e7 if x + y + z > 1.49 else 1", lambda c: c.wmi()),
        (TRIANGLE, "1e6 if 0.1 < x < 0.100001 else 1", lambda c: c.probability("y < 0.3")),
        (f"({TRIANGLE}) or x + y + z > 2.99", "1e7 if x + y > 1.5 else 1", lambda c: c.marginal("x").mean),
        ("(x < 0.01 or x > 0.9996) and y < z + x", "1", lambda c: c.wmi()),
        (f"({TRIANGLE}) and (a or b)", "1", lambda c: c.wmi("a")),
    ],
)
def test_no_case_is_lost(support, weight, ask, options):
    model = fubini.Model(support, weight, bounds=cube("xyz"))
    found, truth = ask(sampled(model, **options)), ask(fubini.compile(model, exact=True))
    assert abs(found - truth) <= found.error <= options.get("tolerance", 0.3) * truth


def test_samples_come_from_every_part():
    model = fubini.Model(TRIANGLE, "1e6 if 0.1 < x < 0.100001 else 1", bounds=cube("xyz"))
    x = sampled(model).sample(2000, seed=0)["x"]
    truth = fubini.compile(model).probability("0.1 < x < 0.100001")
    assert ((x > 0.1) & (x < 0.100001))[:1000].mean() == pytest.approx(truth, abs=0.05)


def test_a_mean_far_from_zero_keeps_its_digits():
    model = fubini.Model("x + y <= 2e9 + 1", bounds=cube("xy", 10**9, 10**9 + 1))
    mean = sampled(model).marginal("x").mean
    assert abs(mean - 1e9 - 1 / 3) <= mean.error < 0.01


def test_an_observed_real_has_no_variance():
    circuit = sampled(fubini.Model("x + y + z + w <= 1 or x < y - z", bounds=cube("xyzw"))).condition(values={"w": 0.5})
    assert circuit.marginal("w").variance == 0 and math.isfinite(circuit.marginal("x").variance.error)


def test_a_quantile_beyond_the_particles_is_refused():
    with pytest.raises(fubini.BudgetError, match="too long"):
        sampled(fubini.Model(TRIANGLE, bounds=cube("xyz")), tolerance=0.01).marginal("x").quantile(1e-9)


def test_a_narrow_part_does_not_loosen_the_mean_of_the_whole():
    support = "(0.9 < x < 0.901 or 0.1 < x < 0.101) and abs(y - z) >= 0.3 * x"
    model = fubini.Model(support, "1 + 9 * y * z", bounds=cube("xyz"))
    found, truth = sampled(model, tolerance=2e-3).expectation("x"), fubini.compile(model).expectation("x")
    assert abs(found - truth) <= found.error <= 2e-3 * truth
