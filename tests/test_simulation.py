"""Fubini's answers on random programs are those of running them with NumPy."""

import numpy as np
import pytest

import fubini
from tests.simulation import estimates, random_case, simulate


def assert_agrees(case, runs=5000, **options):
    expected, errors = estimates(*simulate(case.text, case.events + case.values, runs))
    circuit = fubini.compile(fubini.program(case.text), **options)
    found = [circuit.wmi(), *map(circuit.probability, case.events), *map(circuit.expectation, case.values)]
    own_errors = np.array([answer.error for answer in found])
    assert (abs(np.array(found) - expected) <= 5 * errors + own_errors).all(), (case, found, expected)


@pytest.mark.parametrize("seed", [*range(60), 100, 187, 304])
def test_small_programs(seed):
    assert_agrees(random_case(seed, size=3), tolerance=1e-6)


@pytest.mark.parametrize("seed", range(100, 116))
def test_programs_with_nested_branches_and_loops(seed):
    assert_agrees(random_case(seed, size=5, depth=1), tolerance=0.01)
