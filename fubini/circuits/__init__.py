"""Circuits: their nodes, how they are built, and how they are written down."""
