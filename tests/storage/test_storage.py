"""Saved circuits: the same answers, nothing integrated twice, and clear errors for anything else."""

import contextlib
import hashlib
import json
import os
import random
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fubini
from fubini import FubiniError
from fubini.circuits.nodes import Integral
from fubini.integration.upward import Upward
from tests.cases import RELU_NETWORK, WORKED_EXAMPLE, agrees, close, cube, examples, family, names, ordering, python
from tests.oracle import problems, sparse_problems
from tests.storage.test_fixtures import FIXTURES

FAMILIES = [
    *["tree/snow-10", "structured/xor-8", "structured/mutex-12", "loopy/ladder-6", "loopy/watts-8", "dense/3"],
    *["nested/3-3", "det/4-3-5-50", "subset/tree-4", "boolean/14-8", "scale/budget-10", "signed/2-5"],
]


def answers(circuit):
    """Something of everything that a circuit can do."""
    model = circuit.model
    x, y = model.reals[0], model.reals[-1]
    found = [circuit.wmi(), circuit.width, *map(circuit.wmi, model.queries[:2])]
    with contextlib.suppress(fubini.MassError):  # as a signed model has no distribution
        t = f"{circuit.marginal(x).quantile(0.6):.3g}"
        found += [circuit.marginal(x).cdf(float(t)), circuit.condition(f"{x} <= {t}").expectation(y)]
        found += [circuit.sample(2, seed=0)[y].size]
    return list(map(Fraction, found))


@pytest.mark.parametrize("exact", [False, True])
def test_a_new_process_gives_the_same_answers(exact, tmp_path):
    paths, expected = [tmp_path / f"{i}.fubini" for i in range(len(FAMILIES))], []
    for name, path in zip(FAMILIES, paths):
        circuit = fubini.compile(family(name), exact=exact)
        circuit.save(path)
        expected.append(answers(circuit))
    program = """
import sys, fubini, tests.storage.test_storage
for path in sys.argv[1:]:
    print(*[f"{a.numerator:x}/{a.denominator:x}" for a in tests.storage.test_storage.answers(fubini.load(path))])
"""
    for line, truths in zip(python(program, *paths).splitlines(), expected, strict=True):
        loaded = [Fraction(*[int(part, 16) for part in word.split("/")]) for word in line.split()]
        assert loaded == truths if exact else loaded == pytest.approx(truths, rel=1e-9, abs=0)


def reloaded(circuit, folder):
    circuit.save(folder / "circuit.fubini")
    return fubini.load(folder / "circuit.fubini")


@pytest.mark.parametrize("name", ["tree/path-20", "loopy/ladder-6", "dense/4"])
def test_stored_integrals_are_not_taken_again(name, tmp_path, monkeypatch):
    circuit = fubini.compile(family(name))
    loaded, computed, compute = reloaded(circuit, tmp_path), [], Upward.missing
    monkeypatch.setattr(Upward, "missing", lambda *args: (computed.append(node) or node for node in compute(*args)))
    assert loaded.wmi() == circuit.wmi() and not computed
    assert loaded.probability("True") == pytest.approx(1) and loaded.condition("True").wmi() > 0
    assert Integral not in map(type, computed)


def test_saving_a_loaded_circuit_changes_nothing(tmp_path):
    observed = fubini.compile(RELU_NETWORK, exact=True).condition("h > 0", values={"y": 0.5})
    reloaded(observed, tmp_path).save(tmp_path / "again.fubini")
    assert (tmp_path / "again.fubini").read_bytes() == (tmp_path / "circuit.fubini").read_bytes()


@examples(25)
@given(problems(max_reals=3) | sparse_problems(cycle=True, max_reals=3), st.booleans())
def test_random_circuits_and_their_conditionals(tmp_path, problem, exact):
    circuits = [fubini.compile(fubini.Model(**problem.kwargs), exact=exact)]
    with contextlib.suppress(fubini.MassError):
        circuits.append(circuits[0].condition(problem.queries[0]))
        circuits.append(circuits[1].condition(values={"x0": problem.bounds["x0"][0] + 0.3}))
    for circuit in circuits:
        assert agrees(reloaded(circuit, tmp_path).wmi(problem.queries[1]), circuit.wmi(problem.queries[1]), exact)


def test_a_recoin_circuit_with_booleans_definitions_and_observations(tmp_path):
    factors = [f"(2 if x{i} < x{(i + 1) % 5} or b else 1)" for i in range(5)]
    model = fubini.Model("y == 2 * x0", " * ".join(factors), bounds=cube([*names(5), "free"]), over=[*names(5), "free"])
    circuit = fubini.compile(model, max_width=1, literals=3).condition("x1 < 0.9", values={"free": 0.5})
    loaded = reloaded(circuit, tmp_path)
    assert (loaded.method, loaded.report) == ("recoin", circuit.report)
    assert answers(loaded) == pytest.approx(answers(circuit), rel=1e-9)


def test_empty_and_extreme_circuits(tmp_path):
    assert reloaded(fubini.compile(fubini.Model("0 < x < 1 and x > 2 and b")), tmp_path).wmi("b") == 0
    assert reloaded(fubini.compile(fubini.Model(True, 3)), tmp_path).expectation(2) == 2
    huge = fubini.Model("0 <= var('é \\n') <= y <= 1", "1e9000 * y")
    assert close(reloaded(fubini.compile(huge), tmp_path).probability("y < 0.5"), Fraction(1, 8))


def test_the_size_is_linear(tmp_path):
    sizes = []
    for count in (30, 120):
        fubini.compile(family(f"scale/path-{count}")).save(tmp_path / "path.fubini")
        sizes.append((tmp_path / "path.fubini").stat().st_size)
    assert sizes[1] < 8 * sizes[0]


@pytest.fixture
def saved(tmp_path):
    fubini.compile(WORKED_EXAMPLE).save(tmp_path / "example.fubini")
    return tmp_path / "example.fubini"


def test_truncated_and_corrupted_files(saved):
    data, rng = saved.read_bytes(), random.Random(0)
    for place in [*range(90), *rng.sample(range(len(data)), 60), len(data) - 1]:
        for damaged in (data[:place], data[:place] + bytes([data[place] ^ 4]) + data[place + 1 :]):
            saved.write_bytes(damaged)
            with pytest.raises(FubiniError, match=r"not a saved circuit|truncated or corrupted|newer"):
                fubini.load(saved)


def test_newer_missing_and_foreign_files(saved):
    saved.write_bytes(saved.read_bytes().replace(b"circuit 3", b"circuit 12"))
    WORKED_EXAMPLE.save(saved.with_suffix(".json"))
    for path, complaint in [
        (saved, "version 12, which is newer"),
        (saved.with_suffix(".json"), "not a saved circuit"),
        (saved.with_suffix(".gone"), "cannot read"),
        (saved.parent, "cannot read"),
    ]:
        with pytest.raises(FubiniError, match=complaint):
            fubini.load(path)


def test_windows_line_ends(saved):
    saved.write_bytes(saved.read_bytes().replace(b"\n", b"\r\n"))
    assert close(fubini.load(saved).probability("b"), Fraction(2, 3))


@pytest.mark.parametrize(
    ("failure", "error"), [(OSError(28, "No space"), FubiniError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_a_failed_save_leaves_the_old_file_whole(failure, error, saved, monkeypatch):
    def fail(_):
        raise failure

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(error):
        fubini.compile(ordering(3)).save(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


ODDITIES = [
    None,
    True,
    -1,
    0,
    1,
    2,
    10**30,
    0.5,
    "",
    "x",
    "b",
    "0",
    "-1",
    "1/0",
    "0 1",
    "1 0",
    [],
    [[]],
    {},
    ["known", []],
]


def mutate(sections, rng):
    """Replace, drop or repeat one entry, anywhere."""
    section = rng.choice([section for section in sections if section])
    places, pending = [], [section]
    while pending:
        holder = pending.pop()
        keys = list(holder) if isinstance(holder, dict) else range(len(holder))
        places += [(holder, key) for key in keys]
        pending += [holder[key] for key in keys if isinstance(holder[key], list | dict)]
    (holder, key), (other, other_key) = rng.choice(places), rng.choice(places)
    move = rng.random()
    if move < 0.15:
        del holder[key]
    elif move < 0.25 and isinstance(holder, list):
        holder.insert(key, holder[key])
    elif move < 0.6 and type(holder[key]) is int:
        holder[key] += rng.choice([-2, -1, 1, 2])
    else:
        holder[key] = json.loads(json.dumps(rng.choice(ODDITIES) if move < 0.8 else other[other_key]))


@pytest.mark.parametrize("fixture", sorted(path.stem for path in FIXTURES.glob("*.fubini")))
def test_malformed_contents_give_a_result_or_an_error(fixture, tmp_path):
    lines, path = (FIXTURES / f"{fixture}.fubini").read_bytes().splitlines()[1:], tmp_path / "mutant.fubini"
    refused, count = 0, 40 * int(os.environ.get("FUBINI_THOROUGH", 1))
    for seed in range(count):
        sections = list(map(json.loads, lines))
        mutate(sections, random.Random(seed))
        body = "".join(json.dumps(section) + "\n" for section in sections).encode()
        path.write_bytes(b"fubini-circuit 1 %s\n%s" % (hashlib.sha256(body).hexdigest().encode(), body))
        try:
            circuit = fubini.load(path, timeout=1)
            assert repr(circuit) and repr(circuit.model) and circuit.statistics()
            answers(circuit)
        except FubiniError:
            refused += 1
    assert refused > count / 3
