import io
import math
import re
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure

import fubini
from fubini import plots
from fubini.plots.joint import joint_density
from fubini.plots.tracing import coarse_to_fine

PIXELS = 32


@pytest.fixture(autouse=True)
def small_and_patient(monkeypatch):
    """Keep the pictures the same on a machine of any speed."""
    monkeypatch.setattr("fubini.plots.joint._PIXELS", PIXELS)
    for name in ("joint._PATIENCE", "joint._PATIENCE_PER_COLUMN", "tracing._PATIENCE"):
        monkeypatch.setattr(f"fubini.plots.{name}", math.inf)


@pytest.fixture
def ax():
    return Figure().subplots()


def circuit_of(support=True, weight=1, reals="xy", over=None, **options):
    return fubini.compile(fubini.Model(support, weight, bounds=dict.fromkeys(reals, (0, 1)), over=over), **options)


def curve(ax):
    points = ax.lines[0].get_xydata()
    return points[np.isfinite(points[:, 0])].T


def jumps(ax):
    return np.array([(start[0], start[1], end[1]) for start, end in ax.collections[0].get_segments()])


def centres(grid):
    return np.meshgrid(*[np.linspace(*span, 2 * PIXELS + 1)[1::2] for span in (grid.x, grid.y)], indexing="ij")


@pytest.mark.parametrize("exact", [False, True])
def test_a_marginal_shows_its_density_and_its_jumps(ax, exact):
    assert circuit_of("y <= x", "3 if x < 1/3 else 1", exact=exact).plot("x", ax=ax) is ax
    x, density = curve(ax)
    assert density == pytest.approx(np.where((x < 0) | (x > 1), 0, np.where(x < 1 / 3, 3 * x, x)) * 18 / 11)
    assert jumps(ax) == pytest.approx(np.array([(1 / 3, 18 / 11, 6 / 11), (1, 18 / 11, 0)]))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "density")


def test_a_narrow_support_fills_the_picture(ax):
    circuit_of("0.3 < x < 0.300001 or 0.300002 < x < 0.300003").plot("x", ax=ax)
    assert ax.get_xlim() == pytest.approx((0.3, 0.300003), abs=1e-6)
    assert jumps(ax)[:, 0] == pytest.approx([0.3, 0.300001, 0.300002, 0.300003], abs=1e-12)


def test_a_narrow_peak_in_a_wide_support_is_found(ax):
    circuit_of(weight="1e7 if 0.3 < x < 0.3000001 else 1").plot("x", ax=ax)
    assert curve(ax)[1].max() == pytest.approx(5e6)


def test_a_point_mass_shows_as_a_jump_of_the_cdf(ax):
    circuit_of("h == max(0, x - 1/4)", reals="x", over=["x"]).marginal("h").plot(ax)
    assert jumps(ax) == pytest.approx(np.array([(0, 0, 0.25)]), abs=1e-9)
    assert ax.get_ylabel() == "cumulative probability"


def test_a_joint_density_integrates_the_other_variables_out():
    grid = joint_density(circuit_of("z <= x + y <= 1 and (b or x < 0.4)", "y", reals="xyz"), "x", "y")
    x, y = centres(grid)
    total = 1 / 8 + (0.4 / 3 - 0.4**2 / 4 + 0.4**4 / 24)
    expected = np.where((x > 0) & (y > 0) & (x + y < 1), (x + y) * y * (1 + (x < 0.4)), 0) / total
    clear = abs(x + y - 1) > 1e-9
    assert grid.values[clear] == pytest.approx(expected[clear])


def test_a_joint_density_may_have_one_defined_real():
    circuit = circuit_of("s == x + 2 * y and t == x - y", over=["x", "y"])
    grid = joint_density(circuit, "s", "x")
    s, x = centres(grid)
    clear = np.minimum(abs(s - x), abs(s - x - 2)) > 1e-9
    assert grid.values[clear] == pytest.approx(np.where((x > 0) & (x < 1) & (s > x) & (s < x + 2), 0.5, 0)[clear])
    with pytest.raises(fubini.FubiniError, match="both defined"):
        joint_density(circuit, "s", "t")


def test_the_joint_picture_has_x_across_and_is_blank_outside_the_support(ax):
    circuit_of("y <= x").plot("x", "y", ax)
    image = ax.images[0]
    assert image.origin == "lower" and image.get_array()[4, -4] == pytest.approx(2) and image.get_array().mask[-4, 4]
    assert ax.collections


@pytest.mark.parametrize(
    ("names", "cause"),
    [(["x", "x"], "two different"), (["x", "b"], "Boolean"), (["q"], "'q'"), (["x", "h"], "no joint density")],
)
def test_what_cannot_be_drawn_is_an_error(ax, names, cause):
    with pytest.raises(fubini.FubiniError, match=cause):
        circuit_of("h == 2 * x and (b or x < 0.5)", over=["x", "y"]).plot(*names, ax=ax)


def test_a_costly_function_is_sampled_evenly():
    points = np.arange(512.0)
    values = coarse_to_fine(lambda t: t, points, -1)
    assert len(set(values)) == 16 and abs(values - points).max() <= 16
    assert coarse_to_fine(lambda t: t, points[:3], -1).tolist() == [0, 1, 2]


def test_names_are_not_read_as_tex(ax):
    names = ["$\\nonsense{$", "a_$b^$"]
    circuit_of(reals=names).plot(*names, ax).figure.savefig(io.BytesIO())
    assert [ax.get_xlabel(), ax.get_ylabel()] == names


def test_convergence_shows_every_residual(ax):
    plots.plot_convergence([0.5, 0.01, 0.0], ax).figure.savefig(io.BytesIO())
    assert ax.get_yscale() == "log" and curve(ax) == pytest.approx(np.array([[1, 2, 3], [0.5, 0.01, 0]]))


def test_without_matplotlib_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(fubini.FubiniError, match="extra `plot`"):
        circuit_of().plot("x")


def test_dot_has_every_node_and_edge():
    circuit = circuit_of("x <= y or b", "x + 2")
    dot, size = circuit.to_dot(), circuit.statistics()
    assert (dot.count("[label="), dot.count(" -> ")) == (size.nodes, size.edges)
    assert all(text in dot for text in ("∫ d x", "Σ b", "x - y <= 0", "dashed"))


def test_dot_escapes_names():
    labels = re.findall(r'\[label="((?:[^"\\\n]|\\.)*)", shape', dot := circuit_of(reals=['a"\\N&lt;\n']).to_dot())
    assert len(labels) == dot.count("[label=")
    assert r"∫ d a\"\\N&amp;lt;\\n" in labels


def test_a_circuit_exports_its_support_with_its_evidence():
    pytest.importorskip("pysdd")
    circuit = circuit_of("x < 0.3 or x > 0.6 or b")
    assert circuit.to_sdd().node.global_model_count() == 5
    assert circuit.condition("not b").to_sdd().node.global_model_count() == 2


def test_a_relaxed_circuit_has_no_sdd():
    with pytest.raises(fubini.FubiniError, match="max_width"):
        circuit_of("x + y < 1.4 and y + z < 1.5 and z + x < 1.6", reals="xyz", max_width=1).to_sdd()
