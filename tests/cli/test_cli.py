import contextlib
import csv
import decimal
import io
import json
import math
import multiprocessing
import os
import shlex
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import pytest
from flint import fmpq

import fubini
from fubini.cli import main
from fubini.cli.pool import Pool
from fubini.runtime.progress import TerminalProgress

EXAMPLES = Path(__file__).parent.parent.parent / "examples"
COMMUTE, RING = EXAMPLES / "commute.smt2", EXAMPLES / "ring.smt2"
COMMAND = [sys.executable, "-m", "fubini"]

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Run(status, *capsys.readouterr())

    return run


@pytest.fixture
def model_file(tmp_path):
    def model_file(*args, **options):
        fubini.Model(*args, **{"bounds": {"x": (0, 1)}, **options}).save(tmp_path / "model.smt2")
        return tmp_path / "model.smt2"

    return model_file


@pytest.fixture
def wide_file(model_file):
    names = [[f"x{i}_{j}" for j in range(8)] for i in range(8)]
    edges = [edge for line in [*names, *zip(*names)] for edge in zip(line, line[1:])]  # noqa: RUF007
    support = [f"{a} + {1 + k / 100} * {b} <= 1.5" for k, (a, b) in enumerate(edges)]
    return model_file(support, bounds={name: (0, 1) for line in names for name in line})


def test_json_has_the_documented_shape_and_the_files_queries(run):
    close = pytest.approx
    small = close(0, abs=1e-9)
    rest = {"wmi_error": small, "probability_error": small, "method": "exact"}
    assert run("query", COMMUTE, "--json").json == {
        "wmi": close(56875 / 4),
        "wmi_error": small,
        "log_wmi": close(math.log(56875 / 4)),
        "log_wmi_error": small,
        "method": "exact",
        "queries": [
            {"query": "rain", "wmi": close(19375 / 4), "probability": close(31 / 91), **rest},
            {"query": "ride + walk > 40", "wmi": close(5000 / 3), "probability": close(32 / 273), **rest},
        ],
    }


def test_evidence_restricts_every_field(run, model_file):
    data = run("query", model_file(), "-q", "x>1/2", "--given", "x > 0.25", "--given", "x < 0.6", "--exact", "--json")
    assert data.json["wmi"] == "7/20"
    assert data.json["queries"][0].items() >= {"wmi": "1/10", "probability": "2/7", "probability_error": 0}.items()


def test_fractions_may_be_longer_than_python_prints(run, model_file):
    path = model_file(weight="x**5000", bounds={"x": (0, 0.1)})
    expected = str(fmpq(1, 5001) / fmpq(10) ** 5001)
    assert run("query", path, "--exact", "--json").json["wmi"] == expected
    assert expected in run("query", path, "--exact").out


@pytest.mark.parametrize(
    ("support", "weight", "expected"),
    [
        ("x > 2", 1, (0, None, 0, None)),
        (True, -2, (-2, None, -1, None)),
        (True, "-1 if x < 0.5 else 3", (1, 0, -0.5, None)),
        (True, "1e-400", (None, -400 * math.log(10), None, 0.5)),
        (True, "1e200 if x < 0.5 else 2e400", (None, 400 * math.log(10), 5e199, 5e-201)),
        (True, "2e-400 if x < 0.5 else 2e-200", (1e-200, -200 * math.log(10), None, 1e-200)),
        (True, "2e-200 if x < 0.5 else 2e200", (1e200, 200 * math.log(10), 1e-200, None)),
    ],
)
def test_values_that_do_not_exist_are_null(run, model_file, support, weight, expected):
    result = run("query", model_file(support, weight), "-q", "x < 0.5", "--json")
    (query,) = result.json["queries"]
    found = result.json["wmi"], result.json["log_wmi"], query["wmi"], query["probability"]
    assert list(found) == [value and pytest.approx(value, rel=1e-9, abs=0) for value in expected]
    assert ("note" in result.err) == (query["probability"] is None)


def test_one_undefined_probability_leaves_the_others(run, model_file):
    path = model_file(weight="-1 if x < 0.5 else 3")
    queries = run("query", path, "-q", "x < 0.5", "-q", "x > 0.75", "--json").json["queries"]
    assert [query["probability"] for query in queries] == [None, pytest.approx(0.75)]


def test_text_shows_an_integral_beyond_floats(run, model_file):
    assert run("query", model_file(weight="2.5e-400")).out.split()[:2] == ["wmi", "2.5e-400"]


def test_each_query_is_integrated_once(run, monkeypatch):
    asked, integrals = [], fubini.inference.engine.Engine.integrals
    monkeypatch.setattr(
        "fubini.inference.engine.Engine.integrals", lambda self, ws: asked.extend(ws) or integrals(self, ws)
    )
    assert run("query", COMMUTE).status == 0
    assert len(asked) == 2


def test_over_defines_variables(run, model_file):
    path = model_file("h == max(0, x + y - 1)", bounds={"x": (0, 1), "y": (0, 1)})
    data = run("query", path, "--over", "x, y", "-q", "h <= 0", "--exact", "--json").json
    assert data["queries"][0]["probability"] == "1/2"


@pytest.mark.parametrize("options", [[], ["--exact"], ["--given", "walk > 7", "--exact"]])
def test_a_saved_circuit_answers_as_its_model_does(run, options):
    assert run("compile", COMMUTE, "-o", "saved", *options) == (0, "", "")
    assert run("query", "saved").out.splitlines()[-3:] == run("query", COMMUTE, *options).out.splitlines()[-3:]


@pytest.mark.parametrize("option", [["--exact"], ["--over", "north"], ["--max-width", 1], ["--literals", 4]])
@pytest.mark.parametrize("command", ["query", "info"])
def test_options_that_contradict_a_saved_circuit_are_errors(run, command, option):
    run("compile", RING, "-o", "ring.fubini")
    result = run(command, "ring.fubini", *option)
    assert result.status == 2 and f"{option[0]} contradicts" in result.err


def test_options_that_agree_with_a_saved_circuit_are_allowed(run):
    run("compile", COMMUTE, "-o", "saved", "--exact")
    assert run("query", "saved", "--exact", "--over", "ride,walk", "--max-width", 3, "--json").json["wmi"] == "56875/4"


def test_approximate_answers_say_so(run):
    truth = run("query", RING, "--json").json["queries"][0]["probability"]
    result = run("query", RING, "--max-width", 1, "--json")
    assert result.json["method"] == "recoin" and "approximate" in result.err
    assert result.json["queries"][0]["probability"] == pytest.approx(truth, abs=0.01)
    options = ["--max-width", 1, "--literals", 6]
    assert "approximate" in run("compile", RING, "-o", "saved", *options).err
    for command in ("query", "info"):
        assert all(word in run(command, "saved", *options).out for word in ("approximate", "iterations", "residual"))
    assert "approximate" not in run("query", RING, "--max-width", 2).out


def test_info_needs_no_integration(run, wide_file):
    figures = run("info", wide_file, "--json").json
    assert (figures["reals"], figures["booleans"], figures["literals"]) == (64, 0, 112)
    assert figures["width"] >= 8 and figures["nodes"] > 112


def test_a_timeout_gives_the_width_and_advice(run, wide_file):
    result = run("query", wide_file, "--timeout", 0.3)
    assert result.status == 2 and "timeout" in result.err and "max_width" in result.err


def test_samples_are_csv_whatever_the_names(run, model_file):
    names = ["a,b", 'say "é"', "it's; a name"]
    path = model_file("flag or var('a,b') > 0.5", bounds=dict.fromkeys(names, (0, 1)))
    text = run("sample", path, "-n", 50, "--seed", 3).out
    header, *rows = csv.reader(io.StringIO(text))
    draws = fubini.compile(fubini.read(path)).sample(50, seed=3)
    assert header == [*names, "flag"]
    assert [float(row[1]) for row in rows] == draws[names[1]].tolist()
    assert [row[3] == "True" for row in rows] == draws["flag"].tolist()
    assert run("sample", path, "-n", 50, "--seed", 3, "-o", "out.csv") == (0, "", "")
    assert Path("out.csv").read_text(encoding="utf-8") == text


def test_many_samples_are_all_written(run):
    assert run("sample", COMMUTE, "-n", 30_001).out.count("\n") == 30_002
    assert run("sample", COMMUTE, "-n", 0).out == "walk,ride,rain\n"


@pytest.mark.parametrize(
    ("arguments", "start"),
    [
        ([COMMUTE, "ride", "-o", "a.PNG"], b"\x89PNG"),
        ([COMMUTE, "walk", "ride", "-o", "a.pdf"], b"%PDF"),
        ([RING, "--max-width", 1, "--convergence", "-o", "a.svg"], b"<?xml"),
    ],
)
def test_plot_writes_the_format_of_the_suffix(run, monkeypatch, arguments, start):
    monkeypatch.setattr("fubini.plots.joint._PIXELS", 32)
    assert run("plot", *arguments).status == 0
    assert Path(arguments[-1]).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "COMMAND"),
        (["query", "missing.json"], "missing.json"),
        (["query", "."], "cannot read"),
        (["query", COMMUTE, "-q", "rian"], "rian"),
        (["query", COMMUTE, "-q", "walk <"], "-q 'walk <'"),
        (["query", COMMUTE, "--given", ""], "--given"),
        (["query", COMMUTE, "--given", "walk > 99"], "probability zero"),
        (["query", COMMUTE, "--over", "speed"], "speed"),
        (["query", COMMUTE, "--literals", 3], "--max-width"),
        (["query", COMMUTE, "--max-width", -1], "--max-width"),
        (["query", COMMUTE, "--timeout", "nan"], "--timeout"),
        (["query", COMMUTE, "--memory-limit", 8], "8G"),
        (["query", COMMUTE, "--jobs", 0], "--jobs"),
        (["query", COMMUTE, "--jobs", 10**12], "--jobs"),
        (["query", RING, "--max-width", 1, "--exact"], "approximate"),
        (["compile", COMMUTE, "-o", "nowhere/out"], "no folder"),
        (["compile", COMMUTE, "-o", "."], "folder"),
        (["plot", COMMUTE, "-o", "a.png"], "one or two variables"),
        (["plot", COMMUTE, "wlak", "-o", "a.png"], "wlak"),
        (["plot", COMMUTE, "rain", "-o", "a.png"], "Boolean"),
        (["plot", COMMUTE, "walk", "-o", "a.txt"], "suffix"),
        (["plot", COMMUTE, "--convergence", "-o", "a.png"], "exact"),
        (["sample", COMMUTE, "-n", 10**15], "memory"),
    ],
)
def test_bad_input_exits_with_status_2_and_names_the_cause(run, arguments, cause):
    result = run(*arguments)
    assert (result.status, result.out) == (2, "")
    assert cause in result.err.splitlines()[-1]
    assert not list(Path().iterdir())


def test_the_input_is_never_overwritten(run, model_file):
    before = (path := model_file()).read_bytes()
    assert run("compile", path, "-o", path.name).status == 2
    assert path.read_bytes() == before


def test_version_and_help(run):
    assert run("--version") == (0, f"fubini {version('fubini')}\n", "")
    for command in ("query", "compile", "info", "plot", "sample"):
        assert f"examples:\n  fubini {command} " in run(command, "--help").out


def test_jobs_give_the_same_answers(run, model_file):
    chains = [f"{letter}{i} <= {letter}{i + 1} + 1/{k}" for k, letter in enumerate("ab", 2) for i in range(20)]
    path = model_file(chains, bounds={f"{letter}{i}": (0, 1) for letter in "ab" for i in range(21)})
    serial, parallel = (run("query", path, "--json", "--jobs", jobs).json["wmi"] for jobs in (1, 2))
    assert parallel == pytest.approx(serial, rel=1e-9)


@posix_only
@pytest.mark.filterwarnings("error")
def test_an_error_ends_busy_workers():
    with pytest.raises(fubini.FubiniError), Pool(2) as pool:
        assert pool.submit(abs, -1).result() == 1
        futures = [pool.submit(signal.pause) for _ in range(2)]
        futures += [pool.submit(len, bytes(2**20)) for _ in range(8)]  # more than the pipe to the workers holds
        children = multiprocessing.active_children()
        futures[-1].cancel()
        raise fubini.FubiniError
    assert children and not any(child.is_alive() for child in children)


def test_a_closed_pipe_is_quiet():
    pipe = subprocess.PIPE
    with subprocess.Popen([*COMMAND, "sample", COMMUTE, "-n", "20000"], stdout=pipe, stderr=pipe) as process:
        assert process.stdout.readline().strip() == b"walk,ride,rain"
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


@posix_only
def test_a_terminal_shows_progress_and_ctrl_c_is_quiet(wide_file):
    screen, terminal = os.openpty()
    # A shell starts background jobs, this test run among them, with Ctrl-C ignored.
    program = "import signal, fubini.cli as cli; signal.signal(2, signal.default_int_handler); exit(cli.main())"
    command = [sys.executable, "-c", program, "query", wide_file, "--timeout", "60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal) as process:
        os.close(terminal)
        shown = os.read(screen, 1000)
        process.send_signal(signal.SIGINT)
        with contextlib.suppress(OSError):  # how Linux tells that the other end is closed
            while more := os.read(screen, 1000):
                shown += more
        assert process.stdout.read() == b""
    os.close(screen)
    assert process.returncode == 130
    assert b"steps" in shown and b"\n" not in shown and shown.endswith(b" \r")


def test_progress_is_silent_in_a_pipe(capsys):
    progress = TerminalProgress()
    progress("integrating", 10, 100.0)
    progress.wipe()
    assert capsys.readouterr() == ("", "")


def test_a_query_imports_no_slow_library():
    program = f"import sys, fubini.cli; fubini.cli.main(['query', {str(COMMUTE)!r}]); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not {"matplotlib", "sympy", "pysmt", "networkx"} & set(modules)


def test_bounds(run, model_file):
    odd = "-a=b: c"
    file = model_file(["x >= 0", f"var('{odd}') <= 1"], bounds={"x": (None, 4)})
    advice = shlex.split(run("query", file).err.split("or with ")[1])[0]
    assert advice == f"--bounds={odd}=LOW:HIGH"
    given = advice.replace("LOW:HIGH", "-1.5:")
    for options, integral in [
        ([], "10"),
        (["--bounds", "x=-5:3"], "15/2"),
        (["--bounds", "x = 1/3 : inf"], "55/6"),
        (["--bounds", "x=1:", "--bounds", "x=:2e0"], "5/2"),
        (["--bounds", "x=5:6"], "0"),
    ]:
        assert run("query", file, given, *options, "--exact", "--json").json["wmi"] == integral
    for text, message in [
        ("xx=0:1", "unknown variable 'xx' (did you mean 'x'?)"),
        ("x=0,1", "NAME=LOW:HIGH"),
        ("0:1", "NAME=LOW:HIGH"),
        ("x=2:1", "above its upper bound"),
        ("x=low:1", "'low' is not a finite number"),
    ]:
        result = run("query", file, "--bounds", text)
        assert result.status == 2 and message in result.err


def test_bounds_must_be_those_of_a_saved_circuit(run, model_file):
    run("compile", model_file("x >= 0", bounds={}), "--bounds", "x=:2.5", "-o", "saved.fubini")
    assert run("query", "saved.fubini", "--bounds", "x=:2.5", "--json").json["wmi"] == 2.5
    for text, fact in ("x=:3", "the bounds x=:2.5"), ("x=1:2", "the bounds x=:2.5"), ("y=0:1", "no real 'y'"):
        result = run("query", "saved.fubini", "--bounds", text)
        assert result.status == 2 and "--bounds contradicts" in result.err and fact in result.err


def test_no_heading_is_a_formula(run, model_file):
    names = ["=1+1", "'=1+1", "+a", "-a", "@a", " =a", "a-b", "'a"]
    header = next(csv.reader(io.StringIO(run("sample", model_file(booleans=names), "-n", 1).out)))
    assert header == ["x", *[f"'{name}" for name in names[:6]], "a-b", "'a"]


def test_a_carriage_return_in_a_name_starts_no_row(run):
    Path("m.smt2").write_bytes(b"(declare-const |\ta| Bool) (declare-const |\rb| Bool) (declare-const |c\r=1| Bool)")
    rows = list(csv.reader(io.StringIO(run("sample", "m.smt2", "-n", 0).out, newline="")))
    assert rows == [["'\ta", "'\rb", "c\r=1"]]


def test_a_huge_integral_ignores_the_decimal_context(run, model_file):
    with decimal.localcontext(prec=2, traps=[decimal.FloatOperation, decimal.Inexact]):
        assert run("query", model_file(weight="1.2345e400")).out.split()[:2] == ["wmi", "1.2345e+400"]


@posix_only
@pytest.mark.parametrize("path", ["/dev/fd/{}", "/proc/self/fd/{}", "link"])
@pytest.mark.parametrize("mode", ["ab", "wb"])
def test_output_to_an_open_file_keeps_what_is_around_it(run, model_file, path, mode):
    if path.startswith("/proc") and sys.platform != "linux":
        pytest.skip("needs /proc")
    file = model_file()
    with open("log", mode, buffering=0) as log:
        os.symlink(f"/dev/fd/{log.fileno()}", "link")
        log.write(b"before\n")
        assert run("sample", file, "-n", 0, "-o", path.format(log.fileno())).status == 0
        log.write(b"after\n")
    assert Path("log").read_text() == "before\nx\nafter\n"


@posix_only
def test_output_to_a_pipe(run, model_file):
    file = model_file(weight="3 * x")
    piped = subprocess.run([*COMMAND, "compile", file, "-o", "/dev/stdout"], capture_output=True, check=True)
    Path("piped.fubini").write_bytes(piped.stdout)
    assert fubini.load("piped.fubini").wmi() == 1.5
    reading, writing = os.pipe()
    fubini.read(file).save(f"/dev/fd/{writing}")
    os.close(writing)
    assert run("query", f"/dev/fd/{reading}", "--json").json["wmi"] == 1.5
    os.close(reading)


def test_a_program_through_every_command(run):
    Path("dice.ppl").write_bytes(
        b"\xef\xbb\xbfside = choice(['in', '=out'])\r\ndice = integers(1, 7, size=2)\r\nx = normal(sum(dice), 1)\r\n"
        b"query(sum(dice) == 7)\r\n"
    )
    assert run("compile", "dice.ppl", "-o", "dice.fubini").status == 0
    (answer,) = run("query", "dice.fubini", "--json").json["queries"]
    assert (answer["query"], answer["probability"]) == ("sum(dice) == 7", pytest.approx(1 / 6))
    rows = list(
        csv.DictReader(io.StringIO(run("sample", "dice.fubini", "-n", 40, "--seed", 0, "--given", "x > 12").out))
    )
    assert list(rows[0]) == ["side", "dice[0]", "dice[1]", "x"]
    assert {row["side"] for row in rows} == {"in", "'=out"}
    assert all(float(row["x"]) > 12 and int(row["dice[0]"]) > 1 for row in rows)
    for name in "side", "sum(dice)", "x":
        assert run("plot", "dice.fubini", name, "-o", "picture.png").status == 0
        assert Path("picture.png").read_bytes().startswith(b"\x89PNG")


def test_an_error_in_a_program_gives_its_line(run):
    Path("bad.ppl").write_text("x = normal(0, 1)\ny = nromal(x, 1)\n")
    result = run("query", "bad.ppl")
    assert result.status == 2
    assert "line 2" in result.err
    assert "nromal" in result.err
