"""Use cases: the implementation of each command."""
