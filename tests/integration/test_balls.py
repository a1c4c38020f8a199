"""Rounded numbers against rationals."""

import math
import operator

from flint import fmpq
from hypothesis import given
from hypothesis import strategies as st

from fubini.integration.functions.balls import Ball, centre, radius
from fubini.model.numbers import logarithm
from tests.cases import examples, python

RATIONALS = st.builds(
    lambda p, q, k: fmpq(p, q) * fmpq(2) ** k,
    st.integers(-(10**50), 10**50),
    st.integers(1, 10**50),
    st.integers(-900, 900),
)
OPERATIONS = st.sampled_from([operator.add, operator.sub, operator.mul])


@examples(200)
@given(RATIONALS, st.lists(st.tuples(OPERATIONS, RATIONALS, RATIONALS.map(abs), st.booleans()), max_size=6))
def test_the_truth_stays_inside(truth, steps):
    ball = Ball.around(truth)
    assert radius(ball) <= abs(truth) / 2**120
    for operation, operand, error, is_rounded in steps:
        ball = operation(Ball.around(operand + error, error) if is_rounded else operand, ball)
        truth = operation(operand, truth)
        assert abs(centre(ball) - truth) <= radius(ball)


def test_logarithms_at_any_magnitude():
    for power in (-5000, -1, 1, 400):
        assert math.isclose(logarithm(fmpq(10) ** power), power * math.log(10), rel_tol=1e-15)
    assert logarithm(1 + fmpq(1, 10**30)) == 1e-30 and logarithm(fmpq(0)) == -math.inf


def test_flints_precision_is_the_hosts_own():
    program = """
import sys, flint, fubini, tests.cases
flint.ctx.prec = int(sys.argv[1])
for name in ("tree/path-60", "dense/4"):
    circuit = fubini.compile(model := tests.cases.family(name))
    print(circuit.log_wmi(), circuit.probabilities(model.queries), circuit.sample(2, 0)[model.reals[0]])
assert flint.ctx.prec == int(sys.argv[1])
"""
    assert python(program, 4) == python(program, 500)
