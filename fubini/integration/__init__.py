"""From circuits to numbers: piecewise polynomials, closed regions, and the passes over a circuit."""
