"""The kinds of value that a node can have, each in a module or a folder of its own. Others use what is named here."""

from fubini.integration.functions.balls import Ball, Number, centre, is_within, radius
from fubini.integration.functions.interface import Univariate
from fubini.integration.functions.values import Value, is_exact, is_zero, names_of

__all__ = ["Ball", "Number", "Univariate", "Value", "centre", "is_exact", "is_within", "is_zero", "names_of", "radius"]
