"""Independent draws from a circuit, made top-down for all samples at once."""
