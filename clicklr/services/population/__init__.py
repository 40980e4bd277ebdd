"""Use cases that change the reference population."""
