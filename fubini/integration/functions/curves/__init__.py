"""Chebyshev series with a bound on their error: the rounded functions of one real."""
