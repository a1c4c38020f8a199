"""The Model: its variables, bounds, numbers and queries."""

import math
import subprocess
import sys
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from flint import fmpq

import fubini
from fubini.errors import ModelError
from fubini.formats.model import Model, read
from fubini.model.numbers import decimal_text, rational
from fubini.model.terms import TRUE
from tests.points import table, tabulate


def test_variables_come_in_order_of_declaration_then_of_appearance():
    model = Model("z <= y and (q or y <= x)", "u if p else v", bounds={"x": (0, 1)}, booleans=["unused"])
    assert model.reals == ("x", "z", "y", "u", "v")
    assert model.booleans == ("unused", "q", "p")
    assert model.bounds["x"] == (0, 1) and model.bounds["z"] == (None, None)


def test_a_variable_counts_even_if_it_simplifies_away():
    model = Model("b or True", "1 + x - x")
    assert (model.support, model.reals, model.booleans) == (TRUE, ("x",), ("b",))


def test_a_list_is_a_conjunction():
    model = Model(["x <= y", "a", True], booleans=["b"])
    assert table(model.support) == tabulate(lambda x, y, a, b: x <= y and a)
    assert Model([]).support is TRUE


def test_bounds_are_exact_and_may_be_open():
    bounds = {"x": (0.1, "1/3"), "y": (-math.inf, None), "z": np.array([-1, np.inf]), "u": None}
    model = Model(bounds=bounds)
    assert list(model.bounds.values()) == [(fmpq(1, 10), fmpq(1, 3)), (None, None), (-1, None), (None, None)]
    assert model.support is TRUE


@pytest.mark.parametrize(
    ("value", "p", "q"),
    [
        (0.1, 1, 10),
        (1e-7, 1, 10**7),
        (0.1 + 0.2, 30000000000000004, 10**17),
        (" -1/3 ", -1, 3),
        ("+.5E1", 5, 1),
        ("2.", 2, 1),
        (Fraction(2, 7), 2, 7),
        (Decimal("1.25E+3"), 1250, 1),
        (np.float32(0.1), 1, 10),
        (np.float64(0.3), 3, 10),
        (np.int8(-3), -3, 1),
        pytest.param("0." + "3" * 5000, 10**5000 // 3, 10**5000, id="long"),
    ],
)
def test_numbers_are_exact(value, p, q):
    assert rational(value) == fmpq(p, q)


@pytest.mark.parametrize("value", [math.nan, math.inf, Decimal("NaN"), "", ".", "1/0", "1e999999999", True, None, 1j])
def test_what_is_not_a_finite_number_is_refused(value):
    with pytest.raises(ModelError):
        rational(value)


def test_decimals_are_printed_exactly_or_not_at_all():
    values = [fmpq(0), fmpq(100), fmpq(-1, 8), fmpq(1, 10**6), fmpq(1, 3)]
    assert [decimal_text(value) for value in values] == ["0", "100", "-0.125", "0.000001", None]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bounds": {"depth": (5, 1)}}, "lower bound of 'depth'"),
        ({"bounds": {"depth": (0, math.nan)}}, "'depth'.*nan"),
        ({"bounds": {"depth": (math.inf, None)}}, "'depth'"),
        ({"bounds": {"depth": 3}}, "'depth'.*pair"),
        ({"bounds": {"depth": "01"}}, "'depth'.*pair"),
        ({"bounds": [("x", 0, 1)]}, "bounds.*dict"),
        ({"bounds": {3: (0, 1)}}, "name"),
        ({"bounds": {"x": (0, 1)}, "booleans": ["x"]}, "'x' is declared twice"),
        ({"support": "x", "bounds": {"x": (0, 1)}}, "support.*`x` is real"),
        ({"support": ["a", "a + 1 > 0"]}, r"support\[1\].*`a` is Boolean"),
        ({"support": 1}, "support.*formula"),
        ({"support": None}, "support.*formula"),
        ({"weight": "x > 0"}, "weight.*Boolean"),
        ({"weight": [[1]]}, "weight.*number"),
        ({"weight": "speed", "over": ["sped"]}, "over.*'sped'.*did you mean 'speed'"),
        ({"support": "b", "over": ["b"]}, "over.*'b' is Boolean"),
        ({"over": [1]}, "over.*names"),
        ({"weight": "x", "queries": ["x > 0", "y > 0"]}, r"queries\[1\].*unknown variable 'y'"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ModelError, match=message):
        Model(**arguments)


def test_a_lone_name_or_query_is_not_split_into_letters():
    model = Model("left < right", booleans="flag", over="left", queries="flag")
    assert (model.booleans, model.over, repr(model.queries)) == (("flag",), ("left",), "(flag,)")


def test_queries_are_checked_against_the_model():
    model = Model("height <= 2 or tall")
    for same in model, Model.of(model):
        assert same.formula("2 >= height or tall") is same.formula(model.support) is model.support
        assert same.expression("2 * height") is same.expression("height + height")
        with pytest.raises(ModelError, match=r"'heigth' \(did you mean 'height'"):
            same.formula("heigth <= 1")
        with pytest.raises(ModelError, match="'tall' is Boolean"):
            same.formula(Model("tall > 1").support)
        with pytest.raises(ModelError, match="expected a formula"):
            same.formula("height")
        assert same.reals == ("height",)


def test_repr_shows_the_model():
    model = Model("x >= 0.5 or b", "2 * x", queries=["b"])
    assert repr(model) == "<Model reals=1, booleans=1, queries=1; support: x >= 0.5 or b; weight: 2*x>"


def test_strings_load_neither_pysmt_nor_sympy():
    code = "import sys; from fubini.formats.model import Model; Model('x > 0', 0.5); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "fubini.formats.model" in loaded and not {"pysmt", "sympy"} & set(loaded)


def test_bounds_for_a_file_meet_its_own(tmp_path):
    Model("y >= 0", bounds={"x": (0, 2)}, booleans=["b"]).save(file := tmp_path / "model.json")
    for ends, integral in ((1, None), 6), ((-5, 0.5), 3), (None, 12), ((3, 4), 0):
        read(file, bounds={"x": ends, "y": (-1, 3)}).save(tmp_path / "bounded.json")
        assert fubini.compile(read(tmp_path / "bounded.json")).wmi() == integral
    for bounds, message in ({"z": (0, 1)}, "unknown variable 'z'"), ({"b": (0, 1)}, "'b' is Boolean"), ([1], "a dict"):
        with pytest.raises(ModelError, match=f"bounds: .*{message}"):
            read(file, bounds=bounds)
