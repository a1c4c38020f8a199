"""Piecewise polynomials with rational coefficients."""
