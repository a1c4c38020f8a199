"""The picture of two reals' joint density, as p(x, y) = p(x) p(y | x), one column at a time."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from fubini.errors import BudgetError, FubiniError, MassError
from fubini.formats.model import Model
from fubini.model.numbers import Array
from fubini.plots.figures import Axes, axes_or_new, label
from fubini.plots.tracing import Span, coarse_to_fine, padded, span_of_mass

_PIXELS = 512  # on each axis, about as many as the default figure shows; each column conditions the circuit once
_SAMPLES, _BINS = 50_000, 32  # for a model that has no circuit of its own
_PATIENCE, _PATIENCE_PER_COLUMN = 1.5, 0.05  # seconds, for `coarse_to_fine`


class Distribution(Protocol):
    """What is needed of a circuit."""

    method: str

    def sample(self, n: int, seed: int) -> dict[str, Array]: ...

    @property
    def model(self) -> Model: ...

    def marginal(self, name: str) -> Any: ...

    def condition(self, *, values: Mapping[str, Any]) -> "Distribution": ...


class Raster(NamedTuple):
    """A density at the centres of equal cells: `values[i, j]` is at the i-th value of x and the j-th of y."""

    x: Span
    y: Span
    values: Array


def plot_joint(circuit: Distribution, x: str, y: str, ax: "Axes | None" = None) -> "Axes":
    """Draw the marginal density of two reals, with the outline of its support. Return the axes."""
    ax = axes_or_new(ax)
    grid = joint_density(circuit, x, y)
    values = np.ma.masked_equal(grid.values.T, 0)
    image = ax.imshow(values, extent=(*grid.x, *grid.y), origin="lower", aspect="auto", vmin=0, cmap="viridis")
    ax.figure.colorbar(image, ax=ax, label="density")
    if grid.values.any() and not grid.values.all():
        ax.contour(_centres(grid.x), _centres(grid.y), grid.values.T > 0, [0.5], colors="black", linewidths=0.8)
    label(ax, x, y)
    return ax


def joint_density(circuit: Distribution, x: str, y: str) -> Raster:
    """Return the density of two reals, with all other variables integrated out.

    Raises:
        FubiniError: If the pair has no joint density, or both are defined by equalities.
    """
    if x == y:
        raise FubiniError(f"a joint density needs two different reals, not {x!r} twice")
    if circuit.method != "exact":
        return _histogram(circuit, x, y)
    over = circuit.model.over
    if over is None or x in over:
        return _by_columns(circuit, x, y)
    if y not in over:
        raise FubiniError(f"{x!r} and {y!r} are both defined by equalities: plot samples of them instead")
    rows = _by_columns(circuit, y, x)  # only an integrated real can be observed
    return Raster(rows.y, rows.x, rows.values.T)


def _histogram(circuit: Distribution, x: str, y: str) -> Raster:
    samples = circuit.sample(_SAMPLES, seed=0)
    values, across, down = np.histogram2d(samples[x], samples[y], _BINS, density=True)
    return Raster((across[0], across[-1]), (down[0], down[-1]), np.kron(values, np.ones((_PIXELS // _BINS,) * 2)))


def _by_columns(circuit: Distribution, x: str, y: str) -> Raster:
    first, second = circuit.marginal(x), circuit.marginal(y)
    (pdf, cdf), (_, other_cdf) = first.sketches(), second.sketches()
    across, down = padded(span_of_mass(cdf, first.span)), padded(span_of_mass(other_cdf, second.span))
    places, heights = _centres(across), _centres(down)

    def columns(values: Array) -> Array:
        pairs = zip(values.tolist(), pdf(values))
        return np.array([_conditional(circuit, x, t, y, heights) if density else 0 * heights for t, density in pairs])

    densities, values = coarse_to_fine(pdf, places, _PATIENCE), np.zeros((_PIXELS, _PIXELS))
    if (live := densities > 0).any():
        values[live] = densities[live, None] * coarse_to_fine(columns, places[live], _PATIENCE)
    return Raster(across, down, values)


def _conditional(circuit: Distribution, x: str, value: float, y: str, heights: Array) -> Array:
    conditional = circuit.condition(values={x: value}).marginal(y)
    try:
        return coarse_to_fine(conditional.sketches()[0], heights, _PATIENCE_PER_COLUMN)
    except (BudgetError, MassError):
        raise
    except FubiniError as error:  # a point mass
        raise MassError(f"{x!r} and {y!r} have no joint density: given {x} = {value:g}, {error}") from None


def _centres(span: Span) -> Array:
    return np.linspace(*span, 2 * _PIXELS + 1)[1::2]
