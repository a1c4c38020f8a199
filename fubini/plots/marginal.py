"""The picture of one variable's distribution."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fubini.plots.figures import COLOUR, Axes, axes_or_new, label
from fubini.plots.tracing import Plotted, Span, jumps, padded, span_of_mass, trace

_INVISIBLE = 1e-4  # of the highest bar


def plot_marginal(
    name: str, function: Plotted, bounds: Span, continuous: bool, ax: "Axes | None" = None, cdf: Plotted | None = None
) -> "Axes":
    """Draw a density or, unless it is `continuous`, a distribution function. Jumps are dotted. Return the axes.

    The `cdf` tells where its mass is, so that no peak is too narrow to be found.
    """
    ax = axes_or_new(ax)
    span = span_of_mass(cdf, bounds) if cdf else bounds
    points, values = trace(function, padded(span), cdf if continuous else None)
    before = jumps(points, values)
    ax.plot(np.insert(points, before + 1, np.nan), np.insert(values, before + 1, np.nan), color=COLOUR)
    ax.vlines(points[before], values[before], values[before + 1], color=COLOUR, linestyle=":", linewidth=1.2)
    if continuous:
        ax.fill_between(points, values, color=COLOUR, alpha=0.15, linewidth=0)
    else:
        ax.scatter(points[before + 1], values[before + 1], color=COLOUR, s=18)
    ax.margins(x=0)
    label(ax, name, "density" if continuous else "cumulative probability")
    return ax


def plot_frequencies(name: str, shares: Mapping[Any, Any], ax: "Axes | None" = None) -> "Axes":
    """Draw a bar for the probability of each value of an integer or a category, and return the axes."""
    ax, top = axes_or_new(ax), float(max(shares.values()))
    if is_text := isinstance(next(iter(shares)), str):
        places, heights = np.arange(len(shares)), list(map(float, shares.values()))
        ax.set_xticks(places, list(shares), parse_math=False, usetex=False)
    else:
        places, heights = np.array(
            [(value, float(share)) for value, share in shares.items() if share > _INVISIBLE * top]
        ).T
    ax.bar(places, heights, 0.8 * (1 if is_text or len(places) < 2 else np.diff(places).min()), color=COLOUR)
    label(ax, name, "probability")
    return ax
