"""Generators of WMI problems, and the measurements behind the documentation. See README.md."""
