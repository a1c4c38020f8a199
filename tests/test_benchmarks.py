"""The generators mean what they say, and the harness judges fairly."""

import json
import shlex
import sys
from fractions import Fraction
from itertools import product
from math import asin, factorial, pi, prod

import networkx as nx
import numpy as np
import pytest
from scipy import stats

import fubini
from benchmarks import compare, families, gibbs, programs, solvers, verbs
from benchmarks.__main__ import main
from benchmarks.expression import ite, reals
from benchmarks.families import patterns, sums
from benchmarks.instance import Instance, cube
from benchmarks.simulations import Hiring, Markov, Orthant
from benchmarks.solvers import Peer, Run
from benchmarks.suite import SUITE, WIDE, expand
from tests import oracle

RANDOM = [
    "tree/snow-8",
    "tree/path-4-3-4-4",
    "loopy/ladder-4",
    "loopy/watts-6",
    "loopy/tri-5",
    "dense/4",
    "nested/3-3",
    "det/4-3-5-50",
    "signed/2-5",
    "subset/chain-5",
    "subset/tree-4",
    "boolean/20",
    "scale/tree-20",
    "scale/budget-5",
    "wide/cubic-6",
]


def spell(expr):
    """A Python expression, for the oracle."""
    if expr.op in ("var", "const"):
        return expr.args[1]
    args = [f"({spell(arg)})" for arg in expr.args]
    if expr.op == "ite":
        return "{1} if {0} else {2}".format(*args)
    if expr.op == "~":
        return f"not {args[0]}"
    return {"&": " and ", "|": " or ", "^": "**"}.get(expr.op, expr.op).join(args)


def exact_answers(instance):
    bounds = {x.name: interval for x, interval in instance.bounds.items()}
    booleans, queries = [b.name for b in instance.booleans], [spell(query) for query in instance.queries]
    return oracle.Problem(spell(instance.support), spell(instance.weight), bounds, booleans, queries).answers()


@pytest.mark.parametrize("name", RANDOM)
def test_a_seed_fixes_the_file(name, tmp_path):
    def text(instance):
        return instance.write(tmp_path / "model.json").read_text()

    assert text(families.generate(name, seed=1)) == text(families.generate(f"{name}+1"))
    assert text(families.generate(name, seed=1)) != text(families.generate(name, seed=2))


@pytest.mark.parametrize("name", [*RANDOM, *(f"structured/{pattern}-3" for pattern in patterns.PATTERNS)])
def test_files_read_back_and_declare_their_variables(name, tmp_path):
    instance = families.generate(name)
    copy = Instance.read(instance.write(tmp_path / "model.json"))
    assert (copy.bounds, copy.booleans, copy.queries) == (instance.bounds, instance.booleans, instance.queries)
    assert copy.weight == instance.weight
    used = {x for expr in [copy.support, copy.weight, *copy.queries] for x in expr.variables()}
    assert used <= {*copy.bounds, *copy.booleans}


def test_the_suite_has_every_family():
    assert {name.split("/")[0] for name in SUITE + WIDE} == set(families.FAMILIES)
    assert expand("subset/tree") == ["subset/tree-4", "subset/tree-8", "subset/tree-16"]
    assert expand("tree/path-5") == ["tree/path-5"]


@pytest.mark.parametrize(
    ("name", "nodes", "edges"),
    [("tree/snow-30", 30, 29), ("scale/tree-300", 300, 299), ("loopy/ladder-10", 10, 13), ("wide/grid-4", 16, 24)],
)
def test_primal_graphs(name, nodes, edges):
    instance = families.generate(name)
    scopes = [atom.variables() for atom in instance.support.atoms() + instance.weight.atoms()]
    graph = nx.Graph([scope for scope in scopes if len(scope) > 1])
    assert (len(graph), len(graph.edges), nx.is_connected(graph)) == (nodes, edges, True)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("and_overlap-4", Fraction(1, factorial(4))),
        ("dual-2", Fraction(1, 2)),
        ("uni-3", Fraction(1, 8) ** 3),
        ("tpg_star-3", Fraction(2, 3)),
        ("click-1", 1),
    ],
)
def test_patterns_have_their_closed_forms(name, expected):
    assert exact_answers(families.generate(f"structured/{name}")) == [expected]


@pytest.mark.parametrize("limit", [0, 10])
def test_both_encodings_count_true_atoms(limit, monkeypatch):
    monkeypatch.setattr(patterns, "VERBOSE_LIMIT", limit)
    points = patterns.xor(7).uniform_points(2000, np.random.default_rng(0))
    count = sum(points["x"] <= points[f"x{i}"] for i in range(7))
    assert np.array_equal(patterns.xor(7).support.at(points), count % 2 == 1)
    assert np.array_equal(patterns.mutex(7).support.at(points), count == 1)


@pytest.mark.parametrize(
    ("reduction", "numbers", "unit"),
    [(sums.subset_chain, [1, 2, 3, 3], Fraction(1, 4) ** 4), (sums.subset_tree, [3, 3], Fraction(1, 4) ** 3)],
)
def test_reductions_count_subsets(reduction, numbers, unit):
    totals = [sum(choice) for choice in product(*((0, n) for n in numbers))]
    counts = [len(totals), totals.count(3), totals.count(4)]
    assert exact_answers(reduction(numbers, [3, 4])) == [count * unit for count in counts]


def test_a_density_tree_has_mass_one():
    assert float(exact_answers(families.det(2, 3, 12, seed=1))[0]) == pytest.approx(1, rel=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_overconstrained_trees_still_have_mass(seed):
    instance = families.tree("star", 2, clauses=8, seed=seed)
    assert exact_answers(Instance(instance.bounds, instance.clauses))[0] > 0


def test_gibbs_sampling_finds_known_probabilities():
    x, y = reals(2)
    instance = Instance(cube([x, y]), [x <= y], [ite(y <= 0.5, 4 * x)], [x <= 0.25, y <= 0.5])
    z, *masses = exact_answers(instance)
    found, error = gibbs.probabilities(instance, chains=1000, sweeps=200)
    assert error < 0.005
    assert found == pytest.approx([float(mass / z) for mass in masses], abs=4 * error)


def python_peer(code):
    return Peer("mock", [sys.executable, "-c", code])


def test_peers_answer_fail_or_time_out(tmp_path, monkeypatch):
    reply = json.dumps({"wmi": [2.5, "1e-400"], "seconds": 3})
    assert python_peer(f"print('log'); print({reply!r})").run(tmp_path, 60) == Run("ok", 3, ["2.5", "1E-400"])
    assert python_peer("raise SystemExit('not a tree')").run(tmp_path, 60) == Run("failed", message="not a tree")
    monkeypatch.setattr(solvers, "START_UP_SECONDS", 0)
    assert python_peer("import time; time.sleep(60)").run(tmp_path, 0.1) == Run("time-out", 0.1)
    assert Peer.parse("A:tree/,det/=run --x=1 'a b'") == Peer("A", ["run", "--x=1", "a b"], ("tree/", "det/"))


def test_ratios_are_against_the_fastest_peer_that_is_right():
    ours = Run("ok", 0.5, ["1e-400"])
    peers = {"wrong": Run("ok", 0.1, ["0"]), "broken": Run("failed"), "right": Run("ok", 2.0, ["1.00000001e-400"])}
    cases = [compare.Case("a/1", ours, peers), compare.Case("a/2", ours, {"slow": Run("time-out", 50.0)})]
    assert [(case.rival, case.ratio) for case in cases] == [("right", 4), ("slow", 100)]
    assert "| a | 2 | 2 | 1 | >20x | >20x |" in compare.report(cases)
    assert compare.all_right(cases)
    assert not compare.all_right([compare.Case("a/3", ours, {"wrong": peers["wrong"]})])


def test_compare_checks_fubini_against_a_peer(tmp_path, capsys):
    instance = families.generate("loopy/tri-3")
    path, raw = tmp_path / "loopy" / "tri.json", tmp_path / "raw.json"
    instance.queries = instance.queries[:2]
    reply = json.dumps({"wmi": [float(value) for value in exact_answers(instance)], "seconds": 1})
    peer = "oracle=" + shlex.join([sys.executable, "-c", f"print({reply!r})"])
    assert main(["compare", str(instance.write(path).parent), "--peer", peer, "--json", str(raw)]) == 0
    assert "| loopy | 1 | 1 | 1 |" in capsys.readouterr().out
    [case] = json.loads(raw.read_text())
    assert list(case["fubini"]["stages"]) == compare.STAGES


def test_an_unknown_model_is_a_usage_error(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["generate", "tree/bush-3", "-o", str(tmp_path)])
    assert "tree/bush-3" in capsys.readouterr().err


def test_smoothing_matches_a_sum_over_every_path():
    model, paths = Markov.draw(5, seed=0), np.array(list(product([0, 1], repeat=5)))
    prior = stats.bernoulli.pmf(paths[:, 1:], np.take(model.rises, paths[:, :-1])).prod(axis=1)
    readings = stats.norm.pdf(model.readings, np.array(model.levels)[:, paths], 1.5)
    counts = stats.poisson.pmf(model.counts, np.array(model.rates)[:, paths])
    masses = prior * ([0.6, 0.4] @ (readings * counts).prod(axis=2))
    assert programs.smoothing(model).answers == pytest.approx(masses @ paths / masses.sum(), rel=1e-9)


def test_hiring_rates_match_a_sum_over_the_leaves():
    model = Hiring.draw(12, seed=0)

    def mass(leaf, features):
        box = [[model.least, np.inf], *([-np.inf, np.inf] for _ in features[1:])]
        for depth, side in enumerate(leaf):
            i, threshold = model.splits[leaf[:depth]]
            box[i] = np.clip(box[i], *((threshold, None) if side == "1" else (None, threshold)))
        return prod(np.ptp(stats.norm.cdf(ends, *feature)) for ends, feature in zip(box, features))

    hired = {path + "1" for path in model.splits} - set(model.splits)
    rates = [sum(mass(leaf, features) for leaf in hired) / mass("", features) for features in model.features]
    assert programs.fairness(model).answers == pytest.approx(rates, rel=1e-9)
    assert programs.fairness_of_rules(model).answers == pytest.approx(rates, rel=1e-9)


def test_every_side_finds_the_orthant_of_three():
    model = Orthant([0.5, 0.8], [0, 0, 0])
    truth = 1 / 8 + (asin(0.5) + asin(0.8) + asin(0.4)) / (4 * pi)
    assert model.by_quadrature() == pytest.approx(truth, rel=1e-12)
    assert programs.orthant(model).answers == pytest.approx([truth], rel=1e-9)
    assert programs.orthant_by_scipy(model).answers == pytest.approx([truth], abs=1e-3)


@pytest.mark.parametrize(("chances", "status"), [([0.25, 0.75], 0), ([0.75, 0.25], 1)])
def test_a_race_compares_the_answers(chances, status, tmp_path, monkeypatch, capsys):
    (peer := tmp_path / "peer.py").write_text(f"print([{chances}, 2.0, 1.0])")
    monkeypatch.setattr(programs.peers, "__file__", str(peer))
    monkeypatch.setattr(programs, "measure", lambda task, *args, limit: task(*args))
    network = "network n { } variable a { type discrete [ 2 ] { u, v }; } probability ( a ) { table 0.25, 0.75; }"
    (path := tmp_path / "coin.bif").write_text(network)
    assert programs.main([str(path), "--pyagrum", sys.executable]) == status
    assert "| pyAgrum | 2 | 1 |" in capsys.readouterr().out


@pytest.mark.parametrize("kind", verbs.KINDS)
def test_every_verb_answers_on_every_kind_of_job(kind, tmp_path):
    job = verbs.KINDS[kind][0](4, 0, tmp_path / kind)
    timings = verbs.api_timings(job, limit=60)
    assert [outcome for outcome in timings.values() if isinstance(outcome, str)] == []
    assert 0 < fubini.load(verbs.saved(job)).probability(job.query) < 1


def test_a_verb_is_flagged_if_it_fails_or_outgrows_its_work():
    assert verbs.judged(1.0, 10.0, noise=0.1) == (10, "")
    assert verbs.judged(0.001, 1.0, noise=0.1) == (10, "")
    assert verbs.judged(1.5, 16.0, noise=0.1, start_up=1) == (30, "GROWS")
    assert verbs.judged(1.0, "no answer", noise=0.1) == ("", "FAILS")
