"""The picture of two reals' joint density, as p(x, y) = p(x) p(y | x), one column at a time."""

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from fubini.errors import FubiniError, MassError
from fubini.integration.floating.series import Array
from fubini.model.model import Model
from fubini.plots.figures import axes_or_new, label
from fubini.plots.tracing import Span, framed, span_of_mass

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BITS = 9
_PIXELS = 2**_BITS
_FEWEST_COLUMNS = 32
_PATIENCE = 4.0  # seconds after which no more columns are added


class Distribution(Protocol):
    """What is needed of a circuit."""

    @property
    def model(self) -> Model: ...

    def marginal(self, name: str) -> Any: ...

    def condition(self, *, values: Mapping[str, Any]) -> "Distribution": ...


class Grid(NamedTuple):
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


def joint_density(circuit: Distribution, x: str, y: str) -> Grid:
    """Return the density of two reals, with all other variables integrated out.

    Raises:
        FubiniError: If the pair has no joint density, or both are defined by equalities.
    """
    if x == y:
        raise FubiniError(f"a joint density needs two different reals, not {x!r} twice")
    over = circuit.model.over
    if over is None or x in over:
        return _by_columns(circuit, x, y)
    if y not in over:
        raise FubiniError(f"{x!r} and {y!r} are both defined by equalities: plot samples of them instead")
    rows = _by_columns(circuit, y, x)  # only an integrated real can be observed
    return Grid(rows.y, rows.x, rows.values.T)


def _by_columns(circuit: Distribution, x: str, y: str) -> Grid:
    first, second = circuit.marginal(x), circuit.marginal(y)
    across, down = (framed(span_of_mass(marginal.cdf, marginal.bounds)) for marginal in (first, second))
    places, heights, deadline = _centres(across), _centres(down), time.monotonic() + _PATIENCE
    columns: dict[int, Array] = {}
    for index in _coarse_to_fine():
        if len(columns) >= _FEWEST_COLUMNS and time.monotonic() > deadline:
            break
        density = float(first.pdf(places[index]))
        columns[index] = density * _conditional(circuit, x, places[index], y, heights) if density else 0 * heights
    done = np.array(list(columns))
    nearest = done[abs(np.arange(_PIXELS)[:, None] - done).argmin(axis=1)]
    return Grid(across, down, np.array([columns[index] for index in nearest]))


def _conditional(circuit: Distribution, x: str, value: float, y: str, heights: Array) -> Array:
    conditional = circuit.condition(values={x: value}).marginal(y)
    try:
        return conditional.pdf(heights)  # type: ignore[no-any-return]
    except FubiniError as error:
        if type(error) is not FubiniError:  # the budget, or a negative mass
            raise
        raise MassError(f"{x!r} and {y!r} have no joint density: given {x} = {value:g}, {error}") from None


def _coarse_to_fine() -> list[int]:
    """Return the columns in bit-reversed order, in which any first few are evenly spread."""
    offset = _PIXELS // _FEWEST_COLUMNS // 2
    return [(int(f"{index:0{_BITS}b}"[::-1], 2) + offset) % _PIXELS for index in range(_PIXELS)]


def _centres(span: Span) -> Array:
    low, high = span
    return low + (np.arange(_PIXELS) + 0.5) * ((high - low) / _PIXELS)
