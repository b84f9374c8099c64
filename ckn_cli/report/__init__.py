"""Results to look at: figures, and one HTML page."""
