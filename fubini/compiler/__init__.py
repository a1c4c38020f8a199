"""From models to circuits."""
