"""Piecewise polynomials and integrals in floating point, each with a bound on its error."""
