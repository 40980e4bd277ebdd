"""Tallies, performance metrics and their confidence intervals."""
