"""Functions of several reals as their values at Gauss nodes, for circuits whose exact pieces would multiply."""
