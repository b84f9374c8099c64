"""Times the real commands beside their peers. See docs/speed.rst."""
