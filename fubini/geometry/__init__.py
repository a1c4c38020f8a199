"""Exact geometry: polytopes, a small simplex, and Z3."""
