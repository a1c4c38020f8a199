import os

from hypothesis import settings

# With PySDD's Cython installed, importing pysmt.shortcuts would try to compile C.
os.environ.setdefault("PYSMT_CYTHON", "False")

# No test may depend on a clock or on luck.
settings.register_profile("seeded", deadline=None, derandomize=True)
settings.load_profile("seeded")
