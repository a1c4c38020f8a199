"""The reader of programs, which runs a simulation on terms in place of numbers. Its text is never evaluated."""
