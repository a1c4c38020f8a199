"""The worked examples, against values that are computed here without Fubini."""

from fractions import Fraction

import numpy as np
import pytest
import sympy

import fubini
from examples import controller, fairness, skill


def midpoints(low, high, count):
    return np.linspace(low, high, 2 * count + 1)[1::2]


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

    model = fubini.read(skill.__file__.replace("skill.py", "commute.smt2"))
    circuit = fubini.compile(model, exact=True)
    assert circuit.wmi() == Fraction(str(mass(40) + 4 * mass(25)))
    assert circuit.wmi(model.queries[1]) == Fraction(str(sympy.integrate(bell * walk, (walk, 5, 15))))
