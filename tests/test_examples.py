"""The worked examples, against values that are computed here without Fubini."""

from fractions import Fraction
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import sympy
from scipy import integrate, signal, special, stats

import fubini
from examples import classifier, controller, fairness, project, skill, tracking

EXAMPLES = Path(skill.__file__).parent


def midpoints(low, high, count):
    return np.linspace(low, high, 2 * count + 1)[1::2]


def triangular(least, likeliest, most):
    return stats.triang((likeliest - least) / (most - least), least, most - least)


def test_the_project_matches_convolutions_on_a_grid():
    """Its stages follow each other, and the cdf of each is the product of its tasks'."""
    step, laws = 0.0005, {task: triangular(*days) for task, (days, _) in project.TASKS.items()}
    edges = step * np.arange(50_001)
    stages = [["design"], ["backend", "frontend"], ["testing", "manual"], ["release"]]
    design, *later = [np.diff(np.prod([laws[task].cdf(edges) for task in stage], axis=0)) for stage in stages]

    def finish(masses):
        for stage in later:
            masses = signal.fftconvolve(masses, stage)
        return step * (np.arange(len(masses)) + 2.5), np.cumsum(masses) / masses.sum()  # four midpoints, half a cell

    circuit, (days, cdf) = project.schedule(), finish(design)
    marginal = circuit.marginal("finish")
    assert marginal.mean == pytest.approx((days - step / 2) @ np.diff(cdf, prepend=0), abs=1e-6)
    assert np.interp(marginal.quantile(0.9), days, cdf) == pytest.approx(0.9, abs=1e-7)
    assert circuit.probability(project.ON_TIME) == pytest.approx(np.interp(30, days, cdf), abs=1e-7)
    slow = np.interp(30, *finish(design * (edges[1:] > 8 + step / 2)))
    assert circuit.probability(project.ON_TIME, project.SLOW_START) == pytest.approx(slow, abs=1e-7)
    critical, _ = integrate.quad(lambda t: laws["frontend"].pdf(t) * laws["backend"].cdf(t), 8, 22, points=[11, 12, 20])
    assert circuit.probability(project.FRONTEND_IS_CRITICAL) == pytest.approx(critical, rel=1e-9)


@pytest.mark.parametrize("rate", [0.05, 0])
def test_the_filter_matches_a_sum_over_every_pattern_of_glitches(rate):
    """Given the pattern, the levels and the readings are jointly normal."""
    steps = np.arange(1, len(tracking.READINGS) + 1)
    prior, covariance = 50 + 0.5 * steps, 25 + np.minimum.outer(steps, steps)
    patterns, surprise = np.array(list(product([0, 1], repeat=len(steps)))), tracking.READINGS - prior
    precisions = np.linalg.inv(covariance + np.where(patterns, 15**2, 1)[:, None] * np.eye(len(steps)))
    logs = (np.linalg.slogdet(precisions / (2 * np.pi))[1] - precisions @ surprise @ surprise) / 2
    logs += stats.bernoulli.logpmf(patterns, rate).sum(axis=1)
    shares, means = special.softmax(logs), prior + precisions @ surprise @ covariance
    spreads = np.sqrt(covariance[-1, -1] - precisions @ covariance[-1] @ covariance[-1])
    circuit = tracking.posterior(rate)
    assert circuit.log_wmi() == pytest.approx(special.logsumexp(logs), abs=1e-9)
    assert circuit.probability("level > 60") == pytest.approx(shares @ stats.norm.sf(60, means[:, -1], spreads), 1e-9)
    for t in (4, 5, 9, 11):
        assert circuit.probability(f"glitches[{t}]") == pytest.approx(shares @ patterns[:, t], rel=1e-9)
        assert circuit.expectation(f"levels[{t}]") == pytest.approx(shares @ means[:, t], rel=1e-9)


def test_the_classifiers_rates_match_a_sum_over_the_cells_between_its_thresholds():
    fitted = classifier.fitted()
    years, scores = (np.unique([-200, 65, 200, *fitted.tree_.threshold[fitted.tree_.feature == i]]) for i in (0, 1))
    centres = product((years[1:] + years[:-1]) / 2, (scores[1:] + scores[:-1]) / 2)
    hired = fitted.predict(list(centres)).reshape(len(years) - 1, -1)

    def rates(least_score):
        by_score = np.diff(stats.norm.cdf(scores, 60, 12)) * (scores[:-1] >= least_score)
        return [np.diff(stats.norm.cdf(years, mean, 2.5)) @ hired @ by_score / by_score.sum() for mean in (8, 10)]

    circuit = classifier.population(fitted)
    assert classifier.rates(circuit) == pytest.approx(rates(-200), rel=1e-9)
    assert classifier.rates(circuit.condition(classifier.QUALIFIED)) == pytest.approx(rates(65), rel=1e-9)


def test_the_commute_program_matches_quadrature():
    def late(*minutes):
        def given(ride):
            return integrate.fixed_quad(lambda wait: stats.norm.sf(40 - ride - wait, 10, 2), 0, 8, n=30)[0] / 8

        return triangular(*minutes).expect(given, points=minutes[1:2])

    wet, dry = 0.3 * late(15, 25, 40), 0.7 * late(15, 18, 25)
    model = fubini.read(EXAMPLES / "commute.ppl")
    assert fubini.compile(model).probabilities(model.queries) == pytest.approx([wet + dry, wet], rel=1e-9)


def test_skills_match_quadrature():
    t = midpoints(0, 10, 400)
    prior, beats = t * (10 - t), np.clip(0.5 + (t[:, None] - t) / 8, 0, 1)
    step = prior[:, None] * beats
    red_green, green_red = (step * beats) @ step, step @ step  # through blue, and through gold
    pair = red_green * green_red.T
    pair /= pair.sum()
    circuit = skill.posterior()
    assert circuit.expectation("red") == pytest.approx(pair.sum(axis=1) @ t, abs=1e-4)
    assert circuit.expectation("green") == pytest.approx(pair.sum(axis=0) @ t, abs=1e-4)
    assert circuit.expectation(skill.beats("red", "green")) == pytest.approx((pair * beats).sum(), abs=1e-4)


def test_the_chances_of_being_best_match_importance_sampling():
    skills = dict(zip(skill.PLAYERS, 10 * np.random.default_rng(0).beta(2, 2, (4, 1_000_000))))
    weights = np.prod([np.clip(0.5 + (skills[a] - skills[b]) / 8, 0, 1) for a, b in skill.MATCHES], axis=0)
    expected = np.bincount(np.argmax(list(skills.values()), axis=0), weights) / weights.sum()
    chances = skill.posterior().probabilities(map(skill.is_best, skill.PLAYERS))
    assert chances == pytest.approx(expected, abs=0.003)
    assert sum(chances) == pytest.approx(1, rel=1e-9)


def test_the_trees_rates_match_their_closed_forms():
    years = sympy.Symbol("years")

    def above(score):
        u = sympy.sympify(score) / 100
        return 1 - 3 * u**2 + 2 * u**3

    def rate(density, least_score):
        bars = [(80 - 5 * years, 0, 4), (60 if least_score else 80 - 5 * years, 4, 5), (max(40, least_score), 5, 10)]
        mass = sum(sympy.integrate(density * above(bar), (years, low, high)) for bar, low, high in bars)
        return Fraction(str(mass / above(least_score)))

    densities = [(10 - years) / 50, sympy.Rational(1, 10)]
    circuit = fubini.compile(fairness.POPULATION, exact=True)
    assert circuit.wmi() == 1
    assert fairness.rates(circuit) == [rate(density, 0) for density in densities]
    assert fairness.rates(circuit.condition(fairness.QUALIFIED)) == [rate(density, 60) for density in densities]


def test_the_controller_matches_a_simulation():
    position, speed = 2 * np.random.default_rng(0).beta(2, 2, (2, 2_000_000)) - 1
    hidden = np.maximum(0, np.array([[1, 0.8], [-1, -0.9], [0.5, -1]]) @ [position, speed] - [[0.1], [0.1], [0.6]])
    force = np.clip([-1.5, 1.4, 0.3] @ hidden, -1, 1)
    safe = abs(position + speed / 2 + force / 8) <= 1
    circuit = fubini.compile(controller.MODEL)
    assert circuit.probability(controller.SAFE) == pytest.approx(safe.mean(), abs=3e-4)
    assert circuit.probability(controller.SAFE, "speed > 0.8") == pytest.approx(safe[speed > 0.8].mean(), abs=4e-3)
    assert circuit.probability("abs(force) >= 1") == pytest.approx((abs(force) == 1).mean(), abs=1e-3)
    assert circuit.expectation("force**2") == pytest.approx((force**2).mean(), abs=1e-3)


def test_the_commute_matches_its_closed_form():
    walk = sympy.Symbol("walk")
    bell = (walk - 5) * (15 - walk)

    def mass(longest):
        return sum(sympy.integrate(bell * (longest - least), (walk, a, a + 5)) for least, a in [(10, 5), (walk, 10)])

    model = fubini.read(EXAMPLES / "commute.smt2")
    circuit = fubini.compile(model, exact=True)
    assert circuit.wmi() == Fraction(str(mass(40) + 4 * mass(25)))
    assert circuit.wmi(model.queries[1]) == Fraction(str(sympy.integrate(bell * walk, (walk, 5, 15))))
