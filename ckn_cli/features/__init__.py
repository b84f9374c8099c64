"""From photos to one description per cell."""
