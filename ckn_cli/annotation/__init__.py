"""From scores to probabilities, decisions and boxes."""
