"""Runs the examples of the README and of every page in docs/, in order, in a folder that has a copy of examples/.

A `python` block is a doctest, or plain code if it has no prompt. A `console` block holds `$ commands` and what they
print. Numbers must agree to the digits shown, or to the promised accuracy, and `...` stands for any text.
"""

import contextlib
import doctest
import io
import re
import runpy
import shlex
import shutil
from decimal import Decimal
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

from fubini.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
DECIMAL = re.compile(r"(\d+\.\d+(?:e[-+]?\d+)?|\d+e[-+]?\d+)")

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def is_close(shown, actual):
    shown, actual = Decimal(shown), Decimal(actual)
    last_place = Decimal(10) ** shown.as_tuple().exponent
    rounding = last_place if len(shown.as_tuple().digits) > 5 else 0  # a short decimal is meant as it stands
    return abs(shown - actual) <= max(rounding, abs(shown) * Decimal("1e-9"))


class Checker(doctest.OutputChecker):
    def check_output(self, want, got, optionflags=0):
        if super().check_output(want, got, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE):
            return True
        shown, actual = (DECIMAL.split(" ".join(text.split())) for text in (want, got))
        return shown[::2] == actual[::2] and all(map(is_close, shown[1::2], actual[1::2]))


def run_python(code, names, place):
    if not code.startswith(">>>"):
        exec(compile(code, place, "exec"), names)
        return
    test, failures = doctest.DocTestParser().get_doctest(code, names, place, place, 0), io.StringIO()
    doctest.DocTestRunner(Checker(), verbose=False).run(test, out=failures.write, clear_globs=False)
    assert not failures.getvalue(), failures.getvalue()
    names.update(test.globs)


def run_command(words):
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        match words:
            case ["fubini", *arguments]:
                status = main(arguments)
                assert (status != 0) == ("fubini: error:" in printed.getvalue())
            case ["python", script]:
                runpy.run_path(script, run_name="__main__")
            case _:
                pytest.fail(f"{words} cannot be run here: put it in an `sh` block")
    return printed.getvalue()


def run_console(text, place):
    for entry in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
        command, _, shown = entry.replace("\\\n", " ").partition("\n")
        if not command.startswith("python -m benchmarks"):  # long, and their figures belong to a machine
            printed = run_command(shlex.split(command, comments=True))
            assert Checker().check_output(shown, printed), f"{place}: {command} printed\n{printed}"


@every_page
def test_examples_print_what_the_page_shows(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fubini.plots.joint._PIXELS", 64)
    matplotlib.use("agg")
    text, names = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        place = page.name + ":" + str(text.count("\n", 0, block.start()) + 1)
        if block[1] in ("python", "pycon"):
            run_python(block[2], names, place)
        elif block[1] == "console":
            run_console(block[2], place)
        else:
            assert not re.search(r"^(\$ )?fubini ", block[2], re.MULTILINE) or block[1] not in ("sh", "bash"), place
    pyplot.close("all")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@every_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT).as_posix()})" not in readme] == []


def test_ci_runs_the_readmes_test_command():
    (command,) = [line for line in PAGES[0].read_text(encoding="utf-8").splitlines() if "bin/pytest" in line]
    assert command in (ROOT / ".ci/run").read_text().splitlines()


@pytest.mark.parametrize(
    ("shown", "printed", "agrees"),
    [
        ("p 0.2", "p  0.20000000000000004", True),
        ("0.333333", "0.3333333333", True),
        ("0.2", "0.21", False),
        ("0.333333", "0.333336", False),
        ("0.5 a", "0.5 b", False),
        ("", "fubini: error: no", False),
    ],
)
def test_the_checker_allows_rounding_alone(shown, printed, agrees):
    assert Checker().check_output(shown, printed) == agrees
