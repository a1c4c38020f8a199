"""Every way in and out of a model: strings, pysmt, sympy, density JSON and SMT-LIB."""
