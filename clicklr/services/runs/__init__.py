"""Use cases that create, promote, compare and export runs."""
