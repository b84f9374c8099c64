"""SVMs, and the alternation that learns the context."""
