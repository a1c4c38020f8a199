"""The picture of ReCoIn's iterations."""

from collections.abc import Sequence

from fubini.plots.figures import COLOUR, Axes, axes_or_new, label

_FLOOR = 1e-16  # stands for a residual of zero, which a logarithmic axis cannot show


def plot_convergence(history: Sequence[float], ax: "Axes | None" = None) -> "Axes":
    """Draw the residual after each iteration, and return the axes."""
    ax = axes_or_new(ax)
    residuals = [max(residual, _FLOOR) for residual in history]
    ax.semilogy(range(1, len(residuals) + 1), residuals, color=COLOUR, marker="o", markersize=3)
    ax.set_xlim(0, len(residuals) + 1)
    ax.locator_params(axis="x", integer=True)
    ax.grid(alpha=0.3)
    label(ax, "iteration of ReCoIn", "residual")
    return ax
