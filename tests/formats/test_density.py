"""Reading density JSON."""

import json
from fractions import Fraction as F

import pytest
from flint import fmpq

from fubini.errors import ModelError
from fubini.formats.model import read
from tests.points import table, tabulate, value_at

X, Y, A, B = "(var real x)", "(var real y)", "(var bool a)", "(var bool b)"
DOMAIN = [["x", "real", [0, 0.1]], ["y", "real", [0, None]], ["a", "bool", None], ["b", "bool", None]]
OBJECT_DOMAIN = {
    "variables": ["x", "y", "a", "b"],
    "var_types": {"x": "real", "y": "real", "a": "bool", "b": "bool"},
    "var_domains": {"x": [0, 0.1], "y": [0, float("inf")]},
}


@pytest.fixture
def load(tmp_path):
    def load(text=None, over=None, **fields):
        path = tmp_path / "model"
        path.write_bytes((text or json.dumps({"domain": DOMAIN, "formula": "(&)", **fields})).encode())
        return read(path, over)

    return load


@pytest.mark.parametrize("domain", [DOMAIN, OBJECT_DOMAIN])
def test_both_spellings_of_the_domain(load, domain):
    model = load(domain=domain, over=["y"])
    assert model.bounds == {"x": (0, fmpq(1, 10)), "y": (0, None)}
    assert (model.booleans, model.over, model.queries, str(model.weight)) == (("a", "b"), ("y",), (), "1")


def test_every_operator(load):
    queries = {
        f"(-> {A} (>= (- {X}) (- (const real 1/3))))": lambda x, y, a, b: not a or x <= F(1, 3),
        f"(| (const bool False) (|) (& {B} (~ (= {X} {Y}))))": lambda x, y, a, b: b and x != y,
        f"(ite {A} (> {X} (const int 1)) (< {Y} (*)))": lambda x, y, a, b: x > 1 if a else y < 1,
        f"(<= (ite {B} {X} (+)) (- {Y} {X}))": lambda x, y, a, b: (x if b else 0) <= y - x,
        f"(= {A} {B})": lambda x, y, a, b: a == b,
    }
    weight = f"(+ (+ (^ {X} (const real 2.0)) (+)) (* (* (const real 1e-05) {Y}) (+ {X} (^ {Y} (const real 0.0)))))"
    model = load(weights=weight, queries=list(queries))
    assert [table(query) for query in model.queries] == [tabulate(meaning) for meaning in queries.values()]
    assert table(model.weight) == tabulate(lambda x, y, a, b: x**2 + y * (x + 1) / 100000)


def test_json_numbers_are_not_rounded(load):
    model = load('{"domain": [["x", "real", [1e-400, 0.10000000000000000000001]]], "formula": "(&)"}')
    assert model.bounds["x"] == (fmpq(1, 10**400), fmpq(10**22 + 1, 10**23))


def test_windows_files_odd_spacing_and_accents(load):
    document = {"domain": [["débit°", "real", None]], "formula": "\t( <=( var real\n débit° )(const  real 2) )\r\n"}
    model = load("\ufeff" + json.dumps(document, indent="\t", ensure_ascii=False).replace("\n", "\r\n"))
    assert str(model.support) == "var('débit°') <= 2"


def test_deep_nesting(load):
    n = 10_001
    weight = "(+ " * n + X + f" {Y})" * n
    model = load(formula="(~ " * n + A + ")" * n, weights=weight)
    assert (str(model.support), value_at(model.weight, {"x": 1, "y": 2})) == ("not a", 1 + 2 * n)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"weigths": X}, "unknown key 'weigths' .did you mean 'weights'"),
        ({"formula": f"(& {A}"}, "formula: .*never closed, at character 1"),
        ({"formula": f"{A})"}, "formula: .*closing parenthesis"),
        ({"formula": f"{A} {B}"}, "formula: expected one expression"),
        ({"formula": f"(& {A} b)"}, "formula: 'b' must be inside"),
        ({"formula": "True"}, "formula: expected a list"),
        ({"formula": X}, "formula: expected a formula"),
        ({"formula": "(var bool x)"}, "'x' is real"),
        ({"formula": "(const bool maybe)"}, "'maybe' is not a constant"),
        ({"formula": f"(~ {A} {B})"}, "'~' takes 1 argument"),
        ({"formula": f"(& {A} (<= (* {X} {Y}) {X}))"}, "x, y.*non-linear.*character 17"),
        ({"weights": f"(log {X})"}, "weights: 'log' is not a polynomial"),
        ({"weights": f"(^ {X} (const real -1))"}, "not a polynomial"),
        ({"weights": f"(^ {X} (const real 1e9))"}, "limit"),
        ({"weights": "(const real 0,5)"}, "'0,5' is not a finite number"),
        ({"weights": 1}, "weights: expected an expression"),
        ({"queries": [A, "(var bool c)"]}, r"queries\[1\]: unknown variable 'c'"),
        ({"queries": A}, "queries: expected a list"),
        ({"domain": [["count", "int", [0.2, 0.8]]]}, "no whole number.*'count'"),
        ({"domain": [["depth", "real", [5, 1]]]}, "lower bound of 'depth'"),
        ({"domain": [["x", "real", [0, float("nan")]]]}, "'x'.*NaN"),
        ({"domain": DOMAIN * 2}, "'x' is declared twice"),
        ({"domain": OBJECT_DOMAIN | {"var_domains": {"xx": [0, 1]}}}, "var_domains has 'xx'"),
        ({"domain": OBJECT_DOMAIN | {"var_types": {}}}, "'x' is missing from var_types"),
        ({"text": '{"domain": [],\n "formula" "(&)"}'}, "line 2, column 12"),
        ({"text": '{"domain": [], "domain": []}'}, "'domain' occurs twice"),
        ({"text": '{"domain": []}'}, "'formula' is missing"),
        ({"text": "[" * 100_000}, "nested"),
        ({"text": " \n"}, "empty"),
    ],
)
def test_errors_name_the_file_the_place_and_the_cause(load, fields, message):
    with pytest.raises(ModelError, match=f"model: .*{message}"):
        load(**fields)


def test_files_that_cannot_be_read(tmp_path):
    (tmp_path / "utf16.json").write_text("{}", encoding="utf-16")
    with (tmp_path / "vast.json").open("wb") as file:
        file.truncate(2**28 + 1)
    for name, message in {
        "absent": "cannot read",
        "": "cannot read",
        "utf16.json": "UTF-8",
        "vast.json": "limit",
    }.items():
        with pytest.raises(ModelError, match=message):
            read(tmp_path / name)
    with pytest.raises(ModelError, match="path"):
        read(3)
