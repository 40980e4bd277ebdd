"""Readers of sample files as validated tables."""
