"""The inbox directory and its log."""
