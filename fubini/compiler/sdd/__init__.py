"""Sentential decision diagrams, through the optional PySDD."""
