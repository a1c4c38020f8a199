"""Rational polynomials on polytopes: the exact functions of several reals."""
