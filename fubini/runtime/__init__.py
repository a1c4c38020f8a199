"""How work is run: budgets, workers, progress, whole files and walks over graphs. It knows nothing of models."""
