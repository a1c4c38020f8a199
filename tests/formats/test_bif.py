"""Bayesian networks in BIF."""

import numpy as np
import pytest

from fubini import ModelError, read

NETWORK = """// A network with all that files have.
network "Two ages" { property author = "a; {b}" ; }
variable age { type discrete [ 3 ] { <5, 5-12/x, >=13+ }; property position = (1, 2) ; }
variable "wet grass" {
  /* a comment
     with } in it */
  type discrete[2] { yes no };
}
probability ( 2nd | age, "wet grass" ) {
  (<5, yes) 0.1, 0.9;  // a remark
  default 0.5 0.5;
  (>=13+, no) 3e-1, .7;
}
variable 2nd { type discrete [ 2 ] { 0, 1 }; }
probability ( age ) { table 0.333, 0.333, 0.333; }
probability ( "wet grass" age ) { table 0.1 0.2 0.3 0.9 0.8 0.7 ; }
"""


def network(tmp_path, text):
    (tmp_path / "a.bif").write_bytes(text.encode())
    return read(tmp_path / "a.bif")


@pytest.mark.parametrize("text", [NETWORK, "\ufeff" + NETWORK.replace("\n", "\r\n")], ids=["unix", "windows"])
def test_states_and_tables(tmp_path, text):
    model = network(tmp_path, text)
    assert list(model.laws) == ["age", "wet grass", "2nd"]
    assert model.value("age").labels == ("<5", "5-12/x", ">=13+")
    assert str(model.laws["2nd"]) == "table(var('2nd'), age, var('wet grass'))"
    age, wet, second = (law.function for law in model.laws.values())
    assert list(3 * age.entries) == [1, 1, 1]
    assert wet.floats.tolist() == [[0.1, 0.2, 0.3], [0.9, 0.8, 0.7]]
    assert np.array_equal(second.floats[0], [[0.1, 0.5], [0.5, 0.5], [0.5, 0.3]])
    assert str(model.formula("var('wet grass') == 'no' and age != '<5'")) == "var('wet grass') == 1 and age != 0"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.1, 0.9", "0.1, 0.5", "line 10: a row must sum to 1"),
        ("0.1, 0.9", "-0.1, 1.1", "line 10: .*negative"),
        ("0.1, 0.9", "0.1, 0.8, 0.1", "line 10: .*3 probabilities for 2 states"),
        ("0.1, 0.9", "0.1, x", "line 10: 'x' is not a finite number"),
        ("(<5, yes)", "(<5, yess)", "line 10: unknown state 'yess'.*did you mean"),
        ("(>=13+, no)", "(<5, yes)", "line 12: .*twice"),
        ("default 0.5 0.5;", "", "line 9: .*2 of its 6 rows"),
        ("[ 3 ]", "[ 4 ]", "line 3: 'age' must have 4 distinct states"),
        ("( age )", "( aged )", "line 15: unknown variable 'aged'"),
        ("( age ) { table", "( age | 2nd ) { default", "cycle"),
        ("probability ( age ) { table 0.333, 0.333, 0.333; }", "", "'age' has no table"),
        ("0.7 ; }", "0.7 ;", "line 16: expected a block"),
    ],
)
def test_errors_give_the_line_and_the_cause(tmp_path, old, new, message):
    with pytest.raises(ModelError, match=f"a.bif: .*{message}"):
        network(tmp_path, NETWORK.replace(old, new))
