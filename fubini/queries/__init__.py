"""What users hold: the circuit, and its answers in the model's own terms."""
