"""Differences of reals that tight bands hold together do not cancel, however broad their range."""

import pytest

import fubini

WIDTHS = [round(0.01 + i * i % 7 / 1310, 6) for i in range(24)]


def walk(steps, kernel, reach):
    weight = " * ".join(kernel.format(step=f"(x{i + 1} - x{i}) / {w}") for i, w in enumerate(WIDTHS[:steps]))
    return fubini.Model(weight=weight, bounds={f"x{i}": (0, reach) for i in range(steps + 1)})


@pytest.mark.parametrize(
    ("kernel", "variance"), [("(1 if abs({step}) <= 1 else 0)", 1 / 3), ("max(0, 1 - abs({step}))", 1 / 6)]
)
def test_the_steps_of_a_long_walk_add_their_variances(kernel, variance):
    circuit = fubini.compile(walk(24, kernel, 10**12), timeout=60)  # so broad that its ends do not count
    truth = variance * sum(w**2 for w in WIDTHS[3:8])
    assert circuit.expectation("(x8 - x3)**2") == pytest.approx(truth, rel=1e-9)


def test_a_short_walk_agrees_with_exact_arithmetic():
    model, square = walk(7, "max(0, 1 - abs({step}))", 1000), "(x6 - 2 * x3 + x0)**2"
    truth = fubini.compile(model, exact=True).expectation(square)
    assert fubini.compile(model).expectation(square) == pytest.approx(float(truth), rel=1e-9)
