"""Saved models read back with the same meaning, here and in other tools."""

import json
import os
import re
from fractions import Fraction as F

import pytest
import z3

from fubini.errors import FubiniError, ModelError
from fubini.formats.model import Model, read
from fubini.model.logic import boolean, conjoin, disjoin
from fubini.runtime.files import write_atomically
from tests.points import POINTS, fraction, table, value_at

MODEL = Model(
    "(a ^ b ^ (x > y) or x == 1/3) and abs(x - y) < 2.5",
    "(x + y/7)**2 * (-0.125 if a else x**3 * y**20) + (x - 1)**17",
    bounds={"x": ("-1/3", "7/3"), "y": (0, None), "unused": None},
    booleans=["b", "a", "idle"],
    over=["y", "unused"],
    queries=["False", "a if x >= 0 else b"],
)
TARGETS = [("m.json", "wmpy"), ("m.density", "pywmi"), ("m.smt2", "wmpy")]


@pytest.mark.parametrize(("name", "domain"), TARGETS)
def test_a_saved_model_reads_back(tmp_path, name, domain):
    MODEL.save(tmp_path / name, domain=domain)
    model = read(tmp_path / name)
    assert (model.reals, model.booleans, model.over) == (MODEL.reals, MODEL.booleans, MODEL.over)
    inside = [F(-1, 3) <= p["x"] <= F(7, 3) and p["y"] >= 0 and value_at(MODEL.support, p) for p in POINTS]
    assert table(model.support) == inside and any(inside)
    assert list(map(table, [model.weight, *model.queries])) == list(map(table, [MODEL.weight, *MODEL.queries]))


def test_a_density_file_keeps_to_what_other_tools_read(tmp_path):
    MODEL.save(tmp_path / "m.json", domain="pywmi")
    text = (tmp_path / "m.json").read_text()
    assert set(re.findall(r"\((\S+)", text)) <= {"ite", "^", "~", "&", "|", "*", "+", "<=", "<", "=", "const", "var"}
    assert "False" not in text and "/" not in text
    assert json.loads(text)["domain"]["var_domains"]["y"] == [0, None]
    low, high = map(fraction, read(tmp_path / "m.json").bounds["x"])
    assert 0 < F(-1, 3) - low < 1e-16 and 0 < high - F(7, 3) < 1e-16


def test_z3_reads_the_assertions(tmp_path):
    Model("var('inlet temp') ^ (x < -1/3)", bounds={"x": (-2.5, 1)}).save(tmp_path / "m.smt2")
    script = (tmp_path / "m.smt2").read_text().partition("(weight")[0]
    x, solver = z3.Real("x"), z3.Solver()
    expected = z3.And(x >= -2.5, x <= 1, z3.Xor(z3.Bool("inlet temp"), 3 * x < -1))
    solver.add(z3.And(*z3.parse_smt2_string(script)) != expected)
    assert solver.check() == z3.unsat


def test_only_smtlib_can_share_subterms(tmp_path):
    term = boolean("term_0")
    for i in range(100):
        term = conjoin([disjoin([term, boolean(f"p{i}")]), disjoin([term, boolean(f"q{i}")])])
    Model(term).save(tmp_path / "m.smt2")
    assert read(tmp_path / "m.smt2").support is term
    with pytest.raises(ModelError, match=r"save as \.smt2"):
        Model(term).save(tmp_path / "m.json")


def test_a_long_parity_stays_short(tmp_path):
    model = Model(" ^ ".join(f"b{i}" for i in range(200)))
    model.save(tmp_path / "m.json")
    assert read(tmp_path / "m.json").support is model.support


@pytest.mark.parametrize(
    ("support", "name", "message"),
    [("var('a b')", "m.json", "'a b'"), ("var('a|b')", "m.smt2", r"'a\|b'"), ("a", "m.csv", "suffix")],
)
def test_what_cannot_be_saved(tmp_path, support, name, message):
    with pytest.raises(ModelError, match=message):
        Model(support).save(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    write_atomically(tmp_path / "file", b"old")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(FubiniError, match="No space"):
        write_atomically(tmp_path / "file", b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
    with pytest.raises(FubiniError, match="cannot write"):
        write_atomically(tmp_path / "absent" / "file", b"")


def test_a_written_file_has_ordinary_permissions(tmp_path):
    (tmp_path / "plain").write_bytes(b"")
    write_atomically(tmp_path / "atomic", b"")
    assert (tmp_path / "atomic").stat().st_mode == (tmp_path / "plain").stat().st_mode
