"""Grids of settings, run with one cache and set beside published figures."""
