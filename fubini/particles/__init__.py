"""Sequential and quasi-Monte Carlo: seeded estimates on the true model, with their errors."""
