"""Similarities between cells and between photos."""
