"""Reading SMT-LIB, and pysmt's three files."""

from fractions import Fraction as F

import pytest

from fubini.errors import ModelError
from fubini.formats.model import read
from tests.points import table, tabulate, value_at

HEADER = "(declare-const x Real) (declare-fun |y| () Real) (declare-const a Bool) (declare-fun b () Bool)\n"


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "model.smt2").write_bytes((HEADER + text).encode())
        return read(tmp_path / "model.smt2")

    return load


FORMULAS = {
    "(let ((x y) (y x)) (< x y))": lambda x, y, a, b: y < x,
    "(and (let ((x 1)) (let ((x (+ x x))) (< y x))) (> x 0))": lambda x, y, a, b: y < 2 and x > 0,
    "(implies (iff a b) (if (as a Bool) (< (as x Real) 1) (and)))": lambda x, y, a, b: not (a and b) or x < 1,
    "(= (/ 7 2) (+ x 1))": lambda x, y, a, b: x == 2.5,
    "(< x (div (* (ite a 3 (- 2)) (^ (ite b 1 2) 2)) 2 2))": lambda x, y, a, b: (
        x < (3 if a else -2) * (2 - b) ** 2 // 4
    ),
    "(<= 0 x |y| 1)": lambda x, y, a, b: 0 <= x <= y <= 1,
    "(distinct x y 1)": lambda x, y, a, b: len({x, y, 1}) == 3,
    "(=> a b (= x y 0))": lambda x, y, a, b: not a or not b or x == y == 0,
    "(xor a b (>= x (/ 2 3 2)))": lambda x, y, a, b: a ^ b ^ (x >= F(1, 3)),
    "(= a (not b) (or false (< (abs x) (to_real 1))))": lambda x, y, a, b: a == (not b) == (abs(x) < 1),
    "(< (- y x 1) (- x) (ite a -0.5 2.5))": lambda x, y, a, b: y - x - 1 < -x < (-0.5 if a else 2.5),
    "(let ((s (+ x 1))) (let ((t (+ s s y))) (< (+ t s) (* 2 t))))": lambda x, y, a, b: x + 1 < 2 * x + 2 + y,
}


@pytest.mark.parametrize("formula", FORMULAS)
def test_formulas(load, formula):
    assert table(load(f"(assert {formula})").support) == tabulate(FORMULAS[formula])


def test_a_whole_script(load):
    model = load(
        """; température (du réacteur\r
        (set-info :source |two (lines ;
        here|) (set-logic QF_LRA) (echo "a "" ) ;")
        (declare-const |inlet temp| Real)
        (define-fun k () Int 2)
        (define-fun shift ((v Real)) Real (+ v x))
        (define-fun scaled ((x Real) (c Real) (p Bool)) Real (ite p (* c (shift x)) 0))
        (assert (! (< (scaled y k a) 1) :named small :weight 3))
        (assert b)
        (weight (let ((x 5)) (* (pow (shift x) 2.0) (^ y 3))))
        (query (not small)) (query a)
        (check-sat) (get-value (x)) (exit) (assert false)"""
    )
    assert (model.reals, model.booleans) == (("x", "y", "inlet temp"), ("a", "b"))
    assert table(model.support) == tabulate(lambda x, y, a, b: (not a or 2 * (y + x) < 1) and b)
    assert table(model.weight) == tabulate(lambda x, y, a, b: (5 + x) ** 2 * y**3)
    assert table(model.queries[0]) == tabulate(lambda x, y, a, b: a and 2 * (y + x) >= 1)


def chain(step, depth, first="x"):
    return f"(weight (let ((t {first})) " + f"(let ((t {step})) " * depth + "t" + ")" * (depth + 2)


def test_a_deep_chain_of_lets(load):
    assert value_at(load(chain("(- t y)", 5000)).weight, {"x": 1, "y": 2}) == 1 - 2 * 5000
    assert value_at(load(chain("(+ t t)", 200)).weight, {"x": 3}) == 3 * 2**200


DOUBLING = "".join(f"(define-fun f{i + 1} ((v Real)) Real (f{i} (f{i} v)))" for i in range(60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(assert (and a\n  (< (* x y) 1)))", "line 3, column 3: .*non-linear"),
        ("(assert (< xx 1))", "line 2, column 9: unknown variable 'xx'"),
        ("(assert (and a)\n(assert b)", "line 2, column 1: .*never closed"),
        ("(assert a))", "line 2, column 11: expected a command"),
        ("(assert |a)", "never closed"),
        ("(declare-const count String)", "'count' has the unknown type"),
        ("(declare-const x Bool)", "'x' is declared twice"),
        ("(declare-fun f (Real) Real)", "'f' is an uninterpreted function"),
        ("(define-sort N () String) (declare-const n N)", "'n' has the unknown type"),
        ("(define-sort Set (T) (Array T Bool)) (declare-const s (Set Real))", "'s' has the unknown type"),
        ("(define-sort Real () Bool)", "defined twice"),
        ("(assert (as x Bool))", "'x' is not of the sort Bool"),
        ("(assert (< (to_int x) 1))", "rounded must be bounded"),
        ("(assert (is_int x))", "rounded must be bounded"),
        ("(weight (div 7.5 2))", "'div' needs integers"),
        ("(weight (div 7 (ite a 0 1)))", "division by zero"),
        ("(assert ((_ pble 2 1) a b))", "a coefficient for each formula"),
        ("(assert ((_ at-most 1) a x))", "`x` is real"),
        ("(assert ((_ extract 1 0) x))", "'extract'"),
        ("(model-add x () Real 0.0)", "before calling check"),
        ("(push 1)", "'push' is not supported"),
        ("(assert (forall ((z Real)) (< x z)))", "quantifier 'forall'"),
        ("(weigth x)", "did you mean 'weight'"),
        ("(weight x) (weight y)", "twice"),
        ("(weight (log x))", "'log' is not a polynomial"),
        ("(weight (+ x a))", "`a` is Boolean"),
        ("(assert x)", "expected a formula"),
        ("(assert a b)", r"expected \(assert TERM\)"),
        ("(assert (let ((p a) (p b)) p))", "'p' is bound twice"),
        ("(assert (and (let ((p a)) p) p))", "unknown variable 'p'"),
        ("(define-fun f ((v Real)) Real (f v))", "by itself"),
        ("(define-fun f ((v Real)) Real (g v)) (define-fun g ((v Real)) Real (f v))", "before it is defined"),
        ("(define-fun f ((v Real)) Real v) (weight (f a))", r"sorts \(Real\)"),
        pytest.param(f"(define-fun f0 ((v Real)) Real (+ v 1)) {DOUBLING} (weight (f60 x))", "limit", id="calls"),
        pytest.param(chain("(* t t)", 60), "limit", id="degree"),
        pytest.param(chain("(/ t (/ 1 t))", 60, "3"), "limit", id="number"),
        pytest.param(chain("(* t t t)", 60, "(ite a 2 3)"), "limit", id="factors"),
    ],
)
def test_errors_name_the_place_and_the_cause(load, text, message):
    with pytest.raises(ModelError, match=f"model.smt2: .*{message}"):
        load(text)


def test_the_three_files_that_pysmt_prints(tmp_path):
    from pysmt import shortcuts as smt

    smt.reset_env().enable_infix_notation = True
    x, y, a = smt.Symbol("x", smt.REAL), smt.Symbol("y", smt.REAL), smt.Symbol("a")
    parts = {"support": (x <= y) & (y <= 1), "weights": smt.Ite(a, x * smt.Real((-1, 3)), x * x), "query": ~a}
    for suffix, formula in parts.items():
        smt.write_smtlib(formula, tmp_path / f"p.1.{suffix}")
    for name in "p.1", "p.1.support", "p.1.weights", "p.1.query":
        model = read(tmp_path / name)
        assert table(model.support) == tabulate(lambda x, y, a, b: x <= y <= 1)
        assert table(model.weight) == tabulate(lambda x, y, a, b: -x / 3 if a else x * x)
        assert repr(model.queries) == "(not a,)"
    (tmp_path / "p.1.weights").unlink()
    with pytest.raises(ModelError, match=r"p\.1\.query: .*unknown variable 'a'"):
        read(tmp_path / "p.1")
    with pytest.raises(ModelError, match=r"p\.1\.weights: cannot read"):
        read(tmp_path / "p.1.weights")


def test_either_suffix_of_the_weight(tmp_path):
    for suffix, term in {"support": "(<= 0 x 1)", "weight": "(* 3 x)"}.items():
        (tmp_path / f"p.{suffix}").write_text(f"(declare-fun x () Real) (assert {term})")
    assert [str(read(tmp_path / name).weight) for name in ("p", "p.support", "p.weight")] == ["3*x"] * 3
    (tmp_path / "p.weights").write_text("(assert 2)")
    assert [str(read(tmp_path / name).weight) for name in ("p.weight", "p.weights")] == ["3*x", "2"]
    for name in "p", "p.support":
        with pytest.raises(ModelError, match=r"both .*p\.weights and .*p\.weight exist"):
            read(tmp_path / name)


def test_another_name_for_a_sort(load):
    model = load("(define-sort R () Real) (define-sort Q () |R|) (declare-const z Q) (define-fun f ((v R)) Q (* 2 v))")
    assert model.reals == ("x", "y", "z")
