"""From a model to a problem: definitions are substituted, and every real gets a finite range."""
