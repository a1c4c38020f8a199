"""Models from pysmt's and sympy's objects."""

import decimal
from fractions import Fraction as F

import numpy as np
import pytest
import sympy as sp
import z3
from pysmt import shortcuts as smt
from sympy.logic.boolalg import Exclusive, Xnor

import fubini
from fubini.errors import ModelError
from fubini.formats.model import Model
from tests.points import table, tabulate, value_at


@pytest.fixture
def symbols():
    smt.reset_env().enable_infix_notation = True
    return smt.Symbol("x", smt.REAL), smt.Symbol("y", smt.REAL), smt.Symbol("a"), smt.Symbol("b")


def test_pysmt(symbols):
    x, y, a, b = symbols
    support = [smt.Implies(a, x - y > 0), smt.Iff(b, smt.Equals(x, y)) | ~a]
    weight = smt.Ite(a, smt.Pow(x + 1, smt.Real(2)), smt.Div(y, smt.Real(3))) * smt.ToReal(smt.Int(2)) + smt.Real(0.1)
    model = Model(support, weight, queries=[x >= 1])
    assert table(model.support) == tabulate(lambda x, y, a, b: not a or (x > y and b == (x == y)))
    assert table(model.weight) == tabulate(lambda x, y, a, b: 2 * ((x + 1) ** 2 if a else y / 3) + F(0.1))
    assert model.queries == (model.formula("x >= 1"),)


def test_a_deep_pysmt_sum(symbols):
    total, n = symbols[0], 10_000
    for i in range(n):
        total = smt.Plus(total, smt.Symbol(f"v{i}", smt.REAL))
    model = Model(weight=total)
    assert value_at(model.weight, dict.fromkeys(model.reals, 2)) == 2 * (n + 1)


def test_pysmt_errors(symbols):
    x, y, _, _ = symbols
    for support, message in [
        (smt.BVULE(smt.Symbol("bits", smt.BVType(8)), smt.BV(3, 8)), "unsupported operator"),
        (smt.Exists([x], x <= y), "quantifier 'exists'"),
        (x * y <= 1, "non-linear"),
    ]:
        with pytest.raises(ModelError, match=message):
            Model(support)
    with pytest.raises(ModelError, match="'x' is Boolean"):
        Model(x <= 1, booleans=["x"])


def test_sympy():
    x, y, a, b = sp.symbols("x y a b")
    cases = sp.Piecewise((x**2 / 3, a & (x > y)), (sp.Max(x, y, 0), sp.Xor(b, sp.Ne(x, 1))), (sp.Abs(y), True))
    model = Model(sp.Implies(a, sp.Min(x, y) <= 0.5), cases * 0.1 + sp.Float(0.1 + 0.2) * x + sp.Float("1e-400"))

    def weight(x, y, a, b):
        chosen = x**2 / 3 if a and x > y else max(x, y, F(0)) if b != (x != 1) else abs(y)
        return chosen / 10 + F("0.30000000000000004") * x + F(1, 10**400)

    assert table(model.weight) == tabulate(weight)
    assert table(model.support) == tabulate(lambda x, y, a, b: not a or min(x, y) <= 0.5)
    assert model.expression(sp.Poly(x * y + 1)) is model.expression("x * y + 1")
    assert value_at(model.expression(sp.Float("0.5000000000000000000000001", 30)), {}) == F(1, 2) + F(1, 10**25)


def test_sympy_errors():
    x = sp.Symbol("x")
    for weight, message in [
        (sp.log(x), "'log' is not a polynomial"),
        (1 / x, "not a polynomial"),
        (sp.pi * x, "pi is not a rational number"),
        (sp.Piecewise((x, x > 0)), "undefined"),
        (sp.exp(x**3), "degree 2 at most"),
        (sp.Integral(x, x), "Integral"),
        (sp.Symbol("z", imaginary=True), "'z' is assumed not to be real"),
        (sp.IndexedBase("v")[x], r"indices of v\[x\] must be numbers"),
        (sp.Dummy("t") + sp.Dummy("t"), "two different Dummy symbols"),
        (sp.Sum(x, (sp.Symbol("k"), 0, sp.oo)), "Sum must run"),
        (sp.SingularityFunction(x, 0, -1), "point mass"),
        (sp.DiracDelta(x), "DiracDelta"),
        (sp.Piecewise((sp.oo, x > 0), (0, True)), "oo is not a rational number"),
    ]:
        with pytest.raises(ModelError, match=message):
            Model(weight=weight)


def wmi(*args, **options):
    return fubini.compile(Model(*args, **options), exact=True).wmi()


def test_pysmt_divides_integers_as_smtlib_does(symbols):
    x, _, a, b = symbols
    for n, d in (7, 2), (-7, 2), (7, -2), (-7, -2), (6, -3), (0, 5):
        quotient = z3.simplify(z3.IntVal(n) / d).as_long()
        assert value_at(Model(weight=smt.ToReal(smt.Div(smt.Int(n), smt.Int(d)))).weight, {}) == quotient
    dividend = smt.Ite(a, smt.Int(7), smt.Int(-7)) + smt.Ite(x > 0, smt.Int(2), smt.Int(0)) * smt.Int(3)
    model = Model(weight=smt.ToReal(smt.Div(dividend, smt.Ite(b, smt.Int(2), smt.Int(5)))))
    assert table(model.weight) == tabulate(lambda x, y, a, b: ((7 if a else -7) + 6 * (x > 0)) // (2 if b else 5))
    with pytest.raises(ModelError, match="division by zero"):
        Model(weight=smt.Div(smt.Int(1), smt.Ite(a, smt.Int(0), smt.Int(1))))


X, Y, A, B, K = sp.symbols("x y a b k")
ORDINARY = [
    (sp.solve(2 * X > 1), lambda x, y, a, b: x > 0.5),
    (sp.reduce_inequalities([X > 0, Y <= 1]), lambda x, y, a, b: x > 0 and y <= 1),
    (sp.Interval(-sp.oo, 1).as_relational(X), lambda x, y, a, b: x <= 1),
    ((sp.oo <= X) | sp.Eq(Y, -sp.oo) | (sp.Ne(X, sp.oo) & A), lambda x, y, a, b: a),
    (sp.Contains(X, sp.Interval.Lopen(0, 1) | sp.FiniteSet(-1)), lambda x, y, a, b: 0 < x <= 1 or x == -1),
    (sp.Eq(A, True) & sp.Ne(B, X > 0), lambda x, y, a, b: a and b != (x > 0)),
    (sp.Eq(A, B) & (B | (X > Y)), lambda x, y, a, b: a == b and (b or x > y)),
    (sp.Nand(A, B, evaluate=False), lambda x, y, a, b: not (a and b)),
    (sp.Nor(A, X > 0, evaluate=False), lambda x, y, a, b: not (a or x > 0)),
    (Xnor(A, B, X > 0, evaluate=False), lambda x, y, a, b: not (a ^ b ^ (x > 0))),
    (Exclusive(A, B, X > 0, evaluate=False), lambda x, y, a, b: a + b + (x > 0) <= 1),
    (sp.Heaviside(X - 1) + sp.Heaviside(Y, 1), lambda x, y, a, b: (x > 1) + F(x == 1, 2) + (y >= 0)),
    (sp.sign(X - Y) * X, lambda x, y, a, b: ((x > y) - (x < y)) * x),
    (
        sp.SingularityFunction(X, 1, 2) + sp.SingularityFunction(Y, 0, 0),
        lambda x, y, a, b: max(x - 1, 0) ** 2 + (y >= 0),
    ),
    (sp.KroneckerDelta(X, Y), lambda x, y, a, b: x == y),
    (sp.UnevaluatedExpr(X + 1) * sp.conjugate(Y) + sp.re(X) + sp.im(Y), lambda x, y, a, b: (x + 1) * y + x),
    (sp.Sum(X**K, (K, 0, 2)) * sp.Product(Y + K, (K, 1, 2)), lambda x, y, a, b: (1 + x + x * x) * (y + 1) * (y + 2)),
    (sp.Sum(X * K, (K, 0, Y), (Y, 1, 3)), lambda x, y, a, b: 10 * x),
]


@pytest.mark.parametrize(("source", "meaning"), ORDINARY, ids=[str(source) for source, _ in ORDINARY])
def test_ordinary_sympy(source, meaning):
    term = Model(weight=source).weight if isinstance(source, sp.Expr) else Model(source).support
    assert table(term) == tabulate(meaning)


def test_sympy_variables():
    v, m, dummy = sp.IndexedBase("v"), sp.MatrixSymbol("m", 2, 2), sp.Dummy("x")
    model = Model([v[0] < v[1, 2], m[0, 1] < dummy, sp.oo > X])
    assert model.reals == ("v[0]", "v[1, 2]", "m[0, 1]", "_x", "x")
    assert model.formula(dummy < X) is model.formula("_x < x")
    with pytest.raises(ModelError, match="two different Dummy"):
        model.formula(sp.Dummy("x") < X)
    assert wmi(sp.Sum(v[K], (K, 0, 2)) <= 1, bounds={f"v[{k}]": (0, 1) for k in range(3)}) == F(1, 6)
    assert Model([sp.Eq(A, B), "b == c"], sp.Piecewise((1, sp.Symbol("c")), (2, True))).booleans == ("a", "b", "c")


@pytest.mark.parametrize(
    ("assumptions", "length"),
    [
        ({"positive": True}, 3),
        ({"nonnegative": True}, 3),
        ({"extended_positive": True}, 3),
        ({"negative": False}, 3),
        ({"negative": True}, 2),
        ({"nonpositive": True}, 2),
        ({"nonzero": True}, 5),
        ({"real": True}, 5),
    ],
)
def test_a_sign_assumption_is_a_constraint(assumptions, length):
    p, bounds = sp.Symbol("p", **assumptions), {"p": (-2, 3)}
    assert wmi(sp.Lt(p, 7, evaluate=False), bounds=bounds) == length
    assert wmi(weight=sp.Add(p, -p, 1, evaluate=False), bounds=bounds) == length


def test_what_sympy_erases_by_an_assumption_still_holds():
    p, v = sp.Symbol("p", positive=True), sp.IndexedBase("v", nonnegative=True)
    assert wmi((p >= 0) & (p <= 1)) == 1
    assert wmi(weight=sp.Abs(p), bounds={"p": (-1, 2)}) == 2
    assert wmi(v[0] + v[1] <= 1) == F(1, 2)
    assert wmi(weight=sp.Symbol("z", zero=True) + 2, bounds={"x": (0, 1)}, over=["x"]) == 2


def test_a_query_may_assume_only_the_signs_that_the_model_states():
    p = sp.Symbol("p", positive=True)
    for model in Model(p <= 2), Model("0 <= p <= 2"), Model(bounds={"p": (0, 2)}):
        circuit = fubini.compile(model, exact=True)
        assert (circuit.probability((p > 0) & (p < 0.5)), circuit.expectation(sp.Abs(p))) == (F(1, 4), 1)
    relu = Model(["p == max(x, 0)", "p >= 0"], bounds={"x": (-1, 1)}, over=["x"])
    for model in Model(bounds={"p": (-1, 2)}), Model("-0.5 < p < 2"), relu:
        for convert, source in (model.formula, (p > 0) & (p < 0.5)), (model.expression, sp.Abs(p)):
            with pytest.raises(ModelError, match=r"'p' assumes a sign.*`p > 0`"):
                convert(source)
        assert model.formula(sp.Symbol("p") < 1) is model.formula("p < 1")
    assert relu.formula(sp.Symbol("p", nonnegative=True) < 1) is relu.formula("p < 1")


@pytest.mark.parametrize("legacy", [False, "1.13", "1.25"])
def test_numbers_do_not_follow_the_settings_of_the_host(legacy):
    numerals = {
        np.float16: "0.1",
        np.float32: "1234.5677",
        np.float64: "1700000000.001",
        np.longdouble: "1.23456789012345",
    }
    numerals |= {decimal.Decimal: "1.2345678e-20", lambda text: sp.Float(float(text)): "1700000000.0012345"}
    with np.printoptions(legacy=legacy, precision=2), decimal.localcontext(prec=2, capitals=0):
        for kind, text in numerals.items():
            model = Model(weight=kind(text), bounds={"t": (kind(text), np.float32("inf"))})
            assert value_at(model.weight, {}) == F(text)
            assert model.bounds == Model(bounds={"t": (text, None)}).bounds
