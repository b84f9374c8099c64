"""Files that users bring and that the stages write."""
