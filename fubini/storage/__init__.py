"""The file that a circuit is saved in. See docs/circuit-format.md."""
