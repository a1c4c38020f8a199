"""Variables, and the terms that supports, weights and queries are made of."""
