"""Pictures. They need matplotlib, from the extra `plot`, which is imported only when one is drawn."""

from fubini.plots.convergence import plot_convergence
from fubini.plots.figures import Picture
from fubini.plots.joint import plot_joint
from fubini.plots.marginal import plot_frequencies, plot_marginal

__all__ = ["Picture", "plot_convergence", "plot_frequencies", "plot_joint", "plot_marginal"]
