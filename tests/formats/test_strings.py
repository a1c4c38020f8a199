"""Strings mean what Python means by them, and terms print as strings that read back."""

from fractions import Fraction as F

import pytest

from fubini.errors import ModelError
from fubini.formats.model import Model
from fubini.model.arithmetic import constant
from fubini.model.logic import boolean, conjoin, disjoin
from fubini.model.printing import show
from tests.points import table, tabulate, value_at

MODEL = Model(bounds={"x": None, "y": None}, booleans=["a", "b"])
FORMULAS = {
    "x + y <= 1 and (x >= 1 or not b)": lambda x, y, a, b: x + y <= 1 and (x >= 1 or not b),
    "0 < x <= y != 1": lambda x, y, a, b: 0 < x <= y != 1,
    "(x > y) & ~a | (y == 1/3) ^ b": lambda x, y, a, b: (x > y and not a) or (y == F(1, 3)) != b,
    "a == b != (x < 0)": lambda x, y, a, b: a == b != (x < 0),
    "implies(a, b if x >= 0 else y > 0)": lambda x, y, a, b: not a or (b if x >= 0 else y > 0),
    "abs(x - y) < max(x, 1, y) - min([x, y])": lambda x, y, a, b: abs(x - y) < max(x, 1, y) - min(x, y),
    "not (x if a else -y) == 1": lambda x, y, a, b: (x if a else -y) != 1,
    "any([a, all([b, x < y])]) or False": lambda x, y, a, b: a or (b and x < y),
    "(x + 1)**2 <= x**2 + y": lambda x, y, a, b: 2 * x + 1 <= y,
    "\n    x <= 1  # the 'first\r\n\tand \\\n  a\n": lambda x, y, a, b: x <= 1 and a,
}
WEIGHTS = {
    "x - y - 1 + -x / 3 / 2 * y": lambda x, y, a, b: x - y - 1 - x * y / 6,
    "-x**2 + (-x)**3 * 2**-2 + y**0": lambda x, y, a, b: -(x**2) - x**3 / 4 + 1,
    "-(2 if b else 1) * (x + y)**3": lambda x, y, a, b: -(2 if b else 1) * (x + y) ** 3,
    "(1 if a else x) if b else 2 if y > 0 else y": lambda x, y, a, b: (1 if a else x) if b else 2 if y > 0 else y,
    "sum([x, 0.1, 1_0e-1]) * prod([x - 1, var('y')])": lambda x, y, a, b: (x + F(11, 10)) * (x - 1) * y,
    "((x + 1) * (y + 1))**2 - abs(x)**2": lambda x, y, a, b: ((x + 1) * (y + 1)) ** 2 - x**2,
    "0.1234567890123456789012345 + 1e-400": lambda **_: F("0.1234567890123456789012345") + F(1, 10**400),
}


@pytest.mark.parametrize("text", [*FORMULAS, *WEIGHTS])
def test_a_string_and_its_printed_term_mean_what_python_means(text):
    convert = MODEL.formula if text in FORMULAS else MODEL.expression
    expected = tabulate((FORMULAS | WEIGHTS)[text])
    assert table(convert(text)) == expected
    assert table(convert(show(convert(text)))) == expected


@pytest.mark.parametrize(
    ("support", "weight", "booleans"),
    [
        ("p == q", "1", ""),
        ("p == q and q != r", "2 if r else 1", "pqr"),
        ("p == (x < 1)", "1", "p"),
        ("p if c else q", "1", "pcq"),
        ("(p if c else q) == r", "r", "c"),
        ("(p if c else q) == True", "1", "pcq"),
    ],
)
def test_types_follow_from_use(support, weight, booleans):
    assert Model(support, weight).booleans == tuple(booleans)


def test_names_keep_their_spelling():
    micro, mu, ligature = "\u00b5", "\u03bc", "\ufb01n"
    model = Model(f"{micro} < {mu} + 0.25 and {ligature} and var('inlet # temp') > var('lambda')")
    assert (model.reals, model.booleans) == ((micro, mu, "inlet # temp", "lambda"), (ligature,))
    assert model.formula(str(model.support)) is model.support


def test_chains_of_thousands_of_operands():
    n = 4000
    point = {f"x{i}": F(i % 7 + 1) for i in range(n)} | {f"b{i}": i % 3 == 0 for i in range(n)}
    alternating = "1e-1" + "".join(f" {'+-'[i % 2]} -x{i} / 2" for i in range(n))
    product = "(" + " * ".join(f"(x{i} if b{i} else 1)" for i in range(n)) + " / 3) ** 1"
    model = Model(" ^ ".join(f"b{i}" for i in range(n)), f"{alternating} - {product}")
    expected_product = F(1, 3)
    for i in range(0, n, 3):
        expected_product *= i % 7 + 1
    expected_sum = F(1, 10) + sum((-1) ** i * -point[f"x{i}"] / 2 for i in range(n))
    assert value_at(model.weight, point) == expected_sum - expected_product
    assert value_at(model.support, point) is (len(range(0, n, 3)) % 2 == 1)


@pytest.mark.parametrize(
    ("weight", "message"),
    [
        ("1 if x * y <= 1 else 2", "x, y.*non-linear.*column 6: x \\* y <= 1"),
        ("1 +\n  é * log(x)", "'log' is not a polynomial.*line 2, column 7"),
        ("math.log(x)", "'log' is not a polynomial"),
        ("x ** 0.5", "not a polynomial"),
        ("2 ** x", "not a polynomial"),
        ("1 / x", "not a polynomial"),
        ("x / (1 - 1)", "division by zero"),
        ("x ^ 2", r"a power is \*\*"),
        ("1 if x <= 1 & y <= 2 else 0", "add parentheses"),
        ("2 * (x > 0)", "is Boolean"),
        ("maxx(x, 1)", "did you mean 'max'"),
        ("abs(x, y)", "takes 1 argument"),
        ("var(x)", "in quotes"),
        ("__import__('os').getcwd()", "unsupported"),
        ("'x'", "not a formula or a real expression"),
        ("x +", "malformed"),
        ("(x", "never closed"),
        (" ", "empty"),
        ("x ** 1000000000", "limit"),
        ("9 ** 9 ** 9 ** 9", "limit"),
        ("1e999999999", "limit"),
        pytest.param("-" * 20_000 + "x", "nested", id="deep-signs"),
        pytest.param("(" * 1000 + "x" + ")" * 1000, "nested", id="deep-brackets"),
    ],
)
def test_errors_name_the_cause(weight, message):
    with pytest.raises(ModelError, match=f"^weight: .*{message}"):
        Model(weight=weight)


def test_an_exponentially_long_term_is_cut_off():
    term = boolean("a")
    for i in range(100):
        term = conjoin([disjoin([term, boolean(f"p{i}")]), disjoin([term, boolean(f"q{i}")])])
    assert len(show(term, 500)) == 503 and show(term, 500).endswith("...")


def test_a_number_beyond_pythons_integer_literals_reads_back():
    assert value_at(MODEL.expression(show(constant(7**9000))), {}) == 7**9000
