import os

# With PySDD's Cython installed, importing pysmt.shortcuts would try to compile C.
os.environ.setdefault("PYSMT_CYTHON", "False")
