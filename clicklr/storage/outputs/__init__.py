"""Output files at user-specified paths."""
