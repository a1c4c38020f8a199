"""The reader of programs, which runs a simulation on terms in place of numbers. Its text is never evaluated.

A random condition runs both of its branches. What the first writes is undone, and afterwards each place that either
has written holds an if-then-else of the two values.

    values, merging, facts, cases      what a value is, and what is known about it
    scalars, arrays, indexing          the operators
    distributions, choices, draws      the laws of draws, and the likelihoods of observations
    library, reductions, methods       the functions that need no definition
    estimators, predictions, data      what is passed in
    journal, record                    the model so far, and the joining of branches
    machine ... calls, statements      the interpreter, each class built on the one before
    reading, queries                   the two ways in
"""
