"""`compile` with `max_width`, against exact inference."""

import itertools
import math

import numpy as np
import pytest

import fubini
from benchmarks import honesty
from benchmarks.loops import model_of
from tests.cases import WORKED_EXAMPLE, names

ORDERED = "2 if {x} < {y} else 1"


def graph(pairs, weight="1", support="True", own="1", bounds=(0, 1)):
    """A model with one weight and one constraint on each pair `{x}`, `{y}`, and a weight on each real `{x}`."""
    reals = sorted({name for pair in pairs for name in pair})
    weights = [weight.format(x=x, y=y) for x, y in pairs] + [own.format(x=x) for x in reals]
    return fubini.Model(
        [support.format(x=x, y=y) for x, y in pairs],
        " * ".join(f"({each})" for each in weights),
        bounds=dict.fromkeys(reals, bounds),
    )


def ring(size, *args, **kwargs):
    return graph(list(itertools.pairwise([*names(size), "x0"])), *args, **kwargs)


def assert_close(model, queries, error=0.005, log_error=0.01, max_width=1):
    circuit, exact = fubini.compile(model, max_width=max_width), fubini.compile(model)
    assert circuit.method == "recoin" and circuit.width <= max_width
    assert circuit.log_wmi() == pytest.approx(exact.log_wmi(), abs=log_error)
    assert circuit.probabilities(queries) == pytest.approx(exact.probabilities(queries), abs=error)
    return circuit


RING = ring(5, ORDERED, own="1 + {x}")


@pytest.fixture(scope="module")
def exact():
    return fubini.compile(RING)


@pytest.fixture(scope="module")
def circuit():
    return fubini.compile(RING, max_width=1)


@pytest.fixture(scope="module")
def spelt(circuit):
    """Spell a query about the ring, in which {x} and {y} are the cut edge, and {z} is the other neighbour of {x}."""
    ((x, (y,)),) = circuit.report.cuts
    z, far = (f"x{(int(x[1]) + steps * (int(x[1]) - int(y[1]))) % 5}" for steps in (1, 2))
    return lambda text: text.format(x=x, y=y, z=z, far=far)


def test_a_model_that_fits_is_solved_exactly():
    circuit = fubini.compile(WORKED_EXAMPLE, max_width=2, exact=True)
    assert (circuit.method, circuit.report, circuit.wmi() * 480) == ("exact", None, 11173)


def test_the_report_tells_what_was_done(circuit):
    report = circuit.report
    assert len(report.cuts) == 1 and report.literals >= 7
    assert report.iterations == len(report.history) > 1 and report.residual <= 5e-4
    assert fubini.compile(RING, max_width=1, literals=3).report.literals == 3


def test_the_weakest_edge_is_cut():
    weight = "(9 if x < y else 1) * (1.1 if y < z else 1) * (9 if z < w else 1) * (9 if x < w else 1)"
    ((name, others),) = fubini.compile(
        fubini.Model(weight=weight, bounds=dict.fromkeys("xyzw", (0, 1))), max_width=1
    ).report.cuts
    assert {name, *others} == {"y", "z"}


@pytest.mark.parametrize("max_width", [1, 2, 3])
def test_the_width_is_bounded(max_width):
    model = graph(list(itertools.combinations(names(5), 2)), "1 + {x} * {y}")
    assert_close(model, ["x0 < 0.5", "x4 < 0.2"], max_width=max_width)


def test_width_zero_takes_edges_that_fall_apart():
    model = ring(4, "2 if {x} < 0.5 or {y} < 0.3 else 1", own="1 + {x}")
    circuit = fubini.compile(model, max_width=0)
    assert circuit.width == 0 and circuit.wmi() == pytest.approx(fubini.compile(model).wmi(), rel=0.01)


@pytest.mark.parametrize(
    ("model", "max_width"),
    [
        (ring(4, support="{x} + {y} < 1.5"), 0),
        (ring(4, ORDERED), 0),
        (fubini.Model("x < y or y < z or x + z < 1", bounds=dict.fromkeys("xyz", (0, 1))), 1),
    ],
)
def test_a_factor_that_no_cut_can_split_is_sampled(model, max_width):
    circuit = fubini.compile(model, max_width=max_width)
    assert (circuit.method, circuit.width, circuit.report) == ("sampling", None, None)
    assert abs(circuit.wmi() - fubini.compile(model).wmi()) <= circuit.wmi().error < 0.03 * circuit.wmi()


@pytest.mark.parametrize(
    ("weight", "queries"),
    [
        ("3 if b_{x} and {x} < {y} else 1", ["b_x0", "b_x3 and x3 < x4"]),
        ("(3 if {x} < {y} else 1) if b else (2 if {x} + {y} < 1 else 1)", ["b", "b and x0 < 0.5"]),
        ("1 + ({x} - {y})**2 + max({x}, {y})", ["x0 < x1", "x0 < x4"]),
    ],
    ids=["own Booleans", "a shared Boolean", "a general weight"],
)
def test_booleans_and_general_weights(weight, queries):
    assert_close(ring(5, weight, own="1 + {x}"), ["x0 < 0.5", *queries], error=0.01, log_error=0.02)


def test_atoms_over_three_reals():
    support = "a + b + c < 2 and c + d + e > 1 and e + f - a < 1"
    model = fubini.Model(support, "1 + a", bounds=dict.fromkeys("abcdef", (0, 1)))
    assert_close(model, ["a < 0.5", "d < 0.3", "a + b + c < 1"], error=0.02, log_error=0.02)


@pytest.mark.parametrize(
    ("support", "weight"),
    [
        ("b ^ (x >= z)", "1 / 3 if z - x + y > 0 else (1 + x)**2"),
        ("x + y + z < 2 and x < z + 0.5", "1 + x"),
    ],
)
def test_a_pair_within_three_reals(support, weight):
    model = fubini.Model(support, weight, bounds=dict.fromkeys("xyz", (0, 1)))
    circuit, exact, queries = fubini.compile(model, max_width=1), fubini.compile(model), ["x < 0.5", "x < y", "x < z"]
    assert circuit.wmi() == pytest.approx(exact.wmi(), rel=0.05)
    assert circuit.probabilities(queries) == pytest.approx(exact.probabilities(queries), abs=0.04)


def test_two_long_sums_that_share_two_reals():
    model = fubini.Model("a + b + c + d < 2 and c + d + e + f < 1.5", bounds=dict.fromkeys("abcdef", (0, 1)))
    for max_width in (None, 2):
        assert fubini.compile(model, max_width=max_width).wmi() == pytest.approx(
            2417 / 15360, rel=0.1 if max_width else 1e-9
        )


def test_defined_variables():
    support = "x + y < 1.5 and y + z < 1.5 and z + w < 1.5 and x + w < 1.5 and (h == x - w if x > w else h == 0)"
    model = fubini.Model(support, "1 + h", bounds=dict.fromkeys("xyzw", (0, 1)), over=list("xyzw"))
    circuit, truth = assert_close(model, ["h <= 0", "h < 0", "h < 0.3"]), fubini.compile(model).marginal("h")
    assert circuit.marginal("h").cdf(0.3) == pytest.approx(truth.cdf(0.3), abs=0.005)
    assert circuit.marginal("h").mean == pytest.approx(truth.mean, abs=0.005)


@pytest.mark.parametrize(
    ("low", "length"), [(1_700_000_000, 60), (17 * 10**17, 1), (0, 1e-9), (-5, 2), (0, 1e-200), (0, 1e200)]
)
def test_shifted_and_scaled_domains(low, length):
    model = ring(4, ORDERED, own=f"1 + ({{x}} - {low}) / {length}", bounds=(low, low + length))
    assert_close(model, [f"({name} - {low}) / {length} < 0.3" for name in names(4)])


@pytest.mark.parametrize(
    ("model", "bound"),
    [
        (ring(4, ORDERED, own="1e12 if 0.3 < {x} < 0.300001 else 1"), 0.3000004),
        (ring(4, support="{x} + {y} < 1e-6"), 3e-7),
        (ring(4, "1e15 if {x} + {y} < 1e-6 else 1"), 3e-7),
    ],
    ids=["own weights", "constraints", "shared weights"],
)
def test_thresholds_find_mass_in_a_millionth_of_the_range(model, bound):
    assert_close(model, [f"{name} < {bound}" for name in names(4)], error=0.008, log_error=0.02)


def test_rare_events_are_not_lost():
    model = ring(4, ORDERED, own="{x}**12")
    queries = [f"{name} < 0.01" for name in names(4)]
    found, truth = (
        fubini.compile(model, max_width=1).probabilities(queries),
        fubini.compile(model).probabilities(queries),
    )
    assert found == pytest.approx(truth, rel=0.1, abs=0)


def test_a_thin_constraint_in_a_loose_cycle_is_kept():
    model = fubini.Model(
        "abs(x - y) < 0.001 and abs(y - z) < 0.001",
        "(2 if z < w else 1) * (1 + x * w)",
        bounds=dict.fromkeys("xyzw", (0, 1)),
    )
    assert_close(model, ["x < 0.5", "w < 0.5"], log_error=0.02)


@pytest.mark.parametrize(
    "model", [ring(4, support="abs({x} - {y}) < 0.001"), ring(4, support="abs({x} - {y}) < 0.1", own="1 + {x}")]
)
def test_a_fit_that_collapses_on_thin_constraints_is_corrected(model):
    circuit, exact = fubini.compile(model, max_width=1), fubini.compile(model)
    for ask in (lambda c: c.log_wmi(), lambda c: c.probability("x0 < 0.2"), lambda c: c.marginal("x1").quantile(0.3)):
        assert abs(ask(circuit) - ask(exact)) <= ask(circuit).error < 0.03
    assert circuit.log_wmi().method == "sampling"
    assert circuit.marginal("x0").cdf([0.2, 0.6]) == pytest.approx(exact.marginal("x0").cdf([0.2, 0.6]), abs=0.03)


def test_an_impossible_branch_gets_no_mass():
    model = ring(4, support="not b or {x} < {y}", own="5 if b else 1")
    circuit = fubini.compile(model, max_width=1)
    assert circuit.probability("b") == 0 and abs(circuit.wmi() - 1) <= circuit.wmi().error < 0.02


def test_too_many_spikes_for_particles_leave_the_fit_with_no_error(tmp_path):
    fubini.compile(ring(6, ORDERED, own="1e12 if {x} < 1e-6 else 1"), max_width=1).save(tmp_path / "spike.fubini")
    circuit = fubini.load(tmp_path / "spike.fubini")
    for answer in (circuit.wmi(), circuit.probability("x0 < 3e-7"), circuit.marginal("x0").quantile(0.5)):
        assert (answer.error, answer.method) == (math.inf, "recoin")


def test_recovered_edges_make_answers_better_with_width():
    model = model_of("grid", 4, seed=1)
    truth = fubini.compile(model, tolerance=2e-4, timeout=60).probability("x5 <= 0.5")
    narrow, wide = (fubini.compile(model, max_width=k).probability("x5 <= 0.5") for k in (1, 3))
    assert wide.method == "recoin" and abs(wide - truth) <= wide.error < narrow.error / 3


@pytest.mark.parametrize("seed", [0, 1, 2, 18, 24])
def test_the_truth_is_within_the_stated_error(seed):
    trials = honesty.trials(seed)
    assert len(trials) == 3 and all(trial.miss <= trial.error < 0.05 for trial in trials)


@pytest.mark.parametrize(
    "model",
    [
        ring(4, support="{x} <= {y}"),
        ring(5, support="abs({x} - {y}) > 0.5"),
        ring(4, "1 if {x} + 0.01 < {y} else 0"),
    ],
)
def test_an_empty_cycle_has_no_mass(model, tmp_path):
    fubini.compile(model, max_width=1).save(tmp_path / "empty.fubini")
    circuit = fubini.load(tmp_path / "empty.fubini")
    assert (circuit.wmi(), circuit.log_wmi()) == (0, -math.inf)
    with pytest.raises(fubini.MassError, match="zero"):
        circuit.probability("x0 < 0.5")


@pytest.mark.parametrize(
    "model",
    [ring(4, "{x} - {y}"), ring(3, "-2 if {x} < {y} else -1"), ring(4, ORDERED, own="{x}", bounds=(-1, 1))],
)
def test_signed_weights_are_refused(model):
    with pytest.raises(fubini.MassError, match="needs a distribution"):
        fubini.compile(model, max_width=1)


def test_rounding_does_not_make_a_weight_signed():
    low = 1_700_000_000
    model = ring(4, "1 + {x} * {x} - 2 * {x} * {y} + {y} * {y}", bounds=(low, low + 1))
    assert_close(model, [f"x0 < {low}.3"])


@pytest.mark.parametrize(
    "query",
    [
        "{x} < 0.4",
        "{x} < {z}",
        "{x} < {y}",
        "{x} + 2 * {y} < 1",
        "{x} < 0.5 and {y} > 0.5",
        "{x} < {y} and {x} < {z}",
        "{x} < 0.3 or {far} > 0.6",
        "{y} < {far}",
    ],
)
def test_a_query_and_its_negation_share_the_mass(circuit, exact, spelt, query):
    holds, fails = circuit.probabilities([spelt(query), spelt(f"not ({query})")])
    assert 0 <= holds <= 1 and holds + fails == pytest.approx(1, abs=1e-8)
    assert holds == pytest.approx(exact.probability(spelt(query)), abs=0.006)


@pytest.mark.parametrize(
    "query", ["{x} < {y} and {y} < 0.5 < {x}", "{x} < {y} < 0.5 < {z} < {x}", "x0 < x1 < x2 < x3 < x4 < x0"]
)
def test_an_impossible_query_has_probability_zero(circuit, spelt, query):
    assert circuit.probabilities([spelt(query), spelt(f"not ({query})")]) == pytest.approx([0, 1], rel=1e-9, abs=0)


def test_marginals(circuit, exact):
    points = np.linspace(0, 1, 21)
    for name in names(5):
        found, truth = circuit.marginal(name), exact.marginal(name)
        assert found.cdf(points) == pytest.approx(truth.cdf(points), abs=0.002)
        assert (found.mean, found.quantile(0.3)) == pytest.approx((truth.mean, truth.quantile(0.3)), abs=0.002)


@pytest.mark.parametrize(
    "expression",
    ["{x} * {y}", "max({x}, {y})", "({x} - {y})**2 + {x} * {z}", "abs({y} - {far})", "max({x}, {y}) + {z}"],
)
def test_expectations(circuit, exact, spelt, expression):
    assert circuit.expectation(spelt(expression)) == pytest.approx(exact.expectation(spelt(expression)), abs=0.003)


def test_a_small_expectation_keeps_its_relative_accuracy(circuit, exact, spelt):
    excess = spelt("max(0, {y} + {far} - 1.9)")
    assert circuit.expectation(excess) == pytest.approx(exact.expectation(excess), rel=0.05)


def test_a_query_that_no_fit_can_hold_is_sampled(circuit, exact):
    found = circuit.expectation("min(x0, x1, x2)")
    assert found.method == "sampling" and abs(found - exact.expectation("min(x0, x1, x2)")) <= found.error < 0.003


def test_moments_on_a_cut_edge_and_beyond(circuit, exact, spelt):
    pair = spelt("{x} {y}").split()
    table = circuit.moments(pair, degree=2)
    assert table == pytest.approx(exact.moments(pair, degree=2), abs=0.002)
    assert circuit.moments(names(5), degree=2) == pytest.approx(exact.moments(names(5), degree=2), abs=0.003)


def test_evidence_is_fitted_again(circuit, exact, spelt):
    evidence, query = spelt("{y} > 0.8 and {z} < {far}"), spelt("{x} < 0.5")
    given = circuit.condition(evidence)
    assert given.method == "recoin" and given.report != circuit.report
    assert given.wmi() == pytest.approx(exact.wmi(evidence), rel=0.005)
    assert circuit.probability(query, evidence) == pytest.approx(exact.probability(query, evidence), abs=0.002)
    with pytest.raises(fubini.MassError, match="probability zero"):
        circuit.condition("x0 < x1 < x2 < x3 < x4 < x0")


def test_an_observed_value_opens_a_cycle_or_is_fitted_again(circuit, exact):
    given = circuit.condition(values={"x2": 0.3})
    assert given.method == "exact" and given.wmi() == pytest.approx(exact.condition(values={"x2": 0.3}).wmi())
    model = graph(list(itertools.combinations(names(4), 2)), ORDERED)
    given, truth = (fubini.compile(model, max_width=k).condition(values={"x2": 0.3}) for k in (1, None))
    assert given.method == "recoin" and given.wmi() == pytest.approx(truth.wmi(), rel=0.02)
    assert given.probability("x0 < 0.3") == pytest.approx(truth.probability("x0 < 0.3"), abs=0.01)


def test_a_loaded_circuit_answers_alike(circuit, spelt, tmp_path):
    circuit.save(tmp_path / "ring.fubini")
    loaded = fubini.load(tmp_path / "ring.fubini")
    assert (loaded.method, loaded.report, loaded.wmi()) == ("recoin", circuit.report, circuit.wmi())
    queries = [spelt(query) for query in ("{x} < 0.4", "{x} < {y}", "{y} < {far}")]
    assert loaded.probabilities(queries) == pytest.approx(circuit.probabilities(queries))
    assert loaded.condition("x0 < 0.5").wmi() == pytest.approx(circuit.condition("x0 < 0.5").wmi())


def test_samples_are_in_the_models_own_variables(circuit, exact):
    draws = circuit.sample(4000, seed=0)
    assert list(draws) == names(5)
    assert [draws[x].mean() for x in draws] == pytest.approx([exact.expectation(x) for x in draws], abs=0.02)


def test_samples_keep_the_constraints_and_the_correlations_of_cut_edges():
    model = ring(4, support="abs({x} - {y}) < 0.3")
    draws, exact = fubini.compile(model, max_width=1).sample(4000, seed=0), fubini.compile(model)
    for x, y in itertools.pairwise([*names(4), "x0"]):
        assert (abs(draws[x] - draws[y]) < 0.3).all()
        assert np.mean(draws[x] * draws[y]) == pytest.approx(exact.expectation(f"{x} * {y}"), abs=0.015)


def test_what_cannot_be_honoured_is_refused():
    with pytest.raises(fubini.FubiniError, match="approximate, which exact=True rules out"):
        fubini.compile(RING, max_width=1, exact=True)


def test_a_long_run_of_queries_keeps_its_errors():
    model = model_of("ladder", 24, seed=0)
    queries = [f"x{i} <= 0.5" for i in range(24)]
    found, truths = (
        fubini.compile(model, **way).probabilities(queries) for way in ({"max_width": 1}, {"tolerance": 1e-6})
    )
    assert all(abs(p - truth) <= 1.5 * p.error < 0.03 for p, truth in zip(found, truths))
