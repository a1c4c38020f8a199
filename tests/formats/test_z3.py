"""The SMT-LIB that Z3 writes, against Z3's own evaluation."""

from fractions import Fraction
from math import comb

import pytest
import z3

import fubini
from tests.points import POINTS, table

X, Y, A, B = *z3.Reals("x y"), *z3.Bools("a b")
INTEGER, DIVISOR = z3.If(A, 7, -7) + z3.If(X > 0, 1, 0), z3.If(B, 3, -2)
FORMULAS = [
    z3.AtMost(A, B, X < Y, 1),
    z3.AtLeast(A, z3.Not(B), X <= 0, Y == 1, 2),
    z3.PbLe([(A, 2), (B, -3), (X < 1, 1)], 0),
    z3.PbGe([(A, -2), (B, 3), (X < 1, -1)], -1),
    z3.PbEq([(A, 2), (B, 3), (X < 1, 1), (A, 1)], 4),
    z3.Or(z3.And(z3.And(), A), z3.Or()),
    z3.And(z3.Distinct(X), z3.Distinct(X, Y, 1)),
    z3.Implies(A == B, z3.Xor(A, z3.Abs(X - Y) > z3.Q(1, 3))),
    z3.Sum(z3.If(A, 1, 0), z3.If(B, 1, 0)) == 1,
    z3.ToReal(INTEGER / DIVISOR) < X - 3,
    z3.ToReal(INTEGER % DIVISOR) <= Y,
    z3.ToReal(z3.ToInt(z3.If(A, z3.Q(-1, 2), z3.Q(3, 2)))) == X,
    z3.IsInt(z3.If(A, z3.Q(4, 2), z3.Q(3, 2))),
]


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "z3.smt2").write_text(text)
        return fubini.read(tmp_path / "z3.smt2")

    return load


def holds(formula, point):
    values = [(v, z3.BoolVal(point[str(v)]) if z3.is_bool(v) else z3.RealVal(str(point[str(v)]))) for v in (X, Y, A, B)]
    return z3.is_true(z3.simplify(z3.substitute(formula, *values)))


def solver_of(*formulas, kind=z3.Solver):
    solver = kind()
    solver.add(*formulas)
    return solver


@pytest.mark.parametrize("formula", FORMULAS, ids=range(len(FORMULAS)))
def test_every_way_of_writing_a_formula(load, formula):
    optimizer = solver_of(formula, kind=z3.Optimize)
    optimizer.add_soft(A, 2)
    optimizer.maximize(X)
    optimizer.minimize(Y)
    expected = [holds(formula, point) for point in POINTS]
    for solver in solver_of(formula), solver_of(z3.simplify(formula)):
        for text in solver.sexpr(), solver.to_smt2(), optimizer.sexpr():
            assert table(load(text).support) == expected, text


def test_remainders(load):
    for n, d in (7, 2), (-7, 2), (7, -2), (-7, -2):
        for name in "div", "mod", "rem":
            operands = " ".join(z3.IntVal(k).sexpr() for k in (n, d))
            text = f"(declare-const x Real) (assert (= x (to_real ({name} {operands}))))"
            formula = z3.And(z3.parse_smt2_string(text))
            assert load(text).support is load(solver_of(z3.simplify(formula)).sexpr()).support


def test_names(load):
    names = ["1st", "inlet temp", "and", "x!1"]
    solver = solver_of(*[z3.Real(name) < 1 for name in names])
    for text in solver.sexpr(), solver.to_smt2():
        assert sorted(load(text).reals) == sorted(names)


def test_counting_constraints_on_many_booleans(load):
    many = z3.BoolVector("b", 100)
    ones_and_threes = [(b, 1 if i < 30 else 3) for i, b in enumerate(many[:60])]
    for formula, count in [
        (z3.AtMost(*many, 5), sum(comb(100, k) for k in range(6))),
        (z3.AtLeast(*many[:50], 25), sum(comb(50, k) for k in range(25, 51))),
        (z3.PbEq(ones_and_threes, 45), sum(comb(30, k) * comb(30, 45 - 3 * k) for k in range(16))),
    ]:
        assert fubini.compile(load(solver_of(formula).sexpr()), exact=True).wmi() == Fraction(count)
