"""Powers of sums, which are never multiplied out."""

import math
from fractions import Fraction

import pytest

import fubini
from tests.cases import cube, names


def simplex(count):
    return [*(f"{x} >= 0" for x in names(count)), " + ".join(names(count)) + " <= 1"]


def test_a_power_of_the_constrained_sum_is_a_weight_on_its_convolution():
    """The sum of a Dirichlet's 12 parts of weight 3 is Beta(36, 1), and here Beta(36 + 9, 1 + 2)."""
    total = " + ".join(names(12))
    weight = f"(2 * ({total}))**9 * (1 - ({total}))**2 * ({' * '.join(names(12))})**2"
    mass = Fraction(2**9 * 2**12 * math.factorial(44) * 2, math.factorial(35) * math.factorial(47))
    assert fubini.compile(fubini.Model(simplex(12), weight), exact=True).wmi() == mass
    circuit = fubini.compile(fubini.Model(simplex(12), weight))
    assert circuit.width == 1 and circuit.expectation("x3") == pytest.approx(45 / 48 / 12, rel=1e-9)
    assert sum(circuit.sample(2000, seed=0).values()).mean() == pytest.approx(45 / 48, abs=0.004)


def test_a_power_of_another_sum_on_a_simplex_is_a_symmetric_polynomial():
    """The integral is m! / (m + d)! times the complete homogeneous polynomial of 1, ..., d: a Stirling number."""
    weight = "(" + " + ".join(f"{i + 1} * x{i}" for i in range(11)) + ")**12"
    stirling = sum((-1) ** j * math.comb(11, j) * (11 - j) ** 23 for j in range(12)) // math.factorial(11)
    circuit = fubini.compile(fubini.Model(simplex(11), weight))
    assert circuit.wmi() == pytest.approx(stirling * math.factorial(12) / math.factorial(23), rel=1e-12)


def test_a_power_of_a_sum_of_tied_reals_goes_term_by_term():
    total = " + ".join(names(7))
    model = fubini.Model([f"{total} <= 1", "x0 <= x1"], f"({total})**3", bounds=cube(names(7)))
    assert fubini.compile(model).wmi() == pytest.approx(1 / 2 / 10 / math.factorial(6), rel=1e-9)
