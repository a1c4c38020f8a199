"""What a problem has beyond piecewise polynomials in reals."""

from typing import NamedTuple


class Needs(NamedTuple):
    """Whether there are smooth calls, integers, point masses, point masses of reals, and calls that go on grids."""

    smooth: bool = False
    integers: bool = False
    masses: bool = False
    real_masses: bool = False
    gridded_calls: bool = False

    @property
    def is_beyond_pieces(self) -> bool:
        """Whether grids cannot take the problem."""
        return self.smooth or self.integers or self.masses
