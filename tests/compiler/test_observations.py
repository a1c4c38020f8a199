"""Observing an expression with several cases leaves its density as the mass, whichever way the cases are found."""

import pytest

import fubini
from tests.cases import cube

DRAWS = "x, y, z = uniform(0, 1), uniform(0, 1), uniform(0, 1)\n"


@pytest.fixture(params=["declared", "drawn"])
def circuit(request):
    return fubini.compile(fubini.program(DRAWS) if request.param == "drawn" else fubini.Model(bounds=cube("xyz")))


def test_a_maximum_is_attained_by_either_operand(circuit):
    observed = circuit.condition(values={"max(x, 2 * y)": 0.6})  # its cdf is t * t / 2
    assert observed.wmi() == pytest.approx(0.6)
    assert observed.expectation("x") == pytest.approx(0.45)


def test_a_sum_of_extremes_is_solved_piece_by_piece(circuit):
    observed = circuit.condition(values={"max(x, y) + abs(z - 0.5)": 0.5})  # the maximum has the density 2 t * 2
    assert observed.wmi() == pytest.approx(0.5)
    assert observed.expectation("max(x, y)") == pytest.approx(1 / 3)
    assert observed.probability("z > 0.75") == pytest.approx(1 / 8)


def test_a_value_that_no_case_has_is_refused(circuit):
    with pytest.raises(fubini.MassError):
        circuit.condition(values={"max(x, y) + abs(z - 0.5)": 2})
