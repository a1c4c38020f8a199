"""Integers, categories and `exp` in every source, and the files that hold them."""

import itertools
import json
import math

import pysmt.shortcuts as smt
import pytest
import sympy

from fubini import Model, ModelError, program, read
from tests.simulation import at


def test_integers_categories_and_a_list_of_weights():
    model = Model(
        ["k % 2 == 0 or side in ['left', 'up']", "size > 1"],
        ["size", "2 if side != 'up' else exp(-x**2)", 3],
        bounds={"k": (0.5, 6.5)},
        integers=["k"],
        categories={"side": ["left", "right", "up"], "size": [1, 2, 5]},
        queries=["side == 'up'"],
    )
    assert model.bounds == {"k": (1, 6), "side": (0, 2), "size": (0, 2), "x": (None, None)}
    assert model.reals == ("x",) and model.query_texts == ("side == 'up'",)
    for k, side, size in itertools.product(range(1, 7), range(3), range(3)):
        point = {"k": k, "side": side, "size": size, "x": 1.0}
        assert at(model, model.support, point) == ((k % 2 == 0 or side != 1) and size > 0)
        assert at(model, model.weight, point) == pytest.approx(3 * [1, 2, 5][size] * [2, 2, math.exp(-1)][side])
        assert (
            at(model, model.expression("size + k // 2 + (side == 'up')"), point) == [1, 2, 5][size] + k // 2 + side // 2
        )
    assert set(model.columns()) == {"k", "side", "size", "x"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"categories": {"c": "ab"}}, "a list of the values"),
        ({"categories": {"c": ["a", 1]}}, "all strings or all numbers"),
        ({"categories": {"c": [1, 1.0]}}, "twice"),
        ({"categories": {"c": ["a"]}, "bounds": {"c": (0, 1)}}, "declared twice"),
        ({"categories": {"c": ["a"]}, "support": "c == 'b'"}, "no value 'b'"),
        ({"categories": {"c": ["a"]}, "weight": "c + 1"}, "can only be compared"),
        ({"support": "c == 'a'"}, "can only be compared"),
        ({"integers": ["k"], "support": "k % 2 == 0"}, "must be bounded"),
        ({"weight": "exp(x**3)"}, "degree 2 at most"),
        ({"support": "exp(x) < 1"}, "non-linear"),
    ],
)
def test_bad_declarations(arguments, message):
    with pytest.raises(ModelError, match=message):
        Model(**arguments)


def test_smtlib_divides_integers_whose_bounds_come_later(tmp_path):
    script = "(declare-const k Int) (declare-const m Int) (weight (+ (* 100 (div k m)) (mod k (- 3))))"
    (tmp_path / "a.smt2").write_text(f"{script} (assert (and (< (- 8) k 5) (<= (- 2) m 2) (distinct m 0)))")
    model = read(tmp_path / "a.smt2")
    assert model.integers == ("k", "m") and model.bounds == {"k": (-7, 4), "m": (-2, 2)}
    for k, m in itertools.product(range(-7, 5), (-2, -1, 1, 2)):
        assert at(model, model.weight, {"k": k, "m": m}) == 100 * (k - k % abs(m)) // m + k % 3


def test_integers_and_exp_from_libraries():
    k, x = smt.Symbol("whole", smt.INT), smt.Symbol("part", smt.REAL)
    exp = smt.Symbol("exp", smt.FunctionType(smt.REAL, [smt.REAL]))
    first = Model(smt.And(k >= 0, k <= 5), smt.ToReal(smt.Div(k, smt.Int(2))) * exp(x))
    k, x = sympy.Symbol("whole", integer=True), sympy.Symbol("part")
    second = Model((k >= 0) & (k <= 5), sympy.floor(k / 2) * sympy.exp(x) + sympy.Mod(k, 5))
    for model in first, second:
        assert model.integers == ("whole",)
        assert at(model, model.weight, {"whole": 5, "part": 0.5}) == pytest.approx(2 * math.exp(0.5))


@pytest.mark.parametrize(("name", "domain"), [("a.json", "wmpy"), ("a.json", "pywmi"), ("a.smt2", "wmpy")])
def test_integers_and_exp_are_saved_in_the_common_formats(tmp_path, name, domain):
    model = Model("x <= k", "k * exp(-x**2 / 2)", bounds={"k": (0, 3)}, integers=["k"], over=["x"])
    model.save(tmp_path / name, domain=domain)
    copy = read(tmp_path / name)
    assert "fubini" not in (tmp_path / name).read_text()
    assert copy.variables == model.variables and copy.integers == ("k",) and copy.weight is model.weight


def test_a_program_is_saved_with_all_its_names(tmp_path):
    text = """
    def scaled(factor):
        return lambda value, shift=offset: factor * value + shift
    double = scaled(2)
    x = normal(np.zeros((2, 1)), 1)
    table = {"sum": x.sum(), (1, "a"): [v for v in x.ravel() if v > 0], 2.5: choice(["p", "q"]), "far": -np.inf}
    table["self"] = table
    get = table.get
    observe(x[0, 0] > 0)
    query(table[2.5] == "p")
    """
    model = program(text, offset=1)
    model.save(tmp_path / "a.json")
    copy = read(tmp_path / "a.json")
    for field in "support", "weight", "variables", "laws", "definitions", "queries", "query_texts":
        assert repr(getattr(copy, field)) == repr(getattr(model, field))
    for source in (
        "double(x[1, 0])",
        "get('self')['sum']",
        "len(table[1, 'a'])",
        "table[2.5] == 'q'",
        "table['far'] < 0",
    ):
        assert copy.value(source) is model.value(source)
    with pytest.raises(ModelError, match=r"only as \.json"):
        model.save(tmp_path / "a.smt2")
    document = json.loads((tmp_path / "a.json").read_text())
    del document["model"]["definitions"]
    (tmp_path / "a.json").write_text(json.dumps(document))
    with pytest.raises(ModelError, match="unknown variable"):
        read(tmp_path / "a.json")
