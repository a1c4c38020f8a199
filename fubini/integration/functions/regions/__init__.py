"""Closed integrals over several reals that are all tied, by recursion over the faces of polytopes."""
