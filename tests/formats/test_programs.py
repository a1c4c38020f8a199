"""The model that a program becomes, its queries, and its errors."""

import math

import numpy as np
import pytest
from scipy import stats

import fubini
from fubini import ModelError, program
from fubini.formats.native import write_native
from fubini.model.functions import Table
from fubini.model.laws import lowered
from fubini.model.rewriting import transform
from fubini.model.terms import subterms
from fubini.model.variables import BOOLEAN, Integer, Real
from tests.simulation import at


def weight_at(model, **point):
    return at(model, transform([model.weight], lowered)[0], point)


def test_a_draw_is_a_variable_with_a_law_and_bounds():
    model = program(
        "b = bernoulli(0.3)\nx = uniform(1, 3)\ny = uniform(x, x + 2)\nk = poisson(2)\nz = 2 * exponential()"
    )
    assert model.variables == {"b": BOOLEAN, "x": (1, 3), "y": (1, 5), "k": (0, None), "z#1": (0, None)}
    assert [type(model.variables[name]) for name in "xk"] == [Real, Integer]
    assert str(model.laws["y"]) == "uniform(y - x, 2)"
    assert not model.definitions


def test_exclusive_draws_share_a_variable():
    text = """
    def draw(kind):
        if kind == 0:
            return normal(0, 1)
        if kind == 1:
            return exponential(2)
        return uniform(0, 1)
    x = draw(integers(3))
    """
    assert len(program(text).reals) == 1


@pytest.mark.parametrize(
    "step",
    [
        "x += uniform(0, 1) + (2 if x > 3 else 0)",
        "x = max(x - 1, 0) + exponential(1)",
        "if bernoulli(0.1): x += exponential(1)",
        "k = min(k + bernoulli(0.5), 3)",
        "k = choice(2, p=[[0.9, 0.1], [0.2, 0.8]][k])",
        "observe(bernoulli(p), True)",
        "x += normal(0, 1)\n    if x > 3: break\n    k += 1",
        "k += binomial(50 - k, 0.01)",
        "k += bernoulli(0.4)\n    if k > 0: k -= bernoulli(0.5)\n    x = binomial(k, 0.5)",
        "if k < 3 and bernoulli(0.5): k += 1\n    x = normal([1, 2, 3, 4][k], 1)",
    ],
)
def test_a_chain_grows_linearly(step):
    def size(steps):
        model = program(f"x = k = 0\np = beta(1, 1)\nfor _ in range({steps}):\n    {step}")
        terms = subterms(model.weight, model.value("x"), *model.laws.values(), *model.definitions.values())
        return sum([1 + len(term.args) + len(getattr(term, "coefficients", ())) for term in terms])

    assert size(60) < 2.2 * size(30)


def test_a_choice_by_a_state_is_one_table_whose_rows_sum_to_one():
    moves = np.array([[1 / 3, 2 / 3], [0.1, 0.9000001]])
    model = program("s = integers(2)\nfor _ in range(3): s = choice(2, p=moves[s])", moves=moves)
    (table,) = {law.function for law in list(model.laws.values())[1:]}
    assert type(table) is Table and list(table.entries.sum(axis=0)) == [1, 1]
    assert table.floats == pytest.approx(moves.T, rel=1e-6)


@pytest.mark.parametrize(
    ("observation", "expected"),
    [
        ("observe(normal(x, 2), 1)", stats.norm.pdf(1, 0.25, 2)),
        ("observe(x + rng.normal(scale=2), 1)", stats.norm.pdf(1, 0.25, 2)),
        ("observe(normal(x, 2), [1, 3])", stats.norm.pdf([1, 3], 0.25, 2).prod()),
        ("observe(x * np.arange(2) + normal(0, 1, size=2), [1, 3])", stats.norm.pdf([1, 2.75]).prod()),
        ("observe(laplace(0, 1) if x > 0.5 else gamma(2, 3), 1)", stats.gamma.pdf(1, 2, scale=3)),
        ("if x > 0.5: observe(normal(x, 2), 1)", 1),
        ("observe(binomial(5, x), 2)", stats.binom.pmf(2, 5, 0.25)),
        ("observe(bernoulli(x), [1, 0, False, True, 1])", 0.25**3 * 0.75**2),
        ("observe(bernoulli(0.5), 2)", 0),
        ("observe(integers(0, 4), 1.5)", 0),
        ("observe(poisson(3 if x > 0.5 else 0), 0)", 1),
        ("observe(choice(['a', 'b', 'a'], p=[x, 0.5 - x / 2, 0.5 - x / 2]), 'a')", 0.625),
    ],
)
def test_an_observed_draw_is_a_weight_and_no_variable(observation, expected):
    model = program(f"x = uniform(0, 1)\n{observation}")
    assert list(model.variables) == ["x"]
    assert weight_at(model, x=0.25) == pytest.approx(expected)


def test_many_observed_trials_stay_within_the_limit_on_degree():
    model = program("p = beta(1, 1)\nobserve(bernoulli(p), flips)", flips=np.ones(12_000, bool))
    assert weight_at(model, p=0.9999) == pytest.approx(0.9999**12_000)


def test_queries_use_the_names_as_they_stand_at_the_end():
    text = """
    def late(t): return t > limit
    x = [normal(0, 1) for _ in range(2)]
    side = choice(["left", "right"])
    size = choice([10, 20, 30])
    query(late(x[0]))
    for t in x: query(t < 0)
    limit = 5
    """
    model = program(text, limit=2)
    assert model.query_texts == ("late(x[0])", "var('x#1') < 0", "var('x#2') < 0")
    assert model.queries[0] is model.formula("x[0] > 2")
    assert model.formula("late(x[-1])") is model.formula("var('x#2') > var('limit')")
    assert str(model.expression("side == 'right'")) == "1 if side == 1 else 0"
    assert model.value("side").labels == ("left", "right") and str(model.value("size")) == "10*size + 10"
    assert model.value("x[0] > 0").is_formula and list(model.columns()) == ["x", "side", "size", "t"]
    model.expression("x.pop()")
    assert len(model.columns()["x"]) == 2
    for source, message in [
        ("normal(0, 1) > 0", "a query cannot call normal"),
        ("side == 'lfet'", "did you mean 'left'"),
        ("x[2] > 0", "index 2 is beyond"),
        ("sise > 1", "did you mean 'size'"),
        ("x[0]", "expected a formula"),
        ("x[0] >", "malformed"),
    ]:
        with pytest.raises(ModelError, match=message):
            model.formula(source)


def test_data_is_copied_and_exact():
    rows = [[0.1, np.float32(0.5)], (np.int64(3), math.inf)]
    model = program("rows[0].append(1)\nx = min(rows[1][1], rows[0][0] + t['a'][1])", rows=rows, t={"a": np.arange(2)})
    assert str(model.value("x")) == "1.1" and len(rows[0]) == 2
    for value, message in (math.nan, "not a finite number"), (abs, "define it in the program"), ({1, 2}, "a number"):
        with pytest.raises(ModelError, match=f"^data: .*{message}"):
            program("", data=value)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("while x < 1: x += 1", "while is not supported.*break"),
        ("f = lambda n: f(n - 1); f(3)", "recursion"),
        ("y = np.exp(x)", "lognormal"),
        ("y = normal(0, abs(x))", "scale of normal is a continuous"),
        ("y = uniform(0, abs(x))", "width of uniform is a continuous"),
        ("y = poisson(abs(x))", "lam of poisson is a continuous"),
        ("y = normal(x * x, 1)", "loc of normal.*linear"),
        ("y = x * x > 1", "non-linear"),
        ("y = 1 / x", "divisor is a continuous"),
        ("y = 1 / k", "division by zero"),
        ("observe(x == 3)", r"observe\(draw, value\)"),
        ("observe(max(x, 0), 0)", "may have no density"),
        ("observe(normal(x, k), 0)", "no density"),
        ("observe(x)", "expected a formula"),
        ("y = normal(0, -1)", "must not be negative"),
        ("y = normal(0, k - 1)", "must not be negative"),
        ("y = beta(k, 1)", "must be positive"),
        ("y = bernoulli(x)", "between 0 and 1"),
        ("y = uniform(k, 1)", "low <= high"),
        ("y = integers(k)", "low < high"),
        ("y = binomial(k / 2, 0.5)", "whole number"),
        ("y = choice(2, p=[0.5, 0.6])", "sum to 1"),
        ("y = choice(2, [0.5, 0.5])", "size"),
        ("y = choice(3, 2, replace=False)", "without replacement"),
        ("y = normal(mu=0)", "no parameter 'mu'.*loc, scale"),
        ("y = nromal(0, 1)", "did you mean 'normal'"),
        ("y = np.random.dirichlet([1, 1])", "dirichlet is not supported"),
        ("y = [1, 2][k]", "index 2 is beyond"),
        ("y = [1, 2][poisson(1)]", "must be bounded"),
        ("y = [1, 2][x]", "index is a continuous"),
        ("y = {'a': 1}[choice(['a', 'b'])]", "no key 'b'"),
        ("y = (1 if k else 'a') + 1", "1 in some cases and 'a' in others"),
        ("y = max([v for v in [x] if v > 0])", "can be empty"),
        ("y = np.zeros(2) + np.zeros(3)", "broadcast"),
        ("y = x > 0 & k", "add parentheses"),
        ("a, b = [], []; y = a if k else b; y.append(1)", "the same as another"),
        ("for _ in range(poisson(3)): pass", "must be bounded"),
        ("for _ in range(10**12): pass", "limit of 1,000,000"),
        ("y = [0 for a in range(999) for b in range(999) for c in range(999)]", "limit of 1,000,000"),
        ("y = normal(size=(10**6, 10**6))", "limit of 1,000,000"),
        ("y = 9 ** 9 ** 9", "limit"),
        ("y, z = [], []; y += [y]; z += [z]; y if k else z", "holds itself"),
        ("if k: query(x > 0)", "random condition"),
        ("import os; os.remove('a')", "module os is not supported"),
        ("y = x.__class__", "attribute '__class__'"),
        ("y = eval('1')", "unknown name 'eval'"),
        ("y = (1 +", "malformed"),
    ],
)
def test_errors_give_the_line_and_the_cause(line, message):
    with pytest.raises(ModelError, match=f"^line 3.*{message}"):
        program(f"x = normal(0, 1)\nk = integers(0, 3)\n{line}")


def test_a_name_must_have_a_value_wherever_it_is_read():
    text = "b = bernoulli(0.5)\nif b:\n    y = 1\ndef f():\n    return y\n"
    assert str(program(text).expression("f() if b else 0")) == "1 if b else 0"
    with pytest.raises(ModelError, match=r"^line 5, called from line 6: 'y' has a value only in some cases"):
        program(text + "z = f()")
    with pytest.raises(ModelError, match="before this function assigns it"):
        program("n = 0\ndef f():\n    n += 1\nf()")


def test_lists_that_share_their_rows_are_merged_once():
    model = program("a, b = [0], [1]\nfor _ in range(60): a, b = [a, a], [b, b]\nc = a if bernoulli(0.5) else b")
    assert model.value("c" + "[1]" * 60 + "[0] == 0") is model.value(*model.variables)
    assert not model.columns()


def test_long_chains_in_the_text_need_no_stack():
    tests = "\n".join(f"    if x < {i}: return {i}" for i in range(1200))
    model = program(f"x = uniform(0, 2000)\ndef f():\n{tests}\n    return -1\ny = f()\nz = {' + '.join(['x'] * 900)}")
    assert at(model, model.expression("y + z"), {"x": 1000.5}) == 1001 + 900 * 1000.5


def test_a_file_from_windows_reads_the_same(tmp_path):
    text = 'é = choice(["à", "b"])  # note\nif é == "à":\n\tx = normal(0, \\\n 1)\nelse:\n\tx = 0\nquery(é == "à")\n'
    (tmp_path / "a.PPL").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    model, expected = fubini.read(tmp_path / "a.PPL"), program(text)
    assert write_native(model) == write_native(expected) and model.query_texts == ('é == "à"',)


@pytest.mark.parametrize(
    ("text", "mean"),
    [
        ("y = np.random.rand(3).sum() + np.random.randn() ** 2", 2.5),
        ("y = chisquare(3)", 3),
        ("x = [1, 2]\nx.insert(1, uniform(0, 1))\ny = x[1] + 10 * x[2]", 20.5),
        ("y = (~(uniform(0, 1, 2) < 0.3)).sum()", 1.4),
        ("y = uniform(0, 1)\nassert y <= 1", 0.5),
        ("k = poisson(3)\nobserve(2 <= k <= 3)\ny = [0, 0, 5, 7][k]", 6),
    ],
)
def test_less_common_spellings(text, mean):
    assert fubini.compile(program("import numpy as np\n" + text)).expectation("y") == pytest.approx(mean)


def test_an_assertion_that_can_fail_is_refused():
    with pytest.raises(ModelError, match="assertion can fail"):
        program("assert uniform(0, 1) < 0.9")
