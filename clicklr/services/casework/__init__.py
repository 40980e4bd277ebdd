"""Use cases that score cases with a promoted run."""
