"""Damaged input gives a model or a `ModelError`, and random models survive printing and saving."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fubini.errors import ModelError
from fubini.formats.model import Model, program, read
from fubini.formats.native import read_native, write_native
from tests.formats.test_bif import NETWORK
from tests.formats.test_program_meaning import INPUTS, SNIPPETS
from tests.points import POINTS, value_at
from tests.simulation import random_case

STRING = "(abs(x - 1) ** 2 if a ^ (0 < y <= 1e-1) or not var('b') == a else max([x, -y / 3])) * 2.5 # note"
FORMULA = "(& (var bool a) (~ (<= (- (var real x)) (^ (const real 2) (const int 3)))))"
DENSITY = json.dumps({"domain": [["x", "real", [0, 1.5]], ["a", "bool", None]], "formula": FORMULA, "over": ["x"]})
PYWMI = json.dumps(
    {
        "domain": {"variables": ["x", "a"], "var_types": {"x": "real", "a": "bool"}, "var_domains": {"x": [0, 1]}},
        "formula": "(&)",
        "queries": ["(var bool a)"],
    }
)
SMTLIB = """(declare-const x Real) (declare-fun |a| () Bool) (set-info :defined x) ; note
(define-fun f ((v Real) (p Bool)) Real (ite p (/ v 2) (- v)))
(assert (! (let ((t (f x a))) (<= 0 t 1.5)) :named n)) (weight (pow (+ x 1) 2)) (query (=> n a))"""
ODD_TOKENS = ["()", "[]", "{}", '""', "||", "\0", "\\", "\n", "é", "\ud800", "1e999", "0", "null", "true", "1j", "0x1"]


@st.composite
def damaged(draw, text):
    tokens = re.findall(r"\w+|\W", text)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(tokens)))
        tokens[start : start + draw(st.integers(0, 3))] = draw(
            st.lists(st.sampled_from(tokens + ODD_TOKENS), max_size=2)
        )
    return "".join(tokens)


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore:invalid:DeprecationWarning")  # from `ast`, on `1if`
@pytest.mark.parametrize("sample", [STRING, DENSITY, PYWMI, SMTLIB], ids=["string", "wmpy", "pywmi", "smtlib"])
def test_damaged_input(sample, tmp_path):
    def load(text):
        if sample is STRING:
            return Model(weight=text)
        (tmp_path / "model").write_bytes(text.encode(errors="surrogatepass"))
        return read(tmp_path / "model")

    @settings(max_examples=250, derandomize=True, deadline=None, database=None)
    @given(damaged(sample))
    def check(text):
        try:
            model = load(text)
        except ModelError:
            return
        assert model.expression(str(model.weight)) and model.formula(str(model.support))

    load(sample)
    check()


@pytest.mark.parametrize("suffix", [".ppl", ".bif", ".json"])
def test_damaged_programs_and_networks(suffix, tmp_path):
    programs = [INPUTS + snippet for snippet in SNIPPETS] + [random_case(seed, 5, 1).text for seed in range(10)]
    saved = [write_native(program(text)) for text in programs[30::4]] if suffix == ".json" else []
    samples = {".ppl": programs, ".bif": [NETWORK], ".json": saved}[suffix]

    @settings(max_examples=300, derandomize=True, deadline=None, database=None)
    @given(st.sampled_from(samples).flatmap(damaged))
    def check(text):
        (path := tmp_path / f"model{suffix}").write_bytes(text.encode(errors="surrogatepass"))
        try:
            model = read(path)
        except ModelError:
            return
        assert read_native(write_native(model)).variables == model.variables

    check()


def _combined(reals, formulas):
    return (
        st.builds("({}) {} ({})".format, reals, st.sampled_from("+-*"), reals)
        | st.builds("({}) if ({}) else ({})".format, reals, formulas, reals)
        | st.builds("({}) ** {}".format, reals, st.integers(0, 3))
    )


LINEAR = st.sampled_from(["x", "y", "-x / 3", "0", "2.5", "x - y", "abs(y)", "(x if b else -1)"])
FORMULAS = st.recursive(
    st.sampled_from("ab") | st.builds("{} {} {}".format, LINEAR, st.sampled_from(["<", ">=", "==", "!="]), LINEAR),
    lambda inner: st.builds("({}) {} ({})".format, inner, st.sampled_from(["and", "or not", "^", "=="]), inner),
    max_leaves=4,
)
WEIGHTS = st.recursive(LINEAR, lambda inner: _combined(inner, FORMULAS), max_leaves=5)


def test_random_models_survive_printing_and_saving(tmp_path):
    @settings(max_examples=60, derandomize=True, deadline=None, database=None)
    @given(FORMULAS, WEIGHTS)
    def check(support, weight):
        model = Model(support, weight, bounds={"x": None, "y": None}, booleans=["a", "b"])
        copies = [Model(str(model.support), str(model.weight), booleans=["a", "b"])]
        for name in "m.json", "m.smt2":
            model.save(tmp_path / name)
            copies.append(read(tmp_path / name))
        for point in POINTS[::7]:
            assert len({(value_at(m.support, point), value_at(m.weight, point)) for m in (model, *copies)}) == 1

    check()
