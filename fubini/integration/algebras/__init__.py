"""The operations on values. An algebra picks the kind of each value, so that the passes need not know it."""
