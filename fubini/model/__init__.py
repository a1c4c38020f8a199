"""Terms, models, and their readers and writers."""
